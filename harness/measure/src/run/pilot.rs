//! The pilot: each point is tried once before the rounds. That picks its schedule, shows what the time
//! allows and where each crossover lies, and fills the driver's cache. None of its calls counts towards
//! a figure.

use std::collections::BTreeSet;

use overtake_array::{Point, text};

use super::block::Counts;
use super::{EngineRun, Run};
use crate::analysis::FEWEST_ROUNDS;
use crate::fresh::{Feed, Source};
use crate::record::Entry;
use crate::{MissingCell, MissingKind, Refusal, stream};

/// The passes after the first, where a deadline makes the pilot feel its way. Each restarts the workers.
const MOST_LATER_PASSES: usize = 4;

/// The engines, in the job's order.
#[derive(Default)]
struct Lineup {
    started: Vec<EngineRun>,
    /// Each with why it did not start.
    failed: Vec<(String, MissingCell)>,
}

impl Run<'_> {
    /// Returns the engines that started, and the points to measure from the least work to the most.
    /// Refuses the job if that leaves nothing to measure, unless an engine is to blame.
    pub(super) fn pilot(
        &mut self,
        leaders: &[EngineRun],
    ) -> Result<(Vec<EngineRun>, Vec<Point>), Refusal> {
        let asked = self.job.by_work(self.job.sweep.points())?;
        asked.iter().try_for_each(|point| self.declare(point, false))?;
        let supplied = self.supplied(&asked)?;
        let (mut points, mut waiting) = self.first_pass_points(supplied)?;
        let mut lineup = self.first_pass(&points, leaders)?;

        let passes = match self.job.deadline {
            _ if self.is_gate() => 0,
            Some(_) => MOST_LATER_PASSES,
            None => 1,
        };
        let mut considered: BTreeSet<Point> = asked.into_iter().collect();
        for pass in 0..passes {
            let has_verdicts = self.job.rounds >= FEWEST_ROUNDS;
            let mut wanted = self.wanted_sizes(&lineup.started, &waiting);
            wanted.retain(|point| {
                has_verdicts && !considered.contains(point) && self.job.cost(point).is_ok()
            });
            let next = self.affordable(&lineup.started, &points, [&wanted, &waiting])?;
            if next.is_empty() {
                break;
            }
            waiting.retain(|point| !next.contains(point));
            wanted.retain(|point| next.contains(point));
            wanted.iter().try_for_each(|point| self.declare(point, true))?;
            considered.extend(wanted.iter().cloned());
            let next = self.supplied(&next)?;
            self.later_pass(&mut lineup, &next, pass)?;
            points.extend(next);
            for point in &wanted {
                if self.is_useless(&lineup.started, point) {
                    self.journal.forget(point);
                    lineup.started.iter_mut().for_each(|engine| _ = engine.cells.remove(point));
                    points.retain(|kept| kept != point);
                }
            }
        }
        lineup.started.iter_mut().for_each(|engine| engine.worker.stop());
        for point in &waiting {
            self.skip_for_all(point, &super::deadline::no_time())?;
        }
        self.require_a_cell(&lineup.started)?;
        Ok((lineup.started, self.job.by_work(points)?))
    }

    fn first_pass(&mut self, points: &[Point], leaders: &[EngineRun]) -> Result<Lineup, Refusal> {
        let mut lineup = Lineup::default();
        (self.job.precompile)(points, self.observer);
        self.observer.begin("preparing", self.job.specs.len() * (points.len() + 1));
        for spec in self.job.specs.iter().filter(|_| !points.is_empty()) {
            lineup.started.iter_mut().for_each(|engine| engine.worker.stop());
            match self.meet(spec)? {
                Ok(mut engine) => {
                    let leader = leaders.iter().find(|leader| leader.name() == spec.name);
                    self.pilot_engine(&mut engine, points, leader)?;
                    if !self.is_gate() {
                        self.score(&mut engine)?;
                    }
                    lineup.started.push(engine);
                }
                Err(missing) => {
                    self.observer.notice(&format!("{}: {missing}", spec.name));
                    self.note_failure(&spec.name, &missing, points)?;
                    lineup.failed.push((spec.name.clone(), missing));
                }
            }
        }
        Ok(lineup)
    }

    /// It goes through the engines the other way than the pass before, whose last worker is still alive.
    fn later_pass(
        &mut self,
        lineup: &mut Lineup,
        points: &[Point],
        pass: usize,
    ) -> Result<(), Refusal> {
        let engines = &mut lineup.started;
        (self.job.precompile)(points, self.observer);
        self.observer.begin("preparing more sizes", engines.len() * points.len());
        let mut order: Vec<usize> = (0..engines.len()).collect();
        if pass.is_multiple_of(2) {
            order.reverse();
        }
        for index in order {
            let others = engines.iter_mut().enumerate().filter(|(other, _)| *other != index);
            others.for_each(|(_, engine)| engine.worker.stop());
            match engines[index].fault.clone() {
                Some(missing) => self.note_failure(engines[index].name(), &missing, points)?,
                None => self.pilot_engine(&mut engines[index], points, None)?,
            }
        }
        lineup
            .failed
            .iter()
            .try_for_each(|(name, missing)| self.note_failure(name, missing, points))
    }

    /// For a failure that has had its notice.
    fn note_failure(
        &mut self,
        engine: &str,
        missing: &MissingCell,
        points: &[Point],
    ) -> Result<(), Refusal> {
        points.iter().try_for_each(|point| {
            let missing = missing.clone();
            self.journal.add(Entry::Missing {
                engine: engine.to_owned(),
                point: point.clone(),
                missing,
            })
        })
    }

    /// Whether an added point can compare no device with the CPU, though no engine failed there.
    fn is_useless(&self, engines: &[EngineRun], point: &Point) -> bool {
        let has_time = |is_device: bool| {
            let mut side = engines.iter().filter(|e| !e.is_reference && e.is_device() == is_device);
            side.any(|engine| engine.cells.contains_key(point))
        };
        let has_fault =
            self.missing_cells().any(|(at, missing)| at == point && missing.kind.is_fault());
        !(has_fault || has_time(true) && has_time(false))
    }

    fn require_a_cell(&self, engines: &[EngineRun]) -> Result<(), Refusal> {
        let blameless = self.missing_cells().all(|(_, missing)| !missing.kind.is_fault());
        match self.missing_cells().min_by_key(|(point, _)| *point) {
            Some((point, missing)) if blameless && engines.iter().all(|e| e.cells.is_empty()) => {
                Err(Refusal(format!("no size can be measured. At {point}, {missing}")))
            }
            _ => Ok(()),
        }
    }

    fn missing_cells(&self) -> impl Iterator<Item = (&Point, &MissingCell)> {
        self.journal.record.entries.iter().filter_map(|entry| match entry {
            Entry::Missing { point, missing, .. } => Some((point, missing)),
            _ => None,
        })
    }

    fn skip_for_all(&mut self, point: &Point, missing: &MissingCell) -> Result<(), Refusal> {
        self.job
            .specs
            .iter()
            .try_for_each(|spec| self.add_missing(&spec.name, point, missing.clone()))
    }

    /// The points for which `--inputs` holds enough distinct batches.
    fn supplied(&mut self, points: &[Point]) -> Result<Vec<Point>, Refusal> {
        let Source::File(inputs) = self.source else { return Ok(points.to_vec()) };
        let mut kept = Vec::new();
        for point in points {
            let fewest = if point.is_whole_run() { Counts::FIRST_ALONE } else { Counts::FEWEST };
            let needed = fewest.total() * stream::burst(point).unwrap_or(1);
            let batches = inputs.rows() / point.batch() as usize;
            let program = self.job.workload.program(point)?;
            let mut distinct = 0;
            // Rows that fit the sizes asked for need not fit one that was added.
            if batches > 0 && inputs.require_fit(&program).is_ok() {
                let mut feed = Feed::new(self.source, point, &program.fresh(), 0);
                distinct = (0..needed).take_while(|_| feed.next().is_some()).count();
            }
            if distinct == needed {
                kept.push(point.clone());
                continue;
            }
            let repeats =
                if distinct < batches { ", since the others repeat their rows" } else { "" };
            let missing = MissingKind::FewInputs.because(format!(
                "--inputs holds {distinct} of the {needed} distinct batches that a session needs\
                 {repeats}; give at least {} different rows",
                text::count(needed as u64 * point.batch())
            ));
            self.skip_for_all(point, &missing)?;
        }
        Ok(kept)
    }
}
