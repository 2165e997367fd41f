//! A model's weights: which it has, where they come from, and the format that each is kept in.

use std::collections::BTreeMap;
use std::path::Path;

use overtake_array::DType::{self, Bf16, Float, Half, Q4_0, Q4K, Q6K, Q8_0};
use overtake_array::{Array, Port, SplitMix64, WorkloadError};
use overtake_files::{Gguf, Tensor};
use rayon::prelude::*;

use super::config::{Config, gguf_architecture};
use crate::hugging_face;
use crate::weights::refusal;

pub(super) const FORMATS: [DType; 7] = [Float, Half, Bf16, Q8_0, Q4_0, Q4K, Q6K];

pub(super) const EMBEDDING: &str = "token_embd";
pub(super) const HEAD: &str = "output";
pub(super) const PROJECTIONS: [&str; 3] = ["attn_q", "attn_k", "attn_v"];
pub(super) const JOINED: &str = "attn_qkv";
const DIVISORS: &str = "rope_freqs.weight";

/// The weights that a thread makes at a time.
const TASK: usize = 1 << 16;

type Tensors = BTreeMap<String, Result<Tensor, String>>;

pub(super) struct Weight {
    /// As in a GGUF file.
    pub name: String,
    pub shape: Vec<usize>,
    /// `Float` follows the precision.
    pub dtype: DType,
    /// Its rows, one part after another. Without any, it is random.
    parts: Vec<Part>,
}

#[derive(Clone)]
struct Part {
    tensor: Tensor,
    /// The width of its heads, if the file has each head's two halves in turns, row by row.
    interleaved: Option<usize>,
}

/// A layer of the network, with a `.weight` and perhaps a `.bias`.
struct Module {
    name: String,
    in_folder: String,
    shape: Vec<usize>,
}

fn modules(config: &Config) -> Vec<Module> {
    let &Config { vocabulary, width, inner, head_width, .. } = config;
    let queries = config.heads * head_width;
    let keys = config.kv_heads * head_width;
    let module = |name: &str, in_folder: &str, shape: &[usize]| Module {
        name: name.to_owned(),
        in_folder: in_folder.to_owned(),
        shape: shape.to_vec(),
    };
    let of_a_block: [(&str, &str, &[usize]); 9] = [
        ("attn_norm", "input_layernorm", &[width]),
        ("attn_q", "self_attn.q_proj", &[queries, width]),
        ("attn_k", "self_attn.k_proj", &[keys, width]),
        ("attn_v", "self_attn.v_proj", &[keys, width]),
        ("attn_output", "self_attn.o_proj", &[width, queries]),
        ("ffn_norm", "post_attention_layernorm", &[width]),
        ("ffn_gate", "mlp.gate_proj", &[inner, width]),
        ("ffn_up", "mlp.up_proj", &[inner, width]),
        ("ffn_down", "mlp.down_proj", &[width, inner]),
    ];
    let mut all = vec![module(EMBEDDING, "model.embed_tokens", &[vocabulary, width])];
    for n in 0..config.layers {
        all.extend(of_a_block.map(|(name, in_folder, shape)| {
            module(&format!("blk.{n}.{name}"), &format!("model.layers.{n}.{in_folder}"), shape)
        }));
    }
    all.push(module("output_norm", "model.norm", &[width]));
    all.extend((!config.tied).then(|| module(HEAD, "lm_head", &[vocabulary, width])));
    all
}

pub(super) fn random(config: &Config) -> Vec<Weight> {
    let weight = |Module { name, shape, .. }| Weight {
        name: format!("{name}.weight"),
        shape,
        dtype: Float,
        parts: Vec::new(),
    };
    modules(config).into_iter().map(weight).collect()
}

