//! The usual parts of a network, written in the builder's own operations. No engine sees them as
//! more than that.

use crate::builder::Built;
use crate::gradient::Composite;
use crate::infer::require;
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
        self.layers.insert(result, Composite::Softmax { of });
        Ok(result)
    }

    /// The logarithm of [`Builder::softmax`], which stays finite where that is 0.
    pub fn log_softmax(&mut self, of: Value) -> Built {
        let [below, _, total] = self.exponentials(of)?;
        let spread = self.log(total)?;
        let result = self.sub(below, spread)?;
        self.layers.insert(result, Composite::LogSoftmax { of });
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
        self.layers.insert(result, Composite::RmsNorm { of, epsilon });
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
        let found = self.is_class(ids, classes)?;
        self.to_float(found)
    }

    /// [`Builder::one_hot`], in integers.
    pub(crate) fn is_class(&mut self, ids: Value, classes: usize) -> Built {
        let shape = [&self.node(ids)?.shape[..], &[1]].concat();
        let ids = self.reshape(ids, &shape)?;
        let all = self.iota(classes)?;
        self.equal(ids, all)
    }

    /// To mean 0 and variance 1 along the last axis, with no gain or bias.
    pub fn layer_norm(&mut self, of: Value, epsilon: f64) -> Built {
        let centred = self.centred(of)?;
        let result = self.rms_norm(centred, epsilon)?;
        self.layers.insert(result, Composite::LayerNorm { of, epsilon });
        Ok(result)
    }

    /// Each cell less its row's mean.
    pub(crate) fn centred(&mut self, of: Value) -> Built {
        let mean = self.mean(of, self.last_axis(of)?)?;
        self.sub(of, mean)
    }

    /// In its tanh form: x/2 · (1 + tanh(u)) with u = √(2/π) · (x + 0.044715·x³), which is
    /// x · sigmoid(2u).
    pub fn gelu(&mut self, of: Value) -> Built {
        self.checkpoint(|b| {
            let slope = 2.0 * std::f64::consts::FRAC_2_PI.sqrt();
            let square = b.mul(of, of)?;
            let factor = b.scale(square, slope * 0.044715)?;
            let factor = b.shift(factor, slope)?;
            let twice_u = b.mul(of, factor)?;
            let gate = b.sigmoid(twice_u)?;
            b.mul(of, gate)
        })
    }

    /// For each row of `logits`, −log of its softmax at that row's one of `targets`. The last axis
    /// stays, with length 1.
    pub fn cross_entropy(&mut self, logits: Value, targets: Value) -> Built {
        let last = self.last_axis(logits)?;
        let is_target = self.is_class(targets, self.shape(logits).get(last).map_or(1, |&n| n))?;
        require!(
            self.shape(is_target) == self.shape(logits),
            "{:?} targets are not one for each row of {:?}",
            self.shape(targets),
            self.shape(logits)
        );
        let largest = self.largest(logits, last)?;
        let zero = self.float(0.0)?;
        let chosen = self.select(is_target, logits, zero)?;
        let chosen = self.sum(chosen, last)?;
        let below = self.sub(logits, largest)?;
        let weights = self.exp(below)?;
        let total = self.sum(weights, last)?;
        let spread = self.log(total)?;
        let gap = self.sub(largest, chosen)?;
        let result = self.add(spread, gap)?;
        self.layers.insert(result, Composite::CrossEntropy { of: logits, targets, largest, total });
        Ok(result)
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
