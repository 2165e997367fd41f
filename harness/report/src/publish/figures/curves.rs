//! Plots along the sizes of a series: times, speed-ups and phases.

use overtake_array::text;
use overtake_measure::analysis::Course;
use overtake_measure::record::Phases;
use overtake_measure::{BLAS, Nanos, REFERENCE};

use super::{matchup, place, time, times_label};
use crate::plot::{Axis, Bar, Content, MOST_TRACES, Plot, Sample, Trace};
use crate::result_table::{Line, Outcome, Series};
use crate::verdict::{brief, short_name};

/// More bars than this leave no room for their labels.
const MOST_BARS: usize = 16;

/// More crossovers than this leave the curves too little room below the legend.
const MOST_MARKS: usize = 4;

/// Time against size, for the engines of one run at the same flags.
pub(in crate::publish) fn times(
    alike: &[Series<'_>],
    title: String,
    subtitle: String,
) -> Option<Plot> {
    // Devices get the first styles and `blas` always the second, so that plots read alike.
    let mut ordered: Vec<&Series<'_>> = alike.iter().collect();
    ordered.sort_by_key(|series| (series.device().is_none(), series.engine == REFERENCE));
    let mut styles = (0..MOST_TRACES)
        .filter(|&style| style != 1)
        .skip(usize::from(ordered[0].device().is_none()));
    let mut traces = Vec::new();
    let mut marks = Vec::new();
    for series in ordered {
        let Some(style) = (if series.engine == BLAS { Some(1) } else { styles.next() }) else {
            continue;
        };
        traces.push(trace(series, series.engine, style, |line| {
            let median = line.median_ns?;
            let range = line.interval_ns.map(|(low, high)| format!(" ({low} to {high})"));
            let place = place(series.engine, series, line);
            Some(Sample {
                x: series.result_table.size(&line.point) as f64,
                y: median.as_f64(),
                interval: line.interval_ns.map(|(low, high)| (low.as_f64(), high.as_f64())),
                note: format!("{place}\n{median}{}", range.unwrap_or_default()),
            })
        }));
        let outcomes = series.outcomes();
        for outcome in outcomes.iter().filter(|outcome| outcome.result.is_some()) {
            let rival = if outcomes.len() > 1 {
                format!(" {}", short_name(&outcome.against))
            } else {
                String::new()
            };
            let label =
                format!("{} overtakes{rival}: {}", series.engine, brief(outcome, text::count));
            marks.push((label, stretch(outcome)));
        }
    }
    marks.truncate(MOST_MARKS);
    traces.retain(|trace| !trace.points.is_empty());
    let x = sizes(&alike[0], &traces)?;
    let y = Axis::amounts("time for a call", traces.iter().flat_map(Trace::heights), time);
    Some(Plot {
        title,
        subtitle,
        x,
        y,
        content: Content::Lines { traces, marks, guide: Vec::new() },
    })
}

/// The sizes that a crossover lies between. An open end lies beyond the axis.
fn stretch(outcome: &Outcome) -> Option<(f64, f64)> {
    let (low, high) = match outcome.result.as_ref()?.0 {
        Course::Overtakes { low, high, .. } => (low.unwrap_or(0), high.unwrap_or(u64::MAX)),
        Course::Between { low, high } => (low, high),
        Course::Ahead { from } => (0, from),
        Course::Level { .. } | Course::Never => return None,
    };
    Some((low as f64, high as f64))
}

/// Speed-up against size, a line for each labelled series.
pub(in crate::publish) fn speedups(
    cards: &[(String, &Series<'_>)],
    title: String,
    subtitle: String,
) -> Option<Plot> {
    let traces = cards.iter().zip(0..MOST_TRACES).map(|((label, series), style)| {
        trace(series, label, style, |line| {
            let versus = line.versus()?;
            Some(Sample {
                x: series.result_table.size(&line.point) as f64,
                y: versus.speedup,
                interval: versus.interval,
                note: matchup(label, series, line),
            })
        })
    });
    let traces: Vec<Trace> = traces.filter(|trace| !trace.points.is_empty()).collect();
    let x = sizes(cards.first()?.1, &traces)?;
    let heights = traces.iter().flat_map(Trace::heights).chain([1.0]);
    let y = Axis::amounts("speed-up; above 1× it wins", heights, times_label);
    Some(Plot {
        title,
        subtitle,
        x,
        y,
        content: Content::Lines {
            traces,
            marks: Vec::new(),
            guide: vec![(f64::MIN_POSITIVE, 1.0), (f64::MAX, 1.0)],
        },
    })
}

/// Each phase's share of them all. Times span too many powers of ten to be stacked.
pub(in crate::publish) fn phases(
    series: &Series<'_>,
    title: String,
    subtitle: String,
) -> Option<Plot> {
    let result_table = series.result_table;
    let planned = series.lines.iter().filter(|line| result_table.planned(&line.point));
    let split: Vec<_> = planned.filter_map(|line| Some((*line, line.phases?))).collect();
    let every = split.len().div_ceil(MOST_BARS).max(1);
    // The first bar is drawn lowest, and a table has its smallest size on top.
    let split: Vec<_> =
        split.into_iter().rev().step_by(every).filter(|(_, p)| p.total().0 > 0).collect();
    let parts = ["upload", "kernel", "readback", "other"].map(str::to_owned).to_vec();
    let bar = |&(line, phases): &(&Line, Phases)| {
        let shares = <[Nanos; 4]>::from(phases).into_iter().zip(&parts).map(|(time, name)| {
            let share = 100.0 * time.as_f64() / phases.total().as_f64();
            (share, format!("{}\n{time}, {share:.0}%", place(name, series, line)))
        });
        Bar { parts: shares.collect(), total: line.phases_total().unwrap_or_default().to_string() }
    };
    let bars = split.iter().map(bar).collect();
    let name = match split.iter().any(|(line, _)| line.overlap_ns.is_some()) {
        true => "share of the phases, and the call's time",
        false => "share of a profiled call, and its total",
    };
    let labels =
        split.iter().map(|(line, _)| text::count(result_table.size(&line.point))).collect();
    (!split.is_empty()).then(|| Plot {
        title,
        subtitle,
        x: Axis::from_zero(name, 100.0, |x| format!("{x}%")),
        y: Axis::places(&result_table.origin.axis, labels, MOST_BARS),
        content: Content::Bars { parts, bars },
    })
}

/// What the points and bands of these series are.
pub(in crate::publish) fn basis<'a>(
    series: impl IntoIterator<Item = &'a Series<'a>>,
) -> &'static str {
    let banded = series.into_iter().flat_map(|s| &s.lines).any(|line| line.interval_ns.is_some());
    if banded { "Bands are 95% intervals" } else { "Medians" }
}

fn sizes(series: &Series<'_>, traces: &[Trace]) -> Option<Axis> {
    let sizes = traces.iter().flat_map(|trace| &trace.points).map(|point| point.x);
    (!traces.is_empty()).then(|| Axis::sizes(&series.result_table.origin.axis, sizes))
}

fn trace(
    series: &Series<'_>,
    label: &str,
    style: usize,
    sample: impl Fn(&Line) -> Option<Sample>,
) -> Trace {
    let points = series.lines.iter().filter_map(|line| sample(line)).collect();
    Trace {
        label: label.to_owned(),
        style,
        imported: series.result_table.credit().is_some(),
        points,
    }
}
