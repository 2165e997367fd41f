//! The task that the GPT is trained on, and scored by. Each token is five times the last, plus 1 or 2,
//! modulo the vocabulary. The least loss that can be learned is ln 2.

use overtake_array::{Array, Score, SplitMix64};

use crate::training::best;

fn successor(token: usize, choice: usize, vocab: usize) -> usize {
    (5 * token + 1 + choice) % vocab
}

/// Fills some prompts, and the token that follows each position.
pub(crate) fn draw(vocab: usize, random: &mut SplitMix64, tokens: &mut Array, targets: &mut Array) {
    let context = tokens.shape()[1];
    let mut token = 0;
    for (at, (given, next)) in tokens.ints_mut().iter_mut().zip(targets.ints_mut()).enumerate() {
        if at % context == 0 {
            token = random.below(vocab);
        }
        *given = token as i64;
        token = successor(token, random.below(2), vocab);
        *next = token as i64;
    }
}

pub(super) fn mark(tokens: &[i64], logits: &[f32]) -> Score {
    let vocab = logits.len() / tokens.len();
    let is_allowed = |&(&token, logits): &(&i64, &[f32])| {
        (0..2).any(|choice| successor(token as usize, choice, vocab) == best(logits))
    };
    Score {
        label: "predictions follow train-step's rule".to_owned(),
        right: tokens.iter().zip(logits.chunks(vocab)).filter(is_allowed).count() as u64,
        of: tokens.len() as u64,
    }
}
