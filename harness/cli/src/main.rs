//! `bench`: for this workload on this machine, from what size does the GPU beat a tuned CPU?

mod engines;
mod foreign_programs;
mod gate_suite;
mod model;
mod output;
mod progress;
mod selection;
mod source;
mod suite;
mod verbs;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use overtake_measure::Refusal;
use verbs::{
    accept, check, compare, counts, devices, eval, explain, export, import, kernel, list, probe,
    regress, report, run, show, tune, worker,
};

const COMMIT: &str = env!("OVERTAKE_COMMIT");

/// Finds where a GPU overtakes a tuned CPU, and why not sooner.
#[derive(Parser)]
#[command(
    name = "bench",
    version = concat!(env!("CARGO_PKG_VERSION"), " (", env!("OVERTAKE_COMMIT"), ")"),
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true,
    max_term_width = 100,
    after_help = "Examples: bench suite; bench world-model --batch 1..8192\n\n\
        Exit codes: 0 done; 1 a wrong answer, a regression or a failed engine; 2 bad usage or refused input."
)]
struct Cli {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    run: run::Args,
}

#[derive(Subcommand)]
enum Verb {
    /// Measure every workload, write the report, and sum up where each card overtakes the CPU
    Suite(verbs::suite::Args),
    /// List the workloads
    List,
    /// List the OpenCL devices
    Devices(devices::Args),
    /// Check that all engines agree; nothing is timed
    Check(check::Args),
    /// Make one call, to look at the answer
    Eval(eval::Args),
    /// Show a workload's stages, launches and bytes
    Explain(verbs::Inspection),
    /// Print a workload's generated OpenCL source
    Kernel(verbs::Inspection),
    /// Measure a device's facts and limits, and write its machine file
    Probe(probe::Args),
    /// Search for a device's fastest schedules, and save them in its machine file
    Tune(tune::Args),
    /// Show stored runs again, complete or not
    Show(show::Args),
    /// Write tables and plots for every card, from the stored runs
    Report(report::Args),
    /// Write stored runs as CSV, JSON or Parquet, or for a service that tracks benchmarks
    Export(export::Args),
    /// Store measurements that were made elsewhere, from a CSV file
    Import(import::Args),
    /// Compare two sets of stored runs, and fail on a regression
    Compare(compare::Args),
    /// Make the newest stored runs the baseline of `compare --accepted`
    Accept(accept::Args),
    /// Measure an older binary and this one in turn, and fail on a regression
    Regress(regress::Args),
    /// Count launches, bytes and compilations exactly; needs no GPU
    Counts(counts::Args),
    /// Serve one engine over the worker protocol
    #[command(hide = true)]
    Worker(worker::Args),
    /// Fill the kernel cache from a list
    #[command(hide = true)]
    Compile(verbs::compile::Args),
}

/// The exit code. Where several apply, the greatest variant wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Done,
    Refused,
    Fault,
}

type Outcome = Result<Status, Refusal>;

/// The command line. Flags may stand before their verb, as in `bench --dir x report`.
fn parse() -> Cli {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let command = Cli::command();
    let as_typed = Cli::try_parse_from(&arguments);
    let is_settled = as_typed.as_ref().is_ok_and(|cli| {
        cli.run.workload().is_none_or(|name| command.find_subcommand(name).is_none())
    });
    let verbs =
        (2..arguments.len()).filter(|&at| command.find_subcommand(&arguments[at]).is_some());
    let mut with_verb_first = verbs.filter(|_| !is_settled).filter_map(|at| {
        let mut moved = arguments.clone();
        moved[1..=at].rotate_right(1);
        Cli::try_parse_from(moved).ok()
    });
    with_verb_first.next().unwrap_or_else(|| as_typed.unwrap_or_else(|error| error.exit()))
}

fn main() -> ExitCode {
    let cli = parse();
    let outcome = match cli.verb {
        None => run::run(&cli.run),
        Some(Verb::Suite(args)) => verbs::suite::run(&args),
        Some(Verb::List) => list::run(),
        Some(Verb::Devices(args)) => devices::run(&args),
        Some(Verb::Check(args)) => check::run(&args),
        Some(Verb::Eval(args)) => eval::run(&args),
        Some(Verb::Explain(args)) => explain::run(&args),
        Some(Verb::Kernel(args)) => kernel::run(&args),
        Some(Verb::Probe(args)) => probe::run(&args),
        Some(Verb::Tune(args)) => tune::run(&args),
        Some(Verb::Show(args)) => show::run(&args),
        Some(Verb::Report(args)) => report::run(&args),
        Some(Verb::Export(args)) => export::run(&args),
        Some(Verb::Import(args)) => import::run(&args),
        Some(Verb::Counts(args)) => counts::run(&args),
        Some(Verb::Compare(args)) => compare::run(&args),
        Some(Verb::Accept(args)) => accept::run(&args),
        Some(Verb::Regress(args)) => regress::run(&args),
        Some(Verb::Compile(args)) => verbs::compile::run(&args),
        Some(Verb::Worker(args)) => worker::run(&args),
    };
    let status = outcome.unwrap_or_else(|refusal| {
        output::error(&refusal.0);
        Status::Refused
    });
    ExitCode::from(match status {
        Status::Done => 0,
        Status::Fault => 1,
        Status::Refused => 2,
    })
}
