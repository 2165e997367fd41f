//! Rounds. The process is the unit of replication: in each round every engine gets a new worker,
//! one engine at a time, in shuffled order.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use overtake_array::{Point, SplitMix64, text};

use super::batches::Draw;
use super::block::Unchecked;
use super::{EngineRun, Job, Run};
use crate::Refusal;
use crate::analysis::gate::STRETCH;
use crate::analysis::{Summary, next_rounds};
use crate::record::{Block, Entry};

/// A bystander is timed in every round at its quickest points, while one call at each takes this long
/// in all. At the others, and under a deadline, it gets the first round only.
const BYSTANDERS_CALLS: Duration = Duration::from_millis(25);

/// Extra rounds may take the planned ones' time over this, or more in a run that is within its budget.
const EXTRA_PART: u32 = 6;

/// Cells, by engine and point.
pub type Cells = BTreeSet<(String, Point)>;

/// A round that is under way.
pub(super) struct Round {
    pub number: u32,
    /// How often each worker goes through its points, with a new session each time.
    pub passes: u32,
    label: String,
    times: RoundTimes,
}

/// What a round took by the wall clock.
#[derive(Default)]
pub(super) struct RoundTimes {
    pub whole: Duration,
    /// Drawing, blocks and checks.
    pub by_point: BTreeMap<Point, Duration>,
}

impl RoundTimes {
    /// About what the round would take without some of its points.
    pub fn without(&self, is_left_out: impl Fn(&Point) -> bool) -> Duration {
        let all: Duration = self.by_point.values().sum();
        let left_out = self.by_point.iter().filter(|(point, _)| is_left_out(point));
        let saved: Duration = left_out.map(|(_, time)| *time).sum();
        self.whole.mul_f64(1.0 - saved.div_duration_f64(all.max(self.whole)).min(1.0))
    }

    fn add(&mut self, point: &Point, time: Duration) {
        *self.by_point.entry(point.clone()).or_default() += time;
    }
}

impl EngineRun {
    /// How many of the planned rounds it is timed in, where a call takes this long.
    pub(super) fn rounds_for(&self, call: Duration, job: &Job<'_>) -> u32 {
        let quicker = self.cells.values().map(|cell| cell.call).filter(|&other| other < call);
        let is_slow = quicker.sum::<Duration>() + call > BYSTANDERS_CALLS;
        if self.is_reference && (is_slow || job.deadline.is_some()) { 1 } else { job.rounds }
    }
}

