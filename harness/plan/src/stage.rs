//! The plan: what a back end must run, in order.

use overtake_array::ir::{Combine, Reduction, Scalar};
use overtake_array::{Array, DType, Precision, Value};

use crate::{Access, Expr, Term, Wave};

/// An index into [`Plan::buffers`].
pub type BufferId = usize;

#[derive(Clone, Debug)]
pub struct Plan {
    pub precision: Precision,
    /// That of the program's least exact part.
    pub coarsest: Precision,
    pub buffers: Vec<Buffer>,
    pub stages: Vec<Stage>,
    /// They hold each stage once, in order.
    pub waves: Vec<Wave>,
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub place: Place,
    /// As it is stored. A step that loads real numbers widens them.
    pub dtype: DType,
    pub elements: usize,
    /// Where it starts within its resident, of which it may be one piece.
    pub first: usize,
    /// Whether it is a copy of its resident in `dtype`, which the session makes when it opens.
    pub is_widened: bool,
    /// Present for scratch whose edges no stage writes. The session fills it when it opens.
    pub halo: Option<Halo>,
}

/// The padding that a buffer keeps around an array, from one call to the next.
#[derive(Clone, Debug, PartialEq)]
pub struct Halo {
    pub fill: Scalar,
    /// For each axis: the padding before the array, the array's length, and the padding after it.
    pub axes: Vec<[usize; 3]>,
}

impl Buffer {
    pub fn bytes(&self) -> usize {
        self.dtype.bytes(self.elements)
    }

    /// What it must hold before the first call, if it has a halo.
    pub fn filled(&self) -> Option<Array> {
        let mut cell = [0; 8];
        match self.halo.as_ref()?.fill {
            Scalar::Float(x) => self.dtype.write(&mut cell, 0, x),
            Scalar::Int(n) => self.dtype.write_int(&mut cell, 0, n),
        }
        let bytes = cell[..self.dtype.bytes(1)].repeat(self.elements);
        Some(Array::from_bytes(self.dtype, &[self.elements], &bytes))
    }
}

/// Whose buffer it is. The index counts the program's ports of that kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Fresh(usize),
    Resident(usize),
    /// A resident that the last stages of a call overwrite.
    State(usize),
    Output(usize),
    Scratch,
}

/// One pass over a grid of rows and columns. Each cell runs the head, if any, then `expr`, and
/// stores the result. A stage reads the buffer that it writes only through [`Head::Previous`] or
/// [`Head::Scatter`].
#[derive(Clone, Debug)]
pub struct Stage {
    pub rows: usize,
    pub columns: usize,
    pub head: Option<Head>,
    pub expr: Expr,
    pub target: BufferId,
    /// After a product, its rows are contiguous.
    pub store: Access,
    /// The program's values that it computes, or helps to.
    pub computes: Vec<Value>,
}

/// The part of a stage that combines many elements into each cell.
#[derive(Clone, Debug)]
pub enum Head {
    /// What the target's cell held, so that state is replaced where it lies.
    Previous,
    Product(Product),
    Reduce(Reduce),
    Attention(Attention),
    Rank(Rank),
    Pooled(Pooled),
    Scatter(Scatter),
    Grouping(Grouping),
    Grouped(Grouped),
}

/// Sends each row of `body` to the row of the target that its id names. The target already holds the
/// table, densely. The stage has a row for each id, and its `expr` is the identity.
#[derive(Clone, Debug)]
pub struct Scatter {
    pub combine: Combine,
    /// They lie densely from its start, as in the next.
    pub ids: BufferId,
    pub table_rows: usize,
    pub body: Expr,
}

/// Sorts `count` ids by the matrix that they choose. The stage is one row of integers: where each
/// matrix's group starts and where the last one ends, and then the ids' positions, group by group.
#[derive(Clone, Debug)]
pub struct Grouping {
    pub ids: BufferId,
    pub count: usize,
    pub matrices: usize,
}

/// A product in which each row chooses its right side, by the `groups` that a [`Grouping`] wrote. The
/// product has a batch for each matrix, and `m` rows in all. Those are contiguous, and `left.batch`
/// says where each starts.
#[derive(Clone, Debug)]
pub struct Grouped {
    pub product: Product,
    pub groups: BufferId,
}

