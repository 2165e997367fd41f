//! Rotary positions. A head's two halves form pairs, and each pair turns by its frequency at each position.

use std::f64::consts::TAU;
use std::ops::Range;

use overtake_array::Array;
use serde_json::Value;

use super::config::{positive, size};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Rotary {
    base: f64,
    pub scaling: Scaling,
    /// What a GGUF file divides each frequency by, if anything. It keeps Llama 3's scaling so.
    pub divisors: Vec<f32>,
}

/// How a model that was trained on `original` positions slows its pairs, to reach `factor` times as many.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scaling {
    None,
    Linear {
        factor: f64,
    },
    /// Pairs that turn between `slow` and `fast` times over the original positions are slowed in part.
    Llama3 {
        factor: f64,
        original: usize,
        slow: f64,
        fast: f64,
    },
    /// So too here, by their place in the head. Queries and keys also grow by `gain`.
    Yarn {
        factor: f64,
        original: usize,
        slow: f64,
        fast: f64,
        gain: f64,
    },
}

impl Scaling {
    /// Qwen2's configurations keep their old `declared` length when YaRN is added.
    pub fn positions(self, declared: usize) -> usize {
        match self {
            Self::Yarn { factor, original, .. } => {
                declared.max((factor * original as f64) as usize)
            }
            _ => declared,
        }
    }
}

fn yarn_gain(factor: f64) -> f64 {
    1.0 + 0.1 * factor.max(1.0).ln()
}

fn unknown(kind: &Value) -> String {
    format!(
        "its rotary scaling is {kind}, and those that are read are linear, dynamic, llama3 and yarn"
    )
}

impl Rotary {
    pub fn unscaled(base: f64) -> Self {
        Self { base, scaling: Scaling::None, divisors: Vec::new() }
    }

    pub fn of_folder(json: &Value, positions: usize) -> Result<Self, String> {
        // Version 5 of transformers moved the base in with the scaling, and renamed that.
        let rope = json.get("rope_parameters").filter(|rope| !rope.is_null());
        let rope = rope.unwrap_or(&json["rope_scaling"]);
        let base = positive(rope, "rope_theta", Some(positive(json, "rope_theta", Some(1e4))?))?;
        let is_partial =
            |part: &&Value| positive(part, "partial_rotary_factor", Some(1.0)) != Ok(1.0);
        if [json, rope].iter().any(is_partial) {
            return Err(
                "it has a partial_rotary_factor, and only whole heads are turned".to_owned()
            );
        }
        let number = |name, default| positive(rope, name, default);
        let original = size(rope, "original_max_position_embeddings", Some(positions))?;
        let kind = rope.get("rope_type").unwrap_or(&rope["type"]);
        let scaling = match kind.as_str() {
            // A dynamic scaling starts only beyond the model's positions.
            None | Some("default" | "dynamic") => Scaling::None,
            Some("linear") => Scaling::Linear { factor: number("factor", None)? },
            Some("llama3") => Scaling::Llama3 {
                factor: number("factor", None)?,
                original,
                slow: number("low_freq_factor", None)?,
                fast: number("high_freq_factor", None)?,
            },
            Some("yarn") if !rope["mscale_all_dim"].is_null() || rope["truncate"] == false => {
                return Err("its yarn scaling sets mscale_all_dim or truncate, which are not read"
                    .to_owned());
            }
            Some("yarn") => {
                let factor = number("factor", None)?;
                let slow = number("beta_slow", Some(1.0))?;
                let fast = number("beta_fast", Some(32.0))?;
                let gain = number("attention_factor", Some(yarn_gain(factor)))?;
                Scaling::Yarn { factor, original, slow, fast, gain }
            }
            Some(_) => return Err(unknown(kind)),
        };
        Ok(Self { scaling, ..Self::unscaled(base) })
    }

    /// Its keys start with `prefix`.
    pub fn of_gguf(json: &Value, prefix: &str, positions: usize) -> Result<Self, String> {
        let key = |name| format!("{prefix}.{name}");
        let number = |name, default| positive(json, &key(name), Some(default));
        let factor = number("scaling.factor", number("scale_linear", 1.0)?)?;
        let kind = &json[key("scaling.type")];
        let scaling = match kind.as_str() {
            Some("none") => Scaling::None,
            None | Some("linear") => Scaling::Linear { factor },
            Some("yarn") => Scaling::Yarn {
                factor,
                original: size(json, &key("scaling.original_context_length"), Some(positions))?,
                slow: number("scaling.yarn_beta_slow", 1.0)?,
                fast: number("scaling.yarn_beta_fast", 32.0)?,
                gain: number("scaling.yarn_attn_factor", yarn_gain(factor))?
                    * number("scaling.attn_factor", 1.0)?,
            },
            Some(_) => return Err(unknown(kind)),
        };
        Ok(Self { scaling, ..Self::unscaled(number("freq_base", 1e4)?) })
    }

    /// In radians for each position.
    fn frequency(&self, pair: usize, pairs: usize) -> f64 {
        let plain = self.base.powf(-(pair as f64) / pairs as f64);
        let (factor, slowed_share) = match self.scaling {
            Scaling::None => (1.0, 0.0),
            Scaling::Linear { factor } => (factor, 1.0),
            Scaling::Llama3 { factor, original, slow, fast } => {
                let turns = original as f64 * plain / TAU;
                (factor, (fast - turns) / (fast - slow))
            }
            Scaling::Yarn { factor, original, slow, fast, .. } => {
                let place =
                    |turns: f64| pairs as f64 * (original as f64 / (turns * TAU)).log(self.base);
                let first = place(fast).floor().max(0.0);
                let last = place(slow).ceil().min((2 * pairs - 1) as f64);
                (factor, (pair as f64 - first) / (last - first).max(1e-3))
            }
        };
        let slowed_share: f64 = slowed_share.clamp(0.0, 1.0);
        let divisor = self.divisors.get(pair).map_or(1.0, |&divisor| divisor.into());
        plain * (1.0 - slowed_share + slowed_share / factor) / divisor
    }

    /// `[positions, from, to, pairs]`: the share of each half of a head in each half of the turned one.
    pub fn table(&self, positions: Range<usize>, pairs: usize) -> Array {
        let gain = if let Scaling::Yarn { gain, .. } = self.scaling { gain } else { 1.0 };
        let frequencies = Vec::from_iter((0..pairs).map(|pair| self.frequency(pair, pairs)));
        let mut table = Array::zeros(overtake_array::DType::Float, &[positions.len(), 2, 2, pairs]);
        for (position, cells) in positions.zip(table.floats_mut().chunks_mut(4 * pairs)) {
            for (pair, frequency) in frequencies.iter().enumerate() {
                let (sin, cos) = (position as f64 * frequency).sin_cos();
                for (nth, share) in [cos, sin, -sin, cos].into_iter().enumerate() {
                    cells[nth * pairs + pair] = (gain * share) as f32;
                }
            }
        }
        table
    }
}
