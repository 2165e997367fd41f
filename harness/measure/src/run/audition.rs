//! Timing schedules that a tuner proposes, each on fresh inputs and with its answer checked. None of
//! this enters a record.

use std::time::Duration;

use overtake_array::{Point, Schedule, SplitMix64, Workload};

use super::block::{self, Counts, FIRST_TIMED};
use crate::check::{Witness, check_block};
use crate::fresh::{Feed, Source};
use crate::rig::Staged;
use crate::worker::Crew;
use crate::worker::protocol::Series;
use crate::{Gap, GapKind, Nanos, Rig};

const MOST_CALLS: usize = 32;
const TRIAL_TIME: Nanos = Nanos(20_000_000);
const EXERCISE: Duration = Duration::from_millis(8);

/// One point, set up for any number of trials.
pub struct Audition<'a, 'w> {
    rig: &'a mut Rig<'w>,
    crew: &'a mut Crew,
    staged: Staged,
    slots: usize,
    random: SplitMix64,
    /// The first sound answer, where the reference can afford only some of its rows.
    witness: Option<Witness>,
}

impl<'a, 'w> Audition<'a, 'w> {
    pub fn new(
        (rig, crew): (&'a mut Rig<'w>, &'a mut Crew),
        workload: &dyn Workload,
        point: &Point,
        seed: u64,
    ) -> Result<Self, Gap> {
        rig.admit(crew, &workload.program(point)?, Counts::fewest(false).total())?;
        let staged = rig.stage(point)?;
        let feed = Feed::new(Source::Drawn { workload, seed }, point, &staged.program.fresh(), 0);
        let slots = block::fill_for_trials(rig, &staged, feed, MOST_CALLS)?;
        Ok(Self { rig, crew, staged, slots, random: SplitMix64::new(seed), witness: None })
    }

    /// A call's median time. A wrong answer gets none, nor does a call that outlasts `patience`.
    pub fn time(&mut self, schedule: &Schedule, patience: Duration) -> Result<Nanos, Gap> {
        let Self { rig, crew, staged, slots, random, witness } = self;
        let too_slow = || GapKind::OverBudget.because("one call takes too long; raise --budget");
        let (setup, _) =
            block::begin(crew, staged, schedule, Some(patience))?.ok_or_else(too_slow)?;
        let expected = Duration::from(setup.first_call_ns);
        let least = if setup.first_call_ns < TRIAL_TIME { 3 } else { 2 };
        let series = Series {
            first: FIRST_TIMED,
            least,
            most: *slots - 1,
            limit_ns: TRIAL_TIME,
            profiled: false,
        };
        let [calls] = crew.block(&staged.slots, EXERCISE, [series], expected.saturating_mul(3))?;
        crew.close()?;

        let (checker, timed) = (rig.checker(staged), FIRST_TIMED..FIRST_TIMED + calls.len());
        let answer = [rig.batch(staged, FIRST_TIMED)];
        match witness {
            Some(witness) => {
                let [theirs, ours] = witness.confront(&checker, &answer);
                ours.or(theirs).map_or(Ok(()), Err)?;
            }
            None => {
                let (batch, ran) = (|nth| rig.batch(staged, nth), 0..timed.end);
                if check_block(&checker, batch, &[ran], timed, random)?.sampled > 0 {
                    *witness = Some(Witness::new(crew.name(), &answer));
                }
            }
        }
        Ok(block::trial_time(&calls).unwrap_or(setup.first_call_ns))
    }
}
