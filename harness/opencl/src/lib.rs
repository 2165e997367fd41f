//! The OpenCL engine: kernels generated from a program's plan and a device's facts.
//!
//! Host calls and kernels stay inside OpenCL 1.2, for Apple's driver and for old cards. The
//! library is loaded at run time, so a program that links this crate starts without one.

mod buffer_set;
mod cache;
mod candidates;
mod compile;
mod devices;
mod engine;
mod generate;
mod host;
mod launch_plan;
mod open_device;
mod phases;
mod probe;
mod search;
mod session;
mod streamed;
mod warm_up;
mod weight_stream;

pub use devices::devices;
pub use engine::OpenCl;
#[doc(inline)]
pub use overtake_device::Facts;
#[doc(hidden)]
pub use {
    candidates::Candidates,
    compile::uncached_sources,
    generate::Kernel,
    launch_plan::{LaunchPlan, plan},
    open_device::Tally,
    probe::Probed,
    search::Tunable,
};

use overtake_array::EngineError;

/// Says what was being done when the driver gave an error.
fn failed(doing: &'static str) -> impl Fn(opencl3::error_codes::ClError) -> EngineError {
    move |error| EngineError::Failed(format!("OpenCL gave {error} while {doing}"))
}
