//! Joins a product, row-wise work on it and a second product into one stage.

use crate::{Access, Attention, Head, Plan, Stage, Term, users};

/// A row of scores then fits any device's local memory many times over. Beyond this, or with longer
/// vectors, separate tiled products win anyway.
const LONGEST: usize = 256;

/// Takes a plan with one buffer per value, so that a stage can move later without harm.
pub(crate) fn fuse(plan: &mut Plan) {
    let readers = users::only_readers(plan);
    let mut absorbed = Vec::new();
    for first in 0..plan.stages.len() {
        if let Some((middle, last, attention)) = joined(plan, &readers, first) {
            plan.stages[last].head = Some(Head::Attention(attention));
            absorbed.extend([(first, last), (middle, last)]);
        }
    }
    users::absorb(plan, &absorbed);
}

fn joined(
    plan: &Plan,
    readers: &[Option<usize>],
    first: usize,
) -> Option<(usize, usize, Attention)> {
    let opening = &plan.stages[first];
    let Some(Head::Product(scores)) = &opening.head else { return None };
    let middle = readers[opening.target]?;
    let rows = &plan.stages[middle];
    let last = readers[rows.target]?;
    let closing = &plan.stages[last];
    let Some(Head::Product(mix)) = &closing.head else { return None };

    let keys = opening.columns;
    let whole = |access: &Access| *access == Access::grid(&[(opening.rows, keys)], 1);
    let plain = |stage: &Stage| stage.expr.is_identity();
    let fits = plain(opening)
        && plain(closing)
        && rows.expr.is_row_wise()
        && (rows.rows, rows.columns) == (opening.rows, keys)
        && (mix.batches, mix.m, mix.k) == (scores.batches, scores.m, keys)
        && keys.max(scores.k).max(closing.columns) <= LONGEST
        && whole(&opening.store)
        && mix.right.buffer != rows.target
        && [scores, mix].iter().all(|p| !plan.is_mixed(p))
        && (mix.left.row_stride, mix.left.column_stride) == (keys, 1)
        && mix.left.batch == Access::grid(&[(mix.batches, mix.m * keys)], 0);
    if !fits {
        return None;
    }
    let mut body = rows.expr.clone();
    for step in &mut body.steps {
        match step.term {
            Term::Load { buffer, access } if buffer == opening.target => {
                step.term = whole(&body.accesses[access]).then_some(Term::Head)?;
            }
            Term::Gather { buffer, .. } if buffer == opening.target => return None,
            _ => {}
        }
    }
    let attention = Attention { scores: scores.clone(), keys, body, values: mix.right.clone() };
    Some((middle, last, attention))
}
