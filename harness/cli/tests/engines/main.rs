//! The engines against the reference. Without an OpenCL device these tests fail; they never skip.

mod agreement;
mod allocation;
mod device;
mod formats;
mod gradients;
mod llama;
mod models;
mod mutations;
#[cfg(target_os = "linux")]
mod oclgrind;
mod peers;
mod released;
mod routing;
mod schedules;
mod selection;
mod semantics;
mod trial;
mod weight_streams;

#[path = "../support/mod.rs"]
mod support;
