//! Running error analysis: beside each number, how far a sound engine's may be from it.
//!
//! Each operation adds the most that rounding its result can err by, and passes on its operands'
//! errors in proportion to its derivatives. Errors are taken to be independent, so their squares
//! add. Adding the errors themselves would be certain, but after a few layers would allow anything.

mod product;

use std::f64::consts::FRAC_2_SQRT_PI;

use ndarray::{ArrayView1, ArrayView2, ArrayViewMut2};
use overtake_array::ir::{Binary, Unary};
use overtake_array::{Precision, SplitMix64};

use super::product::Matrix;
use super::real::{self, Arithmetic, Real};

/// A squared error this large stands for one that is not known. Unlike infinity, zero times it is zero.
const UNKNOWN: f64 = 1e300;

/// What a division or a library's function may err by, in roundings.
const FUNCTION_ROUNDINGS: f64 = 4.0;

/// Libraries compute sigmoid, tanh, erf and sines from terms near 1, so even a result near 0 may
/// err by this many roundings of 1.
const SATURATING_ROUNDINGS: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounded {
    pub value: f64,
    squared_error: f64,
}

/// One of the many ways in which rounding could have fallen. The number is a seed.
#[derive(Clone, Copy, Debug)]
pub enum Trial {
    /// Each result is moved at random, by up to its own rounding error.
    Roundings(u64),
    /// Results are exact, but each choice sees its operands moved at random within their bounds.
    NearTies(u64),
}

/// The arithmetic of [`Bounded`] numbers, for engines that work in one precision.
#[derive(Clone, Copy)]
pub struct Rounding {
    /// The most that one rounding errs by, as a share of the result: when stored, and within a sum.
    stored: f64,
    wide: f64,
    /// The most that underflow loses.
    underflow: f64,
    /// A bound is this many times the root of the squared error.
    margin: f64,
    /// The bits of an f64 that are zero if the stored format holds it exactly.
    spare_bits: u64,
    precision: Precision,
    trial: Option<Trial>,
}

impl Real for Bounded {
    fn exact(value: f64) -> Self {
        Self { value, squared_error: 0.0 }
    }

    fn value(self) -> f64 {
        self.value
    }
}

impl Rounding {
    pub fn new(precision: Precision, trial: Option<Trial>) -> Self {
        let single = 2f64.powi(-24);
        let double = 2f64.powi(-53);
        // In f32 and f64 engines differ in their methods, each of which errs by a few roundings.
        // In f16 those are lost in the rounding to a half, which is the same on all.
        let (stored, wide, underflow, margin, spare_bits) = match precision {
            Precision::F16 => (2f64.powi(-11), single, 2f64.powi(-25), 5.0, 42),
            // The square of a smaller underflow would underflow too.
            Precision::F64 => (double, double, 1e-140, 24.0, 20),
            // Devices may flush subnormal numbers to zero.
            _ => (single, single, f32::MIN_POSITIVE.into(), 24.0, 29),
        };
        Self {
            stored,
            wide,
            underflow,
            margin,
            spare_bits: (1 << spare_bits) - 1,
            precision,
            trial,
        }
    }

    /// How far a sound engine's stored result may be from `x`.
    #[inline]
    pub fn bound(&self, x: Bounded) -> f64 {
        if x.squared_error >= UNKNOWN {
            return f64::INFINITY;
        }
        self.margin * x.squared_error.sqrt().max(self.stored * x.value.abs() + self.underflow)
    }

    /// Whether the precision cannot hold `x`, or the terms that made it. A mask may be infinite by design.
    pub fn overflows(&self, x: Bounded) -> bool {
        let terms =
            if x.squared_error < UNKNOWN { x.squared_error.sqrt() / self.stored } else { 0.0 };
        x.value.is_finite()
            && (x.value.abs() > self.precision.stored().largest()
                || terms > self.precision.wide().largest())
    }

    /// A result, from what its operands' errors do to it and what its own operation may err by.
    #[inline(always)]
    fn result(&self, value: f64, inherited: f64, added: f64) -> Bounded {
        let underflow = self.underflow.min(value.abs());
        let squared_error = (inherited + square(added + underflow)).min(UNKNOWN);
        match self.trial {
            Some(Trial::Roundings(seed)) if (added + underflow).is_finite() => {
                Bounded { value: value + (added + underflow) * luck(seed, value), squared_error }
            }
            _ => Bounded { value, squared_error },
        }
    }

    /// For an operation that every engine rounds correctly, so that an exact result stays exact.
    #[inline(always)]
    fn rounded(&self, value: f64, inherited: f64) -> Bounded {
        let is_held = value.to_bits() & self.spare_bits == 0
            && (value == 0.0 || value.abs() * self.stored >= self.underflow);
        match is_held && inherited == 0.0 {
            true => Bounded::exact(value),
            false => self.result(value, inherited, self.stored * value.abs()),
        }
    }

    /// For a division or a library's function.
    #[inline(always)]
    fn function_error(&self, value: f64) -> f64 {
        self.stored.max(FUNCTION_ROUNDINGS * self.wide) * value.abs()
    }

    /// For a sum of `count` terms whose squares add up to `squares`. Each term may have been rounded,
    /// and so may each partial sum, in whatever order they were added.
    #[inline(always)]
    fn summed(&self, value: f64, inherited: f64, squares: f64, count: usize) -> Bounded {
        let size = square(value) + squares;
        self.result(value, inherited, (self.summing_share(count) * size).sqrt())
    }

    /// A sum's own squared error, as a share of its square and its terms' squares.
    fn summing_share(&self, count: usize) -> f64 {
        square(self.stored) + square(self.wide) * count as f64 / 4.0
    }

