//! One step of training the CNN: forward, backward and Adam.

use std::collections::BTreeMap;
use std::ffi::OsString;

use overtake_array::DType::{Float, Int};
use overtake_array::{
    About, Array, Builder, Flag, Point, Port, Program, Quiz, SplitMix64, Workload, WorkloadError,
};

use super::pictures::{self, Pictures, Set};
use super::{CLASSES, SIDE};
use crate::training::{self, Parameters};
use crate::{sizes, weights};

const RATE: f64 = 0.002;
const USUAL_BATCH: u64 = 64;

/// How much brighter than its noise the band of a made-up picture is.
const CONTRAST: f32 = 0.2;

#[derive(Default)]
pub(crate) struct CnnTrain {
    pictures: Option<Pictures>,
}

impl Workload for CnnTrain {
    fn about(&self) -> About {
        let summary =
            "Trains the CNN for one step: forward, backward and Adam, with its weights resident";
        let batch = Flag::batch("1..256", &[USUAL_BATCH]);
        let mut about = About::new("cnn-train", 1, "pictures", summary, vec![batch]);
        about.settings = vec![Pictures::setting()];
        about.data = Some(pictures::describe("random first weights", self.pictures.as_ref()));
        about.awkward = sizes::batches(&[2, 7]);
        about
    }

    fn configure(&mut self, given: &BTreeMap<String, OsString>) -> Result<(), WorkloadError> {
        self.pictures = Pictures::given(given, Set::Training)?;
        Ok(())
    }

    fn program(&self, point: &Point) -> Result<Program, WorkloadError> {
        let [batch] = sizes::read(point, [Point::BATCH])?;
        let mut b = Builder::new();
        let pictures = b.fresh("pictures", Float, &[batch, SIDE, SIDE])?;
        let labels = b.fresh("labels", Int, &[batch])?;
        let mut parameters = Parameters::trained();
        let logits = super::logits(&mut b, pictures, &mut parameters)?;
        let losses = b.cross_entropy(logits, labels)?;
        parameters.step(&mut b, losses, batch, RATE)?;
        Ok(b.finish()?)
    }

    fn residents(&self, point: &Point) -> Result<Vec<Array>, WorkloadError> {
        let is_random = |port: &Port| port.shape.len() == 2 && !training::is_moment(port);
        let deviation = |port: &Port| if is_random(port) { weights::preserving(port) } else { 0.0 };
        Ok(weights::random(&self.program(point)?, deviation))
    }

    fn draw(&self, _point: &Point, random: &mut SplitMix64, inputs: &mut [Array]) {
        let [pixels, labels] = inputs else { return };
        for (picture, label) in pixels.floats_mut().chunks_mut(SIDE * SIDE).zip(labels.ints_mut()) {
            *label = match &self.pictures {
                Some(all) => all.draw(random, picture).into(),
                None => draw_band(random, picture) as i64,
            };
        }
    }

    fn quiz(&self) -> Option<Quiz> {
        training::quiz(self, Point::default().with(Point::BATCH, USUAL_BATCH))
    }
}

/// Noise with a brighter band of two rows. Returns which band, as its label.
fn draw_band(random: &mut SplitMix64, picture: &mut [f32]) -> usize {
    let label = random.below(CLASSES);
    random.fill_uniform(picture, 0.25);
    picture.iter_mut().for_each(|pixel| *pixel += 0.25);
    picture[(4 + 2 * label) * SIDE..][..2 * SIDE].iter_mut().for_each(|pixel| *pixel += CONTRAST);
    label
}
