//! Fits the templates in which some work-items share a row.

use overtake_array::DType;
use overtake_array::ir::{Binary, Reduction};
use overtake_plan::{Attention, Expr, Matrix, Rank, Reduce, Stage, Term};

use super::expression::Writer;
use super::functions::type_name;
use super::template::{Template, floor_power_of_two, numbers};
use super::{functions, product};
use overtake_device::Facts;

/// Items to a row of attention: neighbours then read half a cache line of values or more.
const ATTENTION_LANES: usize = 16;

/// Rows to a group where each has one item, as on a CPU: enough groups for every core.
const LONE_ROWS: usize = 16;

/// Items that read neighbouring rows of a reduction together: the least that memory hands over at once.
const NEIGHBOURS: usize = 8;

/// The stage has `rows`, and the uncut batch's has `all_rows`.
pub(super) fn reduce(
    reduce: &Reduce,
    [rows, all_rows]: [usize; 2],
    facts: &Facts,
    group: usize,
) -> Template {
    // Where a row's elements lie apart, neighbouring rows are close, so a full device does better
    // with an item for each row.
    let apart = reduce.body.accesses.iter().any(|access| access.column_stride > 1);
    let alone = facts.local_bytes == 0 || (apart && all_rows >= group * facts.compute_units);
    let lanes = if alone { 1 } else { floor_power_of_two(reduce.length.div_ceil(4).min(group)) };
    let is_across_rows = apart && all_rows >= NEIGHBOURS && group >= NEIGHBOURS && lanes > 1;
    let lanes = if is_across_rows { lanes.min(group / NEIGHBOURS) } else { lanes };
    // A CPU would run the items that only repeat the last row.
    let group = if facts.local_bytes == 0 {
        group.min(4 * LONE_ROWS).min(all_rows.next_power_of_two())
    } else {
        group
    };
    let function = match reduce.function {
        Reduction::Sum => "SUM",
        Reduction::Max => "MAX",
        Reduction::ArgMax => "ARGMAX",
    };
    let dtype = reduce.body.dtype();
    let add = functions::binary(Binary::Add, dtype, "a", "b");
    Template {
        text: include_str!("../kernels/reduce.cl"),
        schedule: format!("reduction, {lanes} of a group's {group} items to a row"),
        constants: vec![
            (function, "1".to_owned()),
            ("LENGTH", reduce.length.to_string()),
            ("LANES", lanes.to_string()),
            ("APART", if is_across_rows { group / lanes } else { 1 }.to_string()),
            ("element_t", type_name(dtype).to_owned()),
            ("ADD(a, b)", format!("({add})")),
        ],
        size: rows,
        group,
        groups: rows.div_ceil(group / lanes),
        cells_per_group: rows.min(group / lanes),
        // An argmax of integers keeps sixteen bytes for each item.
        shared: if lanes > 1 { 4 * group } else { 0 },
    }
}

pub(super) fn row_wise(stage: &Stage, facts: &Facts, group: usize) -> Template {
    let (lanes, group) = match facts.local_bytes {
        0 => (1, group.min(LONE_ROWS)),
        _ => (floor_power_of_two(stage.columns.div_ceil(4).min(group)), group),
    };
    let (passes, constants) = passes(&stage.expr, stage.columns, lanes);
    Template {
        text: concat!(
            include_str!("../kernels/across.cl"),
            "\n",
            include_str!("../kernels/row.cl")
        ),
        schedule: format!(
            "row-wise in {passes} passes, {lanes} of a group's {group} items to a row"
        ),
        constants,
        size: stage.rows,
        group,
        groups: stage.rows.div_ceil(group / lanes),
        cells_per_group: group / lanes * stage.columns,
        shared: 2 * group,
    }
}

pub(super) fn attention(
    attention: &Attention,
    stage: &Stage,
    facts: &Facts,
    group: usize,
    writer: &Writer<'_>,
) -> Template {
    let Attention { scores, keys, body, values } = attention;
    let (lanes, rows) = match facts.local_bytes as usize {
        0 => (1, group.min(LONE_ROWS)),
        bytes => {
            let lanes = ATTENTION_LANES.min(group);
            let fitting = bytes / ((keys + 2 * lanes) * size_of::<f32>());
            (lanes, floor_power_of_two(fitting.min(group / lanes)))
        }
    };
    let mut constants = passes(body, *keys, lanes).1;
    constants.extend(product::operands(scores, writer));
    let fours = |matrix: &Matrix, along: usize, length| {
        along == 1 && writer.alignment(matrix, length, 4) == 4
    };
    let key_fours = fours(&scores.left, scores.left.column_stride, scores.k)
        && fours(&scores.right, scores.right.row_stride, scores.k);
    let value_fours = fours(values, values.column_stride, stage.columns);
    constants
        .extend(numbers([("KEY_FOURS", key_fours.into()), ("VALUE_FOURS", value_fours.into())]));
    constants.extend([
        ("VALUES_SPACE", writer.space(values.buffer).to_owned()),
        ("M", writer.index(scores.m)),
        ("N", stage.columns.to_string()),
        ("VALUES", writer.name(values.buffer)),
        ("VALUES_START(batch)", format!("({})", writer.row_start(&values.batch, "batch"))),
        ("VALUES_DOWN", values.row_stride.to_string()),
        ("VALUES_ACROSS", values.column_stride.to_string()),
    ]);
    Template {
        text: concat!(
            include_str!("../kernels/across.cl"),
            "\n",
            include_str!("../kernels/attention.cl")
        ),
        schedule: format!("attention, {lanes} of a group's {} items to a row", lanes * rows),
        constants,
        size: stage.rows,
        group: lanes * rows,
        groups: stage.rows.div_ceil(rows),
        cells_per_group: rows * stage.columns,
        shared: rows * (keys + 2 * lanes),
    }
}

/// How often a row-wise expression goes over its row, and the constants of `across.cl`.
fn passes(expr: &Expr, length: usize, lanes: usize) -> (usize, Vec<(&'static str, String)>) {
    let largest = expr.steps.iter().filter_map(|step| match step.term {
        Term::Across(function, _) => Some((function == Reduction::Max).to_string()),
        _ => None,
    });
    let largest: Vec<String> = largest.collect();
    let mut constants = numbers([("LENGTH", length), ("LANES", lanes), ("PASSES", largest.len())]);
    constants.push(("LARGEST", format!("{{{}}}", largest.join(", "))));
    (largest.len() + 1, constants)
}

pub(super) fn rank(
    rank: &Rank,
    stage: &Stage,
    facts: &Facts,
    group: usize,
    writer: &Writer<'_>,
) -> Template {
    // A CPU runs a group's items in turn, and pays for each of them in every round.
    let most = if facts.local_bytes == 0 { 16 } else { rank.length.next_power_of_two().max(32) };
    let group = group.min(most);
    Template {
        text: include_str!("../kernels/rank.cl"),
        schedule: format!("ranking, {group} items to a row"),
        constants: vec![
            ("LENGTH", writer.index(rank.length)),
            ("WIDE_KEYS", usize::from(rank.body.dtype() == DType::Float).to_string()),
            ("BEST", writer.index(stage.columns)),
            ("AT_ONCE", if rank.length > 8 * group { 16 } else { 4 }.to_string()),
        ],
        size: stage.rows,
        group,
        groups: stage.rows,
        cells_per_group: stage.columns,
        shared: 4 * group,
    }
}
