//! Top-k: stages that find each row's best keys, and stages that unpack them.

use overtake_array::DType::{Float, Int};
use overtake_array::ir::{Op, Ranked};
use overtake_array::{DType, Precision, Value};

use super::{Draft, Lowering};
use crate::layout::{Layout, Source};
use crate::{Access, BufferId, Expr, Head, Pooled, Product, Rank, Stage, Term, TopK};

/// Each row's best `k`, as keys; or in f64, as positions among stored scores.
#[derive(Clone, Copy)]
pub(super) struct Ranking {
    best: BufferId,
    scores: Option<BufferId>,
}

impl Lowering<'_> {
    pub(super) fn top_k(&mut self, value: Value, of: Value, k: usize, gives: Ranked) -> Layout {
        let ranking = match self.rankings.get(&(of, k)) {
            Some(&ranking) => ranking,
            None if self.plan.precision == Precision::F64 => self.best_positions(of, k),
            None => Ranking { best: self.best_keys(of, k), scores: None },
        };
        self.rankings.insert((of, k), ranking);

        let cells = self.program.node(value).elements();
        let (rows, columns) = if ranking.scores.is_some() { (cells / k, k) } else { (1, cells) };
        let mut expr = load(ranking.best, Int, rows, columns);
        match (gives, ranking.scores) {
            (Ranked::Ids, None) => _ = expr.push(Int, Term::IdOf(0)),
            (Ranked::Values, None) => _ = expr.push(Float, Term::ScoreOf(0)),
            (Ranked::Ids, Some(_)) => {}
            (Ranked::Values, Some(buffer)) => {
                let length = self.program.node(of).elements() / rows;
                let access = expr.access(Access::grid(&[(rows, length)], 0));
                expr.push(Float, Term::Gather { buffer, access, id: 0, rows: length, stride: 1 });
            }
        }
        let (target, layout) = self.destination(value);
        let store = Access::grid(&[(rows, columns)], 1);
        self.plan.stages.push(Stage {
            rows,
            columns,
            head: None,
            expr,
            target,
            store,
            computes: Vec::new(),
        });
        layout
    }

    fn best_positions(&mut self, of: Value, k: usize) -> Ranking {
        let node = self.program.node(of);
        let layout = self.layout(of);
        let length = node.shape[node.shape.len() - 1];
        let dense = layout.offset == 0 && layout.stride_over(0..node.shape.len()) == Some(1);
        let scores = match layout.source {
            Source::Buffer(stored) if dense && self.plan.buffers[stored].dtype == self.real() => {
                stored
            }
            _ => self.copy_to_scratch(of),
        };
        let rows = node.elements() / length;
        let best = self.rank(load(scores, Float, rows, length), rows, length, k);
        Ranking { best, scores: Some(scores) }
    }

    fn best_keys(&mut self, of: Value, k: usize) -> BufferId {
        let node = self.program.node(of);
        let last = node.shape.len() - 1;
        let rows = node.elements() / node.shape[last];
        let length = node.shape[last];
        let scores = match node.op {
            Op::Matmul { left, right } if self.layouts[of.0].is_none() => {
                let product = self.product(left, right, self.target.pools_narrow_residents);
                if product.batches == 1 {
                    let (candidates, count) = self.candidates(product, length, k);
                    return self.rank(load(candidates, Int, rows, count), rows, count, k);
                }
                load(self.stored(Head::Product(product), Float, rows, length), Float, rows, length)
            }
            _ => Draft::of(self, of).finish(last),
        };
        self.rank(keyed(scores), rows, length, k)
    }

    /// A buffer of keys among which are each row's best `k`, and how many a row has.
    fn candidates(&mut self, product: Product, length: usize, k: usize) -> (BufferId, usize) {
        match self.target.top_k {
            TopK::Heaps { threads } => {
                let rows = product.m;
                let pool = length.div_ceil(threads.clamp(1, length / k));
                let pooled = Pooled { product, length, pool };
                let count = pooled.pools() * k;
                (self.stored(Head::Pooled(pooled), Int, rows, count), count)
            }
            TopK::TwoPass { allocation_limit } => {
                self.two_pass(&product, length, k, allocation_limit)
            }
        }
    }

    pub(super) fn rank(&mut self, body: Expr, rows: usize, length: usize, k: usize) -> BufferId {
        self.stored(Head::Rank(Rank { length, body }), Int, rows, k)
    }

    /// A stage that stores its head's results in scratch.
    pub(super) fn stored(
        &mut self,
        head: Head,
        dtype: DType,
        rows: usize,
        columns: usize,
    ) -> BufferId {
        let target = self.wide_scratch(dtype, &[rows, columns]);
        let expr = Expr::identity(dtype);
        let store = Access::grid(&[(rows, columns)], 1);
        self.plan.stages.push(Stage {
            rows,
            columns,
            head: Some(head),
            expr,
            target,
            store,
            computes: Vec::new(),
        });
        target
    }
}

/// The cells of a dense grid.
pub(super) fn load(buffer: BufferId, dtype: DType, rows: usize, columns: usize) -> Expr {
    let mut expr = Expr::default();
    let access = expr.access(Access::grid(&[(rows, columns)], 1));
    expr.push(dtype, Term::Load { buffer, access });
    expr
}

/// Joins each score with its column.
pub(super) fn keyed(mut scores: Expr) -> Expr {
    let score = scores.steps.len() - 1;
    let access = scores.access(Access::grid(&[], 1));
    let column = scores.push(Int, Term::Position { access });
    scores.push(Int, Term::Key(score, column));
    scores
}
