//! Both ends of the worker protocol, which `docs/protocol.md` specifies.

mod account;
mod handle;
pub(crate) mod mapped;
mod process;
pub(crate) mod protocol;
mod serve;

pub(crate) use account::Account;
pub use handle::{EngineSpec, WorkerHandle, identify};
pub use protocol::{COLD_VARIABLE, THREADS_VARIABLE, poison};
pub use serve::serve;
