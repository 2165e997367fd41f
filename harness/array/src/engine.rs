//! What every engine offers: sessions on programs, and a description of itself.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Program;

/// Environment variables by name. `None` removes one.
pub type Environment = BTreeMap<String, Option<String>>;

/// A way to run array programs.
pub trait Engine {
    fn identity(&self) -> Identity;

    /// The host memory, in bytes, that a session on `program` would take. Allocates nothing, and
    /// gives [`EngineError::TooLarge`] if the program does not fit the engine's device.
    fn host_bytes(&self, program: &Program) -> Result<u64, EngineError>;

    /// The schedules worth timing for `program`. There is at least one.
    fn schedules(&self, _program: &Program) -> Vec<Schedule> {
        vec![Schedule::default()]
    }

    /// The schedules worth timing for a stream of `batches` at a time, each with that as its
    /// [`Schedule::burst`]. Empty if the engine cannot stream.
    fn burst_schedules(&self, _program: &Program, _batches: usize) -> Vec<Schedule> {
        Vec::new()
    }

    /// Plainer schedules for a device, which are tried in turn if none of its others runs. Each has
    /// this [`Schedule::burst`].
    fn fallbacks(&self, _program: &Program, _burst: Option<usize>) -> Vec<Schedule> {
        Vec::new()
    }

    /// `residents` holds the bytes of each of [`Program::residents`], in order.
    fn open(
        &mut self,
        program: &Program,
        residents: &[&[u8]],
        schedule: &Schedule,
    ) -> Result<Box<dyn Session>, EngineError>;

    /// Runs device work in proportion to `amount`, waits for it, and returns the ticks that the
    /// device's timer counted. The caller's own clock around this call calibrates that timer.
    /// `None` if the engine has no device timer.
    fn fenced_work(&mut self, _amount: u32) -> Result<Option<u64>, EngineError> {
        Ok(None)
    }

    /// Is given the folder of a [`Driver`](crate::Driver) before the session that it belongs to.
    #[doc(hidden)]
    fn take_driver(&mut self, _folder: std::path::PathBuf) {}
}

/// One program, compiled, with its resident arrays in place.
pub trait Session {
    /// The engine's own buffer for one of [`Program::fresh`], to fill before a call.
    fn input(&mut self, index: usize) -> &mut [u8];

    /// The buffer in which a call leaves one of [`Program::outputs`].
    fn output(&mut self, index: usize) -> &mut [u8];

    /// Returns once every output is in host memory.
    fn call(&mut self) -> Result<(), EngineError>;

    /// A call that also reads the device's timer, if there is one.
    fn profiled_call(&mut self) -> Result<Option<Ticks>, EngineError> {
        self.call().map(|()| None)
    }

    /// A call that waits for each phase in turn, and times it by the host's clock. Only an engine
    /// that declares [`Identity::splits_calls`] is asked for one.
    fn split_call(&mut self) -> Result<Option<Split>, EngineError> {
        self.call().map(|()| None)
    }

    /// A call on the last inputs, with the time of each stage. It is empty where they cannot be told apart.
    #[doc(hidden)]
    fn time_stages(&mut self) -> Result<Vec<StageTime>, EngineError> {
        Ok(Vec::new())
    }

    /// Fills with `pattern` any copy of the outputs that [`Session::output`] does not reach.
    fn poison(&mut self, _pattern: [u8; 4]) -> Result<(), EngineError> {
        Ok(())
    }

    /// For a command, whose arrays are files. These two come before and after each call, outside its clock.
    #[doc(hidden)]
    fn write_inputs(&mut self) -> Result<(), EngineError> {
        Ok(())
    }

    #[doc(hidden)]
    fn read_outputs(&mut self) -> Result<(), EngineError> {
        Ok(())
    }

    /// Returns state to its first contents. `residents` is as for [`Engine::open`].
    fn reset(&mut self, residents: &[&[u8]]) -> Result<(), EngineError>;

    /// A moment's work that is no call, repeated to raise clocks and wake threads.
    fn exercise(&mut self) -> Result<(), EngineError> {
        Ok(())
    }

    fn setup(&self) -> Setup {
        Setup::default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EngineError {
    /// The program is beyond a limit of the device.
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Failed(String),
}

/// What an engine runs on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Identity {
    /// The library or driver, with its version.
    pub library: String,
    /// The family of kernels that a BLAS library chose for this CPU.
    pub core: Option<String>,
    /// Where none is declared, an engine with a device has [`EngineRole::Device`], and any other
    /// [`EngineRole::Tuned`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<EngineRole>,
    /// Present for an engine that offloads.
    pub device: Option<Device>,
    /// Whether its sessions have a [`Session::split_call`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub splits_calls: bool,
    /// Whether each call starts a process, whose whole life is then its time.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub runs_command: bool,
    pub handicap: Option<Handicap>,
    /// The types beyond f32 and i64 that it takes, by name, each with what it does with them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub formats: BTreeMap<String, String>,
}

impl Identity {
    /// Declares the narrow integers, for an engine that reads and writes them as they are.
    #[doc(hidden)]
    pub fn take_narrow_ints(&mut self) {
        let names = crate::DType::NARROW_INTS.map(|dtype| dtype.to_string());
        self.formats.extend(names.map(|name| (name.clone(), name)));
    }
}

/// What an engine's times are used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EngineRole {
    /// Its times are shown, and decide nothing.
    Reference,
    /// What a competent user of the CPU's library gets. Each device has a verdict against it.
    Library,
    /// The best that the CPU is known to do. Each device has a verdict against the fastest CPU engine.
    Tuned,
    /// A route onto a card.
    Device,
}

