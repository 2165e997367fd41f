//! Moves elementwise steps ahead of the reshapes and transposes that they follow.
//!
//! A change of layout ends a stage, so an activation between two of them would be a pass of its own.
//! Ahead of them, it joins the stage that computes its operand.

use std::collections::HashMap;

use overtake_array::Value;
use overtake_array::ir::Op;

use crate::dag::Dag;

/// By the value that they move up to: the steps, in order. `results` are read by the caller.
pub fn hoisted<Key: std::hash::Hash + Eq>(
    dag: &Dag<Key>,
    needed: &[Value],
    results: &[Value],
) -> HashMap<Value, Vec<Value>> {
    let mut users: HashMap<Value, Vec<Value>> = HashMap::new();
    for &user in needed {
        dag.op(user).operands().into_iter().for_each(|of| users.entry(of).or_default().push(user));
    }
    let users_of = |value: Value| users.get(&value).map_or(&[][..], Vec::as_slice);
    let only_user = |value: &Value| match users_of(*value) {
        &[user] if !results.contains(value) => Some(user),
        _ => None,
    };
    let is_view = |value: Value| matches!(dag.op(value), Op::Reshape { .. } | Op::Transpose { .. });
    let is_elementwise =
        |value: Value| matches!(dag.op(value), Op::Unary { .. } | Op::Binary { .. });
    let takes_a_prologue = |value: Value| {
        is_elementwise(value) || matches!(dag.op(value), Op::Select { .. } | Op::Reduce { .. })
    };
    let is_step = |value: Value| {
        let mut arrays = dag.op(value).operands();
        arrays.retain(|&of| !matches!(dag.op(of), Op::Constant { .. }));
        is_elementwise(value) && matches!(arrays[..], [of] if dag.dtype(of) == dag.dtype(value))
    };

    let mut hoisted = HashMap::new();
    let mut passed = std::collections::HashSet::new();
    for &base in needed {
        let is_computed = takes_a_prologue(base) || matches!(dag.op(base), Op::Matmul { .. });
        let first = only_user(&base)
            .filter(|&user| is_computed && is_view(user) && !passed.contains(&base));
        let chain = std::iter::successors(first, only_user);
        let mut chain: Vec<Value> =
            chain.take_while(|&value| is_view(value) || is_step(value)).collect();
        // Steps that a later stage computes on its way stay where they are.
        while chain.last().is_some_and(|&last| {
            !is_view(last) && users_of(last).iter().any(|&user| takes_a_prologue(user))
        }) {
            chain.pop();
        }
        chain.retain(|&value| !is_view(value));
        passed.extend(chain.iter().copied());
        hoisted.extend(Some((base, chain)).filter(|(_, steps)| !steps.is_empty()));
    }
    hoisted
}
