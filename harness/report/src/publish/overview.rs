//! Across cards: where each overtakes its own CPU, as one table and as speed-up plots.

use std::collections::{BTreeMap, BTreeSet};

use overtake_array::{Point, text};
use overtake_measure::{OPENCL, stream};

use super::choose::Machine;
use super::{Gallery, figures, tables};
use crate::document::{Block, Cell, Table};
use crate::plot::MOST_TRACES;
use crate::sheet::{Chip, Outcome, Series, beyond, shared};
use crate::terminal::layout::Align::Left;
use crate::verdict::{brief, short_name};
use crate::words::{self, listed};

/// A workload with more rows than this has plots of those that the most cards share.
const MOST_PLOTS: usize = 4;

const KEY: &str = "Each cell gives the size from which the card overtakes, with its range; and then \
    its speed-up at the largest size. Pinned and pageable are kinds of host memory.";

const READING: &str = "A card has two crossovers: against ndarray, which is what a competent user of \
    the CPU's BLAS library gets, and against the fastest CPU engine at each size. A speed-up is the \
    CPU's time over the device's, on the same machine and in the same run, with its 95% interval in \
    brackets. Where it names no rival, that is the fastest. A device wins at a size if that whole \
    interval is above 1. A call includes its upload and its readback, and not its setup. The evaluator \
    is Overtake's own reference, not X_eTaL's, unless an import says otherwise. Compare times only \
    within one run.";

/// What is measured: the workload, its axis, the flags off it, and its residents.
type Row<'a> = (&'a str, &'a str, Point, &'a str);

/// A device on a machine, as one source has it.
struct Card<'a> {
    machine: &'a Machine<'a>,
    device: &'a Chip,
    credit: Option<String>,
    /// Each with what tells it from the card's other series in that row.
    cells: BTreeMap<Row<'a>, Vec<(String, Series<'a>)>>,
}

pub(super) struct Overview {
    pub page: Vec<Block>,
    /// One row of the cards' table for each workload, and one plot, for a README.
    pub headline: Vec<Block>,
}

pub(super) fn overview<'a>(machines: &'a [Machine<'a>], gallery: &mut Gallery) -> Overview {
    let mut cards: Vec<Card<'_>> = machines.iter().flat_map(cards).collect();
    // A CPU device stands in for a card only where there is none.
    if cards.iter().any(|card| card.device.is_card()) {
        cards.retain(|card| card.device.is_card());
    }
    let rows: BTreeSet<&Row<'_>> = cards.iter().flat_map(|card| card.cells.keys()).collect();
    let mut rows: Vec<&Row<'_>> = rows.into_iter().collect();
    let sharing = |row: &Row<'a>| cards.iter().filter(|card| card.cells.contains_key(row)).count();
    let most = |workload| rows.iter().filter(|row| row.0 == workload).map(|row| sharing(row)).max();
    let ranks: BTreeMap<&str, _> = rows.iter().map(|row| (row.0, most(row.0))).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(ranks[row.0]));

    let mut table = Table::new([("workload", Left)]);
    table.columns.extend(cards.iter().map(|card| (card.heading(&cards), Left)));
    let (mut plots, mut short) = (Vec::new(), table.clone());
    for alike in rows.chunk_by(|a, b| a.0 == b.0) {
        let mut plotted = alike.to_vec();
        let sizes = |row| {
            let all = cards.iter().filter_map(|card| card.cells.get(row)).flatten();
            all.map(|(_, series)| series.lines.len()).max()
        };
        plotted.sort_by_key(|&row| {
            (row.2.get(stream::FLAG), std::cmp::Reverse((sharing(row), sizes(row))))
        });
        plotted.truncate(MOST_PLOTS);
        for row in alike {
            let details = details(row, alike);
            let label = [format!("{}, by {}", row.0, row.1), details.clone()];
            let label = Cell::lines(label.into_iter().filter(|line| !line.is_empty()));
            table
                .rows
                .push(std::iter::once(label).chain(cards.iter().map(|c| c.cell(row))).collect());
            short.rows.extend(table.rows.last().filter(|_| *row == plotted[0]).cloned());
            if plotted.contains(row) {
                plots.extend(speedups(row, &details, &cards, gallery));
            }
        }
    }
    let [table, short] = [table, short].map(|table| match cards.is_empty() {
        true => Block::Paragraph("No run has measured a device yet.".to_owned()),
        false => Block::Table(table),
    });
    let series = cards.iter().flat_map(|card| card.cells.values().flatten());
    let records: BTreeSet<String> = series.map(|(_, series)| series.sheet.file.clone()).collect();
    let records = Block::List(records.into_iter().map(Cell::from).collect());
    let records = Block::Folded("The records behind these figures".to_owned(), vec![records]);
    let headline = [Some(short), plots.first().cloned(), Some(records.clone())];

    let mut page = vec![
        Block::Heading(1, super::TITLE.to_owned()),
        Block::Paragraph(KEY.to_owned()),
        table,
        records,
    ];
    page.extend(
        [Block::Heading(2, "Speed-up against size".to_owned())]
            .into_iter()
            .filter(|_| !plots.is_empty()),
    );
    page.extend(plots);
    page.extend([
        Block::Heading(2, "Machines".to_owned()),
        Block::Table(contents(machines)),
        Block::Heading(2, "How to read this".to_owned()),
        Block::Paragraph(READING.to_owned()),
    ]);
    Overview { page, headline: headline.into_iter().flatten().collect() }
}

