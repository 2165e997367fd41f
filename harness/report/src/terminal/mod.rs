//! One run, as the terminal shows it: the answer first, and the rest with `--details`.

pub(crate) mod layout;
mod main_table;
pub(crate) mod notes;
mod suite;

use layout::Align::{Left, Right};
use layout::paragraph;
use overtake_array::{EngineRole, text};
use overtake_measure::analysis::Summary;
pub use suite::{SuiteRow, suite_table};

use crate::document::{self, Block};
use crate::publish::tables::device_tables;
use crate::words::{self, per_second};
use crate::{ResultTable, peer_tables, result_table, verdict};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    Brief,
    Details,
}

pub fn table(summary: &Summary, view: View) -> String {
    let mut parts = vec![heading(summary, view)];
    for (verdicts, explanation) in verdict::explained(summary) {
        parts.push(paragraphs(&[verdicts, explanation].concat()));
    }
    if summary.findings.is_empty() {
        parts.push(paragraph("No verdict: no device was measured."));
    }
    parts.extend(main_table::main_tables(summary));
    let tables = match view {
        View::Brief => peer_tables::asked_for(summary),
        View::Details => {
            let of_devices = device_tables(&ResultTable::from(summary.clone()));
            let limits = peer_tables::limits(summary);
            [peer_tables::asked_for(summary), limits, of_devices, cpu_tables(summary)].concat()
        }
    };
    let captioned =
        |(caption, table): (String, Block)| paragraph(&caption) + &document::terminal(&[table]);
    parts.extend(tables.into_iter().map(captioned));
    let mut notes = notes::notes(summary, view);
    if view == View::Brief {
        notes.push(
            "With --details: each call's phases, the setup, the limits and the check.".to_owned(),
        );
    }
    parts.push(paragraphs(&notes));
    parts.retain(|part| !part.is_empty());
    parts.dedup();
    parts.join("\n")
}

/// The notes and verdicts alone, a line each, for output that has no place for them.
pub fn remarks(summary: &Summary) -> Vec<String> {
    let verdicts = verdict::explained(summary).into_iter().flat_map(|(verdicts, _)| verdicts);
    notes::notes(summary, View::Details).into_iter().chain(verdicts).collect()
}

fn paragraphs(lines: &[String]) -> String {
    lines.iter().map(|line| paragraph(line)).collect()
}

fn heading(summary: &Summary, view: View) -> String {
    let header = &summary.header;
    let incomplete = if summary.complete { "" } else { ", INCOMPLETE" };
    let mut lines = vec![format!(
        "{} on {}: {}, {} host memory, {}{incomplete}",
        header.workload,
        header.machine,
        header.precision,
        result_table::host_memory(summary),
        text::counted(header.rounds.into(), "round"),
    )];
    let constants =
        Some(summary.named(summary.constants()).to_string()).filter(|sizes| !sizes.is_empty());
    let given: Vec<String> = constants
        .into_iter()
        .chain(header.data.clone())
        .chain(crate::memory::cap(summary))
        .collect();
    lines.extend((!given.is_empty()).then(|| format!("with {}", given.join("; "))));
    lines.push(format!("CPU: {}", words::cpu(summary)));
    let shown =
        summary.engines.iter().filter(|e| view == View::Details || e.identity.device.is_some());
    lines.extend(shown.map(|entry| format!("{}: {}", entry.engine, words::engine(entry))));
    lines.extend(words::formats(summary).filter(|_| view == View::Details));
    paragraphs(&lines)
}

/// All that is known of each engine that has no device.
fn cpu_tables(summary: &Summary) -> Vec<(String, Block)> {
    let rate = format!("{}/s", summary.header.unit);
    let columns = [
        ("time", Right),
        ("95% interval", Right),
        (&*rate, Right),
        ("threads", Right),
        ("ran", Left),
    ];
    let engines = summary.cpu_engines().chain(summary.with_role(EngineRole::Reference));
    let table = |engine: &str| {
        let columns = columns.map(|(name, align)| (name.to_owned(), align));
        peer_tables::by_point(summary, columns.into(), |point| {
            let figures = summary.figures(point, engine);
            let interval = figures.and_then(|cell| cell.time.interval);
            vec![
                summary.cell(point, engine).map(peer_tables::time),
                interval
                    .map(|(low, high)| format!("{} to {}", words::time(low), words::time(high))),
                figures
                    .map(|cell| per_second(summary.items(point) as f64 * 1e9 / cell.time.median)),
                figures.map(main_table::threads),
                figures.and_then(|cell| cell.method.clone()),
            ]
        })
    };
    engines.map(|engine| (format!("The calls of {engine}:"), Block::Table(table(engine)))).collect()
}
