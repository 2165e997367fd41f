//! `bench regress`: two binaries, measured in turn on the gate suite, and then compared.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use overtake_array::DeviceKind;
use overtake_measure::analysis::Summary;
use overtake_measure::analysis::gate::{SCREENING, STRETCH};
use overtake_measure::run::{Cells, Finished, Job, MachineLock, PairedRun, run_paired};
use overtake_measure::{NDARRAY, REFERENCE, Refusal};
use overtake_report::ResultTable;

use super::compare::Judging;
use crate::engines::{self, EngineFlags, Lineup};
use crate::foreign_programs::Foreign;
use crate::progress::Progress;
use crate::selection::{Choice, WorkloadFlags};
use crate::{Outcome, gate_suite};

/// So much that no cell is skipped: one that has become very slow must not drop out of the gate.
const BUDGET: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Args {
    /// The older `bench` binary; `make regress BASE=REF` builds one
    base: PathBuf,
    #[command(flatten)]
    selection: WorkloadFlags,
    /// A workload to measure in place of the gate suite
    workload: Option<String>,
    /// The newer binary [default: this one]
    #[arg(long, value_name = "BINARY")]
    new: Option<PathBuf>,
    #[command(flatten)]
    judging: Judging,
    /// The most new pairs of rounds that a suspect gets
    #[arg(long, default_value_t = 3 * STRETCH, value_name = "N", value_parser = clap::value_parser!(u32).range(i64::from(STRETCH)..=1000))]
    pairs: u32,
    /// The engines to measure [default: blas, opencl, and any --engine-command]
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

/// The two binaries, and what all their runs share.
struct Pair<'a> {
    args: &'a Args,
    base: Binary,
    new: Binary,
    seed: u64,
    lock: MachineLock,
}

pub fn run(args: &Args) -> Outcome {
    if args.workload.is_none() && !args.selection.is_empty() {
        return Err(Refusal(
            "the gate suite has its own sizes and format; name a workload to set them".into(),
        ));
    }
    args.flags.require_suited(&args.engines, args.workload.as_slice())?;
    let new = args.new.clone().map_or_else(engines::own_binary, Ok)?;
    let base = Binary::examine(&args.base, args.out.join("base"))?;
    let new = Binary::examine(&new, args.out.join("new"))?;
    let summary = args.judging.open_summary()?;
    let seed = args.seed.unwrap_or_else(|| {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos().into()
    });
    let named = args.workload.as_ref().map(|name| args.selection.choose(name, None)).transpose()?;
    let precision = named.as_ref().map(|choice| choice.precision).unwrap_or_default();
    let mut lineups = args.flags.lineups(&args.engines, precision)?;

    let lock = MachineLock::wait(&std::env::temp_dir(), &mut Progress::new());
    let pair = Pair { args, base, new, seed, lock };
    let mut result_tables: [Vec<ResultTable>; 2] = Default::default();
    for lineup in &mut lineups {
        // The first release has no ndarray worker, and each cell more makes the gate slower.
        let is_usual = |name: &str| ![REFERENCE, NDARRAY].contains(&name);
        lineup.specs.retain(|engine| is_usual(&engine.name) || !args.engines.is_empty());
        let on_card = lineup.device.as_ref().is_some_and(|d| d.facts.kind == DeviceKind::Gpu);
        let suite = if named.is_some() { Vec::new() } else { gate_suite::choices(on_card)? };
        for choice in named.iter().chain(&suite) {
            for (side, run) in result_tables.iter_mut().zip(pair.measure(choice, lineup)?) {
                run.interruption.map_or(Ok(()), Err)?;
                side.push(Summary::new(&run.record).into());
            }
        }
    }
    let terms = args.judging.terms(&args.engines);
    let [base, new] = result_tables.each_ref().map(|side| side.iter().collect::<Vec<_>>());
    args.judging.conclude(&base, &new, &terms, summary)
}

impl Pair<'_> {
    /// The base's run of one workload, and the new binary's.
    fn measure(&self, choice: &Choice, lineup: &Lineup) -> Result<[Finished; 2], Refusal> {
        let Self { args, base, new, seed, lock } = self;
        let Choice { workload, sweep, .. } = choice;
        let name = args.workload.clone().unwrap_or(workload.about().name);
        let name = args.selection.is_sizes_alone().then_some(name.as_str());
        let as_built_by =
            |binary: &Binary| Foreign::new(&**workload, name, &sweep.points(), &binary.path);
        let workloads = [as_built_by(base)?, as_built_by(new)?];
        let job = |binary: &Binary, side: usize| Job {
            workload: &workloads[side],
            sweep,
            specs: lineup.served_by(&binary.path),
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
        };
        let threshold = args.judging.threshold;
        let both =
            PairedRun { base: job(base, 0), new: job(new, 1), threshold, most_pairs: args.pairs };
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
