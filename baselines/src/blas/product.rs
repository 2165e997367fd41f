//! Matrix products, handed to BLAS through ndarray.

use std::ops::Range;

use ndarray::linalg::{general_mat_mul, general_mat_vec_mul};
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};
use overtake_plan::{Matrix, Product, Stage};

use super::direct;
use super::memory::{Reads, Target};
use super::packed::Packed;
use super::part::Part;

pub(super) const PLANNED: &str = "the plan keeps every matrix inside its buffer";

/// A part holds whole batches, unless there is only one.
pub(super) fn run(
    (product, packed): (&Product, Option<&Packed>),
    stage: &Stage,
    part: &Part,
    reads: Reads<'_>,
    target: &mut Target<'_>,
) {
    let &Product { m, k, .. } = product;
    for first in part.rows.clone().step_by(m) {
        let (batch, top) = (first / m, first % m);
        let rows = top..top + m.min(part.rows.end - first);
        let left = view(&product.left, reads, batch, rows.clone(), 0..k);
        let (columns, cells) =
            (part.columns.clone(), cells(stage, first, rows.len(), &part.columns, target));
        match packed {
            Some(packed) => packed.multiply(left, columns, cells),
            None => multiply(left, view(&product.right, reads, batch, 0..k, columns), cells),
        }
    }
}

pub(super) fn view<'a>(
    matrix: &Matrix,
    reads: Reads<'a>,
    batch: usize,
    rows: Range<usize>,
    columns: Range<usize>,
) -> ArrayView2<'a, f32> {
    let &Matrix { buffer, row_stride, column_stride, .. } = matrix;
    let first =
        matrix.batch.row_start(batch) + rows.start * row_stride + columns.start * column_stride;
    let shape = (rows.len(), columns.len()).strides((row_stride, column_stride));
    ArrayView2::from_shape(shape, &reads.get(buffer)[first..]).expect(PLANNED)
}

/// Where a stage stores some rows of one batch.
pub(super) fn cells<'a>(
    stage: &Stage,
    first: usize,
    rows: usize,
    columns: &Range<usize>,
    target: &'a mut Target<'_>,
) -> ArrayViewMut2<'a, f32> {
    let start = stage.store.row_start(first);
    let apart = if rows > 1 { stage.store.row_start(first + 1) - start } else { columns.len() };
    target.matrix(start + columns.start, (rows, columns.len()), apart)
}

pub(super) fn multiply(a: ArrayView2<f32>, b: ArrayView2<f32>, mut c: ArrayViewMut2<f32>) {
    let (m, n) = c.dim();
    if direct::is_small(a, b) {
        direct::small(a, b, c);
    } else if direct::has_few_rows(a, b) {
        direct::few_rows(a, b, c);
    } else if m == 1 {
        // A general product would pack the whole matrix to use it once. Some releases of OpenBLAS
        // scale the old contents by zero here, which keeps a NaN, so they are cleared.
        c.fill(0.0);
        general_mat_vec_mul(1.0, &b.t(), &a.row(0), 1.0, &mut c.row_mut(0));
    } else if n == 1 {
        c.fill(0.0);
        general_mat_vec_mul(1.0, &a, &b.column(0), 1.0, &mut c.column_mut(0));
    } else {
        general_mat_mul(1.0, &a, &b, 0.0, &mut c);
    }
}

/// A small product on no session's data, which brings the vector units up to speed.
pub(super) fn exercise() {
    let (a, mut c) = ([[0.5f32; 64]; 64], [[0.0f32; 64]; 64]);
    multiply(ndarray::aview2(&a), ndarray::aview2(&a), ndarray::aview_mut2(&mut c));
    std::hint::black_box(c);
}
