//! One step of training the GPT: forward, backward and Adam. The weights and their moments are state,
//! so only a batch goes up and only its loss comes back.

use overtake_array::DType::{Float, Int};
use overtake_array::{
    About, Array, Builder, Point, Port, Program, ProgramError, Quiz, Score, SplitMix64, Value,
    Workload, WorkloadError,
};

use crate::attention::tokens_in_call;
use crate::{gpt, sizes, weights};

const FLAGS: [&str; 6] = ["width", "layers", Point::BATCH, "context", "vocab", "heads"];

/// Adam's usual constants.
const DECAYS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;

/// The learning rate times the width. A step moves every weight by about the rate, and so a layer's
/// outputs by the width times that.
const PACE: f64 = 0.16;

const QUIZ_STEPS: usize = 40;

pub(crate) struct TrainStep;

impl Workload for TrainStep {
    fn about(&self) -> About {
        let summary =
            "Trains the GPT for one step: forward, backward and Adam, with its weights resident";
        let mut about =
            About::new("train-step", 1, "tokens", summary, gpt::flags("16,64,256,1024", "1"));
        about.data = Some("random first weights".to_owned());
        about.awkward = sizes::points(FLAGS, &[[12, 1, 3, 5, 11, 3], [128, 2, 17, 16, 27, 0]]);
        about
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [width, batch, context] = sizes::read(point, ["width", Point::BATCH, "context"])?;
        let mut b = Builder::new();
        let tokens = b.fresh("tokens", Int, &[batch, context])?;
        let targets = b.fresh("targets", Int, &[batch, context])?;
        let mut names = Vec::new();
        let mut weights = Vec::new();
        let logits = gpt::logits(&mut b, point, tokens, &mut |b, name, shape| {
            names.push(name.to_owned());
            b.state(name, Float, shape).inspect(|&weight| weights.push(weight))
        })?;
        let losses = cross_entropy(&mut b, logits, targets)?;
        let all = b.reshape(losses, &[batch * context])?;
        let loss = b.mean(all, 0)?;
        b.output("loss", loss)?;

        // These are the gradients of the losses' sum. Those of their mean would vanish in f16, and Adam
        // takes the same step for either.
        let gradients = b.gradients(losses, &weights)?;
        let rate = corrected_rate(&mut b, PACE / width as f64)?;
        for ((name, &weight), gradient) in names.iter().zip(&weights).zip(gradients) {
            adam(&mut b, name, weight, gradient, rate)?;
        }
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        let deviation =
            |port: &Port| if port.name.starts_with("adam.") { 0.0 } else { gpt::deviation(port) };
        Ok(weights::random(&self.program(point)?, deviation))
    }

    /// Each token is five times the last, plus 1 or 2. The least loss that can be learned is ln 2.
    fn draw(&self, point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        let vocab = point.get("vocab").unwrap_or(1) as usize;
        let context = inputs[0].shape()[1];
        let [tokens, targets] = inputs else { return };
        let mut token = 0;
        for (at, (given, next)) in tokens.ints_mut().iter_mut().zip(targets.ints_mut()).enumerate()
        {
            if at % context == 0 {
                token = random.below(vocab);
            }
            *given = token as i64;
            token = (5 * token + 1 + random.below(2)) % vocab;
            *next = token as i64;
        }
    }

    fn items(&self, point: &Point) -> u64 {
        tokens_in_call(point)
    }

    fn quiz(&self) -> Option<Quiz> {
        let point = sizes::points(FLAGS, &[[16, 1, 64, 16, 27, 0]]).pop()?;
        let ports = self.program(&point).ok()?.fresh();
        let mut random = SplitMix64::new(1);
        let inputs = (0..QUIZ_STEPS).flat_map(|_| {
            let mut batch: Vec<Array> = ports.iter().map(Port::zeros).collect();
            self.draw(&point, &mut random, &mut batch);
            batch
        });
        Some(Quiz::new(point.clone(), inputs.collect(), |losses| vec![mark(losses)]))
    }
}

fn mark(losses: &[Array]) -> Score {
    let losses: Vec<f32> = losses.iter().map(|loss| loss.floats()[0]).collect();
    let first = losses[0];
    let last = losses[losses.len() - 1];
    Score {
        label: format!("steps lower the loss, from {first:.2} to {last:.2}"),
        right: losses.windows(2).filter(|pair| pair[1] < pair[0]).count() as u64,
        of: losses.len() as u64 - 1,
    }
}

/// For each position, with a last axis of 1.
fn cross_entropy(b: &mut Builder, logits: Value, targets: Value) -> Result<Value, ProgramError> {
    let logs = b.log_softmax(logits)?;
    let wanted = b.one_hot(targets, b.shape(logits)[2])?;
    let surprises = b.neg(logs)?;
    let counted = b.mul(surprises, wanted)?;
    b.sum(counted, 2)
}

/// State that moves toward `target` by 1 − `decay` of the way. Returns its new value.
fn average(b: &mut Builder, name: &str, target: Value, decay: f64) -> Result<Value, ProgramError> {
    let shape = b.shape(target).to_vec();
    let old = b.state(&format!("adam.{name}"), Float, &shape)?;
    let way = b.sub(target, old)?;
    let step = b.scale(way, 1.0 - decay)?;
    let new = b.add(old, step)?;
    b.update(old, new).map(|()| new)
}

/// A moment starts at zero, and falls short by as much as the same average of ones does.
fn corrected_rate(b: &mut Builder, rate: f64) -> Result<Value, ProgramError> {
    let one = b.float(1.0)?;
    let first = average(b, "first", one, DECAYS[0])?;
    let second = average(b, "second", one, DECAYS[1])?;
    let root = b.sqrt(second)?;
    let correction = b.div(root, first)?;
    b.scale(correction, rate)
}

fn adam(
    b: &mut Builder,
    name: &str,
    weight: Value,
    gradient: Value,
    rate: Value,
) -> Result<(), ProgramError> {
    let square = b.mul(gradient, gradient)?;
    let first = average(b, &format!("first.{name}"), gradient, DECAYS[0])?;
    let second = average(b, &format!("second.{name}"), square, DECAYS[1])?;
    let size = b.sqrt(second)?;
    let size = b.shift(size, EPSILON)?;
    let direction = b.div(first, size)?;
    let step = b.mul(direction, rate)?;
    let moved = b.sub(weight, step)?;
    b.update(weight, moved)
}
