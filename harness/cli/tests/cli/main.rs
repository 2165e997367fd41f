//! The `bench` binary, used as a user would.

mod answers;
mod arrays;
mod checking;
mod commands;
mod comparing;
mod counts;
mod denoiser;
mod device_memory;
mod doctor;
mod experts;
mod exports;
mod forged;
mod formats;
mod gate;
mod gpts;
mod help;
mod imports;
mod interruptions;
mod llamas;
mod machines;
mod measuring;
mod mojo;
mod onnx;
mod peers;
#[cfg(target_os = "linux")]
mod profiles;
mod records;
mod refusals;
mod report_pages;
mod reports;
mod retrieval;
mod sandbox;
mod streams;
mod suite;
mod training;
mod tuning;
mod verbs;
mod whole_runs;
mod xetal;
mod xetal_tools;

#[path = "../support/mod.rs"]
mod support;
