//! Runs one part of a stage on one thread.

mod attention;
mod im2col;
mod indexed;
mod product;
mod rank;
mod workspace;

use bytemuck::Pod;
use overtake_array::ir::Reduction;
use overtake_array::{Array, DType, Precision};
use overtake_plan::{Grouped, Head, Plan, Pooled, Reduce, Stage};

use crate::blas::elementwise::evaluation::Evaluation;
use crate::blas::elementwise::registers::Registers;
use crate::blas::gemm::mixed;
use crate::blas::gemm::packed::Packed;
use crate::blas::grid::memory::{Frame, Reads, Target};
use crate::blas::grid::part::Part;
use crate::blas::grid::strip::{STRIP, Strip};
use crate::vector::math::{self, Number, Real};
pub(super) use workspace::Workspace;

/// A workspace that suits every stage of these plans.
pub(super) fn workspace(plans: &[Plan]) -> Workspace {
    let stages = || plans.iter().flat_map(|plan| &plan.stages);
    let block = stages().map(|stage| match &stage.head {
        Some(Head::Attention(head)) => attention::block_cells(head),
        Some(Head::Pooled(head)) => rank::block_cells(head),
        _ => 0,
    });
    Workspace {
        expr: Registers::new(stages().map(|stage| (&stage.expr, stage.columns))),
        body: Registers::new(stages().filter_map(Stage::body)),
        block: Array::zeros(DType::Int, &[block.fold(STRIP, usize::max)]),
        rows: Array::zeros(DType::Int, &[plans.iter().flat_map(left_sides).max().unwrap_or(0)]),
    }
}

fn left_sides(plan: &Plan) -> impl Iterator<Item = usize> {
    plan.stages.iter().filter_map(|stage| match &stage.head {
        Some(Head::Product(product)) if product.im2col.is_some() => Some(im2col::room(product)),
        Some(Head::Product(product) | Head::Pooled(Pooled { product, .. })) => {
            plan.is_mixed(product).then(|| mixed::room(product))
        }
        Some(Head::Grouped(Grouped { product, .. })) => {
            Some(crate::indexed::room(product.m, product.k, stage.columns))
        }
        _ => None,
    })
}

/// `packed` is the right side of its product, if that was packed.
pub(super) fn run(
    stage: &Stage,
    packed: Option<&Packed>,
    part: &Part,
    frame: &mut Frame<'_>,
    workspace: &mut Workspace,
) {
    match frame.precision() {
        Precision::F64 => run_in::<f64>(stage, packed, part, frame, workspace),
        _ => run_in::<f32>(stage, packed, part, frame, workspace),
    }
}

fn run_in<R: Real>(
    stage: &Stage,
    packed: Option<&Packed>,
    part: &Part,
    frame: &mut Frame<'_>,
    workspace: &mut Workspace,
) {
    let (mut target, reads) = frame.split(stage.target);
    let target = &mut target;
    match &stage.head {
        None | Some(Head::Previous | Head::Reduce(_)) => {}
        Some(Head::Product(head)) => {
            product::run::<R>(head, packed, stage, part, reads, target, workspace)
        }
        Some(Head::Scatter(head)) => {
            indexed::scatter::<R>(head, stage, part, reads, target, workspace)
        }
        Some(Head::Grouping(head)) => indexed::group(head, stage, reads, target),
        Some(Head::Grouped(head)) => {
            indexed::multiply_groups::<R>(head, stage, part, reads, target, workspace)
        }
        Some(Head::Attention(head)) => {
            attention::run::<R>(head, stage, part, reads, target, workspace)
        }
        Some(Head::Rank(head)) if R::DTYPE == DType::Double => {
            rank::order(head, stage.columns, part, reads, target)
        }
        Some(Head::Rank(head)) => rank::rank(head, stage.columns, part, reads, target, workspace),
        Some(Head::Pooled(head)) => rank::search(head, stage, part, reads, target, workspace),
    }
    // Every head but a reduction has left its results in the target.
    if stage.expr.is_identity() && !matches!(stage.head, Some(Head::Reduce(_))) {
        return;
    }
    match stage.expr.dtype() {
        DType::Int => finish::<R, i64>(stage, part, reads, target, workspace),
        _ => finish::<R, R>(stage, part, reads, target, workspace),
    }
}

fn finish<R: Real, T: Pod>(
    stage: &Stage,
    part: &Part,
    reads: Reads<'_>,
    target: &mut Target<'_>,
    Workspace { expr, body, block, .. }: &mut Workspace,
) {
    let mut evaluation =
        Evaluation::<R>::new(&stage.expr, stage.columns, part.clone(), reads, expr);
    for strip in evaluation.strips() {
        let head: &[u8] = match &stage.head {
            None => &[],
            Some(Head::Reduce(reduce)) => {
                match reduce.body.dtype() {
                    DType::Int => reduce_rows::<R, i64>(reduce, strip, reads, body, block),
                    _ => reduce_rows::<R, R>(reduce, strip, reads, body, block),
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
