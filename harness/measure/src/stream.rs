//! A stream: a burst of distinct batches, filled beforehand and timed as one call. It is a flag of the
//! point, so nothing ever compares a burst with a single call.

use overtake_array::{Cost, Point, text};

use crate::{MissingCell, MissingKind};

/// The flag that counts a burst's batches.
pub const FLAG: &str = "stream";

/// Fewer would mostly measure filling the pipeline and draining it.
pub const FEWEST_BATCHES: u64 = 32;

/// The most that a burst's inputs and outputs may take. An engine pins this much.
const MOST_BYTES: u64 = 1_000_000_000;

pub fn burst(point: &Point) -> Option<usize> {
    point.get(FLAG).map(|batches| batches as usize)
}

/// What a call at `point` does, where one of its batches costs `batch`.
pub(crate) fn cost(point: &Point, mut batch: Cost) -> Cost {
    for amount in [&mut batch.operations, &mut batch.fresh_bytes, &mut batch.output_bytes] {
        *amount = amount.saturating_mul(point.get(FLAG).unwrap_or(1));
    }
    batch
}

pub(crate) fn require_within_cap(batches: usize, batch: &Cost) -> Result<(), MissingCell> {
    let bytes = (batch.fresh_bytes + batch.output_bytes).saturating_mul(batches as u64);
    if bytes <= MOST_BYTES {
        return Ok(());
    }
    let bytes = text::bytes(bytes);
    let most = text::bytes(MOST_BYTES);
    Err(MissingKind::TooLarge.because(format!(
        "a burst of {batches} batches takes {bytes}, and the cap is {most}; choose a smaller size"
    )))
}
