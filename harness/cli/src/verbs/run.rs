//! `bench WORKLOAD`: measure, record, and give the verdict. Each device gets a run of its own.

use std::path::PathBuf;
use std::time::Duration;

use overtake_measure::REFERENCE;
use overtake_measure::analysis::Summary;
use overtake_measure::run::{Job, Turn};

use super::StreamFlag;
use crate::engines::{self, EngineFlags};
use crate::output::{self, Format};
use crate::progress::Progress;
use crate::selection::{Choice, WorkloadFlags};
use crate::{Outcome, Status};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    own: WorkloadFlags,
    /// The workload to measure: a name from `bench list`, an .xtl file or an .onnx file
    #[arg(required = true)]
    workload: Option<String>,
    /// The engines to measure; numpy, torch-cpu, torch-gpu and onnxruntime run only if named [default: evaluator,blas,opencl, and any --engine-command]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    engines: Vec<String>,
    #[command(flatten)]
    flags: EngineFlags,
    /// Your own inputs, a row per item, as .npy, .npz, .xta, .fvecs or safetensors; they are cut into batches
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// Worker processes for each engine; fewer than 6 give no verdict
    #[arg(long, default_value_t = 6, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// The time that each engine may spend over all rounds; points beyond it are skipped
    #[arg(long, default_value = "20", value_name = "SECONDS", value_parser = engines::seconds)]
    budget: Duration,
    /// Decides the inputs, the order of the engines, and which calls are checked
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    #[command(flatten)]
    stream: StreamFlag,
    /// How to print the results
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &Args) -> Outcome {
    args.flags.require_suited(&args.engines, args.workload.as_slice())?;
    let name = args.workload.as_deref().unwrap_or_default();
    let Choice { workload, inputs, mut sweep, .. } =
        args.own.choose(name, args.inputs.as_deref())?;
    let mut lineups = args.flags.lineups(&args.engines, args.own.precision)?;
    if let Some(batches) = args.stream.batches {
        sweep = sweep.streamed(batches);
        for lineup in lineups.iter_mut().filter(|_| args.engines.is_empty()) {
            lineup.contenders.retain(|engine| engine.name != REFERENCE);
        }
    }

    let turn = Turn::wait(&std::env::temp_dir(), &mut Progress::new());
    let (mut summaries, mut status) = (Vec::new(), Status::Done);
    for lineup in lineups {
        let job = Job {
            workload: &*workload,
            sweep: &sweep,
            contenders: lineup.contenders,
            inputs: inputs.as_ref(),
            rounds: args.rounds,
            budget: args.budget,
            timeout: args.flags.timeout,
            seed: args.seed,
            host_memory: args.flags.host_memory,
            machine: lineup.machine,
            dir: args.flags.home.dir.clone(),
            commit: crate::COMMIT.to_owned(),
        };
        let finished = overtake_measure::run::run(&job, &turn, &mut Progress::new());
        // A refusal on one device must not hide the results of the others.
        let refusal = finished.map_or_else(Some, |finished| {
            summaries.push(Summary::new(&finished.record));
            finished.interruption
        });
        if let Some(refusal) = refusal {
            output::error(&refusal.0);
            status = Status::Refused;
        }
    }
    if !summaries.is_empty() {
        let sheets: Vec<_> = summaries.iter().cloned().map(Into::into).collect();
        output::print_runs(&sheets, args.format)?;
    }
    if let Some(cell) = summaries.iter().find_map(Summary::refusal) {
        let reason = cell.gap().map_or("", |gap| &gap.reason);
        output::error(&format!("{} was refused for {}: {reason}", cell.point, cell.engine));
        status = Status::Refused;
    }
    Ok(if summaries.iter().any(Summary::has_fault) { Status::Fault } else { status })
}
