//! The product of [`Bounded`] matrices. Its values are one product of plain matrices, and its squared
//! errors another. They are most of a check's work, so they go to the `matrixmultiply` crate, which
//! no engine uses.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, Zip, s};

use super::{Bounded, Rounding, square};
use crate::evaluator::product::Matrix;

/// The terms and the columns that are taken at a time, so that their copies stay in cache.
const DEPTH: usize = 256;
const WIDTH: usize = 256;

pub(super) fn multiply(
    rounding: &Rounding,
    left: ArrayView2<'_, Bounded>,
    right: &Matrix<'_, Bounded>,
    first_column: usize,
    mut product: ArrayViewMut2<'_, Bounded>,
) {
    let count = left.ncols();
    // A trial needs a sum's own error alone. Otherwise that can ride along with the inherited error.
    let own_share = if rounding.trial.is_some() { 0.0 } else { rounding.summing_share(count) };
    let blocks = product.axis_chunks_iter_mut(Axis(1), WIDTH);
    for (first, block) in (first_column..).step_by(WIDTH).zip(blocks) {
        let columns = first..first + block.ncols();
        let [mut values, mut errors, mut squares] = [(); 3].map(|()| Array2::zeros(block.dim()));
        for (start, a) in (0..).step_by(DEPTH).zip(left.axis_chunks_iter(Axis(1), DEPTH)) {
            let terms = start..start + a.ncols();
            let a_squared = || a.mapv(|x| square(x.value));
            let mut b = match right {
                Matrix::Stored(stored) => stored.block(terms, columns.clone()),
                Matrix::Wide(wide) => {
                    let b = wide.slice(s![terms, columns.clone()]);
                    add_product(&a_squared(), &b.mapv(|x| x.squared_error), &mut errors);
                    b.mapv(|x| x.value)
                }
            };
            add_product(&a.mapv(|x| x.value), &b, &mut values);
            b.mapv_inplace(square);
            let a_errors = a.mapv(|x| x.squared_error + own_share * square(x.value));
            add_product(&a_errors, &b, &mut errors);
            if rounding.trial.is_some() {
                add_product(&a_squared(), &b, &mut squares);
            }
        }
        Zip::from(block).and(&values).and(&errors).and(&squares).for_each(
            |cell, &value, &errors, &squares| {
                *cell = rounding.summed(value, errors, squares, count)
            },
        );
    }
}

#[allow(unsafe_code)]
fn add_product(a: &Array2<f64>, b: &Array2<f64>, sum: &mut Array2<f64>) {
    let (m, k) = a.dim();
    let n = b.ncols();
    assert!(b.nrows() == k && sum.dim() == (m, n));
    let [a_steps, b_steps, sum_steps] = [a, b, sum].map(|x| [x.strides()[0], x.strides()[1]]);
    // SAFETY: the pointers and strides are those of three separate arrays, whose shapes agree.
    unsafe {
        matrixmultiply::dgemm(
            m,
            k,
            n,
            1.0,
            a.as_ptr(),
            a_steps[0],
            a_steps[1],
            b.as_ptr(),
            b_steps[0],
            b_steps[1],
            1.0,
            sum.as_mut_ptr(),
            sum_steps[0],
            sum_steps[1],
        );
    }
}
