//! Writes arrays where they lie. An optimiser's step would otherwise write each array twice, and a
//! scatter would copy a whole table to change a few rows.

use crate::{BufferId, Head, Place, Plan, Stage, Term};

/// Lets a scatter work on its table, and not on a copy, if nothing reads the table later. That is
/// scratch, or state that the result replaces. Takes a plan with one buffer per value.
pub(crate) fn scatter(plan: &mut Plan) {
    // The stage before a scatter fills its target.
    for copy in (0..plan.stages.len()).rev() {
        let next = plan.stages.get(copy + 1).and_then(|next| next.head.as_ref());
        if !matches!(next, Some(Head::Scatter(_))) {
            continue;
        }
        let result = plan.stages[copy].target;
        let Some(table) = copied(plan, copy) else { continue };
        if plan.stages[copy + 1..].iter().any(|later| later.reads().contains(&table)) {
            continue;
        }
        let replaces =
            |&at: &usize| plan.stages[at].target == table && copied(plan, at) == Some(result);
        match (plan.buffers[table].place, (copy..plan.stages.len()).find(replaces)) {
            (Place::State(_), Some(update)) => _ = plan.stages.remove(update),
            (Place::Scratch, _) => {}
            _ => continue,
        }
        plan.stages.remove(copy);
        rename(plan, result, table);
    }
}

/// The buffer of which the stage only makes a whole copy, in the same format.
fn copied(plan: &Plan, stage: usize) -> Option<BufferId> {
    let Stage { head: None, expr, target, store, .. } = &plan.stages[stage] else { return None };
    let [step] = expr.steps[..] else { return None };
    let Term::Load { buffer, access } = step.term else { return None };
    let from = &plan.buffers[buffer];
    let to = &plan.buffers[*target];
    let is_whole = (from.dtype, from.elements) == (to.dtype, to.elements)
        && from.halo.is_none()
        && to.halo.is_none();
    (is_whole && expr.accesses[access] == *store).then_some(buffer)
}

fn rename(plan: &mut Plan, old: BufferId, new: BufferId) {
    for stage in &mut plan.stages {
        stage.reads_mut().into_iter().filter(|read| **read == old).for_each(|read| *read = new);
        if stage.target == old {
            stage.target = new;
        }
    }
}

/// Takes a plan with one buffer per value, which ends by copying each new value over its state.
pub(crate) fn update_state(plan: &mut Plan) {
    for copy in (0..plan.stages.len()).rev() {
        let Some((maker, new, state)) = needless(plan, copy) else { continue };
        plan.stages.remove(copy);
        let stage = &mut plan.stages[maker];
        for step in &mut stage.expr.steps {
            if matches!(step.term, Term::Load { buffer, .. } if buffer == state) {
                step.term = Term::Head;
            }
        }
        stage.head = Some(Head::Previous);
        rename(plan, new, state);
    }
}

/// If the stage only copies a new value over its state, and the stage that makes that value could
/// write there itself: that stage, the value's buffer and the state's.
fn needless(plan: &Plan, copy: usize) -> Option<(usize, BufferId, BufferId)> {
    let new = copied(plan, copy)?;
    let state = &plan.stages[copy].target;
    let places = (plan.buffers[new].place, plan.buffers[*state].place);
    let is_update = matches!(places, (Place::Scratch, Place::State(_)));

    let mut makers = (0..copy).filter(|&at| is_update && plan.stages[at].target == new);
    let maker = makers.next().filter(|_| makers.next().is_none())?;
    let Stage { head, expr, store, .. } = &plan.stages[maker];
    let cell_for_cell = expr.steps.iter().all(|step| match step.term {
        Term::Load { buffer, access } => buffer != *state || expr.accesses[access] == *store,
        Term::Gather { buffer, .. } => buffer != *state,
        Term::Across(..) => false,
        _ => true,
    });
    let is_last = plan.stages[maker + 1..].iter().all(|later| !later.reads().contains(state));
    (head.is_none() && cell_for_cell && is_last).then_some((maker, new, *state))
}
