//! One block: a new session, its first call, a warm-up, the timed calls, and those that show phases.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use overtake_array::{DeviceKind, Point, Program, Schedule};

use super::{EngineRun, Piloted};
use crate::analysis::median;
use crate::check::{Checked, affordable_calls};
use crate::record::{Block, Setup};
use crate::shared::{Staged, slot_bytes};
use crate::worker::WorkerHandle;
use crate::{MissingCell, MissingKind, Nanos, timer};
use overtake_worker::protocol::{Call, Opened, Series};

/// Drawing, copying and checking slots is much of a run's time, so a block's take only `USUAL_BYTES`.
/// To reach `AMPLE_SLOTS` they may take `MOST_BYTES`, and only the fewest calls may take more.
const USUAL_BYTES: usize = 8 << 20;
const MOST_BYTES: usize = 96 << 20;
const AMPLE_SLOTS: usize = 8;

/// Other work before each block, and before a worker's first on a card, which may have idled.
pub(super) const EXERCISE: Duration = Duration::from_millis(4);
const WAKING: Duration = Duration::from_millis(150);

/// On top of a budget's patience with a first call: for the copies, and for a driver that compiles.
const GRACE: Duration = Duration::from_millis(250);
const COMPILING_GRACE: Duration = Duration::from_secs(20);

/// The slot of the first timed call. Every engine gets the same batch there.
pub(super) const FIRST_TIMED: usize = 1;

/// The calls of a block, after the session's first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Counts {
    warm: usize,
    pub timed: usize,
    /// Timed phase by phase, by the host's clock and by the device's timer.
    split: usize,
    profiled: usize,
}

impl Counts {
    pub const MOST_TIMED: usize = 48;
    pub const FEWEST_TIMED: usize = 3;

    /// For an engine with no device.
    pub const FEWEST: Self = Self { warm: 0, timed: Self::FEWEST_TIMED, split: 0, profiled: 0 };

    /// The session's first call, and no other.
    pub const FIRST_ALONE: Self = Self { timed: 0, ..Self::FEWEST };

    /// As many calls of `call` each as fit in `limit`, of the kinds that `self` has.
    fn grown(self, call: Duration, limit: Duration) -> Self {
        let fit = limit.div_duration_f64(call) as usize;
        let timed = fit.clamp(Self::FEWEST_TIMED, Self::MOST_TIMED);
        let share =
            |fewest: usize, part: usize| if fewest > 0 { fewest.max(timed / part) } else { 0 };
        Self {
            warm: fit.min(timed).div_ceil(4),
            timed,
            split: share(self.split, 6),
            profiled: share(self.profiled, if self.split > 0 { 12 } else { 6 }),
        }
    }

    pub fn total(self) -> usize {
        1 + self.warm + self.timed + self.split + self.profiled
    }

    /// Takes calls from whichever kind has the most to spare. The fewest timed calls stay before all else.
    pub fn shrunk_to(mut self, slots: usize) -> Result<Self, MissingCell> {
        while self.total() > slots {
            let spare_timed = self.timed.saturating_sub(Self::FEWEST_TIMED);
            let kinds = [
                (self.split, &mut self.split),
                (self.profiled, &mut self.profiled),
                (self.warm, &mut self.warm),
                (spare_timed, &mut self.timed),
            ];
            let Some((1.., count)) = kinds.into_iter().max_by_key(|(spare, _)| *spare) else {
                let needed = self.total();
                return Err(MissingKind::FewInputs.because(format!(
                    "the workload has only {slots} of the {needed} distinct batches that a session needs"
                )));
            };
            *count -= 1;
        }
        Ok(self)
    }
}

fn slots_allowed(slot_bytes: usize) -> usize {
    (USUAL_BYTES / slot_bytes).max(AMPLE_SLOTS.min(MOST_BYTES / slot_bytes))
}

/// The slots for trials of schedules. Each trial has a session of its own, so the same batches are
/// fresh to all.
pub(super) fn slots_for_trials(slot_bytes: usize, most: usize) -> usize {
    slots_allowed(slot_bytes).clamp(Counts::FEWEST.total(), most)
}

/// The median of a trial's calls, whose first third is warm-up.
pub(super) fn trial_time(calls: &[Call]) -> Option<Nanos> {
    median(calls[calls.len() / 3..].iter().map(|call| call.ns.as_f64())).map(Nanos::rounded)
}

/// Opens a session and makes its first call, on slot 0. `None` if that outlasts `patience`.
pub(super) fn begin(
    worker: &mut WorkerHandle,
    staged: &Staged,
    schedule: &Schedule,
    patience: Option<Duration>,
) -> Result<Option<(Setup, Opened)>, MissingCell> {
    let opened = staged.open(worker, schedule)?;
    let slots = &staged.slots;
    let series = [staged.series(0, 1..=1, Duration::ZERO)];
    let grace = if opened.compile_ns.0 > 0 { COMPILING_GRACE } else { GRACE };
    let calls = match patience {
        Some(patience) => worker.block_within(slots, Duration::ZERO, series, patience + grace)?,
        None => Some(worker.block(slots, Duration::ZERO, series, Duration::ZERO)?),
    };
    Ok(calls.map(|[calls]| (setup(worker, &opened, &calls[0]), opened)))
}

