//! A card's kernels under its two measured roofs: memory bandwidth, and the arithmetic peak.

use std::collections::BTreeMap;

use overtake_array::{HostMemory, Limits, text};
use overtake_measure::OPENCL;
use overtake_measure::analysis::Summary;

use super::{number, rate};
use crate::Sheet;
use crate::plot::{Axis, Content, MOST_TRACES, Plot, Sample, Trace};
use crate::publish::workloads;
use crate::sheet::beyond;
use crate::words::at;

/// A trace along the sizes of each workload in f32, under the newest run's limits. A machine with no
/// probed run has none.
pub(in crate::publish) fn plots(shown: &[&Sheet]) -> Vec<Plot> {
    let usual = |sheet: &&&Sheet| {
        !sheet.is_stream()
            && sheet.origin.unusual_precision().is_none()
            && sheet.origin.host_memory == Some(HostMemory::Pinned)
    };
    let probed = shown.iter().filter(usual).filter_map(|sheet| {
        let summary = sheet.summary()?;
        let Limits { memory_rate, arithmetic_rate, .. } = summary.limits(OPENCL)?;
        Some((sheet, summary, memory_rate.zip(arithmetic_rate)?))
    });
    let Some((newest, _, (bandwidth, peak))) = probed.clone().max_by_key(|(sheet, ..)| sheet.age())
    else {
        return Vec::new();
    };
    let mut lines = BTreeMap::new();
    for (sheet, summary, _) in
        probed.filter(|(sheet, ..)| sheet.origin.device == newest.origin.device)
    {
        // The first and the last of a run's series stand for those between.
        let (mut all, constants) = (sheet.series(), sheet.constants());
        all.retain(|series| series.engine == OPENCL);
        for series in all.first().into_iter().chain(all.last()) {
            let planned = series.lines.iter().filter(|line| sheet.planned(&line.point));
            let points: Vec<_> = planned.filter_map(|line| sample(summary, &line.point)).collect();
            let own = beyond(&series.fixed, &constants).to_string();
            let weights =
                summary.engine(OPENCL).into_iter().flat_map(|e| e.identity.formats.keys());
            let parts =
                [&sheet.origin.workload, &own].into_iter().chain(weights).map(String::as_str);
            let label = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ");
            lines.entry((workloads::rank(&sheet.origin.workload), label)).or_insert(points);
        }
    }
    let lines = lines.into_iter().map(|((_, label), points)| (label, points));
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
            title: format!("Roofline of {}", newest.origin.device.name),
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

fn sample(summary: &Summary, point: &overtake_array::Point) -> Option<Sample> {
    let kernel = summary.figures(point, OPENCL)?.profiled?.kernel.as_f64();
    let operations = summary.cost(point)?.operations as f64;
    let intensity = operations / summary.least_bytes(point)? as f64;
    let speed = operations * 1e9 / kernel;
    let note = format!(
        "{}{}\n{}FLOP/s, at {} operations per byte",
        summary.header.workload,
        at(&summary.named(summary.varying(point))),
        rate(speed),
        text::figure(intensity)
    );
    let is_drawable = intensity.is_normal() && speed.is_normal();
    is_drawable.then_some(Sample { x: intensity, y: speed, interval: None, note })
}
