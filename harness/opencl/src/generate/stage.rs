//! Writes the kernel of one stage.

use overtake_array::ir::Reduction;
use overtake_array::{DType, Precision};
use overtake_device::Facts;
use overtake_plan::{BufferId, Expr, Head, Plan, Stage, Term};

use super::expression::{Number, Writer};
use super::kernel::{KERNEL_NAME, Kernel};
use super::template::{Fitting, Template, numbers};
use super::{attention, functions, indexed, product, rows};

/// The cells that an item of a large elementwise stage takes.
const MAP_TURNS: usize = 4;

/// A stage's function `work`, and what calling it takes.
pub(super) struct Written {
    pub stage: usize,
    pub template: Template,
    pub text: String,
    pub buffers: Vec<BufferId>,
    pub numbers: Vec<Number>,
    pub has_wide_indices: bool,
    pub groups_per_launch: usize,
}

impl Written {
    /// `whole` is the same stage of the uncut batch. The template is chosen for that, so that no cut
    /// changes an answer's rounding.
    pub fn new(plan: &Plan, index: usize, whole: &Stage, fitting: Fitting<'_>) -> Self {
        let stage = &plan.stages[index];
        let has_wide_indices = needs_wide_indices(plan, stage);
        let writer = Writer::new(plan, stage, has_wide_indices, None);
        let (template, text) = specialised(stage, whole, fitting, &writer);
        let steps = (template.cells_per_group as u64).saturating_mul(stage.work_per_cell());
        Self {
            stage: index,
            groups_per_launch: fitting.groups_per_launch(template.group, steps),
            template,
            text,
            buffers: writer.buffers(),
            numbers: writer.numbers(),
            has_wide_indices,
        }
    }

    /// The kernel of this stage alone.
    pub fn kernel(&self, plan: &Plan, facts: &Facts) -> Kernel {
        let template = &self.template;
        let shared = defines(&[("SHARED", template.shared.max(1).next_multiple_of(4).to_string())]);
        Kernel {
            source: [
                &opening(plan, [&plan.stages[self.stage]], self.has_wide_indices, facts),
                &self.text,
                "\n",
                &shared,
                include_str!("../kernels/stage.cl"),
            ]
            .concat(),
            schedule: template.schedule.clone(),
            stages: vec![self.stage],
            buffers: self.buffers.clone(),
            numbers: self.numbers.clone(),
            size: template.size as u64,
            group: template.group,
            groups: template.groups,
            groups_per_launch: self.groups_per_launch,
        }
    }
}

/// Whether the products among some stages are of halves. `None` if only some are, so that the stages
/// cannot share a kernel.
pub(super) fn multiply_halves<'a>(
    plan: &Plan,
    stages: impl IntoIterator<Item = &'a Stage>,
) -> Option<bool> {
    let mut each = stages.into_iter().filter_map(|stage| plan.multiplies_halves(stage));
    let first = each.next().unwrap_or(plan.precision == Precision::F16);
    each.all(|other| other == first).then_some(first)
}

/// What the source of some stages begins with.
pub(super) fn opening<'a>(
    plan: &Plan,
    stages: impl IntoIterator<Item = &'a Stage>,
    wide: bool,
    facts: &Facts,
) -> String {
    let stages = Vec::from_iter(stages);
    let reads = stages.iter().flat_map(|stage| stage.reads());
    let formats: Vec<DType> = reads.map(|buffer| plan.buffers[buffer].dtype).collect();
    let unpacking = match formats.iter().any(|dtype| dtype.block().is_some()) {
        true => {
            concat!(include_str!("../kernels/codes.cl"), "\n", include_str!("../kernels/blocks.cl"))
        }
        false if formats.iter().any(|dtype| DType::PACKED.contains(dtype)) => {
            include_str!("../kernels/codes.cl")
        }
        false => "",
    };
    let precision = plan.precision;
    let has_halves = plan.coarsest == Precision::F16;
    let extension = match precision {
        Precision::F64 => "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
        _ if has_halves && facts.f16 => {
            "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n#define NATIVE_HALVES\n"
        }
        _ => "",
    };
    format!(
        "{extension}#ifndef KERNEL\n#define KERNEL {KERNEL_NAME}\n#endif\n{}typedef {} index_t;\n\n{}\n{unpacking}",
        defines(&[
            ("REAL", functions::stored_name(precision.wide()).to_owned()),
            ("HAS_HALVES", usize::from(has_halves).to_string()),
            ("HALVES", usize::from(multiply_halves(plan, stages) == Some(true)).to_string()),
        ]),
        if wide { "ulong" } else { "uint" },
        include_str!("../kernels/prelude.cl"),
    )
}