pub(super) fn setup(worker: &WorkerHandle, opened: &Opened, first: &Call) -> Setup {
    Setup {
        context_ns: worker.startup(),
        compile_ns: opened.compile_ns,
        bind_ns: opened.open_ns - (opened.compile_ns - opened.compile_reused_ns),
        first_call_ns: first.ns,
    }
}

/// A block whose answers lie in the shared slots. It enters no record until they are checked.
pub(super) struct Unchecked {
    pub block: Block,
    pub staged: Arc<Staged>,
    /// The batches of each series, in the order that they ran; and those of the timed one.
    pub ran: Vec<Range<usize>>,
    pub timed: Range<usize>,
}

impl EngineRun {
    pub(super) fn fewest_calls(&self) -> Counts {
        if self.has_process_calls {
            return Counts::FIRST_ALONE;
        }
        let split = usize::from(self.worker.identity().splits_calls);
        let profiled = if self.timer_scale.is_some() { 2 - split } else { 0 };
        Counts { split, profiled, ..Counts::FEWEST }
    }

    /// The calls of a block, where each takes this long.
    pub(super) fn counts(&self, call: Duration, point: &Point, program: &Program) -> Counts {
        let fewest = self.fewest_calls();
        if self.is_reference || self.has_process_calls {
            return fewest;
        }
        let room = slots_allowed(slot_bytes(point, program)).max(fewest.total());
        let counts = fewest.grown(call, self.budget.block_limit).shrunk_to(room).unwrap_or(fewest);
        let checkable = affordable_calls(point, program);
        Counts { timed: counts.timed.min(checkable).max(Counts::FEWEST_TIMED), ..counts }
    }

    /// The other work before a worker's first block, if it has a card to wake.
    pub(super) fn waking(&self) -> Duration {
        let device = self.worker.identity().device.as_ref();
        let is_on_card = device.is_some_and(|device| device.kind != DeviceKind::Cpu);
        if is_on_card { WAKING } else { Duration::ZERO }
    }

    /// `waking` says that it is the worker's first.
    pub(super) fn block(
        &mut self,
        staged: Arc<Staged>,
        counts: Counts,
        round: u32,
        waking: bool,
        is_audited: bool,
    ) -> Result<Unchecked, MissingCell> {
        if self.has_process_calls {
            return self.process_call(staged, round);
        }
        let point = &staged.point;
        let Piloted { schedule, call, .. } = &self.cells[point];
        let limit = self.budget.block_limit;
        let mut next = FIRST_TIMED;
        let mut series = |least: usize, most: usize, limit: Duration| {
            next += most;
            staged.series(next - most, least..=most, limit)
        };
        let timed = series(Counts::FEWEST_TIMED, counts.timed, limit);
        let split = Series { split: true, ..series(2, counts.split, limit / 2) };
        let profiled = Series { profiled: true, ..series(2, counts.profiled, limit / 2) };
        let warm = series(1, counts.warm, limit / 2);
        let exercise = match waking {
            _ if self.is_reference => Duration::ZERO,
            true => self.waking().max(EXERCISE),
            false => EXERCISE,
        };
        let expected = call.saturating_mul(counts.total() as u32);

        let begun = begin(&mut self.worker, &staged, schedule, None)?;
        let (setup, _) = begun.ok_or_else(|| self.budget.overrun())?;
        let asked = [warm, timed, split, profiled];
        let calls = self.worker.block(&staged.slots, exercise, asked, expected)?;
        if is_audited {
            self.audit(point, &staged)?;
        }
        self.worker.close()?;

        let ran =
            asked.iter().zip(&calls).map(|(series, calls)| staged.batches_of(series, calls.len()));
        let ran = [staged.batches(0..1)].into_iter().chain(ran).collect();
        let [_, timed_calls, split_calls, profiled_calls] = calls;
        let cost = staged.program.cost();
        let device = self.worker.identity().device.as_ref();
        let linked = device.is_some_and(|device| !device.unified_memory);
        let moves = [cost.fresh_bytes, cost.output_bytes].map(|bytes| linked && bytes > 0);
        let phases = |call: &Call| timer::reconcile(call.ns, call.ticks?, self.timer_scale?, moves);
        let block = Block {
            engine: self.name().to_owned(),
            point: point.clone(),
            round,
            setup,
            calls_ns: timed_calls.iter().map(|call| call.ns).collect(),
            split: split_calls.iter().filter_map(|call| call.split).collect(),
            profiled: profiled_calls.iter().filter_map(phases).collect(),
            checked: Checked::default(),
        };
        Ok(Unchecked { block, ran, timed: staged.batches_of(&timed, timed_calls.len()), staged })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_three_timed_calls_before_all_else() {
        let fewest = Counts { split: 1, profiled: 1, ..Counts::FEWEST };
        let full = fewest.grown(Duration::from_micros(5), Duration::from_millis(10));
        assert_eq!(full, Counts { warm: 12, timed: 48, split: 8, profiled: 4 });
        assert_eq!(full.shrunk_to(8), Ok(Counts { warm: 1, timed: 4, split: 1, profiled: 1 }));
        assert_eq!(full.shrunk_to(6), Ok(fewest));
        assert_eq!(full.shrunk_to(4), Ok(Counts::FEWEST));
        assert!(full.shrunk_to(3).is_err());
        let slow = Counts::FEWEST.grown(Duration::from_secs(1), Duration::from_millis(10));
        assert_eq!(slow, Counts::FEWEST);
    }
}
