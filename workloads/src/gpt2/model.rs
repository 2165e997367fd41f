//! GPT-2's forward pass. Its weights have the checkpoint's own names.

use overtake_array::{Builder, ProgramError, Value};

use super::config::{Activation, Config};
use crate::attention::{attend, causal_mask};
use crate::training::Parameters;

pub(super) struct Model<'a> {
    pub config: &'a Config,
    pub b: &'a mut Builder,
    pub parameters: &'a mut Parameters,
}

impl Model<'_> {
    /// `positions` takes the blocks' output, and gives those of its rows whose logits are wanted.
    pub fn logits(
        &mut self,
        tokens: Value,
        positions: fn(&mut Builder, Value) -> Result<Value, ProgramError>,
    ) -> Result<Value, ProgramError> {
        let config = self.config;
        let context = self.b.shape(tokens)[1];
        let table = [config.vocabulary, config.width];
        let of_token = self.parameters.declare(self.b, "wte.weight", &table)?;
        let all_positions = [config.positions, config.width];
        let of_position =
            self.parameters.declare_rows(self.b, "wpe.weight", &all_positions, context)?;
        let mask = causal_mask(self.b, context)?;
        let x = self.b.gather(of_token, tokens)?;
        let mut x = self.b.add(x, of_position)?;
        for layer in 0..config.layers {
            x = self.block(x, layer, mask)?;
        }
        let x = positions(self.b, x)?;
        let x = self.norm(x, "ln_f")?;
        let head = if config.tied {
            of_token
        } else {
            self.parameters.declare(self.b, "lm_head.weight", &table)?
        };
        let head = self.b.transpose(head, &[1, 0])?;
        self.b.matmul(x, head)
    }

    fn block(&mut self, x: Value, layer: usize, mask: Value) -> Result<Value, ProgramError> {
        let config = self.config;
        let name = |part: &str| format!("h.{layer}.{part}");
        let y = self.norm(x, &name("ln_1"))?;
        let y = self.dense(y, &name("attn.c_attn"), config.width.saturating_mul(3))?;
        let y = attend(self.b, y, config.heads, config.score_scale(layer), mask)?;
        let y = self.dense(y, &name("attn.c_proj"), config.width)?;
        let x = self.b.add(y, x)?;

        let y = self.norm(x, &name("ln_2"))?;
        let y = self.dense(y, &name("mlp.c_fc"), config.inner)?;
        let y = match config.activation {
            Activation::Gelu => self.b.gelu(y)?,
            Activation::Relu => self.b.relu(y)?,
        };
        let y = self.dense(y, &name("mlp.c_proj"), config.width)?;
        self.b.add(y, x)
    }

    fn dense(&mut self, x: Value, name: &str, outputs: usize) -> Result<Value, ProgramError> {
        let shape = [self.b.shape(x)[2], outputs];
        let weight = self.parameters.declare(self.b, &format!("{name}.weight"), &shape)?;
        let bias = self.parameters.declare(self.b, &format!("{name}.bias"), &[outputs])?;
        self.b.dense(x, weight, bias)
    }

    fn norm(&mut self, x: Value, name: &str) -> Result<Value, ProgramError> {
        let &Config { width, epsilon, .. } = self.config;
        let gain = self.parameters.declare(self.b, &format!("{name}.weight"), &[width])?;
        let bias = self.parameters.declare(self.b, &format!("{name}.bias"), &[width])?;
        self.b.checkpoint(|b| {
            let x = b.layer_norm(x, epsilon)?;
            let x = b.mul(x, gain)?;
            b.add(x, bias)
        })
    }
}
