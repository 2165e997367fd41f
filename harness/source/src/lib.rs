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

pub use declaration::{Declared, Input, Resident, Typed};

/// How records name a file. They hold no path.
fn file_name(path: &std::path::Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The name and the value of `NAME=VALUE`, or no name. The `=` of a range such as `1..=8` ends none.
pub fn split_named(text: &str) -> (Option<&str>, &str) {
    match text.match_indices('=').rfind(|(at, _)| !text[..*at].ends_with("..")) {
        Some((at, _)) => (Some(&text[..at]), &text[at + 1..]),
        None => (None, text),
    }
}
