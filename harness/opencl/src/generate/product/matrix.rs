//! Fits the product of halves that runs on a matrix instruction.

use overtake_plan::Matrix;

use super::multiplication::Multiplication;
use crate::generate::expression::Writer;
use crate::generate::template::{Fitting, Template, numbers};
use overtake_device::Shape;

/// Four waves of 32.
const GROUP: usize = 128;

/// Two steps of both operands, as halves with their padding, in floats.
fn shared(edge: usize) -> usize {
    2 * edge * (32 + 8)
}

/// The side of a group's square of results: the larger, if it leaves no compute unit idle.
/// `None` without the
/// instruction, and where squares would be too empty or too few to gain from it.
pub(super) fn edge(whole: Multiplication<'_>, fitting: Fitting<'_>) -> Option<usize> {
    let facts = fitting.facts;
    let shape = whole.shape();
    let suits = |&(edge, units): &(usize, usize)| {
        4 * shared(edge) as u64 <= facts.local_bytes
            && shape.m.min(shape.n) >= edge - 48
            && groups(shape, edge) >= units
    };
    let (edge, _) =
        [(128, facts.compute_units), (64, facts.compute_units / 4)].into_iter().find(suits)?;
    (facts.matrix_instruction && facts.group_limit >= GROUP).then_some(edge)
}

fn groups(Shape { batches, m, n, .. }: Shape, edge: usize) -> usize {
    batches * m.div_ceil(edge) * n.div_ceil(edge)
}

pub(super) fn template(chunk: Multiplication<'_>, edge: usize, writer: &Writer<'_>) -> Template {
    let p = chunk.product;
    let aligned = |matrix: &Matrix, k_stride: usize, edge: usize| {
        usize::from(writer.alignment(matrix, if k_stride == 1 { p.k } else { edge }, 8) == 8)
    };
    Template {
        text: concat!(
            include_str!("../../kernels/matrix.cl"),
            "\n",
            include_str!("../../kernels/product_matrix.cl")
        ),
        schedule: format!("matrix instruction, {edge}×{edge}×32"),
        constants: numbers([
            ("EDGE", edge),
            ("LEFT_ALIGNED", aligned(&p.left, p.left.column_stride, p.m)),
            ("RIGHT_ALIGNED", aligned(&p.right, p.right.row_stride, chunk.n)),
        ]),
        size: p.m,
        group: GROUP,
        groups: groups(chunk.shape(), edge),
        cells_per_group: edge * edge,
        shared: shared(edge),
    }
}
