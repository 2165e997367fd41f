//! The engines against the reference. Without an OpenCL device these tests fail; they never skip.

mod agreement;
mod allocation;
mod device;
mod formats;
mod generator;
mod gradients;
mod models;
#[cfg(target_os = "linux")]
mod mutations;
mod oclgrind;
mod peers;
mod released;
mod schedules;
mod selection;
mod semantics;
mod shapes;
mod trial;

#[path = "../support/mod.rs"]
mod support;
