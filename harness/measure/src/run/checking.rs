//! Checking a worker's blocks. That waits until it has timed them all, and then uses every core.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use overtake_array::{Point, SplitMix64};
use rayon::prelude::*;

use super::batches::Draw;
use super::block::{FIRST_TIMED, Unchecked};
use crate::Gap;
use crate::check::{CrossCheck, STEPS, check_block};
use crate::record::Block;
use crate::shared::{Contents, Staged};

/// The most memory that a round keeps in engines' answers, for the others to match.
const CROSS_CHECK_BYTES: u64 = 128 << 20;

/// The round's first whole answer to each set of batches that the reference only sampled.
#[derive(Default)]
pub(super) struct CrossChecks {
    by_batches: BTreeMap<(Point, Draw), CrossCheck>,
    bytes: u64,
}

pub(super) struct Outcome {
    pub point: Point,
    /// Absent if its own answers were wrong.
    pub block: Option<Block>,
    /// By engine. A cross-check may find an earlier one wrong.
    pub faults: Vec<(String, Gap)>,
    pub took: Duration,
    /// The answer that the round's later engines should match, where that has changed, and its bytes.
    whole_answer: Option<(CrossCheck, u64)>,
}

/// The sample of calls and rows follows from the seed, the round and the point, and so is the same
/// for each of the round's engines.
pub(super) fn check(
    blocks: Vec<(Draw, Unchecked)>,
    contents: Contents<'_>,
    seed: u64,
    cross_checks: &mut CrossChecks,
) -> Vec<Outcome> {
    let CrossChecks { by_batches, bytes: kept_bytes } = cross_checks;
    let one = |(draw, block): (Draw, Unchecked)| {
        let key = (block.block.point.clone(), draw);
        let outcome = check_one(block, contents, seed, by_batches.get(&key));
        (key, outcome)
    };
    let checked: Vec<_> = blocks.into_par_iter().with_max_len(1).map(one).collect();
    let mut outcomes = Vec::new();
    for (key, mut outcome) in checked {
        let is_wrong =
            |kept: &CrossCheck| outcome.faults.iter().any(|(name, _)| *name == kept.engine);
        let was_wrong = by_batches.get(&key).is_some_and(is_wrong);
        if was_wrong {
            by_batches.remove(&key);
        }
        if let Some((answer, bytes)) = outcome.whole_answer.take()
            && (was_wrong || *kept_bytes + bytes <= CROSS_CHECK_BYTES)
        {
            *kept_bytes += if was_wrong { 0 } else { bytes };
            by_batches.insert(key, answer);
        }
        outcomes.push(outcome);
    }
    outcomes
}

fn check_one(
    Unchecked { mut block, staged, ran, timed }: Unchecked,
    contents: Contents<'_>,
    seed: u64,
    earlier: Option<&CrossCheck>,
) -> Outcome {
    let start = Instant::now();
    let path: Vec<u64> =
        block.point.iter().map(|(_, n)| n).chain([block.round.into(), 1]).collect();
    let seed = SplitMix64::derived(seed, &path).next_u64();
    let checker = contents.checker(&staged);
    let batch = |nth| contents.batch(&staged, nth);
    let mut faults = Vec::new();
    let mut whole_answer = None;
    let own_fault = match check_block(&checker, batch, &ran, timed, seed) {
        Err(gap) => Some(gap),
        Ok(checked) if checked.sampled == 0 && staged.program.updates().is_empty() => {
            block.checked = checked;
            None
        }
        Ok(checked) => {
            block.checked = checked;
            let calls: Vec<_> = cross_checked(&staged).map(batch).collect();
            let [theirs, ours] =
                earlier.map_or([None, None], |kept| kept.compare(&checker, &calls));
            if ours.is_none() && (earlier.is_none() || theirs.is_some()) {
                let bytes = staged.program.cost().output_bytes;
                whole_answer = Some((CrossCheck::new(&block.engine, &calls), bytes));
            }
            faults.extend(earlier.map(|kept| kept.engine.clone()).zip(theirs));
            ours
        }
    };
    let is_sound = own_fault.is_none();
    faults.extend(own_fault.map(|gap| (block.engine.clone(), gap)));
    let point = block.point.clone();
    Outcome { point, block: is_sound.then_some(block), faults, took: start.elapsed(), whole_answer }
}

/// The batches that engines compare in full: the first timed one, or with state, the first few.
fn cross_checked(staged: &Staged) -> impl Iterator<Item = usize> {
    let steps = if staged.program.updates().is_empty() { 1 } else { STEPS };
    (0..steps).map(|step| (FIRST_TIMED + step) * staged.burst)
}
