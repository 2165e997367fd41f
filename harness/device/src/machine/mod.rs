//! A machine file: one card's facts, measured limits and tuned schedules. `docs/machines.md`
//! specifies the format.
//!
//! Stored files must open in every later release. Within a version, only add optional keys.

mod file;
mod validate;

pub use file::MachineFile;
use overtake_array::{HostMemory, Limits, Program};
use serde::{Deserialize, Serialize};

use crate::{Facts, Settings, Shape, Tile};

const FORMAT: &str = "overtake-machine";
const VERSION: i64 = 1;

/// The least local memory that OpenCL promises, even where ordinary memory stands in for it.
const PROMISED_LOCAL_BYTES: u64 = 32 << 10;

/// The default is that of a card with no file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Machine {
    format: String,
    version: i64,
    /// The name that the driver gives. Without it, the file suits any device.
    pub device: Option<String>,
    pub status: Status,
    /// The driver under which it was probed, and when.
    pub driver: Option<String>,
    probed: Option<String>,
    facts: Stated,
    pub measured: Measured,
    tile: Vec<TunedTile>,
    call: Vec<TunedCall>,
    /// From `--device-memory`, and never from a file.
    #[serde(skip)]
    pub memory_cap: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Untested,
    Probed,
}

/// Those that are given replace the driver's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Stated {
    group_width: Option<i64>,
    group_limit: Option<i64>,
    local_bytes: Option<i64>,
    item_registers: Option<i64>,
    memory_bytes: Option<i64>,
    allocation_limit: Option<i64>,
    f64: Option<bool>,
    f16: Option<bool>,
    matrix_instruction: Option<bool>,
    unified_memory: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Measured {
    /// Nanoseconds per tick of the device's timer.
    pub timer_scale: Option<f64>,
    pub launch_us: Option<f64>,
    pub pinned_upload_gb_s: Option<f64>,
    pub pinned_readback_gb_s: Option<f64>,
    pub pageable_upload_gb_s: Option<f64>,
    pub pageable_readback_gb_s: Option<f64>,
    pub memory_gb_s: Option<f64>,
    pub arithmetic_gflop_s: Option<f64>,
    pub f64_gflop_s: Option<f64>,
    pub matrix_gflop_s: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TunedTile {
    shape: Vec<usize>,
    rows: usize,
    columns: usize,
    depth: usize,
    item_rows: usize,
    item_columns: usize,
    slices: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TunedCall {
    /// For the reader alone.
    #[serde(default, rename = "for")]
    purpose: String,
    program: String,
    host_memory: HostMemory,
    chunks: Option<usize>,
    chain_rows: Option<usize>,
    group: Option<usize>,
    vector_width: Option<usize>,
    in_place: Option<bool>,
}

impl TunedTile {
    fn tile(&self) -> Tile {
        [self.rows, self.columns, self.depth, self.item_rows, self.item_columns, self.slices].into()
    }
}

impl Machine {
    /// The `declared` facts with the file's in their place, unless the device cannot meet one.
    pub fn amended(&self, declared: &Facts) -> Result<Facts, String> {
        let stated = &self.facts;
        let mut facts = declared.clone();
        let local =
            if declared.local_bytes == 0 { PROMISED_LOCAL_BYTES } else { declared.local_bytes };
        let ceilings = [
            ("group_limit", stated.group_limit, declared.group_limit as i64),
            ("local_bytes", stated.local_bytes, local as i64),
            ("memory_bytes", stated.memory_bytes, declared.memory_bytes as i64),
            ("allocation_limit", stated.allocation_limit, declared.allocation_limit as i64),
        ];
        for (key, value, most) in ceilings {
            if let Some(value) = value.filter(|&value| value > most) {
                return Err(format!("facts.{key} is {value}, and {} allows {most}", declared.name));
            }
        }
        for (key, value, has) in [
            ("f64", stated.f64, declared.f64),
            ("f16", stated.f16, declared.f16),
            ("matrix_instruction", stated.matrix_instruction, declared.matrix_instruction),
        ] {
            if value == Some(true) && !has {
                return Err(format!("facts.{key} is true, and {} lacks {key}", declared.name));
            }
        }
        let size = |value: Option<i64>, declared| value.map_or(declared, |n| n as usize);
        facts.group_width = size(stated.group_width, facts.group_width);
        facts.group_limit = size(stated.group_limit, facts.group_limit);
        facts.item_registers = size(stated.item_registers, facts.item_registers);
        facts.local_bytes = stated.local_bytes.map_or(facts.local_bytes, |n| n as u64);
        facts.memory_bytes = stated.memory_bytes.map_or(facts.memory_bytes, |n| n as u64);
        facts.memory_bytes = facts.memory_bytes.min(self.memory_cap.unwrap_or(u64::MAX));
        facts.allocation_limit =
            stated.allocation_limit.map_or(facts.allocation_limit, |n| n as u64);
        facts.f64 = stated.f64.unwrap_or(facts.f64);
        facts.f16 = stated.f16.unwrap_or(facts.f16);
        facts.matrix_instruction = stated.matrix_instruction.unwrap_or(facts.matrix_instruction);
        facts.unified_memory = stated.unified_memory.unwrap_or(facts.unified_memory);
        Ok(facts)
    }

    pub fn limits(&self, host_memory: HostMemory) -> Option<Limits> {
        let measured = &self.measured;
        let mut limits = Limits::default();
        let link = match host_memory {
            HostMemory::Pinned => [measured.pinned_upload_gb_s, measured.pinned_readback_gb_s],
            HostMemory::Pageable => {
                [measured.pageable_upload_gb_s, measured.pageable_readback_gb_s]
            }
        };
        let rate = |billions: Option<f64>| billions.map(|billions| (billions * 1e9).round());
        [limits.upload_rate, limits.readback_rate] = link.map(rate);
        limits.launch_ns = measured.launch_us.map(|us| (us * 1e3).round());
        limits.memory_rate = rate(measured.memory_gb_s);
        limits.arithmetic_rate = rate(measured.arithmetic_gflop_s);
        limits.f64_rate = rate(measured.f64_gflop_s);
        limits.matrix_rate = rate(measured.matrix_gflop_s);
        (limits != Limits::default()).then_some(limits)
    }

    pub fn is_tuned(&self) -> bool {
        !(self.tile.is_empty() && self.call.is_empty())
    }

    pub fn tile(&self, Shape { batches, m, k, n }: Shape) -> Option<Tile> {
        self.tile.iter().find(|tuned| tuned.shape == [batches, m, k, n]).map(TunedTile::tile)
    }

    pub fn call(&self, program: &Program, host_memory: HostMemory) -> Option<Settings> {
        let key = (!self.call.is_empty()).then(|| fingerprint(program))?;
        let call =
            self.call.iter().find(|call| call.program == key && call.host_memory == host_memory)?;
        Some(Settings {
            chunks: call.chunks,
            chain_rows: call.chain_rows,
            group: call.group,
            vector_width: call.vector_width,
            in_place: call.in_place == Some(true) && host_memory == HostMemory::Pinned,
            ..Settings::default()
        })
    }
}

/// Names a program by all that it does, so that a schedule lapses when its program changes.
fn fingerprint(program: &Program) -> String {
    let text = serde_json::to_vec(program).unwrap_or_default();
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&text))
}
