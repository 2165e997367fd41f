//! Which runs a report shows. A table is always one run, and runs are never pooled.

use overtake_measure::REFERENCE;
use overtake_measure::analysis::FEWEST_ROUNDS;
use polars::prelude::{ChunkCompareIneq, DataFrame, DataFrameJoinOps, PolarsResult};

use super::frames::{best, column, indices, numbered};
use super::labels;
use crate::ResultTable;
use crate::result_table::{Line, Series};

/// A repeat of a sweep replaces it if it reaches this share as far. A budget seldom ends at the same
/// size twice, and the report must not stay with one lucky night.
const NEARLY: f64 = 0.75;

/// A series that could be shown.
struct Candidate<'a> {
    series: Series<'a>,
    /// Its run's place, from the oldest.
    age: u32,
    /// The sizes that were asked for, and those of them that were measured.
    asked: Vec<u64>,
    measured: Vec<u64>,
    has_device: bool,
}

/// For each series that any of the runs has, the run that measured the most of it. `runs` are oldest
/// first, and so is the result.
pub(super) fn chosen<'a>(runs: &[&'a ResultTable]) -> PolarsResult<Vec<Series<'a>>> {
    let all: Vec<_> = runs.iter().zip(0..).flat_map(|(run, age)| candidates(run, age)).collect();
    let frame = frame(&all)?;

    // A run that is cut short, the gate's or of an old version is shown only for want of any other.
    let standing = ["kind", "complete", "whole", "version"];
    let soundest = best(&frame, &standing[..1], &standing[1..])?.select(standing)?;
    let frame = frame.inner_join(&soundest, standing, standing)?;

    let series = ["kind", "series"];
    let ranks = ["published", "intervals", "device", "reach", "sizes", "age"];
    let widest = best(&frame, &series, &ranks)?;

    let same_sweep = ["kind", "series", "published", "intervals", "device", "asked"];
    let repeats = frame.inner_join(&widest, same_sweep, same_sweep)?;
    let least = repeats.column("reach_right")?.f64()? * NEARLY;
    let repeats = repeats.filter(&repeats.column("reach")?.f64()?.gt_eq(&least))?;

    let mut kept = indices(&best(&repeats, &series, &["age"])?, "index")?;
    kept.sort_unstable();
    Ok(kept.into_iter().map(|index| all[index].series.clone()).collect())
}

/// Runs of different kinds never replace each other.
pub(super) fn kind(result_table: &ResultTable) -> String {
    let origin = &result_table.origin;
    let inputs = result_table.summary().and_then(|summary| summary.header.inputs.as_ref());
    let what = (&origin.workload, result_table.timing(), &origin.precision, &origin.data, inputs);
    format!("{:?}", (what, origin.host_memory, labels::choices(result_table), &origin.source))
}

fn candidates(run: &ResultTable, age: u32) -> Vec<Candidate<'_>> {
    let all = run.series();
    let mut candidates = Vec::new();
    for alike in all.chunk_by(|a, b| a.fixed == b.fixed) {
        let has_device = alike.iter().any(|series| series.device().is_some());
        let sizes = |is_wanted: &dyn Fn(&Line) -> bool| {
            let lines = alike.iter().flat_map(|series| &series.lines);
            let lines = lines.filter(|line| run.planned(&line.point) && is_wanted(line));
            let mut sizes: Vec<u64> = lines.map(|line| run.size(&line.point)).collect();
            sizes.sort_unstable();
            sizes.dedup();
            sizes
        };
        let asked = sizes(&|_| true);
        let measured = sizes(&|line| match has_device {
            true => line.device.is_some() && line.versus().is_some(),
            false => line.median_ns.is_some(),
        });
        let wanted = alike.iter().filter(|series| series.engine != REFERENCE || alike.len() == 1);
        candidates.extend(wanted.map(|series| Candidate {
            series: series.clone(),
            age,
            asked: asked.clone(),
            measured: measured.clone(),
            has_device,
        }));
    }
    candidates
}

impl Candidate<'_> {
    /// The powers of two that its measured sizes span.
    fn reach(&self) -> f64 {
        let ends = self.measured.first().zip(self.measured.last());
        ends.map_or(0.0, |(&low, &high)| 1.0 + libm::log2(high as f64 / low.max(1) as f64))
    }
}

fn frame<'a>(all: &[Candidate<'a>]) -> PolarsResult<DataFrame> {
    let header =
        |each: &Candidate<'a>| each.series.result_table.summary().map(|summary| &summary.header);
    let identity = |Candidate { series, .. }: &Candidate<'_>| {
        format!("{:?}", (&series.result_table.origin.axis, series.engine, &series.fixed))
    };
    // A source's later table corrects its earlier ones, however wide those were.
    let published = |each: &Candidate<'a>| match header(each) {
        Some(_) => String::new(),
        None => each.series.result_table.origin.started.clone(),
    };
    let columns = vec![
        column("kind", all, |each| kind(each.series.result_table)),
        column("series", all, identity),
        column("complete", all, |each| each.series.result_table.is_complete()),
        column("whole", all, |each| header(each).is_none_or(|header| header.pair.is_none())),
        column("version", all, |each| header(each).map_or(0, |header| header.workload_version)),
        column("published", all, published),
        column("intervals", all, |each| header(each).is_some_and(|h| h.rounds >= FEWEST_ROUNDS)),
        column("device", all, |each| each.has_device),
        column("reach", all, Candidate::reach),
        column("sizes", all, |each| each.measured.len() as u32),
        column("asked", all, |each| format!("{:?}", each.asked)),
        column("age", all, |each| each.age),
    ];
    numbered("index", columns)
}
