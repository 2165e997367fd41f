//! One block: a new session, its first call, a warm-up, then timed and profiled calls, all checked.

use std::ops::Range;
use std::time::Duration;

use overtake_array::{Point, Schedule, SplitMix64};

use super::{Entrant, Run};
use crate::analysis::median;
use crate::check::check_block;
use crate::fresh::Feed;
use crate::record::{Block, Setup};
use crate::rig::{Rig, Staged, single};
use crate::worker::Crew;
use crate::worker::protocol::{Call, Opened, Series};
use crate::{Gap, GapKind, Nanos, timer};

/// Filling and checking slots is most of a run's time, so a block's take only `USUAL_BYTES`. To
/// reach `AMPLE_SLOTS` they may take `MOST_BYTES`, and only the fewest calls may take more.
const USUAL_BYTES: usize = 40 << 20;
const MOST_BYTES: usize = 192 << 20;
const AMPLE_SLOTS: usize = 10;

/// Other work before each block, and before a worker's first on a device, which may have idled.
const EXERCISE: Duration = Duration::from_millis(8);
const WAKING: Duration = Duration::from_millis(150);

/// On top of a budget's patience with a first call: for the copies, and for a driver that compiles.
const GRACE: Duration = Duration::from_millis(250);
const COMPILING_GRACE: Duration = Duration::from_secs(20);

/// The slot of the first timed call. Every engine gets the same batch there.
pub(super) const FIRST_TIMED: usize = 1;

/// The calls of a block, after the session's first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Counts {
    timed: usize,
    profiled: usize,
    warm: usize,
}

impl Counts {
    pub const MOST_TIMED: usize = 48;
    const FEWEST_TIMED: usize = 3;

    pub fn fewest(profiled: bool) -> Self {
        Self { timed: Self::FEWEST_TIMED, profiled: if profiled { 2 } else { 0 }, warm: 0 }
    }

    /// As many calls of `estimate` each as fit in `limit`.
    fn wanted(estimate: Duration, limit: Duration, profiled: bool) -> Self {
        let fit = limit.div_duration_f64(estimate) as usize;
        let (fewest, timed) =
            (Self::fewest(profiled), fit.clamp(Self::FEWEST_TIMED, Self::MOST_TIMED));
        let profiled = if profiled { fewest.profiled.max(timed / 6) } else { 0 };
        Self { timed, profiled, warm: fit.min(timed).div_ceil(4) }
    }

    pub fn total(self) -> usize {
        1 + self.timed + self.profiled + self.warm
    }

    /// Keeps the proportions, and the fewest timed calls before all else.
    pub fn shrunk_to(mut self, slots: usize) -> Result<Self, Gap> {
        while self.total() > slots {
            let spare = self.timed - Self::FEWEST_TIMED;
            if spare > 0 && spare >= self.warm.max(self.profiled) {
                self.timed -= 1;
            } else if self.warm > 0 && self.warm >= self.profiled {
                self.warm -= 1;
            } else if self.profiled > 0 {
                self.profiled -= 1;
            } else {
                let needed = self.total();
                return Err(GapKind::FewInputs.because(format!(
                    "the workload has only {slots} of the {needed} distinct batches that a session needs"
                )));
            }
        }
        Ok(self)
    }
}

fn slots_allowed(staged: &Staged) -> usize {
    let stride = staged.slots.stride;
    (USUAL_BYTES / stride).max(AMPLE_SLOTS.min(MOST_BYTES / stride))
}

/// Fills slots for as long as the feed has fresh batches, and returns the end of those filled.
pub(super) fn fill(
    rig: &mut Rig<'_>,
    staged: &Staged,
    feed: &mut Feed<'_>,
    slots: Range<usize>,
) -> Result<usize, Gap> {
    for nth in staged.batches(slots.clone()) {
        let Some(batch) = feed.next() else { return Ok(nth / staged.burst) };
        rig.fill(staged, nth, batch)?;
    }
    Ok(slots.end)
}

/// Fills up to `most` slots for trials of schedules, and returns how many. Each trial has a session
/// of its own, so the same batches are fresh to all.
pub(super) fn fill_for_trials(
    rig: &mut Rig<'_>,
    staged: &Staged,
    mut feed: Feed<'_>,
    most: usize,
) -> Result<usize, Gap> {
    let fewest = Counts::fewest(false);
    let slots = fill(rig, staged, &mut feed, 0..slots_allowed(staged).clamp(fewest.total(), most))?;
    fewest.shrunk_to(slots).map(|_| slots)
}

/// The median of a trial's calls, whose first third is warm-up.
pub(super) fn trial_time(calls: &[Call]) -> Option<Nanos> {
    median(calls[calls.len() / 3..].iter().map(|call| call.ns.as_f64())).map(Nanos::rounded)
}

