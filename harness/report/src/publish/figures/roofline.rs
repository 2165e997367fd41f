//! A card's kernels under its two measured roofs: memory bandwidth, and the arithmetic peak.

use overtake_array::{Limits, Point, text};
use overtake_measure::OPENCL;
use overtake_measure::analysis::Summary;

use super::{number, place, rate};
use crate::plot::{Axis, Content, MOST_TRACES, Plot, Sample, Trace};
use crate::publish::cards::Card;
use crate::publish::labels::unusual;
use crate::result_table::Series;

/// A trace for the work of each of the `rows`, if `opencl` ran it as usual,
/// under the newest run's limits. A card with no probed run has none.
pub(in crate::publish) fn plots(card: &Card<'_>, rows: &[&Series<'_>]) -> Vec<Plot> {
    let works = card.by_work();
    let has_row = |routes: &&Vec<&Series<'_>>| {
        routes.iter().any(|&series| rows.iter().any(|&row| std::ptr::eq(row, series)))
    };
    let usual = works.iter().filter(has_row).flatten().filter(|series| unusual(series).is_empty());
    let probed = usual.filter_map(|series| {
        let summary = series.result_table.summary()?;
        let Limits { memory_rate, arithmetic_rate, .. } = summary.limits(OPENCL)?;
        Some((series, summary, memory_rate.zip(arithmetic_rate)?))
    });
    let Some((.., (bandwidth, peak))) =
        probed.clone().max_by_key(|(each, ..)| each.result_table.age())
    else {
        return Vec::new();
    };
    let lines = probed.map(|(series, summary, _)| {
        let label = card.label(series);
        let planned = series.lines.iter().filter(|line| series.result_table.planned(&line.point));
        let points =
            planned.filter_map(|line| sample(summary, &line.point, place(&label, series, line)));
        let points: Vec<Sample> = points.collect();
        (label, points)
    });
    let lines: Vec<_> = lines.filter(|(_, points)| !points.is_empty()).collect();
    let plot = |some: &[(String, Vec<Sample>)]| {
        let traces = some.iter().cloned().zip(0..);
        let traces: Vec<_> = traces
            .map(|((label, points), style)| Trace { label, style, imported: false, points })
            .collect();
        let ridge = peak / bandwidth;
        let intensities =
            || traces.iter().flat_map(|t| &t.points).map(|p| p.x).chain([ridge / 2.0, 2.0 * ridge]);
        let least = intensities().fold(ridge, f64::min);
        let heights = traces.iter().flat_map(Trace::heights).chain([least * bandwidth, peak]);
        Plot {
            title: format!("Roofline of {}", card.subject()),
            subtitle: format!(
                "Kernel time, under the measured {}B/s and {}FLOP/s",
                rate(bandwidth),
                rate(peak)
            ),
            x: Axis::amounts("operations per byte that a call must touch", intensities(), number),
            y: Axis::amounts("operations a second", heights, rate),
            content: Content::Lines {
                marks: Vec::new(),
                guide: vec![(least, least * bandwidth), (ridge, peak), (f64::MAX, peak)],
                traces,
            },
        }
    };
    lines.chunks(MOST_TRACES).map(plot).collect()
}

fn sample(summary: &Summary, point: &Point, place: String) -> Option<Sample> {
    let kernel = summary.figures(point, OPENCL)?.profiled?.kernel.as_f64();
    let operations = summary.cost(point)?.operations as f64;
    let intensity = operations / summary.least_bytes(point)? as f64;
    let speed = operations * 1e9 / kernel;
    let note = format!(
        "{place}\n{}FLOP/s, at {} operations per byte",
        rate(speed),
        text::figure(intensity)
    );
    let is_drawable = intensity.is_normal() && speed.is_normal();
    is_drawable.then_some(Sample { x: intensity, y: speed, interval: None, note })
}
