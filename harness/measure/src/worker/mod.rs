//! The parent's end of the worker protocol, which `docs/protocol.md` specifies.

mod account;
mod handle;
mod process;

pub(crate) use account::Account;
pub use handle::{ColdSetup, EngineKind, EngineSpec, WorkerHandle, identify};
pub use overtake_worker::protocol::{COLD_VARIABLE, THREADS_VARIABLE, poison};
