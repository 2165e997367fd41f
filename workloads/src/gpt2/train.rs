//! One step of fine-tuning GPT-2. Its loss is that of Hugging Face's transformers where the labels are
//! the inputs: each position but the last predicts the next token.

use std::collections::BTreeMap;
use std::ffi::OsString;

use overtake_array::DType::Int;
use overtake_array::{
    About, Array, Builder, Flag, Point, Port, Program, ProgramError, SplitMix64, Workload,
    WorkloadError,
};

use super::checkpoint::Checkpoint;
use super::config::Config;
use super::model::Model;
use crate::attention::{context_flag, draw_tokens, require_positions, tokens_in_call};
use crate::training::{Parameters, is_moment};
use crate::{gpt, sizes, weights};

/// The default of transformers' `Trainer`.
const RATE: f64 = 5e-5;

/// That of GPT-2's first weights.
const DEVIATION: f32 = 0.02;

#[derive(Default)]
pub(crate) struct Gpt2Train {
    /// Without one, the weights are random, and flags give their shape.
    checkpoint: Option<(Config, Checkpoint)>,
}

impl Gpt2Train {
    /// The checkpoint's sizes, or the default ones.
    fn shape(&self) -> Point {
        let sizes = match &self.checkpoint {
            Some((config, _)) => [config.width, config.layers, config.vocabulary],
            None => [128, 2, 4096],
        };
        ["width", "layers", "vocab"].into_iter().zip(sizes.map(|size| size as u64)).collect()
    }

    fn config(&self, point: &Point) -> Result<Config, WorkloadError> {
        if let Some((config, _)) = &self.checkpoint {
            return sizes::require_weights(point, &self.shape()).map(|()| config.clone());
        }
        let [width, vocab] = sizes::read(point, ["width", "vocab"])?;
        Ok(Config::sized(
            width,
            sizes::layers(point)?,
            vocab,
            gpt::heads(width, point.get("heads"))?,
        ))
    }
}

impl Workload for Gpt2Train {
    fn about(&self) -> About {
        let shape = self.shape();
        let config = self.checkpoint.as_ref().map(|(config, _)| config);
        let positions = config.map_or(usize::MAX, |config| config.positions);
        let mut context = context_flag(positions.min(32));
        if config.is_none() {
            context.default += ",64";
        }
        let mut flags = vec![Flag::batch("1..4", &[]), context];
        for mut flag in gpt::flags("", "") {
            if let Some(size) = shape.get(&flag.name) {
                flag.default = size.to_string();
                flags.push(flag);
            } else if flag.name == "heads" && config.is_none() {
                flags.push(flag);
            }
        }
        let summary =
            "Fine-tunes GPT-2 for one step: forward, backward and Adam, with its weights resident";
        let mut about = About::new("gpt2-train", 1, "tokens", summary, flags);
        about.settings = vec![super::folder_setting()];
        about.data = Some(config.map_or("random first weights".to_owned(), |config| {
            super::describe("a checkpoint", config)
        }));
        about.awkward = match config {
            Some(_) => vec![shape.with(Point::BATCH, 3).with("context", positions.min(19) as u64)],
            None => sizes::points(
                [Point::BATCH, "context", "width", "layers", "vocab"],
                &[[2, 5, 12, 1, 11], [3, 19, 48, 2, 1031]],
            ),
        };
        about
    }

    fn configure(&mut self, given: &BTreeMap<String, OsString>) -> Result<(), WorkloadError> {
        self.checkpoint = super::open(given)?;
        Ok(())
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [batch, context] = sizes::read(point, super::FLAGS)?;
        let config = self.config(point)?;
        require_positions(context, config.positions)?;
        if context < 2 {
            let problem = "a prompt of one token has no next token to learn; give at least 2";
            return Err(WorkloadError::Invalid(problem.to_owned()));
        }
        Ok(step(&config, batch, context)?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        let program = self.program(point)?;
        if let Some((_, checkpoint)) = &self.checkpoint {
            return checkpoint.read(&program);
        }
        let ports = program.residents();
        let is_random = |port: &Port| port.shape.len() == 2 && !is_moment(port);
        let mut arrays =
            weights::random(&program, |port| if is_random(port) { DEVIATION } else { 0.0 });
        for (port, array) in ports.iter().zip(&mut arrays) {
            let is_gain =
                port.shape.len() == 1 && port.name.ends_with(".weight") && !is_moment(port);
            if is_gain {
                array.floats_mut().fill(1.0);
            }
        }
        Ok(arrays)
    }

    fn draw(&self, point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        draw_tokens(&mut inputs[0], point.get("vocab").unwrap_or(1) as usize, random);
    }

    fn items(&self, point: &Point) -> u64 {
        tokens_in_call(point)
    }
}

fn step(config: &Config, batch: usize, context: usize) -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let tokens = b.fresh("tokens", Int, &[batch, context])?;
    // The last position's target only keeps the shape, and its loss does not count.
    let later = b.slice(tokens, 1, 1..context, 1)?;
    let first = b.slice(tokens, 1, 0..1, 1)?;
    let targets = b.concat(&[later, first], 1)?;
    let positions = b.iota(context)?;
    let positions = b.reshape(positions, &[context, 1])?;
    let last = b.int(context as i64 - 1)?;
    let counts = b.less(positions, last)?;

    let mut parameters = Parameters::trained();
    let logits = Model { config, b: &mut b, parameters: &mut parameters }
        .logits(tokens, |_, all| Ok(all))?;
    let losses = b.cross_entropy(logits, targets)?;
    let zero = b.float(0.0)?;
    let losses = b.select(counts, losses, zero)?;
    parameters.step(&mut b, losses, batch * (context - 1), RATE)?;
    b.finish()
}
