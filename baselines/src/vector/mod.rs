//! The loops over contiguous numbers that `blas` and `ndarray` share. The evaluator uses none.

pub(crate) mod convert;
mod erf;
pub(crate) mod exponential;
pub(crate) mod math;
pub(crate) mod simd;
mod trigonometry;
pub(crate) mod unpack;
