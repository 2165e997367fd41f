//! `bench accept`: makes the newest stored runs the baseline of `bench compare --accepted`.

use std::path::PathBuf;

use overtake_measure::Refusal;
use overtake_report::Store;
use overtake_report::compare::Accepted;

use super::Filter;
use crate::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// Records, or folders of them; each machine's last night is accepted
    #[arg(value_name = "RECORD", required = true)]
    records: Vec<PathBuf>,
    /// Accept only this machine's runs
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// The file that says what is accepted; other machines' entries are kept
    #[arg(long, default_value = "accepted.json", value_name = "FILE")]
    accepted: PathBuf,
}

pub fn run(args: &Args) -> Outcome {
    let file = &args.accepted;
    let mut accepted = if file.exists() { Accepted::read(file)? } else { Accepted::default() };
    let store = Store::read(&args.records);
    let status = output::skipped(&store);
    let filter = Filter { machine: args.machine.clone(), workload: None };
    filter.require_known(&store.result_tables.iter().collect::<Vec<_>>())?;
    let runs = accepted.accept(&filter.apply(&store.result_tables));
    if runs.is_empty() {
        return Err(Refusal("there is no complete run to accept, other than a gate's".to_owned()));
    }
    accepted.write(file)?;
    let lines: Vec<_> =
        runs.iter().map(|result_table| format!("Accepted {}\n", result_table.file)).collect();
    output::print(&format!("{}Wrote {}.\n", lines.concat(), file.display()))?;
    Ok(status)
}
