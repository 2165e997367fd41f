//! After the planned rounds: narrowing each crossover's bracket, and settling ties above a win.

use std::collections::BTreeSet;

use overtake_array::Point;

use super::{Entrant, Run};
use crate::analysis::{Finding, Summary};
use crate::record::Entry;
use crate::{BASELINE, Refusal};

const MOST_ROUNDS: u32 = 15;

/// At 9, 12 and 15 rounds, the interval leaves out one more round at each end.
const MORE_ROUNDS: u32 = 3;

impl Run<'_> {
    pub(super) fn refine(&mut self, entrants: &mut [Entrant]) -> Result<(), Refusal> {
        let summary = self.so_far();
        let compared = |entrant: &Entrant| is_compared(&summary, entrant.crew.name());
        let (new, tied) = self.bisection(&summary);
        let new = self.declare(new, true)?;
        let new = self.supplied(&new)?;
        if !new.is_empty() {
            self.observer.begin("preparing to bisect", entrants.len() * new.len());
            for entrant in entrants.iter_mut() {
                self.pilot(entrant, &new, None)?;
                entrant.crew.dismiss();
            }
            // Starting workers is much of a round's cost, so the ties share these rounds.
            let points = [&new[..], &tied].concat();
            let takes = |entrant: &Entrant, point: &Point| compared(entrant) || new.contains(point);
            self.rounds("bisecting", entrants, &takes, &points, self.job.rounds)?;
        }
        loop {
            let (points, rounds) = self.unresolved();
            if points.is_empty() {
                return Ok(());
            }
            let count = MORE_ROUNDS - rounds % MORE_ROUNDS;
            self.rounds(
                "settling ties",
                entrants,
                &|entrant, _| compared(entrant),
                &points,
                count,
            )?;
        }
    }

    /// New sizes just inside both ends of each bracket, and the ties that may share their rounds.
    fn bisection(&self, summary: &Summary) -> (Vec<Point>, Vec<Point>) {
        let (mut new, mut tied) = (BTreeSet::new(), BTreeSet::new());
        for finding in own_findings(summary) {
            let Some(crossover) = &finding.crossover else { continue };
            let Some(wins_from) = crossover.wins_from else { continue };
            let at = |size: u64| self.at(&finding.fixed, size);

            let ties = crossover.ties.iter().copied().filter(|&size| size < wins_from);
            let bracket: Vec<u64> =
                crossover.last_loss.into_iter().chain(ties).chain([wins_from]).collect();
            for pair in [bracket.first_chunk(), bracket.last_chunk()].into_iter().flatten() {
                let &[low, high] = pair;
                new.extend(self.job.sweep.bisect(low, high).into_iter().map(at));
            }
            if 2 * self.job.rounds <= MOST_ROUNDS {
                tied.extend(crossover.ties.iter().copied().map(at));
            }
        }
        new.retain(|point| summary.points.iter().all(|(known, _)| known != point));
        (new.into_iter().collect(), tied.into_iter().collect())
    }

    /// The ties above a win that may have more rounds, and the most rounds that any has had.
    fn unresolved(&self) -> (Vec<Point>, u32) {
        let summary = self.so_far();
        let (mut points, mut most) = (BTreeSet::new(), 0);
        for finding in own_findings(&summary) {
            for size in finding.crossover.iter().flat_map(|crossover| crossover.unresolved()) {
                let point = self.at(&finding.fixed, size);
                let rounds =
                    summary.figures(&point, &finding.engine).map(|f| f.rounds.len() as u32);
                if let Some(rounds) = rounds.filter(|&rounds| rounds < MOST_ROUNDS) {
                    most = most.max(rounds);
                    points.insert(point);
                }
            }
        }
        (points.into_iter().collect(), most)
    }

    fn at(&self, fixed: &Point, size: u64) -> Point {
        fixed.clone().with(self.job.sweep.axis(), size)
    }

    /// The summary that the run would have if it ended now.
    fn so_far(&self) -> Summary {
        let mut record = self.journal.record.clone();
        record.entries.push(Entry::End);
        Summary::new(&record)
    }
}

/// A peer's crossover gets no more sizes or rounds than it has.
fn own_findings(summary: &Summary) -> impl Iterator<Item = &Finding> {
    summary.findings.iter().filter(|finding| is_compared(summary, &finding.engine))
}

/// Whether a verdict of Overtake's own rests on this engine's times.
fn is_compared(summary: &Summary, engine: &str) -> bool {
    engine == BASELINE || summary.device(engine).is_some() && summary.counterpart(engine).is_none()
}
