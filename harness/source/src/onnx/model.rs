//! A model as a workload.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use overtake_array::{
    About, Array, DType, Point, Port, Precision, Program, SplitMix64, Workload, WorkloadError, text,
};
use overtake_files::ArrayFile;

use super::element::Element;
use super::file::File;
use super::given::Given;
use super::guesses::{Settled, first_point, settle};
use super::inputs::{Input, Kind, Signature};
use super::lookups::Lookups;
use super::lower::{Lowered, Types, label, lower};
use super::{Options, Tried};
use crate::declaration::DEFAULT_TOP;
use crate::declaration::Declared;

/// `bench check` takes the first two, and those of the others that need few enough operations.
const AWKWARD_BATCHES: [u64; 6] = [1, 3, 7, 33, 255, 1031];
const AWKWARD_OPERATIONS: u64 = 1 << 31;

/// A file's ids are checked this many rows at a time.
const CHECKED_ROWS: usize = 1024;

pub struct Model {
    file: File,
    signature: Signature,
    types: Types,
    /// Those of its parts, from the narrowest.
    precisions: Vec<Precision>,
    about: About,
    /// The file of inputs, which may hold a cache.
    rows: Option<PathBuf>,
    /// By input: where its random reals lie, if `--range` says.
    reals: Vec<Option<Declared>>,
    by_point: RefCell<BTreeMap<Point, Rc<Instance>>>,
}

struct Instance {
    lowered: Lowered,
    /// By fresh input: where its random integers lie.
    ranges: OnceCell<Vec<RangeInclusive<i64>>>,
}

impl Model {
    pub fn open(path: &Path, options: &Options) -> Tried<Self> {
        let within = |problem| format!("{}: {problem}", path.display());
        let file = File::open(path).map_err(within)?;
        let Settled { signature, mut precisions } = settle(&file, options).map_err(within)?;
        precisions.sort_by_key(|precision| precision.stored().bits());
        precisions.extend(precisions.is_empty().then_some(file.precision));
        let precision = options.precision.or(precisions.last().copied()).unwrap_or_default();
        let keeps_halves = options.precision.is_none() && precision == Precision::F32;
        let types = Types { precision, keeps_halves, keeps_narrow_ints: !options.widens_integers };
        let name = crate::file_name(path);
        let mut about = About::new(&name, 1, "rows", "An ONNX model", signature.flags.clone());
        let reals = real_ranges(&signature.inputs, &options.ranges).map_err(within)?;
        let typed = options.ranges.iter().map(|range| format!(", range {range}"));
        about.data = Some(description(&file, &signature) + &typed.collect::<String>());
        about.model = std::path::absolute(path).ok();
        let axes =
            signature.inputs.iter().map(|input| (input.name.clone(), signature.batch_axis(input)));
        about.batch_axes = axes.filter(|(_, axis)| *axis != Some(0)).collect();
        about.is_unbatched = signature.fixed.is_some();
        let first = first_point(&signature, options, 1);
        let rows = options.rows.clone();
        let by_point = RefCell::default();
        let mut model = Self { file, signature, types, precisions, about, rows, reals, by_point };
        model.about.awkward = model.awkward(&first);
        match model.program(&first) {
            // Its calls move other bytes than those of version 1, which had none of these.
            Ok(program)
                if model.signature.keeps_cache
                    || program.formats().len() > usize::from(precision != Precision::F32) =>
            {
                model.about.version = 2;
            }
            // An exporter may name the batch, and yet write its example's into a shape.
            Err(_) if let Some(rows) = model.signature.filed_rows => {
                model.about.flags[0].default = rows.to_string();
            }
            _ => {}
        }
        Ok(model)
    }

    pub fn precision(&self) -> Precision {
        self.types.precision
    }

    pub fn notices(&self) -> Vec<String> {
        let name = &self.about.name;
        let Signature { inputs, flags, fixed, guessed, keeps_cache, .. } = &self.signature;
        let fixed = fixed.map(|rows| {
            format!(
                "{name} has a fixed batch of {rows}, and runs at that size; to sweep it, export \
                 the model with a dynamic batch"
            )
        });
        let guessed = (!guessed.is_empty()).then(|| {
            let each =
                guessed.iter().map(|&at| format!("{}={}", flags[at].name, flags[at].default));
            format!(
                "{name} runs with {}; --dim NAME=SIZES gives others",
                Vec::from_iter(each).join(", ")
            )
        });
        let precision = self.types.precision;
        let exported =
            Vec::from_iter(self.precisions.iter().map(Precision::to_string)).join(" and ");
        let converted = (self.precisions != [precision]).then(|| match self.types.keeps_halves {
            true => format!("{name} is in {exported}, and each part runs in its own"),
            false => format!("{name} is in {exported}, and runs in {precision}"),
        });
        let cached = keeps_cache.then(|| {
            let count = inputs.iter().filter(|input| input.kind == Kind::Cache).count();
            let arrays = text::counted(count as u64, "array");
            format!("{name} has a cache of {arrays}, which is resident; no call sends it or reads it back")
        });
        [fixed, guessed, converted, cached].into_iter().flatten().collect()
    }

