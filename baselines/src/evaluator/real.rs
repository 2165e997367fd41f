//! The meaning of each operation on real numbers, and what the evaluator needs of a number.

use ndarray::{ArrayView1, ArrayView2, ArrayViewMut2};
use overtake_array::ir::{Binary, Unary};

use super::product::{self, Matrix};

/// An f64, perhaps with more beside it.
pub trait Real: Copy + Send + Sync + 'static {
    /// A number as it is stored, with no error.
    fn exact(value: f64) -> Self;
    fn value(self) -> f64;
}

/// How the evaluator computes with one kind of number.
pub trait Arithmetic: Sync {
    type Real: Real;

    fn is_threaded(&self) -> bool;
    fn constant(&self, value: f64) -> Self::Real;
    fn converted(&self, integer: i64) -> Self::Real;
    fn unary(&self, function: Unary, x: Self::Real) -> Self::Real;
    fn binary(&self, function: Binary, x: Self::Real, y: Self::Real) -> Self::Real;
    fn sum(&self, terms: ArrayView1<'_, Self::Real>) -> Self::Real;

    /// A number as a choice sees it: a comparison, a ranking, or a rounding to an integer.
    fn compared(&self, x: Self::Real) -> f64;

    /// Fills `product` with `left` times the columns of `right` from `first_column` on.
    fn multiply(
        &self,
        left: ArrayView2<'_, Self::Real>,
        right: &Matrix<'_, Self::Real>,
        first_column: usize,
        product: ArrayViewMut2<'_, Self::Real>,
    );
}

/// Plain f64.
pub struct Plain {
    pub(super) is_threaded: bool,
}

impl Real for f64 {
    fn exact(value: f64) -> Self {
        value
    }

    fn value(self) -> f64 {
        self
    }
}

impl Arithmetic for Plain {
    type Real = f64;

    fn is_threaded(&self) -> bool {
        self.is_threaded
    }

    fn constant(&self, value: f64) -> f64 {
        value
    }

    fn converted(&self, integer: i64) -> f64 {
        integer as f64
    }

    fn unary(&self, function: Unary, x: f64) -> f64 {
        unary(function, x)
    }

    #[inline(always)]
    fn binary(&self, function: Binary, x: f64, y: f64) -> f64 {
        binary(function, x, y)
    }

    fn sum(&self, terms: ArrayView1<'_, f64>) -> f64 {
        terms.iter().fold(0.0, |sum, x| sum + x)
    }

    fn compared(&self, x: f64) -> f64 {
        x
    }

    fn multiply(
        &self,
        left: ArrayView2<'_, f64>,
        right: &Matrix<'_, f64>,
        first_column: usize,
        product: ArrayViewMut2<'_, f64>,
    ) {
        product::in_order(left, right, first_column, product);
    }
}

#[inline(always)]
pub(super) fn unary(function: Unary, x: f64) -> f64 {
    match function {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Exp => x.exp(),
        Unary::Log => x.ln(),
        Unary::Sqrt => x.sqrt(),
        Unary::Tanh => x.tanh(),
        Unary::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Unary::Erf => libm::erf(x),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Atan => x.atan(),
        Unary::Floor => x.floor(),
        Unary::ToHalf => half::f16::from_f64(x).into(),
        Unary::ToFloat | Unary::ToInt => unreachable!("a conversion changes the type"),
    }
}

#[inline(always)]
pub(super) fn binary(function: Binary, x: f64, y: f64) -> f64 {
    match function {
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul => x * y,
        Binary::Div => x / y,
        Binary::Mod => unreachable!("the builder allows Mod on integers only"),
        Binary::Max | Binary::Min if x.is_nan() | y.is_nan() => f64::NAN,
        Binary::Max => x.max(y),
        Binary::Min => x.min(y),
        Binary::Less => f64::from(x < y),
        Binary::LessEqual => f64::from(x <= y),
        Binary::Equal => f64::from(x == y),
    }
}
