//! One run's section: its verdicts, its tables and plots, its history and its record.

use std::collections::BTreeSet;

use overtake_array::{Point, text};
use overtake_measure::analysis::Summary;
use polars::prelude::PolarsResult;

use super::heading;
use crate::ResultTable;
use crate::document::{self, Block, Cell};
use crate::peer_tables;
use crate::publish::cards::Card;
use crate::publish::choose::kind;
use crate::publish::figures::curves;
use crate::publish::gallery::Gallery;
use crate::publish::history::History;
use crate::publish::labels::{choices, joined, spread};
use crate::publish::tables;
use crate::result_table::{Series, Timing, beyond, shared};
use crate::terminal::{View, notes};
use crate::verdict::{explained, outcome};
use crate::words::{self, listed};

/// A run with more series than this has plots of some, from its first to its last.
const MOST_SERIES: usize = 4;

/// Of the imports that a newer one has replaced.
const MOST_EARLIER: usize = 10;

/// How it ran, and what tells it from the other `runs` of its workload.
pub(super) fn title(run: &ResultTable, runs: &[&ResultTable]) -> String {
    let origin = &run.origin;
    let memory = origin.host_memory.filter(|_| run.has_device());
    let constants: Vec<Point> = runs.iter().map(|run| run.constants()).collect();
    let common = shared(constants.iter());
    let sizes = |run: &ResultTable| {
        run.named(beyond(&run.constants(), &common)).without(Point::WHOLE_RUN).to_string()
    };
    let distinct = |part: &dyn Fn(&ResultTable) -> String| {
        runs.iter().any(|other| part(other) != part(run)).then(|| part(run))
    };
    let parts = [
        Some(origin.precision.clone()),
        run.timing().label(),
        memory.map(|kind| format!("{kind} host memory")),
        choices(run),
        distinct(&sizes),
        distinct(&|run| run.origin.data.clone()),
        run.credit(),
        Some(run.date()),
        (!run.is_complete()).then(|| "incomplete".to_owned()),
    ];
    joined(parts.iter().flatten().map(String::as_str))
}

pub(super) fn measured(
    card: &Card<'_>,
    run: &ResultTable,
    gallery: &mut Gallery,
) -> PolarsResult<Vec<Block>> {
    let Some(summary) = run.summary() else { return Ok(Vec::new()) };
    let stem = stem(card, run);
    let mut blocks = verdicts(summary);
    blocks.extend(plots(run, &stem, gallery));
    let mut times = tables::times(run);
    for import in card.imports().filter(|import| is_alike(import, run)) {
        tables::join_import(&mut times, run, import)?;
    }
    blocks.push(Block::Table(times));
    blocks.extend(captioned(peer_tables::asked_for(summary)));
    blocks.push(list(notes::notes(summary, View::Brief)));

    let phases = captioned([tables::device_tables(run), peer_tables::limits(summary)].concat());
    if !phases.is_empty() {
        blocks.push(Block::Folded("Phases, setup and limits".to_owned(), phases));
    }
    if let Some(history) = History::of(run, &card.runs)? {
        let plot = history.plot(joined([&card.subject()[..], &title(run, &[])]));
        let figure = gallery.add(&format!("{stem}-history"), plot);
        blocks.push(Block::Folded(history.title(), vec![figure, Block::Table(history.table())]));
    }
    blocks.push(Block::Folded(
        "The record, the engines and the check".to_owned(),
        vec![particulars(run)],
    ));
    Ok(blocks)
}

/// With the figures that its source published before.
pub(super) fn imported(card: &Card<'_>, import: &ResultTable, gallery: &mut Gallery) -> Vec<Block> {
    let mut blocks = import_section(import, plots(import, &stem(card, import), gallery));
    let is_shown = |run: &ResultTable| card.shown.iter().any(|&shown| std::ptr::eq(shown, run));
    let earlier = card.runs.iter().rev().filter(|run| !is_shown(run) && kind(run) == kind(import));
    let earlier = earlier.take(MOST_EARLIER).flat_map(|run| {
        [vec![heading(4, &title(run, &[]))], import_section(run, Vec::new())].concat()
    });
    let earlier: Vec<Block> = earlier.collect();
    if !earlier.is_empty() {
        blocks.push(Block::Folded(
            format!("History: other tables by {}", import.origin.source),
            earlier,
        ));
    }
    blocks
}

