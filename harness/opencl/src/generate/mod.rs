//! Writes a stage's kernel: a template from `kernels/`, preceded by the constants and the
//! elementwise functions that specialise it.
//!
//! A stage's number of rows is an argument, so that batch sizes share a kernel.

mod attention;
mod chain;
mod expression;
mod functions;
mod indexed;
mod kernel;
mod matrix;
mod namespace;
mod placement;
mod product;
mod rows;
mod stage;
mod statement;
mod template;
mod wave;

pub(crate) use attention::longest_depth;
pub(crate) use chain::Chain;
pub(crate) use expression::Number;
pub(crate) use kernel::KERNEL_NAME;
pub use kernel::Kernel;
pub(crate) use product::{likely_tiles, shapes};
pub(crate) use template::Fitting;
pub(crate) use wave::Kernels;
