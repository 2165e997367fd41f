//! The messages: one JSON object to a line. Within a version, fields are only ever added, with
//! defaults.

use std::path::PathBuf;

use overtake_array::{Identity, Program, Schedule, Split, Ticks};
use serde::{Deserialize, Serialize};

use crate::Nanos;

pub const VERSION: u32 = 1;

/// Set for the one worker whose setup must not be helped by any cache.
pub const COLD_VARIABLE: &str = "OVERTAKE_COLD";

/// The most threads that a CPU engine may offer a schedule for. It is set only under `--threads`.
pub const THREADS_VARIABLE: &str = "OVERTAKE_THREADS";

/// The user's file that the programs were made from, and the function there.
pub const SOURCE_VARIABLE: &str = "OVERTAKE_SOURCE_FILE";
pub const FUNCTION_VARIABLE: &str = "OVERTAKE_FUNCTION";

/// For the worker of a command: a folder that the parent removes, even if it has to kill the worker.
pub const SCRATCH_VARIABLE: &str = "OVERTAKE_SCRATCH";

/// Fills outputs before a call. Repeated, it is a NaN in every float format, and no likely integer.
pub const POISON: [u8; 4] = [0xf7, 0x7f, 0xf7, 0x7f];

pub fn poison(bytes: &mut [u8]) {
    let (whole, rest) = bytes.as_chunks_mut();
    whole.fill(POISON);
    rest.copy_from_slice(&POISON[..rest.len()]);
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    Assess {
        program: Program,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        burst: Option<usize>,
    },
    Fence {
        amount: u32,
    },
    Open {
        program: Program,
        schedule: Schedule,
        residents: Residents,
        /// The folder of a [`Driver`](overtake_array::Driver), where one of the run's engines needs that.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        driver: Option<PathBuf>,
    },
    Block {
        slots: Slots,
        exercise_ns: Nanos,
        series: Vec<Series>,
    },
    /// Only Overtake's own engines are asked this.
    #[doc(hidden)]
    TimeStages,
    Close,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Reply {
    Hello {
        protocol: u32,
        #[serde(default)]
        identity: Box<Identity>,
        #[serde(default)]
        startup_ns: Nanos,
    },
    Assessed {
        host_bytes: u64,
        schedules: Vec<Schedule>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        fallbacks: Vec<Schedule>,
    },
    Fenced {
        host_ns: Nanos,
        ticks: Option<u64>,
    },
    Opened(Opened),
    Ran {
        series: Vec<Vec<Call>>,
        /// What the block took apart from its calls: other work, resets and copies.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        outside_ns: Option<Nanos>,
    },
    #[doc(hidden)]
    StagesTimed {
        stages: Vec<overtake_array::StageTime>,
    },
    Closed,
    TooLarge {
        message: String,
    },
    Error {
        message: String,
    },
}

/// Where each resident array starts in a mapped file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Residents {
    pub path: String,
    pub offsets: Vec<usize>,
}

/// A mapped file of equal slots, each with one call's inputs and room for its outputs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Slots {
    pub path: String,
    pub stride: usize,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

/// Calls on consecutive slots: at least `least`, then more until `most` or `limit_ns` of call time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Series {
    pub first: usize,
    pub least: usize,
    pub most: usize,
    pub limit_ns: Nanos,
    pub profiled: bool,
    /// Asks for split calls, of an engine that has declared them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub split: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Opened {
    pub open_ns: Nanos,
    pub compile_ns: Nanos,
    pub compile_reused_ns: Nanos,
    pub stages: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub streamed_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Call {
    pub ns: Nanos,
    #[serde(default)]
    pub ticks: Option<Ticks>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<Split>,
}
