//! Results go to standard output; notices and errors to standard error.

use std::io::{self, ErrorKind, Write};

use overtake_measure::Refusal;
use overtake_report::{ResultTable, Store, View, export};

use crate::Status;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

/// How runs are printed.
#[derive(Clone, Copy, clap::Args)]
pub struct Printing {
    /// How to print the results
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also show each call's phases, the setup, the limits and the check
    #[arg(long)]
    details: bool,
}

pub fn print(text: &str) -> Result<(), Refusal> {
    print_bytes(text.as_bytes())
}

/// A reader that has gone, such as `head`, is no error.
pub fn print_bytes(bytes: &[u8]) -> Result<(), Refusal> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Refusal(format!("cannot write the results: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print_runs(
    result_tables: &[ResultTable],
    Printing { format, details }: Printing,
) -> Result<(), Refusal> {
    let view = if details { View::Details } else { View::Brief };
    let result_tables: Vec<&ResultTable> = result_tables.iter().collect();
    let text = match format {
        Format::Table => Ok(result_tables
            .iter()
            .map(|result_table| result_table.text(view))
            .collect::<Vec<_>>()
            .join("\n")),
        Format::Csv => export::csv(&result_tables),
        Format::Json => export::json(&result_tables),
    };
    print(&text.map_err(Refusal)?)?;
    if let Format::Csv = format {
        // The rows have no place for these.
        let summaries = result_tables.iter().filter_map(|result_table| result_table.summary());
        summaries.flat_map(overtake_report::remarks).for_each(|remark| notice(&remark));
    }
    Ok(())
}

/// Names each record that could not be read, and gives the status that this leaves.
pub fn skipped(store: &Store) -> Status {
    store.problems.iter().for_each(|problem| error(&problem.0));
    if store.problems.is_empty() { Status::Done } else { Status::Refused }
}

pub fn notice(text: &str) {
    // With standard error gone, there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{}", text.replace(char::is_control, " "));
}

/// The cause is one line. Details may follow it, each on an indented line.
pub fn error(text: &str) {
    let mut lines = text.split("\n  ");
    notice(&format!("error: {}", lines.next().unwrap_or_default()));
    lines.for_each(|detail| notice(&format!("  {detail}")));
}
