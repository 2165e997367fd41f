//! Language models of the Llama family, as people run them: `prefill` reads a prompt, and `generate` adds
//! one token to each sequence.

mod config;
mod model;
mod rotary;
mod weights;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;

use config::{Config, SHAPES};
use model::Model;
use overtake_array::WorkloadError::Invalid;
use overtake_array::{
    About, Array, DType, Flag, Formatted, Point, Port, Precision, Program, Setting, SplitMix64,
    Workload, WorkloadError, text,
};
use rayon::prelude::*;
use weights::{FORMATS, Weight};

use crate::attention::{context_flag, draw_tokens, require_positions, tokens_in_call};
use crate::sizes;
use crate::weights::refusal;

const WEIGHTS: &str = "weights";
const SHAPE: &str = "shape";
const FORMAT: &str = "weights-format";
const FORMAT_NAMES: &str = "f32, f16, bf16, q8_0, q4_0, q4_k or q6_k";
const DEPTH: &str = "depth";
const STAND_IN: &str = "a random stand-in";

/// The tokens that a cache has room for beyond its depth. No series of timed calls is longer.
const STEPS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Prefill,
    Generate,
}

pub(crate) struct Llama {
    phase: Phase,
    config: Config,
    weights: Vec<Weight>,
    /// What the weights are, in words.
    origin: String,
    precision: Precision,
}

impl Llama {
    pub fn new(phase: Phase) -> Self {
        let config = Config::default();
        let weights = weights::random(&config);
        let origin = STAND_IN.to_owned();
        Self { phase, config, weights, origin, precision: Precision::F32 }
    }

    /// Those that the calls at a point go through.
    fn positions(&self, point: &Point) -> Result<Range<usize>, WorkloadError> {
        let most = self.config.positions;
        if self.phase == Phase::Prefill {
            let [context] = sizes::read(point, ["context"])?;
            return require_positions(context, most).map(|()| 0..context);
        }
        match point.get(DEPTH).unwrap_or(0) as usize {
            depth if depth < most => Ok(depth..most.min(depth.saturating_add(STEPS))),
            depth => Err(Invalid(format!(
                "--{DEPTH} {depth} leaves no room for a token in the model's {}",
                text::counted(most as u64, "position")
            ))),
        }
    }

    /// The matrices' formats, the commonest first.
    fn formats(&self) -> String {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for Weight { dtype, shape, .. } in self.weights.iter().filter(|w| w.shape.len() == 2) {
            let stored = if *dtype == DType::Float { self.precision.stored() } else { *dtype };
            *counts.entry(stored.to_string()).or_default() += shape[0] * shape[1];
        }
        let mut names = Vec::from_iter(counts.keys().map(String::as_str));
        names.sort_by_key(|&name| std::cmp::Reverse(counts[name]));
        names.join(" and ")
    }

    fn format(&self, given: Option<&OsString>) -> Result<Option<DType>, WorkloadError> {
        let Some(text) = given.map(|text| text.to_string_lossy()) else { return Ok(None) };
        let precision = self.precision;
        match FORMATS.into_iter().find(|format| format.to_string().eq_ignore_ascii_case(&text)) {
            None => Err(Invalid(format!("--{FORMAT} {text}: use {FORMAT_NAMES}"))),
            Some(DType::Float) if precision != Precision::F32 => Err(Invalid(format!(
                "--{FORMAT} f32 needs --precision f32; leave it out for weights in {precision}"
            ))),
            format => Ok(format),
        }
    }
}

fn settings() -> Vec<Setting> {
    let help = "A Llama, Mistral or Qwen2 model: a Hugging Face folder, or a GGUF file";
    let mut weights = Setting::new(WEIGHTS, "DIR|FILE", help);
    weights.required = true;
    weights.alternative = Some(SHAPE.to_owned());
    let help = format!("Random weights in the shape of a well-known model: {SHAPES}");
    let shape = Setting::new(SHAPE, "SHAPE", &help);
    let help = format!(
        "How a folder's or a shape's weights are packed: {FORMAT_NAMES} [default: a folder's own, q4_k for a \
         shape, and f16 for both at --precision f16]"
    );
    vec![weights, shape, Setting::new(FORMAT, "FORMAT", &help)]
}

impl Workload for Llama {
    fn about(&self) -> About {
        let most = self.config.positions as u64;
        let mut about = match self.phase {
            Phase::Prefill => {
                let mut context = context_flag(1);
                context.default = format!("1..{}", most.min(512));
                let summary =
                    "Reads a prompt with a Llama-family model, and gives the next token's logits";
                let mut about = About::new(
                    "prefill",
                    1,
                    "tokens",
                    summary,
                    vec![context, Flag::batch("1", &[])],
                );
                about.awkward =
                    sizes::points([Point::BATCH, "context"], &[[1, 1], [2, most.min(35)]]);
                about
            }
            Phase::Generate => {
                let mut depth =
                    Flag::new(DEPTH, "Tokens that the key-value cache already holds", "0", &[]);
                depth.may_be_zero = true;
                let batch =
                    Flag::new(Point::BATCH, "Sequences, each of which gets a token", "1..16", &[]);
                let summary =
                    "Gives each sequence's next token from a Llama-family model and its cache";
                let mut about = About::new("generate", 1, "tokens", summary, vec![batch, depth]);
                let point =
                    |batch, depth| Point::from_iter([(Point::BATCH, batch), (DEPTH, depth)]);
                about.awkward = vec![point(1, 0), point(3, (most - 1).min(259))];
                about
            }
        };
        about.settings = settings();
        // Logits show any fault of a format, so `bench check` takes the stand-in through each here.
        if self.phase == Phase::Prefill && self.origin == STAND_IN {
            let is_possible =
                |&dtype: &DType| dtype != DType::Float || self.precision == Precision::F32;
            about.settings[2].choices =
                FORMATS.into_iter().filter(is_possible).map(|f| f.to_string()).collect();
        }
        about.data = Some(format!("{}, in {}", self.origin, self.formats()));
        about
    }

