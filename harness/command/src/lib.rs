//! Plain programs as engines. A worker runs the program once for each call, with its arrays in files.
//!
//! Internal to Overtake: nothing here is a stable interface.
#![doc(hidden)]

mod engine;
mod process;
mod session;
mod template;
mod tools;

pub use engine::{Card, CommandEngine, Definition};
pub use template::Template;
pub use tools::Tool;

fn failure(problem: impl std::fmt::Display) -> overtake_array::EngineError {
    overtake_array::EngineError::Failed(problem.to_string())
}
