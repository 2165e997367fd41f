//! A reduction's head. A long row is first reduced in runs, so that it can be shared out, and so that
//! no sum grows long enough to lose its small terms.

use overtake_array::Value;
use overtake_array::ir::Reduction;

use super::rank::load;
use super::{Draft, Lowering};
use crate::{Access, Expr, Head, Reduce, Stage};

/// A shorter row does not repay a second stage.
const LONG_ROW: usize = 1 << 15;

/// A run fills a work-group, and there are about enough of them for the largest card.
const SHORTEST_RUN: usize = 1 << 12;
const RUNS: usize = 1 << 11;

impl Lowering<'_> {
    pub(super) fn reduce(&mut self, function: Reduction, of: Value, axis: usize) -> Reduce {
        let node = self.program.node(of);
        let rank = node.shape.len();
        let length = node.shape[axis];
        let draft = Draft::of(self, of).with_last(axis);
        if length < LONG_ROW || function == Reduction::ArgMax {
            return Reduce { function, length, body: draft.finish(rank - 1) };
        }
        let span = (length / RUNS).next_power_of_two().max(SHORTEST_RUN);
        let rows = node.elements() / length;
        let whole = length / span;
        let runs = length.div_ceil(span);
        let target = self.wide_scratch(node.dtype, &[rows, runs]);
        for (first, count, length) in [(0, whole, span), (whole, runs - whole, length % span)] {
            if count > 0 {
                let body = draft.clone().in_runs(first * span, count, length).finish(rank);
                self.plan.stages.push(Stage {
                    rows: rows * count,
                    columns: 1,
                    head: Some(Head::Reduce(Reduce { function, length, body })),
                    expr: Expr::identity(node.dtype),
                    target,
                    store: Access::grid(&[(rows, runs), (count, 1)], 0).starting_at(first),
                    computes: Vec::new(),
                });
            }
        }
        Reduce { function, length: runs, body: load(target, node.dtype, rows, runs) }
    }
}
