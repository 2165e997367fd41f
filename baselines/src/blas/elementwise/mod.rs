//! Fused elementwise expressions.

pub(super) mod evaluation;
mod lookup;
pub(super) mod registers;
