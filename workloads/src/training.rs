//! What the training steps share: their weights, Adam, and a score for a curve of losses.

use overtake_array::DType::Float;
use overtake_array::{
    Array, Builder, Point, Port, ProgramError, Quiz, Score, SplitMix64, Value, Workload,
};

/// What the names of the optimiser's own state start with.
pub const OPTIMISER_PREFIX: &str = "adam.";

/// Adam's usual constants.
const DECAYS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;

const QUIZ_STEPS: usize = 40;

/// Declares a model's weights: as residents, or as state that is trained.
#[derive(Default)]
pub(crate) struct Parameters {
    is_trained: bool,
    all: Vec<Parameter>,
}

struct Parameter {
    name: String,
    state: Value,
    /// What the model reads: all of `state`, or its first rows.
    used: Value,
}

impl Parameters {
    pub fn trained() -> Self {
        Self { is_trained: true, all: Vec::new() }
    }

    pub fn declare(
        &mut self,
        b: &mut Builder,
        name: &str,
        shape: &[usize],
    ) -> Result<Value, ProgramError> {
        self.declare_rows(b, name, shape, shape[0])
    }

    /// The first `rows` of a weight. The others have no gradient, so a step leaves them alone.
    pub fn declare_rows(
        &mut self,
        b: &mut Builder,
        name: &str,
        shape: &[usize],
        rows: usize,
    ) -> Result<Value, ProgramError> {
        let declare = if self.is_trained { Builder::state } else { Builder::resident };
        let state = declare(b, name, Float, shape)?;
        let used = if rows == shape[0] { state } else { b.slice(state, 0, 0..rows, 1)? };
        self.all.push(Parameter { name: name.to_owned(), state, used });
        Ok(used)
    }

    /// Gives the mean of `count` losses as the output `loss`, and takes one step of Adam down it, as
    /// PyTorch's does. Any further ones of `losses` are 0.
    pub fn step(
        self,
        b: &mut Builder,
        losses: Value,
        count: usize,
        rate: f64,
    ) -> Result<(), ProgramError> {
        let all = b.reshape(losses, &[b.shape(losses).iter().product()])?;
        let sum = b.sum(all, 0)?;
        let loss = b.scale(sum, 1.0 / count as f64)?;
        b.output("loss", loss)?;

        // These are the gradients of the losses' sum, since those of their mean would vanish in f16. With
        // epsilon scaled alike, Adam takes the same step for either.
        let adam = Adam::new(b, rate, EPSILON * count as f64)?;
        let used: Vec<Value> = self.all.iter().map(|parameter| parameter.used).collect();
        let gradients = b.gradients(losses, &used)?;
        self.all
            .iter()
            .zip(gradients)
            .try_for_each(|(parameter, gradient)| adam.update(b, parameter, gradient))
    }
}

/// This step's rate and epsilon, which take in the correction of the moments' bias.
struct Adam {
    rate: Value,
    epsilon: Value,
}

impl Adam {
    /// A moment starts at zero, and falls short by as much as the same average of ones does.
    fn new(b: &mut Builder, rate: f64, epsilon: f64) -> Result<Self, ProgramError> {
        let one = b.float(1.0)?;
        let first = average(b, "first", one, DECAYS[0])?;
        let second = average(b, "second", one, DECAYS[1])?;
        let root = b.sqrt(second)?;
        let correction = b.div(root, first)?;
        Ok(Self { rate: b.scale(correction, rate)?, epsilon: b.scale(root, epsilon)? })
    }

    fn update(
        &self,
        b: &mut Builder,
        parameter: &Parameter,
        gradient: Value,
    ) -> Result<(), ProgramError> {
        let &Parameter { ref name, state, used } = parameter;
        let square = b.mul(gradient, gradient)?;
        let first = average(b, &format!("first.{name}"), gradient, DECAYS[0])?;
        let second = average(b, &format!("second.{name}"), square, DECAYS[1])?;
        let size = b.sqrt(second)?;
        let size = b.add(size, self.epsilon)?;
        let direction = b.div(first, size)?;
        let step = b.mul(direction, self.rate)?;
        let moved = if used == state {
            b.sub(state, step)?
        } else {
            let rows = b.iota(b.shape(used)[0])?;
            let step = b.neg(step)?;
            b.scatter_add(state, rows, step)?
        };
        b.update(state, moved)
    }
}

/// State that moves toward `target` by 1 − `decay` of the way. Returns its new value.
fn average(b: &mut Builder, name: &str, target: Value, decay: f64) -> Result<Value, ProgramError> {
    let shape = b.shape(target).to_vec();
    let old = b.state(&format!("{OPTIMISER_PREFIX}{name}"), Float, &shape)?;
    let way = b.sub(target, old)?;
    let step = b.scale(way, 1.0 - decay)?;
    let new = b.add(old, step)?;
    b.update(old, new).map(|()| new)
}

/// Whether it is the optimiser's, and so starts as zeros.
pub(crate) fn is_moment(port: &Port) -> bool {
    port.name.starts_with(OPTIMISER_PREFIX)
}

/// Some steps at `point`, scored by how the loss falls.
pub(crate) fn quiz(workload: &dyn Workload, point: Point) -> Option<Quiz> {
    let ports = workload.program(&point).ok()?.fresh();
    let mut random = SplitMix64::new(1);
    let inputs = (0..QUIZ_STEPS).flat_map(|_| {
        let mut batch: Vec<Array> = ports.iter().map(Port::zeros).collect();
        workload.draw(&point, &mut random, &mut batch);
        batch
    });
    Some(Quiz::new(point.clone(), inputs.collect(), |losses| vec![mark(losses)]))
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

/// The position of the largest, which is a classifier's answer.
pub(crate) fn best(scores: &[f32]) -> usize {
    (0..scores.len()).fold(0, |best, at| if scores[at] > scores[best] { at } else { best })
}
