//! The tuner's search: turn one knob at a time, and keep each clear gain.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use overtake_array::Schedule;
use overtake_device::{Knob, SearchSpace, Settings, Shape};

use super::TuningTrial;
use crate::{MissingCell, Nanos};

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
    /// Of the candidates that were dropped.
    pub faults: Vec<MissingCell>,
}

impl Search<'_> {
    /// The starts are tried whatever the deadline, since a saved schedule replaces them in a run.
    pub fn run(&self, trial: &mut TuningTrial<'_, '_>) -> Result<Found, MissingCell> {
        let mut starts = self.space.starts().into_iter();
        let best = starts.next().unwrap_or_default();
        let mut found = Found {
            time: trial.time(&best, self.patience)?,
            best,
            gain: 1.0,
            trials: 1,
            settled: Vec::new(),
            is_cut_short: false,
            faults: Vec::new(),
        };
        starts.try_for_each(|candidate| self.challenge(trial, &mut found, candidate))?;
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
        match trial.time(&candidate, self.patience) {
            Ok(time) if beats(time, found.time) => {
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
