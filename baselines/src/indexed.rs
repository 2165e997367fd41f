//! What `ndarray` and `blas` share for the operations whose ids choose rows or matrices.

use ndarray::{ArrayView2, ArrayViewMut2};
use overtake_array::ir::Combine;

use crate::vector::math::Real;

/// The rows that are multiplied by their matrix together. They stay in the second-level cache.
const BLOCK_ROWS: usize = 256;

const FITS: &str = "the room holds a block's rows and their products";

/// An id outside takes the nearest of `count`.
pub(crate) fn clamped(id: i64, count: usize) -> usize {
    id.clamp(0, count as i64 - 1) as usize
}

pub(crate) fn scatter_row<R: Real>(combine: Combine, row: &[R], cells: &mut [R]) {
    match combine {
        Combine::Add => cells.iter_mut().zip(row).for_each(|(cell, &x)| *cell += x),
        Combine::Replace => cells.copy_from_slice(row),
    }
}

/// A counting sort. Writes where each of the matrices' groups starts and where the last one ends, and
/// then the positions of the ids, group by group.
pub(crate) fn group(ids: &[i64], matrices: usize, groups: &mut [i64]) {
    let (starts, order) = groups.split_at_mut(matrices + 1);
    starts.fill(0);
    ids.iter().for_each(|&id| starts[clamped(id, matrices)] += 1);
    (0..matrices).for_each(|matrix| starts[matrix + 1] += starts[matrix]);
    // Each group is filled from its end, which leaves its start.
    for (at, &id) in ids.iter().enumerate().rev() {
        let start = &mut starts[clamped(id, matrices)];
        *start -= 1;
        order[*start as usize] = at as i64;
    }
}

/// Some rows that choose one matrix.
pub(crate) struct Block<'a> {
    pub matrix: usize,
    pub rows: &'a [i64],
}

/// The blocks among these `places` in the order that [`group`] wrote.
pub(crate) fn blocks(
    groups: &[i64],
    matrices: usize,
    places: std::ops::Range<usize>,
) -> impl Iterator<Item = Block<'_>> {
    let (starts, order) = groups.split_at(matrices + 1);
    (0..matrices).flat_map(move |matrix| {
        let within = |edge: i64| (edge as usize).clamp(places.start, places.end);
        let rows = &order[within(starts[matrix])..within(starts[matrix + 1])];
        rows.chunks(BLOCK_ROWS).map(move |rows| Block { matrix, rows })
    })
}

/// The cells that [`Block::multiply`] needs, where all the blocks have this many `rows`.
pub(crate) fn room(rows: usize, k: usize, n: usize) -> usize {
    rows.min(BLOCK_ROWS) * (k + n)
}

impl Block<'_> {
    /// Copies its rows side by side, multiplies them by `right`, and gives each result with its row.
    pub fn multiply<'l, 'r, R: Real>(
        &self,
        left_row: impl Fn(usize) -> &'l [R],
        right: ArrayView2<R>,
        room: &'r mut [R],
        multiply: fn(ArrayView2<R>, ArrayView2<R>, ArrayViewMut2<R>),
    ) -> impl Iterator<Item = (usize, &'r [R])> {
        let (k, n) = right.dim();
        let m = self.rows.len();
        let (left, products) = room[..m * (k + n)].split_at_mut(m * k);
        let rows = self.rows.iter().map(|&row| row as usize);
        for (cells, row) in left.chunks_mut(k).zip(rows.clone()) {
            cells.copy_from_slice(&left_row(row)[..k]);
        }
        let left = ArrayView2::from_shape((m, k), &*left).expect(FITS);
        multiply(left, right, ArrayViewMut2::from_shape((m, n), &mut *products).expect(FITS));
        rows.zip(products.chunks(n))
    }
}
