//! The matrix product: textbook sums, in order, and not `dot`, which would call the BLAS that is
//! being judged. Wider vectors and more threads give the same bits, and shorten every run.

use ndarray::{Array2, ArrayView2, ArrayViewD, ArrayViewMut2, Axis, Ix2};

use super::Held;
use super::tensor::{CHECKED, Elements, Tensor};

/// The columns that are widened and summed at a time.
const PANEL: usize = 32;

/// Multiply-adds that are worth starting a thread for.
const THREAD_WORK: usize = 1 << 22;

/// Fills a panel with a right side's columns, from this one on.
type Columns<'a> = Box<dyn Fn(usize, ArrayViewMut2<'_, f64>) + Sync + 'a>;

pub(super) fn matmul(
    left: &Elements<f64>,
    right: Held<'_>,
    shape: &[usize],
    round: &(impl Fn(f64) -> f64 + Sync),
    threads: usize,
) -> Tensor {
    let (k, n) = (left.shape()[left.ndim() - 1], shape[shape.len() - 1]);
    let left = left.to_shape((left.len() / k, k)).expect(CHECKED);
    let mut product = Array2::zeros((left.nrows(), n));
    let wide;
    let rights: Vec<Columns<'_>> = match right {
        Held::Stored(stored) if stored.is_matrix() => {
            vec![Box::new(move |first, panel| stored.copy_columns(first, panel))]
        }
        other => {
            wide = other.wide().floats();
            let each = matrices(wide.view()).into_iter().map(|matrix| -> Columns<'_> {
                Box::new(move |first, mut panel| {
                    let columns = first..first + panel.ncols();
                    panel.assign(&matrix.slice_axis(Axis(1), columns.into()));
                })
            });
            each.collect()
        }
    };
    let m = left.nrows() / rights.len();
    let pairs = left.axis_chunks_iter(Axis(0), m).zip(&rights);
    for ((a, b), mut c) in pairs.zip(product.axis_chunks_iter_mut(Axis(0), m)) {
        let threads = threads.min((m * k).saturating_mul(n) / THREAD_WORK);
        if threads <= 1 {
            multiply(a, (b, 0), c, round);
            continue;
        }
        let share = n.div_ceil(threads).next_multiple_of(PANEL);
        let shares = (0..).step_by(share).zip(c.axis_chunks_iter_mut(Axis(1), share));
        std::thread::scope(|scope| {
            shares
                .for_each(|(first, c)| _ = scope.spawn(move || multiply(a, (b, first), c, round)));
        });
    }
    Tensor::Floats(product.into_shape_with_order(shape).expect(CHECKED).into())
}

fn matrices<T>(stack: ArrayViewD<'_, T>) -> Vec<ArrayView2<'_, T>> {
    if stack.ndim() == 2 {
        return vec![stack.into_dimensionality::<Ix2>().expect(CHECKED)];
    }
    stack.into_outer_iter().flat_map(matrices).collect()
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn multiply<R: Fn(f64) -> f64>(
    a: ArrayView2<'_, f64>,
    (b, first): (&Columns<'_>, usize),
    mut c: ArrayViewMut2<'_, f64>,
    round: &R,
) {
    let mut panel = Array2::zeros((a.ncols(), PANEL));
    for (first, mut c) in (first..).step_by(PANEL).zip(c.axis_chunks_iter_mut(Axis(1), PANEL)) {
        // The zeros beyond the last column are summed and dropped.
        let (used, mut unused) = panel.view_mut().split_at(Axis(1), c.ncols());
        b(first, used);
        unused.fill(0.0);
        let rows = panel.as_slice().expect(CHECKED).as_chunks::<PANEL>().0;
        for (a_row, mut c_row) in a.rows().into_iter().zip(c.rows_mut()) {
            let mut sums = [0.0; PANEL];
            for (at, b_row) in rows.iter().enumerate() {
                let x = a_row[at];
                for (sum, y) in sums.iter_mut().zip(b_row) {
                    *sum = round(*sum + x * y);
                }
            }
            c_row.iter_mut().zip(sums).for_each(|(cell, sum)| *cell = sum);
        }
    }
}
