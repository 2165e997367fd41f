//! The reference's answers at one point. A round's engines get the same batches, so most of what one
//! is checked against serves the others too.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use overtake_baselines::Tensor;
use xxhash_rust::xxh3::Xxh3;

/// By a hash of the inputs themselves, so that an answer is never taken for another input's.
#[derive(Default)]
pub(crate) struct Answers(Mutex<HashMap<u128, Vec<Tensor>>>);

impl Answers {
    pub(super) fn to(
        &self,
        inputs: &[Vec<u8>],
        evaluate: impl FnOnce() -> Vec<Tensor>,
    ) -> Vec<Tensor> {
        let mut hasher = Xxh3::new();
        inputs.iter().for_each(|input| hasher.update(input));
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(hasher.digest128()).or_insert_with(evaluate).clone()
    }
}
