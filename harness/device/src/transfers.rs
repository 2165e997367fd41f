//! Which ways of moving a batch are worth timing, by any route.

use overtake_array::Cost;

/// Pieces in flight: one going up, one in its kernels, one coming back, and one in hand for the link.
pub const MOST_QUEUES: usize = 4;

/// A shorter transfer does not hide the three commands that another chunk takes.
const CHUNK_BYTES: u64 = 1 << 20;

/// With more operations for each transferred byte, a call is not bound by its transfers, and its kernels are
/// likely to read an input many times.
const LINK_INTENSITY: u64 = 1 << 9;

/// The chunks to cut a batch of independent rows into, if more than one.
pub fn likely_chunks(cost: &Cost, batch: usize) -> Option<usize> {
    let chunks = ((cost.fresh_bytes + cost.output_bytes) / CHUNK_BYTES) as usize;
    Some(chunks.min(MOST_QUEUES).min(batch)).filter(|&chunks| chunks > 1)
}

/// Whether kernels may gain by working on host memory, through the link.
pub fn gains_over_link(cost: &Cost) -> bool {
    cost.operations <= (cost.fresh_bytes + cost.output_bytes).saturating_mul(LINK_INTENSITY)
}
