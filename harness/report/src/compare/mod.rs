//! Comparing two sets of runs, cell by cell, for regressions.

mod accepted;
mod matching;
mod notes;
mod page;

pub use accepted::Accepted;
use matching::{Held, Matching};
use overtake_measure::REFERENCE;
use overtake_measure::analysis::Figures;
use overtake_measure::analysis::gate::{self, Evidence, Judgement, Ruling};
use overtake_measure::run::Cells;

use crate::ResultTable;

pub struct Terms {
    /// The share of a time below which no change counts.
    pub threshold: f64,
    /// With none, all but the evaluator.
    pub engines: Vec<String>,
    /// Whether to compare across machines, workload versions and the like.
    pub anyway: bool,
    pub owed: Owed,
    pub base: Base,
}

/// Which of the base's timed cells the new side must have timed too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owed {
    Everything,
    /// Those of the runs that it is held against: one record cannot answer for a whole store.
    MatchedRuns,
    Nothing,
}

/// Which of the base's runs a cell is taken from.
#[derive(Clone, Copy)]
pub enum Base {
    Newest,
    /// The first that timed it, so that later runs cannot move the bar.
    First,
}

impl Terms {
    fn judges(&self, engine: &str) -> bool {
        match &self.engines[..] {
            [] => engine != REFERENCE,
            names => names.iter().any(|name| name.trim() == engine),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Passed,
    /// A cell is slower or has lost its time, or an engine has failed or given a wrong answer.
    Regressed,
    TooFewRounds,
    NothingToCompare,
}

pub struct Comparison<'a> {
    threshold: f64,
    sides: [&'a [&'a ResultTable]; 2],
    matching: Matching<'a>,
    /// The pairs that have a time on both sides.
    compared: Vec<Compared<'a>>,
    /// New cells in which an engine failed, or which have lost the time that the base has.
    faults: Vec<Held<'a>>,
    /// Cells of the base that the new runs should have, and lack.
    lost: Vec<Held<'a>>,
}

struct Compared<'a> {
    held: [Held<'a>; 2],
    figures: [&'a Figures; 2],
    judgement: Judgement,
}

impl<'a> Comparison<'a> {
    pub fn new(base: &'a [&'a ResultTable], new: &'a [&'a ResultTable], terms: &Terms) -> Self {
        let matching = matching::matching([base, new], terms);
        let timed = matching.pairs.iter().filter_map(|&held @ [base, new]| {
            Some((held, [base.cell.figures()?, new.cell.figures()?]))
        });
        let timed: Vec<_> = timed.collect();
        let evidence = timed.iter().map(|(held, [base, new])| Evidence {
            base: &base.rounds,
            new: &new.rounds,
            screening: screening(held),
        });
        let judgements = gate::judge(&evidence.collect::<Vec<_>>(), terms.threshold);
        let compared = timed.into_iter().zip(judgements);
        let compared =
            compared.map(|((held, figures), judgement)| Compared { held, figures, judgement });
        Self {
            threshold: terms.threshold,
            sides: [base, new],
            compared: compared.collect(),
            faults: faults(&matching, terms),
            lost: matching.unmatched(terms.owed),
            matching,
        }
    }

    pub fn conclusion(&self) -> Conclusion {
        if self.ruled(Ruling::Slower).next().is_some() || !self.faults.is_empty() {
            Conclusion::Regressed
        } else if self.compared.is_empty() {
            Conclusion::NothingToCompare
        } else if !self.lost.is_empty() {
            Conclusion::Regressed
        } else if self.ruled(Ruling::TooFewRounds).next().is_some() {
            Conclusion::TooFewRounds
        } else {
            Conclusion::Passed
        }
    }

    /// The new cells that look slower by half the threshold, by engine and point.
    pub fn suspects(&self) -> Cells {
        let slower =
            self.compared.iter().filter(|pair| pair.judgement.ratio > 1.0 + self.threshold / 2.0);
        slower
            .map(|pair| pair.held[1].cell)
            .map(|cell| (cell.engine.clone(), cell.point.clone()))
            .collect()
    }

    fn ruled(&self, ruling: Ruling) -> impl Iterator<Item = &Compared<'a>> {
        self.compared.iter().filter(move |cell| cell.judgement.ruling == ruling)
    }
}

fn faults<'a>(matching: &Matching<'a>, terms: &Terms) -> Vec<Held<'a>> {
    let Matching { pairs, mismatched, only_new, .. } = matching;
    let is_owed = |[base, new]: &[Held<'_>; 2]| {
        let is_planned = base.result_table.planned(&base.cell.point)
            && new.result_table.planned(&new.cell.point);
        terms.owed != Owed::Nothing && is_planned && base.cell.figures().is_some()
    };
    let others = mismatched.iter().map(|[_, new]| new).chain(only_new).map(|held| (*held, false));
    let new = pairs.iter().map(|pair| (pair[1], is_owed(pair))).chain(others);
    let failed = |(held, owed): &(Held<'_>, bool)| {
        held.cell.missing().is_some_and(|missing| *owed || missing.kind.is_fault())
    };
    new.filter(failed).map(|(held, _)| held).collect()
}

/// The number of screening rounds, if the two runs were measured in turn.
fn screening([base, new]: &[Held<'_>; 2]) -> Option<u32> {
    let base = &base.summary.header;
    let new = &new.summary.header;
    (new.pair.is_some() && new.pair == base.pair).then_some(new.rounds)
}
