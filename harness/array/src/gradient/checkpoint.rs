//! Checkpointing: the backward pass computes some values again, so that they need not be kept.

use std::collections::HashMap;

use crate::builder::Built;
use crate::ir::Op;
use crate::{Builder, ProgramError, Value};

/// The values that the backward pass reads in place of those within checkpoints.
#[derive(Default)]
pub(super) struct Recomputed(HashMap<Value, Value>);

impl Recomputed {
    pub fn get(&self, value: Value) -> Value {
        self.0.get(&value).copied().unwrap_or(value)
    }

    /// The same operation, on the values that stand in for its operands.
    pub fn op(&self, op: &Op) -> Op {
        let mut op = op.clone();
        op.operands_mut().into_iter().for_each(|operand| *operand = self.get(*operand));
        op
    }
}

impl Builder {
    /// What `build` returns. [`Builder::gradients`] then repeats its operations, and keeps only what they
    /// start from. That costs their time again, and saves their memory.
    pub fn checkpoint(&mut self, build: impl FnOnce(&mut Self) -> Built) -> Built {
        let first = self.next_value();
        let result = build(self)?;
        self.checkpoints.insert(result, first);
        Ok(result)
    }

    /// Repeats the checkpoint that ends in `result`, if there is one and no other holds it.
    pub(super) fn recompute(
        &mut self,
        result: Value,
        recomputed: &mut Recomputed,
    ) -> Result<(), ProgramError> {
        let first = self.checkpoints.get(&result).filter(|_| recomputed.get(result) == result);
        let Some(&first) = first else { return Ok(()) };
        for value in (first.0..=result.0).map(Value) {
            let op = recomputed.op(&self.node(value)?.op);
            if !matches!(op, Op::Input { .. }) {
                recomputed.0.insert(value, self.push(op)?);
            }
        }
        Ok(())
    }
}
