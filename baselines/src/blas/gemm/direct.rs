//! The products for which BLAS would spend longer packing its operands than multiplying them.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use overtake_plan::Product;

use crate::blas::grid::PLANNED;
use crate::vector::math::{LANES, Real, across_lanes, vectorised};
use crate::vector::simd::prefetch;

/// Multiply-adds in a small product, and its longest sums. That covers every product which ndarray
/// would keep from BLAS, and allocate for.
const SMALL: usize = 1 << 12;
const SMALL_DEPTH: usize = 16;

const FEW_ROWS: usize = Product::FEW_ROWS;

/// The rows that take a column together.
const ROWS: usize = 4;

/// How many columns ahead memory is asked for, so that it arrives during the arithmetic.
const AHEAD: usize = 4;

pub(crate) fn is_small([m, k, n]: [usize; 3]) -> bool {
    k <= SMALL_DEPTH && m * k * n <= SMALL
}

/// A few rows against many long columns, as in a search, where both are contiguous along K. Only on
/// x86: other CPUs may have a matrix unit, which their library alone can reach.
pub(crate) fn has_few_rows([m, k, n]: [usize; 3], is_contiguous: bool) -> bool {
    cfg!(target_arch = "x86_64")
        && (2..=FEW_ROWS).contains(&m)
        && is_contiguous
        && k >= 8 * LANES
        && n >= 256
}

vectorised! {
    pub(crate) fn small<R: Real>(a: ArrayView2<R>, b: ArrayView2<R>, mut c: ArrayViewMut2<R>) {
        let (m, k) = a.dim();
        let n = b.ncols();
        let mut panel = [[R::zero(); LANES]; SMALL_DEPTH];
        for first in (0..n).step_by(LANES) {
            let width = LANES.min(n - first);
            for (at, lanes) in panel[..k].iter_mut().enumerate() {
                (0..width).for_each(|lane| lanes[lane] = b[(at, first + lane)]);
            }
            for row in 0..m {
                let mut sums = [R::zero(); LANES];
                for (at, lanes) in panel[..k].iter().enumerate() {
                    let x = a[(row, at)];
                    sums = std::array::from_fn(|lane| sums[lane] + x * lanes[lane]);
                }
                let cells = &mut c.row_mut(row).into_slice().expect(PLANNED)[first..];
                match cells.first_chunk_mut() {
                    Some(whole) => *whole = sums,
                    None => cells.iter_mut().zip(sums).for_each(|(cell, sum)| *cell = sum),
                }
            }
        }
    }

    pub(crate) fn few_rows<R: Real>(a: ArrayView2<R>, b: ArrayView2<R>, mut c: ArrayViewMut2<R>) {
        let m = a.nrows();
        // Past the last row, it is taken again.
        let rows: [&[R]; FEW_ROWS] = std::array::from_fn(|row| {
            a.index_axis_move(Axis(0), row.min(m - 1)).to_slice().expect(PLANNED)
        });
        for (at, column) in b.columns().into_iter().enumerate() {
            let (vectors, rest) = column.to_slice().expect(PLANNED).as_chunks::<LANES>();
            let ahead = b.as_ptr().wrapping_offset((at + AHEAD) as isize * b.strides()[1]);
            let lines = (0..size_of_val(vectors)).step_by(64);
            lines.for_each(|line| prefetch(ahead.wrapping_byte_add(line)));
            for (top, rows) in (0..m).step_by(ROWS).zip(rows.as_chunks::<ROWS>().0) {
                let lefts = rows.map(|row| &row.as_chunks::<LANES>().0[..vectors.len()]);
                let mut sums = [[R::zero(); LANES]; ROWS];
                for (step, y) in vectors.iter().enumerate() {
                    for (sum, lefts) in sums.iter_mut().zip(lefts) {
                        *sum = std::array::from_fn(|lane| sum[lane] + lefts[step][lane] * y[lane]);
                    }
                }
                // Kept opaque, or the compiler vectorises across the rows and not along them.
                let sums = std::hint::black_box(sums);
                for row in 0..ROWS.min(m - top) {
                    let tail = rows[row][vectors.len() * LANES..].iter().zip(rest);
                    let total = across_lanes(sums[row], |x, y| x + y);
                    c[(top + row, at)] = tail.fold(total, |sum, (&x, &y)| sum + x * y);
                }
            }
        }
    }
}
