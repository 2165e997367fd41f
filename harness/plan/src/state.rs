//! Replaces state where it lies. An optimiser's step would otherwise write each array twice.

use crate::{BufferId, Head, Place, Plan, Stage, Term};

/// Takes a plan with one buffer per value, which ends by copying each new value over its state.
pub(crate) fn update_in_place(plan: &mut Plan) {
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
        stage.target = state;
        let reads = plan.stages.iter_mut().flat_map(Stage::reads_mut);
        reads.filter(|read| **read == new).for_each(|read| *read = state);
    }
}

/// If the stage only copies a new value over its state, and the stage that makes that value could
/// write there itself: that stage, the value's buffer and the state's.
fn needless(plan: &Plan, copy: usize) -> Option<(usize, BufferId, BufferId)> {
    let Stage { head: None, expr, target: state, store, .. } = &plan.stages[copy] else {
        return None;
    };
    let [step] = expr.steps[..] else { return None };
    let Term::Load { buffer: new, access } = step.term else { return None };
    let from = &plan.buffers[new];
    let to = &plan.buffers[*state];
    let whole = matches!((from.place, to.place), (Place::Scratch, Place::State(_)))
        && (from.dtype, from.elements) == (to.dtype, to.elements)
        && expr.accesses[access] == *store;

    let mut makers = (0..copy).filter(|&at| whole && plan.stages[at].target == new);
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
