//! The order of the workloads, their groups and their pages.

use std::collections::{BTreeMap, BTreeSet};

use overtake_workloads::GROUPS;

use super::cards::Card;
use super::gallery::Names;
use crate::ResultTable;
use crate::document::{Cell, Link};

/// The group of whatever is not built in.
const OTHERS: &str = "Other workloads";

/// Sorts by group, then by place in it, and then by name.
pub(super) fn rank(name: &str) -> (usize, usize, &str) {
    let mut groups = GROUPS.iter().enumerate();
    let found = groups.find_map(|(group, (_, members))| {
        Some((group, members.iter().position(|member| *member == name)?))
    });
    let (group, place) = found.unwrap_or((GROUPS.len(), 0));
    (group, place, name)
}

pub(super) fn group(name: &str) -> &'static str {
    GROUPS.get(rank(name).0).map_or(OTHERS, |(heading, _)| heading)
}

/// What a built-in workload does, as a sentence.
pub(super) fn summary(name: &str) -> Option<String> {
    let mut all = overtake_workloads::all().into_iter().map(|workload| workload.about());
    Some(all.find(|about| about.name == name)?.summary + ".")
}

/// Those that any card has.
pub(super) struct Workloads<'a> {
    /// In their order.
    pub names: Vec<&'a str>,
    stems: BTreeMap<&'a str, String>,
}

impl<'a> Workloads<'a> {
    pub fn of(cards: &[Card<'a>]) -> Self {
        let runs = cards.iter().flat_map(|card| &card.shown);
        let ranked: BTreeSet<_> = runs.map(|run| rank(&run.origin.workload)).collect();
        let names: Vec<&str> = ranked.into_iter().map(|(.., name)| name).collect();
        let mut stems = Names::default();
        Self { stems: names.iter().map(|&name| (name, stems.claim(name))).collect(), names }
    }

    pub fn page(&self, name: &str) -> Link {
        Link::to(&format!("workloads/{}", self.stems.get(name).map_or("", String::as_str)))
    }

    /// Its name, leading to its page.
    pub fn link(&self, name: &str) -> Cell {
        Cell::from(name).leading_to(self.page(name))
    }

    /// A run's tables.
    pub fn section(&self, card: &Card<'_>, run: &ResultTable) -> Link {
        Link { anchor: Some(card.anchor(run)), ..self.page(&run.origin.workload) }
    }

    /// Each group's name, and then links to its workloads.
    pub fn index(&self) -> impl Iterator<Item = Vec<Cell>> {
        self.names.chunk_by(|a, b| group(a) == group(b)).map(|names| {
            let heading = Cell::from(group(names[0])).strong_if(true);
            std::iter::once(heading).chain(names.iter().map(|name| self.link(name))).collect()
        })
    }
}
