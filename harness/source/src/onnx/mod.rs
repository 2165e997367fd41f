//! ONNX models. `docs/onnx.md` gives the operators.
//!
//! A model is lowered anew for each point. Its shapes are then plain numbers, and whatever rests on
//! no input is left to the reference evaluator, which computes it when it is first needed.

/// Leaves with a message, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

mod branches;
mod declared;
mod element;
mod emit;
mod file;
mod given;
mod graph;
mod guesses;
mod inputs;
mod known;
mod limits;
mod lookups;
mod lower;
mod model;
mod operators;
mod proto;
mod simplify;
mod sums;
mod tensor;
mod term;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use inputs::flag_name;
pub use model::Model;
use overtake_array::Precision;

/// The error is a clause for the user, to which each caller adds where it happened.
type Tried<T> = Result<T, String>;

/// What the command line says of a model.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The sizes that were typed for each dimension, by its [`flag_name`].
    pub dims: BTreeMap<String, String>,
    /// A file of inputs, which decides the other dimensions.
    pub rows: Option<PathBuf>,
    /// By default, each part has its own.
    pub precision: Option<Precision>,
    /// Where generated reals lie, each as `LOW..HIGH` or `NAME=LOW..HIGH`.
    pub ranges: Vec<String>,
    /// Whether a cache goes in and comes back with each call, as any other array does.
    pub returns_cache: bool,
    /// Whether integers are i64 in every input and output, as an engine of protocol 1 may require.
    pub widens_integers: bool,
}
