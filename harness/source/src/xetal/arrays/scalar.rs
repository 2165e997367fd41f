//! The functions that work item by item, and what each means to X_eTaL.

use super::Cell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::xetal) enum Monad {
    Negate,
    Abs,
    Floor,
    Ceiling,
    Float,
    Exp,
    Log,
    Sin,
    Cos,
    Atan,
    Sqrt,
    Tanh,
    Erf,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::xetal) enum Dyad {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Max,
    Min,
    Quotient,
    Remainder,
    Equal,
    Unequal,
    Less,
    Greater,
    AtMost,
    AtLeast,
    Near,
    And,
    Or,
}

pub(super) type Outcome = Result<Cell, &'static str>;

const OVERFLOW: &str = "the result overflows a 64-bit Int";
const BY_ZERO: &str = "division by zero";

/// The relative difference that `e_q~` overlooks.
const NEAR: f64 = 1e-14;

fn whole(n: Option<i64>) -> Outcome {
    n.map(|n| n as Cell).ok_or(OVERFLOW)
}

fn real(x: f64) -> Outcome {
    if x.is_nan() { Err("the result is no number") } else { Ok(x.to_bits()) }
}

pub(super) fn truth(cell: Cell) -> Outcome {
    if cell <= 1 { Ok(cell) } else { Err("a truth value is 1 or 0") }
}

impl Monad {
    /// `float` says which type the cell has.
    pub(super) fn of(self, float: bool, cell: Cell) -> Outcome {
        let x = f64::from_bits(cell);
        let n = cell as i64;
        let rounded = |x: f64| whole(Some(x as i128).and_then(|n| n.try_into().ok()));
        match self {
            Self::Negate if float => real(-x),
            Self::Negate => whole(n.checked_neg()),
            Self::Abs if float => real(x.abs()),
            Self::Abs => whole(n.checked_abs()),
            Self::Floor => rounded(x.floor()),
            Self::Ceiling => rounded(x.ceil()),
            Self::Float => real(n as f64),
            Self::Exp => real(x.exp()),
            Self::Log if x <= 0.0 => Err("only a positive number has a logarithm"),
            Self::Log => real(x.ln()),
            Self::Sin => real(x.sin()),
            Self::Cos => real(x.cos()),
            Self::Atan => real(x.atan()),
            Self::Sqrt if x < 0.0 => Err("a negative number has no square root"),
            Self::Sqrt => real(x.sqrt()),
            Self::Tanh => real(x.tanh()),
            Self::Erf => real(libm::erf(x)),
            Self::Not => Ok(1 - truth(cell)?),
        }
    }
}

impl Dyad {
    pub fn compares(self) -> bool {
        use Dyad::{AtLeast, AtMost, Equal, Greater, Less, Near, Unequal};
        matches!(self, Equal | Unequal | Less | Greater | AtMost | AtLeast | Near)
    }

    /// Whether the grouping of a fold does not matter, but for rounding.
    pub fn is_associative(self) -> bool {
        matches!(self, Self::Add | Self::Multiply | Self::Max | Self::Min | Self::And | Self::Or)
    }

    /// What a fold of nothing gives.
    pub fn identity(self) -> Option<i64> {
        match self {
            Self::Add | Self::Subtract | Self::Or | Self::Unequal => Some(0),
            Self::Multiply | Self::Divide | Self::And | Self::Equal => Some(1),
            _ => None,
        }
    }

    /// `float` says which type both cells have.
    #[inline]
    pub(super) fn of(self, float: bool, left: Cell, right: Cell) -> Outcome {
        let x = f64::from_bits(left);
        let y = f64::from_bits(right);
        let m = left as i64;
        let n = right as i64;
        let (less, equal) = if float { (x < y, x == y) } else { (m < n, m == n) };
        let floor = || (i128::from(m) * i128::from(n.signum())).div_euclid(i128::from(n).abs());
        match self {
            Self::Add if float => real(x + y),
            Self::Add => whole(m.checked_add(n)),
            Self::Subtract if float => real(x - y),
            Self::Subtract => whole(m.checked_sub(n)),
            Self::Multiply if float => real(x * y),
            Self::Multiply => whole(m.checked_mul(n)),
            Self::Divide if y == 0.0 => Err(BY_ZERO),
            Self::Divide => real(x / y),
            Self::Power if float && x == 0.0 && y < 0.0 => Err(BY_ZERO),
            Self::Power if float => real(x.powf(y)),
            Self::Power if n < 0 => Err("an Int has no negative power; use a Float, as in 2.0 ^ n"),
            // Any base but -1, 0 and 1 overflows long before this, and those see only its parity.
            Self::Power => whole(m.checked_pow(n.min(64 + n % 2) as u32)),
            Self::Max => Ok(if less { right } else { left }),
            Self::Min => Ok(if less || equal { left } else { right }),
            Self::Quotient | Self::Remainder if n == 0 => Err(BY_ZERO),
            Self::Quotient => whole(floor().try_into().ok()),
            Self::Remainder => Ok((i128::from(m) - floor() * i128::from(n)) as Cell),
            Self::Equal => Ok(equal.into()),
            Self::Unequal => Ok((!equal).into()),
            Self::Less => Ok(less.into()),
            Self::Greater => Ok((!less && !equal).into()),
            Self::AtMost => Ok((less || equal).into()),
            Self::AtLeast => Ok((!less).into()),
            Self::Near => {
                Ok((equal || float && (x - y).abs() <= NEAR * x.abs().max(y.abs())).into())
            }
            Self::And => Ok(truth(left)? & truth(right)?),
            Self::Or => Ok(truth(left)? | truth(right)?),
        }
    }
}
