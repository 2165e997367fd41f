//! The layers with a derivative of their own, which needs little from within the layer. Forward and
//! backward then each stay one pass over a row.

use super::checkpoint::Recomputed;
use crate::builder::Built;
use crate::{Builder, Value};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Composite {
    Softmax {
        of: Value,
    },
    LogSoftmax {
        of: Value,
    },
    RmsNorm {
        of: Value,
        epsilon: f64,
    },
    LayerNorm {
        of: Value,
        epsilon: f64,
    },
    /// A row's `total` is the sum of the exponentials of its cells, each less the `largest`.
    CrossEntropy {
        of: Value,
        targets: Value,
        largest: Value,
        total: Value,
    },
}

impl Composite {
    pub(super) fn operand(self) -> Value {
        match self {
            Self::Softmax { of }
            | Self::LogSoftmax { of }
            | Self::RmsNorm { of, .. }
            | Self::LayerNorm { of, .. }
            | Self::CrossEntropy { of, .. } => of,
        }
    }
}

impl Builder {
    /// The gradient of the layer's operand.
    pub(super) fn through_layer(
        &mut self,
        layer: Composite,
        result: Value,
        gradient: Value,
        recomputed: &Recomputed,
    ) -> Built {
        let last = self.last_axis(result)?;
        let of = recomputed.get(layer.operand());
        match layer {
            Composite::Softmax { .. } => {
                let along = self.mul(gradient, result)?;
                let along = self.sum(along, last)?;
                let rest = self.sub(gradient, along)?;
                self.mul(rest, result)
            }
            Composite::LogSoftmax { .. } => {
                let shares = self.exp(result)?;
                let total = self.sum(gradient, last)?;
                let taken = self.mul(shares, total)?;
                self.sub(gradient, taken)
            }
            Composite::RmsNorm { epsilon, .. } => {
                let rest = self.across_result(gradient, result)?;
                let root = self.root_mean_square(of, epsilon)?;
                self.divided_by_row(rest, root)
            }
            Composite::LayerNorm { epsilon, .. } => {
                let rest = self.across_result(gradient, result)?;
                let mean = self.mean(gradient, last)?;
                let rest = self.sub(rest, mean)?;
                let centred = self.centred(of)?;
                let root = self.root_mean_square(centred, epsilon)?;
                self.divided_by_row(rest, root)
            }
            Composite::CrossEntropy { targets, largest, total, .. } => {
                let below = self.sub(of, recomputed.get(largest))?;
                let weights = self.exp(below)?;
                let shares = self.div(weights, recomputed.get(total))?;
                let wanted = self.one_hot(recomputed.get(targets), self.shape(of)[last])?;
                let excess = self.sub(shares, wanted)?;
                self.mul(excess, gradient)
            }
        }
    }

    /// A norm's `gradient`, without its part along the `result`, which would only change a row's size.
    fn across_result(&mut self, gradient: Value, result: Value) -> Built {
        let along = self.mul(gradient, result)?;
        let along = self.mean(along, self.last_axis(result)?)?;
        let along = self.mul(result, along)?;
        self.sub(gradient, along)
    }
}
