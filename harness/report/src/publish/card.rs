//! A machine's page: what it is, and a section for each run that is shown.

use std::collections::BTreeSet;

use overtake_array::text;
use overtake_measure::analysis::Summary;

use super::choose::Machine;
use super::{Gallery, figures, history, roofline, tables};
use crate::Sheet;
use crate::document::{self, Block, Cell};
use crate::sheet::{Series, beyond};
use crate::terminal::View;
use crate::terminal::notes::notes;
use crate::verdict::{explained, outcome};
use crate::words::{self, listed};
use crate::yardsticks;

/// A run with more series than this has plots of some, from its first to its last.
const MOST_SERIES: usize = 4;

impl Machine<'_> {
    pub(super) fn has_card(&self) -> bool {
        self.shown.iter().any(|sheet| sheet.origin.device.is_card())
    }

    /// Its cards, or else its CPU devices.
    pub(super) fn devices(&self) -> String {
        let devices = self.shown.iter().map(|sheet| &sheet.origin.device);
        let named = devices.filter(|device| device.is_card() == self.has_card());
        listed(named.map(|device| device.name.clone()).collect::<BTreeSet<_>>())
    }

    pub(super) fn blocks(&self, gallery: &mut Gallery) -> Result<Vec<Block>, String> {
        let title =
            if self.has_card() { self.devices() } else { format!("{}, with no card", self.name) };
        let mut blocks = vec![Block::Heading(1, title), Block::Paragraph(self.description())];
        let rooflines = roofline::plots(&self.shown).into_iter();
        blocks.extend(rooflines.map(|plot| gallery.hang(&format!("{}-roofline", self.page), plot)));
        let mut drawn = BTreeSet::new();
        for sheet in &self.shown {
            let twin = |other: &&Sheet| {
                heading(other) == heading(sheet) && other.origin.data != sheet.origin.data
            };
            let data = Some(&sheet.origin.data[..])
                .filter(|data| !data.is_empty() && self.shown.iter().any(twin));
            let name = [&self.page, &stem(sheet)[..]]
                .into_iter()
                .chain(data)
                .collect::<Vec<_>>()
                .join("-");
            let title =
                [&heading(sheet)[..]].into_iter().chain(data).collect::<Vec<_>>().join(", ");
            blocks.push(Block::Heading(2, title.clone()));
            blocks.extend(section(sheet, &mut |sheet| plots(sheet, &name, data, gallery)));
            let mut histories = history::histories(sheet, &self.all).map_err(|e| e.to_string())?;
            histories
                .retain(|h| drawn.insert((title.clone(), h.engine.clone(), h.plot.title.clone())));
            let mut folded = Vec::new();
            for history::History { engine, plot, table } in histories {
                folded.extend([
                    Block::Paragraph(format!("{}: {engine}", plot.title)),
                    Block::Table(table),
                ]);
                blocks.push(gallery.hang(&format!("{name}-history-{engine}"), plot));
            }
            if !folded.is_empty() {
                blocks.push(Block::Folded("The runs behind the history".to_owned(), folded));
            }
        }
        Ok(blocks)
    }

    fn description(&self) -> String {
        let newest = self.all.iter().rev().find_map(|sheet| sheet.summary());
        let host = newest.map(|summary| &summary.header.host).map(|host| {
            let threads = text::counted(host.usable_threads as u64, "thread");
            let memory = text::bytes(host.memory_bytes);
            format!(
                " has {} ({threads}) and {memory} of memory, and runs {} on {}",
                host.cpu, host.os, host.arch
            )
        });
        let unknown = " is known only from imports, which say nothing of its host";
        format!("The machine {}{}.", self.name, host.as_deref().unwrap_or(unknown))
    }
}

impl Sheet {
    /// For the terminal.
    pub fn text(&self, view: View) -> String {
        match self.summary() {
            Some(summary) => crate::table(summary, view),
            None => {
                let title =
                    Block::Heading(1, format!("{}: {}", self.origin.device.name, heading(self)));
                document::terminal(&[vec![title], section(self, &mut |_| Vec::new())].concat())
            }
        }
    }
}

