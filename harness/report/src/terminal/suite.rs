//! A suite's one table: where a card overtakes each rival, a row for each workload and series.

use std::collections::BTreeSet;

use overtake_array::Point;
use overtake_measure::analysis::Rival;

use super::layout::Align::{Left, Right};
use super::layout::paragraph;
use crate::document::{self, Block, Cell, Table};
use crate::result_table::Series;
use crate::verdict::{rivals, sentence, short_name, tabled};
use crate::words::compact;
use crate::{ResultTable, words};

/// One line of a suite, on one device.
pub enum SuiteRow<'a> {
    Measured(&'a ResultTable),
    /// The line, and why it has no run.
    Missing(&'a str, &'a str),
}

/// `rows` are one machine's.
pub fn suite_table(rows: &[SuiteRow<'_>]) -> String {
    let result_tables = rows.iter().filter_map(|row| match row {
        SuiteRow::Measured(result_table) => Some(*result_table),
        SuiteRow::Missing(..) => None,
    });
    let result_tables: Vec<&ResultTable> = result_tables.collect();
    let all: Vec<Series<'_>> =
        result_tables.iter().flat_map(|result_table| on_devices(result_table)).collect();
    let rivals = rivals(&all);

    let names: Vec<String> =
        rivals.iter().map(|rival| format!("overtakes {}", short_name(rival))).collect();
    let verdicts = names.iter().map(|name| (name.as_str(), Left));
    let mut table = Table::new(
        [("workload", Left), ("by", Left)].into_iter().chain(verdicts).chain([("speed-up", Right)]),
    );
    let mut remarks = Vec::new();
    for row in rows {
        match row {
            SuiteRow::Missing(line, why) => remarks.push(format!("{line}: {why}.")),
            SuiteRow::Measured(result_table) => {
                let its_series = on_devices(result_table);
                table.rows.extend(its_series.iter().map(|series| cells(series, &all, &rivals)));
                remarks.extend(trouble(result_table));
            }
        }
    }
    let without_device =
        workloads(&result_tables, |result_table| on_devices(result_table).is_empty());
    remarks.extend(without_device.map(|names| format!("No device was measured for {names}.")));
    let warned = workloads(&result_tables, |result_table| {
        result_table.summary().is_some_and(|summary| !summary.warnings.is_empty())
    });
    remarks.extend(warned.map(|names| format!("The report has warnings about {names}.")));
    let table = Some(Block::Table(table.trimmed())).filter(|_| !all.is_empty());
    let key = rivals.last().map(|rival| {
        let name = short_name(rival);
        format!("The last column is the speed-up over {name}, at the largest size.")
    });
    let remarks: String = key.into_iter().chain(remarks).map(|remark| paragraph(&remark)).collect();
    let parts = [heading(&result_tables), document::terminal(table.as_slice()), remarks];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn on_devices(result_table: &ResultTable) -> Vec<Series<'_>> {
    result_table.series().into_iter().filter(|series| series.device().is_some()).collect()
}

/// The devices and the CPU that the verdicts are about.
fn heading(result_tables: &[&ResultTable]) -> String {
    let summaries = || result_tables.iter().filter_map(|result_table| result_table.summary());
    let devices = summaries()
        .flat_map(|entry| &entry.engines)
        .filter_map(|entry| entry.identity.device.as_ref());
    let devices: BTreeSet<String> =
        devices.map(|device| format!("{} ({})", device.name, words::kind(device.kind))).collect();
    let cpus: BTreeSet<String> = summaries().map(words::cpu).collect();
    match devices.is_empty() {
        true => String::new(),
        false => paragraph(&format!("{} against {}", words::listed(devices), words::listed(cpus))),
    }
}

fn cells(series: &Series<'_>, all: &[Series<'_>], rivals: &[Rival]) -> Vec<Cell> {
    let origin = &series.result_table.origin;
    let alike: Vec<_> = all
        .iter()
        .filter(|other| other.result_table.origin.workload == origin.workload)
        .map(traits)
        .collect();
    let mut label = traits(series);
    label.retain(|part| alike.iter().any(|others| !others.contains(part)));
    label.insert(0, origin.workload.clone());

    let outcomes = series.outcomes();
    let verdicts = rivals.iter().map(|rival| {
        let outcome = outcomes.iter().find(|outcome| outcome.against == *rival);
        outcome.map(|outcome| tabled(outcome, compact)).unwrap_or_default()
    });
    let last = series.lines.iter().rev().find_map(|line| {
        let at = series.result_table.at(&line.point, compact);
        Some(format!("{}×{at}", words::ratio(line.main.as_ref()?.speedup)))
    });
    let cells = [label.join(", "), series.result_table.axis().unwrap_or_default().to_owned()]
        .into_iter()
        .chain(verdicts);
    cells.chain([last.unwrap_or_default()]).map(Cell::from).collect()
}

/// All that may tell a series from another of its workload.
fn traits(series: &Series<'_>) -> Vec<String> {
    let origin = &series.result_table.origin;
    let sizes = series.fixed.iter().map(|flag| Point::from_iter([flag]).to_string());
    let others = [
        origin.unusual_precision(),
        Some(origin.data.trim_start_matches("random ").to_owned()).filter(|data| !data.is_empty()),
        series.host_memory().map(|kind| kind.to_string()),
        Some(series.engine.to_owned()),
    ];
    sizes.chain(others.into_iter().flatten()).collect()
}

/// What a run's rows cannot show.
fn trouble(result_table: &ResultTable) -> Option<String> {
    let summary = result_table.summary()?;
    let fault = summary
        .cells
        .iter()
        .find(|cell| cell.missing().is_some_and(|missing| missing.kind.is_fault()));
    let words = match fault.or(summary.refusal()) {
        Some(cell) => format!("{} at {}: {}.", cell.engine, cell.point, cell.missing()?),
        None => {
            sentence(summary, summary.findings.iter().find(|finding| finding.withheld.is_some())?)
        }
    };
    Some(format!("{}: {words}", result_table.origin.workload))
}

/// The workloads of the chosen runs, in words, if there are any.
fn workloads(
    result_tables: &[&ResultTable],
    is_chosen: impl Fn(&ResultTable) -> bool,
) -> Option<String> {
    let chosen = result_tables.iter().filter(|result_table| is_chosen(result_table));
    let names: BTreeSet<String> =
        chosen.map(|result_table| result_table.origin.workload.clone()).collect();
    (!names.is_empty()).then(|| words::listed(names))
}
