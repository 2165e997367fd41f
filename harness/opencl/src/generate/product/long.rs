//! Fits the product of a few long rows by contiguous columns in any format, which is bound by memory.

use overtake_array::{DType, Precision};
use overtake_plan::Product;

use super::multiplication::Multiplication;
use crate::generate::expression::Writer;
use crate::generate::template::{Fitting, Template, floor_power_of_two, numbers};

/// From this length on, a few rows' inner products are worth a whole group.
const LONG_ROW: usize = 1024;

/// An item loads sixteen bytes at a time, or as many as hold this many weights. With more, the
/// numbers of the row that neighbouring items need lie far apart.
const LONGEST_RUN: usize = 16;

/// A run of a format of blocks.
const BLOCK_RUN: usize = 32;

/// The columns of a group, and its items where unpacking takes as long as fetching: the fastest on an H100 or H200.
const SPAN: usize = 8;
const UNPACKING_GROUP: usize = 128;

/// The most rows that share the unpacking of a weight.
const ROWS: usize = 4;

pub(super) fn suits(whole: Multiplication<'_>, fitting: Fitting<'_>, writer: &Writer<'_>) -> bool {
    let p = whole.product;
    let most_rows =
        if fitting.facts.local_bytes > 0 && p.im2col.is_none() { Product::FEW_ROWS } else { 1 };
    let long = p.m <= most_rows && p.k >= LONG_ROW && p.right.row_stride == 1 && whole.pool == 1;
    long || writer.plan.is_mixed(p)
}

/// The uncut batch's product has `all_rows`.
pub(super) fn template(
    chunk: Multiplication<'_>,
    all_rows: usize,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> Template {
    let p = chunk.product;
    let dtype = writer.plan.buffers[p.right.buffer].dtype;
    let block = dtype.block();
    let run = if block.is_some() { BLOCK_RUN } else { (128 / dtype.bits()).min(LONGEST_RUN) };
    let grain = block.map_or(run, |block| block.weights);
    // Unpacking the smallest weights takes as long as fetching them, so the two must overlap. Blocks
    // would need too many registers for that.
    let ahead = dtype.bits() <= 4 && block.is_none();
    let aligned = p.left.column_stride == 1
        && writer.alignment(&p.left, 0, 4) == 4
        && writer.alignment(&p.right, 0, grain) == grain;
    let whole = if aligned { p.k / grain * grain } else { 0 };
    let rows = all_rows.next_power_of_two().min(ROWS);
    let (span, group) = match fitting.facts.local_bytes as usize {
        0 => (4, 1),
        bytes => {
            let most =
                if ahead || block.is_some() || rows > 1 { UNPACKING_GROUP } else { usize::MAX };
            let group = floor_power_of_two(fitting.group().min(most).min((p.k / run).max(32)));
            let cells = (SPAN * rows).min(group).min(bytes / (4 * group) - 2);
            (floor_power_of_two(cells / rows), group)
        }
    };
    let mut constants = numbers([
        ("BITS", dtype.bits()),
        ("RUN", run),
        ("WHOLE", whole),
        ("ROWS", rows),
        ("SPAN", span),
        ("AHEAD", ahead.into()),
        ("UNROLL", if ahead || block.is_some() { 1 } else { 2 }),
    ]);
    constants.push(("NOTHING", writer.index(0)));
    constants.push(("ONE_WEIGHT(at)", writer.load(p.right.buffer, "(at)")));
    let text = if let Some(block) = block {
        // In f64 a weight must first be rounded to f32, as its format defines it.
        let is_factored = rows == 1 && writer.plan.precision != Precision::F64;
        constants.extend(sides(dtype));
        constants.extend(numbers([
            ("BLOCK_WEIGHTS", block.weights),
            ("BLOCK_BYTES", block.bytes),
            ("FACTORED", is_factored.into()),
        ]));
        concat!(
            include_str!("../../kernels/long_blocks.cl"),
            "\n",
            include_str!("../../kernels/product_long.cl")
        )
    } else {
        constants.extend(numbers([("IS_BF16", (dtype == DType::Bf16).into())]));
        concat!(
            include_str!("../../kernels/long_numbers.cl"),
            "\n",
            include_str!("../../kernels/product_long.cl")
        )
    };
    let by_rows = if rows > 1 { format!("{rows} rows by ") } else { String::new() };
    Template {
        text,
        schedule: format!(
            "long products, {by_rows}{span} columns of {dtype} a group, {group} × {run} along K"
        ),
        constants,
        size: p.m,
        group,
        groups: p.batches * p.m.div_ceil(rows) * chunk.n.div_ceil(span),
        cells_per_group: rows * span,
        shared: if group > 1 { (rows * span + 2) * group } else { 0 },
    }
}

/// How `blocks.cl` gives the two sides of a format's run.
fn sides(dtype: DType) -> Vec<(&'static str, String)> {
    let (zero, shift, apart) = match dtype {
        DType::Q8_0 => (128, 0, 16),
        DType::Q4_0 => (8, 4, 16),
        DType::Q4K => (0, 4, 32),
        _ => (32, 0, 64),
    };
    let mut constants = numbers([("ZERO", zero), ("SHIFT", shift), ("APART", apart)]);
    constants.push(("FORMAT", dtype.to_string()));
    constants
}
