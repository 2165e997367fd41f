//! Ending on time. The pilot starts with the cheap sizes, and takes larger ones for as long as it
//! expects their rounds to fit. If the rounds are slower than expected, the costliest sizes are dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use overtake_array::{Cost, Point};

use super::block::EXERCISE;
use super::budget::{BINDING_RATE, HANDLING_RATE};
use super::rounds::RoundTimes;
use super::{EngineRun, Run};
use crate::check::check_time;
use crate::shared::slot_bytes;
use crate::{MissingCell, MissingKind, Refusal};

/// The first pass takes the points whose call should take less than the whole time over this.
const FIRST_PASS_PART: f64 = 2000.0;

/// Operations and bytes a second, for ranking points before anything is known of the machine.
const GUESSED_ARITHMETIC: f64 = 5e10;
const GUESSED_BYTES: f64 = 2e9;

/// A point's pilot takes about as long as this many of its rounds.
const PILOT_ROUNDS: u32 = 2;

/// The share of the time left that the planned rounds may take. The rest is for extra ones.
const PLANNED_SHARE: f64 = 0.8;

/// Dropping a point that takes less of a round than this would not be worth its loss.
const WORTH_DROPPING: f64 = 0.08;

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    pub start: Instant,
    /// When the run plans to end.
    pub aim: Instant,
    /// When it must. It gives up sizes that it has begun to measure only for this.
    pub limit: Instant,
}

pub(super) fn no_time() -> MissingCell {
    MissingKind::OverBudget.because("its rounds would not have ended in time; raise --minutes")
}

/// Seconds for a call, by a guess.
fn effort(cost: &Cost) -> f64 {
    let bytes = cost.fresh_bytes + cost.output_bytes + cost.resident_bytes / 4;
    cost.operations as f64 / GUESSED_ARITHMETIC + bytes as f64 / GUESSED_BYTES
}

/// For each series, the cheapest of the points that the most engines have. A point that an engine lacks is
/// the cheaper for it, and would leave that engine with no verdict.
///
/// Each item is a series, a count of engines and a point, from the costliest point on.
fn kept_points<'a>(costliest: impl Iterator<Item = (Point, usize, &'a Point)>) -> Vec<&'a Point> {
    let mut best: BTreeMap<Point, (usize, &Point)> = BTreeMap::new();
    for (series, engines, point) in costliest {
        let so_far = best.entry(series).or_insert((engines, point));
        if engines >= so_far.0 {
            *so_far = (engines, point);
        }
    }
    best.into_values().map(|(_, point)| point).collect()
}

impl EngineRun {
    /// Ending a worker takes about half as long as starting one.
    fn restart_time(&self) -> Duration {
        self.start_time.mul_f64(1.5)
    }
}

