//! A stage's elementwise work, and the store.

use bytemuck::Pod;
use overtake_array::DType;
use overtake_plan::Stage;

use crate::blas::elementwise::evaluation::Evaluation;
use crate::blas::elementwise::pass::Pass;
use crate::blas::elementwise::registers::Registers;
use crate::blas::grid::memory::{Reads, Target};
use crate::blas::grid::part::Part;
use crate::vector::math::Real;

#[derive(Clone, Copy)]
pub(super) struct Finish<'a> {
    pub stage: &'a Stage,
    pub pass: Option<&'a Pass>,
    pub reads: Reads<'a>,
}

impl Finish<'_> {
    /// `heads` holds the head's results for the part, densely, unless they are in the target.
    pub fn run<R: Real>(
        self,
        part: &Part,
        heads: Option<&[R]>,
        target: &mut Target<'_>,
        registers: &mut Registers,
    ) {
        match self.pass.filter(|_| Pass::suits(part)) {
            Some(pass) => {
                pass.run(self.stage, part, heads.map(bytemuck::cast_slice), self.reads, target)
            }
            None if self.stage.expr.dtype() == DType::Int => {
                self.in_steps::<R, i64>(part, heads, target, registers)
            }
            None => self.in_steps::<R, R>(part, heads, target, registers),
        }
    }

    fn in_steps<R: Real, T: Pod>(
        self,
        part: &Part,
        heads: Option<&[R]>,
        target: &mut Target<'_>,
        registers: &mut Registers,
    ) {
        let Stage { expr, columns, store, head, .. } = self.stage;
        let mut evaluation =
            Evaluation::<R>::new(expr, *columns, part.clone(), self.reads, registers);
        for strip in evaluation.strips() {
            let head: &[u8] = match heads {
                None if head.is_none() => &[],
                None => bytemuck::cast_slice(target.cells::<T>(strip.start(store, 0), strip.len())),
                Some(heads) => {
                    let row = (strip.row - part.rows.start) * part.columns.len();
                    bytemuck::cast_slice(&heads[row + strip.column - part.columns.start..])
                }
            };
            let results = evaluation.run::<T>(strip, head);
            strip.scatter(results, store, *columns, target);
        }
    }
}
