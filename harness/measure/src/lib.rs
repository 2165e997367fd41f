//! Measuring: worker processes, fresh inputs, checked answers, rounds, the run record, and what
//! follows from a record. `docs/method.md` gives the reasons.
//!
//! Internal to Overtake: nothing here is a stable interface. The worker protocol and the record's
//! format are.
#![doc(hidden)]

pub mod analysis;
pub mod arrays;
pub mod check;
mod fresh;
pub mod host;
mod missing;
mod offer;
pub mod record;
pub mod run;
mod shared;
pub mod stream;
pub mod sweep;
mod timer;
pub mod worker;

pub use fresh::fingerprint;
pub use missing::{MissingCell, MissingKind, Refusal};
pub use offer::{Dropped, Offer};
pub use overtake_worker::Nanos;
pub use shared::SharedArrays;
pub use timer::calibrate;

/// Overtake's tuned CPU engine. The columns `speedup` and `verdict` are against it.
pub const BLAS: &str = "blas";

/// Overtake's library baseline.
pub const NDARRAY: &str = "ndarray";

/// Overtake's own engine for a device.
pub const OPENCL: &str = "opencl";

/// The engine that runs the reference.
pub const REFERENCE: &str = "evaluator";
