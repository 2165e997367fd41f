//! Choosing a workload and its sizes.

mod arguments;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

pub use arguments::narrowed;
use clap::Command;
use overtake_array::{About, Formatted, Point, Port, Precision, Setting, Workload};
use overtake_measure::Refusal;
use overtake_measure::arrays::Inputs;
use overtake_measure::sweep::Sweep;
use overtake_source::onnx;

use crate::engines::Work;
use crate::model::{self, DIM, is_onnx};
use crate::output;
use crate::source::{Sizes, SourceFlags, is_xetal};

fn built_in(name: &str) -> Result<Box<dyn Workload>, Refusal> {
    let mut all = overtake_workloads::all();
    let names: Vec<String> = all.iter().map(|workload| workload.about().name).collect();
    if let Some(index) = names.iter().position(|known| known == name) {
        return Ok(all.swap_remove(index));
    }
    if model::is_gguf(name) {
        let advice = "here, name `prefill` or `generate`, and give the file as --weights";
        return Err(Refusal(format!("{name} holds two workloads; {advice}")));
    } else if Path::new(name).is_file() {
        return Err(Refusal(format!("{name}: a workload's file ends in .xtl, .onnx or .gguf")));
    }
    if let Some(advice) = model::advice_on_folder(name) {
        return Err(Refusal(advice));
    }
    let command = <crate::Cli as clap::CommandFactory>::command();
    let verbs = command.get_subcommands().filter(|verb| !verb.is_hide_set()).map(Command::get_name);
    let hint = suggestion(name, names.iter().map(String::as_str).chain(verbs));
    Err(Refusal(format!("there is no workload {name:?}{hint} `bench list` shows them all")))
}

/// The end of a sentence: a question with the nearest known name, if any is near.
pub fn suggestion<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> String {
    let typed = typed.to_lowercase();
    let likeness = |name: &str| {
        let part = typed.len() >= 3 && name.contains(&typed);
        strsim::jaro_winkler(&typed, name).max(if part { 0.8 } else { 0.0 })
    };
    let nearest = known.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let near = nearest.filter(|name| likeness(name) >= 0.75);
    near.map_or(".".to_owned(), |name| format!("; did you mean `{name}`?"))
}

/// What was typed for the flags that workloads declare, such as `--batch` and `--index`, for the
/// two that apply to all, and for a file's arrays.
#[derive(Clone, Default)]
pub struct WorkloadFlags {
    pub sizes: BTreeMap<String, String>,
    /// Those of `sizes` that were given as `--dim NAME=SIZES`.
    dims: BTreeMap<String, String>,
    ranges: Vec<String>,
    settings: BTreeMap<String, OsString>,
    /// As it was typed, or declared for an input.
    precision: Option<Precision>,
    pub unfused: bool,
    /// For a verb that shows a model's whole answer.
    pub returns_cache: bool,
    /// Whether the user adds engines or a binary, which may know no integers but i64, and no resident cache.
    pub has_own_engines: bool,
    pub source: SourceFlags,
}

/// A workload as it was found, with the precision that it is to run in.
pub struct Opened {
    pub workload: Box<dyn Workload>,
    pub precision: Precision,
}

/// A workload that is ready to run, with the sizes asked of it.
pub struct Choice {
    pub workload: Box<dyn Workload>,
    pub precision: Precision,
    pub inputs: Option<Inputs>,
    pub sweep: Sweep,
    typed: BTreeMap<String, String>,
}

impl WorkloadFlags {
    /// As if these sizes, and nothing else, had been typed.
    pub fn sized(sizes: &[(&str, &str)]) -> Self {
        let sizes = sizes.iter().map(|&(flag, text)| (flag.to_owned(), text.to_owned())).collect();
        Self { sizes, ..Self::default() }
    }

    /// Those of the flags that this workload has.
    pub fn known_to(&self, about: &About) -> Self {
        let mut kept = self.clone();
        let is_known = |flag: &str| spellings(about).any(|known| known == self.spelling(flag));
        kept.sizes.retain(|flag, _| is_known(flag));
        kept.dims.retain(|flag, _| is_known(flag));
        kept.settings.retain(|flag, _| is_known(flag));
        kept
    }

    /// For each workload of a GGUF file: its name, and those of the flags that it has.
    pub fn of_gguf(&self, file: &str) -> Result<Vec<(String, Self)>, Refusal> {
        let mut flags = self.clone();
        if flags.settings.insert("weights".to_owned(), file.into()).is_some() {
            return Err(Refusal(format!("{file} has its own weights; leave out --weights")));
        }
        let abouts = [built_in("prefill")?.about(), built_in("generate")?.about()];
        flags.require_known(&abouts)?;
        Ok(abouts.iter().map(|about| (about.name.clone(), flags.known_to(about))).collect())
    }

    /// The names of the sizes and settings that were typed.
    pub fn typed(&self) -> impl Iterator<Item = &String> {
        self.sizes.keys().chain(self.settings.keys())
    }

    /// The same, with no size or setting typed.
    pub fn untyped(&self) -> Self {
        Self { sizes: BTreeMap::new(), settings: BTreeMap::new(), ..self.clone() }
    }

