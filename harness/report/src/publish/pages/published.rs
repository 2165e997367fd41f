//! Imports in brief: figures that others published, which are never mixed with those measured here.

use overtake_array::text;

use super::Context;
use crate::ResultTable;
use crate::document::{Block, Cell, Table};
use crate::publish::cards::Card;
use crate::publish::labels::{joined, spread, variant};
use crate::publish::tables::speedup;
use crate::result_table::Series;
use crate::terminal::layout::Align::Left;
use crate::verdict::tabled;

pub(super) const HEADING: &str = "Published elsewhere";

const CAVEAT: &str = "Others measured these, by their own methods and against their own CPUs.";

/// Of one import's series, in a table's cell.
const MOST_RESULTS: usize = 4;

/// A row for each import. Empty if there is none.
pub(super) fn table(context: &Context<'_>, imports: &[(&Card<'_>, &ResultTable)]) -> Vec<Block> {
    let names = ["card", "workload", "overtakes; speed-up", "source", "date"];
    let mut table = Table::new(names.map(|name| (name, Left)));
    for (card, import) in imports {
        let section = context.workloads.section(card, import);
        table.rows.push(vec![
            card.link(),
            Cell::from(&import.origin.workload).leading_to(section),
            Cell::lines(results(import)),
            import.credit().unwrap_or_default().into(),
            import.date().into(),
        ]);
    }
    match imports {
        [] => Vec::new(),
        _ => vec![Block::Paragraph(CAVEAT.to_owned()), Block::Table(table)],
    }
}

/// A line for each device's crossover, or else for each engine's last time.
pub(super) fn results(import: &ResultTable) -> Vec<String> {
    let all = import.series();
    let is_compared = |series: &&Series<'_>| {
        series.device().is_some() && series.lines.iter().any(|line| line.winner().is_some())
    };
    let compared: Vec<&Series<'_>> = all.iter().filter(is_compared).collect();
    let shown = if compared.is_empty() { all.iter().collect() } else { compared };
    let result = |series: &&Series<'_>| {
        let last = series.lines.iter().rfind(|line| line.median_ns.is_some())?;
        let at = import.at(&last.point, text::count);
        let variant = variant(series, &shown);
        let Some((outcome, versus)) = series.outcomes().pop().zip(last.versus()) else {
            let engine = if variant.starts_with(series.engine) { "" } else { series.engine };
            return Some(format!("{}: {}{at}", joined([engine, &variant]), last.median_ns?));
        };
        let lead = if variant.is_empty() { variant } else { variant + ": " };
        let crossover = tabled(&outcome, text::count);
        Some(format!("{lead}{crossover}; {}{at}", speedup(import, versus.speedup, None)))
    };
    spread(&shown, MOST_RESULTS).filter_map(result).collect()
}