/// Reads only headers, here and in the next.
pub(super) fn of_folder(folder: &Path) -> Result<(Config, Vec<Weight>), WorkloadError> {
    let (config, files) = hugging_face::open(folder, Config::of_folder)?;
    let mut tensors = Tensors::new();
    for file in &files {
        // Older checkpoints also hold the frequencies that follow from their configuration.
        for name in file.names().into_iter().filter(|name| !name.ends_with(".inv_freq")) {
            tensors.extend(file.get(&name).map(|stored| (name, stored.and_then(Tensor::try_from))));
        }
    }
    // A tied embedding may be saved under either of its names, or both.
    if let Some(head) = config.tied.then(|| tensors.remove("lm_head.weight")).flatten() {
        tensors.entry("model.embed_tokens.weight".to_owned()).or_insert(head);
    }
    let weights = matched(&config, tensors, |module| &module.in_folder);
    Ok((config, weights.map_err(|problem| refusal(folder, &problem))?))
}

pub(super) fn of_gguf(path: &Path) -> Result<(Config, Vec<Weight>), String> {
    let Gguf { metadata, mut tensors } = Gguf::open(path)?;
    if metadata["split.count"].as_u64() > Some(1) {
        return Err(
            "it is one part of a model; join the parts with `llama-gguf-split --merge`".to_owned()
        );
    }
    let is_interleaved = gguf_architecture(&metadata)? == "llama";
    let vocabulary = take(&mut tensors.clone(), &format!("{EMBEDDING}.weight"))?.shape[0];
    let tied = !tensors.contains_key(&format!("{HEAD}.weight"));
    let mut config = Config::of_gguf(&metadata, vocabulary, tied)?;
    if tensors.contains_key(DIVISORS) {
        let pairs = config.head_width / 2;
        let tensor = shaped(&mut tensors, DIVISORS, &[pairs])?;
        let mut bytes = vec![0; tensor.dtype.bytes(pairs)];
        tensor.fill(0, &mut bytes)?;
        config.rotary.divisors =
            (0..pairs).map(|at| tensor.dtype.read(&bytes, at) as f32).collect();
    }
    let mut weights = matched(&config, tensors, |module| &module.name)?;
    for weight in weights.iter_mut().filter(|_| is_interleaved) {
        let is_turned = [".attn_q.", ".attn_k."].iter().any(|part| weight.name.contains(part));
        weight.parts[0].interleaved = is_turned.then_some(config.head_width);
    }
    Ok((config, weights))
}

fn take(tensors: &mut Tensors, name: &str) -> Result<Tensor, String> {
    let tensor = tensors.remove(name).ok_or_else(|| format!("it has no tensor {name}"))?;
    tensor.map_err(|problem| format!("{name}: {problem}"))
}

fn shaped(tensors: &mut Tensors, name: &str, shape: &[usize]) -> Result<Tensor, String> {
    match take(tensors, name)? {
        tensor if tensor.shape == shape => Ok(tensor),
        tensor => Err(format!("{name} is {:?}, and should be {shape:?}", tensor.shape)),
    }
}

/// Refuses a tensor that is left over, since the model would not be the same without it.
fn matched(
    config: &Config,
    mut tensors: Tensors,
    stored_name: impl Fn(&Module) -> &String,
) -> Result<Vec<Weight>, String> {
    let mut weights = Vec::new();
    for module in modules(config) {
        let stored = stored_name(&module);
        let is_linear = module.shape.len() == 2 && module.name != EMBEDDING;
        let has_bias = is_linear && tensors.contains_key(&format!("{stored}.bias"));
        let bias = has_bias.then(|| ("bias", &module.shape[..1]));
        for (part, shape) in [("weight", &module.shape[..])].into_iter().chain(bias) {
            let tensor = shaped(&mut tensors, &format!("{stored}.{part}"), shape)?;
            if shape.len() == 1 && tensor.dtype.block().is_some() {
                return Err(format!(
                    "{stored}.{part} is in {}, as only a matrix may be",
                    tensor.dtype
                ));
            }
            weights.push(Weight {
                name: format!("{}.{part}", module.name),
                shape: shape.to_vec(),
                dtype: if shape.len() == 2 { tensor.dtype } else { Float },
                parts: vec![Part { tensor, interleaved: None }],
            });
        }
    }
    match tensors.keys().next() {
        Some(name) => Err(format!("it has a tensor {name:?}, which is no part of a Llama")),
        None => Ok(weights),
    }
}

