//! The operations whose ids choose rows or matrices. An id outside takes the nearest.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView1, ArrayViewD, Axis};
use overtake_array::ir::Combine;

use super::Held;
use super::product::matmul;
use super::real::{Arithmetic, Real};
use super::tensor::{CHECKED, Elements, Tensor, reshaped, shaped};

fn clamped(id: i64, count: usize) -> usize {
    id.clamp(0, count as i64 - 1) as usize
}

/// For each of `count` that some id chooses, the positions of those ids.
fn positions(ids: &Elements<i64>, count: usize) -> BTreeMap<usize, Vec<usize>> {
    let mut positions: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (at, &id) in ids.iter().enumerate() {
        positions.entry(clamped(id, count)).or_default().push(at);
    }
    positions
}

pub(super) fn gather<T: Copy>(
    table: ArrayViewD<'_, T>,
    ids: &Elements<i64>,
    shape: &[usize],
) -> Elements<T> {
    let count = table.shape()[0];
    let rows = ids.iter().flat_map(|&id| table.index_axis(Axis(0), clamped(id, count)));
    shaped(rows.copied(), shape)
}

pub(super) fn scatter<A: Arithmetic>(
    math: &A,
    combine: Combine,
    table: Elements<A::Real>,
    ids: &Elements<i64>,
    rows: Elements<A::Real>,
) -> Elements<A::Real> {
    let shape = table.shape().to_vec();
    let width = table.len() / shape[0];
    let mut table = reshaped(table, &[shape[0], width]);
    let rows = reshaped(rows, &[ids.len(), width]);
    let mut terms = Vec::new();
    for (id, positions) in positions(ids, shape[0]) {
        for (column, cell) in table.index_axis_mut(Axis(0), id).iter_mut().enumerate() {
            terms.clear();
            terms.push(*cell);
            terms.extend(positions.iter().map(|&at| rows[[at, column]]));
            *cell = match combine {
                Combine::Add => math.sum(ArrayView1::from(&terms)),
                Combine::Replace => terms[positions.len()],
            };
        }
    }
    reshaped(table, &shape)
}

/// A plain product for each matrix, of the rows that choose it.
pub(super) fn gather_matmul<A: Arithmetic>(
    math: &A,
    left: Elements<A::Real>,
    right: &Elements<A::Real>,
    ids: &Elements<i64>,
    shape: &[usize],
) -> Elements<A::Real> {
    let &[matrices, k, n] = right.shape() else { unreachable!("{CHECKED}") };
    let left = reshaped(left, &[ids.len(), k]);
    let mut products = Array2::from_elem((ids.len(), n), A::Real::exact(0.0));
    for (id, positions) in positions(ids, matrices) {
        let rows = left.select(Axis(0), &positions).into_shared();
        let matrix = Held::Wide(Tensor::Floats(right.clone().index_axis_move(Axis(0), id)));
        let product = matmul(math, &rows, matrix, &[positions.len(), n]).floats();
        for (&at, row) in positions.iter().zip(product.outer_iter()) {
            products.row_mut(at).assign(&row);
        }
    }
    reshaped(products.into_dyn().into_shared(), shape)
}
