//! Which of a block's calls, and which of their rows, go to the reference.

use std::collections::BTreeSet;
use std::ops::Range;

use overtake_array::SplitMix64;

use super::compare::place;
use super::scan::{Scan, scan};
use super::{BLOCK_OPERATIONS, Checked, Checker, ROW_OPERATIONS, Slot};
use crate::{Gap, GapKind};

const MOST_CALLS: usize = 8;

/// Scans every call that ran, and judges a seeded sample of the timed ones and any that look
/// wrong. `ran` holds the slots of each series, in the order that they ran. Under one `seed`,
/// blocks that timed the same slots get the same sample.
pub(crate) fn check_block<'a>(
    checker: &Checker<'_>,
    slot: impl Fn(usize) -> Slot<'a>,
    ran: &[Range<usize>],
    timed: Range<usize>,
    seed: u64,
) -> Result<Checked, Gap> {
    // State is reset before each series, so only a series' first step can be reproduced.
    let stateless = checker.program.updates().is_empty();
    let rows = checker.row_wise.as_ref().map_or(1, |rows| rows.batch() as u64);
    let affordable =
        BLOCK_OPERATIONS / checker.program.cost().operations.max(rows * ROW_OPERATIONS);
    let mut picks: Vec<usize> = timed.take(if stateless { usize::MAX } else { 1 }).collect();
    let random = |index: usize| SplitMix64::derived(seed, &[index as u64]);
    picks.sort_by_cached_key(|&index| random(index).next_u64());
    picks.truncate((affordable as usize).clamp(1, MOST_CALLS));

    let mut previous = Vec::new();
    let mut repeats = 0;
    for index in ran.iter().cloned().flatten() {
        let outputs = slot(index).1;
        match scan(&checker.outputs, &outputs) {
            Some(Scan::Poison { output, element }) => {
                return Err(checker.unwritten(output, element));
            }
            Some(Scan::NotFinite { .. }) if stateless => picks.push(index),
            Some(Scan::NotFinite { output, element }) => {
                let place = place(&checker.outputs[output], element);
                return Err(GapKind::WrongAnswer.because(format!("{place} is not finite")));
            }
            // A new input can have the old answer, but a stale engine always gives it.
            None if stateless && outputs == previous && repeats < MOST_CALLS => {
                repeats += 1;
                picks.push(index);
            }
            None => {}
        }
        previous = outputs;
    }

    let mut checked = Checked::default();
    for index in BTreeSet::from_iter(picks) {
        let (inputs, outputs) = slot(index);
        let rows = checker.sample(&outputs, &mut random(index));
        checked += checker.judge(&inputs, &outputs, rows.as_deref())?;
    }
    Ok(checked)
}
