//! Runs one part of a stage on one thread.

mod attention;
mod blocks;
mod finish;
mod indexed;
mod product;
mod rank;
mod reduce;
mod workspace;

use std::sync::Arc;

use overtake_array::{DType, Precision};
use overtake_plan::{Head, Stage};

use crate::blas::elementwise::pass::Pass;
use crate::blas::gemm::packed::Packed;
use crate::blas::grid::memory::Frame;
use crate::blas::grid::part::Part;
use crate::vector::math::Real;
use finish::Finish;
pub(super) use workspace::Workspace;

/// What a session makes for a stage when it opens.
pub(super) struct Prepared {
    /// The right side of its product.
    pub packed: Option<Arc<Packed>>,
    pub pass: Option<Pass>,
}

pub(super) fn run(
    stage: &Stage,
    prepared: &Prepared,
    part: &Part,
    frame: &mut Frame<'_>,
    workspace: &mut Workspace,
) {
    match frame.precision() {
        Precision::F64 => run_in::<f64>(stage, prepared, part, frame, workspace),
        _ => run_in::<f32>(stage, prepared, part, frame, workspace),
    }
}

fn run_in<R: Real>(
    stage: &Stage,
    Prepared { packed, pass }: &Prepared,
    part: &Part,
    frame: &mut Frame<'_>,
    workspace: &mut Workspace,
) {
    let (mut target, reads) = frame.split(stage.target);
    let target = &mut target;
    let finish = Finish { stage, pass: pass.as_ref(), reads };
    match &stage.head {
        None | Some(Head::Previous) => {}
        Some(Head::Reduce(head)) if stage.expr.dtype() == DType::Int => {
            return reduce::run::<R, i64>(head, stage, part, reads, target, workspace);
        }
        Some(Head::Reduce(head)) => {
            return reduce::run::<R, R>(head, stage, part, reads, target, workspace);
        }
        Some(Head::Product(head)) if packed.is_some() || !product::is_plain(head, stage) => {
            return blocks::run::<R>(head, packed.as_deref(), finish, part, target, workspace);
        }
        Some(Head::Product(head)) => {
            product::run::<R>(head, stage, part, reads, target, &mut workspace.rows)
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
    // Each of those heads has left its results in the target.
    if !stage.expr.is_identity() {
        finish.run::<R>(part, None, target, &mut workspace.expr);
    }
}
