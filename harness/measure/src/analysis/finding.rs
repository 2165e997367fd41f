//! A device's result along one series of sizes: where it wins, what that takes, and why not sooner.

use std::collections::BTreeMap;

use overtake_array::{Cost, EngineRole, Point};
use serde::Serialize;

use super::{Course, Crossover, Figures, Rival, Summary, Verdict};
use crate::Nanos;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub engine: String,
    pub against: Rival,
    /// The flags that are the same all along the series.
    pub fixed: Point,
    /// Either the first two are present, or `withheld` is.
    pub crossover: Option<Crossover>,
    #[serde(flatten)]
    pub course: Option<Course>,
    pub withheld: Option<Withheld>,
    #[serde(skip)]
    pub judged: Vec<u64>,
    /// Sizes that were asked for and have no verdict.
    pub unjudged: Vec<u64>,
    /// At the rival's last win.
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

impl Phase {
    /// In the order of [`Phases`](crate::record::Phases).
    pub const ALL: [Self; 4] = [Self::Upload, Self::Kernel, Self::Readback, Self::Other];
}

#[derive(Clone, Debug, Serialize)]
pub struct Loss {
    pub size: u64,
    pub operations_per_uploaded_byte: Option<f64>,
    /// The longest phase, and its share of them all. Absent where the phases are unavailable.
    pub dominant: Option<(Phase, f64)>,
    /// The call without its kernels. Absent where the phases cannot show which side would then win.
    pub free_kernel_ns: Option<Nanos>,
    pub baseline_ns: Nanos,
    /// Where the time is a process's: the share of it that starting and setup take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup_share: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Payback {
    pub size: u64,
    /// The calls after which the device has made up for its longer setup. 0 if that is no longer.
    pub calls: u64,
}

pub(super) fn findings(summary: &Summary) -> Vec<Finding> {
    let same_series =
        |a: &(Point, Cost), b: &(Point, Cost)| summary.locate(&a.0).0 == summary.locate(&b.0).0;
    let mut all = Vec::new();
    for engine in summary.with_role(EngineRole::Device) {
        for series in summary.points.chunk_by(same_series) {
            all.extend(
                summary.rivals().into_iter().map(|rival| finding(summary, engine, rival, series)),
            );
        }
    }
    all
}

fn finding(summary: &Summary, engine: &str, rival: Rival, series: &[(Point, Cost)]) -> Finding {
    let mut verdicts = Vec::new();
    let mut speedups = BTreeMap::new();
    let mut unjudged = Vec::new();
    let mut paybacks = Vec::new();
    let mut last_loss = None;
    for (point, cost) in series {
        let size = summary.locate(point).1;
        let judged = summary.matchup(point, engine, &rival).and_then(|matchup| {
            let sides = summary.figures(point, engine).zip(summary.figures(point, matchup.against));
            Some((matchup.verdict?, matchup.ratios, sides?))
        });
        let Some((verdict, ratios, (device, cpu))) = judged else {
            unjudged.extend(Some(size).filter(|_| !summary.added.contains(point)));
            continue;
        };
        verdicts.push((size, verdict));
        speedups.insert(size, ratios);
        let runs_command = summary.engine(engine).is_some_and(|entry| entry.identity.runs_command);
        match verdict {
            // Its time holds its setup already.
            Verdict::Gpu if runs_command || point.is_whole_run() => {}
            Verdict::Gpu => paybacks.extend(payback(size, device, cpu)),
            Verdict::Cpu => {
                let launch = summary.limits(engine).and_then(|limits| limits.launch_ns);
                let setup = match point.is_whole_run() {
                    _ if runs_command => device.attribution.map(|parts| parts.phases.other),
                    true => Some(Nanos::rounded(device.time.median) - device.first_call),
                    false => None,
                };
                let setup_share = setup.map(|setup| setup.as_f64() / device.time.median);
                let mut cost = *cost;
                cost.fresh_bytes =
                    cost.fresh_bytes.saturating_add(summary.streamed_bytes(point, engine));
                let loss = loss(size, &cost, [device, cpu], launch.map(Nanos::rounded));
                last_loss = Some(Loss { setup_share, ..loss });
            }
            Verdict::Tie => {}
        }
    }
    let crossover = Crossover::find(&verdicts);
    let withheld = || summary.withheld(&rival).unwrap_or(Withheld::NothingToCompare);
    Finding {
        engine: engine.to_owned(),
        fixed: summary.locate(&series[0].0).0,
        withheld: crossover.is_none().then(withheld),
        against: rival,
        course: crossover.as_ref().map(|crossover| Course::of_rounds(crossover, &speedups)),
        crossover,
        judged: speedups.into_keys().collect(),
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

/// `probed_launch` is what the device's probe measured for one launch and its wait.
fn loss(
    size: u64,
    cost: &Cost,
    [device, cpu]: [&Figures; 2],
    probed_launch: Option<Nanos>,
) -> Loss {
    let baseline_ns = Nanos::rounded(cpu.time.median);
    let dominant = device.attribution.and_then(|attribution| {
        let times = Phase::ALL.into_iter().zip(<[Nanos; 4]>::from(attribution.phases));
        let (phase, time) = times.max_by_key(|&(_, time)| time)?;
        Some((phase, time.as_f64() / attribution.phases.total().as_f64()))
    });
    // The end that is nearer the baseline is given, if both are on one side of it.
    let free_kernel_ns = device.attribution.and_then(|attribution| {
        let measured_launch =
            attribution.measured.filter(|_| attribution.overlap.0 == 0).map(|parts| parts.other);
        let [least, most] =
            attribution.without_kernels(probed_launch.max(measured_launch).unwrap_or_default());
        if least > baseline_ns { Some(least) } else { (most <= baseline_ns).then_some(most) }
    });
    Loss {
        size,
        operations_per_uploaded_byte: (cost.fresh_bytes > 0)
            .then(|| cost.operations as f64 / cost.fresh_bytes as f64),
        dominant,
        free_kernel_ns,
        baseline_ns,
        setup_share: None,
    }
}
