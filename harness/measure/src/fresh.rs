//! Inputs that a session has never seen. An engine that caches results gains nothing from them.

use std::collections::HashSet;

use overtake_array::{Array, Point, Port, SplitMix64, Workload};
use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::arrays::Inputs;

/// A generator that repeats itself this many times in a row has run out.
const MOST_REPEATS: usize = 64;

/// Hashing fewer bytes takes less time than handing them to another thread.
const BYTES_PER_TASK: usize = 1 << 17;

/// Where batches come from.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Drawn { workload: &'a dyn Workload, seed: u64 },
    File(&'a Inputs),
}

/// One session's batches. Feeds with the same source, point and round give the same ones.
pub(crate) struct Feed<'a> {
    source: Source<'a>,
    point: Point,
    random: SplitMix64,
    /// A file's next batch, and how many of its batches are left.
    cursor: (usize, usize),
    seen: HashSet<u128>,
    batch: Vec<Array>,
}

impl<'a> Feed<'a> {
    pub fn new(source: Source<'a>, point: &Point, ports: &[Port], round: u64) -> Self {
        let path: Vec<u64> = point.iter().map(|(_, n)| n).chain([round]).collect();
        let (seed, batches) = match source {
            Source::Drawn { seed, .. } => (seed, 0),
            Source::File(inputs) => (0, inputs.rows() / point.batch() as usize),
        };
        let mut random = SplitMix64::derived(seed, &path);
        // Rounds start at different places, so that a long file is not measured by its head alone.
        let cursor = (random.below(batches.max(1)), batches);
        let batch = ports.iter().map(Port::zeros).collect();
        Self { source, point: point.clone(), random, cursor, seen: HashSet::new(), batch }
    }

    /// The next batch that is neither an earlier one nor a reordering of one.
    pub fn next(&mut self) -> Option<&[Array]> {
        for repeats in 0.. {
            match self.source {
                Source::Drawn { workload, .. } if repeats < MOST_REPEATS => {
                    workload.draw(&self.point, &mut self.random, &mut self.batch);
                }
                Source::File(inputs) if self.cursor.1 > 0 => {
                    let batches = inputs.rows() / self.point.batch() as usize;
                    inputs.copy_batch(self.cursor.0, &mut self.batch);
                    self.cursor = ((self.cursor.0 + 1) % batches, self.cursor.1 - 1);
                }
                _ => break,
            }
            if self.seen.insert(fingerprint(&self.batch)) {
                return Some(&self.batch);
            }
        }
        None
    }
}

/// The same for any order of the rows. A row runs across all the inputs, so a constant mask beside
/// new ids is still fresh.
pub fn fingerprint(batch: &[Array]) -> u128 {
    let leading = |array: &Array| array.shape().first().copied().unwrap_or(1);
    let first = batch.first().map_or(1, leading);
    let rows = if batch.iter().all(|array| leading(array) == first) { first } else { 1 };
    // Hashing each number of a long vector twice would take far longer than any engine does.
    if rows > 1 && batch.iter().all(|array| array.shape().len() == 1) {
        return numbers_fingerprint(batch, rows);
    }
    let row_hash = |row: usize| {
        batch.iter().fold(0, |hash, array| {
            let bytes = array.bytes().len() / rows;
            xxh3_64_with_seed(&array.bytes()[row * bytes..][..bytes], hash)
        })
    };
    sum_over_rows(batch, rows, |row| xxh3_128(&row_hash(row).to_le_bytes()))
}

fn sum_over_rows(batch: &[Array], rows: usize, hash: impl Fn(usize) -> u128 + Sync) -> u128 {
    let bytes: usize = batch.iter().map(|array| array.bytes().len()).sum();
    let share = rows.div_ceil(bytes.div_ceil(BYTES_PER_TASK).max(1));
    let sum = |task: usize| {
        (task * share..rows.min((task + 1) * share)).map(&hash).fold(0, u128::wrapping_add)
    };
    match rows.div_ceil(share) {
        1 => sum(0),
        tasks => (0..tasks).into_par_iter().map(sum).reduce(|| 0, u128::wrapping_add),
    }
}

fn numbers_fingerprint(batch: &[Array], rows: usize) -> u128 {
    let mix = |bits: u64| SplitMix64::new(bits).next_u64();
    let columns: Vec<_> = batch.iter().map(|array| (array.dtype().bits(), array.bytes())).collect();
    let row_hash = |row: usize| {
        columns.iter().fold(0, |hash, &(bits, bytes)| {
            mix(hash
                ^ match bits {
                    16 => u16::from_ne_bytes(bytes.as_chunks().0[row]).into(),
                    32 => u32::from_ne_bytes(bytes.as_chunks().0[row]).into(),
                    _ => u64::from_ne_bytes(bytes.as_chunks().0[row]),
                })
        })
    };
    sum_over_rows(batch, rows, |row| row_hash(row).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_order_of_rows_is_ignored() {
        for row in [&[][..], &[1]] {
            let array =
                |column: &&[i64]| Array::from_ints(&[&[column.len()], row].concat(), column);
            let of =
                |columns: &[&[i64]]| fingerprint(&columns.iter().map(array).collect::<Vec<_>>());
            assert_eq!(of(&[&[1, 2, 3]]), of(&[&[3, 1, 2]]));
            assert_ne!(of(&[&[1, 1, 2]]), of(&[&[1, 2, 2]]));
            assert_ne!(of(&[&[1, 1, 3]]), of(&[&[2, 2, 3]]), "pairs must not cancel");
            assert_eq!(of(&[&[1, 2], &[5, 6]]), of(&[&[2, 1], &[6, 5]]));
            assert_ne!(of(&[&[1, 2], &[5, 6]]), of(&[&[1, 2], &[6, 5]]));
        }
    }
}
