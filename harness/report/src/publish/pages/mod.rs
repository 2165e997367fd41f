//! The report's three levels: the front page, a page for each card, and one for each workload.

mod card;
mod front;
mod glance;
mod published;
mod routes;
mod run;
mod summary;
mod workload;

use polars::prelude::PolarsResult;

use super::across::{Comparison, comparisons};
use super::cards::Card;
use super::gallery::Gallery;
use super::workloads::Workloads;
use crate::document::{Block, Cell, Link, Menu};
use glance::Glance;

pub(super) struct Contents {
    pub pages: Vec<(Link, Vec<Block>)>,
    pub menus: Vec<Menu>,
    /// For a README.
    pub headline: Vec<Block>,
}

/// What every page may refer to.
struct Context<'a> {
    cards: &'a [Card<'a>],
    /// The cards that were measured here. A CPU device stands in for one only where there is none.
    compared: Vec<&'a Card<'a>>,
    comparisons: Vec<Comparison<'a>>,
    workloads: Workloads<'a>,
}

pub(super) fn contents<'a>(cards: &'a [Card<'a>], gallery: &mut Gallery) -> PolarsResult<Contents> {
    let mut compared: Vec<_> = cards.iter().filter(|card| !card.measured.is_empty()).collect();
    if compared.iter().any(|card| card.device.is_card()) {
        compared.retain(|card| card.device.is_card());
    }
    let comparisons = comparisons(&compared)?;
    let context = Context { cards, compared, comparisons, workloads: Workloads::of(cards) };

    let glances: Vec<Glance<'_>> = cards.iter().map(|card| Glance::of(card, gallery)).collect();
    let mut pages = vec![(Link::to(""), front::page(&context, &glances))];
    for glance in &glances {
        pages.extend(card::pages(&context, glance, gallery));
    }
    for name in &context.workloads.names {
        pages.push((context.workloads.page(name), workload::page(&context, name, gallery)?));
    }
    let menus = vec![
        Menu { name: "Cards", entries: cards.iter().map(Card::link).collect() },
        Menu { name: "Workloads", entries: context.workloads.index().flatten().collect() },
    ];
    Ok(Contents { pages, menus, headline: front::headline(&context, &glances) })
}

impl Context<'_> {
    fn is_compared(&self, card: &Card<'_>) -> bool {
        self.compared.iter().any(|other| other.stem == card.stem)
    }
}

fn heading(level: usize, text: &str) -> Block {
    Block::Heading(level, text.into())
}

fn overview_link() -> Cell {
    Cell::from("All cards").leading_to(Link::to(""))
}

/// The failures that stand, of one workload or of all.
fn failures<'a>(
    cards: impl IntoIterator<Item = &'a Card<'a>>,
    workload: Option<&str>,
) -> Vec<Block> {
    /// More than this are only counted, except on a workload's own page.
    const MOST: usize = 8;
    let mut items = Vec::new();
    for card in cards {
        let failures = card.failures.iter();
        let failures = failures
            .filter(|failure| workload.is_none_or(|name| failure.run.origin.workload == name));
        items.extend(
            failures.map(|failure| Cell::from(format!("{}: {}", card.name, failure.sentence()))),
        );
    }
    if items.is_empty() {
        return Vec::new();
    }
    if workload.is_none() && items.len() > MOST {
        let more = items.split_off(MOST - 1).len();
        items.push(format!("The workloads' pages have {more} more.").into());
    }
    vec![Block::Verdict("Failures that no later run has cleared:".to_owned()), Block::List(items)]
}
