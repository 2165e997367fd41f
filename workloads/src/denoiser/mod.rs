//! A diffusion model that turns noise into a disk, a hollow square or a cross, in ten steps.
//!
//! The model and its training recipe are Software Wrighter's, from X_eTaL-gpu and X_eTaL-ML (MIT).
//! `examples/train_denoiser.rs` rebuilds the weights.

mod diffusion;

use diffusion::{HIDDEN, LEVELS, PIXELS, SIDE, signal};
use overtake_array::DType::Float;
use overtake_array::{
    About, Array, Builder, Flag, Picture, Point, Program, Quiz, Score, SplitMix64, Workload,
    WorkloadError,
};

use crate::{sizes, weights};

/// The pictures that are scored, and the most that are drawn.
const SAMPLE: usize = 128;

/// The sheet: pictures to a row, and its own pixels to one of theirs and between two pictures.
const ACROSS: usize = 16;
const ZOOM: usize = 5;
const GUTTER: usize = 6;

pub(crate) struct Denoiser;

impl Workload for Denoiser {
    fn about(&self) -> About {
        let summary =
            "Samples 10×10 pictures from noise: ten steps of 110 → 256 ReLU → 100 sigmoid";
        let batch = Flag::batch("1..8192", &[SAMPLE as u64]);
        let mut about = About::new("denoiser", 1, "pictures", summary, vec![batch]);
        about.awkward = sizes::batches(&[1, 7, 33, 1031]);
        about
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let mut b = Builder::new();
        let mut x = b.fresh("noise", Float, &[point.batch() as usize, PIXELS])?;
        let w1 = b.resident("w1", Float, &[PIXELS + LEVELS, HIDDEN])?;
        let b1 = b.resident("b1", Float, &[HIDDEN])?;
        let w2 = b.resident("w2", Float, &[HIDDEN, PIXELS])?;
        let b2 = b.resident("b2", Float, &[PIXELS])?;
        let of_pixels = b.slice(w1, 0, 0..PIXELS, 1)?;
        for level in (1..=LEVELS).rev() {
            // The one-hot level picks one row of the weights.
            let of_level = b.slice(w1, 0, PIXELS + level - 1..PIXELS + level, 1)?;
            let hidden = b.dense(x, of_pixels, b1)?;
            let hidden = b.add(hidden, of_level)?;
            let hidden = b.relu(hidden)?;
            let logits = b.dense(hidden, w2, b2)?;
            let on = b.sigmoid(logits)?;
            // The next picture is `fresh` times the clean estimate, 2·on − 1, and `kept` times x.
            let kept = ((1.0 - signal(level - 1)) / (1.0 - signal(level))).sqrt();
            let fresh = signal(level - 1).sqrt() - kept * signal(level).sqrt();
            let clean = b.scale(on, 2.0 * fresh)?;
            let clean = b.shift(clean, -fresh)?;
            let rest = b.scale(x, kept)?;
            x = b.add(clean, rest)?;
        }
        b.output("pictures", x)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        weights::shipped(include_bytes!("weights.safetensors"), &self.program(point)?)
    }

    fn draw(&self, _point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        random.fill_normal(inputs[0].floats_mut());
    }

    fn quiz(&self) -> Option<Quiz> {
        let mut noise = Array::zeros(Float, &[SAMPLE, PIXELS]);
        SplitMix64::new(1).fill_normal(noise.floats_mut());
        let point = Point::default().with(Point::BATCH, SAMPLE as u64);
        Some(Quiz::new(point, vec![noise], |outputs| vec![mark(outputs[0].floats())]))
    }

    fn picture(&self, outputs: &[Array]) -> Option<Picture> {
        let pictures: Vec<&[f32]> = outputs[0].floats().chunks(PIXELS).take(SAMPLE).collect();
        let pitch = SIDE * ZOOM + GUTTER;
        let [width, height] = [pictures.len().min(ACROSS), pictures.len().div_ceil(ACROSS)]
            .map(|n| n * pitch + GUTTER);
        // Which picture a coordinate of the sheet falls in, and where within it.
        let locate =
            |at: usize| (at % pitch).checked_sub(GUTTER).map(|inner| (at / pitch, inner / ZOOM));
        let shade = |at: usize| {
            let (across, x) = locate(at % width)?;
            let (down, y) = locate(at / width)?;
            Some(((pictures.get(down * ACROSS + across)?[y * SIDE + x] + 1.0) * 127.5) as u8)
        };
        Some(Picture::new(width, (0..width * height).map(|at| shade(at).unwrap_or(96)).collect()))
    }
}

fn mark(pictures: &[f32]) -> Score {
    let lit = pictures.chunks(PIXELS).map(|picture| picture.iter().filter(|&&x| x > 0.0).count());
    Score {
        label: "pictures have 8 to 40 pixels on".to_owned(),
        of: lit.len() as u64,
        right: lit.filter(|count| (8..=40).contains(count)).count() as u64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_counts_from_8_to_40_pixels() {
        let picture = |on: usize| (0..PIXELS).map(move |at| if at < on { 0.1 } else { -0.1 });
        let score = mark(&[7, 8, 40, 41, 20].into_iter().flat_map(picture).collect::<Vec<_>>());
        assert_eq!((score.right, score.of), (3, 5));
    }
}
