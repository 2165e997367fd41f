//! Elementwise formulas, written as formulas. Their operands' types and shapes already agree.

use std::ops::{Add, Div, Mul, Neg, Sub};

use overtake_array::ir::{Binary, Op, Unary};
use overtake_array::{DType, Value};

use super::element::Element;
use super::graph::Graph;

#[derive(Clone, Copy)]
pub struct Term<'g> {
    pub graph: &'g Graph,
    pub value: Value,
}

/// A term, or a number that takes the type of the term that it meets.
pub trait Operand<'g> {
    fn beside(self, other: Term<'g>) -> Term<'g>;
}

impl<'g> Operand<'g> for Term<'g> {
    fn beside(self, _: Term<'g>) -> Term<'g> {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, Term { graph, value }: Term<'g>) -> Term<'g> {
        Term { graph, value: graph.or(graph.number(graph.dtype(value), self), value) }
    }
}

impl<'g> Term<'g> {
    fn then(self, op: Op) -> Self {
        Self { value: self.graph.or(self.graph.push(op), self.value), ..self }
    }

    pub fn number(self, x: f64) -> Self {
        x.beside(self)
    }

    pub fn apply(self, function: Unary) -> Self {
        self.then(Op::Unary { function, of: self.value })
    }

    pub fn with(self, function: Binary, other: impl Operand<'g>) -> Self {
        self.then(Op::Binary { function, left: self.value, right: other.beside(self).value })
    }

    /// `then` where this is not zero.
    pub fn choose(self, then: Self, otherwise: impl Operand<'g>) -> Self {
        let otherwise = otherwise.beside(then).value;
        let mask = self.twin().unwrap_or(self).value;
        then.then(match self.graph.negated(mask) {
            Some(mask) => Op::Select { mask, then: otherwise, otherwise: then.value },
            None => Op::Select { mask, then: then.value, otherwise },
        })
    }

    pub fn max(self, other: impl Operand<'g>) -> Self {
        self.with(Binary::Max, other)
    }

    pub fn min(self, other: impl Operand<'g>) -> Self {
        self.with(Binary::Min, other)
    }

    pub fn less(self, other: impl Operand<'g>) -> Self {
        self.with(Binary::Less, other)
    }

    pub fn equal(self, other: impl Operand<'g>) -> Self {
        self.with(Binary::Equal, other)
    }

    pub fn abs(self) -> Self {
        self.apply(Unary::Abs)
    }

    pub fn exp(self) -> Self {
        self.apply(Unary::Exp)
    }

    pub fn log(self) -> Self {
        self.apply(Unary::Log)
    }

    /// ln(1 + x). The quotient undoes the rounding of the sum.
    pub fn log_of_one_more(self) -> Self {
        let sum = self + 1.0;
        sum.equal(1.0).choose(self, sum.log() * (self / (sum - 1.0)))
    }

    pub fn sqrt(self) -> Self {
        self.apply(Unary::Sqrt)
    }

    pub fn floor(self) -> Self {
        self.apply(Unary::Floor)
    }

    pub fn sign(self) -> Self {
        self.number(0.0).less(self) - self.less(0.0)
    }

    /// Of a whole number that is held as a real.
    pub fn is_odd(self) -> Self {
        self - (self * 0.5).floor() * 2.0
    }

    /// Of a truth.
    pub fn not(self) -> Self {
        1.0 - self
    }

    pub fn is_int(self) -> bool {
        self.graph.dtype(self.value) == DType::Int
    }

    pub fn real(self) -> Self {
        if self.is_int() { self.twin().unwrap_or_else(|| self.apply(Unary::ToFloat)) } else { self }
    }

    fn twin(self) -> Option<Self> {
        Some(Self { value: self.graph.or(self.graph.twin(self.value)?, self.value), ..self })
    }

    /// [`Self::whole`] of a number that is whole already, which [`Self::real`] can then give back.
    pub fn already_whole(self) -> Self {
        if self.is_int() { self } else { self.whole().made_from(self) }
    }

    pub fn made_from(self, reals: Self) -> Self {
        self.graph.twins.borrow_mut().insert(self.value, reals.value);
        self
    }

    /// A half goes to the even neighbour.
    pub fn round(self) -> Self {
        let below = self.floor();
        let over = self - below;
        below + over.equal(0.5).choose(below.is_odd(), over.number(0.5).less(over))
    }

    pub fn whole(self) -> Self {
        if self.is_int() { self } else { self.apply(Unary::ToInt) }
    }

    /// What is left of an integer in a narrower type.
    pub fn wrapped(self, element: Element) -> Self {
        let Element::Whole { bits: bits @ ..64, .. } = element else { return self };
        let least = *element.range().start() as f64;
        (self - least).with(Binary::Mod, (1u64 << bits) as f64) + least
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident),+) => {$(
        impl<'g, O: Operand<'g>> $trait<O> for Term<'g> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                self.with(Binary::$trait, other)
            }
        }

        impl<'g> $trait<Term<'g>> for f64 {
            type Output = Term<'g>;

            fn $method(self, other: Term<'g>) -> Term<'g> {
                other.number(self).with(Binary::$trait, other)
            }
        }
    )+};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Unary::Neg)
    }
}
