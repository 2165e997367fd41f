//! Finding an engine's fastest schedule at each point.

use std::cmp::Reverse;
use std::time::Duration;

use overtake_array::{Point, Schedule};

use super::batches::Draw;
use super::block;
use super::budget::Load;
use super::{EngineRun, Piloted, Run, TimeBudget};
use crate::analysis::median;
use crate::record::{Entry, Setup, Trial};
use crate::shared::{Staged, slot_bytes};
use crate::worker::WorkerHandle;
use crate::{Dropped, MissingCell, MissingKind, Nanos, Offer, Refusal, stream};
use overtake_worker::protocol::Opened;

const MOST_CALLS: usize = 24;
const TRIAL_TIME: Duration = Duration::from_millis(2);
const EXERCISE: Duration = Duration::from_millis(2);

/// The best few schedules are timed again, since the fastest of many is partly the luckiest.
const FINALISTS: usize = 3;

/// A first call this long is taken as it is: warming up would not change what follows from it.
const LONG_CALL: Nanos = Nanos(50_000_000);

/// Calls this long are tried from the most threads down, until a count has clearly lost to a higher one.
const PRUNED_CALL: Nanos = Nanos(1_000_000);

/// A schedule has clearly lost if it is this many times as slow as another.
const CLEAR_LOSS: f64 = 1.4;

/// Two trials within this factor need no third to decide between them.
const AGREEMENT: f64 = 1.1;

impl Run<'_> {
    /// Where the `leader` was offered the same schedules, the engine takes its choice and its
    /// counts of calls. Two sweeps can pick different winners by luck, and every round would show it.
    pub(super) fn pilot_engine(
        &mut self,
        engine: &mut EngineRun,
        points: &[Point],
        leader: Option<&EngineRun>,
    ) -> Result<(), Refusal> {
        let name = engine.name().to_owned();
        for point in points {
            self.observer.step(&format!("{name}, {point}"));
            let lead = leader.and_then(|leader| leader.cells.get(point));
            match self.sweep_schedules(engine, point, lead) {
                Ok(Swept { piloted, opened, dropped }) => {
                    let Opened { stages, device_bytes, streamed_bytes, method, .. } = opened;
                    // The run's warnings count the others.
                    if let Some(first) = dropped.first().filter(|_| !engine.has_dropped) {
                        self.observer.notice(&format!("{name} at {point}: {first}"));
                        engine.has_dropped = true;
                    }
                    let mut tried = piloted.tried.clone();
                    // The environment follows from the rest of a schedule, and would double the record.
                    tried.iter_mut().for_each(|trial| trial.schedule.environment.clear());
                    self.journal.add(Entry::Schedule {
                        engine: name.clone(),
                        point: point.clone(),
                        chosen: piloted.schedule.clone(),
                        stages,
                        tried,
                        dropped,
                        device_bytes,
                        streamed_bytes,
                        method,
                    })?;
                    engine.cells.insert(point.clone(), piloted);
                }
                Err(missing) => self.add_missing(&name, point, missing)?,
            }
        }
        Ok(())
    }

    fn sweep_schedules(
        &mut self,
        engine: &mut EngineRun,
        point: &Point,
        lead: Option<&Piloted>,
    ) -> Result<Swept, MissingCell> {
        if !engine.cells.is_empty() && self.pilot_is_late() {
            return Err(super::deadline::no_time());
        }
        let program = self.job.workload.program(point)?;
        let load = Load::of(point, &program);
        let calls = engine.fewest_calls().total();
        let burst = stream::burst(point);
        let mut offer = self.shared.admit_burst(&mut engine.worker, &program, calls, burst)?;
        let offered = Vec::from(offer.schedules.clone());
        let offered = within_cap(offered, self.job.thread_cap.filter(|_| !engine.is_device()))?;
        let lead = lead.filter(|lead| lead.offered == offered);
        match lead {
            Some(lead) => offer.insist_on(lead.schedule.clone()),
            None => offer.schedules = shortlist(&offered, engine.trials_below(point)).into(),
        }
        let patience = engine.budget.allow_trial(point, &load, calls)?;
        let slots = block::slots_for_trials(slot_bytes(point, &program), MOST_CALLS);
        let staged = self.batches(point, Draw::PILOT, slots)?;
        engine.fewest_calls().shrunk_to(staged.filled)?;

        let timed = engine.time_schedules(point, &staged, &mut offer, patience)?;
        let winner = &timed[0];
        let trial =
            |timed: &Timed| Trial { schedule: timed.schedule.clone(), median_ns: timed.time };
        let piloted = Piloted {
            schedule: winner.schedule.clone(),
            offered,
            tried: timed.iter().map(trial).collect(),
            call: lead.map_or(engine.call_time(winner), |lead| lead.call),
            open: winner.setup.bind_ns.into(),
            compile: timed.iter().map(Timed::compile).sum(),
        };
        Ok(Swept { piloted, opened: winner.opened.clone(), dropped: offer.dropped })
    }
}