    fn awkward(&self, first: &Point) -> Vec<Point> {
        let row = self.program(first).map_or(u64::MAX, |p| p.cost().operations);
        let batches = AWKWARD_BATCHES.into_iter().enumerate();
        let cheap = batches.filter(|&(nth, n)| nth < 2 || row <= AWKWARD_OPERATIONS / n);
        cheap.map(|(_, batch)| Point::default().with(Point::BATCH, batch)).collect()
    }

    fn refusal(&self, problem: String) -> WorkloadError {
        WorkloadError::Invalid(format!("{}: {problem}", self.file.path.display()))
    }

    fn instance(&self, point: &Point) -> Result<Rc<Instance>, WorkloadError> {
        let flags = self.about.flags.iter().map(|flag| flag.name.as_str());
        let point: Point = flags.map(|flag| (flag, point.get(flag).unwrap_or(1))).collect();
        if let Some(instance) = self.by_point.borrow().get(&point) {
            return Ok(instance.clone());
        }
        let lowered = lower(&self.file, &self.signature, &point, self.types);
        let lowered = lowered.map_err(|problem| self.refusal(problem))?;
        let instance = Rc::new(Instance { lowered, ranges: OnceCell::new() });
        self.by_point.borrow_mut().insert(point, instance.clone());
        Ok(instance)
    }

    /// What a mask holds so as to keep every position.
    fn mask(&self, input: &Input) -> Option<u8> {
        let is_padding = input.name.to_lowercase().contains("padding");
        is_mask(input, &self.signature.inputs).then_some(u8::from(!is_padding))
    }

    fn ranges(&self, lowered: &Lowered) -> Vec<RangeInclusive<i64>> {
        let inputs: Vec<&Input> =
            lowered.fresh.iter().map(|&at| &self.signature.inputs[at]).collect();
        let lookups = Lookups::new(&lowered.graph);
        let least = inputs.iter().map(|input| self.mask(input).map_or(0, i64::from));
        let mut ranges: Vec<_> = least.map(|least| least..=least).collect();
        for (index, input) in inputs.iter().enumerate() {
            if !input.element.is_real() && self.mask(input).is_none() {
                let is_byte = input.element == Element::U8;
                let usual = if is_byte { u8::MAX.into() } else { DEFAULT_TOP };
                let greatest = lookups.greatest(&ranges, index).unwrap_or(usual);
                ranges[index] = 0..=greatest.min(*input.element.range().end());
            }
        }
        ranges
    }

    fn require_valid(&self, point: &Point, arrays: &[Array]) -> Result<(), WorkloadError> {
        let given = Given::new(&self.signature, &self.instance(point)?.lowered, arrays);
        let wide = point.clone().with(Point::BATCH, given.rows().min(CHECKED_ROWS) as u64);
        let (point, instance) = match self.instance(&wide) {
            Ok(instance) if self.signature.fixed.is_none() => (&wide, instance),
            _ => (point, self.instance(point)?),
        };
        given
            .require_valid(&self.file, &instance.lowered, point)
            .map_err(|problem| self.refusal(problem))
    }

    /// A resident cache: the first rows of the file of inputs if that has it, and otherwise random.
    fn cache(&self, port: &Port) -> Tried<Array> {
        let mut cache = port.zeros();
        let file = self.rows.as_deref().map(ArrayFile::open).transpose()?;
        let Some(stored) = file.and_then(|file| file.get(&port.name)) else {
            let mut drawn = Array::zeros(DType::Float, &port.shape);
            SplitMix64::new(port.value.0 as u64).fill_uniform(drawn.floats_mut(), 1.0);
            return cache
                .convert_from(&drawn)
                .map(|()| cache)
                .map_err(|x| format!("{x} does not fit"));
        };
        let all = stored?.read(port.dtype)?;
        let input = self.signature.inputs.iter().find(|input| input.name == port.name);
        let axis = input.and_then(|input| self.signature.batch_axis(input)).unwrap_or(0);
        let mut lengths = all.shape().iter().zip(&port.shape).enumerate();
        let suits = all.shape().len() == port.shape.len()
            && lengths.all(|(at, (has, needs))| has == needs || at == axis && has > needs);
        require!(suits, "--inputs has {:?}, and this size needs {:?}", all.shape(), port.shape);
        cache.copy_along(&all, axis, 0);
        Ok(cache)
    }
}

