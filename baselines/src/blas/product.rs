//! Matrix products, handed to BLAS through ndarray.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};
use overtake_array::Array;
use overtake_plan::{Matrix, Product, Stage};

use super::direct;
use super::im2col::each_block;
use super::memory::{Reads, Target};
use super::mixed::{self, Columns};
use super::packed::Packed;
use super::part::Part;
use super::registers::Workspace;
use crate::library;
use crate::vector::math::Real;

pub(super) const PLANNED: &str = "the plan keeps every matrix inside its buffer";

/// A part holds whole batches, unless there is only one.
pub(super) fn run<R: Real>(
    (product, packed): (&Product, Option<&Packed>),
    stage: &Stage,
    part: &Part,
    reads: Reads<'_>,
    target: &mut Target<'_>,
    workspace: &mut Workspace,
) {
    let &Product { m, k, .. } = product;
    for first in part.rows.clone().step_by(m) {
        let batch = first / m;
        let top = first % m;
        let rows = top..top + m.min(part.rows.end - first);
        let columns = part.columns.clone();
        let room = &mut workspace.rows;
        if let Some(packed) = packed {
            let cells = cells(stage, first, rows.len(), &columns, target);
            let multiply = |left: ArrayView2<f32>, start, cells: ArrayViewMut2<f32>| {
                packed.multiply(left, start, columns.clone(), cells)
            };
            match &product.im2col {
                Some(own) => {
                    each_block((product, own, true), (reads, room), (top, cells), multiply)
                }
                None => multiply(view(&product.left, reads, batch, rows, 0..k), 0, cells),
            }
            continue;
        }
        let cells = cells::<R>(stage, first, rows.len(), &columns, target);
        if let Some(own) = &product.im2col {
            let right = view(&product.right, reads, batch, 0..k, columns);
            each_block((product, own, false), (reads, room), (top, cells), |left, _, cells| {
                multiply(left, right, cells)
            });
        } else {
            block(product, reads, (batch, rows, columns), cells, room);
        }
    }
}

/// Some rows and columns of one batch's product.
pub(super) fn block<R: Real>(
    Product { k, left, right, .. }: &Product,
    reads: Reads<'_>,
    (batch, rows, columns): (usize, Range<usize>, Range<usize>),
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
    target.matrix(start + columns.start, (rows, columns.len()), apart)
}

pub(super) fn multiply<R: Real>(a: ArrayView2<R>, b: ArrayView2<R>, c: ArrayViewMut2<R>) {
    let sizes = [a.nrows(), a.ncols(), b.ncols()];
    if direct::is_small(sizes) {
        direct::small(a, b, c);
    } else if direct::has_few_rows(sizes, (a.strides()[1], b.strides()[0]) == (1, 1)) {
        direct::few_rows(a, b, c);
    } else {
        library::multiply(a, b, c);
    }
}

/// A small product on no session's data, which brings the vector units up to speed.
pub(super) fn exercise() {
    let a = [[0.5f32; 64]; 64];
    let mut c = [[0.0f32; 64]; 64];
    multiply(ndarray::aview2(&a), ndarray::aview2(&a), ndarray::aview_mut2(&mut c));
    std::hint::black_box(c);
}
