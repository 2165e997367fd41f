//! Lets a product read overlapping windows where they lie. Stored as a matrix, a
//! convolution's windows would be many times its input, and would leave the cache.

use crate::{Access, Head, Im2col, Place, Plan, Product, Term, users};

/// Shorter runs are copied faster by a stage of their own.
const SHORTEST_RUN: usize = 16;

/// Takes a plan with one buffer per value, so that a copy can move later without harm.
pub(crate) fn fuse(plan: &mut Plan) {
    let readers = users::only_readers(plan);
    let mut absorbed = Vec::new();
    for copy in 0..plan.stages.len() {
        if let Some((reader, product)) = joined(plan, &readers, copy) {
            plan.stages[reader].head = Some(Head::Product(product));
            absorbed.push((copy, reader));
        }
    }
    users::absorb(plan, &absorbed);
}

fn joined(plan: &Plan, readers: &[Option<usize>], index: usize) -> Option<(usize, Product)> {
    let copy = &plan.stages[index];
    let ([step], None) = (&copy.expr.steps[..], &copy.head) else { return None };
    let Term::Load { buffer, access } = step.term else { return None };
    let reader = readers[copy.target]?;
    let stage = &plan.stages[reader];
    let Some(Head::Product(product)) = &stage.head else { return None };
    let access = &copy.expr.accesses[access];
    let run = copy.columns;
    let source = &plan.buffers[buffer];

    let mut others = stage.clone();
    let fits = others.reads_mut().iter().filter(|read| ***read == copy.target).count() == 1
        && product.left.buffer == copy.target
        && (product.batches, product.left.batch.offset) == (1, 0)
        && (product.left.row_stride, product.left.column_stride) == (product.k, 1)
        && product.m > Product::FEW_ROWS
        && copy.store == Access::grid(&[(copy.rows, run)], 1)
        && access.column_stride == 1
        && run >= SHORTEST_RUN
        && product.k.is_multiple_of(run)
        && source.dtype == plan.buffers[copy.target].dtype
        && !matches!(source.place, Place::State(_));
    let mut product = product.clone();
    product.left.buffer = buffer;
    product.im2col = Some(Im2col { access: access.clone(), run });
    fits.then_some((reader, product))
}
