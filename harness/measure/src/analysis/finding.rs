//! A device's result along one series of sizes: where it wins, what that takes, and why not sooner.

use overtake_array::{Cost, Point};
use serde::Serialize;

use super::{Crossover, Figures, Summary, Verdict};
use crate::record::Phases;
use crate::{BASELINE, Nanos};

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub engine: String,
    /// The flags that are the same all along the series.
    pub fixed: Point,
    /// Exactly one of these two is present.
    pub crossover: Option<Crossover>,
    pub withheld: Option<Withheld>,
    /// Sizes that were asked for and have no verdict.
    pub unjudged: Vec<u64>,
    /// At the CPU's last win.
    pub loss: Option<Loss>,
    /// At each size that the device wins.
    pub paybacks: Vec<Payback>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "why", rename_all = "snake_case")]
pub enum Withheld {
    Incomplete,
    TooFewRounds,
    NoBaseline,
    Handicap {
        reason: String,
    },
    /// No size has a sound time from both sides.
    NothingToCompare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Upload,
    Kernel,
    Readback,
    Other,
}

#[derive(Clone, Debug, Serialize)]
pub struct Loss {
    pub size: u64,
    pub operations_per_uploaded_byte: Option<f64>,
    /// The longest phase, and its share of the call. Absent without a device timer.
    pub dominant: Option<(Phase, f64)>,
    /// The call without its kernels. Absent where the phases cannot show which side would then win.
    pub free_kernel_ns: Option<Nanos>,
    pub baseline_ns: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Payback {
    pub size: u64,
    /// The calls after which the device has made up for its longer setup.
    pub calls: u64,
}

pub(super) fn findings(summary: &Summary) -> Vec<Finding> {
    let same_series =
        |a: &(Point, Cost), b: &(Point, Cost)| summary.locate(&a.0).0 == summary.locate(&b.0).0;
    let devices = summary.engines.iter().filter(|entry| entry.identity.device.is_some());
    let each =
        |engine| summary.points.chunk_by(same_series).map(move |s| finding(summary, engine, s));
    devices.map(|entry| entry.engine.as_str()).flat_map(each).collect()
}

fn finding(summary: &Summary, engine: &str, series: &[(Point, Cost)]) -> Finding {
    let (mut verdicts, mut unjudged, mut paybacks, mut last_loss) = (vec![], vec![], vec![], None);
    for (point, cost) in series {
        let size = summary.locate(point).1;
        let both = summary.figures(point, engine).zip(summary.figures(point, BASELINE));
        let Some((verdict, (device, cpu))) = both.and_then(|(device, _)| device.verdict).zip(both)
        else {
            unjudged.push(size);
            continue;
        };
        verdicts.push((size, verdict));
        match verdict {
            Verdict::Gpu => paybacks.extend(payback(size, device, cpu)),
            Verdict::Cpu => last_loss = Some(loss(size, cost, device, cpu)),
            Verdict::Tie => {}
        }
    }
    let crossover = Crossover::find(&verdicts);
    Finding {
        engine: engine.to_owned(),
        fixed: summary.locate(&series[0].0).0,
        withheld: crossover
            .is_none()
            .then(|| summary.withheld().unwrap_or(Withheld::NothingToCompare)),
        crossover,
        unjudged,
        loss: last_loss,
        paybacks,
    }
}

fn payback(size: u64, device: &Figures, cpu: &Figures) -> Option<Payback> {
    let saved = cpu.time.median - device.time.median;
    let calls = ((device.setup - cpu.setup).as_f64() / saved).ceil() as u64;
    (saved > 0.0).then_some(Payback { size, calls })
}

fn loss(size: u64, cost: &Cost, device: &Figures, cpu: &Figures) -> Loss {
    let [call, baseline_ns] = [device, cpu].map(|side| Nanos::rounded(side.time.median));
    let dominant = device.split().and_then(|phases| {
        let whole: f64 = phases.iter().map(|(_, time)| time.as_f64()).sum();
        let (phase, time) = phases.into_iter().max_by_key(|&(_, time)| time)?;
        Some((phase, time.as_f64() / whole))
    });
    Loss {
        size,
        operations_per_uploaded_byte: (cost.fresh_bytes > 0)
            .then(|| cost.operations as f64 / cost.fresh_bytes as f64),
        dominant,
        free_kernel_ns: device
            .phases
            .and_then(|p| without_kernels(call, p, device.overlapped, baseline_ns)),
        baseline_ns,
    }
}

/// The call less its kernels, where that means something. Where the kernels are most of a call, the
/// difference is mostly their noise and what profiling adds to each launch; where phases overlap, it
/// is no time at all. The answer is then only known to lie between the transfers alone and all the
/// rest of a profiled call, and the end that is nearer the baseline is given, if both are on one side.
fn without_kernels(call: Nanos, p: Phases, overlapped: bool, baseline: Nanos) -> Option<Nanos> {
    let least = if overlapped { p.upload.max(p.readback) } else { p.upload + p.readback };
    let (rest, most) = (call - p.kernel, (p.total() - p.kernel).min(call));
    if rest >= p.kernel && !overlapped {
        Some(rest)
    } else if least > baseline {
        Some(least.min(call))
    } else {
        (most <= baseline).then_some(most)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_kernel_is_judged_only_where_the_phases_can_tell() {
        let rest = |call, kernel, overlapped, baseline| {
            let phases = [3, kernel, 2, 20].map(Nanos).into();
            without_kernels(Nanos(call), phases, overlapped, Nanos(baseline)).map(|time| time.0)
        };
        assert_eq!(rest(40, 4, false, 10), Some(36));
        for call in [990, 1015, 1100] {
            assert_eq!(
                [4, 10, 500].map(|cpu| rest(call, 1000, false, cpu)),
                [Some(5), None, Some(25)]
            );
        }
        assert_eq!([2, 4, 30].map(|cpu| rest(40, 4, true, cpu)), [Some(3), None, Some(25)]);
    }
}
