//! Fused elementwise expressions. Arithmetic on floats is compiled to a `pass`, and `evaluation` runs
//! any other expression a step at a time.

pub(super) mod evaluation;
mod lookup;
pub(super) mod pass;
pub(super) mod registers;
