//! Products of matrices. Nothing here knows of threads or sessions.

pub(super) mod direct;
pub(super) mod mixed;
pub(super) mod packed;
pub(super) mod runs;

use ndarray::{ArrayView2, ArrayViewMut2};

use crate::library;
use crate::vector::math::Real;

/// By BLAS, unless a kernel of this engine is faster for the shape.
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
