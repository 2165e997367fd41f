//! Attention, a few batches at a time, so that their scores stay in cache.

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

/// Scores in a block, unless one batch has more.
const BLOCK: usize = 1 << 11;

pub(super) fn block_cells(attention: &Attention) -> usize {
    let batch = attention.scores.m * attention.keys;
    (BLOCK / batch).max(1) * batch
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
    let step = block_cells(attention) / keys;
    for first in part.rows.clone().step_by(step) {
        let rows = first..part.rows.end.min(first + step);
        let block = &mut bytemuck::cast_slice_mut::<u8, R>(block.bytes_mut())[..rows.len() * keys];
        for (batch, cells) in (first / m..).zip(block.chunks_mut(m * keys)) {
            let queries = view(&scores.left, reads, batch, 0..m, 0..k);
            let cells = ArrayViewMut2::from_shape((m, keys), cells).expect(PLANNED);
            multiply(queries, view(&scores.right, reads, batch, 0..k, 0..keys), cells);
        }
        let part = Part { rows, columns: 0..keys };
        let mut weights = Evaluation::<R>::new(&attention.body, keys, part, reads, body);
        for strip in weights.strips() {
            let cells = &mut block[(strip.row - first) * keys..][..strip.len()];
            cells.copy_from_slice(weights.run(strip, bytemuck::cast_slice(cells)));
        }
        let columns = 0..stage.columns;
        for (batch, cells) in (first / m..).zip(block.chunks(m * keys)) {
            multiply(
                ArrayView2::from_shape((m, keys), cells).expect(PLANNED),
                view(values, reads, batch, 0..keys, columns.clone()),
                product::cells(stage, batch * m, m, &columns, target),
            );
        }
    }
}
