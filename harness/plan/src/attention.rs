//! Joins a product, row-wise work on it and a second product into one stage.

use crate::{Access, Attention, Head, Plan, Step, Target, Term, users};

/// A row of scores then fits any device's local memory many times over. Beyond this, a back end
/// must take the keys in blocks.
const LONGEST: usize = 256;

/// Takes a plan with one buffer per value, so that a stage can move later without harm.
pub(crate) fn fuse(plan: &mut Plan, target: Target) {
    let readers = users::only_readers(plan);
    let mut absorbed = Vec::new();
    for first in 0..plan.stages.len() {
        if let Some((middle, last, attention)) = joined(plan, &readers, first, target) {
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
    target: Target,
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
    let dtype = |buffer: usize| plan.buffers[buffer].dtype;
    let fits = rows.expr.is_row_wise()
        && (rows.rows, rows.columns) == (opening.rows, keys)
        && (mix.batches, mix.m, mix.k) == (scores.batches, scores.m, keys)
        && whole(&opening.store)
        && closing.reads_once(rows.target)
        && mix.left.buffer == rows.target
        && plan.buffers[closing.target].halo.is_none()
        && dtype(scores.left.buffer) == dtype(mix.right.buffer)
        && [scores, mix].iter().all(|p| !plan.is_mixed(p))
        && (mix.left.row_stride, mix.left.column_stride) == (keys, 1)
        && mix.left.batch == Access::grid(&[(mix.batches, mix.m * keys)], 0);
    if !fits {
        return None;
    }
    // What follows the first product comes first, and the row-wise work reads its result.
    let mut body = opening.expr.clone();
    let score = body.steps.len() - 1;
    let accesses = body.accesses.len();
    body.accesses.extend_from_slice(&rows.expr.accesses);
    let mut moved = Vec::new();
    for step in &rows.expr.steps {
        match step.term {
            Term::Load { buffer, access } if buffer == opening.target => {
                moved.push((whole(&rows.expr.accesses[access]) && !step.per_row).then_some(score)?);
            }
            Term::Gather { buffer, .. } if buffer == opening.target => return None,
            term => {
                body.steps.push(Step { term: term.moved(|step| moved[step], accesses), ..*step });
                moved.push(body.steps.len() - 1);
            }
        }
    }
    let depth = scores.k.max(closing.columns);
    let runs_long = depth <= target.long_attention_depth
        && scores.m >= Attention::MANY_QUERIES
        && body.as_softmax().is_some();
    let attention = Attention { scores: scores.clone(), keys, body, values: mix.right.clone() };
    (keys.max(depth) <= LONGEST || runs_long).then_some((middle, last, attention))
}