impl Run<'_> {
    /// Returns what the last of them took.
    pub(super) fn planned_rounds(
        &mut self,
        engines: &mut [EngineRun],
        points: &[Point],
    ) -> Result<RoundTimes, Refusal> {
        let job = self.job;
        let count = job.rounds;
        let due = |engines: &[EngineRun], nth: u32| -> Cells {
            let cells = engines.iter().flat_map(|engine| {
                let is_due = move |call| nth <= engine.rounds_for(call, job);
                let due = engine.cells.iter().filter(move |(_, cell)| is_due(cell.call));
                due.map(|(point, _)| (engine.name().to_owned(), point.clone()))
            });
            cells.collect()
        };
        self.observer.begin("measuring", (1..=count).map(|nth| due(engines, nth).len()).sum());
        let mut latest = RoundTimes::default();
        for nth in 1..=count {
            let cells = due(engines, nth);
            let round = self.next_round(nth, count);
            latest = self.round(round, engines, &cells, points)?;
            self.keep_to_deadline(engines, &latest, count - nth)?;
        }
        Ok(latest)
    }

    /// More rounds for the cells that look slower than the job's baseline, so that a stall neither
    /// makes a regression nor hides one.
    pub(super) fn suspects_rounds(
        &mut self,
        engines: &mut [EngineRun],
        points: &[Point],
    ) -> Result<(), Refusal> {
        let cells = (self.job.suspects)(self.so_far());
        if cells.is_empty() {
            return Ok(());
        }
        let stretch = format!("measuring {} again", text::counted(cells.len() as u64, "suspect"));
        self.observer.begin(&stretch, STRETCH as usize * cells.len());
        for nth in 1..=STRETCH {
            let round = self.next_round(nth, STRETCH);
            let took = self.round(round, engines, &cells, points)?.whole;
            if self.job.deadline.is_some_and(|deadline| Instant::now() + took > deadline.limit) {
                break;
            }
        }
        Ok(())
    }

    /// More rounds for the cells near each crossover, while its range is wide and time is left.
    pub(super) fn extra_rounds(
        &mut self,
        engines: &mut [EngineRun],
        points: &[Point],
        planned: &RoundTimes,
    ) -> Result<(), Refusal> {
        let share = planned.whole * self.job.rounds / EXTRA_PART;
        let usual_end = (self.started + self.job.budget).max(Instant::now() + share);
        let end = self.job.deadline.map_or(usual_end, |deadline| deadline.aim);
        let mut latest = None;
        while let Some((cells, count)) = next_rounds(&self.so_far(), self.next_round) {
            let is_settled = |point: &Point| cells.iter().all(|(_, unsettled)| unsettled != point);
            let expected = latest.as_ref().unwrap_or(planned).without(is_settled) * count;
            if Instant::now() + expected > end {
                break;
            }
            self.observer.begin("narrowing the crossover", count as usize * cells.len());
            for nth in 1..=count {
                let round = self.next_round(nth, count);
                latest = Some(self.round(round, engines, &cells, points)?);
            }
        }
        Ok(())
    }

    pub(super) fn next_round(&mut self, nth: u32, count: u32) -> Round {
        self.discard_batches();
        self.next_round += 1;
        Round {
            number: self.next_round - 1,
            passes: 1,
            label: format!("round {nth} of {count}"),
            times: RoundTimes::default(),
        }
    }

    fn round(
        &mut self,
        mut round: Round,
        engines: &mut [EngineRun],
        cells: &Cells,
        points: &[Point],
    ) -> Result<RoundTimes, Refusal> {
        let start = Instant::now();
        let mut order: Vec<usize> = (0..engines.len()).collect();
        SplitMix64::derived(self.job.seed, &[round.number.into(), 0, 0]).shuffle(&mut order);
        for index in order {
            self.turn(&mut round, engines, index, cells, points)?;
        }
        Ok(RoundTimes { whole: start.elapsed(), ..round.times })
    }

    /// One worker's life: in each pass, a block at each of `cells` that `engines[index]` has.
    pub(super) fn turn(
        &mut self,
        round: &mut Round,
        engines: &mut [EngineRun],
        index: usize,
        cells: &Cells,
        points: &[Point],
    ) -> Result<(), Refusal> {
        let engine = &engines[index];
        let name = engine.name().to_owned();
        let is_due = |point: &&Point| cells.contains(&(name.clone(), (*point).clone()));
        let mut due: Vec<&Point> = points.iter().filter(is_due).collect();
        // Another environment takes another process, so those that share one go together.
        due.sort_by_key(|point| engine.cells.get(point).map(|cell| &cell.schedule.environment));

        let mut unchecked = Vec::new();
        let mut waking = true;
        for (pass, point) in (0..round.passes).flat_map(|n| due.iter().map(move |&p| (n, p))) {
            self.observer.step(&format!("{}, {name}, {point}", round.label));
            if !engines[index].cells.contains_key(point) {
                continue;
            }
            let draw = Draw::of(round.number, pass);
            let slots = self.slots_wanted(engines, point);
            if self.would_displace(point, draw, slots) {
                self.check(round, &mut engines[index], std::mem::take(&mut unchecked))?;
            }
            let started_before = engines[index].worker.time_starting();
            let start = Instant::now();
            let staged = self.batches(point, draw, slots);
            let block = staged.and_then(|staged| {
                let engine = &mut engines[index];
                let call = engine.cells[point].call;
                let counts =
                    engine.counts(call, point, &staged.program).shrunk_to(staged.filled)?;
                self.shared.poison(&staged, counts.total());
                engine.block(staged, counts, round.number, waking, self.job.audits_clocks)
            });
            // No point is to blame for a worker's start or a card's waking, which the next would inherit.
            let engine = &engines[index];
            let mut fixed = engine.worker.time_starting() - started_before;
            fixed += if waking { engine.waking() } else { Duration::ZERO };
            let fixed = if engine.has_process_calls { Duration::ZERO } else { fixed };
            round.times.add(point, start.elapsed().saturating_sub(fixed));
            waking = block.is_err();
            match block {
                Ok(block) => unchecked.push(block),
                // A clock that is false at one point is believed at none.
                Err(missing) if engines[index].fault.is_some() => {
                    self.observer.notice(&format!("{name}: {missing}"));
                    self.distrust(&mut engines[index], missing, "time")?;
                }
                Err(missing) => self.void(&mut engines[index], point, missing)?,
            }
        }
        // A driver can take longer to let go of its device than the check does.
        let ending = engines[index].worker.stop_in_background();
        let checked = self.check(round, &mut engines[index], unchecked);
        let _ = ending.join();
        engines[index].worker.stop();
        checked
    }

    /// As many as the engine that makes the most calls at this point needs.
    fn slots_wanted(&self, engines: &[EngineRun], point: &Point) -> usize {
        let Ok(program) = self.job.workload.program(point) else { return 0 };
        let wanted = |engine: &EngineRun| {
            Some(engine.counts(engine.cells.get(point)?.call, point, &program).total())
        };
        engines.iter().filter_map(wanted).max().unwrap_or(0)
    }

    /// Records the blocks whose answers are right, and voids the cells of any that are not. A check
    /// uses every core, so it waits until the worker has timed them all.
    fn check(
        &mut self,
        round: &mut Round,
        engine: &mut EngineRun,
        blocks: Vec<Unchecked>,
    ) -> Result<(), Refusal> {
        for Unchecked { block, staged, ran, timed } in blocks {
            let point = block.point.clone();
            let Some(cell) = engine.cells.get(&point) else { continue };
            let start = Instant::now();
            let checked =
                self.shared.check_calls(&mut engine.worker, &staged, &cell.schedule, &ran, timed);
            round.times.add(&point, start.elapsed());
            match checked {
                Ok(checked) => self.journal.add(Entry::Block(Block { checked, ..block }))?,
                Err(missing) => self.void(engine, &point, missing)?,
            }
        }
        Ok(())
    }

    /// The summary that the run would have if it ended now.
    fn so_far(&self) -> Summary {
        let mut record = self.journal.record.clone();
        record.entries.push(Entry::End);
        Summary::new(&record)
    }
}
