//! One file for each verb.

pub mod accept;
pub mod check;
pub mod compare;
pub mod compile;
pub mod completions;
pub mod counts;
pub mod devices;
pub mod doctor;
pub mod eval;
pub mod explain;
pub mod export;
pub mod import;
pub mod kernel;
pub mod list;
pub mod probe;
mod profile;
pub mod regress;
pub mod report;
pub mod run;
pub mod show;
pub mod suite;
pub mod train;
pub mod tune;
pub mod worker;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::time::Duration;

use overtake_array::text::slug;
use overtake_array::{HostMemory, Point, Program};
use overtake_device::{DeviceChoice, Facts, Machine, capable};
use overtake_measure::record::RESULTS;
use overtake_measure::{MissingCell, Refusal, stream};
use overtake_opencl::{Candidates, LaunchPlan};
use overtake_plan::Stage;
use overtake_report::ResultTable;

use crate::Status;
use crate::engines::{self, FolderFlags, MemoryFlag};
use crate::model::is_onnx;
use crate::selection::{Choice, WorkloadFlags};
use crate::source::is_xetal;

const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, clap::Args)]
struct StreamFlag {
    /// A stream: each call is a burst of this many fresh batches, which may overlap
    #[arg(long = "stream", value_name = "BATCHES", num_args = 0..=1, require_equals = true, default_missing_value = "32", value_parser = clap::value_parser!(u64).range(stream::FEWEST_BATCHES..=4096))]
    batches: Option<u64>,
}

/// The flags of the verbs that show a program without running it.
#[derive(clap::Args)]
pub struct Inspection {
    #[command(flatten)]
    selection: WorkloadFlags,
    /// A name from `bench list`, an .xtl file or an .onnx file
    workload: String,
    /// The device to write kernels for: auto, gpu, opencl:N, or none for a generic card
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// Where the device's inputs and outputs sit: pinned, or pageable
    #[arg(long, default_value = "pinned", value_name = "KIND", value_parser = engines::host_memory)]
    host_memory: HostMemory,
    #[command(flatten)]
    memory: MemoryFlag,
    #[command(flatten)]
    stream: StreamFlag,
    #[command(flatten)]
    folder: FolderFlags,
}

/// One point, under the schedule that the device would try first.
struct Inspected {
    /// The workload and the point.
    title: String,
    choice: Choice,
    point: Point,
    has_device: bool,
    program: Program,
    /// The same program, even if `--no-fuse` was given.
    fused: Program,
    facts: Facts,
    call: LaunchPlan,
    /// By the program's values: the lines of source that each came from.
    origins: Vec<Vec<String>>,
    /// How many schedules a run would time.
    offered: usize,
}

impl Inspection {
    fn resolve(&self) -> Result<Inspected, Refusal> {
        let choice = self.selection.size(self.selection.open_or_script(&self.workload)?, None)?;
        let point = choice.point()?;
        let program = choice.workload.program(&point)?;
        let mut devices = engines::find_devices(self.device, DISCOVERY_TIMEOUT)?;
        self.folder.attach_files(&mut devices)?;
        let devices = capable(devices, choice.precision, crate::output::notice).map_err(Refusal)?;
        let has_device = !devices.is_empty();
        let (facts, mut machine) = (devices.into_iter().next())
            .map_or_else(|| (generic(), Machine::default()), |d| (d.facts, d.machine));
        machine.memory_cap = self.memory.cap;
        let facts = machine.amended(&facts).map_err(Refusal)?;
        let candidates =
            Candidates { facts: &facts, machine: &machine, host_memory: self.host_memory };
        let candidates =
            candidates.of(&program, self.stream.batches.map(|batches| batches as usize));
        let first = candidates
            .first()
            .ok_or_else(|| Refusal(format!("{} has state, so it cannot stream", self.workload)))?;
        let call = LaunchPlan::new(&program, &facts, first)?;
        if self.memory.cap.is_some() {
            call.admit(&facts).map_err(|error| Refusal(format!("--device-memory: {error}")))?;
        }
        let fused = choice.workload.program(&point.clone().without(Point::UNFUSED))?;
        let name = choice.workload.about().name;
        let origins = choice.workload.origins(&point);
        let title = at(&name, &point);
        Ok(Inspected {
            title,
            choice,
            point,
            has_device,
            program,
            fused,
            facts,
            call,
            origins,
            offered: candidates.len(),
        })
    }
}