impl ResultTable {
    /// For the terminal.
    pub fn text(&self, view: View) -> String {
        let Some(summary) = self.summary() else {
            let origin = &self.origin;
            let title =
                format!("{}: {}, {}", origin.device.name, origin.workload, title(self, &[]));
            return document::terminal(
                &[vec![heading(1, &title)], import_section(self, Vec::new())].concat(),
            );
        };
        crate::table(summary, view)
    }
}

fn import_section(import: &ResultTable, plots: Vec<Block>) -> Vec<Block> {
    let times = vec![Block::Table(tables::times(import))];
    let phases = captioned(tables::device_tables(import));
    [imported_verdicts(import), plots, times, phases, vec![particulars(import)]].concat()
}

/// Whether an import is of the run's work, as far as it says.
fn is_alike(import: &ResultTable, run: &ResultTable) -> bool {
    let [theirs, ours] = [import, run].map(|result_table| &result_table.origin);
    theirs.workload == ours.workload
        && import.timing() == run.timing()
        && (theirs.precision.is_empty() || theirs.precision == ours.precision)
        && (theirs.data.is_empty() || theirs.data == ours.data)
        && theirs.host_memory.is_none_or(|kind| ours.host_memory == Some(kind))
}

/// What the names of its pictures start with.
fn stem(card: &Card<'_>, run: &ResultTable) -> String {
    let origin = &run.origin;
    let parts = [
        run.credit().map(|_| "published".to_owned()),
        origin.unusual_precision(),
        (run.timing() == Timing::Bursts).then(|| "stream".to_owned()),
        (run.timing() == Timing::WholeRuns).then(|| "whole".to_owned()),
        origin.host_memory.map(|kind| kind.to_string()),
    ];
    format!("{} {} {}", card.stem, origin.workload, parts.map(Option::unwrap_or_default).join(" "))
}

fn captioned(tables: Vec<(String, Block)>) -> Vec<Block> {
    tables.into_iter().flat_map(|(caption, table)| [Block::Paragraph(caption), table]).collect()
}

fn list(lines: Vec<String>) -> Block {
    Block::List(lines.into_iter().map(Cell::from).collect())
}

fn verdicts(summary: &Summary) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (verdicts, explanation) in explained(summary) {
        blocks.extend(verdicts.into_iter().map(Block::Verdict));
        blocks.extend((!explanation.is_empty()).then(|| Block::Paragraph(explanation.join(" "))));
    }
    if blocks.is_empty() {
        blocks.push(Block::Paragraph("No verdict: no device was measured.".to_owned()));
    }
    blocks
}

fn imported_verdicts(result_table: &ResultTable) -> Vec<Block> {
    let constants = result_table.constants();
    let verdict = |series: &Series<'_>| {
        let device = series.device()?;
        let basis = if series.is_by_medians() { "By its medians alone" } else { "As published" };
        let sizes = beyond(&series.fixed, &constants).to_string();
        let at = if sizes.is_empty() { sizes } else { format!(", at {sizes}") };
        let outcome = outcome(series.outcomes().last()?, &result_table.origin.axis, "the CPU")?;
        Some(Block::Verdict(format!(
            "{basis}{at}: {} on {} {outcome}.",
            series.engine, device.name
        )))
    };
    result_table.series().iter().filter_map(verdict).collect()
}

