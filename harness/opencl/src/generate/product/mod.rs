//! Chooses a product's template from its shape and the device's facts.

mod direct;
mod dots;
mod long;
mod matrix;
mod multiplication;
mod tiled;

use multiplication::Multiplication;
use overtake_plan::{Im2col, Product, Stage};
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
    let halves = writer.plan.multiplies_halves(stage) == Some(true);
    let mut template = match tiled::choose(whole, fitting) {
        _ if writer.is_chained() => direct::within_group(chunk, fitting, writer),
        Some(tile) if groups.is_some() => tiled::template(chunk, tile, fitting, writer),
        None if groups.is_some() => direct::over_device(chunk, whole.shape(), fitting, writer),
        _ if long::suits(whole, fitting, writer) => {
            long::template(chunk, whole.product.m, fitting, writer)
        }
        _ if halves && let Some(tile) = matrix::choose(whole, fitting.facts) => {
            matrix::template(chunk, tile, fitting.facts, writer)
        }
        Some(tile) => tiled::template(chunk, tile, fitting, writer),
        None if dots::suits(chunk) => dots::template(chunk, whole.product.m, fitting, writer),
        None => direct::over_device(chunk, whole.shape(), fitting, writer),
    };
    template.constants.extend(operands(product, writer));
    template.constants.extend(left_side(product, writer));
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

/// Where a row of the left side starts within its batch, and where a number lies within its row.
fn left_side(product: &Product, writer: &Writer<'_>) -> [(&'static str, String); 3] {
    let (line, at) = match &product.im2col {
        None => ("(row) * LEFT_DOWN".to_owned(), None),
        Some(Im2col { rows, runs, run }) => {
            let start = writer.row_start(runs, &format!("(k) / {run}"));
            (
                writer.row_start(rows, "(row)"),
                (*run < product.k).then(|| format!("{start} + (k) % {run}")),
            )
        }
    };
    [
        ("HAS_RUNS", usize::from(at.is_some()).to_string()),
        ("LEFT_LINE(row)", format!("({line})")),
        ("LEFT_AT(k)", format!("({})", at.as_deref().unwrap_or("(k) * LEFT_ACROSS"))),
    ]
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
