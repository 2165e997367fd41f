//! The reference's answers at one point. A round's engines get the same batches, so most of what one
//! is checked against serves the others too.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use xxhash_rust::xxh3::Xxh3;

use super::expected::Expected;

/// By a hash of the inputs themselves, so that an answer is never taken for another input's.
#[derive(Default)]
pub(crate) struct Answers(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    by_inputs: HashMap<u128, Arc<Vec<Expected>>>,
    room: usize,
}

impl Answers {
    /// Keeps answers until they take this many bytes.
    pub fn with_room(room: usize) -> Self {
        Self(Mutex::new(Kept { by_inputs: HashMap::new(), room }))
    }

    pub(super) fn to(
        &self,
        steps: &[Vec<Vec<u8>>],
        evaluate: impl FnOnce() -> Vec<Expected>,
    ) -> Arc<Vec<Expected>> {
        let mut hasher = Xxh3::new();
        hasher.update(&steps.len().to_ne_bytes());
        steps.iter().flatten().for_each(|input| hasher.update(input));
        let key = hasher.digest128();
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = lock().by_inputs.get(&key) {
            return Arc::clone(known);
        }
        let answer = Arc::new(evaluate());
        let mut kept = lock();
        if let Some(room) = kept.room.checked_sub(answer.iter().map(Expected::bytes).sum()) {
            kept.room = room;
            kept.by_inputs.insert(key, Arc::clone(&answer));
        }
        answer
    }
}
