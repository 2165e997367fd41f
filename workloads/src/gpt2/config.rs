//! What a checkpoint's `config.json` says. Names and defaults are those of `GPT2Config` in Hugging
//! Face's transformers.

use serde_json::Value;

use crate::hugging_face::{MOST_LAYERS, field};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Config {
    pub vocabulary: usize,
    pub positions: usize,
    pub width: usize,
    pub inner: usize,
    pub layers: usize,
    pub heads: usize,
    pub epsilon: f64,
    pub activation: Activation,
    /// Whether the head is the token embedding.
    pub tied: bool,
    scale_by_width: bool,
    scale_by_layer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Activation {
    /// In its tanh form.
    Gelu,
    Relu,
}

/// A small model of awkward sizes, which `bench check` runs when it has no checkpoint.
impl Default for Config {
    fn default() -> Self {
        Self {
            vocabulary: 1031,
            positions: 64,
            width: 48,
            inner: 192,
            layers: 2,
            heads: 4,
            epsilon: 1e-5,
            activation: Activation::Gelu,
            tied: true,
            scale_by_width: true,
            scale_by_layer: false,
        }
    }
}

impl Config {
    /// GPT-2's own, but for these sizes.
    pub fn sized(width: usize, layers: usize, vocabulary: usize, heads: usize) -> Self {
        let inner = width.saturating_mul(4);
        Self { vocabulary, positions: 1024, width, inner, layers, heads, ..Self::default() }
    }

    pub fn new(json: &Value) -> Result<Self, String> {
        match &json["model_type"] {
            kind if kind == "gpt2" => {}
            Value::Null => return Err("it has no model_type, which should be \"gpt2\"".to_owned()),
            kind => {
                return Err(format!(
                    "its model_type is {kind}, another architecture than \"gpt2\""
                ));
            }
        }
        let size = |names: &[&str], default| {
            let read = |value: &Value| value.as_u64().filter(|&n| n > 0).map(|n| n as usize);
            field(json, names, default, "a whole number from 1", read)
        };
        let switch = |name, default| field(json, &[name], default, "true or false", Value::as_bool);
        let activation = |value: &Value| match value.as_str()? {
            "gelu_new" | "gelu_pytorch_tanh" | "gelu_fast" => Some(Activation::Gelu),
            "relu" => Some(Activation::Relu),
            _ => None,
        };
        let epsilon = |value: &Value| value.as_f64().filter(|x| (0.0..=1.0).contains(x));
        let width = size(&["hidden_size", "n_embd"], 768)?;
        let config = Self {
            vocabulary: size(&["vocab_size"], 50_257)?,
            positions: size(&["max_position_embeddings", "n_positions"], 1024)?,
            width,
            inner: size(&["n_inner"], width.saturating_mul(4))?,
            layers: size(&["num_hidden_layers", "n_layer"], 12)?,
            heads: size(&["num_attention_heads", "n_head"], 12)?,
            epsilon: field(json, &["layer_norm_epsilon"], 1e-5, "a number from 0 to 1", epsilon)?,
            activation: field(
                json,
                &["activation_function"],
                Activation::Gelu,
                "\"gelu_new\" or \"relu\"",
                activation,
            )?,
            tied: switch("tie_word_embeddings", true)?,
            scale_by_width: switch("scale_attn_weights", true)?,
            scale_by_layer: switch("scale_attn_by_inverse_layer_idx", false)?,
        };
        if !width.is_multiple_of(config.heads) {
            Err(format!("its {} heads do not divide its width, {width}", config.heads))
        } else if config.layers > MOST_LAYERS {
            Err(format!("its {} layers are above the limit, {MOST_LAYERS}", config.layers))
        } else {
            Ok(config)
        }
    }

    pub fn score_scale(&self, layer: usize) -> f64 {
        let by_width = if self.scale_by_width { (self.width / self.heads) as f64 } else { 1.0 };
        let by_layer = if self.scale_by_layer { (layer + 1) as f64 } else { 1.0 };
        (by_width.sqrt() * by_layer).recip()
    }
}
