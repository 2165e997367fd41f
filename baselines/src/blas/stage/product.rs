//! A stage's matrix product: finds its operands and its cells, and hands them to a kernel.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};
use overtake_array::Array;
use overtake_plan::{Matrix, Product, Stage};

use crate::blas::gemm::mixed;
use crate::blas::gemm::multiply;
use crate::blas::grid::PLANNED;
use crate::blas::grid::memory::{Reads, Target};
use crate::blas::grid::part::Part;
use crate::narrow_weights::Columns;
use crate::vector::math::Real;

/// Whether the product can go straight to the target, and be finished there.
pub(super) fn is_plain(product: &Product, stage: &Stage) -> bool {
    let store = &stage.store;
    let is_even = store.line(0).extent.is_multiple_of(product.m) || store.row_axes.len() < 2;
    product.im2col.is_none()
        && (store.is_dense(stage.columns) || is_even && stage.expr.is_identity())
}

/// A part holds whole batches, unless there is only one.
pub(super) fn run<R: Real>(
    product: &Product,
    stage: &Stage,
    part: &Part,
    reads: Reads<'_>,
    target: &mut Target<'_>,
    room: &mut Array,
) {
    let m = product.m;
    for first in part.rows.clone().step_by(m) {
        let top = first % m;
        let rows = top..top + m.min(part.rows.end - first);
        let columns = part.columns.clone();
        let cells = cells::<R>(stage, first, rows.len(), &columns, target);
        block(product, reads, first / m, Part { rows, columns }, cells, room);
    }
}

/// Some rows and columns of one batch's product.
pub(super) fn block<R: Real>(
    Product { k, left, right, .. }: &Product,
    reads: Reads<'_>,
    batch: usize,
    Part { rows, columns }: Part,
    cells: ArrayViewMut2<R>,
    room: &mut Array,
) {
    let left = view(left, reads, batch, rows, 0..*k);
    let Some(all) = reads.narrow(right.buffer) else {
        return multiply(left, view(right, reads, batch, 0..*k, columns), cells);
    };
    let apart = right.column_stride;
    let right = Columns { all, first: right.batch.offset + columns.start * apart, apart };
    mixed::multiply(left, right, cells, bytemuck::cast_slice_mut(room.bytes_mut()));
}

pub(super) fn view<'a, R: Real>(
    matrix: &Matrix,
    reads: Reads<'a>,
    batch: usize,
    rows: Range<usize>,
    columns: Range<usize>,
) -> ArrayView2<'a, R> {
    let &Matrix { buffer, row_stride, column_stride, .. } = matrix;
    let first =
        matrix.batch.row_start(batch) + rows.start * row_stride + columns.start * column_stride;
    let shape = (rows.len(), columns.len()).strides((row_stride, column_stride));
    ArrayView2::from_shape(shape, &reads.get(buffer)[first..]).expect(PLANNED)
}

/// Where a stage stores some rows of one batch.
pub(super) fn cells<'a, R: Real>(
    stage: &Stage,
    first: usize,
    rows: usize,
    columns: &Range<usize>,
    target: &'a mut Target<'_>,
) -> ArrayViewMut2<'a, R> {
    let start = stage.store.row_start(first);
    let apart = if rows > 1 { stage.store.row_start(first + 1) - start } else { columns.len() };
    target.matrix(start + columns.start, rows, columns.len(), apart)
}