impl std::fmt::Display for EngineRole {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Reference => "reference",
            Self::Library => "library",
            Self::Tuned => "tuned",
            Self::Device => "device",
        })
    }
}

/// Something that keeps an engine below the speed that this machine allows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handicap {
    pub reason: String,
    /// The environment in which a new process may be free of it.
    pub remedy: Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Device {
    pub name: String,
    pub kind: DeviceKind,
    pub host_memory: HostMemory,
    /// Whether the device shares the host's memory, so that no link stands between them.
    #[serde(default)]
    pub unified_memory: bool,
    /// Operations per second that the device certainly cannot exceed.
    #[serde(default)]
    pub rate_ceiling: Option<f64>,
    /// Whether it has an instruction that multiplies matrices of halves, far beyond that ceiling.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub matrix_instruction: bool,
    /// The bytes of its memory that the user has limited it to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_cap: Option<u64>,
    /// What a probe of the device measured, if it has had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
}

/// The best that a device was seen to do. Rates are per second, and any may be unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Limits {
    /// Launching an empty kernel, and waiting for it.
    pub launch_ns: Option<f64>,
    /// Bytes over the link, from and to the kind of host memory that is in use.
    pub upload_rate: Option<f64>,
    pub readback_rate: Option<f64>,
    /// Bytes of the device's own memory.
    pub memory_rate: Option<f64>,
    /// f32 operations.
    pub arithmetic_rate: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub f64_rate: Option<f64>,
    /// Operations of the matrix instruction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matrix_rate: Option<f64>,
}

impl Device {
    pub fn new(name: &str, kind: DeviceKind, host_memory: HostMemory) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            host_memory,
            unified_memory: false,
            rate_ceiling: None,
            matrix_instruction: false,
            memory_cap: None,
            limits: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceKind {
    Gpu,
    Cpu,
    Other,
}

impl std::fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Gpu => "gpu",
            Self::Cpu => "cpu",
            Self::Other => "other",
        })
    }
}

/// The kind of host memory that a device's inputs and outputs sit in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostMemory {
    /// Allocated by the driver, so that the device reads it directly.
    Pinned,
    /// Ordinary memory, which the driver must copy first.
    Pageable,
}

impl std::fmt::Display for HostMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Pinned => "pinned",
            Self::Pageable => "pageable",
        })
    }
}

/// One way to arrange a program's work. It never changes what is computed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Schedule {
    /// Host threads that compute, where the engine chooses them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<usize>,
    /// The batches that one call takes, as a stream. The session then has this many sets of inputs
    /// and of outputs, numbered one set after another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub burst: Option<usize>,
    /// The engine's own choices. Only those that are named here mean anything to others.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, u64>,
    /// What the process must have been started with: libraries read their thread count once.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: Environment,
}

impl Schedule {
    /// The setting that cuts a batch into this many pieces, whose transfers and kernels overlap.
    pub const CHUNKS: &str = "chunks";

    /// The setting that keeps a session within this many bytes of its device's memory, by uploading
    /// some residents in each call.
    #[doc(hidden)]
    pub const STREAM_WEIGHTS_IN: &str = "stream_weights_in";

    /// The setting under which a discrete card's kernels work on host memory, through the link.
    #[doc(hidden)]
    pub const OVER_LINK: &str = "over_link";

    /// Whether a call's phases run at the same time, so that they add up to more than the call.
    pub fn overlaps_phases(&self) -> bool {
        self.burst.is_some()
            || self.settings.contains_key(Self::STREAM_WEIGHTS_IN)
            || self.settings.contains_key(Self::OVER_LINK)
            || self.settings.get(Self::CHUNKS).is_some_and(|&chunks| chunks > 1)
    }
}

/// What one stage of an engine's plan took, or several that share a launch.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageTime {
    pub stages: Vec<usize>,
    /// In words.
    pub work: String,
    pub computes: Vec<crate::Value>,
    pub time: std::time::Duration,
}

/// A profiled call's phases in ticks of the device's timer, whose unit is not assumed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticks {
    pub upload: u64,
    /// Every launch of the call, summed.
    pub kernel: u64,
    pub readback: u64,
}

/// A split call's four parts, in nanoseconds of the host's clock. Each has as many launches as a
/// whole call, and ends in a wait. Only in `kernel` do those launches compute anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 4]", into = "[u64; 4]")]
pub struct Split {
    /// The upload, and then empty kernels.
    pub upload: u64,
    pub kernel: u64,
    /// Empty kernels, and then the readback.
    pub readback: u64,
    /// Empty kernels alone: what launching and waiting add to each of the others.
    pub launch: u64,
}

impl From<[u64; 4]> for Split {
    fn from([upload, kernel, readback, launch]: [u64; 4]) -> Self {
        Self { upload, kernel, readback, launch }
    }
}

impl From<Split> for [u64; 4] {
    fn from(split: Split) -> Self {
        [split.upload, split.kernel, split.readback, split.launch]
    }
}

/// What opening a session took.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setup {
    /// The time that compiling this session's kernels took, whenever that happened.
    pub compile: Duration,
    /// The part of `compile` that an earlier session of the same engine paid.
    pub compile_reused: Duration,
    /// The schedule of each stage, for the record.
    pub stages: Vec<String>,
    /// What really runs, in a few words for a table, where that differs between sessions.
    pub method: Option<String>,
    /// The memory that the session holds on its device.
    pub device_bytes: Option<u64>,
    /// The bytes of residents that stay on the host and go up for each batch, if any do.
    pub streamed_bytes: Option<u64>,
}
