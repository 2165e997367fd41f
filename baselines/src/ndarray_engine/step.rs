//! What a call is made of. Each step reads some buffers and writes one.

use bytemuck::Pod;
use overtake_array::ir::{Binary, Combine, Reduction, Unary};
use overtake_array::{Array, DType};

use super::product::{GatheredProduct, Product};
use super::view::Blocks;
use crate::vector::convert::Narrow;

pub(super) struct Step {
    pub target: usize,
    pub work: Work,
}

/// A plain `usize` is a buffer that holds a row-major array from its start, as a target does. An
/// operand that is in the target's buffer is overwritten.
pub(super) enum Work {
    /// The first of the blocks is the target's, here and in the three that follow.
    Copy([Blocks; 2]),
    Unary(Unary, [Blocks; 2]),
    Binary(Binary, [Blocks; 3]),
    Select([Blocks; 4]),
    /// Between real numbers and integers, or halves.
    Convert {
        of: usize,
        elements: usize,
    },
    Product(Product),
    /// Sorts `count` ids by the matrix that they choose.
    Group {
        ids: usize,
        count: usize,
        matrices: usize,
    },
    GatheredProduct(GatheredProduct),
    /// Along the middle one of three axes.
    Reduce {
        function: Reduction,
        of: usize,
        shape: [usize; 3],
    },
    Gather {
        table: usize,
        rows: usize,
        width: usize,
        ids: usize,
        count: usize,
    },
    /// The target already holds the table, which has `table_rows`.
    Scatter {
        combine: Combine,
        table_rows: usize,
        width: usize,
        ids: usize,
        count: usize,
        rows: usize,
    },
    BestIds {
        scores: usize,
        rows: usize,
        length: usize,
        k: usize,
    },
    BestScores {
        scores: usize,
        rows: usize,
        length: usize,
        k: usize,
        ids: usize,
    },
}

impl Step {
    pub fn multiply_adds(&self) -> usize {
        match &self.work {
            Work::Product(product) => product.multiply_adds(),
            Work::GatheredProduct(product) => product.multiply_adds(),
            _ => 0,
        }
    }
}

/// A session's buffers, but for the one that a step is writing.
#[derive(Clone, Copy)]
pub(super) struct Sources<'a>(pub &'a [Option<Array>]);

impl<'a> Sources<'a> {
    /// `None` for the target.
    pub fn find<T: Pod>(self, buffer: usize) -> Option<&'a [T]> {
        self.0[buffer].as_ref().map(|array| bytemuck::cast_slice(array.bytes()))
    }

    pub fn get<T: Pod>(self, buffer: usize) -> &'a [T] {
        self.find(buffer).expect("only elementwise steps work in place")
    }

    pub fn narrow(self, buffer: usize) -> Narrow<'a> {
        let array = self.0[buffer].as_ref().expect("weights are never a target");
        Narrow { dtype: array.dtype(), bytes: array.bytes() }
    }

    pub fn dtype(self, buffer: usize) -> Option<DType> {
        self.0[buffer].as_ref().map(Array::dtype)
    }
}
