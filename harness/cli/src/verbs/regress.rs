//! `bench regress`: two binaries, two files or two commands, measured in turn and then compared.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use overtake_array::DeviceKind;
use overtake_measure::analysis::Summary;
use overtake_measure::analysis::gate::{SCREENING, STRETCH};
use overtake_measure::run::{Cells, Finished, Job, MachineLock, PairedRun, run_paired};
use overtake_measure::{NDARRAY, REFERENCE, Refusal};
use overtake_report::ResultTable;
use overtake_report::compare::Terms;

use super::compare::Judging;
use crate::engines::{self, EngineFlags, Given, Lineup};
use crate::foreign_programs::Foreign;
use crate::model::is_onnx;
use crate::progress::Progress;
use crate::selection::{Choice, WorkloadFlags};
use crate::source::is_xetal;
use crate::{Outcome, gate_suite};

/// So much that no cell is skipped: one that has become very slow must not drop out of the gate.
const BUDGET: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Args {
    /// The older `bench` binary, which `make regress BASE=REF` builds; or the older .xtl or .onnx file; or with --base-command alone, the workload
    base: PathBuf,
    #[command(flatten)]
    selection: WorkloadFlags,
    /// A workload to measure in place of the gate suite, or the newer file
    workload: Option<String>,
    /// The newer binary [default: this one]
    #[arg(long, value_name = "BINARY")]
    new: Option<PathBuf>,
    /// What the base runs in place of the --command or --engine-command of this name
    #[arg(long, value_name = "NAME=COMMAND", value_parser = Given::worker)]
    base_command: Vec<Given>,
    #[command(flatten)]
    judging: Judging,
    /// The most new pairs of rounds that a suspect gets
    #[arg(long, default_value_t = 3 * STRETCH, value_name = "N", value_parser = clap::value_parser!(u32).range(i64::from(STRETCH)..=1000))]
    pairs: u32,
    /// The engines to measure [default: blas, opencl, and any command]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    engines: Vec<String>,
    #[command(flatten)]
    flags: EngineFlags,
    /// Decides the inputs, and which side goes first in each pair [default: from the clock]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The records go in this folder's base/results/ and new/results/
    #[arg(long, default_value = "regress", value_name = "DIR")]
    out: PathBuf,
}

struct Binary {
    path: PathBuf,
    commit: String,
    dir: PathBuf,
}

/// The two sides, and what all their runs share.
struct Pair<'a> {
    args: &'a Args,
    base: Binary,
    new: Binary,
    base_flags: EngineFlags,
    /// Whether the binaries differ, so that each is asked for its own programs.
    asks_binaries: bool,
    /// The workload, as it was named.
    typed: Option<&'a str>,
    seed: u64,
    lock: MachineLock,
}

pub fn run(args: &Args) -> Outcome {
    let Subjects { binary, workloads } = args.subjects()?;
    if workloads.is_none() && !args.selection.is_empty() {
        return Err(Refusal(
            "the gate suite has its own sizes and format; name a workload to set them".into(),
        ));
    }
    let names: Vec<String> = workloads.iter().flatten().map(|&name| name.to_owned()).collect();
    args.flags.require_suited(&args.engines, &names)?;
    let new = args.new.clone().map_or_else(engines::own_binary, Ok)?;
    let base = Binary::examine(binary.unwrap_or(&new), args.out.join("base"))?;
    let new = Binary::examine(&new, args.out.join("new"))?;
    let base_flags = args.flags.with_commands(&args.base_command)?;
    let summary = args.judging.open_summary()?;
    let seed = args.seed.unwrap_or_else(|| {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos().into()
    });

    let mut selection = args.selection.clone();
    selection.has_own_engines = true;
    let choose = |name: &str| selection.choose(name, None);
    let named = workloads.map(|[_, new]| choose(new)).transpose()?;
    let older =
        workloads.filter(|[old, new]| old != new).map(|[old, _]| choose(old)).transpose()?;
    if let (Some(old), Some(new)) = (&older, &named)
        && (old.sweep.points(), old.precision) != (new.sweep.points(), new.precision)
    {
        return Err(Refusal(
            "the two files differ in their sizes or their precision; give both \
                            the same with --batch, --dim or --precision"
                .into(),
        ));
    }
    // What is the same on both sides is left out, unless it is asked for.
    let mut engines = args.engines.clone();
    if engines.is_empty() && binary.is_none() && older.is_none() {
        engines.extend(args.base_command.iter().map(|given| given.name.clone()));
    }
    let precision = named.as_ref().map(|choice| choice.precision).unwrap_or_default();
    let mut lineups = args.flags.lineups(&engines, precision)?;

    let lock = MachineLock::wait(&std::env::temp_dir(), &mut Progress::new());
    let typed = workloads.map(|[_, new]| new);
    let pair =
        Pair { args, base, new, base_flags, asks_binaries: binary.is_some(), typed, seed, lock };
    let mut result_tables: [Vec<ResultTable>; 2] = Default::default();
    for lineup in &mut lineups {
        // The first release has no ndarray worker, and each cell more makes the gate slower.
        let is_usual = |name: &str| ![REFERENCE, NDARRAY].contains(&name);
        lineup.specs.retain(|engine| is_usual(&engine.name) || !engines.is_empty());
        let on_card = lineup.device.as_ref().is_some_and(|d| d.facts.kind == DeviceKind::Gpu);
        let suite = if named.is_some() { Vec::new() } else { gate_suite::choices(on_card)? };
        for choice in named.iter().chain(&suite) {
            let runs = pair.measure([older.as_ref().unwrap_or(choice), choice], lineup)?;
            for (side, run) in result_tables.iter_mut().zip(runs) {
                run.interruption.map_or(Ok(()), Err)?;
                side.push(Summary::new(&run.record).into());
            }
        }
    }
    // The records of two files differ in their data.
    let terms = Terms { anyway: older.is_some(), ..args.judging.terms(&engines) };
    let [base, new] = result_tables.each_ref().map(|side| side.iter().collect::<Vec<_>>());
    args.judging.conclude(&base, &new, &terms, summary)
}

