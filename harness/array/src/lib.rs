//! Typed array programs, and the traits that connect workloads to engines.
//!
//! A [`Workload`] describes its computation once, as a [`Program`] with static shapes. An
//! [`Engine`] opens a [`Session`] on that program and runs it.
//!
//! ```
//! use overtake_array::{Builder, DType};
//!
//! let mut b = Builder::new();
//! let x = b.fresh("x", DType::Float, &[128, 16])?;
//! let w = b.resident("w", DType::Float, &[16, 4])?;
//! let y = b.matmul(x, w)?;
//! let y = b.relu(y)?;
//! b.output("y", y)?;
//! assert_eq!(b.finish()?.outputs()[0].shape, [128, 4]);
//! # Ok::<(), overtake_array::ProgramError>(())
//! ```

mod about;
mod array;
mod blocks;
mod builder;
mod cost;
mod engine;
mod format;
mod formatted;
mod functions;
mod gradient;
mod infer;
#[doc(hidden)]
pub mod ir;
mod layers;
mod program;
mod random;
mod storage;
#[doc(hidden)]
pub mod text;
mod workload;

pub use about::{About, Flag, Setting};
pub use array::Array;
#[doc(hidden)]
pub use blocks::Block;
pub use builder::Builder;
pub use cost::Cost;
#[doc(hidden)]
pub use engine::StageTime;
pub use engine::{
    Device, DeviceKind, Engine, EngineError, EngineRole, Environment, Handicap, HostMemory,
    Identity, Limits, Schedule, Session, Setup, Split, Ticks,
};
pub use format::{DType, Precision};
#[doc(hidden)]
pub use formatted::Formatted;
pub use infer::ProgramError;
pub use ir::Value;
pub use program::{Port, Program};
pub use random::SplitMix64;
#[doc(hidden)]
pub use workload::Driver;
pub use workload::{Picture, Point, Quiz, Score, Workload, WorkloadError};
