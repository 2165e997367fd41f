//! A stage that starts with a reduction.

use bytemuck::Pod;
use overtake_array::ir::Reduction;
use overtake_array::{Array, DType};
use overtake_plan::{Access, Reduce, Stage, Term};

use super::workspace::Workspace;
use crate::blas::elementwise::evaluation::Evaluation;
use crate::blas::elementwise::registers::Registers;
use crate::blas::grid::memory::{Reads, Target};
use crate::blas::grid::part::Part;
use crate::blas::grid::strip::{STRIP, Strip};
use crate::vector::math::{self, Number, Real};

/// The stage's results are of type `T`.
pub(super) fn run<R: Real, T: Pod>(
    reduce: &Reduce,
    stage: &Stage,
    part: &Part,
    reads: Reads<'_>,
    target: &mut Target<'_>,
    Workspace { expr, body, block, .. }: &mut Workspace,
) {
    let mut evaluation =
        Evaluation::<R>::new(&stage.expr, stage.columns, part.clone(), reads, expr);
    for strip in evaluation.strips() {
        match (summed_across::<R>(reduce, reads), reduce.body.dtype()) {
            (Some((source, access)), _) => sum_across(source, access, reduce.length, strip, block),
            (None, DType::Int) => reduce_rows::<R, i64>(reduce, strip, reads, body, block),
            (None, _) => reduce_rows::<R, R>(reduce, strip, reads, body, block),
        }
        let results = evaluation.run::<T>(strip, block.bytes());
        strip.scatter(results, &stage.store, stage.columns, target);
    }
}

/// What is summed, if that is an array in which the rows lie side by side, as a picture's channels do.
fn summed_across<'a, R: Real>(
    reduce: &'a Reduce,
    reads: Reads<'a>,
) -> Option<(&'a [R], &'a Access)> {
    let [step] = &reduce.body.steps[..] else { return None };
    let Term::Load { buffer, access } = step.term else { return None };
    let access = &reduce.body.accesses[access];
    let suits = reduce.function == Reduction::Sum
        && step.dtype != DType::Int
        && !reads.is_narrow(buffer)
        && access.row_axes.first().is_some_and(|axis| axis.stride == 1 && axis.extent >= 8);
    suits.then(|| (reads.get(buffer), access))
}

fn sum_across<R: Real>(
    source: &[R],
    access: &Access,
    length: usize,
    outer: Strip,
    reduced: &mut Array,
) {
    let mut sums = [R::Sum::default(); STRIP];
    for (rows, _) in outer.lines(access) {
        let source = &source[access.row_start(outer.row + rows.start)..];
        for at in 0..length {
            R::accumulate_each(&mut sums[rows.clone()], &source[at * access.column_stride..]);
        }
    }
    let reduced = bytemuck::cast_slice_mut::<u8, R>(reduced.bytes_mut());
    reduced.iter_mut().zip(&sums[..outer.rows]).for_each(|(to, &sum)| *to = R::from_sum(sum));
}

/// Reduces the body's rows that `outer` covers, into `reduced`.
fn reduce_rows<R: Real, T: Number>(
    reduce: &Reduce,
    outer: Strip,
    reads: Reads<'_>,
    registers: &mut Registers,
    reduced: &mut Array,
) {
    debug_assert!(outer.rows <= STRIP);
    let reduced = reduced.bytes_mut();
    let part = Part { rows: outer.row..outer.row + outer.rows, columns: 0..reduce.length };
    let mut body = Evaluation::<R>::new(&reduce.body, reduce.length, part, reads, registers);
    let mut sum = T::Sum::default();
    let mut best = T::zeroed();
    let mut best_at = 0;
    for strip in body.strips() {
        for (row, cells) in body.run::<T>(strip, &[]).chunks(strip.columns).enumerate() {
            let at = strip.row + row - outer.row;
            let starts_row = strip.column == 0;
            if reduce.function == Reduction::Sum {
                sum = T::accumulate(if starts_row { T::Sum::default() } else { sum }, cells);
                bytemuck::cast_slice_mut(reduced)[at] = T::from_sum(sum);
                continue;
            }
            let largest = math::largest(cells);
            if starts_row || math::exceeds(largest, best) {
                best = largest;
                if reduce.function == Reduction::ArgMax {
                    best_at = strip.column + math::position(cells, best);
                }
            }
            match reduce.function {
                Reduction::ArgMax => bytemuck::cast_slice_mut(reduced)[at] = best_at as i64,
                _ => bytemuck::cast_slice_mut(reduced)[at] = best,
            }
        }
    }
}
