//! A model as a workload.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;

use overtake_array::{
    About, Array, DType, Point, Precision, Program, SplitMix64, Workload, WorkloadError, text,
};

use super::element::Element;
use super::file::File;
use super::inputs::{Input, Signature};
use super::lookups::{Lookups, extremes};
use super::lower::{Lowered, label, lower};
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
    precision: Precision,
    about: About,
    /// By input: where its random reals lie, if `--range` says.
    reals: Vec<Option<Declared>>,
    by_point: RefCell<BTreeMap<Point, Rc<Instance>>>,
}

struct Instance {
    lowered: Lowered,
    /// By input: where its random integers lie.
    ranges: OnceCell<Vec<RangeInclusive<i64>>>,
}

impl Model {
    pub fn open(path: &Path, options: &Options) -> Tried<Self> {
        let within = |problem| format!("{}: {problem}", path.display());
        let file = File::open(path).map_err(within)?;
        let signature = Signature::new(&file.inputs, options).map_err(within)?;
        let name = crate::file_name(path);
        let mut about = About::new(&name, 1, "rows", "An ONNX model", signature.flags.clone());
        let reals = real_ranges(&signature.inputs, &options.ranges).map_err(within)?;
        let typed = options.ranges.iter().map(|range| format!(", range {range}"));
        about.data = Some(description(&file, &signature) + &typed.collect::<String>());
        about.model = std::path::absolute(path).ok();
        let whole = signature.inputs.iter().filter(|input| !signature.has_rows(input));
        about.whole_inputs = whole.map(|input| input.name.clone()).collect();
        let precision = options.precision.unwrap_or(file.precision);
        let by_point = RefCell::default();
        let mut model = Self { file, signature, precision, about, reals, by_point };
        let first = model.first_point(options);
        model.about.awkward = model.awkward(&first);
        model.about.is_unbatched = model.signature.fixed.is_some();
        // An exporter may name the batch, and yet write its example's into a shape.
        if let (Some(rows), Err(_)) = (model.signature.filed_rows, model.instance(&first)) {
            model.about.flags[0].default = rows.to_string();
        }
        Ok(model)
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    pub fn notices(&self) -> Vec<String> {
        let name = &self.about.name;
        let exported = self.file.precision;
        let fixed = self.signature.fixed.map(|rows| {
            format!(
                "{name} has a fixed batch of {rows}, and runs at that size; to sweep it, export \
                 the model with a dynamic batch"
            )
        });
        let guessed = (!self.signature.guessed.is_empty()).then(|| {
            let guessed = self.signature.guessed.join(", ");
            format!("{name} runs with {guessed}; --dim NAME=SIZES gives others")
        });
        let converted = (exported != self.precision)
            .then(|| format!("{name} is in {exported}, and runs in {}", self.precision));
        [fixed, guessed, converted].into_iter().flatten().collect()
    }

    /// One row, with the sizes that were typed where each is a single one.
    fn first_point(&self, options: &Options) -> Point {
        let dims = self.about.flags.iter().map(|flag| {
            let typed = options.dims.get(&flag.name).and_then(|text| text.parse().ok());
            (flag.name.as_str(), typed.or(flag.default.parse().ok()).unwrap_or(1))
        });
        dims.collect()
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
        let lowered = lower(&self.file, &self.signature.inputs, &point, self.precision);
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
        let inputs = &self.signature.inputs;
        let lookups = Lookups::new(&lowered.graph);
        let least = inputs.iter().map(|input| self.mask(input).map_or(0, i64::from));
        let mut ranges: Vec<_> = least.map(|least| least..=least).collect();
        for (index, input) in inputs.iter().enumerate() {
            if !input.element.is_real() && self.mask(input).is_none() {
                let is_byte = input.element == Element::Whole { bits: 8, signed: false };
                let usual = if is_byte { u8::MAX.into() } else { DEFAULT_TOP };
                let greatest = lookups.greatest(&ranges, index).unwrap_or(usual);
                ranges[index] = 0..=greatest.min(*input.element.range().end());
            }
        }
        ranges
    }

    /// Refuses integers that do not fit their input's type, and ids that leave their table.
    fn require_valid(&self, point: &Point, arrays: &[Array]) -> Result<(), WorkloadError> {
        let inputs = &self.signature.inputs;
        let mut ranges = Vec::new();
        for (Input { name, element, .. }, array) in inputs.iter().zip(arrays) {
            let range = if element.is_real() { 0..=0 } else { extremes(array) };
            let ends = [*range.start(), *range.end()];
            if let Some(n) = ends.iter().find(|n| !element.range().contains(n)) {
                return Err(self.refusal(format!("{name} holds {n}, which does not fit {element}")));
            }
            ranges.push(range);
        }
        let mut cut = inputs.iter().zip(arrays).filter(|(input, _)| self.signature.has_rows(input));
        let rows = cut.next().map_or(1, |(_, array)| array.shape()[0]);
        let wide = point.clone().with(Point::BATCH, rows.min(CHECKED_ROWS) as u64);
        let (point, instance) = match self.instance(&wide) {
            Ok(instance) if self.signature.fixed.is_none() => (&wide, instance),
            _ => (point, self.instance(point)?),
        };
        let batch = point.batch() as usize;
        let Some(last) = rows.checked_sub(batch) else { return Ok(()) };
        let first_row = |nth: usize| last.min(nth * batch);
        let part = |nth: usize, name: &str| {
            let (input, array) = inputs.iter().zip(arrays).find(|(input, _)| input.name == name)?;
            let row = if self.signature.has_rows(input) { array.bytes().len() / rows } else { 0 };
            let shape = input.shape(point);
            let dtype = array.dtype();
            let bytes = array.bytes().get(first_row(nth) * row..)?;
            let stored =
                Array::from_bytes(dtype, &shape, bytes.get(..dtype.bytes(shape.iter().product()))?);
            let mut wide =
                Array::zeros(if dtype == DType::Int { dtype } else { DType::Double }, &shape);
            wide.convert_from(&stored).ok().map(|()| wide)
        };
        let graph = &instance.lowered.graph;
        let lookups = Lookups::new(graph);
        for lookup in lookups.in_doubt(&ranges) {
            let stray = lookups.first_stray(lookup, rows.div_ceil(batch), part);
            if let Some((nth, at, id)) = stray.map_err(|problem| self.refusal(problem))? {
                let node = lookup.origin.map(|node| label(&self.file.nodes[node]));
                let by_row = graph.shape(lookup.ids).first() == Some(&batch);
                let row = first_row(nth) + at * batch / graph.count(lookup.ids);
                let place = if by_row { format!(" in row {row}") } else { String::new() };
                return Err(self.refusal(format!(
                    "{}: {} is {id}{place}, and its table has {}",
                    node.unwrap_or_default(),
                    graph.title(lookup.ids),
                    text::counted(lookup.rows as u64, "row")
                )));
            }
        }
        Ok(())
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
    is_named_so(input) && !all.iter().all(is_named_so)
}

/// Runs are comparable only if this is the same.
fn description(file: &File, signature: &Signature) -> String {
    const SHOWN: usize = 4;
    let mut parts: Vec<String> = signature.inputs.iter().take(SHOWN).map(Input::describe).collect();
    let others = signature.inputs.iter().skip(SHOWN).map(Input::describe).collect::<Vec<_>>();
    parts.extend((!others.is_empty()).then(|| text::counted(others.len() as u64, "more input")));
    let reals = file.weights.values().filter(|weights| weights.element.is_real());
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
        let Lowered { graph, emitted } = &self.instance(point)?.lowered;
        let each = emitted.residents.iter().map(|&value| {
            let array = graph.fold(value, self.precision.stored());
            array.map_err(|problem| self.refusal(format!("{}: {problem}", graph.title(value))))
        });
        each.collect()
    }

    fn draw(&self, point: &Point, random: &mut SplitMix64, arrays: &mut [Array]) {
        let Ok(instance) = self.instance(point) else { return };
        let ranges = instance.ranges.get_or_init(|| self.ranges(&instance.lowered));
        let inputs = self.signature.inputs.iter().zip(ranges).zip(&self.reals);
        for (((input, range), reals), array) in inputs.zip(arrays) {
            if let Some(reals) = reals {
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
        let Lowered { graph, emitted } = &instance.lowered;
        let each: Vec<u64> = emitted.residents.iter().map(|v| graph.steps()[v.0].digest).collect();
        xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(&each))
    }

    fn origins(&self, point: &Point) -> Vec<Vec<String>> {
        let Ok(instance) = self.instance(point) else { return Vec::new() };
        let origins = instance.lowered.emitted.origins.iter();
        origins.map(|node| node.iter().map(|&at| label(&self.file.nodes[at])).collect()).collect()
    }

    fn rehearse(&self, point: &Point, rows: Option<&[Array]>) -> Result<(), WorkloadError> {
        match rows {
            Some(arrays) => self.require_valid(point, arrays),
            None => self.instance(point).map(drop),
        }
    }
}
