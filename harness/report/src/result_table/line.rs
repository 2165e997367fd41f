//! One engine at one point, as an import stores it and as tables show it.

use overtake_array::{EngineRole, HostMemory, Point};
use overtake_measure::analysis::{Share, Verdict};
use overtake_measure::record::Phases;
use overtake_measure::{BLAS, Nanos};
use serde::{Deserialize, Serialize};

use super::{Chip, Status};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Line {
    pub point: Point,
    pub engine: String,
    /// Present for an engine that offloads.
    pub device: Option<Chip>,
    pub status: Status,
    pub reason: String,
    pub items: Option<u64>,
    pub threads: Option<u64>,
    pub samples: Option<u64>,
    pub rounds: Option<u64>,
    pub median_ns: Option<Nanos>,
    pub interval_ns: Option<(Nanos, Nanos)>,
    pub setup_ns: Option<Nanos>,
    pub phases: Option<Phases>,
    /// These three are against `blas`.
    pub speedup: Option<f64>,
    pub speedup_interval: Option<(f64, f64)>,
    pub verdict: Option<Verdict>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<Share>,
    /// The engine's own number formats.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub format: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<EngineRole>,
    /// What really ran.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub method: String,
    /// The phases, less this, are the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlap_ns: Option<Nanos>,
    /// What the phases added up to as they were measured, before they were fitted to the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split_ns: Option<Nanos>,
    /// A profiled call's total, where `phases` are not that call's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profiled_ns: Option<Nanos>,
    /// Against the library baseline, and against the fastest CPU engine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub library: Option<Versus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fastest: Option<Versus>,
    /// Against the run's main rival. An import has one only where its file names a slower rival.
    #[serde(skip)]
    pub main: Option<Versus>,
    /// Its device's, where that is not the origin's.
    #[serde(skip)]
    pub host_memory: Option<HostMemory>,
}

/// A line's time against another engine's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Versus {
    pub engine: String,
    pub speedup: f64,
    pub interval: Option<(f64, f64)>,
    pub verdict: Option<Verdict>,
}

impl Line {
    /// Against the main rival. For an import that is the fastest CPU engine, or else `blas`.
    pub fn versus(&self) -> Option<Versus> {
        let blas = self.speedup.map(|speedup| Versus {
            engine: BLAS.to_owned(),
            speedup,
            interval: self.speedup_interval,
            verdict: self.verdict,
        });
        self.main.clone().or(self.fastest.clone()).or(blas)
    }

    /// Its verdict against the main rival. An import without one has only its speed-up to go by.
    pub fn winner(&self) -> Option<Verdict> {
        let Some(versus) = self.versus() else { return self.verdict };
        let counts_rounds = self.rounds.is_some();
        let was_judged_here = self.main.is_some() && versus.interval.is_some();
        // Rounds that gave no verdict were too few for one, and the speed-up must not stand in.
        let is_withheld = counts_rounds && (self.verdict.is_none() || was_judged_here);
        let may_infer = self.device.is_some() && self.status == Status::Complete && !is_withheld;
        let range = versus.interval.unwrap_or((versus.speedup, versus.speedup));
        versus.verdict.or(may_infer.then(|| Verdict::of(range)))
    }

    /// The call that its phases describe.
    pub fn phases_total(&self) -> Option<Nanos> {
        Some(self.phases?.total() - self.overlap_ns.unwrap_or_default())
    }
}
