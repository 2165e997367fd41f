//! Meeting each engine before any round: what it is, what fits it, its timer, its score, and its
//! setup with cold caches.

use std::collections::BTreeMap;

use overtake_array::{Environment, Point, text};

use super::block::{self, Counts};
use super::{Entrant, Purse, Run};
use crate::fresh::{Feed, Source};
use crate::record::{EngineEntry, Entry};
use crate::worker::{COLD_VARIABLE, Contender, Crew};
use crate::{Gap, GapKind, Refusal, stream, timer};

/// Where drivers keep compiled kernels.
const CACHE_VARIABLES: [&str; 3] = ["XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"];

impl Run<'_> {
    /// Refuses the job if it leaves nothing to measure, unless an engine is to blame.
    pub(super) fn enter(
        &mut self,
        points: &[Point],
        leaders: &[Entrant],
    ) -> Result<Vec<Entrant>, Refusal> {
        let points = self.supplied(points)?;
        let mut entrants = Vec::new();
        self.observer.begin("preparing", self.job.contenders.len() * points.len());
        for contender in self.job.contenders.iter().filter(|_| !points.is_empty()) {
            match self.meet(contender, points.len()) {
                Ok(mut entrant) => {
                    self.introduce(&entrant)?;
                    let leader = leaders.iter().find(|leader| leader.crew.name() == contender.name);
                    self.pilot(&mut entrant, &points, leader)?;
                    // The gate is about calls' times alone, and has a minute.
                    if self.journal.record.header.pair.is_none() {
                        self.extras(&mut entrant, &points)?;
                    }
                    entrant.crew.dismiss();
                    entrants.push(entrant);
                }
                Err(gap) => {
                    self.observer.notice(&format!("{}: {gap}", contender.name));
                    for point in &points {
                        let (engine, point, gap) =
                            (contender.name.clone(), point.clone(), gap.clone());
                        self.journal.add(Entry::Gap { engine, point, gap })?;
                    }
                }
            }
        }
        let gaps = self.journal.record.entries.iter().filter_map(|entry| match entry {
            Entry::Gap { point, gap, .. } => Some((point, gap)),
            _ => None,
        });
        let blameless = gaps.clone().all(|(_, gap)| !gap.kind.is_fault());
        match gaps.min_by_key(|(point, _)| *point) {
            Some((point, gap)) if blameless && entrants.iter().all(|e| e.cells.is_empty()) => {
                Err(Refusal(format!("no size can be measured. At {point}, {gap}")))
            }
            _ => Ok(entrants),
        }
    }

    /// The points for which `--inputs` holds enough distinct batches.
    pub(super) fn supplied(&mut self, points: &[Point]) -> Result<Vec<Point>, Refusal> {
        let Source::File(inputs) = self.source else { return Ok(points.to_vec()) };
        let mut kept = Vec::new();
        for point in points {
            let needed = Counts::fewest(false).total() * stream::burst(point).unwrap_or(1);
            let batches = inputs.rows() / point.batch() as usize;
            let mut distinct = 0;
            if batches > 0 {
                let ports = self.job.workload.program(point)?.fresh();
                let mut feed = Feed::new(self.source, point, &ports, 0);
                distinct = (0..needed).take_while(|_| feed.next().is_some()).count();
            }
            if distinct == needed {
                kept.push(point.clone());
                continue;
            }
            let repeats =
                if distinct < batches { ", since the others repeat their rows" } else { "" };
            let gap = GapKind::FewInputs.because(format!(
                "--inputs holds {distinct} of the {needed} distinct batches that a session needs\
                 {repeats}; give at least {} different rows",
                text::count(needed as u64 * point.batch())
            ));
            for contender in &self.job.contenders {
                self.add_gap(&contender.name, point, gap.clone())?;
            }
        }
        Ok(kept)
    }

    fn meet(&self, contender: &Contender, points: usize) -> Result<Entrant, Gap> {
        let mut crew = self.rig.muster(contender)?;
        let offloads = crew.identity().device.is_some();
        let timer_scale =
            if offloads { timer::calibrate(|amount| crew.fence(amount))? } else { None };
        let purse = Purse::new(self.job.budget, self.job.rounds, points, timer_scale.is_some());
        Ok(Entrant { crew, timer_scale, purse, cells: BTreeMap::new() })
    }

    fn introduce(&mut self, Entrant { crew, timer_scale, .. }: &Entrant) -> Result<(), Refusal> {
        if let Some(correction) = crew.correction() {
            self.observer.notice(correction);
        }
        let used = self.job.first_program().map(|program| program.formats()).unwrap_or_default();
        let mut identity = crew.identity().clone();
        identity.formats.retain(|name, _| used.iter().any(|dtype| dtype.to_string() == *name));
        self.journal.add(Entry::Engine(EngineEntry {
            engine: crew.name().to_owned(),
            identity,
            correction: crew.correction().map(str::to_owned),
            timer_scale: *timer_scale,
        }))
    }

    /// The score and the cold setup. An engine that fails at either is trusted with no cell.
    fn extras(&mut self, entrant: &mut Entrant, points: &[Point]) -> Result<(), Refusal> {
        let Some(smallest) = points.iter().find(|&point| entrant.cells.contains_key(point)) else {
            return Ok(());
        };
        let entries = self.quality(&mut entrant.crew).and_then(|quality| {
            Ok([quality, self.cold_setup(entrant, smallest)?].into_iter().flatten())
        });
        match entries {
            Ok(mut entries) => entries.try_for_each(|entry| self.journal.add(entry)),
            Err(gap) if gap.kind.is_fault() => std::mem::take(&mut entrant.cells)
                .keys()
                .try_for_each(|point| self.add_gap(entrant.crew.name(), point, gap.clone())),
            Err(gap) => {
                self.observer.notice(&format!("{} gets no score: {gap}", entrant.crew.name()));
                Ok(())
            }
        }
    }

    fn quality(&mut self, crew: &mut Crew) -> Result<Option<Entry>, Gap> {
        let Some(quiz) = self.job.workload.quiz() else { return Ok(None) };
        let schedules = self.rig.admit(crew, &self.job.workload.program(&quiz.point)?, 1)?;
        let (outputs, _) =
            (self.rig.call_once(crew, &quiz.point, &schedules[0], &quiz.inputs, true))
                .map_err(|gap| gap.kind.because(format!("in the scored call, {gap}")))?;
        self.picture = self.job.workload.picture(&outputs);
        Ok(Some(Entry::Quality { engine: crew.name().to_owned(), scores: (quiz.mark)(&outputs) }))
    }

    fn cold_setup(&mut self, entrant: &mut Entrant, point: &Point) -> Result<Option<Entry>, Gap> {
        let (Some(_), Ok(cache)) = (&entrant.crew.identity().device, tempfile::tempdir()) else {
            return Ok(None);
        };
        let folder = cache.path().to_string_lossy().into_owned();
        let mut cold: Environment =
            CACHE_VARIABLES.map(|v| (v.to_owned(), Some(folder.clone()))).into();
        cold.insert(COLD_VARIABLE.to_owned(), Some("1".to_owned()));
        let mut schedule = entrant.cells[point].schedule.clone();
        schedule.environment.extend(cold);

        let staged = self.rig.stage(point)?;
        let mut feed = Feed::new(self.source, point, &staged.program.fresh(), 0);
        block::fill(&mut self.rig, &staged, &mut feed, 0..1)?;
        let begun = block::begin(&mut entrant.crew, &staged, &schedule, None);
        entrant.crew.dismiss();
        let (engine, point) = (entrant.crew.name().to_owned(), point.clone());
        Ok(begun?.map(|(setup, _)| Entry::ColdSetup { engine, point, setup }))
    }
}
