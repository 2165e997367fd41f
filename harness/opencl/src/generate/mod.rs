//! Writes a stage's kernel: a mechanism from `kernels/`, preceded by the constants and the
//! elementwise functions that specialise it.
//!
//! A stage's number of rows is an argument, so that batch sizes share a kernel.

mod chain;
mod direct;
mod expression;
mod functions;
mod long;
mod matrix;
mod product;
mod rows;
mod tiled;

use std::ops::Range;

use overtake_array::ir::Reduction;
use overtake_array::{DType, Precision};
use overtake_plan::{BufferId, Expr, Head, Plan, Stage, Term};

use crate::Facts;
use crate::settings::Settings;
pub(crate) use chain::Chain;
pub(crate) use expression::Number;
use expression::Writer;
pub(crate) use tiled::{rivals, shapes};

/// Groups are never larger than this, which every card in use allows.
const PREFERRED_GROUP: usize = 256;

/// The cells that an item of a large elementwise stage takes.
const MAP_TURNS: usize = 4;

/// The name of every generated kernel, unless the build defines `KERNEL`.
pub(crate) const KERNEL_NAME: &str = "stage";

/// A kernel and how to launch it. Its arguments are `buffers`, `numbers`, `size` and a launch's
/// first group.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub source: String,
    /// The mechanism and its parameters, in words.
    pub schedule: String,
    pub buffers: Vec<BufferId>,
    pub(crate) numbers: Vec<Number>,
    pub size: u64,
    pub group: usize,
    pub groups: usize,
    /// The most groups that keep a launch clear of a display watchdog; 0 if one is too many.
    pub groups_per_launch: usize,
}

impl Kernel {
    /// The arguments between `buffers` and `size`, as text.
    pub fn numbers(&self) -> impl Iterator<Item = String> {
        self.numbers.iter().map(|number| match number {
            Number::Float(x) => format!("{x:?}"),
            Number::Double(x) => format!("{x:?}"),
            Number::Long(n) => n.to_string(),
            Number::Index(n) => n.to_string(),
            Number::WideIndex(n) => n.to_string(),
        })
    }

    pub(crate) fn last_argument(&self) -> u32 {
        (self.buffers.len() + self.numbers.len() + 1) as u32
    }

    /// The groups of each launch.
    pub fn launches(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let groups = self.groups;
        let step = self.groups_per_launch.max(1);
        (0..groups).step_by(step).map(move |first| first..groups.min(first + step))
    }
}

/// A mechanism, fitted to one stage.
struct Mechanism {
    text: &'static str,
    schedule: String,
    constants: Vec<(&'static str, String)>,
    size: usize,
    group: usize,
    groups: usize,
    cells_per_group: usize,
    /// Reals of local memory.
    shared: usize,
}

/// What kernels are fitted to.
#[derive(Clone, Copy)]
pub(crate) struct Fitting<'a> {
    pub facts: &'a Facts,
    pub settings: &'a Settings,
}

impl Fitting<'_> {
    fn group(&self) -> usize {
        let wanted = self.settings.group.unwrap_or(PREFERRED_GROUP);
        floor_power_of_two(self.facts.group_limit.min(wanted))
    }

    /// The floats in a vector of a CPU's kernels, or the most in a card's loads.
    fn vector_width(&self) -> usize {
        let most = if self.facts.local_bytes == 0 { 16 } else { 4 };
        let own = if self.facts.local_bytes == 0 { self.facts.vector_width } else { most };
        floor_power_of_two(self.settings.vector_width.unwrap_or(own).min(most))
    }

    /// The most groups that a launch may have, if each takes this many steps.
    fn groups_per_launch(&self, group: usize, steps: u64) -> usize {
        // Some drivers count a launch's items in 32 bits.
        (self.facts.launch_limit() / steps).min((i32::MAX as usize / group) as u64) as usize
    }
}

/// The kernel for a stage, in groups of at most `facts.group_limit`. `whole` is the same stage of
/// the uncut batch. The mechanism is chosen for that, so that no cut changes an answer's rounding.
pub(crate) fn kernel(plan: &Plan, stage: &Stage, whole: &Stage, fitting: Fitting<'_>) -> Kernel {
    let wide = needs_wide_indices(plan, stage);
    let writer = Writer::new(plan, stage, wide, None);
    let (mechanism, text) = specialised(stage, whole, fitting, &writer);
    let shared = defines(&[("SHARED", mechanism.shared.max(1).next_multiple_of(4).to_string())]);
    let steps = (mechanism.cells_per_group as u64).saturating_mul(stage.work_per_cell());
    Kernel {
        source: [
            &opening(wide, plan.precision),
            &text,
            "\n",
            &shared,
            include_str!("../kernels/stage.cl"),
        ]
        .concat(),
        schedule: mechanism.schedule,
        buffers: writer.buffers(),
        numbers: writer.numbers(),
        size: mechanism.size as u64,
        group: mechanism.group,
        groups: mechanism.groups,
        groups_per_launch: fitting.groups_per_launch(mechanism.group, steps),
    }
}

