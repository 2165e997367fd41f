//! The engines against the reference. Without an OpenCL device these tests fail; they never skip.

mod agreement;
mod allocation;
mod device;
mod formats;
mod gradients;
mod models;
mod mutations;
#[cfg(target_os = "linux")]
mod oclgrind;
mod peers;
mod released;
mod schedules;
mod selection;
mod semantics;
mod trial;

#[path = "../support/mod.rs"]
mod support;
