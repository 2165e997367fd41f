//! Which of a block's calls go to the reference, and what that costs.

use std::ops::Range;
use std::time::Duration;

use overtake_array::Cost;

use super::{Checked, Checker, Slot};
use crate::{MissingCell, MissingKind};

/// What one thread of the reference does in a second, with its bounds.
const OPERATIONS_RATE: f64 = 8e9;
const BYTES_RATE: f64 = 3e8;

/// A block has no more timed calls than can be checked in this time, beyond its fewest.
const TIMED_CHECK: Duration = Duration::from_millis(40);

/// A series that is not timed is checked too if that takes no longer than this.
const UNTIMED_CHECK: Duration = Duration::from_millis(1);

/// Roughly what checking so many calls takes.
pub(crate) fn check_time(cost: &Cost, calls: usize) -> Duration {
    let bytes = (cost.fresh_bytes + cost.output_bytes + cost.resident_bytes) as f64;
    let each = cost.operations as f64 / OPERATIONS_RATE + bytes / BYTES_RATE;
    Duration::from_secs_f64(each * calls as f64 / rayon::current_num_threads() as f64)
}

/// How many timed calls a block can afford to check.
pub(crate) fn affordable_calls(cost: &Cost) -> usize {
    TIMED_CHECK.div_duration_f64(check_time(cost, 1)) as usize
}

/// Judges every timed call. Other calls are scanned, and judged if that is cheap or they hold a
/// number that is not finite. `ran` holds the batches of each series, and `timed` is one of them.
pub(crate) fn check_block<'a>(
    checker: &Checker<'_>,
    slot: impl Fn(usize) -> Slot<'a>,
    ran: &[Range<usize>],
    timed: &Range<usize>,
) -> Result<Checked, MissingCell> {
    let calls = |series: &Range<usize>| series.clone().map(&slot).collect::<Vec<_>>();
    let mut checked = checker.judge(&calls(timed))?;
    let cost = checker.program.cost();
    for calls in ran.iter().filter(|series| *series != timed).map(calls) {
        let mut is_finite = true;
        for (_, outputs) in &calls {
            is_finite &= checker.require_written(outputs)?;
        }
        if !is_finite || check_time(&cost, calls.len()) <= UNTIMED_CHECK {
            match checker.judge(&calls) {
                Ok(more) => checked += more,
                // A call or two may be too few to show an output's size, and no time rests on them.
                Err(missing) if missing.kind == MissingKind::Unverifiable => {}
                Err(missing) => return Err(missing),
            }
        }
    }
    Ok(checked)
}