/// By input. A range without a name is for every real input that has none of its own and is no mask.
fn real_ranges(inputs: &[Input], typed: &[String]) -> Tried<Vec<Option<Declared>>> {
    let mut ranges = vec![None; inputs.len()];
    for text in typed {
        let (name, range) = crate::split_named(text);
        let refuse = |problem: &str| format!("--range {text}: {problem}");
        let declared = Some(range).filter(|range| range.contains(".."));
        let declared: Declared = (declared.and_then(|range| format!("f32[]:{range}").parse().ok()))
            .ok_or_else(|| refuse("write it upward, as in 0.1..10 or NAME=0.1..10"))?;
        let reals = || inputs.iter().enumerate().filter(|(_, input)| input.element.is_real());
        let is_meant = |input: &Input| match name {
            Some(name) => input.name == name,
            None => !is_mask(input, inputs),
        };
        let meant: Vec<usize> =
            reals().filter(|(_, input)| is_meant(input)).map(|(at, _)| at).collect();
        if meant.is_empty() {
            let names: Vec<&str> = reals().map(|(_, input)| input.name.as_str()).collect();
            return Err(refuse(&format!("it is for an input of reals, and those are {names:?}")));
        }
        for at in meant {
            if name.is_some() || ranges[at].is_none() {
                ranges[at] = Some(declared.clone());
            }
        }
    }
    Ok(ranges)
}

/// By its name, unless nothing else could make a batch fresh.
fn is_mask(input: &Input, all: &[Input]) -> bool {
    let is_named_so = |input: &Input| input.name.to_lowercase().contains("mask");
    is_named_so(input) && all.iter().any(|other| other.kind == Kind::Plain && !is_named_so(other))
}

/// Runs are comparable only if this is the same.
fn description(file: &File, signature: &Signature) -> String {
    const SHOWN: usize = 4;
    let mut parts: Vec<String> = signature.inputs.iter().take(SHOWN).map(Input::describe).collect();
    let others = signature.inputs.iter().skip(SHOWN).map(Input::describe).collect::<Vec<_>>();
    parts.extend((!others.is_empty()).then(|| text::counted(others.len() as u64, "more input")));
    let is_weight =
        |element: Element| element.is_real() || matches!(element, Element::Whole { bits: 8, .. });
    let reals = file.weights.values().filter(|weights| is_weight(weights.element));
    let weights = text::counted(reals.map(|weights| weights.count() as u64).sum(), "weight");
    let digest = xxhash_rust::xxh3::xxh3_64_with_seed(others.concat().as_bytes(), file.digest());
    format!("{}, {weights}, graph {:08x}", parts.join(", "), digest as u32)
}

impl Workload for Model {
    fn about(&self) -> About {
        self.about.clone()
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        Ok(self.instance(point)?.lowered.emitted.program.clone())
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        let Lowered { graph, emitted, .. } = &self.instance(point)?.lowered;
        let ports = emitted.program.residents();
        let each = emitted.residents.iter().zip(&ports).map(|(&value, port)| {
            let array = if graph.is_known(value) {
                graph.fold(value, port.dtype)
            } else {
                self.cache(port)
            };
            array.map_err(|problem| self.refusal(format!("{}: {problem}", graph.title(value))))
        });
        each.collect()
    }

    fn draw(&self, point: &Point, random: &mut SplitMix64, arrays: &mut [Array]) {
        let Ok(instance) = self.instance(point) else { return };
        let ranges = instance.ranges.get_or_init(|| self.ranges(&instance.lowered));
        for ((&at, range), array) in instance.lowered.fresh.iter().zip(ranges).zip(arrays) {
            let input = &self.signature.inputs[at];
            if let Some(reals) = &self.reals[at] {
                reals.fill(array, 1.0, 0, random);
            } else if !input.element.is_real() {
                let count = (range.end() - range.start() + 1) as usize;
                array.ints_mut().fill_with(|| range.start() + random.below(count) as i64);
            } else if let Some(kept) = self.mask(input) {
                array.floats_mut().fill(kept.into());
            } else {
                random.fill_uniform(array.floats_mut(), 1.0);
            }
        }
    }

    fn residents_digest(&self, point: &Point) -> u64 {
        let Ok(instance) = self.instance(point) else { return 0 };
        let Lowered { graph, emitted, .. } = &instance.lowered;
        let each: Vec<u64> = emitted.residents.iter().map(|v| graph.steps()[v.0].digest).collect();
        xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(&each))
    }

    fn origins(&self, point: &Point) -> Vec<Vec<String>> {
        let Ok(instance) = self.instance(point) else { return Vec::new() };
        let origins = instance.lowered.emitted.origins.iter();
        origins.map(|node| node.iter().map(|&at| label(&self.file.nodes[at])).collect()).collect()
    }

    fn notices(&self, point: &Point) -> Vec<String> {
        self.instance(point).map(|instance| instance.lowered.notices.clone()).unwrap_or_default()
    }

    fn rehearse(&self, point: &Point, rows: Option<&[Array]>) -> Result<(), WorkloadError> {
        match rows {
            Some(arrays) => self.require_valid(point, arrays),
            None => self.instance(point).map(drop),
        }
    }
}
