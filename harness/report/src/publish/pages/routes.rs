//! The routes onto one card, side by side: what a call costs by each, and where each overtakes the CPU.

use overtake_array::text;
use overtake_measure::Nanos;
use overtake_measure::analysis::Rival;

use super::{Context, heading};
use crate::document::{Block, Cell, Table};
use crate::publish::cards::Card;
use crate::publish::labels;
use crate::result_table::Series;
use crate::terminal::layout::Align::{Left, Right};
use crate::verdict::{rivals, short_name, tabled};
use crate::words::{self, compact};

const KEY: &str = "Setup is all that comes before a second call. Cold setup starts from empty caches \
                   of compiled kernels.";

/// The work that several routes have measured, with a series for each route.
fn compared<'a>(card: &'a Card<'a>) -> Vec<Vec<&'a Series<'a>>> {
    card.by_work().into_iter().filter(|routes| routes.len() > 1).collect()
}

fn is_one_run(routes: &[&Series<'_>]) -> bool {
    routes.iter().all(|series| series.result_table.is_same_run(routes[0].result_table))
}

fn crossover(series: &Series<'_>, rival: &Rival) -> String {
    let outcome = series.outcomes().into_iter().find(|outcome| outcome.against == *rival);
    outcome.map(|outcome| tabled(&outcome, compact)).unwrap_or_default()
}

/// A row for each route, on the first work that the most of them have measured. Empty with one route.
pub(super) fn costs(card: &Card<'_>) -> Vec<Block> {
    let all = compared(card);
    let Some(routes) = all.iter().rev().max_by_key(|routes| routes.len()) else {
        return Vec::new();
    };
    let first = routes[0];
    let is_one_run = is_one_run(routes);
    let is_timed_by_all = |point| {
        routes
            .iter()
            .all(|series| series.lines.iter().any(|l| l.point == point && l.median_ns.is_some()))
    };
    let smallest =
        first.lines.iter().map(|line| &line.point).find(|&point| is_timed_by_all(point.clone()));
    let mut rivals = rivals(routes.iter().copied());
    rivals.reverse();

    let costs = [("smallest call", Right), ("cached setup", Right), ("cold setup", Right)];
    let mut table = Table::new([("route", Left), ("through", Left)]);
    table.columns.extend(costs.map(|(name, align)| (name.into(), align)));
    table
        .columns
        .extend(rivals.iter().map(|r| (format!("overtakes {}", short_name(r)).into(), Left)));
    table.columns.push(("measured".into(), Left));
    for series in routes {
        let run = series.result_table;
        let engine = run.summary().and_then(|summary| summary.engine(series.engine));
        let line = series.lines.iter().find(|line| Some(&line.point) == smallest);
        let colds = run.summary().into_iter().flat_map(|summary| &summary.cold_setups);
        let cold =
            colds.filter(|(name, ..)| name == series.engine).map(|(.., setup)| setup.total());
        let times = [line.and_then(|l| l.median_ns), line.and_then(|l| l.setup_ns), cold.min()];
        let time = |time: Option<Nanos>| {
            time.map(|ns| words::time(ns.as_f64())).unwrap_or_default().into()
        };
        let mut row = vec![
            series.engine.into(),
            engine.map(|entry| entry.identity.library.clone()).unwrap_or_default().into(),
        ];
        row.extend(times.map(time));
        row.extend(rivals.iter().map(|rival| crossover(series, rival).into()));
        row.push(if is_one_run { Cell::default() } else { run.date().into() });
        table.rows.push(row);
    }
    let run = first.result_table;
    let size = smallest.zip(run.axis()).map(|(point, axis)| {
        format!(" Its smallest call is at {axis} {}.", text::count(run.size(point)))
    });
    let source = if is_one_run { "all from one run" } else { "from separate runs" };
    let about =
        format!("These are for {}, {source}.{} {KEY}", name(card, first), size.unwrap_or_default());
    vec![Block::Table(table.trimmed()), Block::Paragraph(about)]
}

fn name(card: &Card<'_>, series: &Series<'_>) -> String {
    labels::work(series, &Vec::from_iter(&card.measured))
}

/// The costs, and then for each rival a table of every route's crossovers.
pub(super) fn section(context: &Context<'_>, card: &Card<'_>) -> Vec<Block> {
    let all = compared(card);
    let mut blocks = Vec::from_iter(all.first().map(|_| heading(2, "Routes")));
    blocks.extend(costs(card));
    if all.len() < 2 {
        return blocks;
    }
    let mut engines: Vec<&str> = Vec::new();
    for series in all.iter().flatten() {
        engines.extend(Some(series.engine).filter(|engine| !engines.contains(engine)));
    }
    for rival in rivals(all.iter().flatten().copied()).iter().rev() {
        let mut table = Table::new([("workload", Left), ("by", Left)]);
        table.columns.extend(engines.iter().map(|&engine| (engine.into(), Left)));
        for routes in &all {
            let run = routes[0].result_table;
            let work =
                Cell::from(name(card, routes[0])).leading_to(context.workloads.section(card, run));
            let mut row = vec![work, run.axis().unwrap_or_default().into()];
            row.extend(engines.iter().map(|&engine| {
                let series = routes.iter().find(|series| series.engine == engine);
                let day = series.filter(|_| !is_one_run(routes)).map(|s| s.result_table.date());
                Cell::lines(series.map(|series| crossover(series, rival)).into_iter().chain(day))
            }));
            table.rows.push(row);
        }
        let name =
            if *rival == Rival::Fastest { "the fastest CPU engine" } else { short_name(rival) };
        blocks.push(heading(3, &format!("The size from which each route overtakes {name}")));
        blocks.push(Block::Table(table.trimmed()));
    }
    blocks
}
