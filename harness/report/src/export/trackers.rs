//! What services that track benchmarks take in. They keep the history, so each benchmark appears
//! once, from its newest complete run, under a name that stays the same from run to run.

use std::collections::BTreeMap;

use overtake_measure::Nanos;
use serde_json::{Value, json};

use super::columns::flags;
use super::json::pretty;
use crate::Sheet;
use crate::sheet::Line;

/// Version 0 of the Bencher Metric Format, for `bencher run --adapter json`. Its `latency` is in nanoseconds.
pub fn bencher(sheets: &[&Sheet]) -> Result<String, String> {
    let benchmarks = newest(sheets)?.into_iter().map(|(name, (_, line, median))| {
        let latency = latency(line, median);
        (name, json!({ "latency": latency }))
    });
    pretty(&benchmarks.collect::<BTreeMap<_, _>>())
}

/// Version 1, which new projects take. A benchmark holds a list of results, each with its
/// parameters, and a measure's metrics have names of our choosing.
pub fn bencher_v1(sheets: &[&Sheet]) -> Result<String, String> {
    let mut benchmarks: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for (sheet, line, median) in newest(sheets)?.into_values() {
        let latency = latency(line, median);
        let parameters: BTreeMap<&str, u64> = line.point.iter().collect();
        let result = json!({ "parameters": parameters, "measures": { "latency": latency } });
        benchmarks.entry(name(sheet, line, "")).or_default().push(result);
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
pub fn github(sheets: &[&Sheet]) -> Result<String, String> {
    let benchmarks = newest(sheets)?.into_iter().map(|(name, (sheet, line, median))| {
        let extra = sheet.credit().unwrap_or_else(|| format!("run {}", sheet.origin.run));
        let mut entry = json!({ "name": name, "unit": "ns", "value": median, "extra": extra });
        if let Some((low, high)) = line.interval_ns {
            entry["range"] = format!("{} to {}", low.0, high.0).into();
        }
        entry
    });
    pretty(&benchmarks.collect::<Vec<_>>())
}

type Newest<'a> = BTreeMap<String, (&'a Sheet, &'a Line, Nanos)>;

fn newest<'a>(sheets: &[&'a Sheet]) -> Result<Newest<'a>, String> {
    let mut sheets: Vec<&Sheet> = sheets.iter().copied().filter(|s| s.is_complete()).collect();
    sheets.sort_by_key(|sheet| sheet.age());
    let mut newest = Newest::new();
    for sheet in sheets {
        for line in sheet.lines.iter().filter(|line| sheet.planned(&line.point)) {
            // An older time must not stand in for one that the newest run failed to get.
            let name = name(sheet, line, &flags(&line.point));
            match line.median_ns {
                Some(median) => newest.insert(name, (sheet, line, median)),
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
fn name(sheet: &Sheet, line: &Line, sizes: &str) -> String {
    let origin = &sheet.origin;
    let header = sheet.summary().map(|summary| &summary.header);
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
        sheet.credit().unwrap_or_default(),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}