/// What the two words of the command line name.
struct Subjects<'a> {
    /// The older `bench`, unless both sides have the same.
    binary: Option<&'a Path>,
    /// The base's and the new one, in place of the gate suite.
    workloads: Option<[&'a str; 2]>,
}

impl Args {
    fn subjects(&self) -> Result<Subjects<'_>, Refusal> {
        let first = self.base.to_str().unwrap_or_default();
        let is_file = |name: &str| is_xetal(name) || is_onnx(name);
        let (binary, workloads) = match self.workload.as_deref() {
            None if !self.base_command.is_empty() => (None, Some([first; 2])),
            Some(new) if is_file(first) && is_file(new) => (None, Some([first, new])),
            _ if is_file(first) => {
                return Err(Refusal(format!(
                    "{first}: name the new file after the old one, or give --base-command"
                )));
            }
            named => (Some(self.base.as_path()), named.map(|name| [name; 2])),
        };
        Ok(Subjects { binary, workloads })
    }
}

impl Pair<'_> {
    /// The base's run of one workload, and the new side's.
    fn measure(&self, choices: [&Choice; 2], lineup: &Lineup) -> Result<[Finished; 2], Refusal> {
        let Self { args, base, new, seed, lock, .. } = self;
        let sweep = &choices[1].sweep;
        let recorded = choices[1].workload.about().name;
        let typed = self.typed.unwrap_or(&recorded);
        let asked = (self.asks_binaries && args.selection.is_sizes_alone()).then_some(typed);
        let points = sweep.points();
        lineup.build_for_mojo(&choices.map(|choice| (&*choice.workload, points.clone())))?;
        self.base_flags.require_fit(lineup, &*choices[0].workload, &points[0])?;
        args.flags.require_fit(lineup, &*choices[1].workload, &points[0])?;
        let workloads = [
            Foreign::new(&*choices[0].workload, asked, &points, &base.path)?.named(&recorded),
            Foreign::new(&*choices[1].workload, asked, &points, &new.path)?,
        ];
        let job = |binary: &Binary, flags: &EngineFlags, side: usize| {
            Ok::<_, Refusal>(Job {
                workload: &workloads[side],
                sweep,
                specs: flags.served_by(lineup, &binary.path)?,
                inputs: None,
                rounds: SCREENING,
                budget: BUDGET,
                deadline: None,
                precompile: &|_, _| {},
                baseline: None,
                thread_cap: None,
                timeout: args.flags.timeout,
                audits_clocks: true,
                suspects: &|_| Cells::new(),
                seed: *seed,
                host_memory: args.flags.host_memory,
                machine: lineup.machine.clone(),
                dir: binary.dir.clone(),
                commit: binary.commit.clone(),
            })
        };
        let both = PairedRun {
            base: job(base, &self.base_flags, 0)?,
            new: job(new, &args.flags, 1)?,
            threshold: args.judging.threshold,
            most_pairs: args.pairs,
        };
        run_paired(&both, lock, &mut Progress::new())
    }
}

impl Binary {
    fn examine(given: &Path, dir: PathBuf) -> Result<Self, Refusal> {
        let refuse = |problem: &str| {
            let given = given.display();
            Refusal(format!(
                "{given}: {problem}; name a bench binary, or use `make regress BASE=REF`"
            ))
        };
        let path = given.canonicalize().map_err(|error| refuse(&error.kind().to_string()))?;
        let version = Command::new(&path).arg("--version").stdin(Stdio::null()).output();
        let version =
            version.map_err(|error| refuse(&format!("cannot run it ({})", error.kind())))?;
        let version = String::from_utf8_lossy(&version.stdout);
        let commit = version.strip_prefix("bench ").and_then(|rest| rest.split(['(', ')']).nth(1));
        let commit = commit.ok_or_else(|| refuse("its --version is not bench's"))?.to_owned();
        Ok(Self { path, commit, dir })
    }
}
