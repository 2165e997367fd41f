//! Runs for programs to read.

mod columns;
mod crossovers;
mod frame;
mod json;
mod trackers;

pub use columns::flags;
pub(crate) use columns::{COLUMNS, Column, unguarded};
pub use crossovers::crossovers;
pub use frame::{csv, parquet};
pub use json::json;
pub(crate) use json::pretty;
pub use trackers::{bencher, bencher_v1, github};
