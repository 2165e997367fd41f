//! The derivatives of arithmetic. Each prefers an operation's result to its operand, which a ReLU
//! after a product then never has to store.

use super::Share;
use crate::builder::Built;
use crate::ir::{Binary, Op, Unary};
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
            Unary::ToHalf => gradient,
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
        let rows = self.shape(left)[self.last_axis(left)? - 1];
        if matches!(*self.shape(right), [k, n] if k * n > rows) {
            // A matrix that all the rows share gets their sum, as one tall product. One that is stored
            // transposed gets it in that order.
            let left = self.as_matrix(left)?;
            let gradient = self.as_matrix(gradient)?;
            if matches!(self.node(right)?.op, Op::Transpose { .. }) {
                let turned = self.turned(gradient)?;
                let stored = self.matmul(turned, left)?;
                return self.turned(stored);
            }
            let turned = self.turned(left)?;
            return self.matmul(turned, gradient);
        }
        // A small one, such as a filter, gets a product for each batch, which are then summed. A single
        // product would have too few results to share out.
        let turned = self.turned(left)?;
        self.matmul(turned, gradient)
    }

    pub(super) fn through_gathered_product(
        &mut self,
        [left, right, ids]: [Value; 3],
        nth: usize,
        gradient: Value,
    ) -> Result<Share, ProgramError> {
        if nth == 0 {
            let turned = self.turned(right)?;
            return Ok(Share::Whole(self.gather_matmul(gradient, turned, ids)?));
        }
        let columns = self.reshape(left, &[self.shape(left), &[1]].concat())?;
        let n = self.shape(right)[2];
        let rows = self.reshape(gradient, &[self.shape(ids), &[1, n]].concat())?;
        Ok(Share::Rows { ids, rows: self.mul(columns, rows)? })
    }
}
