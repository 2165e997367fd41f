//! Makes a runtime one of Overtake's engines. Implement [`Engine`](overtake_array::Engine), call [`serve`]
//! from `main`, and name that program in `bench --engine-command`. `examples/runtime.rs` is a whole one.

#[doc(hidden)]
pub mod mapped;
mod nanos;
#[doc(hidden)]
pub mod protocol;
mod serve;

use std::path::PathBuf;

#[doc(hidden)]
pub use nanos::Nanos;
pub use serve::serve;

/// The X_eTaL file or ONNX model that is being measured, unless the workload is built in.
pub fn source_file() -> Option<PathBuf> {
    std::env::var_os(protocol::SOURCE_VARIABLE).map(PathBuf::from)
}

/// The function of that X_eTaL file, such as `u:l_ayer`, unless its top level is being measured.
pub fn function() -> Option<String> {
    std::env::var(protocol::FUNCTION_VARIABLE).ok()
}
