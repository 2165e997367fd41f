//! Runs one part of a stage on one thread.

use bytemuck::Pod;
use overtake_array::ir::Reduction;
use overtake_array::{Array, DType};
use overtake_plan::{Head, Reduce, Stage};

use super::evaluation::Evaluation;
use super::math::{self, Number};
use super::memory::{Frame, Reads, Target};
use super::packed::Packed;
use super::part::Part;
use super::registers::{Registers, Workspace};
use super::strip::{STRIP, Strip};
use super::{attention, product, rank};

pub(super) fn run(
    (stage, packed): (&Stage, Option<&Packed>),
    part: &Part,
    frame: &mut Frame<'_>,
    workspace: &mut Workspace,
) {
    let (mut target, reads) = frame.split(stage.target);
    let target = &mut target;
    match &stage.head {
        None | Some(Head::Reduce(_)) => {}
        Some(Head::Product(head)) => product::run((head, packed), stage, part, reads, target),
        Some(Head::Attention(head)) => attention::run(head, stage, part, reads, target, workspace),
        Some(Head::Rank(head)) => rank::rank(head, stage.columns, part, reads, target, workspace),
        Some(Head::Search(head)) => rank::search(head, stage, part, reads, target, workspace),
        Some(Head::Pooled { .. }) => unreachable!("a CPU's plan streams"),
    }
    // Every head but a reduction has left its results in the target.
    if stage.expr.is_identity() && !matches!(stage.head, Some(Head::Reduce(_))) {
        return;
    }
    match stage.expr.dtype() {
        DType::Float => finish::<f32>(stage, part, reads, target, workspace),
        DType::Int => finish::<i64>(stage, part, reads, target, workspace),
    }
}

fn finish<T: Pod>(
    stage: &Stage,
    part: &Part,
    reads: Reads<'_>,
    target: &mut Target<'_>,
    Workspace { expr, body, block }: &mut Workspace,
) {
    let mut evaluation = Evaluation::new(&stage.expr, stage.columns, part.clone(), reads, expr);
    for strip in evaluation.strips() {
        let head: &[u8] = match &stage.head {
            None => &[],
            Some(Head::Reduce(reduce)) => {
                match reduce.body.dtype() {
                    DType::Float => reduce_rows::<f32>(reduce, strip, reads, body, block),
                    DType::Int => reduce_rows::<i64>(reduce, strip, reads, body, block),
                }
                block.bytes()
            }
            Some(_) => {
                bytemuck::cast_slice(target.cells::<T>(strip.start(&stage.store, 0), strip.len()))
            }
        };
        let results = evaluation.run::<T>(strip, head);
        strip.scatter(results, &stage.store, stage.columns, target);
    }
}

/// Reduces the body's rows that `outer` covers, into `reduced`.
fn reduce_rows<T: Number>(
    reduce: &Reduce,
    outer: Strip,
    reads: Reads<'_>,
    registers: &mut Registers,
    reduced: &mut Array,
) {
    debug_assert!(outer.rows <= STRIP);
    let reduced = reduced.bytes_mut();
    let part = Part { rows: outer.row..outer.row + outer.rows, columns: 0..reduce.length };
    let mut body = Evaluation::new(&reduce.body, reduce.length, part, reads, registers);
    let (mut sum, mut best, mut best_at) = (T::Sum::default(), T::zeroed(), 0);
    for strip in body.strips() {
        for (row, cells) in body.run::<T>(strip, &[]).chunks(strip.columns).enumerate() {
            let (at, starts_row) = (strip.row + row - outer.row, strip.column == 0);
            if reduce.function == Reduction::Sum {
                sum = T::accumulate(if starts_row { T::Sum::default() } else { sum }, cells);
                bytemuck::cast_slice_mut(reduced)[at] = T::from_sum(sum);
                continue;
            }
            let largest = math::largest(cells);
            if starts_row || largest > best {
                best = largest;
                if reduce.function == Reduction::ArgMax {
                    best_at = strip.column + cells.iter().position(|&x| x == best).unwrap_or(0);
                }
            }
            match reduce.function {
                Reduction::ArgMax => bytemuck::cast_slice_mut(reduced)[at] = best_at as i64,
                _ => bytemuck::cast_slice_mut(reduced)[at] = best,
            }
        }
    }
}
