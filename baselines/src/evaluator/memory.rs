//! When the evaluator's values die, and how much memory they take together.

use overtake_array::ir::{Op, Role};
use overtake_array::{DType, Program, Value};

/// By operation: the values that nothing needs after it.
pub(super) fn deaths(program: &Program, kept: &[Value]) -> Vec<Vec<Value>> {
    let mut last_use: Vec<usize> = (0..program.nodes().len()).collect();
    for (index, node) in program.nodes().iter().enumerate() {
        node.op.operands().into_iter().for_each(|operand| last_use[operand.0] = index);
    }
    let mut deaths = vec![Vec::new(); last_use.len()];
    for (value, index) in last_use.into_iter().enumerate() {
        if !kept.contains(&Value(value)) {
            deaths[index].push(Value(value));
        }
    }
    deaths
}

/// An upper bound on the memory that evaluating `program` takes beside its float residents.
pub fn working_bytes(program: &Program) -> u64 {
    let mut in_place: Vec<bool> = Vec::new();
    for node in program.nodes() {
        in_place.push(match node.op {
            Op::Input { role, .. } => role != Role::Fresh && node.dtype == DType::Float,
            Op::Transpose { of, .. } | Op::Slice { of, .. } => in_place[of.0],
            _ => false,
        });
    }
    let bytes = |value: Value| 8 * program.node(value).elements() as u64;
    let new_bytes = |value: Value| if in_place[value.0] { 0 } else { bytes(value) };
    let outputs = program.outputs().into_iter().map(|port| port.value);
    let kept: Vec<Value> = outputs.chain(program.updates().iter().map(|u| u.value)).collect();
    let mut live = 0;
    let mut peak = 0;
    for (index, dead) in deaths(program, &kept).into_iter().enumerate() {
        // An operation may copy its operands, into f64 or into row-major order.
        let copies = match &program.node(Value(index)).op {
            Op::Transpose { .. } | Op::Slice { .. } => 0,
            Op::Matmul { left, .. } => bytes(*left),
            Op::Gather { .. } => bytes(Value(index)),
            op => op.operands().into_iter().map(bytes).sum(),
        };
        live += new_bytes(Value(index));
        peak = peak.max(live + copies);
        live -= dead.into_iter().map(new_bytes).sum::<u64>();
    }
    peak
}
