//! Whole runs against engines with scripted clocks and planted faults. No test here depends on how
//! fast anything really is.

mod answers;
mod auditions;
mod clocks;
mod freshness;
mod gate;
mod scripted;
mod verdicts;
mod workers;
mod workloads;

#[path = "../support/mod.rs"]
mod support;
