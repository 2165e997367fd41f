//! The schedules that an engine offers for a program, and what happens when one does not run.
//!
//! A driver may refuse a kernel, or crash or hang on it. That costs a device only the schedule, and
//! when none is left, its fallbacks are tried in turn. A CPU engine is never excused so: on its
//! second-best schedule it would hand the device a false win.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use overtake_array::Schedule;
use serde::{Deserialize, Serialize};

use crate::{MissingCell, MissingKind};

#[derive(Clone, Debug)]
pub struct Offer {
    /// Those that are worth timing and have not been tried yet, the likeliest first.
    pub schedules: VecDeque<Schedule>,
    /// In the order that they failed.
    pub dropped: Vec<Dropped>,
    fallbacks: VecDeque<Schedule>,
    /// The time that failures may still take. A driver that always hangs must not cost a timeout
    /// for each schedule.
    patience: Duration,
}

/// A schedule that did not run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    pub schedule: Schedule,
    pub reason: String,
}

impl std::fmt::Display for Dropped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let settings = self.schedule.settings.iter().filter(|(name, _)| !name.contains('.'));
        let settings: Vec<_> = settings.map(|(name, value)| format!("{name} {value}")).collect();
        let words = if settings.is_empty() { "plain".to_owned() } else { settings.join(", ") };
        write!(f, "a schedule ({words}) was dropped: {}", self.reason)
    }
}

impl Offer {
    /// With no `patience`, nothing is dropped.
    pub(crate) fn new(
        schedules: Vec<Schedule>,
        fallbacks: Vec<Schedule>,
        patience: Duration,
    ) -> Self {
        Self {
            schedules: schedules.into(),
            dropped: Vec::new(),
            fallbacks: fallbacks.into(),
            patience,
        }
    }

    /// Leaves this schedule as the only one that may be tried.
    pub(crate) fn insist_on(&mut self, schedule: Schedule) {
        self.schedules = [schedule].into();
        self.fallbacks.clear();
    }

    /// What `run` gives for the first schedule that runs. If none does, the first failure.
    pub fn first<T>(
        &mut self,
        mut run: impl FnMut(&Schedule) -> Result<T, MissingCell>,
    ) -> Result<T, MissingCell> {
        while let Some(schedule) = self.schedules.pop_front().or_else(|| self.fallbacks.pop_front())
        {
            match self.attempt(&schedule, &mut run) {
                Ok(Some(result)) => return Ok(result),
                Ok(None) => {}
                // A fallback that does not fit says nothing of why it was needed.
                Err(missing) if missing.kind == MissingKind::TooLarge && self.has_dropped() => {}
                Err(missing) => return Err(missing),
            }
        }
        let reason = self.dropped.first().map_or("no schedule is left", |first| &first.reason);
        Err(MissingKind::Failed.because(reason))
    }

    /// Runs every schedule, or else the first fallback that runs. Returns the last result.
    pub fn each<T>(
        &mut self,
        mut run: impl FnMut(&Schedule) -> Result<T, MissingCell>,
    ) -> Result<T, MissingCell> {
        let mut last = self.first(&mut run)?;
        while let Some(schedule) = self.schedules.pop_front() {
            last = self.attempt(&schedule, &mut run)?.unwrap_or(last);
        }
        Ok(last)
    }

    /// `None` if the schedule is dropped. A wrong answer is never excused.
    pub(crate) fn attempt<T>(
        &mut self,
        schedule: &Schedule,
        run: impl FnOnce(&Schedule) -> Result<T, MissingCell>,
    ) -> Result<Option<T>, MissingCell> {
        let start = Instant::now();
        match run(schedule) {
            Err(missing) if missing.kind == MissingKind::Failed => {
                self.patience = self.patience.saturating_sub(start.elapsed());
                if self.patience.is_zero() {
                    return Err(missing);
                }
                let reason = crate::record::publishable(&missing.reason);
                self.dropped.push(Dropped { schedule: schedule.clone(), reason });
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn has_dropped(&self) -> bool {
        !self.dropped.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use MissingKind::{Failed, TooLarge, WrongAnswer};

    use super::*;

    /// Schedules 1 and 2, and fallbacks 3 and 4. Returns those that ran, and the reasons for drops.
    fn each(
        patience: Duration,
        faults: &[(usize, MissingKind)],
    ) -> Result<(Vec<usize>, Vec<String>), MissingCell> {
        let numbered = |number| {
            let mut schedule = Schedule::default();
            schedule.threads = Some(number);
            schedule
        };
        let mut offer =
            Offer::new([1, 2].map(numbered).into(), [3, 4].map(numbered).into(), patience);
        let mut ran = Vec::new();
        offer.each(|schedule| {
            match faults.iter().find(|(number, _)| Some(*number) == schedule.threads) {
                Some((number, kind)) => return Err(kind.because(number)),
                None => ran.extend(schedule.threads),
            }
            Ok(())
        })?;
        Ok((ran, offer.dropped.into_iter().map(|dropped| dropped.reason).collect()))
    }

    #[test]
    fn fallbacks_run_only_when_no_schedule_does() -> Result<(), MissingCell> {
        let each = |faults: &[_]| each(Duration::MAX, faults);
        assert_eq!(each(&[])?, (vec![1, 2], vec![]));
        assert_eq!(each(&[(1, Failed)])?, (vec![2], vec!["1".into()]));
        assert_eq!(each(&[(2, Failed)])?, (vec![1], vec!["2".into()]));
        assert_eq!(each(&[(1, Failed), (2, Failed)])?.0, [3]);
        assert_eq!(each(&[(1, Failed), (2, Failed), (3, TooLarge)])?.0, [4]);
        assert_eq!(each(&[1, 2, 3, 4].map(|number| (number, Failed))), Err(Failed.because(1)));
        Ok(())
    }

    #[test]
    fn a_wrong_answer_is_never_dropped_nor_is_anything_once_patience_ends() {
        assert_eq!(each(Duration::MAX, &[(2, WrongAnswer)]), Err(WrongAnswer.because(2)));
        assert_eq!(each(Duration::ZERO, &[(2, Failed)]), Err(Failed.because(2)));
    }
}
