//! A small convolutional classifier of 28 × 28 pictures, on random weights. The shape is that of
//! Software Wrighter's X_eTaL-ML.

use overtake_array::DType::Float;
use overtake_array::{
    About, Array, Builder, Flag, Point, Program, SplitMix64, Workload, WorkloadError,
};

use crate::{sizes, weights};

const SIDE: usize = 28;
const WINDOW: usize = 3;
const FILTERS: usize = 8;
const CLASSES: usize = 10;

/// The side of a picture after filtering, and after pooling.
const FILTERED: usize = SIDE - WINDOW + 1;
const POOLED: usize = FILTERED / 2;
const FEATURES: usize = POOLED * POOLED * FILTERS;

pub(crate) struct Cnn;

impl Workload for Cnn {
    fn about(&self) -> About {
        let summary = "Classifies 28 × 28 pictures: eight filters, pooling, and a dense layer";
        let mut about =
            About::new("cnn", 1, "pictures", summary, vec![Flag::batch("1..4096", &[1000])]);
        about.data = Some("random weights".to_owned());
        about.awkward = sizes::batches(&[1, 7, 131]);
        about
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [batch] = sizes::read(point, [Point::BATCH])?;
        let mut b = Builder::new();
        let pictures = b.fresh("pictures", Float, &[batch, SIDE, SIDE])?;
        let filters = b.resident("filters", Float, &[WINDOW * WINDOW, FILTERS])?;
        let filter_bias = b.resident("filter_bias", Float, &[FILTERS])?;
        let dense = b.resident("dense", Float, &[FEATURES, CLASSES])?;
        let dense_bias = b.resident("dense_bias", Float, &[CLASSES])?;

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
        let logits = b.dense(pooled, dense, dense_bias)?;
        let probabilities = b.softmax(logits)?;
        b.output("probabilities", probabilities)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        Ok(weights::random(&self.program(point)?, weights::preserving))
    }

    fn draw(&self, _point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        random.fill_uniform(inputs[0].floats_mut(), 0.5);
        inputs[0].floats_mut().iter_mut().for_each(|pixel| *pixel += 0.5);
    }
}
