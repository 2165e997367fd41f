//! `bench import`: measurements that were made elsewhere, from a CSV file.

use std::path::PathBuf;

use overtake_measure::OPENCL;
use overtake_report::import::{Decimal, Terms, import};
use overtake_report::{Store, paragraph};

use crate::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// With the columns machine, workload, batch, engine and median_ms, or those of `bench export`
    file: PathBuf,
    /// Who published them [default: the file's source column, or else its name]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    source: Option<String>,
    /// The decimal mark, point or comma, where the file's numbers leave it open
    #[arg(long, value_name = "MARK", value_parser = decimal)]
    decimal: Option<Decimal>,
    /// Engines beside opencl that ran on the device, and so get a crossover
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    on_device: Vec<String>,
    /// The folder that holds results/
    #[arg(long, default_value = ".")]
    dir: PathBuf,
}

pub fn run(args: &Args) -> Outcome {
    let on_device = args.on_device.iter().cloned().chain([OPENCL.to_owned()]).collect();
    let terms = Terms { source: args.source.clone(), decimal: args.decimal, on_device };
    let store = Store::open(&args.dir);
    let imported = import(&args.file, &terms, &args.dir, &store.result_tables)?;
    imported.notices.iter().for_each(|notice| output::notice(notice));
    output::print(&imported.outcomes.iter().map(|line| paragraph(line)).collect::<String>())?;
    Ok(output::skipped(&store))
}

fn decimal(text: &str) -> Result<Decimal, &'static str> {
    match text {
        "point" | "." => Ok(Decimal::Point),
        "comma" | "," => Ok(Decimal::Comma),
        _ => Err("use point or comma"),
    }
}
