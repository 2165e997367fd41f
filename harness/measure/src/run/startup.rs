//! What an engine is asked once in a run: what it is, its timer, its score, and its setup with cold
//! caches.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use overtake_array::{EngineRole, Environment, Point, Program};

use super::batches::Draw;
use super::{EngineRun, Run, TimeBudget, block};
use crate::record::{EngineEntry, Entry};
use crate::worker::{COLD_VARIABLE, ColdSetup, EngineKind, EngineSpec, THREADS_VARIABLE};
use crate::{MissingCell, Refusal};

/// Where drivers keep compiled kernels.
const CACHE_VARIABLES: [&str; 3] = ["XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"];

/// Under a deadline, a bystander's budget is the others' over this.
const BYSTANDERS_PART: u32 = 16;

/// A cold setup is taken to need this long beside the pilot's, which a cache may have helped.
const COLD_COMPILE: Duration = Duration::from_secs(1);

/// With nothing cached, a large model's compiler can rightly take minutes.
const COLD_PATIENCE: u32 = 10;

impl Run<'_> {
    /// Starts an engine's first worker, and records what it is.
    pub(super) fn meet(
        &mut self,
        spec: &EngineSpec,
    ) -> Result<Result<EngineRun, MissingCell>, Refusal> {
        let engine = match self.start_engine(spec) {
            Ok(engine) => engine,
            Err(missing) => return Ok(Err(missing)),
        };
        let worker = &engine.worker;
        if let Some(correction) = worker.correction() {
            self.observer.notice(correction);
        }
        if spec.kind == EngineKind::Tool {
            // They were staged without a driver.
            self.discard_batches();
        }
        let formats = |program: Program| [program.formats(), vec![program.precision().stored()]];
        let used = self.job.first_program().map(formats).unwrap_or_default().concat();
        let mut identity = worker.identity().clone();
        identity.role = Some(worker.role());
        identity.formats.retain(|name, _| used.iter().any(|dtype| dtype.to_string() == *name));
        self.journal.add(Entry::Engine(EngineEntry {
            engine: spec.name.clone(),
            identity,
            correction: worker.correction().map(str::to_owned),
            timer_scale: engine.timer_scale,
        }))?;
        Ok(Ok(engine))
    }

    fn start_engine(&self, spec: &EngineSpec) -> Result<EngineRun, MissingCell> {
        let job = self.job;
        let mut spec = spec.clone();
        let cap = job.thread_cap.map(|threads| threads.to_string());
        spec.environment.insert(THREADS_VARIABLE.to_owned(), cap);
        let start = Instant::now();
        let mut worker = self.shared.spawn(&spec)?;
        let start_time = start.elapsed();
        let offloads = worker.identity().device.is_some();
        let timer_scale = if offloads { worker.timer_scale()? } else { None };
        let is_reference = worker.role() == EngineRole::Reference
            && job.specs.len() > 1
            && job.baseline.as_ref() != Some(&spec.name)
            && !self.is_gate();
        let points = job.sweep.points().len();
        let budget = match job.deadline {
            Some(_) if is_reference => {
                TimeBudget::new(job.budget / BYSTANDERS_PART, job.rounds, points)
                    .raised_by("--minutes")
            }
            _ if self.is_gate() => {
                TimeBudget::new(job.budget, job.rounds, points).with_long_blocks()
            }
            _ => TimeBudget::new(job.budget, job.rounds, points),
        };
        Ok(EngineRun {
            has_process_calls: worker.identity().runs_command || job.sweep.has_whole_runs(),
            worker,
            timer_scale,
            budget,
            is_reference,
            start_time,
            fault: None,
            has_dropped: false,
            audited: BTreeSet::new(),
            cells: BTreeMap::new(),
        })
    }

    /// Makes the workload's scored call, if it has one.
    pub(super) fn score(&mut self, engine: &mut EngineRun) -> Result<(), Refusal> {
        let Some(quiz) = self.job.workload.quiz().filter(|_| !engine.cells.is_empty()) else {
            return Ok(());
        };
        self.observer.step(&format!("{}, the score", engine.name()));
        self.discard_batches();
        let worker = &mut engine.worker;
        let program = self.job.workload.program(&quiz.point).map_err(MissingCell::from);
        let scored = program.and_then(|program| self.shared.admit(worker, &program, 1)).and_then(
            |mut offer| {
                let called = offer.first(|schedule| {
                    self.shared.call_once(worker, &quiz.point, schedule, &quiz.inputs)
                });
                called.map_err(|missing| {
                    missing.kind.because(format!("in the scored call, {missing}"))
                })
            },
        );
        match scored {
            Ok((outputs, _)) => {
                self.picture = self.job.workload.picture(&outputs);
                let scores = (quiz.mark)(&outputs);
                self.journal.add(Entry::Quality { engine: engine.name().to_owned(), scores })
            }
            Err(missing) => self.distrust(engine, missing, "score"),
        }
    }

    /// Times a device's setup at its smallest point, in a worker whose caches are empty.
    pub(super) fn cold_setup(
        &mut self,
        engine: &mut EngineRun,
        points: &[Point],
    ) -> Result<(), Refusal> {
        let smallest = points.iter().find_map(|point| Some((point, engine.cells.get(point)?)));
        let (Some((point, cell)), Ok(cache)) = (smallest, tempfile::tempdir()) else {
            return Ok(());
        };
        let expected = engine.start_time + cell.compile + COLD_COMPILE;
        let is_late =
            self.job.deadline.is_some_and(|deadline| Instant::now() + expected > deadline.aim);
        let identity = engine.worker.identity();
        let spec = self.job.specs.iter().find(|spec| spec.name == engine.name());
        let is_due = match spec.map_or(ColdSetup::Never, |spec| spec.cold_setup) {
            ColdSetup::Never => false,
            ColdSetup::IfInTime => !is_late,
            ColdSetup::Always => true,
        };
        if identity.device.is_none() || identity.runs_command || !is_due {
            return Ok(());
        }
        let folder = cache.path().to_string_lossy().into_owned();
        let mut cold: Environment =
            CACHE_VARIABLES.map(|v| (v.to_owned(), Some(folder.clone()))).into();
        cold.insert(COLD_VARIABLE.to_owned(), Some("1".to_owned()));
        let mut schedule = cell.schedule.clone();
        schedule.environment.extend(cold);

        engine.worker.extend_timeout(COLD_PATIENCE);
        self.discard_batches();
        let staged = self.batches(point, Draw::PILOT, 1);
        let begun =
            staged.and_then(|staged| block::begin(&mut engine.worker, &staged, &schedule, None));
        engine.worker.stop();
        match begun {
            Ok(None) => Ok(()),
            Ok(Some((setup, _))) => {
                let engine = engine.name().to_owned();
                self.journal.add(Entry::ColdSetup { engine, point: point.clone(), setup })
            }
            Err(missing) => self.distrust(engine, missing, "cold setup"),
        }
    }

    /// An engine that is at fault in one of these is trusted with no cell.
    pub(super) fn distrust(
        &mut self,
        engine: &mut EngineRun,
        missing: MissingCell,
        what: &str,
    ) -> Result<(), Refusal> {
        if !missing.kind.is_fault() {
            self.observer.notice(&format!("{} gets no {what}: {missing}", engine.name()));
            return Ok(());
        }
        let cells = std::mem::take(&mut engine.cells);
        engine.fault = Some(missing.clone());
        cells.keys().try_for_each(|point| self.add_missing(engine.name(), point, missing.clone()))
    }
}
