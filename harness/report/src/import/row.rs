//! What one row of an import says. Nothing that it leaves out is made up.

use overtake_array::Point;
use overtake_array::text::slug;
use overtake_measure::Nanos;
use overtake_measure::analysis::Share;
use overtake_measure::record::stamp;
use serde::de::DeserializeOwned;

use super::table::Row;
use crate::result_table::{Chip, Line, MEASURED, Origin, Status, Versus};

/// `source` is for a row that names none, or that was `measured` by some other installation.
pub(super) fn origin(row: Row<'_>, source: &str) -> Result<Origin, String> {
    let (machine, device) = match (row.text("machine"), row.text("device")) {
        ("", "") => return Err(row.complaint("machine", "is empty, and so is the device")),
        ("", device) => (slug(device), device),
        (machine, "") => (machine.to_lowercase(), machine),
        (machine, device) => (machine.to_lowercase(), device),
    };
    let named_source =
        Some(row.text("source")).filter(|s| !s.is_empty() && !s.eq_ignore_ascii_case(MEASURED));
    let kind = word(row, "device_kind", "gpu, cpu or other")?;
    Ok(Origin {
        run: row.text("run").to_owned(),
        started: started(row)?,
        commit: row.text("commit").to_owned(),
        source: named_source.unwrap_or(source).to_owned(),
        machine,
        device: Chip { name: device.to_owned(), kind },
        workload: required(row, "workload")?,
        axis: row.text("axis").to_lowercase(),
        unit: row.text("unit").to_owned(),
        data: row.text("data").to_owned(),
        precision: row.text("precision").to_lowercase(),
        host_memory: word(row, "host_memory", "pinned or pageable")?,
    })
}

pub(super) fn line(row: Row<'_>) -> Result<Line, String> {
    let median_ns = row.time("median_ns")?;
    let usual = if median_ns.is_some() { Status::Complete } else { Status::Skipped };
    let status = status(row)?.unwrap_or(usual);
    if median_ns.map_or(status == Status::Complete, |_| !status.may_have_time()) {
        return Err(row.complaint("median_ns", &format!("does not go with the status {status}")));
    } else if median_ns == Some(Nanos(0)) {
        return Err(row.complaint("median_ns", "is less than a nanosecond; give more digits"));
    }
    let speedup = row.number("speedup")?;
    let interval = around(row, row.number("median_ns")?, ["low_ns", "high_ns"])?;
    let phases = ["upload_ns", "kernel_ns", "readback_ns", "other_ns"];
    let overlap_ns = row.time("overlap_ns")?;
    Ok(Line {
        point: point(row)?,
        engine: required(row, "engine")?,
        device: None,
        status,
        reason: row.text("reason").to_owned(),
        items: row.count("items")?,
        threads: row.count("threads")?,
        samples: row.count("samples")?,
        rounds: row.count("rounds")?,
        median_ns,
        interval_ns: interval.map(|(low, high)| (Nanos::rounded(low), Nanos::rounded(high))),
        setup_ns: row.time("setup_ns")?,
        phases: together(row, phases)?.map(|times| times.map(Nanos::rounded).into()),
        speedup,
        speedup_interval: around(row, speedup, ["speedup_low", "speedup_high"])?,
        verdict: word(row, "verdict", "gpu, cpu or tie")?,
        share: share(row)?,
        format: row.text("number_format").to_owned(),
        error: row.number("worst_error")?,
        device_bytes: row.count("device_bytes")?,
        role: word(row, "role", "reference, library, tuned or device")?,
        method: row.text("method").to_owned(),
        overlap_ns,
        split_ns: row.time("split_ns")?,
        // Without an overlap, the phases are the profiled call's, and it is their sum.
        profiled_ns: row.time("profiled_ns")?.filter(|_| overlap_ns.is_some()),
        library: versus(row, "library")?,
        fastest: versus(row, "fastest")?,
        main: None,
        host_memory: None,
    })
}

