//! The usual parts of a network, written in the builder's own operations. No engine sees them as
//! more than that.

use crate::builder::Built;
use crate::gradient::Layer;
use crate::{Builder, ProgramError, Value};

impl Builder {
    pub fn scale(&mut self, of: Value, factor: f64) -> Built {
        let factor = self.float(factor)?;
        self.mul(of, factor)
    }

    pub fn shift(&mut self, of: Value, amount: f64) -> Built {
        let amount = self.float(amount)?;
        self.add(of, amount)
    }

    pub fn relu(&mut self, of: Value) -> Built {
        let zero = self.float(0.0)?;
        self.max(of, zero)
    }

    /// `x · weights + bias`.
    pub fn dense(&mut self, x: Value, weights: Value, bias: Value) -> Built {
        let product = self.matmul(x, weights)?;
        self.add(product, bias)
    }

    pub fn mean(&mut self, of: Value, axis: usize) -> Built {
        let sum = self.sum(of, axis)?;
        self.scale(sum, 1.0 / self.shape(of)[axis] as f64)
    }

    /// Along the last axis.
    pub fn softmax(&mut self, of: Value) -> Built {
        let [_, weights, total] = self.exponentials(of)?;
        let result = self.divided_by_row(weights, total)?;
        self.layers.insert(result, Layer::Softmax { of });
        Ok(result)
    }

    /// The logarithm of [`Builder::softmax`], which stays finite where that is 0.
    pub fn log_softmax(&mut self, of: Value) -> Built {
        let [below, _, total] = self.exponentials(of)?;
        let spread = self.log(total)?;
        let result = self.sub(below, spread)?;
        self.layers.insert(result, Layer::LogSoftmax { of });
        Ok(result)
    }

    /// Each cell less its row's largest, the exponential of that, and the row's sum of those.
    fn exponentials(&mut self, of: Value) -> Result<[Value; 3], ProgramError> {
        let last = self.last_axis(of)?;
        let largest = self.largest(of, last)?;
        let below = self.sub(of, largest)?;
        let weights = self.exp(below)?;
        Ok([below, weights, self.sum(weights, last)?])
    }

    /// `x / √(mean(x²) + epsilon)` along the last axis, with no gain.
    pub fn rms_norm(&mut self, of: Value, epsilon: f64) -> Built {
        let root = self.root_mean_square(of, epsilon)?;
        let result = self.divided_by_row(of, root)?;
        self.layers.insert(result, Layer::RmsNorm { of, epsilon });
        Ok(result)
    }

    pub(crate) fn root_mean_square(&mut self, of: Value, epsilon: f64) -> Built {
        let last = self.last_axis(of)?;
        let squares = self.mul(of, of)?;
        let mean = self.mean(squares, last)?;
        let padded = self.shift(mean, epsilon)?;
        self.sqrt(padded)
    }

    /// Adds a last axis of `classes`, which is 1 at each id and 0 elsewhere.
    pub fn one_hot(&mut self, ids: Value, classes: usize) -> Built {
        let shape = [&self.node(ids)?.shape[..], &[1]].concat();
        let ids = self.reshape(ids, &shape)?;
        let all = self.iota(classes)?;
        let found = self.equal(ids, all)?;
        self.to_float(found)
    }

    /// To mean 0 and variance 1 along the last axis, with no gain or bias.
    pub fn layer_norm(&mut self, of: Value, epsilon: f64) -> Built {
        let last = self.last_axis(of)?;
        let mean = self.mean(of, last)?;
        let centred = self.sub(of, mean)?;
        self.rms_norm(centred, epsilon)
    }

    /// One division for a row, and a multiplication for each cell.
    pub(crate) fn divided_by_row(&mut self, cells: Value, divisor: Value) -> Built {
        let one = self.float(1.0)?;
        let factor = self.div(one, divisor)?;
        self.mul(cells, factor)
    }

    pub(crate) fn last_axis(&self, of: Value) -> Result<usize, ProgramError> {
        Ok(self.node(of)?.shape.len().saturating_sub(1))
    }
}
