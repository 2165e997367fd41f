//! `bench report`: reports/, from results/ alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use overtake_array::text;
use overtake_measure::Refusal;
use overtake_report::{Report, Store, paragraph};

use super::{is_run_of, recorded_name};
use crate::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// A workload or a file, to report on alone, in reports/workloads/ [default: all, in reports/]
    workload: Option<String>,
    /// The folder that holds results/, and gets reports/
    #[arg(long, default_value = ".")]
    dir: PathBuf,
}

pub fn run(args: &Args) -> Outcome {
    write(&args.dir, args.workload.as_deref())
}

pub fn write(dir: &Path, workload: Option<&str>) -> Outcome {
    let mut store = Store::open(dir);
    let status = output::skipped(&store);
    if store.result_tables.is_empty() {
        return Err(super::no_records(dir));
    }
    let pages = match workload {
        Some(typed) => {
            narrow(&mut store, typed)?;
            Report::new(&store.result_tables)?.write_alone(dir, recorded_name(typed))?
        }
        None => Report::new(&store.result_tables)?.write(dir)?,
    };
    let records = text::counted(store.result_tables.len() as u64, "record");
    output::print(&paragraph(&format!("From {records}: {}", pages.join(", "))))?;
    Ok(status)
}

fn narrow(store: &mut Store, typed: &str) -> Result<(), Refusal> {
    if !store.result_tables.iter().any(|result_table| is_run_of(result_table, typed)) {
        let known: BTreeSet<&str> =
            store.result_tables.iter().map(|s| &*s.origin.workload).collect();
        let known = Vec::from_iter(known).join(", ");
        return Err(Refusal(format!("{typed} has not been measured; there are runs of {known}")));
    }
    store.result_tables.retain(|result_table| is_run_of(result_table, typed));
    Ok(())
}