/// `batches` products of `m × k` by `k × columns`, stacked: the stage has `batches · m` rows.
#[derive(Clone, Debug)]
pub struct Product {
    pub batches: usize,
    pub m: usize,
    pub k: usize,
    pub left: Matrix,
    pub right: Matrix,
    /// Only in a [`Head::Product`]. It replaces the strides of `left`.
    pub im2col: Option<Im2col>,
}

/// A left side that is read where it lies, though it is no matrix there. Each of its rows is `k / run`
/// runs of contiguous elements. Both accesses count from where the batch starts.
#[derive(Clone, Debug)]
pub struct Im2col {
    /// [`Access::row_start`] of a row's index is where it starts.
    pub rows: Access,
    /// The same for a run within its row.
    pub runs: Access,
    pub run: usize,
}

impl Im2col {
    /// Where a row has several runs, shorter ones are copied faster by a stage of their own.
    pub const SHORTEST_RUN: usize = 8;
}

impl Product {
    /// Up to this many rows, reading the right side takes longer than the arithmetic.
    pub const FEW_ROWS: usize = 8;
}

/// A product's operand. One stride is 1 and the other spans that axis, as BLAS requires.
///
/// Its buffer has the type that the back end multiplies in, unless it is the right side of
/// [few rows](crate::Target::mixed_rows) and its columns are contiguous. It is then read in any format.
#[derive(Clone, Debug)]
pub struct Matrix {
    pub buffer: BufferId,
    /// [`Access::row_start`] of a batch's index is where its matrix starts.
    pub batch: Access,
    pub row_stride: usize,
    pub column_stride: usize,
}

/// Reduces each row of `body`, a grid of `length` columns. The stage has one column.
#[derive(Clone, Debug)]
pub struct Reduce {
    pub function: Reduction,
    pub length: usize,
    pub body: Expr,
}

/// A product of `keys` columns, row-wise work on it, and a second product with `values`. Nothing
/// between them is stored.
#[derive(Clone, Debug)]
pub struct Attention {
    pub scores: Product,
    pub keys: usize,
    /// Its head is a score.
    pub body: Expr,
    pub values: Matrix,
}

impl Attention {
    /// From this many queries to a batch, it pays to take the keys in blocks, which the queries share.
    pub const MANY_QUERIES: usize = 32;
}

/// Lists the largest [`key`](crate::key)s in each row of `body`, a grid of `length` columns, in
/// falling order. The stage's `expr` is the identity.
///
/// An f64 leaves a key no room for its position. `body` is then one dense load of scores, and their
/// positions are listed.
#[derive(Clone, Debug)]
pub struct Rank {
    pub length: usize,
    pub body: Expr,
}

/// One product of `length` columns, of which only the best in each `pool` neighbouring ones are kept.
/// The pools share the stage's columns equally, and the target's [`TopK`](crate::TopK) says what
/// each keeps. The stage's `expr` is the identity.
#[derive(Clone, Debug)]
pub struct Pooled {
    pub product: Product,
    pub length: usize,
    pub pool: usize,
}

impl Pooled {
    pub fn pools(&self) -> usize {
        self.length.div_ceil(self.pool)
    }
}

impl Head {
    /// The head's own expression, and the columns of its grid, in a stage of so many `columns`.
    pub fn body(&self, columns: usize) -> Option<(&Expr, usize)> {
        match self {
            Self::Scatter(Scatter { body, .. }) => Some((body, columns)),
            Self::Reduce(Reduce { body, length, .. })
            | Self::Rank(Rank { body, length })
            | Self::Attention(Attention { body, keys: length, .. }) => Some((body, *length)),
            Self::Previous
            | Self::Product(_)
            | Self::Pooled(_)
            | Self::Grouping(_)
            | Self::Grouped(_) => None,
        }
    }
}

impl Stage {
    /// Its head's own expression, and the columns of that grid.
    pub fn body(&self) -> Option<(&Expr, usize)> {
        self.head.as_ref()?.body(self.columns)
    }

    /// Whether each cell rests only on elements that its place decides, or that an id does.
    pub fn is_elementwise(&self) -> bool {
        matches!(self.head, None | Some(Head::Previous)) && !self.expr.is_row_wise()
    }

