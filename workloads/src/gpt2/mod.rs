//! GPT-2, on the weights of a Hugging Face folder.

mod checkpoint;
mod config;
mod model;
mod train;

use std::collections::BTreeMap;
use std::ffi::OsString;

use checkpoint::Checkpoint;
use config::Config;
use model::Model;
use overtake_array::DType::Int;
use overtake_array::{
    About, Array, Builder, Flag, Point, Program, ProgramError, Setting, SplitMix64, Workload,
    WorkloadError, text,
};
pub(crate) use train::Gpt2Train;

use crate::attention::{
    context_flag, draw_tokens, last_position, require_positions, tokens_in_call,
};
use crate::training::Parameters;
use crate::{sizes, weights};

const FLAGS: [&str; 2] = [Point::BATCH, "context"];

#[derive(Default)]
pub(crate) struct Gpt2 {
    config: Config,
    /// Without one, the weights are random.
    checkpoint: Option<Checkpoint>,
}

impl Workload for Gpt2 {
    fn about(&self) -> About {
        let positions = self.config.positions;
        let flags = vec![Flag::batch("1..8", &[]), context_flag(positions.min(32))];
        let summary = "Gives the next token's logits from a Hugging Face GPT-2 checkpoint";
        let mut about = About::new("gpt2", 1, "tokens", summary, flags);
        let mut folder = folder_setting();
        folder.required = true;
        about.settings = vec![folder];
        let what = if self.checkpoint.is_some() { "a checkpoint" } else { "a random stand-in" };
        about.data = Some(describe(what, &self.config));
        about.awkward = sizes::points(FLAGS, &[[1, 1], [3, positions.min(19) as u64]]);
        about
    }

    fn configure(&mut self, given: &BTreeMap<String, OsString>) -> Result<(), WorkloadError> {
        if let Some((config, checkpoint)) = open(given)? {
            *self = Self { config, checkpoint: Some(checkpoint) };
        }
        Ok(())
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [batch, context] = sizes::read(point, FLAGS)?;
        require_positions(context, self.config.positions)?;
        Ok(inference(&self.config, batch, context)?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        let program = self.program(point)?;
        match &self.checkpoint {
            Some(checkpoint) => checkpoint.read(&program),
            None => Ok(weights::random(&program, |port| {
                if port.shape.len() == 1 { 1.0 } else { weights::preserving(port) }
            })),
        }
    }

    fn draw(&self, _point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        draw_tokens(&mut inputs[0], self.config.vocabulary, random);
    }

    fn items(&self, point: &Point) -> u64 {
        tokens_in_call(point)
    }
}

fn folder_setting() -> Setting {
    Setting::new("weights", "DIR", "A GPT-2 folder: config.json and model.safetensors")
}

/// The folder that was given, if any, once it is known to hold every weight.
fn open(given: &BTreeMap<String, OsString>) -> Result<Option<(Config, Checkpoint)>, WorkloadError> {
    let Some(folder) = given.get("weights") else { return Ok(None) };
    let (config, checkpoint) = Checkpoint::open(folder.as_ref())?;
    checkpoint.require(&inference(&config, 1, 1)?)?;
    Ok(Some((config, checkpoint)))
}

fn describe(what: &str, config: &Config) -> String {
    format!(
        "{what} of {}, width {}, vocabulary {}",
        text::counted(config.layers as u64, "layer"),
        text::count(config.width as u64),
        text::count(config.vocabulary as u64),
    )
}

fn inference(config: &Config, batch: usize, context: usize) -> Result<Program, ProgramError> {
    let mut b = Builder::new();
    let tokens = b.fresh("tokens", Int, &[batch, context])?;
    let mut model = Model { config, b: &mut b, parameters: &mut Parameters::default() };
    let logits = model.logits(tokens, last_position)?;
    b.output("logits", logits)?;
    b.finish()
}
