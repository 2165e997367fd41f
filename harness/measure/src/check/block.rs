//! Which of a block's calls go to the reference.

use std::ops::Range;
use std::time::Duration;

use overtake_array::Point;

use super::{Checked, Checker, Slot, check_time};
use crate::{MissingCell, MissingKind};

/// A series that is not timed is checked too if that takes no longer than this.
const UNTIMED_CHECK: Duration = Duration::from_millis(1);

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
    let each = check_time(&Point::default(), checker.program);
    for calls in ran.iter().filter(|series| *series != timed).map(calls) {
        let mut is_finite = true;
        for (_, outputs) in &calls {
            is_finite &= checker.require_written(outputs)?;
        }
        if !is_finite || each * calls.len() as u32 <= UNTIMED_CHECK {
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
