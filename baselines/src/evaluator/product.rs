//! The matrix product. It never uses `dot`, which would call the BLAS that is being judged.

use ndarray::parallel::prelude::*;
use ndarray::{Array2, ArrayView2, ArrayViewD, ArrayViewMut2, Axis, Ix2, s};

use super::Held;
use super::real::{Arithmetic, Real};
use super::stored::Stored;
use super::tensor::{CHECKED, Elements, Tensor};

/// The rows and columns of the product that one thread takes at a time.
const TILE: [usize; 2] = [512, 256];

/// The rows of a tile, where taller ones would leave threads idle.
const LOW_TILE: usize = 128;

/// Multiply-adds that are worth sharing among threads.
const THREADED_WORK: usize = 1 << 23;

/// The columns that [`in_order`] sums at a time.
const PANEL: usize = 32;

/// A product's right side.
pub enum Matrix<'a, R> {
    Stored(Stored<'a>),
    Wide(ArrayView2<'a, R>),
}

pub(super) fn matmul<A: Arithmetic>(
    math: &A,
    left: &Elements<A::Real>,
    right: Held<'_, A::Real>,
    shape: &[usize],
) -> Tensor<A::Real> {
    let k = left.shape()[left.ndim() - 1];
    let n = shape[shape.len() - 1];
    let left = left.to_shape((left.len() / k, k)).expect(CHECKED);
    let mut product = Array2::from_elem((left.nrows(), n), A::Real::exact(0.0));
    let wide;
    let rights: Vec<Matrix<'_, A::Real>> = match right {
        Held::Stored(stored) if stored.is_matrix() => vec![Matrix::Stored(stored)],
        other => {
            wide = other.wide().floats();
            matrices(wide.view()).into_iter().map(Matrix::Wide).collect()
        }
    };
    let m = left.nrows() / rights.len();
    let tiles = rights.len() * m.div_ceil(TILE[0]) * n.div_ceil(TILE[1]);
    let height = if tiles < rayon::current_num_threads() { LOW_TILE } else { TILE[0] };
    let one = |a: ArrayView2<'_, _>, b: &Matrix<'_, _>, mut c: ArrayViewMut2<'_, _>| {
        let bands = a.axis_chunks_iter(Axis(0), height).into_par_iter();
        bands.zip(c.axis_chunks_iter_mut(Axis(0), height)).for_each(|(a, mut c)| {
            let tiles = c.axis_chunks_iter_mut(Axis(1), TILE[1]).into_par_iter().enumerate();
            tiles.for_each(|(nth, c)| math.multiply(a, b, nth * TILE[1], c));
        });
    };
    let lefts = left.axis_chunks_iter(Axis(0), m);
    let products = product.axis_chunks_iter_mut(Axis(0), m);
    if math.is_threaded() && left.len().saturating_mul(n) >= THREADED_WORK {
        lefts.into_par_iter().zip(&rights).zip(products).for_each(|((a, b), c)| one(a, b, c));
    } else {
        lefts.zip(&rights).zip(products).for_each(|((a, b), c)| math.multiply(a, b, 0, c));
    }
    Tensor::Floats(product.into_shape_with_order(shape).expect(CHECKED).into())
}

fn matrices<T>(stack: ArrayViewD<'_, T>) -> Vec<ArrayView2<'_, T>> {
    if stack.ndim() == 2 {
        return vec![stack.into_dimensionality::<Ix2>().expect(CHECKED)];
    }
    stack.into_outer_iter().flat_map(matrices).collect()
}

/// Textbook sums, in order. Wider vectors and more threads give the same bits.
#[multiversion::multiversion(targets("x86_64+avx2"))]
pub(super) fn in_order<'a, 'b, 'c>(
    a: ArrayView2<'a, f64>,
    b: &Matrix<'b, f64>,
    first: usize,
    mut c: ArrayViewMut2<'c, f64>,
) {
    let mut panel = Array2::zeros((a.ncols(), PANEL));
    for (first, mut c) in (first..).step_by(PANEL).zip(c.axis_chunks_iter_mut(Axis(1), PANEL)) {
        // The zeros beyond the last column are summed and dropped.
        let (mut used, mut unused) = panel.view_mut().split_at(Axis(1), c.ncols());
        let columns = first..first + c.ncols();
        match b {
            Matrix::Stored(stored) => used.assign(&stored.block(0..a.ncols(), columns)),
            Matrix::Wide(wide) => used.assign(&wide.slice(s![.., columns])),
        }
        unused.fill(0.0);
        let rows = panel.as_slice().expect(CHECKED).as_chunks::<PANEL>().0;
        for (a_row, mut c_row) in a.rows().into_iter().zip(c.rows_mut()) {
            let mut sums = [0.0; PANEL];
            for (at, b_row) in rows.iter().enumerate() {
                let x = a_row[at];
                for (sum, y) in sums.iter_mut().zip(b_row) {
                    *sum += x * y;
                }
            }
            c_row.iter_mut().zip(sums).for_each(|(cell, sum)| *cell = sum);
        }
    }
}
