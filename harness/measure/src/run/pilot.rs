//! The pilot pass: each point is tried once before the rounds. It sweeps the schedules, shows what
//! the budget affords, and fills the driver's cache. None of its calls counts towards a figure.

use std::cmp::Reverse;
use std::time::Duration;

use overtake_array::{Point, Schedule};

use super::block::{self, Counts};
use super::{Entrant, Fit, Purse, Run};
use crate::analysis::median;
use crate::check::Checker;
use crate::fresh::Feed;
use crate::record::{Entry, Setup, Trial};
use crate::rig::Staged;
use crate::worker::Crew;
use crate::worker::protocol::{Opened, Series};
use crate::{Gap, GapKind, Nanos, Refusal, stream};

const MOST_CALLS: usize = 24;
const TRIAL_TIME: Nanos = Nanos(8_000_000);
const EXERCISE: Duration = Duration::from_millis(4);

/// The best few schedules are timed again, since the fastest of many is partly the luckiest.
const FINALISTS: usize = 3;

/// A first call this long is taken as it is: warming up would not change what follows from it.
const LONG_CALL: Nanos = Nanos(50_000_000);

/// Calls this long are tried from the most threads down, until a count is `PRUNED_RATIO` slower
/// than a higher one.
const PRUNED_CALL: Nanos = Nanos(5_000_000);
const PRUNED_RATIO: f64 = 1.4;

/// A round's number that no real round has.
const PILOT_ROUND: u64 = u64::MAX;

impl Run<'_> {
    /// Where the `leader` was offered the same schedules, the entrant takes its choice and its
    /// counts of calls. Two sweeps can pick different winners by luck, and every round would show it.
    pub(super) fn pilot(
        &mut self,
        entrant: &mut Entrant,
        points: &[Point],
        leader: Option<&Entrant>,
    ) -> Result<(), Refusal> {
        let engine = entrant.crew.name().to_owned();
        for point in points {
            self.observer.step(&format!("{engine}, {point}"));
            match self.sweep_schedules(entrant, point, leader.and_then(|l| l.cells.get(point))) {
                Ok((fit, Opened { stages, device_bytes, .. }, tried)) => {
                    let (engine, chosen) = (engine.clone(), fit.schedule.clone());
                    entrant.cells.insert(point.clone(), fit);
                    let point = point.clone();
                    self.journal.add(Entry::Schedule {
                        engine,
                        point,
                        chosen,
                        stages,
                        tried,
                        device_bytes,
                    })?;
                }
                Err(gap) => self.add_gap(&engine, point, gap)?,
            }
        }
        Ok(())
    }

    fn sweep_schedules(
        &mut self,
        Entrant { crew, purse, timer_scale, .. }: &mut Entrant,
        point: &Point,
        lead: Option<&Fit>,
    ) -> Result<(Fit, Opened, Vec<Trial>), Gap> {
        let program = self.job.workload.program(point)?;
        let (cost, calls) =
            (stream::cost(point, program.cost()), Counts::fewest(timer_scale.is_some()).total());
        let mut schedules = self.rig.admit_burst(crew, &program, calls, stream::burst(point))?;
        let (offered, lead) = (schedules.clone(), lead.filter(|lead| lead.offered == schedules));
        if let Some(lead) = lead {
            schedules = vec![lead.schedule.clone()];
        }
        let patience = purse.allow_trial(point, &cost)?;
        let staged = self.rig.stage(point)?;
        let feed = Feed::new(self.source, point, &program.fresh(), PILOT_ROUND);
        let slots = block::fill_for_trials(&mut self.rig, &staged, feed, MOST_CALLS)?;

        // The most threads first: the budget is judged by the schedule most likely to meet it.
        let widest = schedules.iter().map(|schedule| schedule.threads).max().flatten();
        let first = schedules.iter().position(|schedule| schedule.threads == widest).unwrap_or(0);
        schedules[..=first].rotate_right(1);
        let pilot = Pilot { staged: &staged, slots, purse };
        let (time, setup, mut opened) = match pilot.trial(crew, &schedules[0], patience) {
            Err(gap) if gap.kind == GapKind::OverBudget => {
                purse.note(point, &cost, patience.unwrap_or_default());
                return Err(gap);
            }
            outcome => outcome?,
        };
        let mut tried = vec![Trial { schedule: schedules[0].clone(), median_ns: time }];
        if schedules.len() > 1 && purse.afford(&cost, Duration::from(time) / 2).is_ok() {
            tried = pilot.contest(crew, tried, &mut schedules[1..])?;
        }
        // The record describes the winner. Only a device's engine has anything to say.
        if tried[0].schedule != schedules[0] && opened.device_bytes.is_some() {
            opened = staged.open(crew, &tried[0].schedule)?;
            crew.close()?;
        }
        let estimate = tried[0].median_ns.into();
        let beside = Duration::from(setup.bind_ns) + Checker::sample_time(&program);
        let block = purse.spend(point, &cost, estimate)? + beside;
        let own = Fit { schedule: tried[0].schedule.clone(), offered, estimate, block };
        // The environment follows from the rest of a schedule, and would double the record.
        tried.iter_mut().for_each(|trial| trial.schedule.environment.clear());
        Ok((lead.cloned().unwrap_or(own), opened, tried))
    }
}

