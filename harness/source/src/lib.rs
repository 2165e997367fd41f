//! Users' own programs as workloads. An error is one line for the user, with its file and place.
//!
//! Internal to Overtake: nothing here is a stable interface.
#![doc(hidden)]

mod dag;
mod declaration;
pub mod onnx;
#[cfg(test)]
mod testing;
pub mod xetal;

pub use declaration::{Declared, Input, Resident};

/// How records name a file. They hold no path.
fn file_name(path: &std::path::Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