impl Run<'_> {
    /// The points for the pilot's first pass, and those that wait. Each series has its first.
    pub(super) fn first_pass_points(
        &self,
        points: Vec<Point>,
    ) -> Result<(Vec<Point>, Vec<Point>), Refusal> {
        let Some(deadline) = self.job.deadline else { return Ok((points, Vec::new())) };
        let most = (deadline.aim - deadline.start).as_secs_f64() / FIRST_PASS_PART;
        let mut begun = BTreeSet::new();
        let mut first = Vec::new();
        let mut waiting = Vec::new();
        for point in points {
            let begins_series = begun.insert(self.job.sweep.locate(&point).0);
            let is_cheap = effort(&self.job.cost(&point)?) <= most;
            if begins_series || is_cheap { &mut first } else { &mut waiting }.push(point);
        }
        Ok((first, waiting))
    }

    /// Whether the pilot has used all the time that it could have, as a slow compiler can make it.
    pub(super) fn pilot_is_late(&self) -> bool {
        self.job.deadline.is_some_and(|deadline| {
            Instant::now() > deadline.start + (deadline.limit - deadline.start) * 2 / 3
        })
    }

    /// Those `candidates` that there is time for beside the `piloted` points, from the least work up.
    pub(super) fn affordable(
        &self,
        engines: &[EngineRun],
        piloted: &[Point],
        candidates: [&[Point]; 2],
    ) -> Result<Vec<Point>, Refusal> {
        let candidates = self.job.by_work(candidates.concat())?;
        let Some(deadline) = self.job.deadline else { return Ok(candidates) };
        let left = deadline.aim.saturating_duration_since(Instant::now()).mul_f64(PLANNED_SHARE);
        let restarts: Duration = engines.iter().map(EngineRun::restart_time).sum();
        let mut spare = left.saturating_sub(self.forecast(engines, piloted) + restarts);
        let mut chosen = Vec::new();
        for point in candidates {
            let time = self.point_forecast(engines, &point, PILOT_ROUNDS);
            // A size between two others is there for the crossover, which is what the run is for.
            let is_inside = engines.iter().any(|engine| self.has_larger(engine, &point));
            if time <= spare || is_inside && time <= left / 8 {
                spare = spare.saturating_sub(time);
                chosen.push(point);
            }
        }
        Ok(chosen)
    }

    /// About what the planned rounds will take.
    pub(super) fn forecast(&self, engines: &[EngineRun], points: &[Point]) -> Duration {
        let starts: Duration =
            engines.iter().map(|engine| engine.restart_time() + engine.waking()).sum();
        let blocks: Duration =
            points.iter().map(|point| self.point_forecast(engines, point, 0)).sum();
        starts * self.job.rounds + blocks
    }

    /// About what a point's planned rounds will take, and `more`. Where an engine has not piloted it,
    /// its nearest point stands in, scaled by the work.
    fn point_forecast(&self, engines: &[EngineRun], point: &Point, more: u32) -> Duration {
        let Ok(program) = self.job.workload.program(point) else { return Duration::ZERO };
        let cost = crate::stream::cost(point, program.cost());
        let bytes = slot_bytes(point, &program);
        let handling = Duration::from_secs_f64(bytes as f64 / HANDLING_RATE);
        let binding = Duration::from_secs_f64(cost.resident_bytes as f64 / BINDING_RATE);
        let mut total = Duration::ZERO;
        let mut timed = 0;
        for engine in engines.iter().filter(|engine| !engine.is_reference || more == 0) {
            let Some(known) =
                self.nearest(engine, point).filter(|&known| more > 0 || known == point)
            else {
                continue;
            };
            let cell = &engine.cells[known];
            let growth = self.job.cost(known).map_or(1.0, |known| effort(&cost) / effort(&known));
            let call = cell.call.mul_f64(growth.clamp(1.0, 1e6));
            let counts = engine.counts(call, point, &program);
            let calls = counts.total() as u32;
            timed = timed.max(counts.timed);
            let block = EXERCISE + cell.open.max(binding) + (call + handling) * calls;
            total += block * (engine.rounds_for(call, self.job) + more);
            total += if known == point { Duration::ZERO } else { cell.compile };
        }
        total + check_time(point, &program) * timed as u32 * (self.job.rounds + more)
    }

    /// The engine's piloted point of the same series that is nearest in size, by ratio.
    fn nearest<'e>(&self, engine: &'e EngineRun, point: &Point) -> Option<&'e Point> {
        let (fixed, size) = self.job.sweep.locate(point);
        let log = |size: u64| (size.max(1) as f64).ln();
        let distance = |other: &Point| (log(self.job.sweep.locate(other).1) - log(size)).abs();
        let series = engine.cells.keys().filter(|other| self.job.sweep.locate(other).0 == fixed);
        series.min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }

    fn has_larger(&self, engine: &EngineRun, point: &Point) -> bool {
        let (fixed, size) = self.job.sweep.locate(point);
        let mut others = engine.cells.keys().map(|other| self.job.sweep.locate(other));
        others.any(|(other_fixed, other_size)| other_fixed == fixed && other_size > size)
    }

    /// Drops the costliest points until the `rounds` that are left should end by the limit. Each series
    /// keeps one.
    pub(super) fn keep_to_deadline(
        &mut self,
        engines: &mut [EngineRun],
        latest: &RoundTimes,
        rounds: u32,
    ) -> Result<(), Refusal> {
        let Some(deadline) = self.job.deadline else { return Ok(()) };
        let mut costliest: Vec<(&Point, &Duration)> = latest.by_point.iter().collect();
        costliest.sort_by_key(|(_, time)| std::cmp::Reverse(**time));
        let kept = kept_points(costliest.iter().map(|&(point, _)| {
            let having = engines.iter().filter(|e| !e.is_reference && e.cells.contains_key(point));
            (self.job.sweep.locate(point).0, having.count(), point)
        }));
        let mut dropped = Vec::new();
        for (point, time) in costliest {
            let round = latest.without(|point| dropped.contains(&point));
            if Instant::now() + round * rounds <= deadline.limit || rounds == 0 {
                break;
            }
            if !kept.contains(&point) && time.div_duration_f64(round) >= WORTH_DROPPING {
                dropped.push(point);
            }
        }
        for point in dropped {
            for engine in engines.iter_mut().filter(|engine| engine.cells.contains_key(point)) {
                self.void(engine, point, no_time())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_keeps_its_cheapest_point_that_every_engine_has() {
        let points = [1024, 256, 192, 8].map(|size| Point::default().with("width", size));
        let series = [1, 1, 1, 4].map(|layers| Point::default().with("layers", layers));
        let each = series.into_iter().zip([4, 4, 3, 2]).zip(&points);
        let kept = kept_points(each.map(|((series, engines), point)| (series, engines, point)));
        assert_eq!(kept, [&points[1], &points[3]]);
    }
}
