//! Fits the templates in which some work-items share a row.

use overtake_array::DType;
use overtake_array::ir::{Binary, Reduction};
use overtake_plan::{Expr, Rank, Reduce, Stage, Term};

use super::expression::Writer;
use super::functions;
use super::functions::type_name;
use super::template::{Template, floor_power_of_two, numbers};
use overtake_device::Facts;

/// Rows to a group where each has one item, as on a CPU: enough groups for every core.
pub(super) const LONE_ROWS: usize = 16;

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

/// Whether a row-wise stage's items take four cells at a time.
pub(super) fn takes_fours(facts: &Facts, writer: &Writer<'_>) -> bool {
    facts.local_bytes > 0 && writer.stores_fours()
}

/// The uncut batch's stage has `all_rows`.
pub(super) fn row_wise(
    stage: &Stage,
    all_rows: usize,
    facts: &Facts,
    group: usize,
    writer: &Writer<'_>,
) -> Template {
    // Where the rows alone fill the device, longer shares keep more loads in flight.
    let is_full = all_rows * stage.columns >= 32 * group * facts.compute_units;
    let share = if is_full { 12 } else { 4 };
    let (lanes, group) = match facts.local_bytes {
        0 => (1, group.min(LONE_ROWS)),
        _ => (floor_power_of_two(stage.columns.div_ceil(share).min(group)), group),
    };
    let (passes, mut constants) = passes(&stage.expr, stage.columns, lanes);
    constants.extend(numbers([("IN_FOURS", takes_fours(facts, writer).into())]));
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

/// How often a row-wise expression goes over its row, and the constants of `across.cl`.
pub(super) fn passes(
    expr: &Expr,
    length: usize,
    lanes: usize,
) -> (usize, Vec<(&'static str, String)>) {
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
