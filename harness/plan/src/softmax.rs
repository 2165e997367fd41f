//! Recognises a softmax, whose row can be taken in blocks beside a running maximum and sum.

use overtake_array::ir::{Binary, Reduction, Scalar, Unary};

use crate::{Expr, Term};

pub struct Softmax {
    /// Elementwise work that ends in what the softmax is of.
    pub logits: Expr,
    /// Whether a row that would be NaN, as a wholly masked one is, becomes zeros.
    pub clears_nan: bool,
}

impl Expr {
    /// Its result may also be rounded to halves, which a back end need not do.
    pub fn as_softmax(&self) -> Option<Softmax> {
        use Term::{Across, Constant, Select, Spread};
        let term = |step: usize| self.steps[step].term;
        let unrounded = |step| match term(step) {
            Term::Unary(Unary::ToHalf, of) => of,
            _ => step,
        };
        let is_number = |step, x| matches!(term(step), Constant(Scalar::Float(y)) if x == y);
        let operands = |step, function| match term(step) {
            Term::Binary(found, a, b) if found == function => Some((a, b)),
            _ => None,
        };
        let spread = |step| if let Spread(of) = term(step) { Some(of) } else { None };
        let is_across = |step, function, cells| matches!(term(step), Across(found, of) if (found, of) == (function, cells));

        let last = unrounded(self.steps.len() - 1);
        let (shares, clears_nan) = match term(last) {
            Select(mask, kept, zero)
                if is_number(zero, 0.0) && operands(mask, Binary::Equal) == Some((kept, kept)) =>
            {
                (unrounded(kept), true)
            }
            _ => (last, false),
        };
        let (weights, factor) = operands(shares, Binary::Mul)?;
        let (one, total) = operands(spread(factor)?, Binary::Div)?;
        let Term::Unary(Unary::Exp, below) = term(weights) else { return None };
        let (logit, largest) = operands(below, Binary::Sub)?;
        let steps = self.steps[..=logit].to_vec();
        let fits = is_number(one, 1.0)
            && is_across(total, Reduction::Sum, weights)
            && is_across(spread(largest)?, Reduction::Max, logit)
            && steps.iter().all(|step| !step.per_row);
        fits.then(|| Softmax {
            logits: Self { steps, accesses: self.accesses.clone() },
            clears_nan,
        })
    }
}
