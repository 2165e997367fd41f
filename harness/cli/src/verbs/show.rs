//! `bench show`: stored runs, printed as they were when measured.

use std::path::PathBuf;

use overtake_measure::Refusal;
use overtake_report::Store;

use crate::Outcome;
use crate::output::{self, Printing};

#[derive(clap::Args)]
pub struct Args {
    /// Records from under results/, or folders of them
    #[arg(required = true, value_name = "RECORD")]
    records: Vec<PathBuf>,
    #[command(flatten)]
    printing: Printing,
}

pub fn run(args: &Args) -> Outcome {
    let store = Store::read(&args.records);
    let status = output::skipped(&store);
    if !store.result_tables.is_empty() {
        output::print_runs(&store.result_tables, args.printing)?;
    } else if store.problems.is_empty() {
        return Err(Refusal("there is no record there; `bench WORKLOAD` makes one".to_owned()));
    }
    Ok(status)
}
