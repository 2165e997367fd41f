//! Reverse-mode differentiation. The backward pass is more operations of the same program, so no
//! engine knows of it.

mod arithmetic;
mod checkpoint;
mod layer;
mod movement;

use crate::builder::Built;
use crate::infer::require;
use crate::ir::{Combine, Op, Ranked, Reduction};
use crate::{Builder, DType, ProgramError, Value};
use checkpoint::Recomputed;
pub(crate) use layer::Composite;
use movement::Place;

/// One user's share of a value's gradient.
#[derive(Clone, Copy)]
enum Share {
    Whole(Value),
    Slice(Value, Place),
    /// To be added at these ids.
    Rows {
        ids: Value,
        rows: Value,
    },
}

impl Builder {
    /// The gradient of the sum of `of`'s elements with respect to each of `by`.
    ///
    /// Integers, comparisons and `floor` pass nothing back. Where `max` or `min` has a tie, the right
    /// operand takes the gradient; in `largest`, the first position does.
    pub fn gradients(&mut self, of: Value, by: &[Value]) -> Result<Vec<Value>, ProgramError> {
        for &value in by.iter().chain([&of]) {
            require!(self.node(value)?.dtype == DType::Float, "only floats have gradients");
        }
        let count = by.iter().fold(of.0, |last, value| last.max(value.0)) + 1;
        let mut depends = Vec::new();
        for value in (0..count).map(Value) {
            let node = self.node(value)?;
            let reached = by.contains(&value) || node.op.operands().iter().any(|v| depends[v.0]);
            depends.push(reached && node.dtype == DType::Float);
        }

        let mut shares: Vec<Vec<Share>> = vec![Vec::new(); count];
        shares[of.0].push(Share::Whole(self.filled(1.0, of)?));
        let mut recomputed = Recomputed::default();
        let mut found = vec![None; count];
        for value in (0..count).rev().map(Value).filter(|value| depends[value.0]) {
            let Some(gradient) = self.total(std::mem::take(&mut shares[value.0]), value)? else {
                continue;
            };
            found[value.0] = Some(gradient);
            self.recompute(value, &mut recomputed)?;
            let result = recomputed.get(value);
            if let Some(&layer) = self.layers.get(&value) {
                let share = self.through_layer(layer, result, gradient, &recomputed)?;
                shares[layer.operand().0].push(Share::Whole(share));
                continue;
            }
            let operands = self.node(value)?.op.operands();
            let op = recomputed.op(&self.node(value)?.op);
            for (nth, operand) in operands.into_iter().enumerate() {
                if depends[operand.0] {
                    shares[operand.0].extend(self.through(&op, result, nth, gradient)?);
                }
            }
        }
        by.iter().map(|&value| found[value.0].map_or_else(|| self.filled(0.0, value), Ok)).collect()
    }

    /// What `gradient`, that of `result`, gives the `nth` operand of its operation.
    fn through(
        &mut self,
        op: &Op,
        result: Value,
        nth: usize,
        gradient: Value,
    ) -> Result<Vec<Share>, ProgramError> {
        let operand = op.operands()[nth];
        let shape = self.shape(operand).to_vec();
        let share = match *op {
            Op::Input { .. } | Op::Constant { .. } | Op::Iota { .. } => None,
            Op::TopK { gives: Ranked::Ids, .. } => None,
            Op::Unary { function, of } => self.through_unary(function, of, result, gradient)?,
            Op::Binary { function, left, right } => {
                self.through_binary(function, [left, right], nth, result, gradient)?
            }
            Op::Select { .. } if nth == 0 => None,
            Op::Select { mask, .. } => Some(self.masked(mask, nth == 1, gradient)?),
            Op::Broadcast { .. } => Some(gradient),
            Op::Reshape { .. } => Some(self.reshape(gradient, &shape)?),
            Op::Transpose { ref axes, .. } => {
                let mut back = vec![0; axes.len()];
                axes.iter().enumerate().for_each(|(new, &old)| back[old] = new);
                Some(self.transpose(gradient, &back)?)
            }
            Op::Slice { axis, start, step, .. } => {
                return Ok(vec![Share::Slice(gradient, Place { axis, start, step })]);
            }
            Op::Windows { axis, size, step, .. } => {
                return self.through_windows(axis, size, step, gradient);
            }
            Op::Concat { ref parts, axis } => {
                let start: usize = parts[..nth].iter().map(|&part| self.shape(part)[axis]).sum();
                Some(self.slice(gradient, axis, start..start + shape[axis], 1)?)
            }
            Op::Gather { ids, .. } => return Ok(vec![Share::Rows { ids, rows: gradient }]),
            Op::Scatter { combine: Combine::Add, .. } if nth == 0 => Some(gradient),
            Op::Scatter { ids, combine: Combine::Add, .. } => Some(self.gather(gradient, ids)?),
            Op::Scatter { ids, rows, .. } => {
                Some(self.through_replacing(ids, rows, nth, gradient)?)
            }
            Op::GatherMatmul { left, right, ids } => {
                return Ok(vec![self.through_gathered_product(
                    [left, right, ids],
                    nth,
                    gradient,
                )?]);
            }
            Op::Matmul { left, right } => {
                Some(self.through_product([left, right], nth, gradient)?)
            }
            Op::Reduce { function: Reduction::Sum, .. } => Some(self.broadcast(gradient, &shape)?),
            Op::Reduce { of, axis, .. } => Some(self.through_largest(of, axis, gradient)?),
            Op::TopK { of, k, .. } => Some(self.through_top_k(of, k, gradient)?),
        };
        let share = share.map(|share| self.summed_to(share, &shape)).transpose()?;
        Ok(Vec::from_iter(share.map(Share::Whole)))
    }

    /// An array of one number, in the shape of `like`.
    fn filled(&mut self, number: f64, like: Value) -> Built {
        let number = self.float(number)?;
        let shape = self.shape(like).to_vec();
        self.broadcast(number, &shape)
    }

    /// `gradient` where the mask `holds`, or else where it does not; and 0 elsewhere.
    fn masked(&mut self, mask: Value, holds: bool, gradient: Value) -> Built {
        let zero = self.float(0.0)?;
        if holds { self.select(mask, gradient, zero) } else { self.select(mask, zero, gradient) }
    }
}
