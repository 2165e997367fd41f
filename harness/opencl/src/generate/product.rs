//! Chooses a product's mechanism from its shape and the device's facts.

use overtake_array::Precision;
use overtake_plan::{Head, Pooled, Product, Stage};

use super::expression::Writer;
use super::{Fitting, Mechanism, direct, long, matrix, numbers, tiled};
use crate::settings::Shape;

/// The columns of a group of inner products: the largest pool.
const SPAN: usize = 64;

/// A shorter inner product does not repay adding up its lanes.
const SHORTEST_DOT: usize = 32;

/// A stage's product. It has `n` columns, and the stage one for each `pool` of them.
#[derive(Clone, Copy)]
pub(super) struct Multiplication<'a> {
    pub product: &'a Product,
    pub n: usize,
    pub pool: usize,
}

impl<'a> Multiplication<'a> {
    pub fn of(stage: &'a Stage) -> Option<Self> {
        match &stage.head {
            Some(Head::Product(product)) => Some(Self { product, n: stage.columns, pool: 1 }),
            Some(Head::Pooled(Pooled { product, length, pool })) => {
                Some(Self { product, n: *length, pool: *pool })
            }
            _ => None,
        }
    }

    pub fn shape(&self) -> Shape {
        let Product { batches, m, k, .. } = *self.product;
        Shape { batches, m, k, n: self.n }
    }
}

pub(super) fn fit(
    stage: &Stage,
    whole: &Stage,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> Mechanism {
    let own = Multiplication::of(stage).expect("the stage is a product");
    let Multiplication { product, n, pool } = own;
    let whole = Multiplication::of(whole).unwrap_or(own);
    let along_k = product.right.row_stride == 1 && product.k >= SHORTEST_DOT && n >= SPAN / 4;
    let halves = writer.plan.precision == Precision::F16;
    let mut mechanism = match tiled::choose(whole, fitting) {
        _ if writer.is_chained() => direct::within_group(own, fitting, writer),
        _ if long::suits(whole, writer) => long::mechanism(own, fitting, writer),
        Some(_) if halves && let Some(edge) = matrix::edge(whole, fitting) => {
            matrix::mechanism(own, edge, writer)
        }
        Some(tile) => tiled::mechanism(own, tile, fitting, writer),
        None if pool > 1 || along_k => dots(own, whole.product.m, fitting, writer),
        None => direct::over_device(own, whole.shape(), fitting, writer),
    };
    mechanism.constants.extend(operands(product, writer));
    mechanism.constants.push(("POOL", pool.to_string()));
    // Indexes of every length then share a kernel.
    mechanism.constants.push(("N", if pool > 1 { writer.index(n) } else { n.to_string() }));
    if pool > 1 {
        mechanism.schedule += &format!(", pools of {pool}");
        mechanism.cells_per_group /= pool;
    }
    mechanism
}

pub(super) fn operands(product: &Product, writer: &Writer<'_>) -> [(&'static str, String); 11] {
    let Product { left, right, k, .. } = product;
    [
        ("K", k.to_string()),
        ("LEFT", writer.name(left.buffer)),
        ("LEFT_SPACE", writer.space(left.buffer).to_owned()),
        ("LEFT_START(batch)", format!("({})", writer.row_start(&left.batch, "batch"))),
        ("LEFT_DOWN", left.row_stride.to_string()),
        ("LEFT_ACROSS", left.column_stride.to_string()),
        ("RIGHT", writer.name(right.buffer)),
        ("RIGHT_SPACE", writer.space(right.buffer).to_owned()),
        ("RIGHT_START(batch)", format!("({})", writer.row_start(&right.batch, "batch"))),
        ("RIGHT_DOWN", right.row_stride.to_string()),
        ("RIGHT_ACROSS", right.column_stride.to_string()),
    ]
}

/// The uncut batch's product has `all_rows`.
fn dots(
    own: Multiplication<'_>,
    all_rows: usize,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> Mechanism {
    let p = own.product;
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
    let doubled = writer.plan.precision == Precision::F16 && lanes > 1 && rows == 1;
    let widest = if contiguous { fitting.vector_width() << usize::from(doubled) } else { 1 };
    let width = writer.alignment(&p.left, p.k, writer.alignment(&p.right, p.k, widest));
    // A single row waits for memory alone, so a card asks for more of it at once.
    let unroll = if rows == 1 && lanes > 1 { 8 } else { 2 };
    Mechanism {
        text: concat!(
            include_str!("../kernels/vector.cl"),
            "\n",
            include_str!("../kernels/product_dots.cl")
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
        groups: p.batches * p.m.div_ceil(rows) * own.n.div_ceil(SPAN),
        cells_per_group: rows * SPAN,
        shared: lanes * (rows * SPAN + 1),
    }
}
