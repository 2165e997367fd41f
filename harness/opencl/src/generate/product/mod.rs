//! Chooses a product's template from its shape and the device's facts.

mod direct;
mod dots;
mod long;
mod matrix;
mod multiplication;
mod tiled;

use multiplication::Multiplication;
use overtake_array::Precision;
use overtake_plan::{Product, Stage};
pub(crate) use tiled::{likely_tiles, shapes};

use super::expression::Writer;
use super::template::{Fitting, Template, numbers};

pub(super) fn fit(
    stage: &Stage,
    whole: &Stage,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> Template {
    let chunk = Multiplication::of(stage).expect("the stage is a product");
    let Multiplication { product, n, pool, groups } = chunk;
    let whole = Multiplication::of(whole).unwrap_or(chunk);
    let halves = writer.plan.precision == Precision::F16;
    let mut template = match tiled::choose(whole, fitting) {
        _ if writer.is_chained() => direct::within_group(chunk, fitting, writer),
        Some(tile) if groups.is_some() => tiled::template(chunk, tile, fitting, writer),
        None if groups.is_some() => direct::over_device(chunk, whole.shape(), fitting, writer),
        _ if long::suits(whole, writer) => long::template(chunk, fitting, writer),
        Some(_) if halves && let Some(edge) = matrix::edge(whole, fitting) => {
            matrix::template(chunk, edge, writer)
        }
        Some(tile) => tiled::template(chunk, tile, fitting, writer),
        None if dots::suits(chunk) => dots::template(chunk, whole.product.m, fitting, writer),
        None => direct::over_device(chunk, whole.shape(), fitting, writer),
    };
    template.constants.extend(operands(product, writer));
    template.constants.push(("POOL", pool.to_string()));
    // Indexes of every length then share a kernel.
    template.constants.push(("N", if pool > 1 { writer.index(n) } else { n.to_string() }));
    if let Some(groups) = groups {
        template.schedule += ", by groups of rows";
        template.constants.push(("GROUPS", writer.name(groups)));
        let first_step = product.batches.next_power_of_two() / 2;
        let may_leave = template.may_be_skipped(fitting.facts);
        template.constants.extend(numbers([
            ("MATRICES", product.batches),
            ("FIRST_STEP", first_step),
            ("MAY_LEAVE", may_leave.into()),
        ]));
    }
    if pool > 1 {
        template.schedule += &format!(", pools of {pool}");
        template.cells_per_group /= pool;
    }
    template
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
