//! A small network that predicts a bouncing ball's next frame from the last three.
//!
//! The model and its training recipe are Software Wrighter's, from X_eTaL-gpu and X_eTaL-ML (MIT).
//! `examples/train_world_model.rs` rebuilds the weights.

mod ball;

use std::collections::HashSet;

use ball::{HIDDEN, INPUTS, PIXELS, STATES, State};
use overtake_array::DType::Float;
use overtake_array::{
    About, Array, Builder, Flag, Point, Program, Quiz, Score, SplitMix64, Workload, WorkloadError,
};

use crate::sizes;

/// The most that a timed frame's pixel is off. Only 1,600 clean inputs differ, so without it an engine
/// could remember its answers.
const NOISE: f32 = 0.02;

pub(crate) struct WorldModel;

impl Workload for WorldModel {
    fn about(&self) -> About {
        let summary = "Predicts a bouncing ball's next frame: 432 → 64 ReLU → 144 sigmoid";
        let batch = Flag::batch("1..8192", &[STATES as u64]);
        let mut about = About::new("world-model", 2, "states", summary, vec![batch]);
        about.awkward = sizes::batches(&[1, 2, 7, 33, 255, 1025, 1031, 4099]);
        about
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let mut b = Builder::new();
        let frames = b.fresh("frames", Float, &[point.batch() as usize, INPUTS])?;
        let w1 = b.resident("w1", Float, &[INPUTS, HIDDEN])?;
        let b1 = b.resident("b1", Float, &[HIDDEN])?;
        let w2 = b.resident("w2", Float, &[HIDDEN, PIXELS])?;
        let b2 = b.resident("b2", Float, &[PIXELS])?;
        let hidden = b.dense(frames, w1, b1)?;
        let hidden = b.relu(hidden)?;
        let logits = b.dense(hidden, w2, b2)?;
        let next = b.sigmoid(logits)?;
        b.output("next_frame", next)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        crate::weights::shipped(include_bytes!("weights.safetensors"), &self.program(point)?)
    }

    fn draw(&self, _point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        random.fill_uniform(inputs[0].floats_mut(), NOISE);
        paint(&mut inputs[0], |_| State::nth(random.below(STATES)));
    }

    fn quiz(&self) -> Option<Quiz> {
        let mut frames = Array::zeros(Float, &[STATES, INPUTS]);
        paint(&mut frames, State::nth);
        let point = Point::default().with(Point::BATCH, STATES as u64);
        Some(Quiz::new(point, vec![frames], |outputs| mark(outputs[0].floats())))
    }
}

fn paint(frames: &mut Array, mut state: impl FnMut(usize) -> State) {
    for (index, row) in frames.floats_mut().chunks_mut(INPUTS).enumerate() {
        state(index).input().into_iter().for_each(|at| row[at] += 1.0);
    }
}

/// A prediction is exact when every pixel, cut at 0.5, is right.
fn mark(predictions: &[f32]) -> Vec<Score> {
    let marked: Vec<(State, bool)> = (predictions.chunks(PIXELS).enumerate())
        .map(|(index, pixels)| {
            let state = State::nth(index);
            (state, (0..PIXELS).filter(|&at| pixels[at] > 0.5).eq(state.target()))
        })
        .collect();
    let score = |label: &str, counts: &dyn Fn(&State) -> bool| {
        let group = || marked.iter().filter(|(state, _)| counts(state));
        let right = group().filter(|(_, exact)| *exact).count() as u64;
        Score { label: label.to_owned(), right, of: group().count() as u64 }
    };
    // At a wall, opposite velocities look alike, so some held-out inputs were trained on.
    let (held_out, training, _) = ball::split();
    let trained_on: HashSet<_> = training.iter().map(|state| state.input()).collect();
    vec![
        score("exact", &|_| true),
        score("held out", &|state| held_out.contains(state)),
        score("held out whose input never occurs in training", &|state| {
            held_out.contains(state) && !trained_on.contains(&state.input())
        }),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_states_are_the_published_ones() {
        let first: Vec<_> = ball::split().0[..3].iter().map(|s| (s.x, s.y, s.vx, s.vy)).collect();
        assert_eq!(first, [(2, 3, -2, 2), (3, 5, -2, 1), (6, 4, 1, 2)]);
        let inputs: HashSet<_> = (0..STATES).map(|index| State::nth(index).input()).collect();
        assert_eq!(inputs.len(), 1600);
    }

    #[test]
    fn one_wrong_pixel_spoils_a_prediction() {
        let mut predictions = vec![0.0; STATES * PIXELS];
        for (index, row) in predictions.chunks_mut(PIXELS).enumerate() {
            State::nth(index).target().into_iter().for_each(|at| row[at] = 0.9);
        }
        predictions[0] = 0.6;
        let scores = mark(&predictions);
        assert_eq!(scores[0].right, 1935);
        assert_eq!(scores.iter().map(|score| score.of).collect::<Vec<_>>(), [1936, 387, 279]);
    }
}