    /// Makes the relative paths among them start from `folder`.
    pub fn rebase(&mut self, folder: &Path) {
        let settings = abouts().into_iter().flat_map(|about| about.settings);
        let paths =
            settings.filter(|setting| ["FILE", "DIR"].contains(&setting.placeholder.as_str()));
        for name in paths.map(|setting| setting.name).collect::<BTreeSet<_>>() {
            self.settings.entry(name).and_modify(|path| *path = folder.join(&path).into());
        }
        self.source.rebase(folder);
    }

    /// For any workload but a model, which has a default of its own.
    pub fn precision(&self) -> Precision {
        self.precision.unwrap_or_default()
    }

    fn spelling(&self, flag: &str) -> String {
        spelling(flag, self.dims.contains_key(flag))
    }

    pub fn is_empty(&self) -> bool {
        self.sizes.is_empty() && self.precision() == Precision::F32 && self.is_sizes_alone()
    }

    /// Whether a point and a precision say all that was typed.
    pub fn is_sizes_alone(&self) -> bool {
        self.dims.is_empty()
            && self.ranges.is_empty()
            && self.settings.is_empty()
            && !self.unfused
            && self.source.is_empty()
    }

    /// Refuses a flag that none of these workloads has.
    pub fn require_known(&self, abouts: &[About]) -> Result<(), Refusal> {
        let known: BTreeSet<String> = abouts.iter().flat_map(spellings).collect();
        let mut typed = self.typed().map(|n| self.spelling(n));
        let Some(unknown) = typed.find(|flag| !known.contains(flag)) else { return Ok(()) };
        let workloads: Vec<&str> = abouts.iter().map(|about| about.name.as_str()).collect();
        let workloads = workloads.join(" or ");
        let known = Vec::from_iter(known).join(", ");
        let others = if known.is_empty() {
            "to call a function, give --input".to_owned()
        } else {
            format!("there are {known}")
        };
        Err(Refusal(format!("{unknown} is no flag of {workloads}; {others}")))
    }

    /// A built-in workload, a model, or a file's function. `inputs` is the file of its inputs.
    pub fn open(&self, name: &str, inputs: Option<&Path>) -> Result<Opened, Refusal> {
        if !self.ranges.is_empty() && (!is_onnx(name) || inputs.is_some()) {
            return Err(Refusal("--range is for the generated inputs of an .onnx file".to_owned()));
        }
        let precision = self.precision();
        if is_xetal(name) {
            let sizes =
                Sizes { dims: &self.dims, has_batch: self.sizes.contains_key(Point::BATCH) };
            let workload = self.source.function(name, inputs, precision, sizes)?;
            return Ok(Opened { workload, precision });
        }
        let opened = match is_onnx(name) {
            true => self.open_model(name, inputs)?,
            false => Opened { workload: built_in(name)?, precision },
        };
        if !self.source.is_empty() {
            let flags =
                "--function, --result, --input, --resident and --state are for an .xtl file";
            return Err(Refusal(format!("{flags}; {name} takes your rows with --inputs")));
        }
        Ok(opened)
    }

    fn open_model(&self, name: &str, inputs: Option<&Path>) -> Result<Opened, Refusal> {
        let options = onnx::Options {
            dims: self.dims.clone(),
            rows: inputs.map(Path::to_owned),
            precision: self.precision,
            ranges: self.ranges.clone(),
            returns_cache: self.returns_cache || self.has_own_engines,
            widens_integers: self.has_own_engines,
        };
        let model = model::open(name, &options)?;
        Ok(Opened { precision: model.precision(), workload: Box::new(model) })
    }

    /// For a verb that times nothing, to which a file's own results are a workload too.
    pub fn open_or_script(&self, name: &str) -> Result<Opened, Refusal> {
        let precision = self.precision();
        match self.source.script(name, None, precision)? {
            Some(script) => Ok(Opened { workload: Box::new(script), precision }),
            None => self.open(name, None),
        }
    }

    /// The workload in its precision, with those settings that it declares.
    pub fn configured(&self, opened: Opened) -> Result<Box<dyn Workload>, Refusal> {
        let mut workload = Formatted::new(opened.workload, opened.precision);
        workload.configure(&self.known_to(&workload.about()).settings)?;
        Ok(Box::new(workload))
    }

    /// These flags with each choice of a setting that was not given, and that choice; or themselves.
    pub fn with_each_choice(&self, about: &About) -> Vec<(Self, Option<String>)> {
        let open = about.settings.iter().filter(|s| !self.settings.contains_key(&s.name));
        let choices = open.flat_map(|s| s.choices.iter().map(move |choice| (&s.name, choice)));
        let each = choices.map(|(name, choice)| {
            let mut flags = self.clone();
            flags.settings.insert(name.clone(), choice.into());
            (flags, Some(choice.clone()))
        });
        let all: Vec<_> = each.collect();
        if all.is_empty() { vec![(self.clone(), None)] } else { all }
    }

