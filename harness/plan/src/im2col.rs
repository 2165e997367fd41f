//! Lets a product read overlapping windows where they lie. Stored as a matrix, a
//! convolution's windows would be many times its input, and would leave the cache.

use crate::{Access, Head, Im2col, Place, Plan, Product, Term, users};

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
    let Plan { stages, buffers, .. } = plan;
    for stage in stages {
        if let Some(Head::Product(product)) = &mut stage.head
            && buffers[product.left.buffer].dtype == buffers[product.right.buffer].dtype
        {
            stack(product);
        }
    }
}

/// Makes one tall product of batches that share their right side, as the lines of a picture do.
fn stack(product: &mut Product) {
    let Product { batches, m, k, left, right, im2col } = product;
    let fits = *batches > 1
        && *batches * *m > Product::FEW_ROWS
        && right.batch.repeats_rows()
        && left.column_stride == 1
        && im2col.is_none();
    if fits {
        let mut rows = Access::grid(&[(*m, left.row_stride)], 0);
        rows.row_axes.append(&mut left.batch.row_axes);
        *im2col = Some(Im2col { rows, runs: Access::grid(&[], 0), run: *k });
        right.batch.row_axes.clear();
        *m *= std::mem::replace(batches, 1);
    }
}

fn joined(plan: &Plan, readers: &[Option<usize>], index: usize) -> Option<(usize, Product)> {
    let copy = &plan.stages[index];
    let ([step], None) = (&copy.expr.steps[..], &copy.head) else { return None };
    let Term::Load { buffer, access } = step.term else { return None };
    let reader = readers[copy.target]?;
    let stage = &plan.stages[reader];
    let Some(Head::Product(product)) = &stage.head else { return None };
    let Product { batches, m, k, ref left, .. } = *product;
    let access = &copy.expr.accesses[access];
    let run = copy.columns;
    let source = &plan.buffers[buffer];

    let fits = stage.reads_once(copy.target)
        && left.buffer == copy.target
        && left.batch == Access::grid(&[(batches, m * k)], 0)
        && (left.row_stride, left.column_stride) == (k, 1)
        && copy.rows * run == batches * m * k
        && m > Product::FEW_ROWS
        && !plan.is_mixed(product)
        && copy.store == Access::grid(&[(copy.rows, run)], 1)
        && access.column_stride == 1
        && run >= Im2col::SHORTEST_RUN
        && k.is_multiple_of(run)
        && source.dtype == plan.buffers[copy.target].dtype
        && !matches!(source.place, Place::State(_));
    let (runs, starts) = fits.then(|| access.split(k / run))??;
    let (rows, batch) = starts.split(m)?;
    let mut product = product.clone();
    product.left.buffer = buffer;
    product.left.batch = batch;
    product.im2col = Some(Im2col { rows, runs, run });
    Some((reader, product))
}
