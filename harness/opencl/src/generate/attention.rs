//! Fits the templates of attention. With a softmax and many queries, the keys are taken in blocks.

use overtake_device::Facts;
use overtake_plan::{Attention, Matrix, Product, Softmax, Stage};

use super::expression::Writer;
use super::matrix::{self, with_instruction};
use super::product;
use super::rows::{LONE_ROWS, passes};
use super::template::{Fitting, Template, floor_power_of_two, numbers};

/// Items to a row that is taken whole: neighbours then read half a cache line of values or more.
const LANES: usize = 16;

/// The items of a group that takes the keys in blocks.
const GROUP: usize = 128;

/// The queries of a group and the keys of a block, on the matrix instruction; and the keys otherwise.
const MATRIX_EDGE: usize = 64;
const TILED_KEYS: usize = 32;

/// The longest query and value with which a device can take the keys in blocks; 0 if it cannot.
pub(crate) fn longest_depth(facts: &Facts) -> usize {
    let fits = |&depth: &usize| 4 * tiled_shared(16, depth, depth) as u64 <= facts.local_bytes;
    [128, 64, 32].into_iter().find(fits).filter(|_| facts.group_limit >= GROUP).unwrap_or(0)
}

/// The queries, a block's keys and values, its weights, and each item's largest.
fn tiled_shared(rows: usize, k: usize, n: usize) -> usize {
    (rows + TILED_KEYS) * (k.next_multiple_of(4) + 4)
        + TILED_KEYS * n.next_multiple_of(32)
        + rows * (TILED_KEYS + 4 + 8)
}