fn cards<'a>(machine: &'a Machine<'a>) -> Vec<Card<'a>> {
    let mut cards: BTreeMap<_, Card<'_>> = BTreeMap::new();
    for series in machine.shown.iter().flat_map(|sheet| sheet.series()) {
        let (Some(device), origin) = (series.device(), &series.sheet.origin) else { continue };
        let credit = series.sheet.credit();
        let fresh = || Card { machine, device, credit: credit.clone(), cells: BTreeMap::new() };
        let card = cards.entry((credit.clone(), &device.name)).or_insert_with(fresh);
        let row = (&origin.workload[..], &origin.axis[..], series.fixed.clone(), &origin.data[..]);
        let own_inputs = series.sheet.summary().is_some_and(|s| s.header.inputs.is_some());
        let traits = [
            (series.engine != OPENCL).then(|| series.engine.to_owned()),
            origin.unusual_precision(),
            series.host_memory().map(|kind| kind.to_string()),
            super::card::choices(series.sheet),
            own_inputs.then(|| "own inputs".to_owned()),
        ];
        let traits = traits.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let cell = card.cells.entry(row).or_default();
        if cell.iter().all(|(known, _)| *known != traits) {
            cell.push((traits, series));
        }
    }
    cards.into_values().collect()
}

impl<'a> Card<'a> {
    /// Twins, and one card in two hosts, are told apart by their machines.
    fn name(&self, all: &[Card<'_>]) -> String {
        let twin = |other: &Card<'_>| {
            other.device.name == self.device.name && other.machine.name != self.machine.name
        };
        match all.iter().any(twin) {
            true => format!("{} in {}", self.device.name, self.machine.name),
            false => self.device.name.clone(),
        }
    }

    fn caveats(&self) -> impl Iterator<Item = String> {
        let kind = self.device.kind.filter(|_| !self.device.is_card());
        kind.map(|kind| words::kind(kind).to_owned()).into_iter().chain(self.credit.clone())
    }

    fn heading(&self, all: &[Card<'_>]) -> Cell {
        Cell::lines(std::iter::once(self.name(all)).chain(self.caveats()))
            .leading_to(&self.machine.page)
    }

    fn cell(&self, row: &Row<'a>) -> Cell {
        let Some(all) = self.cells.get(row) else { return "not measured".into() };
        let lines = |(traits, series): &(String, Series<'_>)| {
            let outcomes = series.outcomes();
            let line = |outcome: &Outcome| {
                let rival = format!("over {}", short_name(&outcome.against));
                let lead = [&traits[..], if outcomes.len() > 1 { &rival } else { "" }];
                let lead =
                    lead.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ");
                let colon = if lead.is_empty() { "" } else { ": " };
                format!("{lead}{colon}{}", brief(outcome, text::count))
            };
            let mut lines: Vec<String> = outcomes.iter().map(line).collect();
            let judged = series.lines.iter().rfind(|line| line.winner().is_some());
            if let Some((main, line)) = lines.last_mut().zip(judged)
                && let Some(versus) = line.versus()
            {
                let speedup = tables::speedup(series.sheet, versus.speedup, None);
                *main += &format!("; {speedup} at {}", text::count(series.sheet.size(&line.point)));
            }
            lines
        };
        Cell::lines(all.iter().flat_map(lines))
    }
}

/// The batch, and whatever else tells a row from the workload's others.
fn details(row: &Row<'_>, alike: &[&Row<'_>]) -> String {
    let common = shared(alike.iter().map(|row| &row.2)).without(Point::BATCH);
    let data = if alike.iter().any(|other| other.3 != row.3) { row.3 } else { "" };
    let parts = [&beyond(&row.2, &common).to_string(), data];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}

fn speedups<'a>(
    row: &Row<'a>,
    details: &str,
    cards: &[Card<'a>],
    gallery: &mut Gallery,
) -> Vec<Block> {
    let mut lines = Vec::new();
    for card in cards {
        for (traits, series) in card.cells.get(row).into_iter().flatten() {
            let parts = [card.name(cards), traits.clone()].into_iter().chain(card.caveats());
            lines.push((parts.filter(|p| !p.is_empty()).collect::<Vec<_>>().join(", "), series));
        }
    }
    let title = format!("{}: each card against its own CPU", row.0);
    let subtitle = [figures::basis(lines.iter().map(|(_, series)| *series)), details];
    let subtitle = subtitle.join(if details.is_empty() { "" } else { "; " });
    let plots = lines
        .chunks(MOST_TRACES)
        .filter_map(|some| figures::speedups(some, title.clone(), subtitle.clone()));
    plots.map(|plot| gallery.hang(&format!("speedup-{}-{details}", row.0), plot)).collect()
}

fn contents(machines: &[Machine<'_>]) -> Table {
    let mut table = Table::new(["machine", "device", "workloads"].map(|name| (name, Left)));
    for machine in machines {
        let workloads: BTreeSet<_> =
            machine.shown.iter().map(|s| s.origin.workload.clone()).collect();
        let credits: BTreeSet<_> =
            machine.shown.iter().filter_map(|sheet| sheet.credit()).collect();
        let no_card = (!machine.has_card()).then(|| "no card".to_owned());
        let device = std::iter::once(machine.devices()).chain(no_card);
        let name = Cell::from(&machine.name).leading_to(&machine.page);
        table.rows.push(vec![name, Cell::lines(device.chain(credits)), listed(workloads).into()]);
    }
    table
}
