//! One run, as the terminal shows it.

pub(crate) mod layout;
pub(crate) mod notes;

use layout::{Align, grid, paragraph};
use overtake_array::{Point, text};
use overtake_measure::BASELINE;
use overtake_measure::analysis::{Cell, Figures, Summary, Verdict};

use crate::words::{self, per_second, ratio};
use crate::yardsticks::{self, shown_flags, time};
use crate::{document, verdict};

pub fn table(summary: &Summary) -> String {
    let mut parts = vec![heading(summary), call_times(summary)];
    let captioned =
        |(caption, table): (String, _)| paragraph(&caption) + &document::terminal(&[table]);
    parts.extend(yardsticks::tables(summary).into_iter().map(captioned));
    parts.extend(devices(summary).filter_map(|engine| phases(summary, engine)));
    parts.push(notes::notes(summary).iter().map(|note| paragraph(note)).collect());
    let explained = summary.findings.iter().map(|finding| verdict::explained(summary, finding));
    parts.extend(explained.map(|lines| lines.iter().map(|line| paragraph(line)).collect()));
    if summary.findings.is_empty() {
        parts.push(paragraph("No verdict: no device was measured."));
    }
    parts.retain(|part| !part.is_empty());
    parts.dedup();
    parts.join("\n")
}

/// The notes and verdicts alone, a line each, for output that has no place for them.
pub fn remarks(summary: &Summary) -> Vec<String> {
    let verdicts = summary.findings.iter().map(|finding| verdict::sentence(summary, finding));
    notes::notes(summary).into_iter().chain(verdicts).collect()
}

fn heading(summary: &Summary) -> String {
    let header = &summary.header;
    let incomplete = if summary.complete { "" } else { ", INCOMPLETE" };
    let mut lines = vec![format!(
        "{} on {}: {}, {} host memory, {}{incomplete}",
        header.workload,
        header.machine,
        header.precision,
        header.host_memory,
        text::counted(header.rounds.into(), "round"),
    )];
    let constants = Some(summary.constants().to_string()).filter(|sizes| !sizes.is_empty());
    let given: Vec<String> = constants.into_iter().chain(header.data.clone()).collect();
    lines.extend((!given.is_empty()).then(|| format!("with {}", given.join("; "))));
    let engines = summary.engines.iter();
    lines.extend(
        engines.map(|entry| format!("{}: {}", entry.engine, words::engine(summary, entry))),
    );
    lines.extend(words::formats(summary));
    lines.iter().map(|line| paragraph(line)).collect()
}

/// Each engine's time for a call at each point, and each device against the baseline. Peers have a
/// table of their own.
pub fn call_times(summary: &Summary) -> String {
    let rate = format!("best {}/s", summary.header.unit);
    let flags = shown_flags(summary);
    let mut columns = flag_columns(&flags);
    let mut engines: Vec<&String> = summary.header.engines.iter().collect();
    engines.retain(|engine| summary.counterpart(engine).is_none());
    for &engine in &engines {
        columns.push((engine, Align::Right));
        columns.extend((engine == BASELINE).then_some(("threads", Align::Right)));
        if summary.device(engine).is_some() {
            columns.extend([("speed-up", Align::Right), ("95% interval", Align::Right)]);
            columns.push(("winner", Align::Left));
        }
    }
    // Beyond the usual three engines, the rate gives up its room.
    let with_rate = engines.len() <= 3;
    columns.extend(with_rate.then_some((rate.as_str(), Align::Right)));
    let rows = summary.points.iter().map(|(point, _)| {
        let mut row = flag_cells(&flags, point);
        let cells = || engines.iter().filter_map(|engine| summary.cell(point, engine));
        for cell in cells() {
            row.push(time(cell));
            if cell.engine == BASELINE {
                let threads = |f: &Figures| f.threads.map_or("auto".to_owned(), |n| n.to_string());
                row.push(cell.figures().map(threads).unwrap_or_default());
            }
            if summary.device(&cell.engine).is_some() {
                row.extend(comparison(cell));
            }
        }
        let best = cells().filter_map(Cell::figures).map(|f| f.time.median).min_by(f64::total_cmp);
        row.extend(
            best.filter(|_| with_rate).map(|ns| per_second(summary.items(point) as f64 * 1e9 / ns)),
        );
        row
    });
    grid(&columns, &rows.collect::<Vec<_>>())
}

fn comparison(cell: &Cell) -> [String; 3] {
    let speedup = cell.figures().and_then(|figures| figures.speedup);
    let interval = speedup.and_then(|speedup| speedup.interval);
    [
        speedup.map(|speedup| format!("{}×", ratio(speedup.median))),
        interval.map(|(low, high)| format!("{} to {}", ratio(low), ratio(high))),
        cell.figures().and_then(|figures| figures.verdict).map(|verdict| match verdict {
            Verdict::Gpu => cell.engine.clone(),
            Verdict::Cpu => BASELINE.to_owned(),
            Verdict::Tie => "tie".to_owned(),
        }),
    ]
    .map(Option::unwrap_or_default)
}

fn phases(summary: &Summary, engine: &str) -> Option<String> {
    let flags = shown_flags(summary);
    let mut columns = flag_columns(&flags);
    let sized = summary
        .cells
        .iter()
        .filter(|cell| cell.engine == engine)
        .any(|cell| cell.figures().is_some_and(|f| f.device_bytes.is_some()));
    let names =
        ["upload", "kernel", "readback", "other", "total", "memory", "setup", "repaid after"];
    let names = names.into_iter().filter(|&name| sized || name != "memory");
    columns.extend(names.map(|name| (name, Align::Right)));
    let rows = summary.points.iter().filter_map(|(point, _)| {
        let figures = summary.figures(point, engine)?;
        let mut row = flag_cells(&flags, point);
        row.extend(match figures.phases {
            Some(p) => [p.upload, p.kernel, p.readback, p.other, p.total()].map(|t| t.to_string()),
            None => std::array::from_fn(|_| "unavailable".to_owned()),
        });
        row.extend(sized.then(|| figures.device_bytes.map(text::bytes).unwrap_or_default()));
        row.push(figures.setup.to_string());
        row.extend(summary.payback(point, engine).map(|calls| text::counted(calls, "call")));
        Some(row)
    });
    let rows: Vec<_> = rows.collect();
    let caption = format!("{}:", words::phases_caption(Some(summary), engine));
    (!rows.is_empty()).then(|| paragraph(&caption) + &grid(&columns, &rows))
}

fn devices(summary: &Summary) -> impl Iterator<Item = &str> {
    summary.header.engines.iter().map(String::as_str).filter(|e| summary.device(e).is_some())
}

fn flag_columns<'a>(flags: &[&'a str]) -> Vec<(&'a str, Align)> {
    flags.iter().map(|&flag| (flag, Align::Right)).collect()
}

fn flag_cells(flags: &[&str], point: &Point) -> Vec<String> {
    flags.iter().map(|flag| words::size(point, flag).unwrap_or_default()).collect()
}
