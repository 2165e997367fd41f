//! Inputs that a session has never seen. An engine that caches results gains nothing from them.

use std::collections::HashSet;

use overtake_array::{Array, Point, Port, SplitMix64, Workload};
use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::arrays::Inputs;

/// A generator that repeats itself this many times in a row has run out.
const MOST_REPEATS: usize = 64;

/// A batch of ids gets this many further draws, to replace the rows that a session has had.
const SPARE_DRAWS: usize = 16;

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
    seen_rows: HashSet<u64>,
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
        let (seen, seen_rows) = Default::default();
        Self { source, point: point.clone(), random, cursor, seen, seen_rows, batch }
    }

    /// The next batch that is neither an earlier one nor a reordering of one.
    pub fn next(&mut self) -> Option<&[Array]> {
        for repeats in 0.. {
            match self.source {
                Source::Drawn { workload, .. } if repeats < MOST_REPEATS => {
                    workload.draw(&self.point, &mut self.random, &mut self.batch);
                    self.replace_recurring_rows(workload);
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

    /// Rows of a few ids recur by chance, as rows of reals do not.
    fn replace_recurring_rows(&mut self, workload: &dyn Workload) {
        let rows = self.point.batch() as usize;
        let has_rows_of_ids = |array: &Array| {
            array.dtype().is_int()
                && matches!(array.shape(), [first_axis, _, ..] if *first_axis == rows)
        };
        if !self.batch.iter().all(has_rows_of_ids) {
            return;
        }
        let mut recurring: Vec<usize> = (0..rows).collect();
        recurring.retain(|&row| !self.seen_rows.insert(row_hash(&self.batch, rows, row)));
        for _ in 0..SPARE_DRAWS {
            if recurring.is_empty() {
                break;
            }
            let mut spare = self.batch.clone();
            workload.draw(&self.point, &mut self.random, &mut spare);
            for from in 0..rows {
                let Some(&to) = recurring.last() else { break };
                if self.seen_rows.insert(row_hash(&spare, rows, from)) {
                    for (drawn, spare) in self.batch.iter_mut().zip(&spare) {
                        let bytes = spare.bytes().len() / rows;
                        drawn.bytes_mut()[to * bytes..][..bytes]
                            .copy_from_slice(&spare.bytes()[from * bytes..][..bytes]);
                    }
                    recurring.pop();
                }
            }
        }
    }
}

/// Of one of the `rows` rows that run across these arrays.
pub(crate) fn row_hash<'a>(
    arrays: impl IntoIterator<Item = &'a Array>,
    rows: usize,
    row: usize,
) -> u64 {
    arrays.into_iter().fold(0, |hash, array| {
        let bytes = array.bytes().len() / rows;
        xxh3_64_with_seed(&array.bytes()[row * bytes..][..bytes], hash)
    })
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
    sum_over_rows(batch, rows, |row| xxh3_128(&row_hash(batch, rows, row).to_le_bytes()))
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
    fn no_built_in_workloads_rows_recur() -> Result<(), Box<dyn std::error::Error>> {
        for workload in overtake_workloads::all() {
            let about = workload.about();
            // The shortest rows of tokens are the likeliest to recur.
            let mut point = about.awkward[about.awkward.len() - 1].clone();
            for (flag, size) in [(Point::BATCH, 6), ("context", 1)] {
                if about.flags.iter().any(|declared| declared.name == flag) {
                    point = point.with(flag, size);
                }
            }
            if workload.program(&point).is_err() {
                point = point.with("context", 2);
            }
            let ports = workload.program(&point)?.fresh();
            let source = Source::Drawn { workload: &*workload, seed: 1 };
            let mut feed = Feed::new(source, &point, &ports, 0);
            let mut seen = HashSet::new();
            let rows = ports[0].shape[0];
            let batches = if ports[0].dtype.is_int() { 3 } else { 100 };
            let name = about.name;
            for _ in 0..batches {
                let batch = feed.next().ok_or("no batch")?;
                assert!((0..rows).all(|row| seen.insert(row_hash(batch, rows, row))), "{name}");
            }
        }
        Ok(())
    }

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
