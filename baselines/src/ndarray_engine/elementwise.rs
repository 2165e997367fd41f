//! Elementwise steps: `Zip` pairs the operands' rows, and a vector loop takes each row.

use ndarray::{ArrayView1, ArrayView4, ArrayViewMut1, ShapeBuilder, Zip};
use overtake_array::ir::{Binary, Unary};

use super::step::Sources;
use super::view::{Blocks, INSIDE};
use crate::vector::math::{self, Number, Operand};

/// A contiguous row of this many elements is worth a call of `memcpy`.
const LONG_ROW: usize = 16;

pub(super) fn copy<T: Number>([to, from]: &[Blocks; 2], sources: Sources<'_>, target: &mut [T]) {
    for nth in 0..to.count() {
        let from = from.get(sources.get(from.buffer), nth);
        let mut to = to.get_mut(target, nth);
        if from.dim().3 >= LONG_ROW && [from.strides()[3], to.strides()[3]] == [1, 1] {
            Zip::from(to.rows_mut())
                .and(from.rows())
                .for_each(|to, from| cells(to).copy_from_slice(from.to_slice().expect(INSIDE)));
        } else {
            to.assign(&from);
        }
    }
}

pub(super) fn unary<T: Number>(
    function: Unary,
    [out, a]: &[Blocks; 2],
    sources: Sources<'_>,
    target: &mut [T],
) {
    for nth in 0..out.count() {
        let mut out = out.get_mut(target, nth);
        let a = Rows::of(a, nth, sources, out.dim());
        Zip::from(out.rows_mut())
            .and(a.view.rows())
            .for_each(|out, x| T::unary(function, a.operand(x), cells(out)));
    }
}

pub(super) fn binary<T: Number>(
    function: Binary,
    [out, a, b]: &[Blocks; 3],
    sources: Sources<'_>,
    target: &mut [T],
) {
    for nth in 0..out.count() {
        let mut out = out.get_mut(target, nth);
        let [a, b] = [a, b].map(|blocks| Rows::of(blocks, nth, sources, out.dim()));
        Zip::from(out.rows_mut())
            .and(a.view.rows())
            .and(b.view.rows())
            .for_each(|out, x, y| T::binary(function, a.operand(x), b.operand(y), cells(out)));
    }
}

/// The mask's rows are contiguous.
pub(super) fn select<M: Number, T: Number>(
    [out, mask, a, b]: &[Blocks; 4],
    sources: Sources<'_>,
    target: &mut [T],
) {
    for nth in 0..out.count() {
        let mut out = out.get_mut(target, nth);
        let mask = mask.get::<M>(sources.get(mask.buffer), nth);
        let [a, b] = [a, b].map(|blocks| Rows::of(blocks, nth, sources, out.dim()));
        let rows = Zip::from(out.rows_mut()).and(mask.rows()).and(a.view.rows()).and(b.view.rows());
        rows.for_each(|out, mask, x, y| {
            math::select(mask.to_slice().expect(INSIDE), a.operand(x), b.operand(y), cells(out));
        });
    }
}

/// A block of an operand, whose rows are contiguous or hold one number each.
struct Rows<'a, T> {
    /// In place, it only has the shape.
    view: ArrayView4<'a, T>,
    is_in_place: bool,
}

impl<'a, T: Number> Rows<'a, T> {
    fn of(
        blocks: &Blocks,
        nth: usize,
        sources: Sources<'a>,
        shape: (usize, usize, usize, usize),
    ) -> Self {
        let Some(cells) = sources.find(blocks.buffer) else {
            let zero = &bytemuck::cast_slice(&[0u64])[..1];
            let view = ArrayView4::from_shape(shape.strides((0, 0, 0, 0)), zero).expect(INSIDE);
            return Self { view, is_in_place: true };
        };
        Self { view: blocks.get(cells, nth), is_in_place: false }
    }

    #[inline(always)]
    fn operand<'r>(&self, row: ArrayView1<'r, T>) -> Operand<'r, T> {
        match row.to_slice() {
            _ if self.is_in_place => Operand::InPlace,
            Some(cells) => Operand::Each(cells),
            None => Operand::Scalar(row[0]),
        }
    }
}

#[inline(always)]
fn cells<T>(row: ArrayViewMut1<'_, T>) -> &mut [T] {
    row.into_slice().expect("a target's rows are contiguous")
}