struct Pilot<'a> {
    staged: &'a Staged,
    slots: usize,
    purse: &'a Purse,
}

impl Pilot<'_> {
    /// Times the other schedules, and returns all with the winner first.
    fn contest(
        &self,
        crew: &mut Crew,
        mut tried: Vec<Trial>,
        rest: &mut [Schedule],
    ) -> Result<Vec<Trial>, Gap> {
        let long = tried[0].median_ns >= PRUNED_CALL;
        if long {
            rest.sort_by_key(|schedule| Reverse(schedule.threads.unwrap_or(usize::MAX)));
        }
        for schedule in rest {
            if long && more_threads_paid(&tried, schedule.threads) {
                break;
            }
            let median_ns = self.trial(crew, schedule, None)?.0;
            tried.push(Trial { schedule: schedule.clone(), median_ns });
        }
        tried.sort_by_key(|trial| trial.median_ns);
        // One stall can sink a schedule with many threads, and a baseline on too few would hand
        // the device a false win. So the best at each count above the leader's is timed again too.
        let (mut finalists, mut others) = (Vec::<Trial>::new(), Vec::new());
        for trial in tried {
            let threads = trial.schedule.threads;
            let counts = || finalists.iter().map(|finalist| finalist.schedule.threads);
            let wider = counts().next() < Some(threads) && counts().all(|other| other != threads);
            if finalists.len() < FINALISTS || wider {
                finalists.push(trial);
            } else {
                others.push(trial);
            }
        }
        let mut times: Vec<Vec<f64>> =
            finalists.iter().map(|t| vec![t.median_ns.as_f64()]).collect();
        for _ in 0..2 {
            for (trial, times) in finalists.iter().zip(&mut times) {
                times.push(self.trial(crew, &trial.schedule, None)?.0.as_f64());
            }
        }
        for (trial, times) in finalists.iter_mut().zip(times) {
            trial.median_ns = median(times).map_or(trial.median_ns, Nanos::rounded);
        }
        finalists.sort_by_key(|trial| trial.median_ns);
        Ok([finalists, others].concat())
    }

    /// A schedule's time for a call, its setup, and what its session said of itself.
    fn trial(
        &self,
        crew: &mut Crew,
        schedule: &Schedule,
        patience: Option<Duration>,
    ) -> Result<(Nanos, Setup, Opened), Gap> {
        let Some((setup, opened)) = block::begin(crew, self.staged, schedule, patience)? else {
            return Err(self.purse.overrun());
        };
        // Some drivers finish compiling within the first call.
        let mut time = setup.first_call_ns;
        if time < LONG_CALL || setup.compile_ns.0 > 0 {
            let least = if time < LONG_CALL { 3 } else { 1 };
            let series = Series {
                first: 1,
                least,
                most: self.slots - 1,
                limit_ns: TRIAL_TIME,
                profiled: false,
            };
            let [calls] = crew.block(&self.staged.slots, EXERCISE, [series], time.into())?;
            time = block::trial_time(&calls).unwrap_or(time);
        }
        crew.close()?;
        Ok((time, setup, opened))
    }
}

/// Whether every schedule on the next count above `threads` was well behind one on still more.
fn more_threads_paid(tried: &[Trial], threads: Option<usize>) -> bool {
    let above =
        || tried.iter().filter(|trial| threads.is_some() && trial.schedule.threads > threads);
    let next = above().map(|trial| trial.schedule.threads).min().flatten();
    let best = |on_next: bool| {
        let trials = above().filter(|trial| (trial.schedule.threads == next) == on_next);
        trials.map(|trial| trial.median_ns).min().map(Nanos::as_f64)
    };
    best(true).zip(best(false)).is_some_and(|(next, wider)| next >= PRUNED_RATIO * wider)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fewer_threads_are_tried_until_they_clearly_lose() {
        let paid = |times: &[(usize, u64)], threads| {
            let trials = times.iter().map(|&(threads, ns)| {
                let mut schedule = Schedule::default();
                schedule.threads = Some(threads);
                Trial { schedule, median_ns: Nanos(ns) }
            });
            more_threads_paid(&trials.collect::<Vec<_>>(), Some(threads))
        };
        assert!(paid(&[(16, 10), (8, 19), (8, 15)], 4));
        assert!(!paid(&[(16, 10), (8, 19)], 8), "the count's other schedules get their turn");
        assert!(!paid(&[(16, 10), (8, 19), (8, 12)], 4));
        assert!(!paid(&[(16, 30), (8, 10)], 4));
    }
}
