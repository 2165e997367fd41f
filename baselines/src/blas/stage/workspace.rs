//! One thread's room for the values that a stage does not store.

use overtake_array::Array;

use crate::blas::elementwise::registers::Registers;

/// Room for the largest stages of some plans.
pub(crate) struct Workspace {
    pub expr: Registers,
    pub body: Registers,
    /// A reduction's results for one strip, or a block of scores.
    pub block: Array,
    /// The left side of a product that gathers windows, or whose right side has a format of its own.
    pub rows: Array,
}
