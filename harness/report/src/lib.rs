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
mod memory;
mod peer_tables;
mod plot;
mod publish;
mod result_table;
mod store;
mod terminal;
mod twins;
mod verdict;
mod words;

pub use memory::smallest_card;
pub use publish::Report;
pub use result_table::ResultTable;
pub use store::Store;
pub use terminal::layout::{Align, grid, labelled, paragraph};
pub use terminal::{SuiteRow, View, remarks, suite_table, table};
pub use verdict::sentence;