/// The template, and the function that gives it the stage's work on each score.
pub(super) fn fit(
    attention: &Attention,
    stage: &Stage,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> (Template, String) {
    let Attention { scores, keys, body, values } = attention;
    let facts = fitting.facts;
    let takes_blocks = !writer.is_chained()
        && scores.m >= Attention::MANY_QUERIES
        && scores.k.max(stage.columns) <= longest_depth(facts);
    let softmax = body.as_softmax().filter(|_| takes_blocks);
    // How many numbers of each operand's rows lie together and aligned.
    let width = |matrix: &Matrix, along: usize, length| match along {
        1 => writer.alignment(matrix, length, 8),
        _ => 1,
    };
    let [queries, keys_width, values_width] = [
        width(&scores.left, scores.left.column_stride, scores.k),
        width(&scores.right, scores.right.row_stride, scores.k),
        width(values, values.column_stride, stage.columns),
    ];
    let has_instruction = facts.matrix_instruction
        && writer.plan.multiplies_halves(stage) == Some(true)
        && [queries, keys_width, values_width] == [8; 3];
    let (mut template, function) = match &softmax {
        Some(Softmax { logits, clears_nan }) => {
            let mut template = match has_instruction {
                true => on_matrix_instruction(attention, stage, facts),
                false => tiled(attention, stage, facts),
            };
            template.constants.push(("LENGTH", writer.index(*keys)));
            template.constants.extend(numbers([("CLEARS_NAN", (*clears_nan).into())]));
            (template, writer.logit(logits))
        }
        None => {
            let in_fours = queries.min(keys_width).min(values_width) >= 4 && !writer.is_chained();
            let by_groups = in_fours.then(|| by_groups(attention, stage, fitting)).flatten();
            let template = by_groups.unwrap_or_else(|| in_whole_rows(attention, stage, fitting));
            (template, writer.cell(body, false))
        }
    };
    let constants = &mut template.constants;
    constants.extend(product::operands(scores, writer));
    constants.extend(numbers([
        ("QUERY_FOURS", (queries >= 4).into()),
        ("KEY_FOURS", (keys_width >= 4).into()),
        ("VALUE_FOURS", (values_width >= 4).into()),
        ("N", stage.columns),
        ("VALUES_DOWN", values.row_stride),
        ("VALUES_ACROSS", values.column_stride),
    ]));
    constants.extend([
        ("VALUES_SPACE", writer.space(values.buffer).to_owned()),
        ("M", writer.index(scores.m)),
        ("VALUES", writer.name(values.buffer)),
        ("VALUES_START(batch)", format!("({})", writer.row_start(&values.batch, "batch"))),
    ]);
    (template, function)
}

/// A group for each row, if a batch has few queries and enough keys to occupy one.
fn by_groups(attention: &Attention, stage: &Stage, fitting: Fitting<'_>) -> Option<Template> {
    let &Attention { ref scores, keys, .. } = attention;
    let group = fitting.group();
    let shared = 2 * group + 4 * keys.max(group) + keys;
    let suits = scores.m <= Product::FEW_ROWS
        && keys * scores.k >= 8 * group
        && scores.k.is_multiple_of(16)
        && stage.columns <= 4 * group
        && 4 * shared as u64 <= fitting.facts.local_bytes;
    let mut constants = passes(&attention.body, keys, group).1;
    constants.extend(numbers([("IN_FOURS", 0)]));
    suits.then(|| Template {
        text: concat!(
            include_str!("../kernels/across.cl"),
            "\n",
            include_str!("../kernels/attention_few.cl")
        ),
        schedule: format!("attention, a group of {group} to a row"),
        constants,
        size: stage.rows,
        group,
        groups: stage.rows,
        cells_per_group: stage.columns,
        shared,
    })
}

fn in_whole_rows(attention: &Attention, stage: &Stage, fitting: Fitting<'_>) -> Template {
    let keys = attention.keys;
    let group = fitting.group();
    let (lanes, rows) = match fitting.facts.local_bytes as usize {
        0 => (1, group.min(LONE_ROWS)),
        bytes => {
            let lanes = LANES.min(group);
            let fitting = bytes / ((keys + 2 * lanes) * size_of::<f32>());
            (lanes, floor_power_of_two(fitting.min(group / lanes)))
        }
    };
    let mut constants = passes(&attention.body, keys, lanes).1;
    constants.extend(numbers([("IN_FOURS", 0)]));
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

/// A group takes as many queries as fit, and as leave every compute unit some groups.
fn tiled(Attention { scores, .. }: &Attention, stage: &Stage, facts: &Facts) -> Template {
    let shared = |rows| tiled_shared(rows, scores.k, stage.columns);
    let groups = |rows| scores.batches * scores.m.div_ceil(rows);
    let suits = |&rows: &usize| {
        4 * shared(rows) as u64 <= facts.local_bytes
            && rows <= scores.m
            && groups(rows) >= 2 * facts.compute_units
    };
    let rows = [64, 32].into_iter().find(suits).unwrap_or(16);
    Template {
        text: include_str!("../kernels/attention_tiled.cl"),
        schedule: format!("tiled attention, {rows} queries by {TILED_KEYS} keys"),
        constants: numbers([("ROWS", rows), ("KEYS", TILED_KEYS)]),
        size: stage.rows,
        group: GROUP,
        groups: groups(rows),
        cells_per_group: rows * stage.columns,
        shared: shared(rows),
    }
}

fn on_matrix_instruction(attention: &Attention, stage: &Stage, facts: &Facts) -> Template {
    let scores = &attention.scores;
    // A block's keys and values as halves, and then the results as floats, with their padding.
    let [key, value] = [scores.k, stage.columns].map(|length| length.next_multiple_of(16) + 8);
    let shared = MATRIX_EDGE * value.max((key + value) / 2);
    Template {
        text: with_instruction!(facts, "../kernels/attention_matrix.cl"),
        schedule: format!("matrix attention, {MATRIX_EDGE} queries by {MATRIX_EDGE} keys"),
        constants: numbers([("EDGE", MATRIX_EDGE), ("SPARE", shared)]),
        size: stage.rows,
        group: GROUP,
        groups: scores.batches * scores.m.div_ceil(MATRIX_EDGE),
        cells_per_group: MATRIX_EDGE * stage.columns,
        shared: shared + matrix::spare(facts, GROUP),
    }
}
