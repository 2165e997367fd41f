//! Matrix products: one call of the library for each matrix of the result.

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder, Zip};

use super::step::Sources;
use super::view::{Axis, INSIDE, View, position};
use crate::narrow_weights::{Columns, multiply_in_panels, panel_columns};
use crate::vector::math::Real;
use crate::{indexed, library};

/// ndarray keeps a product from BLAS if no size is above this, and then allocates.
const TINY: usize = 7;

pub(super) struct Product {
    pub left: Matrices,
    pub right: Matrices,
    /// Whether the right side is one matrix of narrow weights, with contiguous columns.
    pub is_in_panels: bool,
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

    pub fn room(&self) -> usize {
        let [m, k] = self.left.shape;
        if self.is_in_panels { panel_columns(m) * k } else { 0 }
    }

    pub fn run<R: Real>(&self, sources: Sources<'_>, target: &mut [R], room: &mut [R]) {
        let m = self.left.shape[0];
        let n = self.right.shape[1];
        if self.is_in_panels {
            let Matrices { buffer, offset, shape: [k, _], .. } = self.right;
            let right = Columns { all: sources.narrow(buffer), first: offset, apart: k };
            let cells = ArrayViewMut2::from_shape((m, n), &mut target[..m * n]).expect(INSIDE);
            return multiply_in_panels(self.left.get(sources, 0), right, cells, room);
        }
        let count = self.left.stack.iter().map(|axis| axis.length).product();
        for (nth, cells) in target.chunks_exact_mut(m * n).take(count).enumerate() {
            let [a, b] = [&self.left, &self.right].map(|side| side.get::<R>(sources, nth));
            multiply(a, b, ArrayViewMut2::from_shape((m, n), cells).expect(INSIDE));
        }
    }
}

/// Each of `rows` contiguous rows of `left`, times the matrix of `right` whose group it is in.
pub(super) struct GatheredProduct {
    pub left: View,
    pub right: Matrices,
    pub groups: usize,
    pub rows: usize,
}

impl GatheredProduct {
    fn matrices(&self) -> usize {
        self.right.stack.iter().map(|axis| axis.length).product()
    }

    /// Those of one call of the library, where the rows are shared evenly.
    pub fn multiply_adds(&self) -> usize {
        self.rows.div_ceil(self.matrices()) * self.right.shape[0] * self.right.shape[1]
    }

    pub fn room(&self) -> usize {
        indexed::room(self.rows, self.right.shape[0], self.right.shape[1])
    }

    pub fn run<R: Real>(&self, sources: Sources<'_>, target: &mut [R], room: &mut [R]) {
        let left = &sources.get::<R>(self.left.buffer)[self.left.offset..];
        let row_axes = &self.left.axes[..self.left.axes.len() - 1];
        let left_row = |row| &left[position(row_axes, row)..];
        for block in indexed::blocks(sources.get(self.groups), self.matrices(), 0..self.rows) {
            let right = self.right.get(sources, block.matrix);
            for (row, cells) in block.multiply(left_row, right, room, multiply) {
                target[row * cells.len()..][..cells.len()].copy_from_slice(cells);
            }
        }
    }
}

fn multiply<R: Real>(a: ArrayView2<R>, b: ArrayView2<R>, mut c: ArrayViewMut2<R>) {
    if a.nrows().max(a.ncols()).max(b.ncols()) > TINY {
        library::multiply(a, b, c);
    } else {
        Zip::indexed(&mut c).for_each(|(row, column), cell| {
            *cell = a.row(row).dot(&b.column(column));
        });
    }
}
