//! Products whose left side is gathered from runs, a block at a time, so that it stays in cache.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, Axis, ShapeBuilder};
use overtake_array::Array;
use overtake_plan::{Im2col, Product};

use super::memory::Reads;
use super::packed::DEPTH;
use super::product::PLANNED;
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

/// The cells that [`each_block`] needs.
pub(super) fn room(product: &Product) -> usize {
    let cells = |(rows, depth)| rows * (depth + PADDING);
    cells(block(product, true)).max(cells(block(product, false)))
}

/// Hands `multiply` each block of the rows from `top` on, the place along K where it starts, and its
/// rows of `cells`.
pub(super) fn each_block<R: Real>(
    (product, im2col, is_packed): (&Product, &Im2col, bool),
    (reads, room): (Reads<'_>, &mut Array),
    (top, mut cells): (usize, ArrayViewMut2<R>),
    multiply: impl Fn(ArrayView2<R>, usize, ArrayViewMut2<R>),
) {
    let k = product.k;
    let source = reads.get::<R>(product.left.buffer);
    let room: &mut [R] = bytemuck::cast_slice_mut(room.bytes_mut());
    let rows = cells.nrows();
    let (most, depth) = block(product, is_packed);
    let height = rows.div_ceil(rows.div_ceil(most)).next_multiple_of(ROW_GRAIN).min(most);
    for (mut cells, top) in cells.axis_chunks_iter_mut(Axis(0), height).zip((top..).step_by(height))
    {
        for first in (0..k).step_by(depth) {
            let high = cells.nrows();
            let along = first..k.min(first + depth);
            let shape = (high, along.len());
            let pitch = along.len() + PADDING;
            gather(source, (im2col, k), top, along, &mut room[..high * pitch]);
            let left = ArrayView2::from_shape(shape.strides((pitch, 1)), &*room).expect(PLANNED);
            multiply(left, first, cells.view_mut());
        }
    }
}

/// Fills `block` with these columns of the rows from `top` on.
fn gather<R: Copy>(
    source: &[R],
    (Im2col { access, run }, k): (&Im2col, usize),
    top: usize,
    along: Range<usize>,
    block: &mut [R],
) {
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