/// What the trials at one point found.
struct Swept {
    piloted: Piloted,
    /// What the winner's session said of itself.
    opened: Opened,
    dropped: Vec<Dropped>,
}

impl EngineRun {
    /// Times as many of the schedules as the budget allows, and charges it for the winner's rounds.
    /// The winner comes first.
    fn time_schedules(
        &mut self,
        point: &Point,
        staged: &Staged,
        offer: &mut Offer,
        patience: Option<Duration>,
    ) -> Result<Vec<Timed>, MissingCell> {
        let load = Load::of(point, &staged.program);
        let calls = self.fewest_calls().total();
        // The most threads first: the budget is judged by the schedule most likely to meet it.
        offer.schedules.make_contiguous().sort_by_key(|schedule| Reverse(schedule.threads));
        let Self { worker, budget, is_reference, has_process_calls, .. } = self;
        let is_reference = *is_reference;
        let has_process_calls = *has_process_calls;
        let mut sweep = Sweep { worker, staged, budget, is_reference, has_process_calls };
        let first = match offer.first(|schedule| sweep.trial(schedule, patience)) {
            Err(missing) if missing.kind == MissingKind::OverBudget => {
                budget.note(point, &load, patience.unwrap_or_default());
                return Err(missing);
            }
            outcome => outcome?,
        };
        if budget.afford(&load, Duration::from(first.time) / 2, calls).is_err() {
            offer.schedules.clear();
        }
        let timed = sweep.contest(first, offer)?;
        let mut call = self.call_time(&timed[0]);
        if is_reference && !has_process_calls {
            // The reference widens its residents, which can take far longer than its calls.
            call += Duration::from(timed[0].setup.bind_ns) / calls as u32;
        }
        self.budget.spend(point, &load, call, calls)?;
        Ok(timed)
    }

    /// What a timed call will take. A trial of a whole run leaves out what no schedule changes.
    fn call_time(&self, trial: &Timed) -> Duration {
        let starts_worker = self.has_process_calls && !self.worker.identity().runs_command;
        Duration::from(trial.time) + if starts_worker { self.start_time } else { Duration::ZERO }
    }

    /// The trials at the largest piloted point that differs from this one only by a smaller size.
    fn trials_below(&self, point: &Point) -> &[Trial] {
        let step = |other: &Point| {
            let mut differing = point.iter().filter(|&(flag, size)| other.get(flag) != Some(size));
            let (flag, size) = differing.next().filter(|_| differing.next().is_none())?;
            other
                .get(flag)
                .filter(|&smaller| smaller < size)
                .map(|smaller| size as f64 / smaller as f64)
        };
        let below = self.cells.iter().filter_map(|(other, cell)| Some((step(other)?, cell)));
        below.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(&[], |(_, cell)| &cell.tried)
    }
}

fn within_cap(
    mut offered: Vec<Schedule>,
    cap: Option<usize>,
) -> Result<Vec<Schedule>, MissingCell> {
    let Some(cap) = cap else { return Ok(offered) };
    offered.retain(|schedule| schedule.threads.is_none_or(|threads| threads <= cap));
    if offered.is_empty() {
        return Err(
            MissingKind::Unsupported.because(format!("it has no schedule within --threads {cap}"))
        );
    }
    Ok(offered)
}

