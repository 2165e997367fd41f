//! The front page: each card at a glance, what the cards have in common, and the way to the rest.

use overtake_array::text;
use overtake_measure::analysis::Rival;

use super::glance::Glance;
use super::{Context, failures, heading, published, routes};
use crate::document::{Block, Cell, Link, Table};
use crate::publish::across::Comparison;
use crate::publish::cards::Card;
use crate::publish::failures::Failure;
use crate::publish::labels::label;
use crate::result_table::Series;
use crate::terminal::layout::Align::{Left, Right};
use crate::verdict::{rivals, short_name, terse};
use crate::words;

const TITLE: &str = "Where each card overtakes its own CPU";

const ACROSS: &str =
    "Only what at least two cards have measured. The workloads' pages have the ranges.";

const READING: [&str; 4] = [
    "A speed-up is the CPU's time over the card's, within one run. A call includes its upload and its \
     readback, and not its setup.",
    "A card has two crossovers: against ndarray, which is what a competent user of the CPU's BLAS \
     library gets, and against the fastest CPU engine at each size. A speed-up that names no rival is \
     against the fastest.",
    "A cell is one workload at one size. A side wins it if the speed-up's whole 95% interval is on that \
     side of 1.",
    "The evaluator is Overtake's own reference, not X_eTaL's, unless an import says otherwise.",
];

pub(super) fn page(context: &Context<'_>, glances: &[Glance<'_>]) -> Vec<Block> {
    let mut blocks = vec![heading(1, TITLE)];
    blocks.extend(failures(context.cards, None));
    let measured: Vec<_> = glances.iter().filter(|each| context.is_compared(each.card)).collect();
    let sections = sections(context);
    let anchor = |name: &str| name.to_lowercase().replace(' ', "-");
    match measured.len() {
        0 => blocks.push(Block::Paragraph("No device has been measured here yet.".to_owned())),
        1 => {}
        _ => {
            let links = sections.iter().map(|(name, _)| {
                Cell::from(*name).leading_to(Link { anchor: Some(anchor(name)), ..Link::to("") })
            });
            blocks.extend([Block::Table(cards(&measured)), Block::Links(links.collect())]);
        }
    }
    for glance in &measured {
        blocks.push(Block::Heading(2, glance.card.link()));
        blocks.extend(glance.blocks());
        blocks.extend(routes::costs(glance.card));
    }
    for (name, content) in sections {
        blocks.extend([Block::Anchor(anchor(name)), heading(2, name)]);
        blocks.extend(content);
    }
    blocks
}

/// Those after the cards' pictures that have anything to show, by heading.
fn sections(context: &Context<'_>) -> Vec<(&'static str, Vec<Block>)> {
    let imports =
        context.cards.iter().flat_map(|card| card.imports().map(move |each| (card, each)));
    let others =
        context.cards.iter().filter(|card| card.host.is_some() && !context.is_compared(card));
    let others = Some(others.map(Card::link).collect::<Vec<_>>()).filter(|links| !links.is_empty());
    let mut sections = vec![
        ("Across cards", across(context)),
        (published::HEADING, published::table(context, &imports.collect::<Vec<_>>())),
        ("Workloads", context.workloads.index().map(Block::Links).collect()),
        ("Other machines", Vec::from_iter(others.map(Block::Links))),
        ("How to read this", vec![Block::List(READING.map(Cell::from).into())]),
    ];
    sections.retain(|(_, content)| !content.is_empty());
    sections
}

/// The first card's chart and rule in words, and the way into the report.
pub(super) fn headline(context: &Context<'_>, glances: &[Glance<'_>]) -> Vec<Block> {
    let mut blocks = failures(context.compared.iter().copied(), None);
    if let Some(first) = glances.iter().find(|each| context.is_compared(each.card)) {
        blocks.extend(first.chart.clone());
        let sentence = first.cells.clone().filter(|_| first.rule.is_some());
        blocks.extend(sentence.map(|(_, sentence)| Block::Paragraph(sentence)));
    }
    let report = Cell::from("The whole report").leading_to(Link::to(""));
    let cards = context.compared.iter().map(|card| card.link());
    blocks.push(Block::Links([report].into_iter().chain(cards).collect()));
    blocks
}

fn cards(glances: &[&Glance<'_>]) -> Table {
    let mut table = Table::new([
        ("card", Left),
        ("CPU", Left),
        ("measured", Left),
        ("overtakes in", Right),
        ("its rule: CPU time", Right),
        ("operations per byte", Right),
    ]);
    for Glance { card, rule, .. } in glances {
        let by_any_route =
            |routes: &Vec<&Series<'_>>| routes.iter().filter_map(|series| series.overtakes()).max();
        let judged: Vec<bool> = card.by_work().iter().filter_map(by_any_route).collect();
        let won = judged.iter().filter(|&&overtakes| overtakes).count();
        let thresholds = rule.and_then(|rule| rule.thresholds());
        table.rows.push(vec![
            card.link(),
            card.cpu().unwrap_or_default().into(),
            card.days().into(),
            format!("{won} of {} series", judged.len()).into(),
            thresholds.map(|at| words::time(at.least_ns)).unwrap_or_default().into(),
            thresholds.map(|at| text::figure(at.least_intensity)).unwrap_or_default().into(),
        ]);
    }
    table.trimmed()
}

/// A table for each rival, with the fastest first.
fn across(context: &Context<'_>) -> Vec<Block> {
    let entries = context.comparisons.iter().flat_map(|comparison| &comparison.entries);
    let firsts: Vec<&Series<'_>> = context.comparisons.iter().map(Comparison::first).collect();
    let mut blocks = Vec::from_iter(firsts.first().map(|_| Block::Paragraph(ACROSS.to_owned())));
    for rival in rivals(entries.map(|(_, series)| *series)).iter().rev() {
        let mut table = Table::new([("workload", Left), ("by", Left)]);
        table.columns.extend(context.compared.iter().map(|card| (card.link(), Right)));
        for comparison in &context.comparisons {
            let cells = context.compared.iter().map(|card| crossover(comparison, card, rival));
            if cells.clone().flatten().count() < 2 {
                continue;
            }
            let first = comparison.first();
            let name = Cell::from(label(first, &firsts));
            let mut row = vec![
                name.leading_to(context.workloads.page(comparison.workload())),
                first.result_table.axis().unwrap_or_default().into(),
            ];
            row.extend(cells.map(Option::unwrap_or_default));
            table.rows.push(row);
        }
        if !table.rows.is_empty() {
            let name =
                if *rival == Rival::Fastest { "its fastest CPU engine" } else { short_name(rival) };
            blocks.push(heading(3, &format!("The size from which each card overtakes {name}")));
            blocks.push(Block::Table(table.trimmed()));
        }
    }
    blocks
}

fn crossover(comparison: &Comparison<'_>, card: &Card<'_>, rival: &Rival) -> Option<Cell> {
    let (_, series) = comparison.entries.iter().find(|(listed, _)| listed.stem == card.stem)?;
    let outcome = series.outcomes().into_iter().find(|outcome| outcome.against == *rival)?;
    let failure = card.failures.iter().find(|failure| failure.concerns(series));
    let caveats = comparison.version(series).into_iter().chain(failure.map(Failure::what));
    Some(Cell::lines([terse(&outcome)].into_iter().chain(caveats)))
}
