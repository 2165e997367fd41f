//! One step of training the GPT: forward, backward and Adam. The weights and their moments are state,
//! so only a batch goes up and only its loss comes back.

use overtake_array::DType::Int;
use overtake_array::{
    About, Array, Builder, Point, Port, Program, Quiz, SplitMix64, Workload, WorkloadError,
};

use crate::attention::tokens_in_call;
use crate::training::{self, Parameters};
use crate::{gpt, sizes, weights};

const FLAGS: [&str; 6] = ["width", "layers", Point::BATCH, "context", "vocab", "heads"];

/// The learning rate times the width. A step moves every weight by about the rate, and so a layer's
/// outputs by the width times that.
const PACE: f64 = 0.16;

pub(crate) struct TrainStep;

impl Workload for TrainStep {
    fn about(&self) -> About {
        let summary =
            "Trains the GPT for one step: forward, backward and Adam, with its weights resident";
        let mut about =
            About::new("train-step", 2, "tokens", summary, gpt::flags("16,64,256,1024", "1"));
        about.data = Some("random first weights".to_owned());
        about.awkward = sizes::points(FLAGS, &[[12, 1, 3, 5, 11, 3], [128, 2, 17, 16, 27, 0]]);
        about
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [width, batch, context] = sizes::read(point, ["width", Point::BATCH, "context"])?;
        let mut b = Builder::new();
        let tokens = b.fresh("tokens", Int, &[batch, context])?;
        let targets = b.fresh("targets", Int, &[batch, context])?;
        let mut parameters = Parameters::trained();
        let logits = gpt::logits(&mut b, point, tokens, context, &mut parameters)?;
        let losses = b.cross_entropy(logits, targets)?;
        parameters.step(&mut b, losses, batch * context, PACE / width as f64)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        let deviation =
            |port: &Port| if training::is_moment(port) { 0.0 } else { gpt::deviation(port) };
        Ok(weights::random(&self.program(point)?, deviation))
    }

    fn draw(&self, point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        if let [tokens, targets] = inputs {
            gpt::task::draw(point.get("vocab").unwrap_or(1) as usize, random, tokens, targets);
        }
    }

    fn items(&self, point: &Point) -> u64 {
        tokens_in_call(point)
    }

    fn quiz(&self) -> Option<Quiz> {
        training::quiz(self, sizes::points(FLAGS, &[[16, 1, 64, 16, 27, 0]]).pop()?)
    }
}
