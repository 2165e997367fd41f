//! The fused work on each cell of a stage's grid.

use overtake_array::DType;
use overtake_array::ir::{Binary, Reduction, Scalar, Unary};

use crate::{Access, BufferId};

/// Elementwise work. Steps refer to earlier steps, and the last is the result.
#[derive(Clone, Debug, Default)]
pub struct Expr {
    pub steps: Vec<Step>,
    pub accesses: Vec<Access>,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub dtype: DType,
    pub term: Term,
    /// Has one value for a row, as its operands do unless it is a [`Term::Across`].
    pub per_row: bool,
}

/// `access` indexes [`Expr::accesses`]; other numbers in tuples index [`Expr::steps`].
#[derive(Clone, Copy, Debug)]
pub enum Term {
    /// The result of the stage's head.
    Head,
    Constant(Scalar),
    Load {
        buffer: BufferId,
        access: usize,
    },
    /// The position itself, as an integer.
    Position {
        access: usize,
    },
    /// A load from `stride` × the step `id` further on, with that id clamped below `rows`.
    Gather {
        buffer: BufferId,
        access: usize,
        id: usize,
        rows: usize,
        stride: usize,
    },
    Unary(Unary, usize),
    Binary(Binary, usize, usize),
    Select(usize, usize, usize),
    /// The sum or the largest of a row's floats.
    Across(Reduction, usize),
    /// A per-row step's value, in each cell of its row.
    Spread(usize),
    /// The [`key`](crate::key) of a score and a position.
    Key(usize, usize),
    IdOf(usize),
    ScoreOf(usize),
}

impl Term {
    /// The same term, where each step is now `at` another place, and so many accesses come first.
    pub(crate) fn moved(self, at: impl Fn(usize) -> usize, accesses: usize) -> Self {
        match self {
            Self::Head | Self::Constant(_) => self,
            Self::Load { buffer, access } => Self::Load { buffer, access: access + accesses },
            Self::Position { access } => Self::Position { access: access + accesses },
            Self::Gather { buffer, access, id, rows, stride } => {
                Self::Gather { buffer, access: access + accesses, id: at(id), rows, stride }
            }
            Self::Unary(function, a) => Self::Unary(function, at(a)),
            Self::Binary(function, a, b) => Self::Binary(function, at(a), at(b)),
            Self::Select(mask, a, b) => Self::Select(at(mask), at(a), at(b)),
            Self::Across(function, a) => Self::Across(function, at(a)),
            Self::Spread(a) => Self::Spread(at(a)),
            Self::Key(a, b) => Self::Key(at(a), at(b)),
            Self::IdOf(a) => Self::IdOf(at(a)),
            Self::ScoreOf(a) => Self::ScoreOf(at(a)),
        }
    }
}

impl Expr {
    pub fn dtype(&self) -> DType {
        self.steps[self.steps.len() - 1].dtype
    }

    /// Whether the expression only passes the head's result on.
    pub fn is_identity(&self) -> bool {
        matches!(self.steps[..], [Step { term: Term::Head, .. }])
    }

    /// Whether cells depend on the rest of their row, so that rows must be taken whole.
    pub fn is_row_wise(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.term, Term::Across(..)))
    }

    pub fn identity(dtype: DType) -> Self {
        let mut expr = Self::default();
        expr.push(dtype, Term::Head);
        expr
    }

    pub(crate) fn push(&mut self, dtype: DType, term: Term) -> usize {
        self.steps.push(Step { dtype, term, per_row: false });
        self.steps.len() - 1
    }

    pub(crate) fn access(&mut self, access: Access) -> usize {
        self.accesses.push(access);
        self.accesses.len() - 1
    }

    pub(crate) fn buffers_mut(&mut self) -> impl Iterator<Item = &mut BufferId> {
        self.steps.iter_mut().filter_map(|step| match &mut step.term {
            Term::Load { buffer, .. } | Term::Gather { buffer, .. } => Some(buffer),
            _ => None,
        })
    }
}
