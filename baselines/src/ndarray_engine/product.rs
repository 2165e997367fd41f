//! Matrix products: one call of the library for each matrix of the result.

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder, Zip};

use super::step::Sources;
use super::view::{Axis, INSIDE, View, position};
use crate::library;
use crate::vector::math::Real;

/// ndarray keeps a product from BLAS if no size is above this, and then allocates.
const TINY: usize = 7;

pub(super) struct Product {
    pub left: Matrices,
    pub right: Matrices,
}

/// A stack of matrices that BLAS can read where they lie.
pub(super) struct Matrices {
    buffer: usize,
    offset: usize,
    stack: Vec<Axis>,
    shape: [usize; 2],
    strides: [usize; 2],
}

impl Matrices {
    /// `None` unless the last two axes are row-major or column-major.
    pub fn of(view: &View) -> Option<Self> {
        let (stack, &[rows, columns]) = view.axes.split_last_chunk()?;
        // The stride of an axis of length 1 means nothing, but BLAS checks it.
        let leading = |outer: Axis, inner: Axis| {
            let stride = if outer.length == 1 { inner.length } else { outer.stride };
            ((inner.length == 1 || inner.stride == 1) && stride >= inner.length).then_some(stride)
        };
        let row_major = leading(rows, columns).map(|stride| [stride, 1]);
        Some(Self {
            buffer: view.buffer,
            offset: view.offset,
            stack: stack.to_vec(),
            shape: [rows.length, columns.length],
            strides: row_major.or(leading(columns, rows).map(|stride| [1, stride]))?,
        })
    }

    fn get<'a, R: Real>(&self, sources: Sources<'a>, nth: usize) -> ArrayView2<'a, R> {
        let cells = &sources.get(self.buffer)[self.offset + position(&self.stack, nth)..];
        ArrayView2::from_shape(self.shape.strides(self.strides), cells).expect(INSIDE)
    }
}

impl Product {
    /// Those of one call of the library.
    pub fn multiply_adds(&self) -> usize {
        let [m, k] = self.left.shape;
        (m * k).saturating_mul(self.right.shape[1])
    }

    pub fn run<R: Real>(&self, sources: Sources<'_>, target: &mut [R]) {
        let [m, k] = self.left.shape;
        let n = self.right.shape[1];
        let count = self.left.stack.iter().map(|axis| axis.length).product();
        for (nth, cells) in target.chunks_exact_mut(m * n).take(count).enumerate() {
            let [a, b] = [&self.left, &self.right].map(|side| side.get::<R>(sources, nth));
            let mut c = ArrayViewMut2::from_shape((m, n), cells).expect(INSIDE);
            if m.max(k).max(n) > TINY {
                library::multiply(a, b, c);
            } else {
                Zip::indexed(&mut c).for_each(|(row, column), cell| {
                    *cell = a.row(row).dot(&b.column(column));
                });
            }
        }
    }
}
