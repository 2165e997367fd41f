//! One thread's room for the values that a stage does not store.

use bytemuck::Pod;
use overtake_array::{Array, DType};
use overtake_plan::{Expr, Head, Plan, Pooled};

use super::strip::STRIP;
use super::{attention, im2col, mixed, rank};

/// Five cache lines between registers keep them from all falling in the same sets of the cache.
const PADDING: usize = 40;

/// Room for the largest stages of some plans.
pub(super) struct Workspace {
    pub expr: Registers,
    pub body: Registers,
    /// A reduction's results for one strip, or a block of scores.
    pub block: Array,
    /// The left side of a product that gathers windows, or whose right side has a format of its own.
    pub rows: Array,
}

impl Workspace {
    pub fn new(plans: &[Plan]) -> Self {
        let stages = || plans.iter().flat_map(|plan| &plan.stages);
        let block = stages().map(|stage| match &stage.head {
            Some(Head::Attention(head)) => attention::block_cells(head),
            Some(Head::Pooled(head)) => rank::block_cells(head),
            _ => 0,
        });
        Self {
            expr: Registers::new(stages().map(|stage| (&stage.expr, stage.columns))),
            body: Registers::new(stages().filter_map(|stage| stage.head.as_ref()?.body())),
            block: Array::zeros(DType::Int, &[block.fold(STRIP, usize::max)]),
            rows: Array::zeros(DType::Int, &[plans.iter().flat_map(left_sides).max().unwrap_or(0)]),
        }
    }
}

fn left_sides(plan: &Plan) -> impl Iterator<Item = usize> {
    plan.stages.iter().filter_map(|stage| match &stage.head {
        Some(Head::Product(product)) if product.im2col.is_some() => Some(im2col::room(product)),
        Some(Head::Product(product) | Head::Pooled(Pooled { product, .. })) => {
            plan.is_mixed(product).then(|| mixed::room(product))
        }
        _ => None,
    })
}

/// For each step of an expression, its results for one strip, of either type.
pub(super) struct Registers {
    cells: Array,
    pitch: usize,
}

impl Registers {
    fn new<'a>(grids: impl Iterator<Item = (&'a Expr, usize)>) -> Self {
        let mut steps = 0;
        let mut longest = STRIP;
        for (expr, columns) in grids {
            steps = steps.max(expr.steps.len());
            longest = longest.max(if expr.is_row_wise() { columns } else { 0 });
        }
        let pitch = longest.next_multiple_of(8) + PADDING;
        Self { cells: Array::zeros(DType::Int, &[steps, pitch]), pitch }
    }

    /// The registers before `step`, and its own.
    pub fn split(&mut self, step: usize) -> (Earlier<'_>, Register<'_>) {
        let (earlier, rest) = self.cells.ints_mut().split_at_mut(step * self.pitch);
        (Earlier { cells: earlier, pitch: self.pitch }, Register(&mut rest[..self.pitch]))
    }

    pub fn get<T: Pod>(&self, step: usize) -> &[T] {
        Earlier { cells: self.cells.ints(), pitch: self.pitch }.get(step)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Earlier<'a> {
    cells: &'a [i64],
    pitch: usize,
}

impl<'a> Earlier<'a> {
    pub fn get<T: Pod>(self, step: usize) -> &'a [T] {
        bytemuck::cast_slice(&self.cells[step * self.pitch..][..self.pitch])
    }
}

pub(super) struct Register<'a>(&'a mut [i64]);

impl Register<'_> {
    pub fn cells_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.0)
    }
}