/// The schedules that are worth timing after these trials at a smaller size, whose winner is first.
///
/// More threads than won there are always tried. More work never wants far fewer, so a lower count is
/// tried only while it keeps up. On the same count, a kind of schedule that clearly lost sits out this
/// one size, since another cache may hold the next.
fn shortlist(offered: &[Schedule], below: &[Trial]) -> Vec<Schedule> {
    let Some(winner) = below.first() else { return offered.to_vec() };
    let is_worth_timing = |schedule: &&Schedule| {
        let Some((threads, won)) = schedule.threads.zip(winner.schedule.threads) else {
            return true;
        };
        let on_count = || below.iter().filter(|trial| trial.schedule.threads == schedule.threads);
        let same_kind = || {
            on_count().filter(|trial| trial.schedule.settings.keys().eq(schedule.settings.keys()))
        };
        let keeps_up =
            |trial: &Trial| trial.median_ns.as_f64() < CLEAR_LOSS * winner.median_ns.as_f64();
        let has_lost = same_kind().next().is_some() && !same_kind().any(keeps_up);
        threads > won || on_count().any(keeps_up) && !has_lost
    };
    let shortlist: Vec<Schedule> = offered.iter().filter(is_worth_timing).cloned().collect();
    if shortlist.is_empty() { offered.to_vec() } else { shortlist }
}

struct Sweep<'a> {
    worker: &'a mut WorkerHandle,
    staged: &'a Staged,
    budget: &'a TimeBudget,
    is_reference: bool,
    has_process_calls: bool,
}

/// A schedule's time for a call, its setup, and what its session said of itself.
struct Timed {
    schedule: Schedule,
    time: Nanos,
    setup: Setup,
    opened: Opened,
}

impl Timed {
    fn compile(&self) -> Duration {
        (self.opened.compile_ns - self.opened.compile_reused_ns).into()
    }
}

impl Sweep<'_> {
    /// Times the other schedules, which have falling thread counts, and returns all with the winner first.
    fn contest(&mut self, first: Timed, offer: &mut Offer) -> Result<Vec<Timed>, MissingCell> {
        let rest = std::mem::take(&mut offer.schedules);
        let is_long = first.time >= PRUNED_CALL;
        // Another environment takes another process, which costs more than a short trial. So a schedule
        // that has one to itself is timed again at once, whether or not it will be a finalist.
        let environments: Vec<_> = rest
            .iter()
            .chain([&first.schedule])
            .map(|candidate| candidate.environment.clone())
            .collect();
        let is_settled = |schedule: &Schedule| {
            let sharing =
                environments.iter().filter(|&environment| *environment == schedule.environment);
            !is_long && environments.len() > 1 && sharing.count() == 1
        };
        let mut timed = vec![first];
        for schedule in rest.iter().map(Some).chain([None]) {
            let best = timed.iter().map(|result| result.time).min().unwrap_or_default();
            if let Some(latest) = timed.last_mut().filter(|result| is_settled(&result.schedule)) {
                self.time_again(latest, best)?;
            }
            let so_far: Vec<_> =
                timed.iter().map(|result| (result.schedule.threads, result.time)).collect();
            if let Some(schedule) = schedule
                .filter(|candidate| !(is_long && more_threads_paid(&so_far, candidate.threads)))
            {
                timed.extend(offer.attempt(schedule, |schedule| self.trial(schedule, None))?);
            }
        }
        let best = timed.iter().map(|result| result.time).min().unwrap_or_default();
        let (mut finalists, others) = finalists(timed, is_long);
        if finalists.len() > 1 {
            let mut unsettled =
                finalists.iter_mut().filter(|finalist| !is_settled(&finalist.schedule));
            unsettled.try_for_each(|finalist| self.time_again(finalist, best))?;
        }
        finalists.sort_by_key(|finalist| finalist.time);
        finalists.extend(others);
        Ok(finalists)
    }

    /// A second trial, and a third unless the two agree, or both clearly lose to the `best` time so far.
    fn time_again(&mut self, result: &mut Timed, best: Nanos) -> Result<(), MissingCell> {
        let mut times =
            vec![result.time.as_f64(), self.trial(&result.schedule, None)?.time.as_f64()];
        times.sort_by(f64::total_cmp);
        if times[1] > AGREEMENT * times[0] && times[0] < CLEAR_LOSS * best.as_f64() {
            times.push(self.trial(&result.schedule, None)?.time.as_f64());
        }
        result.time = median(times).map_or(result.time, Nanos::rounded);
        Ok(())
    }

    fn trial(
        &mut self,
        schedule: &Schedule,
        patience: Option<Duration>,
    ) -> Result<Timed, MissingCell> {
        let Self { worker, staged, budget, is_reference, has_process_calls } = self;
        let (setup, opened) =
            block::begin(worker, staged, schedule, patience)?.ok_or_else(|| budget.overrun())?;
        // Some drivers finish compiling within the first call.
        let mut time = setup.first_call_ns;
        let long_call = if *is_reference { PRUNED_CALL } else { LONG_CALL };
        if *has_process_calls {
            time = time + setup.bind_ns;
        } else if time < long_call || setup.compile_ns.0 > 0 {
            let least = 1 + usize::from(time < LONG_CALL) + usize::from(time < PRUNED_CALL);
            let series = staged.series(1, least..=staged.filled - 1, TRIAL_TIME);
            let [calls] = worker.block(&staged.slots, EXERCISE, [series], time.into())?;
            time = block::trial_time(&calls).unwrap_or(time);
        }
        worker.close()?;
        Ok(Timed { schedule: schedule.clone(), time, setup, opened })
    }
}