/// What every source begins with.
fn opening(wide: bool, precision: Precision) -> String {
    let doubles = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
    format!(
        "{}#ifndef KERNEL\n#define KERNEL {KERNEL_NAME}\n#endif\n{}typedef {} index_t;\n\n{}\n",
        if precision == Precision::F64 { doubles } else { "" },
        defines(&[
            ("REAL", functions::stored_name(precision.wide()).to_owned()),
            ("HALVES", usize::from(precision == Precision::F16).to_string()),
        ]),
        if wide { "ulong" } else { "uint" },
        include_str!("../kernels/prelude.cl"),
    )
}

/// A stage's mechanism, and the source of its function `work`.
fn specialised(
    stage: &Stage,
    whole: &Stage,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> (Mechanism, String) {
    let facts = fitting.facts;
    let group = fitting.group();
    let finish = |head| writer.finish(&stage.expr, head);
    let (mechanism, functions) = match &stage.head {
        None if stage.expr.is_row_wise() => {
            let store = writer.finish(&Expr::identity(DType::Float), DType::Float);
            (rows::row_wise(stage, facts, group), writer.cell(&stage.expr) + &store)
        }
        None | Some(Head::Previous) => (map(stage, fitting, writer), finish(stage.expr.dtype())),
        Some(Head::Product(_) | Head::Pooled(_)) => {
            (product::fit(stage, whole, fitting, writer), finish(DType::Float))
        }
        Some(Head::Reduce(r)) => {
            let head = if r.function == Reduction::ArgMax { DType::Int } else { r.body.dtype() };
            let mechanism = rows::reduce(r, [stage.rows, whole.rows], facts, group);
            (mechanism, writer.element(&r.body) + &finish(head))
        }
        Some(Head::Attention(a)) => (
            rows::attention(a, stage, facts, group, writer),
            writer.cell(&a.body) + &finish(DType::Float),
        ),
        Some(Head::Rank(r)) => (
            rows::rank(r, stage, facts, group, writer),
            writer.element(&r.body) + &finish(DType::Int),
        ),
    };
    let common = defines(&[
        // Only a kernel's own parameters are `restrict`: Oclgrind cannot run an inlined one.
        ("BUFFERS(qualifier)", writer.parameters()),
        ("PASS", writer.arguments()),
        ("GROUP", mechanism.group.to_string()),
        ("OUT_SPACE", writer.space(stage.target).to_owned()),
        (
            "OUT_HALVES",
            usize::from(writer.plan.buffers[stage.target].dtype == DType::Half).to_string(),
        ),
        ("STORE_FOURS", usize::from(writer.stores_fours()).to_string()),
    ]);
    let text =
        format!("{common}{}\n{functions}\n{}", defines(&mechanism.constants), mechanism.text);
    (mechanism, text)
}

fn defines(constants: &[(&str, String)]) -> String {
    constants.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect()
}

fn map(stage: &Stage, fitting: Fitting<'_>, writer: &Writer<'_>) -> Mechanism {
    let cells = stage.rows * stage.columns;
    let group = fitting.group();
    let facts = fitting.facts;
    // Only once every compute unit has several groups to switch between.
    let full = cells >= MAP_TURNS * 8 * group * facts.compute_units;
    let turns = if full && facts.local_bytes > 0 && !writer.is_chained() { MAP_TURNS } else { 1 };
    let mut constants = numbers([("TURNS", turns), ("PREVIOUS", stage.head.is_some().into())]);
    constants.extend((stage.rows > 1).then(|| ("COLUMNS", stage.columns.to_string())));
    let each = if turns > 1 { format!(", {turns} cells an item") } else { String::new() };
    Mechanism {
        text: include_str!("../kernels/map.cl"),
        schedule: format!("elementwise, groups of {group}{each}"),
        constants,
        size: cells,
        group,
        groups: cells.div_ceil(turns * group),
        cells_per_group: turns * group,
        shared: 0,
    }
}

/// 32-bit indices are faster on every card; they serve while no position can reach 2^31.
fn needs_wide_indices(plan: &Plan, stage: &Stage) -> bool {
    let (body, length) = stage.head.as_ref().and_then(Head::body).unzip();
    let length = length.unwrap_or(0).max(stage.columns);
    let buffers = stage.reads().into_iter().chain([stage.target]);
    let positions = body.into_iter().chain([&stage.expr]).flat_map(|expr| {
        expr.steps.iter().filter_map(move |step| {
            let Term::Position { access } = step.term else { return None };
            let access = &expr.accesses[access];
            Some(access.row_start(stage.rows - 1) + (length - 1) * access.column_stride)
        })
    });
    let mut sizes = buffers.map(|buffer| plan.buffers[buffer].elements).chain(positions);
    length.max(stage.rows) >= 1 << 31 || sizes.any(|size| size >= 1 << 31)
}

fn floor_power_of_two(n: usize) -> usize {
    1 << n.max(1).ilog2()
}

fn numbers<const N: usize>(named: [(&'static str, usize); N]) -> Vec<(&'static str, String)> {
    named.map(|(name, value)| (name, value.to_string())).into()
}
