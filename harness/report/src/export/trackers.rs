//! What services that track benchmarks take in. They keep the history, so each benchmark appears
//! once, from its newest complete run, under a name that stays the same from run to run.

use std::collections::BTreeMap;

use overtake_measure::Nanos;
use serde_json::{Value, json};

use super::columns::flags;
use super::json::pretty;
use crate::ResultTable;
use crate::result_table::Line;

/// Version 0 of the Bencher Metric Format, for `bencher run --adapter json`. Its `latency` is in nanoseconds.
pub fn bencher(result_tables: &[&ResultTable]) -> Result<String, String> {
    let benchmarks = newest(result_tables)?.into_iter().map(|(name, (_, line, median))| {
        let latency = latency(line, median);
        (name, json!({ "latency": latency }))
    });
    pretty(&benchmarks.collect::<BTreeMap<_, _>>())
}

/// Version 1, which new projects take. A benchmark holds a list of results, each with its
/// parameters, and a measure's metrics have names of our choosing.
pub fn bencher_v1(result_tables: &[&ResultTable]) -> Result<String, String> {
    let mut benchmarks: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for (result_table, line, median) in newest(result_tables)?.into_values() {
        let latency = latency(line, median);
        let parameters: BTreeMap<&str, u64> = line.point.iter().collect();
        let result = json!({ "parameters": parameters, "measures": { "latency": latency } });
        benchmarks.entry(name(result_table, line, "")).or_default().push(result);
    }
    pretty(&benchmarks)
}

fn latency(line: &Line, median: Nanos) -> Value {
    let mut latency = json!({ "value": median });
    if let Some((low, high)) = line.interval_ns {
        latency["lower_value"] = json!(low);
        latency["upper_value"] = json!(high);
    }
    latency
}

/// For github-action-benchmark's `customSmallerIsBetter`.
pub fn github(result_tables: &[&ResultTable]) -> Result<String, String> {
    let benchmarks =
        newest(result_tables)?.into_iter().map(|(name, (result_table, line, median))| {
            let extra =
                result_table.credit().unwrap_or_else(|| format!("run {}", result_table.origin.run));
            let mut entry = json!({ "name": name, "unit": "ns", "value": median, "extra": extra });
            if let Some((low, high)) = line.interval_ns {
                entry["range"] = format!("{} to {}", low.0, high.0).into();
            }
            entry
        });
    pretty(&benchmarks.collect::<Vec<_>>())
}

type Newest<'a> = BTreeMap<String, (&'a ResultTable, &'a Line, Nanos)>;

fn newest<'a>(result_tables: &[&'a ResultTable]) -> Result<Newest<'a>, String> {
    let mut result_tables: Vec<&ResultTable> =
        result_tables.iter().copied().filter(|s| s.is_complete()).collect();
    result_tables.sort_by_key(|result_table| result_table.age());
    let mut newest = Newest::new();
    for result_table in result_tables {
        for line in result_table.lines.iter().filter(|line| result_table.planned(&line.point)) {
            // An older time must not stand in for one that the newest run failed to get.
            let name = name(result_table, line, &flags(&line.point));
            match line.median_ns {
                Some(median) => newest.insert(name, (result_table, line, median)),
                None => newest.remove(&name),
            };
        }
    }
    if newest.is_empty() {
        Err("no complete run has a time to export".to_owned())
    } else {
        Ok(newest)
    }
}

/// The machine's name stands for its CPU and its device.
fn name(result_table: &ResultTable, line: &Line, sizes: &str) -> String {
    let origin = &result_table.origin;
    let header = result_table.summary().map(|summary| &summary.header);
    let version = header.map_or(String::new(), |header| format!(" v{}", header.workload_version));
    let parts = [
        origin.machine.clone(),
        format!("{}{version}", origin.workload),
        sizes.to_owned(),
        line.engine.clone(),
        origin.precision.clone(),
        line.host_memory
            .or(origin.host_memory)
            .map(|memory| memory.to_string())
            .unwrap_or_default(),
        origin.data.clone(),
        header.and_then(|h| h.inputs.as_ref()).map(|i| format!("inputs {i}")).unwrap_or_default(),
        result_table.credit().unwrap_or_default(),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}
