//! The network as an array program: for a whole prompt, or for one more token of each sequence.

use std::collections::HashMap;

use overtake_array::DType::{Float, Int};
use overtake_array::{Builder, Program, ProgramError, Value};

use super::config::Config;
use super::weights::{EMBEDDING, HEAD, JOINED, PROJECTIONS, Weight};
use crate::attention::{causal_mask, hiding, last_position};

type Built = Result<Value, ProgramError>;

/// Its residents are the weights, then the table of rotations, and then any state.
pub(super) struct Model<'a> {
    config: &'a Config,
    b: Builder,
    weights: HashMap<&'a str, Value>,
    batch: usize,
    /// The tokens of each sequence in a call.
    tokens: usize,
}

/// Where the tokens of a call stand in their sequences.
struct Positions {
    /// `[tokens, 2, 2, pairs]`, from the table of rotations.
    rotations: Value,
    /// Added to the scores.
    mask: Value,
    cache: Option<Cache>,
}

/// Each layer's keys, and its values, are a table of half heads: `[batch, head, position, half]` rows.
#[derive(Clone, Copy)]
struct Cache {
    capacity: usize,
    /// The rows that this call writes.
    rows: Value,
}

impl<'a> Model<'a> {
    pub fn new(
        config: &'a Config,
        weights: &'a [Weight],
        batch: usize,
    ) -> Result<Self, ProgramError> {
        let mut b = Builder::new();
        let each =
            weights.iter().map(|w| Ok((w.name.as_str(), b.resident(&w.name, w.dtype, &w.shape)?)));
        let weights = each.collect::<Result<_, ProgramError>>()?;
        Ok(Self { config, b, weights, batch, tokens: 1 })
    }

    /// The last position's logits.
    pub fn prefill(mut self, context: usize) -> Result<Program, ProgramError> {
        self.tokens = context;
        let rotations = self.rotations(context)?;
        let ids = self.b.fresh("tokens", Int, &[self.batch, context])?;
        let mask = causal_mask(&mut self.b, context)?;
        let logits = self.logits(ids, &Positions { rotations, mask, cache: None })?;
        self.b.output("logits", logits)?;
        self.b.finish()
    }

    /// The likeliest next token. Calls go from position `depth` on, and back there after `steps` of them.
    pub fn generate(mut self, depth: usize, steps: usize) -> Result<Program, ProgramError> {
        let table = self.rotations(steps)?;
        let capacity = depth + steps;
        let b = &mut self.b;
        let step = b.state("step", Int, &[1])?;
        let ids = b.fresh("token", Int, &[self.batch, 1])?;
        let rotations = b.gather(table, step)?;
        let all = b.iota(capacity)?;
        let first = b.int(depth as i64)?;
        let steps_of_all = b.sub(all, first)?;
        let later = b.less(step, steps_of_all)?;
        let mask = hiding(b, later)?;
        let cache = Some(Cache { capacity, rows: self.cache_rows(step, depth, capacity)? });
        let logits = self.logits(ids, &Positions { rotations, mask, cache })?;
        let next = self.b.argmax(logits, 1)?;
        self.b.output("next", next)?;

        let b = &mut self.b;
        let one = b.int(1)?;
        let steps = b.int(steps as i64)?;
        let next_step = b.add(step, one)?;
        let next_step = b.modulo(next_step, steps)?;
        b.update(step, next_step)?;
        self.b.finish()
    }

    fn rotations(&mut self, positions: usize) -> Built {
        self.b.resident("rotations", Float, &[positions, 2, 2, self.config.head_width / 2])
    }

    /// Every term has the result's shape, so that all of it is one stage.
    fn cache_rows(&mut self, step: Value, depth: usize, capacity: usize) -> Built {
        let kv_heads = self.config.kv_heads;
        let shape = [self.batch, kv_heads, 1, 2];
        let b = &mut self.b;
        let heads = b.iota(self.batch.saturating_mul(kv_heads))?;
        let heads = b.reshape(heads, &[self.batch, kv_heads, 1, 1])?;
        let heads = b.broadcast(heads, &shape)?;
        let [capacity, depth] = [b.int(capacity as i64)?, b.int(depth as i64)?];
        let starts = b.mul(heads, capacity)?;
        let firsts = b.add(starts, depth)?;
        let positions = b.add(firsts, step)?;
        let first_halves = b.add(positions, positions)?;
        let halves = b.iota(2)?;
        b.add(first_halves, halves)
    }

    fn logits(&mut self, ids: Value, positions: &Positions) -> Built {
        let mut x = self.b.gather(self.weight(EMBEDDING), ids)?;
        for layer in 0..self.config.layers {
            let block = format!("blk.{layer}");
            let change = self.attention(x, &block, positions)?;
            x = self.b.add(change, x)?;
            let change = self.feed_forward(x, &block)?;
            x = self.b.add(change, x)?;
        }
        let last = last_position(&mut self.b, x)?;
        let normed = self.norm(last, "output_norm")?;
        self.linear(normed, if self.config.tied { EMBEDDING } else { HEAD })
    }

