//! A card's page: its machine, its two pictures and one table.

use std::collections::BTreeSet;

use overtake_array::text;

use super::glance::Glance;
use super::summary::{KEY, Summary};
use super::{Context, failures, heading, overview_link, published, routes};
use crate::ResultTable;
use crate::document::{Block, Cell, Link, Table};
use crate::publish::cards::Card;
use crate::publish::figures::roofline;
use crate::publish::gallery::Gallery;
use crate::publish::workloads;
use crate::terminal::layout::Align::Left;
use crate::words;

const ROUTE_CHOICE: &str = " A row is opencl's, unless it names a route that is clearly faster, \
    or that overtakes where opencl does not.";

/// Its page, and one of its rooflines if it has any.
pub(super) fn pages(
    context: &Context<'_>,
    glance: &Glance<'_>,
    gallery: &mut Gallery,
) -> Vec<(Link, Vec<Block>)> {
    let card = glance.card;
    let mut blocks = vec![heading(1, &card.name), Block::Paragraph(description(card))];
    blocks.extend(failures([card], None));
    blocks.extend(glance.blocks());
    blocks.extend(glance.rule.map(|rule| Block::Paragraph(rule.basis())));
    if glance.rows.is_empty() {
        let imports: Vec<_> = card.imports().map(|import| (card, import)).collect();
        blocks.extend(published::table(context, &imports));
    } else {
        blocks.extend([heading(2, "Summary"), Block::Table(summary(context, glance))]);
        let omitted = match card.by_work().len() - glance.rows.len() {
            0 => String::new(),
            count => format!(" The workloads' pages have {count} more series."),
        };
        let routes = routes::section(context, card);
        let choice = if routes.is_empty() { "" } else { ROUTE_CHOICE };
        blocks.push(Block::Paragraph(format!("{KEY}{choice}{omitted}")));
        blocks.extend(routes);
    }

    // Whatever has no row above, such as a run with no device.
    let has_row = |run: &ResultTable| {
        glance.rows.iter().any(|series| series.result_table.origin.workload == run.origin.workload)
    };
    let mut others: Vec<&ResultTable> =
        card.shown.iter().copied().filter(|run| !has_row(run)).collect();
    others.retain(|run| run.summary().is_some() || !glance.rows.is_empty());
    others.dedup_by_key(|run| &run.origin.workload);
    let others = others.into_iter().map(|run| {
        Cell::from(&run.origin.workload).leading_to(context.workloads.section(card, run))
    });
    let mut links: Vec<Cell> = others.collect();

    let mut pages = Vec::new();
    let rooflines = roofline::plots(card, &glance.rows).into_iter();
    let rooflines: Vec<Block> =
        rooflines.map(|plot| gallery.add(&format!("{}-roofline", card.stem), plot)).collect();
    if !rooflines.is_empty() {
        let place = Link::to(&format!("{}.rooflines", card.page().page));
        links.push(Cell::from("Rooflines").leading_to(place.clone()));
        let title = heading(1, &format!("Rooflines of {}", card.subject()));
        let back = Block::Links(vec![card.link(), overview_link()]);
        pages.push((place, [vec![title], rooflines, vec![back]].concat()));
    }
    links.push(overview_link());
    blocks.push(Block::Links(links));
    pages.push((card.page(), blocks));
    pages
}

fn description(card: &Card<'_>) -> String {
    let machine = &card.machine;
    let Some((host, cpu)) = card.host.zip(card.cpu()) else {
        return format!(
            "The machine {machine} is known only from imports, which say nothing of its host."
        );
    };
    let measured = || card.shown.iter().filter_map(|run| run.summary());
    let drivers =
        measured().flat_map(|summary| &summary.engines).filter(|e| e.identity.device.is_some());
    let drivers: BTreeSet<_> = drivers.map(|entry| entry.identity.library.clone()).collect();
    let drivers = Some(Vec::from_iter(drivers).join("; ")).filter(|drivers| !drivers.is_empty());
    let device = drivers.map(|drivers| {
        let kind = card.device.kind.map_or("a card", words::kind);
        format!(" Its device is {} ({kind}), through {drivers}.", card.device.name)
    });
    let commits: BTreeSet<_> = measured().map(|summary| summary.header.commit.clone()).collect();
    let commits = match commits.first().filter(|_| commits.len() == 1) {
        Some(only) => format!("commit {only}"),
        None => text::counted(commits.len() as u64, "commit"),
    };
    format!(
        "The machine {machine} has {cpu} and {} of memory, and runs {} on {}.{} Measured {}, at {commits}.",
        text::bytes(host.memory_bytes),
        host.os,
        host.arch,
        device.unwrap_or_default(),
        card.days(),
    )
}

/// With a marked column for each source that has published figures for this card.
fn summary(context: &Context<'_>, Glance { card, rows, .. }: &Glance<'_>) -> Table {
    let mut summary = Summary::new("workload", rows);
    let credits: BTreeSet<String> = card.imports().filter_map(ResultTable::credit).collect();
    summary.table.columns.extend(credits.iter().map(|credit| (credit.into(), Left)));
    let mut previous: Option<&str> = None;
    for series in rows {
        let workload = series.result_table.origin.workload.as_str();
        if previous.map(workloads::group) != Some(workloads::group(workload)) {
            summary.table.start_group(workloads::group(workload));
        }
        let section = context.workloads.section(card, series.result_table);
        let mut row = summary.row(Cell::from(card.label(series)).leading_to(section), card, series);
        let published = credits.iter().map(|credit| {
            let imports = card.shown_of(workload).filter(|_| previous != Some(workload));
            let imports = imports.filter(|import| import.credit().as_ref() == Some(credit));
            let dated = |import| published::results(import).into_iter().chain([import.date()]);
            Cell::lines(imports.flat_map(dated))
        });
        row.extend(published);
        summary.table.rows.push(row);
        previous = Some(workload);
    }
    summary.table.trimmed()
}
