//! One figure over the commits that measured it.

use std::collections::BTreeMap;

use overtake_array::{EngineRole, Point};
use overtake_measure::Nanos;
use polars::prelude::{BooleanChunked, ChunkCompareEq, DataFrame, PolarsResult};

use super::figures;
use crate::Sheet;
use crate::compare::circumstances;
use crate::document::{Cell, Table};
use crate::export::{frame, params};
use crate::plot::{Axis, Content, Plot, Sample, Trace};
use crate::sheet::beyond;
use crate::terminal::layout::Align::{Left, Right};

/// A plot has room for this many of the newest runs.
const MOST_RUNS: usize = 60;

/// A figure has stepped if it moved by more than this factor, and beyond both runs' intervals.
const STEP: f64 = 1.05;

pub(super) struct History {
    pub engine: String,
    pub plot: Plot,
    pub table: Table,
}

/// For each engine but a reference that two or more comparable runs have timed. `all` is oldest
/// first. The point is the one that the most runs share, and the largest of those.
pub(super) fn histories(shown: &Sheet, all: &[&Sheet]) -> PolarsResult<Vec<History>> {
    let Some(summary) = shown.summary() else { return Ok(Vec::new()) };
    let mut histories = Vec::new();
    for engine in
        summary.header.engines.iter().filter(|own| summary.role(own) != Some(EngineRole::Reference))
    {
        let own = circumstances(summary, engine);
        let comparable = |sheet: &&Sheet| {
            let alike = |s| {
                sheet.origin.workload == shown.origin.workload && circumstances(s, engine) == own
            };
            sheet.is_complete() && sheet.summary().is_some_and(alike)
        };
        let runs: Vec<&Sheet> = all.iter().copied().filter(comparable).collect();
        let runs = &runs[runs.len().saturating_sub(MOST_RUNS)..];
        let mut counts: BTreeMap<&Point, usize> = BTreeMap::new();
        let lines = runs.iter().flat_map(|sheet| &sheet.lines);
        for line in lines.filter(|line| line.engine == *engine && line.median_ns.is_some()) {
            *counts.entry(&line.point).or_default() += 1;
        }
        let most = counts.into_iter().max_by_key(|&(point, count)| (count, shown.size(point)));
        if let Some((point, _)) = most.filter(|&(_, count)| count > 1) {
            let at = beyond(point, &crate::sheet::shared([point, &shown.constants()].into_iter()));
            let title = format!("History of {} at {at}", shown.origin.workload);
            histories.push(history(&figure(runs, engine, point)?, engine, title)?);
        }
    }
    Ok(histories)
}

/// A row for each run.
fn figure(runs: &[&Sheet], engine: &str, point: &Point) -> PolarsResult<DataFrame> {
    let frame = frame(runs, |line| line.engine == engine, std::convert::identity)?;
    let others = frame.column("params")?.str()?;
    let same: BooleanChunked = match params(point) {
        text if text.is_empty() => others.is_null(),
        text => others.equal(text.as_str()),
    };
    let batch = frame.column("batch")?.i64()?.equal(point.batch() as i64);
    frame.filter(&(same & batch & frame.column("median_ns")?.is_not_null()))
}

fn step(before: &Sample, after: &Sample) -> Option<String> {
    let [from, to] = [before, after].map(|sample| sample.interval.unwrap_or((sample.y, sample.y)));
    let ratio = after.y / before.y;
    let stepped = ratio > STEP && to.0 > from.1 || ratio < 1.0 / STEP && to.1 < from.0;
    stepped.then(|| format!("{:+.1}%", 100.0 * (ratio - 1.0)))
}

fn history(rows: &DataFrame, engine: &str, title: String) -> PolarsResult<History> {
    let text = |column, row| PolarsResult::Ok(rows.column(column)?.str()?.get(row).unwrap_or(""));
    let time =
        |column, row| PolarsResult::Ok(rows.column(column)?.i64()?.get(row).map(|ns| ns as f64));
    let figures = ["time", "95% interval", "step"].map(|name| (name, Right));
    let mut table = Table::new([("run", Left), ("commit", Left)].into_iter().chain(figures));
    let (mut points, mut labels) = (Vec::new(), Vec::new());
    for row in 0..rows.height() {
        let (commit, y) = (text("commit", row)?, time("median_ns", row)?.unwrap_or_default());
        let interval = time("low_ns", row)?.zip(time("high_ns", row)?);
        let range = interval
            .map(|(low, high)| format!("{} to {}", Nanos::rounded(low), Nanos::rounded(high)));
        let sample = Sample { x: row as f64, y, interval };
        let step = points.last().and_then(|before| step(before, &sample)).unwrap_or_default();
        let time = Nanos::rounded(y).to_string();
        let cells = [text("run", row)?, commit, &time, &range.unwrap_or_default(), &step];
        table.rows.push(cells.map(Cell::from).to_vec());
        points.push(sample);
        let short = crate::words::printable(commit);
        labels.push(format!("{short:.7}{}", if commit.ends_with("-dirty") { "+" } else { "" }));
    }
    let (first, last) = (text("started", 0)?, text("started", rows.height().saturating_sub(1))?);
    let [first, last] = [first, last].map(|moment| format!("{moment:.10}"));
    let days = if first == last { format!("on {last}") } else { format!("from {first} to {last}") };
    let (machine, memory) = (text("machine", 0)?, text("host_memory", 0)?);
    let subtitle = format!("{machine}, {memory}; {} runs {days}", rows.height());
    let style = usize::from(engine == overtake_measure::BLAS);
    let trace = Trace { label: engine.to_owned(), style, imported: false, points };
    let name =
        if labels.iter().any(|l| l.ends_with('+')) { "commit; + had changes" } else { "commit" };
    let plot = Plot {
        title,
        subtitle,
        x: Axis::places(name, labels, 6),
        y: Axis::from_zero("time for a call", trace.heights().fold(0.0, f64::max), figures::time),
        content: Content::Lines { traces: vec![trace], marks: Vec::new(), guide: Vec::new() },
    };
    Ok(History { engine: engine.to_owned(), plot, table: table.trimmed() })
}
