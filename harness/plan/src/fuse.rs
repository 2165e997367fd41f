//! Decides which values are never stored, because the stage that uses them computes them.

use std::collections::HashMap;

use overtake_array::ir::{Binary, Node, Op, Reduction};
use overtake_array::{DType, Precision, Program, Value};

use crate::halo::Padded;

/// The steps of a row this long still fit a core's second-level cache.
const LONGEST_ROW: usize = 1 << 14;

/// A reduction this short is written out term by term, as elementwise work on slices. A loop for each
/// result would spend its time starting and ending.
const LONGEST_UNROLLED: usize = 8;

/// Reductions within each other, as a pool's two axes are, are written out together up to so many terms.
const MOST_TERMS: usize = 16;

/// So few scores, as a router has, are stored and then ranked. Pools would only add stages.
const LONGEST_STORED_SCORES: usize = 256;

/// One expression of the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Group {
    /// Ends in this stored value. It may start from one product or reduction, or be row-wise.
    Epilogue(Value),
    /// Feeds this operand of a reduction, a join or a scatter.
    Prologue(Value, usize),
    /// Ends in the value whose top k is taken.
    Ranking(Value, usize),
}

pub(crate) struct Fusion {
    /// By value: whether it is computed within a later value's stage.
    pub fused: Vec<bool>,
    /// By stored value: the product or reduction that its stage starts with.
    pub head: Vec<Option<Value>>,
    /// By stored value: whether its stage reduces its own rows, in place of having a head.
    pub row_wise: Vec<bool>,
    /// By reduction that is written out: how often its operand is, within the whole expression.
    terms: Vec<Option<usize>>,
}

/// A value is fused when all its users share one expression and read it cell for cell, or read it
/// as a figure of their row. In an unfused program, only a mask stays with its select. An array that
/// is `padded` is stored, since its own stage can write within the padding.
pub(crate) fn fuse(
    program: &Program,
    users: &[Vec<Value>],
    padded: &HashMap<Value, Padded>,
) -> Fusion {
    let count = program.nodes().len();
    let mut fusion = Fusion {
        fused: vec![false; count],
        head: vec![None; count],
        row_wise: vec![false; count],
        terms: vec![None; count],
    };
    let summaries = row_summaries(program);
    // Each use of a value: the group that could compute it, or `None` if it must be in memory.
    let mut uses: Vec<Vec<Option<Group>>> = vec![Vec::new(); count];
    let updated = program.updates().iter().map(|update| update.value);
    for value in program.outputs().iter().map(|port| port.value).chain(updated) {
        uses[value.0].push(None);
    }
    for (index, node) in program.nodes().iter().enumerate().rev() {
        let value = Value(index);
        let first = uses[index].first().copied().flatten();
        let only = first.filter(|_| uses[index].iter().all(|&other| other == first));
        let only = only.filter(|_| !program.is_unfused() || is_mask(program, value, &users[index]));
        let joined = fusion.join(program, value, only, summaries[index]);
        fusion.fused[index] = joined.is_some();
        let group = joined.unwrap_or(Group::Epilogue(value));
        // A reduction that is no stage's head is one along the rows of its group.
        let across =
            matches!(joined, Some(Group::Epilogue(root)) if fusion.head[root.0] != Some(value));
        let of_floats =
            matches!(group, Group::Epilogue(root) if program.node(root).dtype == DType::Float);
        for (position, operand) in node.op.operands().into_iter().enumerate() {
            uses[operand.0].push(match node.op {
                Op::Unary { .. } | Op::Binary { .. } | Op::Select { .. } => {
                    let cell_for_cell = program.node(operand).shape == node.shape;
                    let of_its_row = of_floats && summaries[operand.0] == Some(&node.shape);
                    (cell_for_cell || of_its_row).then_some(group)
                }
                Op::Reduce { .. } if across => Some(group),
                Op::Scatter { .. } if position == 1 => None,
                Op::Concat { .. } if padded.get(&value).is_some_and(|p| p.array == operand) => None,
                Op::Reduce { .. } | Op::Concat { .. } | Op::Scatter { .. } => {
                    Some(Group::Prologue(value, position))
                }
                Op::TopK { k, .. } if program.precision() != Precision::F64 => {
                    Some(Group::Ranking(operand, k))
                }
                _ => None,
            });
        }
    }
    fusion
}

