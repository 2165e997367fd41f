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
    /// The call without its kernels.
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
    let call = Nanos::rounded(device.time.median);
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
            .map(|phases| without_kernels(call, phases, device.overlapped)),
        baseline_ns: Nanos::rounded(cpu.time.median),
    }
}

/// Where the kernels are most of a call, the difference is mostly their noise. It is then held
/// between the transfers alone and all the rest of a profiled call. Where the phases overlap, the
/// kernels were partly free already, and the longer transfer remains.
fn without_kernels(call: Nanos, p: Phases, overlapped: bool) -> Nanos {
    match call - p.kernel {
        rest if overlapped => rest.max(p.upload).max(p.readback).min(call),
        rest if rest >= p.kernel => rest,
        rest => rest.clamp(p.upload + p.readback, p.total() - p.kernel),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_kernels_noise_does_not_pass_for_the_rest_of_the_call() {
        let rest = |call, kernel| {
            without_kernels(Nanos(call), [3, kernel, 2, 20].map(Nanos).into(), false).0
        };
        assert_eq!([rest(990, 1000), rest(1015, 1000), rest(1100, 1000)], [5, 15, 25]);
        assert_eq!(rest(40, 4), 36);
        assert_eq!(
            without_kernels(Nanos(110), [100, 60, 30, 9].map(Nanos).into(), true),
            Nanos(100)
        );
    }
}