    pub fn choose(&self, name: &str, inputs: Option<&Path>) -> Result<Choice, Refusal> {
        self.size(self.open(name, inputs)?, inputs)?.rehearsed()
    }

    /// Configures a workload, and finds its points.
    pub fn size(&self, opened: Opened, inputs: Option<&Path>) -> Result<Choice, Refusal> {
        let precision = opened.precision;
        let declared = opened.workload.about();
        let name = &declared.name;
        self.require_known(std::slice::from_ref(&declared))?;
        let is_given = |name: &String| self.settings.contains_key(name);
        let missing =
            |s: &&Setting| s.required && !is_given(&s.name) && !s.alternative.iter().any(is_given);
        if let Some(setting) = declared.settings.iter().find(missing) {
            let either = |s: &&Setting| {
                s.name == setting.name || Some(&s.name) == setting.alternative.as_ref()
            };
            let each = declared.settings.iter().filter(either);
            let each = each.map(|s| format!("--{} {}. {}", s.name, s.placeholder, s.help));
            return Err(Refusal(format!(
                "{name} needs {}",
                Vec::from_iter(each).join(". Or give ")
            )));
        }
        let workload = self.configured(opened)?;

        let about = workload.about();
        let mut typed = self.sizes.clone();
        let sweep_of = |typed: &BTreeMap<String, String>| {
            Sweep::new(&about, typed)
                .map(|sweep| if self.unfused { sweep.with_twins(Point::UNFUSED) } else { sweep })
        };
        let mut sweep = sweep_of(&typed)?;
        workload.notices(&sweep.points()[0]).iter().for_each(|notice| output::notice(notice));
        let Some(path) = inputs else {
            return Ok(Choice { workload, precision, inputs: None, sweep, typed });
        };
        if about.flags.iter().all(|flag| flag.name != Point::BATCH)
            && workload
                .program(&sweep.points()[0])?
                .fresh()
                .iter()
                .any(|port| port.shape.first() != Some(&1))
        {
            return Err(Refusal(format!(
                "--inputs is cut into batches, and {name} has no --batch"
            )));
        }
        let follower =
            about.flags.iter().find(|f| f.follows_inputs && !typed.contains_key(&f.name));
        let inputs = Inputs::read(path, &*workload, &sweep.points()[0], follower.is_some())?;
        inputs.notice().iter().for_each(|notice| output::notice(notice));
        if let Some(flag) = follower {
            typed.insert(flag.name.clone(), inputs.row_length().to_string());
            sweep = sweep_of(&typed)?;
        }
        workload.rehearse(&sweep.points()[0], Some(inputs.arrays()))?;
        // Only the batch has no bearing on what a row must be.
        let least = sweep.points()[0].batch();
        let kinds: BTreeSet<Point> =
            sweep.points().into_iter().map(|p| p.with(Point::BATCH, least)).collect();
        kinds.iter().try_for_each(|point| inputs.require_fit(&workload.program(point)?))?;
        Ok(Choice { workload, precision, inputs: Some(inputs), sweep, typed })
    }
}

/// The one that asks most of a device.
pub fn widest(precisions: impl Iterator<Item = Precision>) -> Option<Precision> {
    precisions.max_by_key(|precision| precision.stored().bits())
}

impl Choice {
    /// A file of inputs was rehearsed when it was read.
    pub fn rehearsed(self) -> Result<Self, Refusal> {
        if self.inputs.is_none() {
            self.workload.rehearse(&self.sweep.points()[0], None)?;
        }
        Ok(self)
    }

    /// With every size that a run might add, so that a sweep builds once.
    pub fn reachable(&self) -> Work<'_> {
        (&*self.workload, self.sweep.reachable())
    }

    /// Those of the weights that all its points share.
    pub fn model_bytes(&self) -> usize {
        let ports =
            self.workload.program(&self.sweep.points()[0]).map(|program| program.residents());
        ports.iter().flatten().take(self.workload.common_residents()).map(Port::bytes).sum()
    }

    /// For a verb that looks at one point. A flag that was not given takes its largest default.
    pub fn point(&self) -> Result<Point, Refusal> {
        let points = self.sweep.points();
        let first = &points[0];
        let last = &points[points.len() - 1];
        let flags = self.workload.about().flags;
        let swept = flags.iter().filter(|flag| first.get(&flag.name) != last.get(&flag.name));
        match swept.filter_map(|flag| Some(flag.typed(self.typed.get(&flag.name)?))).next() {
            Some(typed) => Err(Refusal(format!("{typed}: this verb takes one size"))),
            None => Ok(last.clone()),
        }
    }
}

fn spelling(flag: &str, is_dimension: bool) -> String {
    if is_dimension { format!("--{DIM} {flag}=SIZES") } else { format!("--{flag}") }
}

fn spellings(about: &About) -> impl Iterator<Item = String> {
    let flags = about.flags.iter().map(|flag| spelling(&flag.name, flag.is_dimension));
    flags.chain(about.settings.iter().map(|setting| spelling(&setting.name, false)))
}

fn abouts() -> Vec<About> {
    overtake_workloads::all().iter().map(|workload| workload.about()).collect()
}