impl Fusion {
    /// Whether it is a reduction that is written out, and so needs no head.
    pub fn is_unrolled(&self, value: Value) -> bool {
        self.terms[value.0].is_some()
    }

    /// The group that computes `value`, if it can join the `only` one that uses it. `summary` is
    /// its entry in [`row_summaries`].
    fn join(
        &mut self,
        program: &Program,
        value: Value,
        only: Option<Group>,
        summary: Option<&Vec<usize>>,
    ) -> Option<Group> {
        let node = program.node(value);
        let open = |root: Value| self.head[root.0].is_none();
        let length = short_length(program, node);
        let within = |outer: Value| Some(length? * self.terms[outer.0]?);
        match (&node.op, only) {
            (Op::Unary { .. } | Op::Binary { .. } | Op::Select { .. } | Op::Gather { .. }, _) => {
                only
            }
            (Op::Concat { .. }, Some(Group::Prologue(outer, position))) => {
                let outer = &program.node(outer).op;
                only.filter(
                    |_| matches!(outer, Op::Concat { parts, .. } if parts[position] == value),
                )
            }
            (Op::Matmul { .. }, Some(Group::Ranking(ranked, _)))
                if ranked == value && node.shape.last() > Some(&LONGEST_STORED_SCORES) =>
            {
                only
            }
            (Op::Reduce { .. }, Some(Group::Epilogue(root)))
                if open(root) && summary == Some(&program.node(root).shape) =>
            {
                self.row_wise[root.0] = true;
                only
            }
            (Op::Reduce { .. }, Some(Group::Prologue(outer, _)))
                if within(outer).is_some_and(|terms| terms <= MOST_TERMS) =>
            {
                self.terms[value.0] = within(outer);
                only
            }
            (
                Op::Matmul { .. } | Op::GatherMatmul { .. } | Op::Reduce { .. },
                Some(Group::Epilogue(root)),
            ) if open(root) && !self.row_wise[root.0] && can_head(node, program.node(root)) => {
                self.head[root.0] = Some(value);
                self.terms[value.0] = length;
                only
            }
            (Op::Matmul { .. } | Op::GatherMatmul { .. } | Op::Reduce { .. }, _) => {
                self.head[value.0] = Some(value);
                self.terms[value.0] = length;
                None
            }
            _ => None,
        }
    }
}

/// The length of a sum or a maximum that is short enough to write out.
fn short_length(program: &Program, node: &Node) -> Option<usize> {
    let Op::Reduce { function: Reduction::Sum | Reduction::Max, of, axis } = node.op else {
        return None;
    };
    Some(program.node(of).shape[axis]).filter(|&length| length <= LONGEST_UNROLLED)
}

/// Whether it is a comparison that only chooses.
fn is_mask(program: &Program, value: Value, users: &[Value]) -> bool {
    use Binary::{Equal, Less, LessEqual};
    let mut users = users.iter().map(|&user| program.node(user));
    matches!(program.node(value).op, Op::Binary { function: Less | LessEqual | Equal, .. })
        && users.all(|user| matches!(user.op, Op::Select { mask, .. } if mask == value))
}

/// BLAS writes a product straight into the stage's target, which must hold floats.
fn can_head(head: &Node, root: &Node) -> bool {
    head.shape == root.shape && (matches!(head.op, Op::Reduce { .. }) || root.dtype == DType::Float)
}

/// By value: the shape whose rows it sums up, if it comes from a reduction along their length.
fn row_summaries(program: &Program) -> Vec<Option<&Vec<usize>>> {
    let mut summaries: Vec<Option<&Vec<usize>>> = Vec::new();
    for node in program.nodes() {
        summaries.push(match node.op {
            Op::Reduce { function: Reduction::Sum | Reduction::Max, of, axis } => {
                let shape = &program.node(of).shape;
                let rows = axis + 1 == shape.len() && (2..=LONGEST_ROW).contains(&shape[axis]);
                (rows && node.dtype == DType::Float).then_some(shape)
            }
            Op::Unary { .. } | Op::Binary { .. } | Op::Select { .. } => {
                let alike = |operand: &Value| program.node(*operand).shape == node.shape;
                node.op.operands().into_iter().filter(alike).find_map(|v| summaries[v.0])
            }
            _ => None,
        });
    }
    summaries
}
