//! What is made of records: tables and verdicts, the published report with its plots, comparisons,
//! exports and imports. Nothing here measures.
//!
//! Internal to Overtake: nothing here is a stable interface. The columns and fields that it writes
//! are.
#![doc(hidden)]

pub mod compare;
mod document;
pub mod export;
pub mod files;
pub mod import;
mod plot;
mod publish;
mod sheet;
mod store;
mod terminal;
mod verdict;
mod words;
mod yardsticks;

pub use publish::Report;
pub use sheet::Sheet;
pub use store::Store;
pub use terminal::layout::{Align, grid, paragraph};
pub use terminal::{SuiteRow, View, remarks, suite_table, table};
pub use verdict::sentence;
