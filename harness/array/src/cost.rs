//! What a call must do, counted from the program alone.

use serde::{Deserialize, Serialize};

use crate::ir::{Node, Op, Ranked};
use crate::{Port, Program};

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
            Op::Matmul { left, .. } => 2 * program.node(left).shape.last().unwrap_or(&1),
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
        let read = |port: &Port| {
            let users = self.nodes.iter().filter(|node| node.op.operands().contains(&port.value));
            let taken = users.map(|node| match node.op {
                Op::Gather { table, .. } | Op::Slice { of: table, .. } if table == port.value => {
                    port.dtype.bytes(node.elements())
                }
                _ => port.bytes(),
            });
            taken.fold(0, usize::saturating_add).min(port.bytes()) as u64
        };
        self.residents().iter().map(read).sum()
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