/// Stacks a layer's three projections, if they have one format and all or none has a bias. One product
/// then fills a card better than three do.
pub(super) fn join_projections(weights: &mut Vec<Weight>, layers: usize) {
    for layer in 0..layers {
        let [matrices, biases] = ["weight", "bias"].map(|part| {
            let names = PROJECTIONS.map(|module| format!("blk.{layer}.{module}.{part}"));
            Vec::from_iter((0..weights.len()).filter(|&at| names.contains(&weights[at].name)))
        });
        let is_alike = matrices.iter().all(|&at| weights[at].dtype == weights[matrices[0]].dtype);
        if !is_alike || biases.len() % PROJECTIONS.len() != 0 {
            continue;
        }
        for places in [matrices, biases].iter().filter(|places| !places.is_empty()) {
            let parts = places.iter().flat_map(|&at| weights[at].parts.clone()).collect();
            let rows = places.iter().map(|&at| weights[at].shape[0]).sum();
            let first = &mut weights[places[0]];
            first.name = first.name.replace(PROJECTIONS[0], JOINED);
            first.shape[0] = rows;
            first.parts = parts;
        }
        let stacked = PROJECTIONS.map(|module| format!("blk.{layer}.{module}."));
        weights.retain(|weight| !stacked.iter().any(|module| weight.name.starts_with(module)));
    }
}

impl Weight {
    /// A matrix takes `format`, or the nearest one whose blocks divide its rows.
    pub fn pack_in(&mut self, format: DType) {
        let [_, row] = self.shape[..] else { return };
        let with_small_blocks = if format == Q4K { Q4_0 } else { Q8_0 };
        let fits =
            |dtype: &DType| dtype.block().is_none_or(|block| row.is_multiple_of(block.weights));
        self.dtype = [format, with_small_blocks].into_iter().find(fits).unwrap_or(Half);
    }

    /// It goes a row at a time, so no wider copy is ever made.
    pub fn read(&self, port: &Port) -> Result<Array, String> {
        let length = self.shape.get(1).copied().unwrap_or(1);
        let row_bytes = port.dtype.bytes(length);
        let rows = TASK.div_ceil(length);
        let mut array = port.zeros();
        let tasks = array.bytes_mut().par_chunks_mut(rows * row_bytes).enumerate();
        tasks.try_for_each(|(task, bytes)| {
            let mut numbers = vec![0.0; length];
            let mut stored = Vec::new();
            for (row, bytes) in (task * rows..).zip(bytes.chunks_mut(row_bytes)) {
                match self.stored_row(row) {
                    Some((tensor, row)) if tensor.dtype == port.dtype => {
                        tensor.fill(row * row_bytes, bytes)?;
                        continue;
                    }
                    Some((tensor, row)) => {
                        stored.resize(tensor.dtype.bytes(length), 0);
                        tensor.fill(row * stored.len(), &mut stored)?;
                        tensor.dtype.read_run(&stored, 0, &mut numbers);
                        if let Some(x) = numbers
                            .iter()
                            .find(|x| !x.is_finite() || f64::from(x.abs()) > port.dtype.largest())
                        {
                            return Err(format!(
                                "{} holds {x:e}, which does not fit {}",
                                self.name, port.dtype
                            ));
                        }
                    }
                    None => self.draw(
                        SplitMix64::derived(1, &[port.value.0 as u64, row as u64]),
                        &mut numbers,
                    ),
                }
                port.dtype.write_run(&numbers, bytes);
            }
            Ok(())
        })?;
        Ok(array)
    }

    fn stored_row(&self, mut row: usize) -> Option<(&Tensor, usize)> {
        for Part { tensor, interleaved } in &self.parts {
            if row < tensor.shape[0] {
                let within = |width| row % (width / 2) * 2 + row % width / (width / 2);
                return Some((
                    tensor,
                    interleaved.map_or(row, |width| row / width * width + within(width)),
                ));
            }
            row -= tensor.shape[0];
        }
        None
    }

    /// A matrix keeps the size of what it multiplies, and a gain is near 1.
    fn draw(&self, mut random: SplitMix64, row: &mut [f32]) {
        match self.shape[..] {
            [_, length] => random.fill_uniform(row, (3.0 / length as f32).sqrt()),
            _ => row.fill(0.75 + 0.5 * random.uniform() as f32),
        }
    }
}
