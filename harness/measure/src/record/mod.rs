//! The run record: the only source of every number. `docs/records.md` specifies the format.
//!
//! Stored records must open in every later release. Within a version, only add optional fields.

mod journal;
mod read;

pub(crate) use journal::Journal;
pub use journal::publishable;
use overtake_array::{Cost, EngineRole, HostMemory, Identity, Point, Schedule, Score, Split};
pub use read::{format_of, parse_lines, read_with};
use serde::{Deserialize, Serialize};

use crate::check::Checked;
use crate::{Dropped, MissingCell, Nanos, REFERENCE};

pub const FORMAT: &str = "overtake-run";
pub const VERSION: u32 = 1;

/// The folder of records, within `--dir`.
pub const RESULTS: &str = "results";

/// A moment as records store it. Runs are put in order by this text.
pub fn stamp(moment: jiff::Timestamp) -> String {
    moment.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// This moment, as [`stamp`] writes it.
pub fn now() -> String {
    stamp(jiff::Timestamp::now())
}

/// The role that an engine declared. Records and workers of the first release declare none.
pub(crate) fn role(name: &str, identity: &Identity) -> EngineRole {
    identity.role.unwrap_or(match identity.device {
        Some(_) => EngineRole::Device,
        None if name == REFERENCE => EngineRole::Reference,
        None => EngineRole::Tuned,
    })
}

/// A run: its first line, and the others in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub header: Header,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: String,
    pub version: u32,
    pub run: String,
    /// RFC 3339, in UTC.
    pub started: String,
    pub commit: String,
    pub machine: String,
    pub host: Host,
    pub workload: String,
    pub workload_version: u32,
    pub unit: String,
    /// What the residents are, where the workload says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
    pub axis: String,
    pub engines: Vec<String>,
    pub precision: String,
    pub host_memory: HostMemory,
    pub seed: u64,
    /// The fingerprint of `--inputs`; absent where the workload drew its own.
    pub inputs: Option<String>,
    /// The share of the rows of `--inputs` that repeat an earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recurring_rows: Option<f64>,
    pub rounds: u32,
    pub budget_ns: Nanos,
    /// Present where the run was measured in turn with another binary's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pair: Option<Pair>,
    /// `--baseline`: the one engine that verdicts are against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
    /// `--threads`, where that is fewer than the host has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread_cap: Option<usize>,
    /// Whether the arrays have no batch axis, so that the points' batch is only a first axis's length.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unbatched: bool,
}

impl Header {
    /// Whether the axis is a size that could be swept.
    pub fn has_axis(&self) -> bool {
        !self.unbatched || self.axis != Point::BATCH
    }

    /// The most threads that a CPU engine had.
    pub fn threads(&self) -> usize {
        self.thread_cap.unwrap_or(self.host.usable_threads)
    }
}

/// Two runs with the same `id` have paired rounds. Those after the header's `rounds` measure
/// suspects again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub cpu: String,
    pub usable_threads: usize,
    pub memory_bytes: u64,
    pub os: String,
    pub arch: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    Point {
        point: Point,
        cost: Cost,
        /// Whether the run added it to the sizes that were asked for.
        #[serde(rename = "bisection")]
        added: bool,
        /// How many of the header's unit a call handles, where that is not the batch.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        items: Option<u64>,
        /// The bytes of the residents that a batch needs, where it does not need them all.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        read_bytes: Option<u64>,
    },
    Engine(EngineEntry),
    Quality {
        engine: String,
        scores: Vec<Score>,
    },
    ColdSetup {
        engine: String,
        point: Point,
        setup: Setup,
    },
    Schedule {
        engine: String,
        point: Point,
        chosen: Schedule,
        stages: Vec<String>,
        tried: Vec<Trial>,
        /// The schedules that the driver refused, or that its worker died of.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        dropped: Vec<Dropped>,
        /// The memory that a session under the chosen schedule holds on its device.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        device_bytes: Option<u64>,
        /// The bytes of residents that stay on the host, and go up for each batch.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        streamed_bytes: Option<u64>,
        /// What really ran, in the engine's words.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        method: Option<String>,
    },
    Conditions(Conditions),
    Block(Block),
    /// Voids every block of this engine at this point.
    #[serde(rename = "gap")]
    Missing {
        engine: String,
        point: Point,
        #[serde(rename = "gap")]
        missing: MissingCell,
    },
    End,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EngineEntry {
    pub engine: String,
    pub identity: Identity,
    /// A handicap that was removed, and how.
    pub correction: Option<String>,
    /// Nanoseconds per tick of the device's timer; absent where there is none to trust.
    pub timer_scale: Option<f64>,
}

impl EngineEntry {
    pub fn role(&self) -> EngineRole {
        role(&self.engine, &self.identity)
    }
}

/// One schedule of the sweep. Its calls count towards no figure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub schedule: Schedule,
    pub median_ns: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    /// Cores that other programs kept busy while the run paused.
    pub busy_cores: f64,
    pub load_average: f64,
    pub on_battery: Option<bool>,
    /// Whether the system's low power mode was on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub saves_power: bool,
    /// How often the CPU has been slowed for heat since it started.
    pub throttle_events: Option<u64>,
}

/// One session's calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub engine: String,
    pub point: Point,
    pub round: u32,
    pub setup: Setup,
    /// Unprofiled calls, in order.
    pub calls_ns: Vec<Nanos>,
    /// Calls that the host's clock timed phase by phase.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub split: Vec<Split>,
    /// Calls that the device's timer saw, where its readings make sense.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub profiled: Vec<Phases>,
    pub checked: Checked,
}

/// What comes before a session's second call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub context_ns: Nanos,
    pub compile_ns: Nanos,
    /// Allocating, and uploading the residents.
    pub bind_ns: Nanos,
    pub first_call_ns: Nanos,
}

impl Setup {
    pub fn total(&self) -> Nanos {
        self.context_ns + self.compile_ns + self.bind_ns + self.first_call_ns
    }
}

/// Where a call's time goes. `other` is launching, waiting and the host's work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[Nanos; 4]", into = "[Nanos; 4]")]
pub struct Phases {
    pub upload: Nanos,
    pub kernel: Nanos,
    pub readback: Nanos,
    pub other: Nanos,
}

impl Phases {
    pub fn total(&self) -> Nanos {
        self.upload + self.kernel + self.readback + self.other
    }
}

impl From<[Nanos; 4]> for Phases {
    fn from([upload, kernel, readback, other]: [Nanos; 4]) -> Self {
        Self { upload, kernel, readback, other }
    }
}

impl From<Phases> for [Nanos; 4] {
    fn from(phases: Phases) -> Self {
        [phases.upload, phases.kernel, phases.readback, phases.other]
    }
}
