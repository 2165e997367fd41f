//! The reference's answers at one point. A round's engines get the same batches, so most of what one
//! is checked against serves the others too.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use overtake_array::Program;
use xxhash_rust::xxh3::Xxh3;

use super::expected::{Basis, Expected};

/// By a hash of the inputs themselves, so that an answer is never taken for another input's.
#[derive(Default)]
pub(crate) struct Answers(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    by_inputs: HashMap<u128, Arc<Vec<Expected>>>,
    room: usize,
}

impl Answers {
    /// The bytes that the answer to one batch should fit in.
    pub fn room_for(program: &Program) -> u64 {
        let each = program.outputs().into_iter().map(|port| {
            let elements = port.shape.iter().product::<usize>() as u64;
            elements.saturating_mul(Basis::of(program, &port).element_bytes() as u64)
        });
        each.fold(0, u64::saturating_add)
    }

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

#[cfg(test)]
mod tests {
    use overtake_array::Builder;
    use overtake_array::DType::Float;

    use super::*;
    use crate::check::Checker;

    #[test]
    fn the_room_for_a_position_holds_its_scores_too() -> Result<(), Box<dyn std::error::Error>> {
        let mut b = Builder::new();
        let scores = b.fresh("scores", Float, &[1, 3])?;
        let best = b.argmax(scores, 1)?;
        b.output("best", best)?;
        let program = b.finish()?;
        let answers = Answers::with_room(Answers::room_for(&program) as usize);
        let tied = bytemuck::cast_slice(&[1f32, 3.0, 3.0]);
        let call = (vec![tied], vec![bytemuck::bytes_of(&1i64)]);
        Checker::new(&program, Vec::new()).remembering(&answers).judge(&[call])?;
        assert_eq!(answers.0.into_inner()?.by_inputs.len(), 1);
        Ok(())
    }
}
