//! Crossovers as CSV: one row for each run, device engine, series and rival.

use overtake_array::text;
use overtake_measure::analysis::Course;
use serde::Serialize;

use super::columns::{flags, guarded};
use crate::result_table::{Outcome, Series};
use crate::verdict::{brief, reservations};
use crate::{ResultTable, words};

/// Columns are only ever added, at the end.
#[derive(Default, Serialize)]
struct Row {
    machine: String,
    workload: String,
    params: String,
    axis: String,
    engine: String,
    against: String,
    estimate: Option<u64>,
    low: Option<u64>,
    high: Option<u64>,
    note: String,
    course: &'static str,
    device: String,
    cpu: String,
    precision: String,
    host_memory: Option<String>,
    data: String,
    run: String,
    started: String,
    source: String,
}

pub fn crossovers(result_tables: &[&ResultTable]) -> Result<String, String> {
    let all: Vec<Series<'_>> =
        result_tables.iter().flat_map(|result_table| result_table.series()).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    for series in &all {
        for outcome in series.outcomes() {
            writer.serialize(row(series, &outcome)).map_err(|error| error.to_string())?;
        }
    }
    let bytes = writer.into_inner().map_err(|error| error.to_string())?;
    if bytes.is_empty() {
        return Err("none of these runs measured a device, so there is no crossover".to_owned());
    }
    String::from_utf8(bytes).map_err(|error| error.to_string())
}

fn row(series: &Series<'_>, outcome: &Outcome) -> Row {
    let origin = &series.result_table.origin;
    let bounds = match &outcome.result {
        None => Row { course: "withheld", ..Row::default() },
        Some((course, crossover)) => match *course {
            Course::Overtakes { estimate, low, high } => {
                Row { course: "overtakes", estimate: Some(estimate), low, high, ..Row::default() }
            }
            Course::Between { low, high } => {
                Row { course: "between", low: Some(low), high: Some(high), ..Row::default() }
            }
            Course::Ahead { from } => Row { course: "ahead", high: Some(from), ..Row::default() },
            Course::Level { .. } => {
                Row { course: "level", low: crossover.last_loss, ..Row::default() }
            }
            Course::Never => Row { course: "never", low: crossover.last_loss, ..Row::default() },
        },
    };
    let is_closed = [bounds.estimate, bounds.low, bounds.high].iter().all(Option::is_some);
    let course = (!is_closed).then(|| brief(outcome, text::count));
    let basis = series.is_by_medians().then(|| "by medians alone".to_owned());
    let note: Vec<String> = course.into_iter().chain(reservations(outcome)).chain(basis).collect();
    let text = |text: &str| guarded(text.to_owned());
    Row {
        machine: text(&origin.machine),
        workload: text(&origin.workload),
        params: text(&flags(&series.fixed)),
        axis: text(&origin.axis),
        engine: text(series.engine),
        against: guarded(outcome.against.clone().into()),
        note: note.join("; "),
        device: text(series.device().map_or("", |device| &device.name)),
        cpu: guarded(series.result_table.summary().map(words::cpu).unwrap_or_default()),
        precision: text(&origin.precision),
        host_memory: series.host_memory().map(|kind| kind.to_string()),
        data: text(&origin.data),
        run: text(&origin.run),
        started: text(&origin.started),
        source: text(&origin.source),
        ..bounds
    }
}