/// A stage's template, and the source of its function `work`.
pub(super) fn specialised(
    stage: &Stage,
    whole: &Stage,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> (Template, String) {
    let facts = fitting.facts;
    let group = fitting.group();
    let finish = |head| writer.finish(&stage.expr, head);
    let (template, functions) = match &stage.head {
        None if stage.expr.is_row_wise() => {
            let store = writer.finish(&Expr::identity(DType::Float), DType::Float);
            let template = rows::row_wise(stage, whole.rows, facts, group, writer);
            (template, writer.cell(&stage.expr, rows::takes_fours(facts, writer)) + &store)
        }
        None | Some(Head::Previous) => (map(stage, fitting, writer), finish(stage.expr.dtype())),
        Some(Head::Product(_) | Head::Pooled(_) | Head::Grouped(_)) => {
            (product::fit(stage, whole, fitting, writer), finish(DType::Float))
        }
        Some(Head::Reduce(r)) => {
            let head = if r.function == Reduction::ArgMax { DType::Int } else { r.body.dtype() };
            let template = rows::reduce(r, [stage.rows, whole.rows], facts, group);
            (template, writer.element(&r.body) + &finish(head))
        }
        Some(Head::Attention(a)) => {
            let (template, body) = attention::fit(a, stage, fitting, writer);
            (template, body + &finish(DType::Float))
        }
        Some(Head::Scatter(s)) => (
            indexed::scatter(s, stage, fitting, writer),
            writer.element(&s.body) + &finish(DType::Float),
        ),
        Some(Head::Grouping(g)) => (indexed::grouping(g, fitting, writer), String::new()),
        Some(Head::Rank(r)) => (
            rows::rank(r, stage, facts, group, writer),
            writer.element(&r.body) + &finish(DType::Int),
        ),
    };
    let common = defines(&[
        // Only a kernel's own parameters are `restrict`: Oclgrind cannot run an inlined one.
        ("BUFFERS(qualifier)", writer.parameters()),
        ("PASS", writer.arguments()),
        ("GROUP", template.group.to_string()),
        ("OUT_SPACE", writer.space(stage.target).to_owned()),
        (
            "OUT_HALVES",
            usize::from(writer.plan.buffers[stage.target].dtype == DType::Half).to_string(),
        ),
        ("STORE_FOURS", usize::from(writer.stores_fours()).to_string()),
    ]);
    let text = format!("{common}{}\n{functions}\n{}", defines(&template.constants), template.text);
    (template, text)
}

pub(super) fn defines(constants: &[(&str, String)]) -> String {
    constants.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect()
}

fn map(stage: &Stage, fitting: Fitting<'_>, writer: &Writer<'_>) -> Template {
    let cells = stage.rows * stage.columns;
    let group = fitting.group();
    let facts = fitting.facts;
    // Only once every compute unit has several groups to switch between.
    let full = cells >= MAP_TURNS * 8 * group * facts.compute_units;
    let is_on_card = facts.local_bytes > 0 && !writer.is_chained();
    // Stages that follow each other in a wave must deal out their cells alike, so only the grid decides.
    let in_fours =
        is_on_card && stage.columns.is_multiple_of(4) && cells >= group * facts.compute_units;
    let turns = if full && is_on_card || in_fours { MAP_TURNS } else { 1 };
    let mut constants = numbers([
        ("TURNS", turns),
        ("IN_FOURS", in_fours.into()),
        ("PREVIOUS", stage.head.is_some().into()),
    ]);
    constants.extend((stage.rows > 1).then(|| ("COLUMNS", stage.columns.to_string())));
    let each = match turns {
        1 => String::new(),
        _ if in_fours => ", 4 neighbouring cells an item".to_owned(),
        _ => format!(", {turns} cells an item"),
    };
    Template {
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
pub(super) fn needs_wide_indices(plan: &Plan, stage: &Stage) -> bool {
    let (body, length) = stage.body().unzip();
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