impl Inspected {
    /// The lines that became a stage, each once.
    fn lines(&self, stage: &Stage) -> Vec<&str> {
        let mut seen = HashSet::new();
        let all = stage.computes.iter().filter_map(|value| self.origins.get(value.0)).flatten();
        all.map(String::as_str).filter(|line| seen.insert(*line)).collect()
    }
}

/// A file's own results have no size.
fn at(name: &str, point: &Point) -> String {
    if point.iter().next().is_some() { format!("{name} at {point}") } else { name.to_owned() }
}

/// With f64, so that its kernels can be shown too.
fn generic() -> Facts {
    let mut facts = Facts::generic();
    facts.f64 = true;
    facts
}

/// The flags that narrow stored runs.
#[derive(clap::Args)]
pub struct Filter {
    /// Take only this machine's runs
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// Take only this workload's runs
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,
}

impl Filter {
    fn apply<'a>(&self, result_tables: &'a [ResultTable]) -> Vec<&'a ResultTable> {
        let wanted = |result_table: &&ResultTable| {
            self.machine
                .as_ref()
                .is_none_or(|name| slug(name) == slug(&result_table.origin.machine))
                && self.workload.as_ref().is_none_or(|typed| is_run_of(result_table, typed))
        };
        result_tables.iter().filter(wanted).collect()
    }

    /// A mistyped name must not pass for a choice of nothing.
    fn require_known(&self, result_tables: &[&ResultTable]) -> Result<(), Refusal> {
        let origins = || result_tables.iter().map(|result_table| &result_table.origin);
        if let Some(name) = &self.machine
            && !origins().any(|origin| slug(&origin.machine) == slug(name))
        {
            return Err(unknown("--machine", name, origins().map(|origin| &origin.machine)));
        }
        if let Some(name) = &self.workload
            && !result_tables.iter().any(|result_table| is_run_of(result_table, name))
        {
            return Err(unknown("--workload", name, origins().map(|origin| &origin.workload)));
        }
        Ok(())
    }
}

fn unknown<'a>(flag: &str, name: &str, known: impl Iterator<Item = &'a String>) -> Refusal {
    let known: BTreeSet<&str> = known.map(String::as_str).collect();
    let known = if known.is_empty() { "none".to_owned() } else { Vec::from_iter(known).join(", ") };
    Refusal(format!("{flag}: no record has {name:?}; they have {known}"))
}

/// A record names a file without its folders.
fn recorded_name(typed: &str) -> &str {
    let file = Path::new(typed).file_name().and_then(|name| name.to_str());
    file.filter(|name| is_onnx(name) || is_xetal(name)).unwrap_or(typed)
}

/// An X_eTaL file stands for each of its functions, whose names follow its own.
fn is_run_of(result_table: &ResultTable, typed: &str) -> bool {
    let recorded = result_table.origin.workload.as_str();
    let file = recorded.rsplit_once(' ').map(|(file, _)| file).filter(|file| is_xetal(file));
    let wanted = slug(recorded_name(typed));
    [recorded].into_iter().chain(file).any(|name| slug(name) == wanted)
}

fn no_records(dir: &Path) -> Refusal {
    let results = dir.join(RESULTS);
    Refusal(format!(
        "{} has no record to read; measure a workload, or give --dir",
        results.display()
    ))
}

fn status(missing: &MissingCell) -> Status {
    if missing.kind.is_fault() { Status::Fault } else { Status::Refused }
}
