//! A workload's page: the cards side by side, and then every figure of each run that is shown.

use std::collections::BTreeSet;

use overtake_array::text;
use overtake_measure::analysis::Verdict;
use polars::prelude::PolarsResult;

use super::summary::{KEY, Summary};
use super::{Context, failures, heading, overview_link, published, run};
use crate::ResultTable;
use crate::document::{Block, Cell, Table};
use crate::plot::MOST_TRACES;
use crate::publish::across::Comparison;
use crate::publish::cards::Card;
use crate::publish::figures::curves;
use crate::publish::gallery::Gallery;
use crate::publish::labels::{joined, label, spread, variant};
use crate::publish::tables::speedup;
use crate::publish::workloads;
use crate::result_table::Series;
use crate::terminal::layout::Align::{Left, Right};

/// A workload with more series in common than this compares some, from its first to its last.
const MOST_COMPARISONS: usize = 4;

pub(super) fn page(
    context: &Context<'_>,
    name: &str,
    gallery: &mut Gallery,
) -> PolarsResult<Vec<Block>> {
    let mut blocks = vec![heading(1, name)];
    blocks.extend(workloads::summary(name).map(Block::Paragraph));
    blocks.extend(failures(context.cards, Some(name)));
    blocks.extend(side_by_side(context, name));

    let common: Vec<_> =
        context.comparisons.iter().filter(|each| each.workload() == name).collect();
    let firsts: Vec<&Series<'_>> = common.iter().map(|comparison| comparison.first()).collect();
    for comparison in spread(&common, MOST_COMPARISONS) {
        blocks.extend(speedups(comparison, &label(comparison.first(), &firsts), gallery)?);
    }

    for card in context.cards {
        let runs: Vec<&ResultTable> =
            card.shown_of(name).filter(|run| run.summary().is_some()).collect();
        for (place, &shown) in runs.iter().enumerate() {
            blocks.push(Block::Anchor(card.anchor(shown)));
            blocks.extend((place == 0).then(|| Block::Heading(2, card.link())));
            blocks.push(heading(3, &run::title(shown, &runs)));
            blocks.extend(run::measured(card, shown, gallery)?);
        }
    }

    let imports =
        context.cards.iter().flat_map(|card| card.imports().map(move |each| (card, each)));
    let imports: Vec<_> = imports.filter(|(_, import)| import.origin.workload == name).collect();
    blocks.extend((!imports.is_empty()).then(|| heading(2, published::HEADING)));
    blocks.extend(published::table(context, &imports));
    for (card, import) in imports {
        let title = joined([&card.name[..], &run::title(import, &[])]);
        blocks.extend([Block::Anchor(card.anchor(import)), heading(3, &title)]);
        blocks.extend(run::imported(card, import, gallery));
    }
    blocks.push(Block::Links(vec![overview_link()]));
    Ok(blocks)
}

fn side_by_side(context: &Context<'_>, name: &str) -> Vec<Block> {
    let rows = context
        .compared
        .iter()
        .flat_map(|&card| card.measured.iter().map(move |each| (card, each)));
    let rows: Vec<(&Card<'_>, &Series<'_>)> =
        rows.filter(|(_, series)| series.result_table.origin.workload == name).collect();
    let all: Vec<&Series<'_>> = rows.iter().map(|(_, series)| *series).collect();
    if all.is_empty() {
        return Vec::new();
    }
    let mut summary = Summary::new("card", &all);
    let mut rows: Vec<_> =
        rows.into_iter().map(|(card, each)| (variant(each, &all), card, each)).collect();
    // Variants get headings only where there are several of them, and cards to compare under one.
    let variants: BTreeSet<&String> = rows.iter().map(|(variant, ..)| variant).collect();
    let has_headings = (2..rows.len()).contains(&variants.len());
    if has_headings {
        rows.sort_by(|a, b| a.0.cmp(&b.0));
    }
    for alike in rows.chunk_by(|a, b| a.0 == b.0) {
        if has_headings {
            summary.table.start_group(&joined([name, &alike[0].0]));
        }
        for (variant, card, series) in alike {
            let label = joined([&card.subject()[..], if has_headings { "" } else { variant }]);
            let link =
                Cell::from(label).leading_to(context.workloads.section(card, series.result_table));
            summary.table.rows.push(summary.row(link, card, series));
        }
    }
    vec![Block::Table(summary.table.trimmed()), Block::Paragraph(KEY.to_owned())]
}

/// Each card against its own CPU, as plots and at the sizes that the cards share.
fn speedups(
    comparison: &Comparison<'_>,
    label: &str,
    gallery: &mut Gallery,
) -> PolarsResult<Vec<Block>> {
    let name = |(card, series): &(&Card<'_>, &Series<'_>)| {
        joined([&card.subject()[..], &comparison.version(series).unwrap_or_default()])
    };
    let lines: Vec<_> = comparison.entries.iter().map(|entry| (name(entry), entry.1)).collect();
    let title = format!("{label}: each card against its own CPU");
    let basis = curves::basis(lines.iter().map(|(_, series)| *series));
    let mut blocks = vec![heading(2, &format!("Speed-up of {label}"))];
    for some in lines.chunks(lines.len().div_ceil(lines.len().div_ceil(MOST_TRACES))) {
        let plot = curves::speedups(some, title.clone(), basis.to_owned());
        blocks.extend(plot.map(|plot| gallery.add(&format!("speedup-{label}"), plot)));
    }

    let sizes = comparison.sizes()?;
    let axis = comparison.first().result_table.axis();
    let mut table = Table::new([("card", Left), ("measured", Left)]);
    for (&size, place) in sizes.iter().zip(0..) {
        let name = match axis {
            None => "speed-up".to_owned(),
            Some(axis) if place == 0 => format!("{axis} {}", text::count(size)),
            Some(_) => text::count(size),
        };
        table.columns.push((name.into(), Right));
    }
    for (name, series) in &lines {
        let cell = |&size: &u64| {
            let line =
                series.lines.iter().find(|line| series.result_table.size(&line.point) == size)?;
            let text = speedup(series.result_table, line.versus()?.speedup, None);
            Some(Cell::from(text).strong_if(line.winner() == Some(Verdict::Gpu)))
        };
        let cells = sizes.iter().map(|size| cell(size).unwrap_or_default());
        table.rows.push(
            [name.into(), series.result_table.date().into()].into_iter().chain(cells).collect(),
        );
    }
    blocks.extend((!sizes.is_empty()).then(|| Block::Table(table.trimmed())));
    Ok(blocks)
}
