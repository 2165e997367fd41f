//! Whole runs against engines with scripted clocks and planted faults. No test here depends on how
//! fast anything really is.

mod answers;
mod clocks;
mod coverage;
mod freshness;
mod gate;
mod phases;
mod roles;
mod scripted;
mod tuning;
mod verdicts;
mod workers;
mod workloads;

#[path = "../support/mod.rs"]
mod support;