    fn configure(&mut self, given: &BTreeMap<String, OsString>) -> Result<(), WorkloadError> {
        let precision =
            given.get(Formatted::PRECISION).and_then(|text| text.to_str()?.parse().ok());
        self.precision = precision.unwrap_or_default();
        let asked = self.format(given.get(FORMAT))?;
        let mut format = asked.or((self.precision == Precision::F16).then_some(DType::Half));
        match (given.get(WEIGHTS).map(Path::new), given.get(SHAPE)) {
            (Some(_), Some(_)) => {
                return Err(Invalid(format!("give --{WEIGHTS} or --{SHAPE}, and not both")));
            }
            (Some(folder), None) if folder.is_dir() => {
                (self.config, self.weights) = weights::of_folder(folder)?
            }
            (Some(file), None) => {
                (self.config, self.weights) =
                    weights::of_gguf(file).map_err(|problem| refusal(file, &problem))?;
                if asked.is_some() {
                    return Err(Invalid(format!(
                        "a GGUF file keeps its formats; leave out --{FORMAT}"
                    )));
                }
                format = None;
            }
            (None, Some(shape)) => {
                let shape = shape.to_string_lossy().to_lowercase();
                let config = Config::of_shape(&shape);
                self.config =
                    config.ok_or_else(|| Invalid(format!("--{SHAPE} {shape}: use {SHAPES}")))?;
                self.weights = weights::random(&self.config);
                self.origin = format!("random weights of the {shape} shape");
                format = format.or(Some(DType::Q4K));
            }
            (None, None) => {
                self.weights = weights::random(&self.config);
                format = format.or(Some(DType::Q4K));
            }
        }
        if given.contains_key(WEIGHTS) {
            let Config { layers, width, vocabulary, .. } = self.config;
            let [width, vocabulary] = [width, vocabulary].map(|size| text::count(size as u64));
            let layers = text::counted(layers as u64, "layer");
            self.origin =
                format!("a checkpoint of {layers}, width {width}, vocabulary {vocabulary}");
        }
        if let Some(format) = format {
            self.weights.iter_mut().for_each(|weight| weight.pack_in(format));
        }
        weights::join_projections(&mut self.weights, self.config.layers);
        Ok(())
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [batch] = sizes::read(point, [Point::BATCH])?;
        let positions = self.positions(point)?;
        let model = Model::new(&self.config, &self.weights, batch)?;
        Ok(match self.phase {
            Phase::Prefill => model.prefill(positions.end),
            Phase::Generate => model.generate(positions.start, positions.len()),
        }?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        self.residents_from(point, 0)
    }

    fn common_residents(&self) -> usize {
        self.weights.len()
    }

    fn residents_from(&self, point: &Point, first: usize) -> Result<Vec<Array>, WorkloadError> {
        let positions = self.positions(point)?;
        let ports = self.program(point)?.with_precision(self.precision)?.residents();
        let array = |(index, port): (usize, &Port)| match self.weights.get(index) {
            Some(weight) => {
                weight.read(port).map_err(|problem| Invalid(format!("--{WEIGHTS}: {problem}")))
            }
            None if index == self.weights.len() => {
                Ok(self.config.rotary.table(positions.clone(), self.config.head_width / 2))
            }
            None => Ok(first_state(port, &positions)),
        };
        ports.par_iter().enumerate().skip(first).map(array).collect()
    }

    fn draw(&self, _point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        draw_tokens(&mut inputs[0], self.config.vocabulary, random);
    }

    fn items(&self, point: &Point) -> u64 {
        tokens_in_call(point)
    }
}

/// The step is 0. A cache holds random numbers for the tokens before these `positions`, since no time
/// depends on what they are.
fn first_state(port: &Port, positions: &Range<usize>) -> Array {
    let mut array = port.zeros();
    if let [_, pairs] = port.shape[..] {
        let mut random = SplitMix64::derived(2, &[port.value.0 as u64]);
        let mut numbers = vec![0.0; positions.start * 2 * pairs];
        for head in array.bytes_mut().chunks_mut(port.dtype.bytes(positions.end * 2 * pairs)) {
            random.fill_uniform(&mut numbers, 1.0);
            port.dtype.write_run(&numbers, head);
        }
    }
    array
}
