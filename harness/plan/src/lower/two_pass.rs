//! Finds a product's top k in two passes, for a back end that shares no heap cheaply.
//!
//! The product keeps only the largest score in each pool of neighbouring columns. A row's best k
//! scores lie in its best k pools, so only those are scored again, column by column.

use overtake_array::DType::{Float, Int};
use overtake_array::ir::{Binary, Reduction, Scalar};

use super::Lowering;
use super::rank::{keyed, load};
use crate::{
    Access, Buffer, BufferId, Expr, Head, Place, Pooled, Product, Reduce, Stage, Term, key,
};

/// From what one work-item holds of a row, to what a work-group does.
const LEAST_POOL: usize = 4;
const LARGEST_POOL: usize = 64;

/// Some columns of a product, with a right side that starts at the first of them.
struct Piece {
    product: Product,
    first: usize,
    length: usize,
    pool: usize,
    /// The pools that are scored again.
    kept: usize,
}

impl Lowering<'_> {
    /// A buffer of keys among which are each row's best `k`, and how many a row has.
    pub(super) fn two_pass(
        &mut self,
        product: &Product,
        length: usize,
        k: usize,
        allocation_limit: usize,
    ) -> (BufferId, usize) {
        let rows = product.m;
        let pieces = self.pieces(product, length, k, allocation_limit);
        let count = pieces.iter().map(|piece| piece.kept * piece.pool).sum();
        let target = self.scratch(Int, &[rows, count]);
        let mut filled = 0;
        for piece in pieces {
            let Piece { length, pool, kept, .. } = piece;
            let pools = length.div_ceil(pool);
            let pooled = Head::Pooled(Pooled { product: piece.product.clone(), length, pool });
            let largest = self.stored(pooled, Float, rows, pools);
            let best = self.rank(keyed(load(largest, Float, rows, pools)), rows, pools, kept);
            self.plan.stages.push(Stage {
                rows: rows * kept * pool,
                columns: 1,
                head: Some(Head::Reduce(piece.score(best))),
                expr: piece.key(best),
                target,
                store: Access::grid(&[(rows, count), (kept * pool, 1)], 0).starting_at(filled),
                computes: Vec::new(),
            });
            filled += kept * pool;
        }
        (target, count)
    }

    /// One piece, unless the right side is a resident too large to allocate whose columns lie one
    /// after another.
    fn pieces(&mut self, product: &Product, length: usize, k: usize, limit: usize) -> Vec<Piece> {
        let right = &product.right;
        let whole = self.plan.buffers[product.right.buffer].clone();
        let fitting = limit / whole.dtype.bytes(right.column_stride);
        let cut = matches!(whole.place, Place::Resident(_))
            && whole.bytes() > limit
            && right.column_stride >= product.k * right.row_stride
            && fitting > 0;
        let step = if cut { length.div_ceil(length.div_ceil(fitting)) } else { length };
        let pieces = (0..length).step_by(step).map(|first| {
            let mut product = product.clone();
            let length = step.min(length - first);
            if cut {
                let right = &mut product.right;
                let elements =
                    (length - 1) * right.column_stride + (product.k - 1) * right.row_stride + 1;
                let first = std::mem::take(&mut right.batch.offset) + first * right.column_stride;
                right.buffer = self.plan.buffers.len();
                self.plan.buffers.push(Buffer { elements, first, ..whole.clone() });
            }
            // Ranking the pools and scoring the best again then cost about the same.
            let pool =
                ((length / k).isqrt() / 4).next_power_of_two().clamp(LEAST_POOL, LARGEST_POOL);
            Piece { product, first, length, pool, kept: k.min(length.div_ceil(pool)) }
        });
        pieces.collect()
    }
}

impl Piece {
    /// One inner product for each row, kept pool and place within it.
    fn score(&self, best: BufferId) -> Reduce {
        let Product { m, k, left, right, .. } = &self.product;
        let mut body = Expr::default();
        let id = self.column(&mut body, best);
        let access =
            body.access(Access::grid(&[], right.row_stride).starting_at(right.batch.offset));
        let buffer = right.buffer;
        let rows = self.length;
        let stride = right.column_stride;
        let theirs = body.push(Float, Term::Gather { buffer, access, id, rows, stride });
        let query =
            Access::grid(&[(*m, left.row_stride), (self.kept * self.pool, 0)], left.column_stride);
        let access = body.access(query.starting_at(left.batch.offset));
        let query = body.push(Float, Term::Load { buffer: left.buffer, access });
        body.push(Float, Term::Binary(Binary::Mul, query, theirs));
        Reduce { function: Reduction::Sum, length: *k, body }
    }

    /// The last pool may reach past the last column.
    fn key(&self, best: BufferId) -> Expr {
        let mut expr = Expr::identity(Float);
        let column = self.column(&mut expr, best);
        let id = with_constant(&mut expr, Binary::Add, column, self.first);
        let key = expr.push(Int, Term::Key(0, id));
        let exists = with_constant(&mut expr, Binary::Less, column, self.length);
        let none = expr.push(Int, Term::Constant(Scalar::Int(key::NONE)));
        expr.push(Int, Term::Select(exists, key, none));
        expr
    }

    fn column(&self, expr: &mut Expr, best: BufferId) -> usize {
        let pools = self.product.m * self.kept;
        let access = expr.access(Access::grid(&[(pools, 1), (self.pool, 0)], 0));
        let key = expr.push(Int, Term::Load { buffer: best, access });
        let pool = expr.push(Int, Term::IdOf(key));
        let start = with_constant(expr, Binary::Mul, pool, self.pool);
        let access = expr.access(Access::grid(&[(pools, 0), (self.pool, 1)], 0));
        let within = expr.push(Int, Term::Position { access });
        expr.push(Int, Term::Binary(Binary::Add, start, within))
    }
}

fn with_constant(expr: &mut Expr, function: Binary, step: usize, constant: usize) -> usize {
    let constant = expr.push(Int, Term::Constant(Scalar::Int(constant as i64)));
    expr.push(Int, Term::Binary(function, step, constant))
}
