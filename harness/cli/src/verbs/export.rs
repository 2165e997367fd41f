//! `bench export`: stored runs, for other programs.

use std::io::IsTerminal;
use std::path::PathBuf;

use overtake_measure::Refusal;
use overtake_report::{Store, export, files};

use super::Filter;
use crate::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// Records, or folders of them [default: all under --dir's results/]
    #[arg(value_name = "RECORD")]
    records: Vec<PathBuf>,
    /// [default: by --output's ending, or else csv]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// A file to write in place of standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    filter: Filter,
    /// The folder that holds results/
    #[arg(long, default_value = ".")]
    dir: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Csv,
    Json,
    Parquet,
    /// CSV, with a row for each crossover
    Crossovers,
    /// The Bencher Metric Format, version 0
    Bencher,
    /// The Bencher Metric Format, version 1, which new projects take
    BencherV1,
    /// github-action-benchmark's customSmallerIsBetter
    #[value(alias = "github-action-benchmark")]
    Github,
}

pub fn run(args: &Args) -> Outcome {
    let ending = args.output.as_ref().and_then(|path| path.extension()).unwrap_or_default();
    let format = match ending.to_string_lossy().to_lowercase().as_str() {
        "jsonl" => {
            return Err(Refusal("--output: .jsonl is for records; choose another ending".into()));
        }
        "json" => args.format.unwrap_or(Format::Json),
        "parquet" => args.format.unwrap_or(Format::Parquet),
        _ => args.format.unwrap_or(Format::Csv),
    };
    if format == Format::Parquet && args.output.is_none() && std::io::stdout().is_terminal() {
        return Err(Refusal("Parquet is not text; give --output FILE".to_owned()));
    }
    let store =
        if args.records.is_empty() { Store::open(&args.dir) } else { Store::read(&args.records) };
    let status = output::skipped(&store);
    let result_tables = args.filter.apply(&store.result_tables);
    if store.result_tables.is_empty() && args.records.is_empty() {
        return Err(super::no_records(&args.dir));
    } else if result_tables.is_empty() {
        return Err(Refusal("no record is left to export; check the names given".to_owned()));
    }
    let bytes = match format {
        Format::Csv => export::csv(&result_tables).map(String::into_bytes),
        Format::Json => export::json(&result_tables).map(String::into_bytes),
        Format::Parquet => export::parquet(&result_tables),
        Format::Crossovers => export::crossovers(&result_tables).map(String::into_bytes),
        Format::Bencher => export::bencher(&result_tables).map(String::into_bytes),
        Format::BencherV1 => export::bencher_v1(&result_tables).map(String::into_bytes),
        Format::Github => export::github(&result_tables).map(String::into_bytes),
    };
    let bytes = bytes.map_err(Refusal)?;
    match &args.output {
        Some(path) => files::replace(path, &bytes)?,
        None => output::print_bytes(&bytes)?,
    }
    Ok(status)
}