    /// The larger or the smaller of two has its own error, unless the other is near enough to be taken.
    #[inline(always)]
    fn chosen(&self, value: f64, x: Bounded, y: Bounded) -> Bounded {
        let either = x.squared_error.max(y.squared_error);
        let is_near = square(x.value - y.value) <= 2.0 * square(self.margin) * either;
        let chosen_error = if value == x.value { x.squared_error } else { y.squared_error };
        Bounded { value, squared_error: if is_near { either } else { chosen_error } }
    }
}

impl Arithmetic for Rounding {
    type Real = Bounded;

    fn is_threaded(&self) -> bool {
        true
    }

    fn constant(&self, value: f64) -> Bounded {
        match self.precision == Precision::F64 || f64::from(value as f32) == value {
            true => Bounded::exact(value),
            false => self.result(value, 0.0, self.wide * value.abs()),
        }
    }

    fn converted(&self, integer: i64) -> Bounded {
        self.rounded(integer as f64, 0.0)
    }

    #[inline(always)]
    fn unary(&self, function: Unary, x: Bounded) -> Bounded {
        let value = real::unary(function, x.value);
        let saturating = SATURATING_ROUNDINGS * self.wide;
        let (squared_slope, absolute) = match function {
            Unary::Neg | Unary::Abs => return Bounded { value, ..x },
            Unary::Floor => return self.rounded(self.compared(x).floor(), 0.0),
            // Operands that hardly differ may round apart, so the number stays and its bound grows.
            Unary::ToHalf if value.is_finite() && (value != x.value || x.squared_error > 0.0) => {
                let half = Self::new(Precision::F16, self.trial);
                let moved = half.result(x.value, 0.0, half.stored * x.value.abs());
                let added = moved.squared_error * square(half.margin / self.margin);
                return Bounded { squared_error: x.squared_error + added, ..moved };
            }
            Unary::ToHalf => return Bounded { value, ..x },
            Unary::Log if x == Bounded::exact(0.0) => return Bounded::exact(value),
            Unary::Exp => (square(value), 0.0),
            Unary::Log => (square(x.value).recip(), 0.0),
            // Near 0 the error is the root of the operand's.
            Unary::Sqrt => ((4.0 * x.value + x.squared_error.sqrt()).recip(), 0.0),
            Unary::Tanh => (square(1.0 - square(value)), saturating),
            Unary::Sigmoid => (square(value * (1.0 - value)), saturating),
            Unary::Erf => (square(FRAC_2_SQRT_PI * (-square(x.value)).exp()), saturating),
            // At a crest the error is of the second order in the operand's.
            Unary::Sin | Unary::Cos => (1.0 - square(value) + x.squared_error, saturating),
            Unary::Atan => (square(1.0 + square(x.value)).recip(), 0.0),
            Unary::ToFloat | Unary::ToInt => unreachable!("a conversion changes the type"),
        };
        let inherited = if x.squared_error == 0.0 { 0.0 } else { squared_slope * x.squared_error };
        self.result(value, inherited, self.function_error(value) + absolute)
    }

    #[inline(always)]
    fn binary(&self, function: Binary, x: Bounded, y: Bounded) -> Bounded {
        let value = real::binary(function, x.value, y.value);
        match function {
            Binary::Add | Binary::Sub => self.rounded(value, x.squared_error + y.squared_error),
            Binary::Mul => {
                let of_x = x.squared_error * (square(y.value) + y.squared_error);
                self.rounded(value, of_x + y.squared_error * square(x.value))
            }
            Binary::Div | Binary::Mod => {
                let of_both = x.squared_error + y.squared_error * square(value);
                self.result(value, of_both / square(y.value), self.function_error(value))
            }
            Binary::Max | Binary::Min => self.chosen(value, x, y),
            Binary::Less | Binary::LessEqual => {
                Bounded::exact(real::binary(function, self.compared(x), self.compared(y)))
            }
            // Rounding can make two numbers equal, as well as part them.
            Binary::Equal => {
                let reach = (self.compared(x) - x.value) + (self.compared(y) - y.value);
                let is_equal = if value == 1.0 {
                    self.compared(x) == self.compared(y)
                } else {
                    (x.value - y.value).abs() <= reach
                };
                Bounded::exact(is_equal.into())
            }
        }
    }

    fn sum(&self, terms: ArrayView1<'_, Bounded>) -> Bounded {
        let [value, inherited, squares] =
            terms.iter().fold([0.0; 3], |[sum, errors, squares], x| {
                [sum + x.value, errors + x.squared_error, squares + square(x.value)]
            });
        self.summed(value, inherited, squares, terms.len())
    }

    #[inline(always)]
    fn compared(&self, x: Bounded) -> f64 {
        match self.trial {
            Some(Trial::NearTies(seed)) if x.squared_error < UNKNOWN => {
                // Trials differ in reach, so that some move only the very nearest ties.
                let reach = self.margin * x.squared_error.sqrt() * square(luck(seed, 0.0));
                x.value + reach * luck(seed ^ x.squared_error.to_bits(), x.value)
            }
            _ => x.value,
        }
    }

    fn multiply(
        &self,
        left: ArrayView2<'_, Bounded>,
        right: &Matrix<'_, Bounded>,
        first_column: usize,
        product: ArrayViewMut2<'_, Bounded>,
    ) {
        product::multiply(self, left, right, first_column, product);
    }
}

#[inline(always)]
fn square(x: f64) -> f64 {
    x * x
}

/// Within ±1. Equal numbers round alike, so it follows from the number.
fn luck(seed: u64, number: f64) -> f64 {
    2.0 * SplitMix64::new(seed ^ number.to_bits()).uniform() - 1.0
}
