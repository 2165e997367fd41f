//! Fits the templates that go through a list of ids.

use overtake_array::ir::Combine;
use overtake_plan::{Grouping, Scatter, Stage};

use super::expression::Writer;
use super::template::{Fitting, Template, numbers};

/// The columns that an item of a scatter keeps, at most.
const MOST_TURNS: usize = 4;

/// A CPU runs a group's items in turn, and each looks at every item's ids.
const CPU_GROUP: usize = 16;

fn group_size(fitting: Fitting<'_>) -> usize {
    if fitting.facts.local_bytes == 0 { fitting.group().min(CPU_GROUP) } else { fitting.group() }
}

pub(super) fn scatter(
    scatter: &Scatter,
    stage: &Stage,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> Template {
    let group = group_size(fitting);
    let lanes = stage.columns.next_power_of_two().min(group);
    let turns = stage.columns.div_ceil(lanes).min(MOST_TURNS);
    let by_table = scatter.table_rows <= stage.rows;
    let mut constants = numbers([
        ("COLUMNS", stage.columns),
        ("LANES", lanes),
        ("TURNS", turns),
        ("BY_TABLE", by_table.into()),
        ("ADDS", (scatter.combine == Combine::Add).into()),
    ]);
    constants.push(("IDS", writer.name(scatter.ids)));
    constants.push(("LAST_ROW", writer.index(scatter.table_rows - 1)));
    let owner = if by_table { "row of the table" } else { "id" };
    Template {
        text: include_str!("../kernels/scatter.cl"),
        schedule: format!("scatter, groups of {group} for each {owner}"),
        constants,
        size: stage.rows,
        group,
        groups: stage.rows.min(scatter.table_rows) * stage.columns.div_ceil(lanes * turns),
        // Every id may name one row.
        cells_per_group: stage.rows * lanes * turns,
        shared: group + 1,
    }
}

pub(super) fn grouping(grouping: &Grouping, fitting: Fitting<'_>, writer: &Writer<'_>) -> Template {
    let group = group_size(fitting);
    Template {
        text: include_str!("../kernels/grouping.cl"),
        schedule: format!("grouping, {group} items to a matrix"),
        constants: vec![
            ("IDS", writer.name(grouping.ids)),
            ("MATRICES", grouping.matrices.to_string()),
        ],
        size: grouping.count,
        group,
        groups: grouping.matrices,
        cells_per_group: grouping.count,
        shared: 2,
    }
}
