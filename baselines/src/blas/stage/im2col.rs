//! Products whose left side is gathered from runs, a block at a time, so that it stays in cache.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, Axis, ShapeBuilder};
use overtake_array::Array;
use overtake_plan::{Im2col, Product};

use crate::blas::gemm::packed::DEPTH;
use crate::blas::grid::PLANNED;
use crate::blas::grid::memory::Reads;
use crate::vector::math::Real;

/// Rows of a block that meets packed weights.
const PACKED_ROWS: usize = 144;

/// The rows that a packed product takes at once.
const ROW_GRAIN: usize = 6;

/// A library packs the weights anew for each block, so its blocks have all of K, and this many cells.
const LIBRARY_CELLS: usize = 1 << 20;

/// Keeps a block's rows out of each other's sets of the cache.
const PADDING: usize = 16;

/// The rows and columns of the largest block.
fn block(product: &Product, is_packed: bool) -> (usize, usize) {
    let &Product { m, k, .. } = product;
    if is_packed {
        (m.min(PACKED_ROWS), k.min(DEPTH))
    } else {
        ((LIBRARY_CELLS / k).clamp(1, m), k)
    }
}

/// The cells that [`Windows::each_block`] needs.
pub(super) fn room(product: &Product) -> usize {
    let cells = |(rows, depth)| rows * (depth + PADDING);
    cells(block(product, true)).max(cells(block(product, false)))
}

/// The left side of a product that gathers it.
pub(super) struct Windows<'a> {
    pub product: &'a Product,
    pub im2col: &'a Im2col,
    /// Whether they meet packed weights.
    pub is_packed: bool,
}

impl Windows<'_> {
    /// Hands `multiply` each block of the rows from `top` on, the place along K where it starts, and its
    /// rows of `cells`.
    pub fn each_block<R: Real>(
        &self,
        reads: Reads<'_>,
        room: &mut Array,
        top: usize,
        mut cells: ArrayViewMut2<R>,
        multiply: impl Fn(ArrayView2<R>, usize, ArrayViewMut2<R>),
    ) {
        let &Self { product, is_packed, .. } = self;
        let k = product.k;
        let source = reads.get::<R>(product.left.buffer);
        let room: &mut [R] = bytemuck::cast_slice_mut(room.bytes_mut());
        let rows = cells.nrows();
        let (most, depth) = block(product, is_packed);
        let height = rows.div_ceil(rows.div_ceil(most)).next_multiple_of(ROW_GRAIN).min(most);
        for (mut cells, top) in
            cells.axis_chunks_iter_mut(Axis(0), height).zip((top..).step_by(height))
        {
            for first in (0..k).step_by(depth) {
                let high = cells.nrows();
                let along = first..k.min(first + depth);
                let shape = (high, along.len());
                let pitch = along.len() + PADDING;
                self.gather(source, top, along, &mut room[..high * pitch]);
                let left =
                    ArrayView2::from_shape(shape.strides((pitch, 1)), &*room).expect(PLANNED);
                multiply(left, first, cells.view_mut());
            }
        }
    }

    /// Fills `block` with these columns of the rows from `top` on.
    fn gather<R: Copy>(&self, source: &[R], top: usize, along: Range<usize>, block: &mut [R]) {
        let Im2col { access, run } = self.im2col;
        let k = self.product.k;
        let runs = k / run;
        let mut starts = access.row_starts(top * runs);
        for row in block.chunks_mut(along.len() + PADDING) {
            for first in (0..k).step_by(*run) {
                let start = starts.advance();
                let from = first.max(along.start);
                let to = along.end.min(first + run);
                if from < to {
                    row[from - along.start..to - along.start]
                        .copy_from_slice(&source[start + from - first..start + to - first]);
                }
            }
        }
    }
}
