//! The derivatives of arithmetic. Each prefers an operation's result to its operand, which a ReLU
//! after a product then never has to store.

use super::Layer;
use crate::builder::Built;
use crate::ir::{Binary, Unary};
use crate::{Builder, ProgramError, Value};

impl Builder {
    pub(super) fn through_unary(
        &mut self,
        function: Unary,
        of: Value,
        result: Value,
        gradient: Value,
    ) -> Result<Option<Value>, ProgramError> {
        let zero = self.float(0.0)?;
        let one = self.float(1.0)?;
        Ok(Some(match function {
            Unary::Floor | Unary::ToFloat | Unary::ToInt => return Ok(None),
            Unary::Neg => self.neg(gradient)?,
            Unary::Abs => {
                let negative = self.less(of, zero)?;
                let turned = self.neg(gradient)?;
                self.select(negative, turned, gradient)?
            }
            Unary::Exp => self.mul(gradient, result)?,
            Unary::Log => self.div(gradient, of)?,
            Unary::Sqrt => {
                let twice = self.add(result, result)?;
                self.div(gradient, twice)?
            }
            Unary::Erf => {
                let turned = self.neg(of)?;
                let scale = self.float(std::f64::consts::FRAC_2_SQRT_PI)?;
                let exponent = self.mul(turned, of)?;
                let bell = self.exp(exponent)?;
                let slope = self.mul(scale, bell)?;
                self.mul(gradient, slope)?
            }
            Unary::Sin => {
                let slope = self.cos(of)?;
                self.mul(gradient, slope)?
            }
            Unary::Cos => {
                let sine = self.sin(of)?;
                let slope = self.neg(sine)?;
                self.mul(gradient, slope)?
            }
            Unary::Atan => {
                let square = self.mul(of, of)?;
                let divisor = self.add(one, square)?;
                self.div(gradient, divisor)?
            }
            Unary::Tanh | Unary::Sigmoid => {
                let square = self.mul(result, result)?;
                let slope = self.sub(if function == Unary::Tanh { one } else { result }, square)?;
                self.mul(gradient, slope)?
            }
        }))
    }

    pub(super) fn through_binary(
        &mut self,
        function: Binary,
        [left, right]: [Value; 2],
        nth: usize,
        result: Value,
        gradient: Value,
    ) -> Result<Option<Value>, ProgramError> {
        Ok(Some(match (function, nth) {
            (Binary::Mod | Binary::Less | Binary::LessEqual | Binary::Equal, _) => return Ok(None),
            (Binary::Add, _) | (Binary::Sub, 0) => gradient,
            (Binary::Sub, _) => self.neg(gradient)?,
            (Binary::Mul, _) => self.mul(gradient, [right, left][nth])?,
            (Binary::Div, 0) => self.div(gradient, right)?,
            (Binary::Div, _) => {
                let slope = self.div(result, right)?;
                let turned = self.neg(gradient)?;
                self.mul(turned, slope)?
            }
            (Binary::Max | Binary::Min, _) => {
                let (low, high) =
                    if function == Binary::Max { (right, result) } else { (result, right) };
                let left_won = self.less(low, high)?;
                self.masked(left_won, nth == 0, gradient)?
            }
        }))
    }

    pub(super) fn through_product(
        &mut self,
        [left, right]: [Value; 2],
        nth: usize,
        gradient: Value,
    ) -> Built {
        if nth == 0 {
            let turned = self.turned(right)?;
            return self.matmul(gradient, turned);
        }
        // A matrix that all the rows share gets their sum, as one tall product.
        let (left, gradient) = match self.shape(right).len() {
            2 => (self.as_matrix(left)?, self.as_matrix(gradient)?),
            _ => (left, gradient),
        };
        let turned = self.turned(left)?;
        self.matmul(turned, gradient)
    }

    /// The layer's operand, and its gradient.
    pub(super) fn through_layer(
        &mut self,
        layer: Layer,
        result: Value,
        gradient: Value,
    ) -> Result<(Value, Value), ProgramError> {
        let last = self.last_axis(result)?;
        let along = self.mul(gradient, result)?;
        Ok(match layer {
            Layer::Softmax { of } => {
                let along = self.sum(along, last)?;
                let rest = self.sub(gradient, along)?;
                (of, self.mul(rest, result)?)
            }
            Layer::LogSoftmax { of } => {
                let shares = self.exp(result)?;
                let total = self.sum(gradient, last)?;
                let taken = self.mul(shares, total)?;
                (of, self.sub(gradient, taken)?)
            }
            Layer::RmsNorm { of, epsilon } => {
                let along = self.mean(along, last)?;
                let along = self.mul(result, along)?;
                let rest = self.sub(gradient, along)?;
                let root = self.root_mean_square(of, epsilon)?;
                (of, self.divided_by_row(rest, root)?)
            }
        })
    }
}
