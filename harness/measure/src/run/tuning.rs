//! Timing schedules that a tuner proposes, each on fresh inputs and with its answer checked. None of
//! this enters a record.

use std::time::Duration;

use overtake_array::{Point, Schedule, Workload};

use super::block::{self, Counts, FIRST_TIMED};
use crate::check::affordable_calls;
use crate::fresh::{Feed, Source};
use crate::shared::{Staged, slot_bytes};
use crate::worker::WorkerHandle;
use crate::{MissingCell, MissingKind, Nanos, Offer, SharedArrays};

const MOST_CALLS: usize = 32;
const TRIAL_TIME: Duration = Duration::from_millis(20);
const EXERCISE: Duration = Duration::from_millis(8);

/// One point, set up for any number of trials.
pub struct TuningTrial<'a, 'w> {
    shared: &'a mut SharedArrays<'w>,
    worker: &'a mut WorkerHandle,
    staged: Staged,
    pub offer: Offer,
}

impl<'a, 'w> TuningTrial<'a, 'w> {
    pub fn new(
        shared: &'a mut SharedArrays<'w>,
        worker: &'a mut WorkerHandle,
        workload: &dyn Workload,
        point: &Point,
        seed: u64,
    ) -> Result<Self, MissingCell> {
        let program = workload.program(point)?;
        let offer = shared.admit(worker, &program, Counts::FEWEST.total())?;
        let most = affordable_calls(point, &program).clamp(Counts::FEWEST.total(), MOST_CALLS);
        let slots = block::slots_for_trials(slot_bytes(point, &program), most);
        let source = Source::Drawn { workload, seed };
        shared.clear_slots();
        let staged = shared.draw(point, slots, |ports| Feed::new(source, point, ports, 0))?;
        Counts::FEWEST.shrunk_to(staged.filled)?;
        Ok(Self { shared, worker, staged, offer })
    }

    /// A call's median time. A wrong answer gets none, nor does a call that outlasts `patience`.
    pub fn time(&mut self, schedule: &Schedule, patience: Duration) -> Result<Nanos, MissingCell> {
        let Self { shared, worker, staged, .. } = self;
        shared.poison(staged, staged.filled);
        let too_slow =
            || MissingKind::OverBudget.because("one call takes too long; raise --budget");
        let (setup, _) =
            block::begin(worker, staged, schedule, Some(patience))?.ok_or_else(too_slow)?;
        let expected = Duration::from(setup.first_call_ns);
        let least = if expected < TRIAL_TIME { 3 } else { 2 };
        let series = staged.series(FIRST_TIMED, least..=staged.filled - 1, TRIAL_TIME);
        let [calls] =
            worker.block(&staged.slots, EXERCISE, [series], expected.saturating_mul(3))?;
        worker.close()?;

        let timed = FIRST_TIMED..FIRST_TIMED + calls.len();
        let ran = [0..FIRST_TIMED, timed.clone()];
        shared.check_calls(worker, staged, schedule, &ran, timed)?;
        Ok(block::trial_time(&calls).unwrap_or(setup.first_call_ns))
    }
}
