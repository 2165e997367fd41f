//! Fits the product that reads its operands from where they lie: over a device where tiles would be
//! mostly empty, and within one group of a chain.

use super::multiplication::Multiplication;
use crate::generate::expression::Writer;
use crate::generate::template::{Fitting, Template, floor_power_of_two, numbers};
use overtake_device::Shape;

/// Neighbouring items of a group read this many floats of a row: half a cache line or more.
const LANES: usize = 16;

/// A sum of this length is not worth sharing, once there are rows for every item.
const SHORT: usize = 32;

/// The floats in which a chain's slices add up. The rest of local memory holds the stages' results.
const MOST_PARTIALS: usize = 4096;

/// The constants of `product_direct.cl`.
#[derive(Clone, Copy)]
struct Layout {
    rows: usize,
    width: usize,
    run: usize,
    lanes: usize,
    teams: usize,
    slices: usize,
}

pub(super) fn over_device(
    chunk: Multiplication<'_>,
    whole: Shape,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> Template {
    let Shape { batches, m, k, n } = whole;
    let group = fitting.group();
    let mut layout = Layout { rows: 1, width: 1, run: 1, lanes: 1, teams: 1, slices: 1 };
    if fitting.facts.local_bytes == 0 {
        if chunk.product.right.column_stride == 1 {
            layout.width = fitting.vector_width().min(1 << chunk.n.trailing_zeros());
        }
        layout.rows = if m < 8 { 1 } else { 8 };
    } else {
        layout.run = widths(chunk, fitting, writer).0;
        layout.lanes = LANES.min(group).min(n.next_power_of_two());
        layout.slices = floor_power_of_two((group / layout.lanes).min(k.div_ceil(4)));
        let single_rows = batches * m * n.div_ceil(layout.lanes);
        layout.rows = if m >= 4 && single_rows >= 4 * fitting.facts.compute_units { 4 } else { 1 };
        // A short, narrow product would leave its groups mostly empty, so they take more rows.
        let spare = layout.groups(whole) / (16 * fitting.facts.compute_units);
        let room = group / (layout.lanes * layout.slices);
        layout.teams = floor_power_of_two(room.min(spare).min(m / layout.rows));
        if layout.teams > 1 && layout.teams == room && k <= SHORT {
            layout.teams = group / layout.lanes;
            layout.slices = 1;
        }
    }
    layout.template(chunk, layout.lanes * layout.teams * layout.slices, writer)
}

/// The layout with which one group is likely to finish the whole product soonest.
pub(super) fn within_group(
    chunk: Multiplication<'_>,
    fitting: Fitting<'_>,
    writer: &Writer<'_>,
) -> Template {
    let shape = chunk.shape();
    let group = fitting.group();
    let (run, width) = widths(chunk, fitting, writer);
    let vectors = shape.n / width;
    let mut layouts = Vec::new();
    let plain = Layout { rows: 1, width, run, lanes: vectors.min(group), teams: 1, slices: 1 };
    for rows in [1, 2, 4, 8, 16].into_iter().filter(|&rows| rows <= shape.m) {
        for lanes in (0..5).map(|halvings| vectors.div_ceil(1 << halvings).min(group)) {
            let teams = shape.m.div_ceil(rows).min(group / lanes);
            let most = (group / (lanes * teams)).min(shape.k / run);
            layouts.extend((1..=most).map(|slices| Layout { rows, lanes, teams, slices, ..plain }));
        }
    }
    layouts.retain(|layout| layout.shared() <= MOST_PARTIALS);
    let cycles = |layout: &Layout| layout.cycles(shape, group, fitting.facts.group_width);
    layouts.into_iter().min_by_key(cycles).unwrap_or(plain).template(chunk, group, writer)
}

/// The floats in a card's loads of the left side and of the right: four where they are aligned.
fn widths(chunk: Multiplication<'_>, fitting: Fitting<'_>, writer: &Writer<'_>) -> (usize, usize) {
    let p = chunk.product;
    let most = fitting.vector_width();
    let width = |stride: usize, alignment| if stride == 1 && alignment == 4 { 4 } else { 1 };
    (
        width(p.left.column_stride, writer.left_alignment(p, p.k, most)),
        width(p.right.column_stride, writer.alignment(&p.right, chunk.n, most)),
    )
}

impl Layout {
    fn shared(&self) -> usize {
        let results = self.teams * self.rows * self.lanes * self.width;
        if self.slices > 1 { self.slices * results } else { 0 }
    }

    fn groups(&self, Shape { batches, m, n, .. }: Shape) -> usize {
        batches * m.div_ceil(self.teams * self.rows) * n.div_ceil(self.lanes * self.width)
    }

    /// Turns along K whose loads are asked for together.
    fn unroll(&self) -> usize {
        if self.run == 1 { 8 } else { (8 / self.rows).clamp(2, 4) }
    }

    /// A rough count of a compute unit's cycles, which is only good for ranking layouts. A unit is
    /// taken to do four waves' multiply-adds in a cycle, or one wave's load of a float each.
    fn cycles(&self, shape: Shape, group: usize, wave: usize) -> usize {
        const MEMORY_WAIT: usize = 200;
        const BARRIER: usize = 40;
        let Self { rows, width, run, lanes, teams, slices } = *self;
        let waves = (lanes * teams * slices).div_ceil(wave);
        let arithmetic = waves.div_ceil(4) * rows * width * run;
        let loads = waves * (run * width + rows * run.div_ceil(2));
        let turns = shape.k.div_ceil(slices * run);
        let whole = shape.k / (slices * run);
        let waits = whole.div_ceil(self.unroll()) + turns - whole + 1;
        let adding = (self.shared().div_ceil(group) * 8) + if slices > 1 { BARRIER } else { 0 };
        self.groups(shape) * (turns * arithmetic.max(loads) + waits * MEMORY_WAIT + adding)
    }

    fn template(self, chunk: Multiplication<'_>, group: usize, writer: &Writer<'_>) -> Template {
        let Self { rows, width, run, lanes, teams, slices } = self;
        let p = chunk.product;
        let above = if teams > 1 { format!(" × {teams} down") } else { String::new() };
        Template {
            text: concat!(
                include_str!("../../kernels/vector.cl"),
                "\n",
                include_str!("../../kernels/band.cl"),
                "\n",
                include_str!("../../kernels/product_direct.cl")
            ),
            schedule: format!(
                "direct product, {rows}×{width} an item, {lanes} across{above} × {slices} along K"
            ),
            constants: numbers([
                ("ROWS", rows),
                ("WIDTH", width),
                ("RUN", run),
                ("LANES", lanes),
                ("TEAMS", teams),
                ("SLICES", slices),
                ("UNROLL", self.unroll()),
                ("RIGHT_ALIGNED", (writer.alignment(&p.right, chunk.n, width) == width).into()),
                // Outside a chain, batches of every size share a kernel.
                ("WHOLE_ROWS", (writer.is_chained() && p.m.is_multiple_of(teams * rows)).into()),
            ]),
            size: p.m,
            group,
            groups: chunk.work_groups(teams * rows, lanes * width),
            cells_per_group: teams * rows * width * lanes,
            shared: self.shared(),
        }
    }
}
