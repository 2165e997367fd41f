//! A stage's grid of cells: its buffers, a thread's part of it, and the strips of a part.

pub(super) mod memory;
pub(super) mod part;
pub(super) mod strip;

/// Why a view of a plan's matrix cannot fail.
pub(super) const PLANNED: &str = "the plan keeps every matrix inside its buffer";
