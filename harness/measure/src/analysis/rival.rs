//! What a device is held against, and how it fares at one point.

use overtake_array::{EngineRole, Point};
use serde::Serialize;

use super::gate::Rounds;
use super::{Estimate, FEWEST_ROUNDS, Summary, Verdict, Withheld, estimate, ratios};
use crate::record::EngineEntry;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub enum Rival {
    /// The library baseline, or the engine that `--baseline` names.
    Engine(String),
    /// Whichever CPU engine has the least median at each size.
    Fastest,
}

impl From<Rival> for String {
    fn from(rival: Rival) -> Self {
        match rival {
            Rival::Engine(name) => name,
            Rival::Fastest => "fastest".to_owned(),
        }
    }
}

/// An engine against a rival at one point.
#[derive(Clone, Debug)]
pub struct Matchup<'a> {
    /// The engine that the rival is there.
    pub against: &'a str,
    /// Its time over the engine's, by round, and their median.
    pub ratios: Rounds,
    pub speedup: Estimate,
    /// Only a device gets one.
    pub verdict: Option<Verdict>,
}

impl Summary {
    /// The engines of this role, in the run's order.
    pub fn with_role(&self, role: EngineRole) -> impl Iterator<Item = &str> {
        self.engines
            .iter()
            .filter(move |entry| entry.role() == role)
            .map(|entry| entry.engine.as_str())
    }

    pub fn role(&self, engine: &str) -> Option<EngineRole> {
        self.engine(engine).map(EngineEntry::role)
    }

    /// The engines that a device's verdicts may be against. A reference decides nothing.
    pub fn cpu_engines(&self) -> impl Iterator<Item = &str> {
        self.with_role(EngineRole::Library).chain(self.with_role(EngineRole::Tuned))
    }

    pub fn library(&self) -> Option<Rival> {
        self.with_role(EngineRole::Library).next().map(|name| Rival::Engine(name.to_owned()))
    }

    /// The one that decides whether a device beats the CPU, and that a loss is explained against.
    pub fn main_rival(&self) -> Rival {
        self.header.baseline.clone().map_or(Rival::Fastest, Rival::Engine)
    }

    /// Those that each device has a verdict against, with the main one last.
    pub fn rivals(&self) -> Vec<Rival> {
        let has_both = self.header.baseline.is_none() && self.cpu_engines().count() > 1;
        self.library().filter(|_| has_both).into_iter().chain([self.main_rival()]).collect()
    }

    pub fn matchup(&self, point: &Point, engine: &str, rival: &Rival) -> Option<Matchup<'_>> {
        let measured = self.figures(point, engine)?;
        let timed = self
            .engines_of(rival)
            .filter_map(|entry| Some((entry.engine.as_str(), self.figures(point, &entry.engine)?)));
        let (against, theirs) = timed.min_by(|a, b| a.1.time.median.total_cmp(&b.1.time.median))?;
        let ratios = ratios(&theirs.rounds, &measured.rounds);
        let speedup = estimate(ratios.values().copied())?;
        let is_judged =
            self.role(engine) == Some(EngineRole::Device) && self.withheld(rival).is_none();
        let verdict = speedup.interval.filter(|_| is_judged).map(Verdict::of);
        Some(Matchup { against, ratios, speedup, verdict })
    }

    /// Why this run can give no verdict against a rival at any size, if so.
    pub(super) fn withheld(&self, rival: &Rival) -> Option<Withheld> {
        let mut handicaps =
            self.engines_of(rival).filter_map(|entry| entry.identity.handicap.as_ref());
        if self.engines_of(rival).next().is_none() {
            Some(Withheld::NoBaseline)
        } else if !self.complete {
            Some(Withheld::Incomplete)
        } else if let Some(handicap) = handicaps.next() {
            Some(Withheld::Handicap { reason: handicap.reason.clone() })
        } else {
            (self.header.rounds < FEWEST_ROUNDS).then_some(Withheld::TooFewRounds)
        }
    }

    fn engines_of(&self, rival: &Rival) -> impl Iterator<Item = &EngineEntry> {
        self.engines.iter().filter(move |entry| match rival {
            Rival::Engine(name) => entry.engine == *name,
            Rival::Fastest => matches!(entry.role(), EngineRole::Library | EngineRole::Tuned),
        })
    }
}
