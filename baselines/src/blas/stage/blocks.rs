//! A product in blocks. Each is finished while it is in cache, and its rows may be read from anywhere
//! and stored anywhere. A convolution's windows are such rows.

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};
use overtake_plan::Product;

use super::finish::Finish;
use super::product::{self, view};
use super::workspace::Workspace;
use crate::blas::gemm::multiply;
use crate::blas::gemm::packed::Packed;
use crate::blas::gemm::runs::Runs;
use crate::blas::grid::PLANNED;
use crate::blas::grid::memory::Target;
use crate::blas::grid::part::Part;
use crate::vector::math::Real;

/// The largest block that meets packed weights. Its rows stay in the second-level cache.
const PACKED_ROWS: usize = 252;
const PACKED_COLUMNS: usize = 256;

/// So few weights stay in that cache too, so a block may be small enough for the first level.
const FEW_WEIGHTS: usize = 1 << 17;
const SMALL_CELLS: usize = 1 << 13;

/// A multiple of the rows that a packed product takes at once, and of those that a pass does.
const ROW_GRAIN: usize = 12;

/// A library packs the weights anew for each block, so a block's windows and results have this many cells.
const LIBRARY_CELLS: usize = 1 << 20;

/// Keeps gathered rows out of each other's sets of the cache.
const PADDING: usize = 16;

/// The rows and columns of the largest block of a part that has so many `columns`.
fn largest(product: &Product, columns: usize, is_packed: bool) -> (usize, usize) {
    let (rows, width) = match columns.min(PACKED_COLUMNS) {
        _ if !is_packed => (LIBRARY_CELLS / (product.k + columns), columns),
        width if product.k * columns <= FEW_WEIGHTS => {
            ((SMALL_CELLS / width).next_multiple_of(ROW_GRAIN).min(PACKED_ROWS), width)
        }
        width => (PACKED_ROWS, width),
    };
    (rows.clamp(1, product.m), width)
}

/// What the blocks of any part of a product may take.
pub(super) struct Room {
    pub results: usize,
    pub windows: usize,
    pub rows: usize,
}

pub(super) fn room(product: &Product, columns: usize, is_packed: bool) -> Room {
    let most = largest(product, 1, is_packed).0;
    let results = most * if is_packed { columns.min(PACKED_COLUMNS) } else { columns };
    let gathers = product.im2col.is_some() && !is_packed;
    Room {
        results: results.min(LIBRARY_CELLS.max(columns)),
        windows: if gathers { most * (product.k + PADDING) } else { 0 },
        rows: most,
    }
}

/// A part holds whole batches, unless there is only one.
pub(super) fn run<R: Real>(
    product: &Product,
    packed: Option<&Packed>,
    finish: Finish<'_>,
    part: &Part,
    target: &mut Target<'_>,
    workspace: &mut Workspace,
) {
    let &Product { m, k, .. } = product;
    let reads = finish.reads;
    let Workspace { expr, block, rows: windows, starts, .. } = workspace;
    let count = part.rows.len().min(m);
    let (most, width) = largest(product, part.columns.len(), packed.is_some());
    let height = count.div_ceil(count.div_ceil(most)).next_multiple_of(ROW_GRAIN).min(most);
    let mut top = part.rows.start;
    while top < part.rows.end {
        let batch = top / m;
        let rows = top..part.rows.end.min(top + height).min((batch + 1) * m);
        let within = top % m..top % m + rows.len();
        let starts = &mut starts[..rows.len()];
        place_rows(product, within.start, starts);
        for first in part.columns.clone().step_by(width) {
            let columns = first..part.columns.end.min(first + width);
            let shape = (rows.len(), columns.len());
            let results: &mut [R] = bytemuck::cast_slice_mut(block.bytes_mut());
            let results = &mut results[..shape.0 * shape.1];
            if let Some(packed) = packed {
                let cells = ArrayViewMut2::from_shape(shape, bytemuck::cast_slice_mut(results));
                let source = reads.get(product.left.buffer);
                let left = runs(product, source, batch, starts);
                packed.multiply(left, columns.clone(), cells.expect(PLANNED));
            } else {
                let cells = ArrayViewMut2::from_shape(shape, results).expect(PLANNED);
                let part = Part { rows: within.clone(), columns: columns.clone() };
                if product.im2col.is_some() {
                    let room: &mut [R] = bytemuck::cast_slice_mut(windows.bytes_mut());
                    let source = reads.get(product.left.buffer);
                    runs(product, source, batch, starts).gather(k, room, k + PADDING);
                    let shape = (rows.len(), k).strides((k + PADDING, 1));
                    let left = ArrayView2::from_shape(shape, &*room).expect(PLANNED);
                    multiply(left, view(&product.right, reads, batch, 0..k, part.columns), cells);
                } else {
                    product::block(product, reads, batch, part, cells, windows);
                }
            }
            finish.run::<R>(&Part { rows: rows.clone(), columns }, Some(results), target, expr);
        }
        top = rows.end;
    }
}

/// Fills `starts` for the rows from `top` on.
fn place_rows(product: &Product, top: usize, starts: &mut [usize]) {
    match &product.im2col {
        Some(im2col) => {
            let mut rows = im2col.rows.row_starts(top);
            starts.fill_with(|| rows.advance());
        }
        None => {
            let rows = starts.iter_mut().zip(top..);
            rows.for_each(|(start, row)| *start = row * product.left.row_stride);
        }
    }
}

fn runs<'a, R>(
    product: &'a Product,
    all: &'a [R],
    batch: usize,
    starts: &'a [usize],
) -> Runs<'a, R> {
    let im2col = product.im2col.as_ref();
    Runs {
        source: &all[product.left.batch.row_start(batch)..],
        starts,
        runs: im2col.map(|im2col| &im2col.runs),
        run: im2col.map_or(product.k, |im2col| im2col.run),
    }
}
