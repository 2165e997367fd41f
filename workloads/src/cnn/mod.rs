//! A small convolutional classifier of 28 × 28 pictures. The shape is that of Software Wrighter's
//! X_eTaL-ML.

mod pictures;
mod train;

use std::collections::BTreeMap;
use std::ffi::OsString;

use overtake_array::DType::Float;
use overtake_array::{
    About, Array, Builder, Flag, Point, Program, ProgramError, Quiz, Score, SplitMix64, Value,
    Workload, WorkloadError,
};
use pictures::{Pictures, Set};
pub(crate) use train::CnnTrain;

use crate::training::{Parameters, best};
use crate::weights::WeightsFile;
use crate::{sizes, weights};

const SIDE: usize = 28;
const WINDOW: usize = 3;
const FILTERS: usize = 8;
const CLASSES: usize = 10;

/// The side of a picture after filtering, and after pooling.
const FILTERED: usize = SIDE - WINDOW + 1;
const POOLED: usize = FILTERED / 2;
const FEATURES: usize = POOLED * POOLED * FILTERS;

/// All of MNIST's test set, and few enough for one call.
const MOST_SCORED: usize = 10_000;

#[derive(Default)]
pub(crate) struct Cnn {
    weights: Option<WeightsFile>,
    pictures: Option<Pictures>,
}

impl Workload for Cnn {
    fn about(&self) -> About {
        let summary = "Classifies 28 × 28 pictures: eight filters, pooling, and a dense layer";
        let mut about =
            About::new("cnn", 1, "pictures", summary, vec![Flag::batch("1..4096", &[1000])]);
        about.settings = vec![WeightsFile::setting(), Pictures::setting()];
        let weights = if self.weights.is_some() { "the user's weights" } else { "random weights" };
        about.data = Some(pictures::describe(weights, self.pictures.as_ref()));
        about.awkward = sizes::batches(&[1, 7, 131]);
        about
    }

    fn configure(&mut self, given: &BTreeMap<String, OsString>) -> Result<(), WorkloadError> {
        self.weights = WeightsFile::given(given)?;
        if let Some(file) = &self.weights {
            file.require(&self.program(&Point::default().with(Point::BATCH, 1))?)?;
        }
        self.pictures = Pictures::given(given, Set::Test)?;
        Ok(())
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [batch] = sizes::read(point, [Point::BATCH])?;
        let mut b = Builder::new();
        let pictures = b.fresh("pictures", Float, &[batch, SIDE, SIDE])?;
        let logits = logits(&mut b, pictures, &mut Parameters::default())?;
        let probabilities = b.softmax(logits)?;
        b.output("probabilities", probabilities)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        let program = self.program(point)?;
        match &self.weights {
            Some(file) => file.read(&program),
            None => Ok(weights::random(&program, weights::preserving)),
        }
    }

    fn draw(&self, _point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        let pixels = inputs[0].floats_mut();
        match &self.pictures {
            Some(all) => {
                pixels.chunks_mut(SIDE * SIDE).for_each(|picture| _ = all.draw(random, picture))
            }
            None => {
                random.fill_uniform(pixels, 0.5);
                pixels.iter_mut().for_each(|pixel| *pixel += 0.5);
            }
        }
    }

    fn quiz(&self) -> Option<Quiz> {
        let (pixels, labels) = self.pictures.as_ref()?.first(MOST_SCORED);
        let point = Point::default().with(Point::BATCH, labels.len() as u64);
        Some(Quiz::new(point, vec![pixels], move |outputs| {
            let answers = outputs[0].floats().chunks(CLASSES).map(best);
            let right =
                answers.zip(&labels).filter(|&(answer, &label)| answer == usize::from(label));
            let label = "test pictures classified right".to_owned();
            vec![Score { label, right: right.count() as u64, of: labels.len() as u64 }]
        }))
    }
}

fn logits(
    b: &mut Builder,
    pictures: Value,
    parameters: &mut Parameters,
) -> Result<Value, ProgramError> {
    let batch = b.shape(pictures)[0];
    let filters = parameters.declare(b, "filters", &[WINDOW * WINDOW, FILTERS])?;
    let filter_bias = parameters.declare(b, "filter_bias", &[FILTERS])?;
    let dense = parameters.declare(b, "dense", &[FEATURES, CLASSES])?;
    let dense_bias = parameters.declare(b, "dense_bias", &[CLASSES])?;

    // The windows go in order of their corner of a pool, so that pooling joins four long runs.
    let windows = b.windows(pictures, 2, WINDOW, 1)?;
    let windows = b.windows(windows, 1, WINDOW, 1)?;
    let windows = b.reshape(windows, &[batch, POOLED, 2, WINDOW, POOLED, 2, WINDOW])?;
    let windows = b.transpose(windows, &[0, 2, 5, 1, 4, 3, 6])?;
    let windows = b.reshape(windows, &[batch, 4 * POOLED * POOLED, WINDOW * WINDOW])?;
    let filtered = b.dense(windows, filters, filter_bias)?;
    let filtered = b.relu(filtered)?;
    let corners = b.reshape(filtered, &[batch, 4 * FEATURES])?;
    let mut pooled = b.slice(corners, 1, 0..FEATURES, 1)?;
    for corner in 1..4 {
        let next = b.slice(corners, 1, corner * FEATURES..(corner + 1) * FEATURES, 1)?;
        pooled = b.max(pooled, next)?;
    }
    b.dense(pooled, dense, dense_bias)
}
