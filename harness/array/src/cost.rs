//! What a call must do, counted from the program alone.

use serde::{Deserialize, Serialize};

use crate::ir::{Combine, Node, Op, Ranked};
use crate::{Port, Program, Value};

/// Exact counts for one call, the same on every engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cost {
    /// A multiply-add counts as two; any other function of an element as one.
    pub operations: u64,
    pub fresh_bytes: u64,
    pub output_bytes: u64,
    pub resident_bytes: u64,
}

impl Node {
    pub fn operations(&self, program: &Program) -> u64 {
        let per_element = match self.op {
            Op::Unary { .. } | Op::Binary { .. } | Op::Select { .. } => 1,
            Op::Matmul { left, .. } | Op::GatherMatmul { left, .. } => {
                2 * program.node(left).shape.last().unwrap_or(&1)
            }
            Op::Scatter { rows, combine: Combine::Add, .. } => {
                return program.node(rows).elements() as u64;
            }
            Op::Reduce { of, axis, .. } => program.node(of).shape[axis],
            // One look at each element serves both halves.
            Op::TopK { of, gives: Ranked::Ids, .. } => return program.node(of).elements() as u64,
            _ => 0,
        };
        (self.elements() as u64).saturating_mul(per_element as u64)
    }
}

impl Program {
    /// The fewest bytes of the residents that a call can do with. Of one that is only looked up in or
    /// sliced, that is no more than what is taken from it.
    #[doc(hidden)]
    pub fn resident_bytes_read(&self) -> u64 {
        // By value: the elements that its users take, which may be more than it has.
        let mut taken = vec![0usize; self.nodes.len()];
        self.outputs.iter().for_each(|output| taken[output.value.0] = usize::MAX);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            for operand in node.op.operands() {
                let elements = self.taken_from(operand, node, taken[index]);
                taken[operand.0] = taken[operand.0].saturating_add(elements);
            }
        }
        let read = |port: &Port| {
            port.dtype.bytes(taken[port.value.0].min(self.node(port.value).elements())) as u64
        };
        self.residents().iter().map(read).sum()
    }

    /// The elements of `operand` that `user` needs, where its own users take `wanted` of its.
    fn taken_from(&self, operand: Value, user: &Node, wanted: usize) -> usize {
        let node = self.node(operand);
        match user.op {
            Op::Gather { table, .. } | Op::Slice { of: table, .. } if table == operand => {
                user.elements()
            }
            Op::Scatter { table, rows, .. } if table == operand => {
                self.node(rows).elements().max(wanted)
            }
            Op::GatherMatmul { right, ids, .. } if right == operand => {
                node.elements() / node.shape[0] * node.shape[0].min(self.node(ids).elements())
            }
            Op::Reshape { .. } | Op::Transpose { .. } if wanted > 0 => wanted,
            _ => node.elements(),
        }
    }

    pub fn cost(&self) -> Cost {
        let operations = self.nodes.iter().map(|node| node.operations(self));
        let bytes = |ports: Vec<Port>| ports.iter().map(|port| port.bytes() as u64).sum();
        Cost {
            operations: operations.fold(0, u64::saturating_add),
            fresh_bytes: bytes(self.fresh()),
            output_bytes: bytes(self.outputs()),
            resident_bytes: bytes(self.residents()),
        }
    }
}
