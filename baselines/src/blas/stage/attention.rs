//! Attention, a block of queries at a time, so that their scores stay in cache.

use ndarray::{ArrayView2, ArrayViewMut2};
use overtake_plan::{Attention, Stage};

use super::product::{self, view};
use super::workspace::Workspace;
use crate::blas::elementwise::evaluation::Evaluation;
use crate::blas::gemm::multiply;
use crate::blas::grid::PLANNED;
use crate::blas::grid::memory::{Reads, Target};
use crate::blas::grid::part::Part;
use crate::vector::math::Real;

/// A block takes several batches if they have no more than the first number of scores in all, and a part of
/// one that has more than the second.
const SMALL_BLOCK: usize = 1 << 11;
const LARGE_BLOCK: usize = 1 << 16;

fn block_rows(Attention { scores, keys, .. }: &Attention) -> usize {
    let batches = SMALL_BLOCK / (scores.m * keys);
    (batches * scores.m).max(scores.m.min(Attention::MANY_QUERIES.max(LARGE_BLOCK / keys)))
}

pub(super) fn block_cells(attention: &Attention) -> usize {
    block_rows(attention) * attention.keys
}

pub(super) fn run<R: Real>(
    attention: &Attention,
    stage: &Stage,
    part: &Part,
    reads: Reads<'_>,
    target: &mut Target<'_>,
    Workspace { body, block, .. }: &mut Workspace,
) {
    let Attention { scores, keys, values, .. } = attention;
    let m = scores.m;
    let k = scores.k;
    let keys = *keys;
    let step = block_rows(attention);
    let mut first = part.rows.start;
    while first < part.rows.end {
        let end = if step > m { first / m * m + step } else { (first / m + 1) * m };
        let rows = first..part.rows.end.min(end).min(first + step);
        let block = &mut bytemuck::cast_slice_mut::<u8, R>(block.bytes_mut())[..rows.len() * keys];
        // Each batch, its rows in the block, and where their scores are.
        let batches = (first / m..rows.end.div_ceil(m)).map(|batch| {
            let own = first.max(batch * m)..rows.end.min((batch + 1) * m);
            let cells = (own.start - first) * keys..(own.end - first) * keys;
            (batch, own.start - batch * m..own.end - batch * m, cells)
        });
        for (batch, own, cells) in batches.clone() {
            let cells = ArrayViewMut2::from_shape((own.len(), keys), &mut block[cells]);
            let queries = view(&scores.left, reads, batch, own, 0..k);
            let keys = view(&scores.right, reads, batch, 0..k, 0..keys);
            multiply(queries, keys, cells.expect(PLANNED));
        }
        let part = Part { rows: rows.clone(), columns: 0..keys };
        let mut weights = Evaluation::<R>::new(&attention.body, keys, part, reads, body);
        for strip in weights.strips() {
            let cells = &mut block[(strip.row - first) * keys..][..strip.len()];
            cells.copy_from_slice(weights.run(strip, bytemuck::cast_slice(cells)));
        }
        let columns = 0..stage.columns;
        for (batch, own, cells) in batches {
            multiply(
                ArrayView2::from_shape((own.len(), keys), &block[cells]).expect(PLANNED),
                view(values, reads, batch, 0..keys, columns.clone()),
                product::cells(stage, batch * m + own.start, own.len(), &columns, target),
            );
        }
        first = rows.end;
    }
}