    fn attention(&mut self, x: Value, block: &str, positions: &Positions) -> Built {
        let &Config { heads, kv_heads, head_width, .. } = self.config;
        let x = self.norm(x, &format!("{block}.attn_norm"))?;
        let [queries, keys, values] = self.projections(x, block)?;
        let queries = self.turned(queries, positions.rotations)?;
        let keys = self.turned(keys, positions.rotations)?;
        let keys = self.seen(keys, &format!("{block}.keys"), positions.cache)?;
        let values = self.seen(values, &format!("{block}.values"), positions.cache)?;

        let b = &mut self.b;
        let queries =
            b.reshape(queries, &[self.batch, kv_heads, heads / kv_heads, self.tokens, head_width])?;
        let keys = b.transpose(keys, &[0, 1, 2, 4, 3])?;
        let scores = b.matmul(queries, keys)?;
        let scores = b.scale(scores, (head_width as f64).sqrt().recip())?;
        let scores = b.add(scores, positions.mask)?;
        let shares = b.softmax(scores)?;
        let mixed = b.matmul(shares, values)?;
        let mixed = b.transpose(mixed, &[0, 3, 1, 2, 4])?;
        let mixed = b.reshape(mixed, &[self.batch, self.tokens, heads * head_width])?;
        self.linear(mixed, &format!("{block}.attn_output"))
    }

    /// The queries, keys and values, each as `[batch, heads, tokens, 2, pairs]`.
    fn projections(&mut self, x: Value, block: &str) -> Result<[Value; 3], ProgramError> {
        let &Config { heads, kv_heads, head_width, .. } = self.config;
        let joined = format!("{block}.{JOINED}");
        let is_joined = self.weights.contains_key(format!("{joined}.weight").as_str());
        let mut parts = [x; 3];
        if is_joined {
            let all = self.linear(x, &joined)?;
            let edges =
                [0, heads, heads + kv_heads, heads + 2 * kv_heads].map(|head| head * head_width);
            for (part, edges) in parts.iter_mut().zip(edges.windows(2)) {
                *part = self.b.slice(all, 2, edges[0]..edges[1], 1)?;
            }
        } else {
            for (part, name) in parts.iter_mut().zip(PROJECTIONS) {
                *part = self.linear(x, &format!("{block}.{name}"))?;
            }
        }
        for (part, heads) in parts.iter_mut().zip([heads, kv_heads, kv_heads]) {
            let by_token =
                self.b.reshape(*part, &[self.batch, self.tokens, heads, 2, head_width / 2])?;
            *part = self.b.transpose(by_token, &[0, 2, 1, 3, 4])?;
        }
        Ok(parts)
    }

    fn turned(&mut self, halves: Value, rotations: Value) -> Built {
        let shape = [self.tokens, 2, self.config.head_width / 2];
        let b = &mut self.b;
        let mut of_half = |half: usize| {
            let numbers = b.slice(halves, 3, half..half + 1, 1)?;
            let shares = b.slice(rotations, 1, half..half + 1, 1)?;
            let shares = b.reshape(shares, &shape)?;
            b.mul(numbers, shares)
        };
        let first = of_half(0)?;
        let second = of_half(1)?;
        b.add(first, second)
    }

    /// The keys or values that the queries see: `[batch, kv_heads, group, positions, head_width]`.
    fn seen(&mut self, new: Value, name: &str, cache: Option<Cache>) -> Built {
        let &Config { heads, kv_heads, head_width, .. } = self.config;
        let b = &mut self.b;
        let (all, length) = match cache {
            Some(Cache { capacity, rows }) => {
                let count = (2 * capacity * kv_heads).saturating_mul(self.batch);
                let old = b.state(name, Float, &[count, head_width / 2])?;
                let table = b.scatter(old, rows, new)?;
                b.update(old, table)?;
                (table, capacity)
            }
            None => (new, self.tokens),
        };
        let by_head = b.reshape(all, &[self.batch, kv_heads, 1, length, head_width])?;
        b.broadcast(by_head, &[self.batch, kv_heads, heads / kv_heads, length, head_width])
    }

    /// SwiGLU.
    fn feed_forward(&mut self, x: Value, block: &str) -> Built {
        let x = self.norm(x, &format!("{block}.ffn_norm"))?;
        let gate = self.linear(x, &format!("{block}.ffn_gate"))?;
        let up = self.linear(x, &format!("{block}.ffn_up"))?;
        let open = self.b.sigmoid(gate)?;
        let gate = self.b.mul(gate, open)?;
        let inner = self.b.mul(gate, up)?;
        self.linear(inner, &format!("{block}.ffn_down"))
    }

    fn norm(&mut self, x: Value, module: &str) -> Built {
        let normed = self.b.rms_norm(x, self.config.epsilon)?;
        self.b.mul(normed, self.weight(module))
    }

    fn linear(&mut self, x: Value, module: &str) -> Built {
        let by_column = self.b.transpose(self.weight(module), &[1, 0])?;
        match self.weights.get(format!("{module}.bias").as_str()) {
            Some(&bias) => self.b.dense(x, by_column, bias),
            None => self.b.matmul(x, by_column),
        }
    }

    fn weight(&self, module: &str) -> Value {
        self.weights[format!("{module}.weight").as_str()]
    }
}
