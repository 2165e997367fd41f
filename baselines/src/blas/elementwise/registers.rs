//! One thread's room for the steps of an expression.

use bytemuck::Pod;
use overtake_array::{Array, DType};
use overtake_plan::Expr;

use crate::blas::grid::strip::STRIP;

/// Five cache lines between registers keep them from all falling in the same sets of the cache.
const PADDING: usize = 40;

/// For each step of an expression, its results for one strip, of either type.
pub(crate) struct Registers {
    cells: Array,
    pitch: usize,
}

impl Registers {
    pub fn new<'a>(grids: impl Iterator<Item = (&'a Expr, usize)>) -> Self {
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
pub(crate) struct Earlier<'a> {
    cells: &'a [i64],
    pitch: usize,
}

impl<'a> Earlier<'a> {
    pub fn get<T: Pod>(self, step: usize) -> &'a [T] {
        bytemuck::cast_slice(&self.cells[step * self.pitch..][..self.pitch])
    }
}

pub(crate) struct Register<'a>(&'a mut [i64]);

impl Register<'_> {
    pub fn cells_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.0)
    }
}
