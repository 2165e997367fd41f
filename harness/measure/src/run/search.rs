//! The tuner's search: turn one knob at a time, and keep each clear gain.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use overtake_array::Schedule;
use overtake_device::{Knob, SearchSpace, Settings, Shape};

use super::TuningTrial;
use crate::{Dropped, MissingCell, Nanos};

/// A candidate must take less than this share of the best's time, and again when both are timed anew.
const MARGIN: f64 = 0.985;

/// The search of one point.
pub struct Search<'a> {
    pub space: &'a dyn SearchSpace,
    /// The products whose tiles an earlier search has tried.
    pub settled: &'a BTreeSet<Shape>,
    /// No knob is turned after this.
    pub deadline: Instant,
    /// The longest that one call may take.
    pub patience: Duration,
}

pub struct Found {
    pub best: Schedule,
    /// The best's latest time.
    pub time: Nanos,
    /// The first schedule's time over the best's, from the trials in which each beat the last.
    pub gain: f64,
    pub trials: usize,
    /// The products whose tiles were all tried.
    pub settled: Vec<Shape>,
    /// Whether the deadline ended the search.
    pub is_cut_short: bool,
    /// Whether none of the starts ran, so that nothing was searched and nothing is worth saving.
    pub is_fallback: bool,
    /// The candidates that a device did not run.
    pub dropped: Vec<Dropped>,
    /// Of the other candidates that were passed over, such as for a wrong answer.
    pub faults: Vec<MissingCell>,
}

impl Search<'_> {
    /// The starts are tried whatever the deadline, since a saved schedule replaces them in a run.
    pub fn run(&self, trial: &mut TuningTrial<'_, '_>) -> Result<Found, MissingCell> {
        let starts = self.space.starts();
        let mut offer = trial.offer.clone();
        offer.schedules = starts.clone().into();
        let (time, best) =
            offer.first(|start| Ok((trial.time(start, self.patience)?, start.clone())))?;
        let mut found = Found {
            time,
            is_fallback: !starts.contains(&best),
            best,
            dropped: offer.dropped,
            gain: 1.0,
            trials: 1,
            settled: Vec::new(),
            is_cut_short: false,
            faults: Vec::new(),
        };
        if found.is_fallback {
            return Ok(found);
        }
        offer
            .schedules
            .into_iter()
            .try_for_each(|start| self.challenge(trial, &mut found, start))?;
        for knob in self.space.knobs() {
            if matches!(knob, Knob::Tile(shape) if self.settled.contains(&shape)) {
                continue;
            }
            for candidate in self.space.variations(&found.best, knob) {
                if Instant::now() >= self.deadline {
                    return Ok(Found { is_cut_short: true, ..found });
                }
                self.challenge(trial, &mut found, candidate)?;
            }
            // A chain uses no tile, so it has tried none.
            if let (Knob::Tile(shape), None) = (knob, Settings::from(&found.best).chain_rows) {
                found.settled.push(shape);
            }
        }
        Ok(found)
    }

    /// Times a candidate, which becomes the best if it wins twice.
    fn challenge(
        &self,
        trial: &mut TuningTrial<'_, '_>,
        found: &mut Found,
        candidate: Schedule,
    ) -> Result<(), MissingCell> {
        let beats = |time: Nanos, best: Nanos| time.as_f64() < MARGIN * best.as_f64();
        found.trials += 1;
        let mut offer = trial.offer.clone();
        let timed = offer.attempt(&candidate, |candidate| trial.time(candidate, self.patience));
        found.dropped.extend(offer.dropped);
        match timed {
            Ok(Some(time)) if beats(time, found.time) => {
                found.time = trial.time(&found.best, self.patience)?;
                let again = trial.time(&candidate, self.patience)?;
                if beats(again, found.time) {
                    found.gain *= found.time.as_f64() / again.as_f64();
                    found.best = candidate;
                    found.time = again;
                }
            }
            Err(missing) if missing.kind.is_fault() => {
                let candidate = self.space.describe(&candidate);
                let reason = format!("a candidate ({candidate}) was dropped: {missing}");
                found.faults.push(missing.kind.because(reason));
            }
            _ => {}
        }
        Ok(())
    }
}
