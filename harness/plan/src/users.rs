//! Who reads each value and each buffer. Each is found once, since a model may have thousands.

use overtake_array::{Program, Value};

use crate::{Place, Plan, Stage};

/// By value: the operations that read it, each once.
pub(crate) fn of_values(program: &Program) -> Vec<Vec<Value>> {
    let mut users = vec![Vec::new(); program.nodes().len()];
    for (index, node) in program.nodes().iter().enumerate() {
        node.op.operands().into_iter().for_each(|operand| users[operand.0].push(Value(index)));
    }
    users.iter_mut().for_each(Vec::dedup);
    users
}

/// By buffer: the stage that reads it, if it is scratch that one stage writes and one reads.
pub(crate) fn only_readers(plan: &Plan) -> Vec<Option<usize>> {
    let mut uses = vec![(0, Vec::new()); plan.buffers.len()];
    for (index, stage) in plan.stages.iter().enumerate() {
        uses[stage.target].0 += 1;
        stage.reads().into_iter().for_each(|buffer| uses[buffer].1.push(index));
    }
    let each = uses.iter().zip(&plan.buffers).map(|((writers, readers), buffer)| {
        let &[only] = &readers[..] else { return None };
        (*writers == 1 && buffer.place == Place::Scratch).then_some(only)
    });
    each.collect()
}

/// Drops the stages that write scratch which nothing reads, as a halo's number is.
pub(crate) fn drop_unread(plan: &mut Plan) {
    let mut is_read: Vec<bool> = plan.buffers.iter().map(|b| b.place != Place::Scratch).collect();
    plan.stages.iter().flat_map(Stage::reads).for_each(|buffer| is_read[buffer] = true);
    plan.stages.retain(|stage| is_read[stage.target]);
}

/// Drops stages whose work a later one has taken on. Each comes with that one, in order.
pub(crate) fn absorb(plan: &mut Plan, absorbed: &[(usize, usize)]) {
    let mut kept = vec![true; plan.stages.len()];
    for &(earlier, later) in absorbed.iter().rev() {
        let computes = std::mem::take(&mut plan.stages[earlier].computes);
        plan.stages[later].computes.splice(..0, computes);
        kept[earlier] = false;
    }
    let mut kept = kept.into_iter();
    plan.stages.retain(|_| kept.next() == Some(true));
}