/// The record, and how it was measured.
fn particulars(result_table: &ResultTable) -> Block {
    let origin = &result_table.origin;
    let given = [
        origin.precision.clone(),
        result_table.named(result_table.constants()).to_string(),
        origin.data.clone(),
    ];
    let given: Vec<String> = given.into_iter().filter(|part| !part.is_empty()).collect();
    let mut lines: Vec<String> = (!given.is_empty())
        .then(|| format!("Settings: {}.", given.join("; ")))
        .into_iter()
        .collect();
    let Some(summary) = result_table.summary() else {
        let bare = result_table.lines.iter().all(|line| line.interval_ns.is_none());
        let intervals = if bare { " It gives no intervals, so none is shown." } else { "" };
        lines.insert(
            0,
            format!("Record: {}, imported from {}.{intervals}", result_table.file, origin.source),
        );
        return list(lines);
    };
    let rounds = text::counted(summary.header.rounds.into(), "round");
    let whose_inputs = summary.header.inputs.as_ref().map_or("", |_| ", on the user's own inputs");
    let record = format!(
        "Record: {}; commit {}, {:.10}, {rounds}{whose_inputs}.",
        result_table.file, origin.commit, origin.started
    );
    lines.insert(0, record);
    lines.push(format!("CPU: {}.", words::cpu(summary)));
    let engines = summary.engines.iter();
    lines.extend(engines.map(|entry| format!("{}: {}.", entry.engine, words::engine(entry))));
    lines.extend(words::formats(summary));
    lines.extend(notes::particulars(summary));
    list(lines)
}

fn plots(result_table: &ResultTable, stem: &str, gallery: &mut Gallery) -> Vec<Block> {
    let series = result_table.series();
    let all: Vec<&[Series<'_>]> = series.chunk_by(|a, b| a.fixed == b.fixed).collect();
    let mut blocks = Vec::new();
    for &alike in spread(&all, MOST_SERIES).filter(|_| result_table.axis().is_some()) {
        let sizes = beyond(&alike[0].fixed, &result_table.constants()).to_string();
        let devices: Vec<&Series<'_>> = alike.iter().filter(|s| s.device().is_some()).collect();
        let subtitle = subtitle(curves::basis(alike), &alike[0], &devices);
        let plot = curves::times(alike, plot_title(result_table, &devices), subtitle);
        blocks.extend(plot.map(|plot| gallery.add(&format!("{stem} {sizes} time"), plot)));
        for series in devices {
            let subtitle =
                self::subtitle(&format!("Phases of {}", series.engine), series, &[series]);
            let plot = curves::phases(series, plot_title(result_table, &[series]), subtitle);
            blocks.extend(plot.map(|plot| gallery.add(&format!("{stem} {sizes} phases"), plot)));
        }
    }
    if all.len() > MOST_SERIES {
        let note = format!("The plots show {MOST_SERIES} of the {} series.", all.len());
        blocks.push(Block::Paragraph(note));
    }
    blocks
}

/// All that a plot needs to stand alone in a post.
fn subtitle(lead: &str, series: &Series<'_>, devices: &[&Series<'_>]) -> String {
    let result_table = series.result_table;
    let kinds = devices.iter().filter_map(|series| series.host_memory());
    let kinds: BTreeSet<String> = kinds.map(|kind| kind.to_string()).collect();
    let parts = [
        Some(lead.to_owned()),
        Some(result_table.named(series.fixed.clone()).to_string()),
        result_table.origin.unusual_precision(),
        Some(result_table.origin.data.clone()),
        (!kinds.is_empty()).then(|| format!("{} host memory", listed(kinds))),
        result_table.credit().map(|credit| format!("{credit}; {}", result_table.date())),
    ];
    parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}

fn plot_title(result_table: &ResultTable, devices: &[&Series<'_>]) -> String {
    let mut chips: Vec<_> = devices.iter().filter_map(|series| series.device()).collect();
    if chips.is_empty() {
        chips.push(&result_table.origin.device);
    }
    let names = chips.into_iter().map(|chip| match chip.kind.filter(|_| !chip.is_card()) {
        Some(kind) => format!("{} ({})", chip.name, words::kind(kind)),
        None => chip.name.clone(),
    });
    let timing =
        result_table.timing().label().map(|label| format!(", {label},")).unwrap_or_default();
    format!(
        "{}{timing} on {}",
        result_table.origin.workload,
        listed(names.collect::<BTreeSet<_>>())
    )
}