/// Opens a session and makes its first call, on slot 0. `None` if that outlasts `patience`.
pub(super) fn begin(
    crew: &mut Crew,
    staged: &Staged,
    schedule: &Schedule,
    patience: Option<Duration>,
) -> Result<Option<(Setup, Opened)>, Gap> {
    let opened = staged.open(crew, schedule)?;
    let (slots, series) = (&staged.slots, [single(0)]);
    let grace = if opened.compile_ns.0 > 0 { COMPILING_GRACE } else { GRACE };
    let calls = match patience {
        Some(patience) => crew.block_within(slots, Duration::ZERO, series, patience + grace)?,
        None => Some(crew.block(slots, Duration::ZERO, series, Duration::ZERO)?),
    };
    Ok(calls.map(|[calls]| {
        let setup = Setup {
            context_ns: crew.startup(),
            compile_ns: opened.compile_ns,
            bind_ns: opened.open_ns - (opened.compile_ns - opened.compile_reused_ns),
            first_call_ns: calls[0].ns,
        };
        (setup, opened)
    }))
}

impl Run<'_> {
    /// Leaves the block's arrays in the rig. `waking` says that it is the worker's first.
    pub(super) fn block(
        &mut self,
        Entrant { crew, cells, purse, timer_scale }: &mut Entrant,
        point: &Point,
        (round, pass): (u32, u32),
        waking: bool,
    ) -> Result<(Block, Staged), Gap> {
        let (fit, limit) = (&cells[point], purse.block_limit);
        let staged = self.rig.stage(point)?;
        let room = slots_allowed(&staged).max(Counts::fewest(timer_scale.is_some()).total());
        let wanted = Counts::wanted(fit.estimate, limit, timer_scale.is_some()).shrunk_to(room)?;
        let draw = u64::from(pass) << 32 | u64::from(round);
        let mut feed = Feed::new(self.source, point, &staged.program.fresh(), draw);
        let counts =
            wanted.shrunk_to(fill(&mut self.rig, &staged, &mut feed, 0..wanted.total())?)?;

        let series = |first, least: usize, most, limit: Duration, profiled| Series {
            first,
            least: least.min(most),
            most,
            limit_ns: limit.into(),
            profiled,
        };
        let timed = series(FIRST_TIMED, Counts::FEWEST_TIMED, counts.timed, limit, false);
        let profiled = series(timed.first + timed.most, 2, counts.profiled, limit / 2, true);
        let warm = series(profiled.first + profiled.most, 1, counts.warm, limit / 2, false);
        let exercise = if waking && crew.identity().device.is_some() { WAKING } else { EXERCISE };
        let expected = fit.estimate.saturating_mul(counts.total() as u32);

        let (setup, _) =
            begin(crew, &staged, &fit.schedule, None)?.ok_or_else(|| purse.overrun())?;
        let [warm_calls, timed_calls, profiled_calls] =
            crew.block(&staged.slots, exercise, [warm, timed, profiled], expected)?;
        crew.close()?;

        let ran = |series: Series, calls: &[Call]| {
            staged.batches(series.first..series.first + calls.len())
        };
        let timed = ran(timed, &timed_calls);
        let all = [
            staged.batches(0..1),
            ran(warm, &warm_calls),
            timed.clone(),
            ran(profiled, &profiled_calls),
        ];
        let path = [self.journal.record.entries.len() as u64];
        let mut random = SplitMix64::derived(self.job.seed, &path);
        let batch = |nth| self.rig.batch(&staged, nth);
        let checked = check_block(&self.rig.checker(&staged), batch, &all, timed, &mut random)?;

        let cost = staged.program.cost();
        let linked = crew.identity().device.as_ref().is_some_and(|device| !device.unified_memory);
        let moves = [cost.fresh_bytes, cost.output_bytes].map(|bytes| linked && bytes > 0);
        let split = |call: &Call| timer::reconcile(call.ns, call.ticks?, (*timer_scale)?, moves);
        let block = Block {
            engine: crew.name().to_owned(),
            point: point.clone(),
            round,
            setup,
            calls_ns: timed_calls.iter().map(|call| call.ns).collect::<Vec<Nanos>>(),
            profiled: profiled_calls.iter().filter_map(split).collect(),
            checked,
        };
        Ok((block, staged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_three_timed_calls_before_all_else() {
        let full = Counts::wanted(Duration::from_micros(5), Duration::from_millis(20), true);
        assert_eq!(full, Counts { timed: 48, profiled: 8, warm: 12 });
        assert_eq!(full.shrunk_to(10), Ok(Counts { timed: 5, profiled: 2, warm: 2 }));
        assert_eq!(full.shrunk_to(5), Ok(Counts { timed: 3, profiled: 1, warm: 0 }));
        assert!(full.shrunk_to(3).is_err());
        let slow = Counts::wanted(Duration::from_secs(1), Duration::from_millis(20), false);
        assert_eq!(slow, Counts::fewest(false));
    }
}
