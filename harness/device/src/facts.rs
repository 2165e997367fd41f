//! What a device declares about itself. Every choice that differs between devices rests on one of
//! these facts, and never on a name.

use overtake_array::{DeviceKind, Precision};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Facts {
    pub name: String,
    pub kind: DeviceKind,
    /// The OpenCL version and the driver's own.
    pub driver: String,
    pub compute_units: usize,
    pub clock_mhz: u32,
    /// The most work-items in a one-dimensional group. A compiled kernel may allow fewer.
    pub group_limit: usize,
    /// The items that run in step: a warp, or a wave.
    pub group_width: usize,
    /// The 32-bit registers that an item can have.
    pub item_registers: usize,
    /// Bytes of memory on the chip that a group shares; 0 where ordinary memory stands in for it.
    pub local_bytes: u64,
    /// Floats that one work-item's vector instruction handles.
    pub vector_width: usize,
    pub memory_bytes: u64,
    pub allocation_limit: u64,
    pub unified_memory: bool,
    /// Whether kernels can compute in f64.
    pub f64: bool,
    /// Whether kernels have a type for halves, and convert by that. Any device runs f16 programs.
    pub f16: bool,
    /// Whether kernels can multiply matrices of halves by PTX's `mma.sync` of 16 × 8 × 16.
    #[serde(default)]
    pub matrix_instruction: bool,
    /// Whether a group runs as loops between its barriers, as on PoCL, whatever it says of itself.
    #[doc(hidden)]
    #[serde(default)]
    pub emulates_groups: bool,
    /// Whether a discrete card's driver can make buffers that stay in host memory while kernels use them.
    #[doc(hidden)]
    #[serde(default)]
    pub host_buffers: bool,
}

/// What is assumed of a card whose driver does not say.
pub const USUAL_GROUP_WIDTH: usize = 32;
pub const USUAL_REGISTERS: usize = 128;

/// What an item can have on the oldest cards that have OpenCL 1.2.
pub const FEWEST_REGISTERS: usize = 63;

/// What a card of this size leaves for arrays. Its driver, and perhaps a display, keep the rest.
pub fn usable_bytes(memory_bytes: u64) -> u64 {
    memory_bytes - (memory_bytes / 8).min(512 << 20)
}

impl Facts {
    /// A modest card, for showing kernels where there is no device. It describes no real one.
    #[doc(hidden)]
    pub fn generic() -> Self {
        Self {
            name: "a generic OpenCL 1.2 card".to_owned(),
            kind: DeviceKind::Gpu,
            driver: "OpenCL 1.2".to_owned(),
            compute_units: 16,
            clock_mhz: 1000,
            group_limit: 256,
            group_width: USUAL_GROUP_WIDTH,
            item_registers: USUAL_REGISTERS,
            local_bytes: 32 << 10,
            vector_width: 1,
            memory_bytes: 4 << 30,
            allocation_limit: 1 << 30,
            unified_memory: false,
            f64: false,
            f16: false,
            matrix_instruction: false,
            emulates_groups: false,
            host_buffers: false,
        }
    }

    /// Kernels count room in floats, so for doubles there is half as much.
    #[doc(hidden)]
    pub fn counted_in(&self, precision: Precision) -> Self {
        let mut facts = self.clone();
        if precision == Precision::F64 {
            facts.local_bytes /= 2;
            facts.item_registers /= 2;
            facts.vector_width = facts.vector_width.div_ceil(2);
        }
        facts
    }

    /// Why it cannot run programs of this precision, if so.
    #[doc(hidden)]
    pub fn lack(&self, precision: Precision) -> Option<String> {
        (precision == Precision::F64 && !self.f64)
            .then(|| format!("{} has no f64; use --precision f32 or f16", self.name))
    }

    /// Four times what a compute unit of 128 multiply-add lanes does in a cycle, which leaves room
    /// for wider units and for clocks above the declared one.
    #[doc(hidden)]
    pub fn rate_ceiling(&self) -> Option<f64> {
        (self.clock_mhz > 0)
            .then(|| self.compute_units as f64 * f64::from(self.clock_mhz) * 1e6 * 1024.0)
    }

    /// The most steps that one launch may take: a quarter of a second at a slow 16 steps per unit
    /// and cycle. Display watchdogs allow a few seconds.
    #[doc(hidden)]
    pub fn launch_limit(&self) -> u64 {
        self.compute_units as u64 * u64::from(self.clock_mhz.max(1)) * 1_000_000 * 16 / 4
    }
}