    /// Whether it builds on what its target held.
    pub fn reads_target(&self) -> bool {
        matches!(self.head, Some(Head::Previous | Head::Scatter(_)))
    }

    pub fn work(&self) -> u64 {
        ((self.rows * self.columns) as u64).saturating_mul(self.work_per_cell())
    }

    /// The buffers that the stage reads, each once, in order of first use.
    pub fn reads(&self) -> Vec<BufferId> {
        let mut reads = Vec::new();
        for &mut buffer in self.clone().reads_mut() {
            if !reads.contains(&buffer) {
                reads.push(buffer);
            }
        }
        reads
    }

    /// Whether only one of its operands is in this buffer.
    pub(crate) fn reads_once(&self, buffer: BufferId) -> bool {
        self.clone().reads_mut().into_iter().filter(|read| **read == buffer).count() == 1
    }

    /// An upper bound on the steps that one cell takes, loads included.
    pub fn work_per_cell(&self) -> u64 {
        // A device goes over a row again for each reduction along it.
        let steps = |expr: &Expr| {
            let passes = expr.steps.iter().filter(|step| matches!(step.term, Term::Across(..)));
            expr.steps.len() * (passes.count() + 1)
        };
        let head = match &self.head {
            None | Some(Head::Previous) => 0,
            Some(Head::Product(product) | Head::Grouped(Grouped { product, .. })) => 2 * product.k,
            Some(Head::Scatter(scatter)) => scatter.body.steps.len() + 1,
            Some(Head::Grouping(_)) => 4,
            Some(Head::Pooled(p)) => 2 * p.product.k * p.pool.div_ceil(self.columns / p.pools()),
            Some(Head::Reduce(Reduce { length, body, .. }) | Head::Rank(Rank { length, body })) => {
                length * (body.steps.len() + 1)
            }
            Some(Head::Attention(a)) => {
                a.keys * (2 + (2 * a.scores.k + steps(&a.body)).div_ceil(self.columns))
            }
        };
        (head + steps(&self.expr)) as u64
    }

    pub(crate) fn reads_mut(&mut self) -> Vec<&mut BufferId> {
        let mut reads = match &mut self.head {
            None | Some(Head::Previous) => vec![],
            Some(Head::Product(product) | Head::Pooled(Pooled { product, .. })) => {
                vec![&mut product.left.buffer, &mut product.right.buffer]
            }
            Some(Head::Grouped(Grouped { product, groups })) => {
                vec![&mut product.left.buffer, &mut product.right.buffer, groups]
            }
            Some(Head::Grouping(Grouping { ids, .. })) => vec![ids],
            Some(Head::Scatter(Scatter { ids, body, .. })) => {
                std::iter::once(ids).chain(body.buffers_mut()).collect()
            }
            Some(Head::Reduce(Reduce { body, .. }) | Head::Rank(Rank { body, .. })) => {
                body.buffers_mut().collect()
            }
            Some(Head::Attention(Attention { scores, body, values, .. })) => {
                let matrices = [&mut scores.left, &mut scores.right, values];
                matrices.map(|m| &mut m.buffer).into_iter().chain(body.buffers_mut()).collect()
            }
        };
        reads.extend(self.expr.buffers_mut());
        reads
    }
}

impl Plan {
    /// Whether a product's right side is read in a format of its own.
    pub fn is_mixed(&self, product: &Product) -> bool {
        self.buffers[product.right.buffer].dtype != self.buffers[product.left.buffer].dtype
    }

    /// Whether a stage's product is of halves, if it has one.
    pub fn multiplies_halves(&self, stage: &Stage) -> Option<bool> {
        let product = match stage.head.as_ref()? {
            Head::Product(product)
            | Head::Pooled(Pooled { product, .. })
            | Head::Grouped(Grouped { product, .. })
            | Head::Attention(Attention { scores: product, .. }) => product,
            _ => return None,
        };
        Some(self.buffers[product.left.buffer].dtype == DType::Half)
    }

    pub fn scratch_bytes(&self) -> u64 {
        let scratch = self.buffers.iter().filter(|buffer| buffer.place == Place::Scratch);
        scratch.map(|buffer| buffer.bytes() as u64).sum()
    }
}