/// The schedules that are worth timing again, and the others.
///
/// One stall can sink a schedule with many threads, and a baseline on too few would hand the device
/// a false win. So the best at each count above the leader's is a finalist too.
fn finalists(mut timed: Vec<Timed>, is_long: bool) -> (Vec<Timed>, Vec<Timed>) {
    timed.sort_by_key(|trial| trial.time);
    let close = CLEAR_LOSS * timed[0].time.as_f64();
    let mut finalists = Vec::<Timed>::new();
    let mut others = Vec::new();
    for trial in timed {
        let threads = trial.schedule.threads;
        let counts = || finalists.iter().map(|finalist| finalist.schedule.threads);
        let is_wider = counts().next() < Some(threads) && counts().all(|other| other != threads);
        let is_close = finalists.len() < FINALISTS && (!is_long || trial.time.as_f64() < close);
        if is_close || is_wider { &mut finalists } else { &mut others }.push(trial);
    }
    (finalists, others)
}

/// Whether every schedule on the next count above `threads` clearly lost to one on still more.
fn more_threads_paid(timed: &[(Option<usize>, Nanos)], threads: Option<usize>) -> bool {
    let above = || timed.iter().filter(|(count, _)| threads.is_some() && *count > threads);
    let next = above().map(|(count, _)| *count).min().flatten();
    let best = |on_next: bool| {
        let trials = above().filter(|(count, _)| (*count == next) == on_next);
        trials.map(|(_, time)| *time).min().map(Nanos::as_f64)
    };
    best(true).zip(best(false)).is_some_and(|(next, wider)| next >= CLEAR_LOSS * wider)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fewer_threads_are_tried_until_they_clearly_lose() {
        let paid = |times: &[(usize, u64)], threads| {
            let timed = times.iter().map(|&(threads, ns)| (Some(threads), Nanos(ns)));
            more_threads_paid(&timed.collect::<Vec<_>>(), Some(threads))
        };
        assert!(paid(&[(16, 10), (8, 19), (8, 15)], 4));
        assert!(!paid(&[(16, 10), (8, 19)], 8), "the count's other schedules get their turn");
        assert!(!paid(&[(16, 10), (8, 19), (8, 12)], 4));
        assert!(!paid(&[(16, 30), (8, 10)], 4));
    }

    #[test]
    fn a_smaller_size_rules_out_few_threads_and_for_one_size_its_clear_losers() {
        let schedule = |threads: usize, setting: &str| {
            let mut schedule = Schedule::default();
            schedule.threads = Some(threads);
            schedule.settings.insert(setting.to_owned(), 1);
            schedule
        };
        let trial = |threads, setting, ns| Trial {
            schedule: schedule(threads, setting),
            median_ns: Nanos(ns),
        };
        let offered =
            [(1, "a"), (2, "a"), (4, "a"), (4, "b"), (8, "b")].map(|(n, s)| schedule(n, s));
        let below = [trial(4, "a", 10), trial(2, "a", 13), trial(4, "b", 15), trial(8, "b", 900)];
        assert_eq!(shortlist(&offered, &below), [1, 2, 4].map(|nth| offered[nth].clone()));
        assert_eq!(shortlist(&offered, &below[..2]), offered[1..]);
        assert_eq!(shortlist(&offered, &[]), offered);
    }
}