fn heading(sheet: &Sheet) -> String {
    let offloads = sheet.lines.iter().any(|line| line.device.is_some());
    let memory =
        sheet.origin.host_memory.filter(|_| offloads).map(|kind| format!("{kind} host memory"));
    let incomplete = (!sheet.is_complete()).then(|| "incomplete".to_owned());
    let parts = [
        Some(sheet.origin.workload.clone()),
        sheet.origin.unusual_precision(),
        sheet.is_stream().then(|| "streamed".to_owned()),
        memory,
        choices(sheet),
        sheet.credit(),
        incomplete,
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// What `--baseline` and `--threads` made of a run.
pub(super) fn choices(sheet: &Sheet) -> Option<String> {
    let header = &sheet.summary()?.header;
    let baseline = header.baseline.as_ref().map(|name| format!("against {name}"));
    let cap =
        header.thread_cap.map(|cap| format!("at most {}", text::counted(cap as u64, "thread")));
    baseline.into_iter().chain(cap).reduce(|first, second| format!("{first}, {second}"))
}

fn stem(sheet: &Sheet) -> String {
    let memory = sheet.origin.host_memory.map(|kind| format!("-{kind}")).unwrap_or_default();
    let precision =
        sheet.origin.unusual_precision().map(|own| format!("-{own}")).unwrap_or_default();
    format!(
        "{}{precision}{}{memory}",
        sheet.origin.workload,
        if sheet.is_stream() { "-stream" } else { "" }
    )
}

fn section(sheet: &Sheet, plots: &mut dyn FnMut(&Sheet) -> Vec<Block>) -> Vec<Block> {
    let mut blocks = sheet.summary().map_or_else(|| imported_verdicts(sheet), verdicts);
    blocks.push(Block::Table(tables::times(sheet)));
    blocks.extend(sheet.summary().and_then(words::formats).map(Block::Paragraph));
    for (caption, table) in sheet.summary().map(yardsticks::tables).unwrap_or_default() {
        blocks.extend([Block::Paragraph(caption), table]);
    }
    blocks.extend(plots(sheet));
    for (caption, table) in tables::device_tables(sheet) {
        blocks.extend([Block::Paragraph(caption), table]);
    }
    blocks.push(Block::List(particulars(sheet).into_iter().map(Cell::from).collect()));
    blocks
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

fn imported_verdicts(sheet: &Sheet) -> Vec<Block> {
    let constants = sheet.constants();
    let verdict = |series: &Series<'_>| {
        let device = series.device()?;
        let basis = if series.is_by_medians() { "By its medians alone" } else { "As published" };
        let own = beyond(&series.fixed, &constants).to_string();
        let at = if own.is_empty() { own } else { format!(", at {own}") };
        let outcome = outcome(series.outcomes().last()?, &sheet.origin.axis, "the CPU")?;
        Some(Block::Verdict(format!(
            "{basis}{at}: {} on {} {outcome}.",
            series.engine, device.name
        )))
    };
    sheet.series().iter().filter_map(verdict).collect()
}

/// The record, how it was measured, and what to know beside its tables.
fn particulars(sheet: &Sheet) -> Vec<String> {
    let origin = &sheet.origin;
    let given = [origin.precision.clone(), sheet.constants().to_string(), origin.data.clone()];
    let given: Vec<String> = given.into_iter().filter(|part| !part.is_empty()).collect();
    let mut lines: Vec<String> = (!given.is_empty())
        .then(|| format!("Settings: {}.", given.join("; ")))
        .into_iter()
        .collect();
    let Some(summary) = sheet.summary() else {
        let bare = sheet.lines.iter().all(|line| line.interval_ns.is_none());
        let intervals = if bare { " It gives no intervals, so none is shown." } else { "" };
        lines.insert(
            0,
            format!("Record: {}, imported from {}.{intervals}", sheet.file, origin.source),
        );
        return lines;
    };
    let rounds = text::counted(summary.header.rounds.into(), "round");
    let own = summary.header.inputs.as_ref().map_or("", |_| ", on the user's own inputs");
    let record = format!(
        "Record: {}; commit {}, {:.10}, {rounds}{own}.",
        sheet.file, origin.commit, origin.started
    );
    lines.insert(0, record);
    lines.push(format!("CPU: {}.", words::cpu(summary)));
    let engines = summary.engines.iter();
    lines.extend(engines.map(|entry| format!("{}: {}.", entry.engine, words::engine(entry))));
    lines.extend(notes(summary, View::Details));
    lines
}

/// `data` is given where it tells the sheet from another.
fn plots(sheet: &Sheet, name: &str, data: Option<&str>, gallery: &mut Gallery) -> Vec<Block> {
    let (origin, series, constants) = (&sheet.origin, sheet.series(), sheet.constants());
    let all: Vec<&[Series<'_>]> = series.chunk_by(|a, b| a.fixed == b.fixed).collect();
    let count = all.len().min(MOST_SERIES);
    let mut blocks = Vec::new();
    for alike in (0..count).map(|n| all[n * (all.len() - 1) / (count - 1).max(1)]) {
        let own = beyond(&alike[0].fixed, &constants).to_string();
        let caption = |first: &str, devices: &[&Series<'_>]| {
            let kinds: BTreeSet<String> = devices
                .iter()
                .filter_map(|s| s.host_memory())
                .map(|kind| kind.to_string())
                .collect();
            let parts = [
                Some(first.to_owned()),
                Some(own.clone()),
                origin.unusual_precision(),
                data.map(str::to_owned),
                (!kinds.is_empty()).then(|| format!("{} host memory", listed(kinds))),
                sheet.credit(),
            ];
            let parts: Vec<String> =
                parts.into_iter().flatten().filter(|part| !part.is_empty()).collect();
            (plot_title(sheet, devices), parts.join("; "))
        };
        let devices: Vec<&Series<'_>> = alike.iter().filter(|s| s.device().is_some()).collect();
        let (title, subtitle) = caption(figures::basis(alike), &devices);
        let plot = figures::times(alike, title, subtitle);
        blocks.extend(plot.map(|plot| gallery.hang(&format!("{name}-{own}-time"), plot)));
        for series in devices {
            let (title, subtitle) = caption(&format!("Phases of {}", series.engine), &[series]);
            let plot = figures::phases(series, title, subtitle);
            blocks.extend(plot.map(|plot| gallery.hang(&format!("{name}-{own}-phases"), plot)));
        }
    }
    if count < all.len() {
        blocks
            .push(Block::Paragraph(format!("The plots show {count} of the {} series.", all.len())));
    }
    blocks
}

fn plot_title(sheet: &Sheet, devices: &[&Series<'_>]) -> String {
    let mut chips: Vec<_> = devices.iter().filter_map(|series| series.device()).collect();
    if chips.is_empty() {
        chips.push(&sheet.origin.device);
    }
    let names = chips.into_iter().map(|chip| match chip.kind.filter(|_| !chip.is_card()) {
        Some(kind) => format!("{} ({})", chip.name, words::kind(kind)),
        None => chip.name.clone(),
    });
    let streamed = if sheet.is_stream() { ", streamed," } else { "" };
    format!("{}{streamed} on {}", sheet.origin.workload, listed(names.collect::<BTreeSet<_>>()))
}
