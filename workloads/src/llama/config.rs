//! A model's sizes: from a folder's `config.json`, from a GGUF file's keys, or of a well-known model.

use serde_json::Value;

use super::rotary::Rotary;
use crate::hugging_face::{MOST_LAYERS, field};

/// No size of a model is larger. Products of two or three then fit any integer here.
const LARGEST_SIZE: u64 = 1 << 24;
const WIDEST_HEAD: usize = 1024;

pub(super) const SHAPES: &str = "135m, 1b or 8b";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Config {
    pub vocabulary: usize,
    /// The longest sequence.
    pub positions: usize,
    pub width: usize,
    pub inner: usize,
    pub layers: usize,
    pub heads: usize,
    /// The heads of keys and values, each of which a group of queries shares.
    pub kv_heads: usize,
    pub head_width: usize,
    pub epsilon: f64,
    pub rotary: Rotary,
    /// Whether the head is the token embedding.
    pub tied: bool,
}

/// A small model of awkward sizes, which `bench check` runs when it is given none.
impl Default for Config {
    fn default() -> Self {
        Self {
            vocabulary: 259,
            positions: 512,
            width: 256,
            inner: 96,
            layers: 2,
            heads: 6,
            kv_heads: 2,
            head_width: 32,
            epsilon: 1e-5,
            rotary: Rotary::unscaled(1e4),
            tied: false,
        }
    }
}

impl Config {
    /// The sizes of SmolLM2-135M, Llama 3.2 1B and Llama 3.1 8B.
    pub fn of_shape(name: &str) -> Option<Self> {
        let llama = Self {
            vocabulary: 128_256,
            positions: 131_072,
            heads: 32,
            kv_heads: 8,
            head_width: 64,
            rotary: Rotary::unscaled(5e5),
            tied: true,
            ..Self::default()
        };
        Some(match name {
            "135m" => Self {
                vocabulary: 49_152,
                positions: 8192,
                width: 576,
                inner: 1536,
                layers: 30,
                heads: 9,
                kv_heads: 3,
                rotary: Rotary::unscaled(1e5),
                ..llama
            },
            "1b" => Self { width: 2048, inner: 8192, layers: 16, ..llama },
            "8b" => Self {
                width: 4096,
                inner: 14_336,
                layers: 32,
                head_width: 128,
                tied: false,
                ..llama
            },
            _ => return None,
        })
    }

    /// Names and defaults are those of Hugging Face's transformers.
    pub fn of_folder(json: &Value) -> Result<Self, String> {
        let kind = architecture(json, "model_type", &["llama", "mistral", "qwen2"])?;
        let size = |name, default| size(json, name, default);
        let switch = |name| field(json, &[name], false, "true or false", Value::as_bool);
        let is_silu = |value: &Value| (value == "silu" || value == "swish").then_some(());
        field(json, &["hidden_act"], (), "\"silu\"", is_silu)?;
        if !json["quantization_config"].is_null() {
            return Err("it has a quantization_config; name the unquantised model, or a GGUF file"
                .to_owned());
        }
        let width = size("hidden_size", None)?;
        let heads = size("num_attention_heads", None)?;
        let positions = size("max_position_embeddings", Some(2048))?;
        // Within its window, a sliding attention is the usual one.
        let slides = kind == "mistral" || switch("use_sliding_window")?;
        let window = if slides { size("sliding_window", Some(usize::MAX))? } else { usize::MAX };
        let rotary = Rotary::of_folder(json, positions)?;
        Self {
            vocabulary: size("vocab_size", None)?,
            positions: rotary.scaling.positions(positions).min(window),
            width,
            inner: size("intermediate_size", None)?,
            layers: size("num_hidden_layers", None)?,
            heads,
            kv_heads: size("num_key_value_heads", Some(heads))?,
            head_width: size("head_dim", Some(width / heads))?,
            epsilon: positive(json, "rms_norm_eps", Some(1e-6))?,
            rotary,
            tied: switch("tie_word_embeddings")?,
        }
        .checked()
    }

    /// Names and defaults are those of llama.cpp. The tensors tell the vocabulary, and whether the head is tied.
    pub fn of_gguf(json: &Value, vocabulary: usize, tied: bool) -> Result<Self, String> {
        let kind = gguf_architecture(json)?;
        let key = |name| format!("{kind}.{name}");
        let size = |name, default| size(json, &key(name), default);
        let width = size("embedding_length", None)?;
        let heads = size("attention.head_count", None)?;
        let head_width = size("attention.key_length", Some(width / heads))?;
        for name in ["attention.value_length", "rope.dimension_count"] {
            if size(name, Some(head_width))? != head_width {
                return Err(format!("its {} is not the width of a head, {head_width}", key(name)));
            }
        }
        let positions = size("context_length", None)?;
        let rotary = Rotary::of_gguf(json, &key("rope"), positions)?;
        Self {
            vocabulary,
            positions: rotary.scaling.positions(positions),
            width,
            inner: size("feed_forward_length", None)?,
            layers: size("block_count", None)?,
            heads,
            kv_heads: size("attention.head_count_kv", Some(heads))?,
            head_width,
            epsilon: positive(json, &key("attention.layer_norm_rms_epsilon"), None)?,
            rotary,
            tied,
        }
        .checked()
    }

    fn checked(self) -> Result<Self, String> {
        let Self { heads, kv_heads, head_width, layers, .. } = self;
        if !heads.is_multiple_of(kv_heads) {
            Err(format!("its {kv_heads} heads of keys do not divide its {heads} heads"))
        } else if !(2..=WIDEST_HEAD).contains(&head_width) || !head_width.is_multiple_of(2) {
            Err(format!("a head is {head_width} wide, and must be even and at most {WIDEST_HEAD}"))
        } else if layers > MOST_LAYERS {
            Err(format!("its {layers} layers are above the limit, {MOST_LAYERS}"))
        } else {
            Ok(self)
        }
    }
}

pub(super) fn gguf_architecture(json: &Value) -> Result<&str, String> {
    let kind = architecture(json, "general.architecture", &["llama", "qwen2"])?;
    if json[format!("{kind}.expert_count")].as_u64() > Some(0) {
        return Err("it is a mixture of experts, and only dense models are read".to_owned());
    }
    Ok(kind)
}

fn architecture<'a>(json: &'a Value, name: &str, known: &[&str]) -> Result<&'a str, String> {
    let kind = &json[name];
    kind.as_str().filter(|kind| known.contains(kind)).ok_or_else(|| {
        format!(
            "its {name} is {kind}, and the architectures that are read are {}",
            known.join(", ")
        )
    })
}

/// Without a `default`, it must be there.
pub(super) fn size(json: &Value, name: &str, default: Option<usize>) -> Result<usize, String> {
    let read = |value: &Value| value.as_u64().filter(|n| (1..=LARGEST_SIZE).contains(n));
    let wanted = format!("a whole number from 1 to {LARGEST_SIZE}");
    let found = field(json, &[name], default, &wanted, |value| Some(Some(read(value)? as usize)))?;
    found.ok_or_else(|| format!("it has no {name}"))
}

pub(super) fn positive(json: &Value, name: &str, default: Option<f64>) -> Result<f64, String> {
    let read = |value: &Value| Some(Some(value.as_f64().filter(|&x| x > 0.0)?));
    field(json, &[name], default, "a number above 0", read)?
        .ok_or_else(|| format!("it has no {name}"))
}
