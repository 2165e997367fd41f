//! The Mojo engine: kernels generated from a program's plan, built into shared libraries by Mojo's
//! compiler, and loaded through a C interface. Nothing of Mojo is needed to build this crate.
//!
//! Internal to Overtake: nothing here is a stable interface.
#![doc(hidden)]

mod accelerator;
mod cache;
mod compiler;
mod engine;
mod generate;
mod launch_plan;
mod loader;
mod runtime;
mod script;
mod session;
mod settings;
mod utilities;

pub use accelerator::{Accelerator, Api};
pub use cache::Cache;
pub use compiler::Compiler;
pub use engine::{Mojo, Wanted};
pub use generate::{Kernel, Launch, TILE_COUNT, library_source};
pub use launch_plan::{LaunchPlan, kernels_for};
pub use settings::Settings;

use overtake_array::EngineError;

fn failed(reason: impl ToString) -> EngineError {
    EngineError::Failed(reason.to_string())
}
