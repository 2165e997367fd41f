//! The rules of the regression gate: which cells are measured again, and which have regressed.

use std::collections::BTreeMap;

use super::change::trimmed_p;
use super::{Change, holm};

/// The chance of any false alarm in a whole comparison.
pub const FALSE_ALARMS: f64 = 0.05;

/// Every cell gets this many pairs of rounds. They only pick the suspects.
pub const SCREENING: u32 = 6;

/// Suspects get this many new pairs at a time, for as long as they stay suspect.
pub const STRETCH: u32 = 12;

/// The test on trimmed means assumes more about the noise than the rank test does, so it judges
/// only changes that pass the threshold by this factor.
const CLEARLY: f64 = 1.1;

/// Each round's median, by round.
pub type Rounds = BTreeMap<u32, f64>;

/// One cell on both sides.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub base: &'a Rounds,
    pub new: &'a Rounds,
    /// Where the sides were measured in turn: how many of the rounds were screening.
    pub screening: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ruling {
    Slower,
    /// No outcome of so few rounds could have been significant.
    TooFewRounds,
    Faster,
    Unchanged,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Judgement {
    pub ruling: Ruling,
    /// The new time over the base's.
    pub ratio: f64,
    /// After Holm's correction. Absent for a cell that the screening cleared.
    pub p: Option<f64>,
    /// The rounds that were used, on the side that has fewer.
    pub rounds: usize,
}

impl Evidence<'_> {
    /// Whether it is worth more rounds. Dropping a cell early cannot cause a false alarm.
    pub fn is_suspect(&self, threshold: f64) -> bool {
        let bar = 1.0 + threshold / 2.0;
        let pairs = self.pairs().unwrap_or_default();
        // Two or three stalls in the base's six rounds can hide a slowdown from any estimate.
        let slower = pairs.iter().filter(|(base, new)| new / base > bar).count();
        Change::paired(&pairs).is_some_and(|change| change.ratio > bar || 2 * slower >= pairs.len())
    }

    /// By the screening alone. Under another threshold than the gate's, or with the sides swapped, a
    /// cell can be suspect and have no later rounds.
    fn was_cleared(&self, threshold: f64) -> bool {
        let untested = self.screening.is_some_and(|rounds| self.pairs_from(rounds).is_empty());
        untested && !self.is_suspect(threshold)
    }

    fn pairs_from(&self, first: u32) -> Vec<(f64, f64)> {
        let pair = |(round, base): (&u32, &f64)| Some((*base, *self.new.get(round)?));
        self.base.range(first..).filter_map(pair).collect()
    }

    /// The rounds that made a cell suspect would count against it twice, so later ones replace them.
    fn pairs(&self) -> Option<Vec<(f64, f64)>> {
        let later = self.pairs_from(self.screening?);
        Some(if later.is_empty() { self.pairs_from(0) } else { later })
    }

    fn change(&self, threshold: f64) -> Option<Change> {
        let times = |rounds: &Rounds| rounds.values().copied().collect::<Vec<_>>();
        if let Some(pairs) = self.pairs() {
            return Change::paired(&pairs);
        }
        let base = times(self.base);
        let new = times(self.new);
        let ranked = Change::separate(&base, &new, 1.0 + threshold)?;
        let trimmed = trimmed_p(&base, &new, (1.0 + threshold) * CLEARLY);
        Some(Change { p: trimmed.map_or(ranked.p, |p| p.min(ranked.p)), ..ranked })
    }
}

/// Judges a whole suite at once. `threshold` is the share of a time below which no change counts.
pub fn judge(suite: &[Evidence<'_>], threshold: f64) -> Vec<Judgement> {
    let unknown = Change { ratio: 1.0, p: 1.0, least_p: 1.0 };
    let tested = || suite.iter().filter(|cell| !cell.was_cleared(threshold));
    let changes = |reversed: bool| {
        tested().map(move |&cell| {
            let cell =
                if reversed { Evidence { base: cell.new, new: cell.base, ..cell } } else { cell };
            cell.change(threshold).unwrap_or(unknown)
        })
    };
    let adjusted = |reversed| {
        let p = |change: Change| if change.ratio > 1.0 + threshold { change.p } else { 1.0 };
        holm(&changes(reversed).map(p).collect::<Vec<_>>())
    };
    let level = FALSE_ALARMS / tested().count().max(1) as f64;
    let mut outcomes = adjusted(false).into_iter().zip(adjusted(true));
    let judgement = |cell: &Evidence<'_>| {
        let Change { ratio, least_p, .. } = cell.change(threshold).unwrap_or(unknown);
        let rounds = cell.pairs().map_or(cell.base.len().min(cell.new.len()), |pairs| pairs.len());
        let outcome = if cell.was_cleared(threshold) { None } else { outcomes.next() };
        let (ruling, p) = match outcome {
            None => (Ruling::Unchanged, None),
            Some((slower, _)) if slower <= FALSE_ALARMS => (Ruling::Slower, Some(slower)),
            Some((slower, _)) if least_p > level => (Ruling::TooFewRounds, Some(slower)),
            Some((_, faster)) if faster <= FALSE_ALARMS => (Ruling::Faster, Some(faster)),
            Some((slower, _)) => (Ruling::Unchanged, Some(slower)),
        };
        Judgement { ruling, ratio, p, rounds }
    };
    suite.iter().map(judgement).collect()
}
