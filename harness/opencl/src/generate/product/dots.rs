//! Fits the product whose results are inner products of contiguous rows and columns.

use overtake_array::DType;

use super::multiplication::Multiplication;
use crate::generate::expression::Writer;
use crate::generate::template::{Fitting, Template, numbers};

/// The columns of a group of inner products: the largest pool.
const SPAN: usize = 64;

/// A shorter inner product does not repay adding up its lanes.
const SHORTEST_DOT: usize = 32;

pub(super) fn suits(Multiplication { product, n, pool, .. }: Multiplication<'_>) -> bool {
    pool > 1
        || product.im2col.is_none()
            && product.right.row_stride == 1
            && product.k >= SHORTEST_DOT
            && n >= SPAN / 4
}

/// The uncut batch's product has `all_rows`.
pub(super) fn template(
    chunk: Multiplication<'_>,
    all_rows: usize,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> Template {
    let p = chunk.product;
    let group = fitting.group();
    let (rows, lanes, teams) = match fitting.facts.local_bytes as usize {
        // Twelve vectors of sums leave room for the operands in sixteen registers.
        0 => (if all_rows < 3 { 1 } else { 3 }, 1, 1),
        bytes => {
            let lanes = group.min(if all_rows == 1 && p.k >= 8 * SHORTEST_DOT { 16 } else { 8 });
            let room = bytes >= 4 * SPAN * (lanes + 1) * size_of::<f32>();
            (if all_rows > 1 && room { 4 } else { 1 }, lanes, (group / lanes).min(SPAN / 4))
        }
    };
    let contiguous = (p.left.column_stride, p.right.row_stride) == (1, 1);
    // A card loads sixteen bytes at once, which is twice as many halves.
    let doubled = writer.plan.buffers[p.left.buffer].dtype == DType::Half && lanes > 1 && rows == 1;
    let widest = if contiguous { fitting.vector_width() << usize::from(doubled) } else { 1 };
    let width = writer.alignment(&p.left, p.k, writer.alignment(&p.right, p.k, widest));
    // A single row waits for memory alone, so a card asks for more of it at once.
    let unroll = if rows == 1 && lanes > 1 { 8 } else { 2 };
    Template {
        text: concat!(
            include_str!("../../kernels/vector.cl"),
            "\n",
            include_str!("../../kernels/product_dots.cl")
        ),
        schedule: format!("inner products, {rows}×4 an item, {lanes} × {width} along K"),
        constants: numbers([
            ("ROWS", rows),
            ("WIDTH", width),
            ("LANES", lanes),
            ("SPAN", SPAN),
            ("UNROLL", unroll),
        ]),
        size: p.m,
        group: lanes * teams,
        groups: p.batches * p.m.div_ceil(rows) * chunk.n.div_ceil(SPAN),
        cells_per_group: rows * SPAN,
        shared: lanes * (rows * SPAN + 1),
    }
}
