//! `bench`: for this workload on this machine, from what size does the GPU beat a tuned CPU?

#[cfg(target_os = "linux")]
mod allocator;
mod doctor;
mod engines;
mod foreign_programs;
mod gate_suite;
mod help;
mod model;
mod output;
mod progress;
mod selection;
mod source;
mod suite;
mod verbs;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use overtake_measure::Refusal;
use verbs::{
    accept, check, compare, counts, devices, eval, explain, export, import, kernel, list, probe,
    regress, report, run, show, tune, worker,
};

const COMMIT: &str = env!("OVERTAKE_COMMIT");

const HELP_WIDTH: usize = 100;

/// Finds where a GPU overtakes a tuned CPU, and why not sooner.
#[derive(Parser)]
#[command(
    name = "bench",
    version = concat!(env!("CARGO_PKG_VERSION"), " (", env!("OVERTAKE_COMMIT"), ")"),
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true,
    max_term_width = HELP_WIDTH
)]
struct Cli {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    run: run::Args,
}

#[derive(Subcommand)]
enum Verb {
    /// Measure every workload on each card, and write the report
    Suite(verbs::suite::Args),
    /// List the workloads
    List,
    /// List the OpenCL devices
    Devices(devices::Args),
    /// Say whether this machine can give trustworthy figures
    Doctor(verbs::doctor::Args),
    /// Check that all engines agree; nothing is timed
    Check(check::Args),
    /// Make one call, to look at the answer
    Eval(eval::Args),
    /// Train a model for many steps, and save its weights
    Train(verbs::train::Args),
    /// Show a workload's stages, launches and bytes
    Explain(explain::Args),
    /// Print a workload's generated OpenCL or Mojo source
    Kernel(kernel::Args),
    /// Measure a device's limits, and write its machine file
    Probe(probe::Args),
    /// Save a device's fastest schedules in its machine file
    Tune(tune::Args),
    /// Show stored runs again, complete or not
    Show(show::Args),
    /// Write tables and plots for every card, from the stored runs
    Report(report::Args),
    /// Write stored runs as CSV, JSON or Parquet, or for a tracker
    Export(export::Args),
    /// Store measurements that were made elsewhere, from a CSV file
    Import(import::Args),
    /// Compare two sets of stored runs, and fail on a regression
    Compare(compare::Args),
    /// Make the newest runs the baseline of `compare --accepted`
    Accept(accept::Args),
    /// Time an older binary against this one, and fail on a regression
    Regress(regress::Args),
    /// Count launches, bytes and compilations exactly; needs no GPU
    Counts(counts::Args),
    /// Print a completion script for your shell
    Completions(verbs::completions::Args),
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
fn parse(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    let command = Cli::command();
    let command = command.clone().override_help(help::overview(&command));
    let parse = |words: &[OsString]| {
        Cli::from_arg_matches_mut(&mut command.clone().try_get_matches_from(words)?)
    };
    let as_typed = parse(arguments);
    let is_settled = as_typed.as_ref().is_ok_and(|cli| {
        cli.run.workload().is_none_or(|name| command.find_subcommand(name).is_none())
    });
    let verbs =
        (2..arguments.len()).filter(|&at| command.find_subcommand(&arguments[at]).is_some());
    let mut with_verb_first = verbs.filter(|_| !is_settled).filter_map(|at| {
        let mut moved = arguments.to_vec();
        moved[1..=at].rotate_right(1);
        parse(&moved).ok()
    });
    with_verb_first.next().map_or(as_typed, Ok)
}

fn run_command_line() -> Outcome {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let cli = match parse(&arguments) {
        Ok(cli) => cli,
        Err(error) if error.kind() == ErrorKind::DisplayHelp => {
            let Some(page) = help::of_workload(Cli::command(), &arguments)? else { error.exit() };
            return output::print(&page).map(|()| Status::Done);
        }
        Err(error) => error.exit(),
    };
    match cli.verb {
        None => run::run(&cli.run),
        Some(Verb::Suite(args)) => verbs::suite::run(&args),
        Some(Verb::List) => list::run(),
        Some(Verb::Devices(args)) => devices::run(&args),
        Some(Verb::Doctor(args)) => verbs::doctor::run(args),
        Some(Verb::Check(args)) => check::run(&args),
        Some(Verb::Eval(args)) => eval::run(&args),
        Some(Verb::Train(args)) => verbs::train::run(&args),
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
        Some(Verb::Completions(args)) => verbs::completions::run(&args),
    }
}

fn main() -> ExitCode {
    let status = run_command_line().unwrap_or_else(|refusal| {
        output::error(&refusal.0);
        Status::Refused
    });
    ExitCode::from(match status {
        Status::Done => 0,
        Status::Fault => 1,
        Status::Refused => 2,
    })
}
