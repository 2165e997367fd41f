//! Scatters, and products whose rows choose their matrices.

use overtake_plan::{Grouped, Grouping, Scatter, Stage};

use super::product::view;
use super::workspace::Workspace;
use crate::blas::elementwise::evaluation::Evaluation;
use crate::blas::gemm::multiply;
use crate::blas::grid::memory::{Reads, Target};
use crate::blas::grid::part::Part;
use crate::indexed;
use crate::vector::math::Real;

/// A part has all the rows, since any two may meet in the table.
pub(super) fn scatter<R: Real>(
    scatter: &Scatter,
    stage: &Stage,
    part: &Part,
    reads: Reads<'_>,
    target: &mut Target<'_>,
    workspace: &mut Workspace,
) {
    let ids = reads.get::<i64>(scatter.ids);
    let registers = &mut workspace.body;
    let mut body =
        Evaluation::<R>::new(&scatter.body, stage.columns, part.clone(), reads, registers);
    for strip in body.strips() {
        for (row, &id) in body.run::<R>(strip, &[]).chunks(strip.columns).zip(&ids[strip.row..]) {
            let first = indexed::clamped(id, scatter.table_rows) * stage.columns + strip.column;
            indexed::scatter_row(scatter.combine, row, target.cells(first, row.len()));
        }
    }
}

pub(super) fn group(grouping: &Grouping, stage: &Stage, reads: Reads<'_>, target: &mut Target<'_>) {
    let ids = &reads.get(grouping.ids)[..grouping.count];
    indexed::group(ids, grouping.matrices, target.cells(0, stage.columns));
}

/// A part's rows are places in the order of the groups, so a thread reads few of the matrices.
pub(super) fn multiply_groups<R: Real>(
    Grouped { product, groups }: &Grouped,
    stage: &Stage,
    part: &Part,
    reads: Reads<'_>,
    target: &mut Target<'_>,
    workspace: &mut Workspace,
) {
    let left = reads.get::<R>(product.left.buffer);
    let left_row = |row| &left[product.left.batch.row_start(row)..];
    let room = bytemuck::cast_slice_mut(workspace.rows.bytes_mut());
    for block in indexed::blocks(reads.get(*groups), product.batches, part.rows.clone()) {
        let right = view(&product.right, reads, block.matrix, 0..product.k, 0..stage.columns);
        for (row, cells) in block.multiply(left_row, right, room, multiply) {
            target.cells(stage.store.row_start(row), cells.len()).copy_from_slice(cells);
        }
    }
}
