//! Fits the product of a few long rows by contiguous columns in any format, which is bound by memory.

use super::multiplication::Multiplication;
use crate::generate::expression::Writer;
use crate::generate::template::{Fitting, Template, floor_power_of_two, numbers};

/// From this length on, one row's inner products are worth a whole group.
const LONG_ROW: usize = 1024;

/// An item loads sixteen bytes at a time, or as many as hold this many weights. With more, the
/// numbers of the row that neighbouring items need lie far apart.
const LONGEST_RUN: usize = 16;

/// The columns of a group, and the items of one that fetches ahead: the fastest on an H200.
const SPAN: usize = 8;
const AHEAD_GROUP: usize = 128;

pub(super) fn suits(whole: Multiplication<'_>, writer: &Writer<'_>) -> bool {
    let p = whole.product;
    let long = p.m == 1 && p.k >= LONG_ROW && p.right.row_stride == 1 && whole.pool == 1;
    long || writer.plan.is_mixed(p)
}

pub(super) fn template(
    chunk: Multiplication<'_>,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> Template {
    let p = chunk.product;
    let dtype = writer.plan.buffers[chunk.product.right.buffer].dtype;
    let run = (128 / dtype.bits()).min(LONGEST_RUN);
    // Unpacking the smallest weights takes as long as fetching them, so the two must overlap.
    let ahead = dtype.bits() <= 4;
    let aligned = p.left.column_stride == 1
        && writer.alignment(&p.left, 0, 4) == 4
        && writer.alignment(&p.right, 0, run) == run;
    let whole = if aligned { p.k / run * run } else { 0 };
    let (span, group) = match fitting.facts.local_bytes as usize {
        0 => (4, 1),
        bytes => {
            let most = if ahead { AHEAD_GROUP } else { usize::MAX };
            let group = floor_power_of_two(fitting.group().min(most).min((p.k / run).max(32)));
            (floor_power_of_two(SPAN.min(group).min(bytes / (4 * group) - 2)), group)
        }
    };
    let mut constants = numbers([
        ("BITS", dtype.bits()),
        ("RUN", run),
        ("WHOLE", whole),
        ("SPAN", span),
        ("AHEAD", ahead.into()),
        ("UNROLL", if ahead { 1 } else { 2 }),
    ]);
    constants.push(("NOTHING", writer.index(0)));
    constants.push(("ONE_WEIGHT(at)", writer.load(p.right.buffer, "(at)")));
    Template {
        text: include_str!("../../kernels/product_long.cl"),
        schedule: format!(
            "long products, {span} columns of {dtype} a group, {group} × {run} along K"
        ),
        constants,
        size: p.m,
        group,
        groups: p.batches * p.m * chunk.n.div_ceil(span),
        cells_per_group: span,
        shared: if group > 1 { (span + 2) * group } else { 0 },
    }
}