/// The columns that start with a rival's name.
fn versus(row: Row<'_>, rival: &str) -> Result<Option<Versus>, String> {
    let [engine, speedup, low, high, verdict] =
        ["engine", "speedup", "low", "high", "verdict"].map(|column| format!("{rival}_{column}"));
    let speedup = row.number(&speedup)?;
    let interval = around(row, speedup, [&low, &high])?;
    let verdict = word(row, &verdict, "gpu, cpu or tie")?;
    let engine =
        Some(row.text(&engine)).filter(|name| !name.is_empty()).unwrap_or(rival).to_lowercase();
    Ok(speedup.map(|speedup| Versus { engine, speedup, interval, verdict }))
}

fn share(row: Row<'_>) -> Result<Option<Share>, String> {
    match (word(row, "limit", "launch, link, bytes or arithmetic")?, row.number("limit_share")?) {
        (Some(limit), Some(share)) => Ok(Some(Share { limit, share })),
        (None, None) => Ok(None),
        (None, _) => Err(row.complaint("limit", "is empty; give it with limit_share, or neither")),
        (_, None) => Err(row.complaint("limit_share", "is empty; give it with limit, or neither")),
    }
}

fn point(row: Row<'_>) -> Result<Point, String> {
    let batch = row.count("batch")?.filter(|&batch| batch > 0);
    let batch = batch.ok_or_else(|| row.complaint("batch", "is not a size; sizes start at 1"))?;
    let mut point = Point::default().with(Point::BATCH, batch);
    for pair in row.text("params").to_lowercase().split_whitespace() {
        let parsed = pair.split_once('=').and_then(|(flag, n)| Some((flag, n.parse().ok()?)));
        point = match parsed {
            Some((flag, size @ 1..)) if !flag.is_empty() && point.get(flag).is_none() => {
                point.with(flag, size)
            }
            _ => return Err(row.complaint("params", "is not written as in `layers=2 width=64`")),
        };
    }
    Ok(point)
}

/// Runs are put in order by this text, so every spelling of a moment becomes the same one.
fn started(row: Row<'_>) -> Result<String, String> {
    let text = row.text("started");
    if text.is_empty() {
        return Ok(String::new());
    }
    let in_utc = || text.parse::<jiff::civil::DateTime>()?.to_zoned(jiff::tz::TimeZone::UTC);
    let moment = text.parse().or_else(|_| in_utc().map(|zoned| zoned.timestamp()));
    let moment = moment.map_err(|_| row.complaint("started", "is not written as in 2026-10-21"))?;
    Ok(stamp(moment))
}

fn required(row: Row<'_>, column: &str) -> Result<String, String> {
    let text = Some(row.text(column).to_lowercase()).filter(|text| !text.is_empty());
    text.ok_or_else(|| row.complaint(column, "is empty"))
}

fn word<T: DeserializeOwned>(row: Row<'_>, column: &str, all: &str) -> Result<Option<T>, String> {
    let text = Some(row.text(column).to_lowercase()).filter(|text| !text.is_empty());
    let parsed = text.map(|text| serde_json::from_value(text.into())).transpose();
    parsed.map_err(|_| row.complaint(column, &format!("is not {all}")))
}

/// All of these columns, or none.
fn together<const N: usize>(row: Row<'_>, columns: [&str; N]) -> Result<Option<[f64; N]>, String> {
    let numbers: Vec<_> = columns.iter().map(|c| row.number(c)).collect::<Result<_, _>>()?;
    match numbers.iter().position(Option::is_none) {
        Some(lacking) if numbers.iter().any(Option::is_some) => {
            let problem = format!("is empty; give all of {}, or none", columns.join(", "));
            Err(row.complaint(columns[lacking], &problem))
        }
        _ => Ok(numbers.into_iter().flatten().collect::<Vec<_>>().try_into().ok()),
    }
}

fn around(
    row: Row<'_>,
    middle: Option<f64>,
    ends: [&str; 2],
) -> Result<Option<(f64, f64)>, String> {
    let Some([low, high]) = together(row, ends)? else { return Ok(None) };
    match middle {
        Some(middle) if low > 0.0 && (low..=high).contains(&middle) => Ok(Some((low, high))),
        _ => Err(row.complaint(ends[0], "starts an interval that does not hold its figure")),
    }
}

fn status(row: Row<'_>) -> Result<Option<Status>, String> {
    let all = Status::ALL.map(|status| status.to_string()).join(", ");
    word(row, "status", &all).map_err(|_| row.complaint("status", &format!("is none of {all}")))
}
