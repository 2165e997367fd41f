//! The tables that say whether a run's sides were fast: against their peers,
//! and against the device's measured limits. The terminal and the report show the same ones.

use overtake_array::{EngineRole, Point};
use overtake_measure::analysis::{self, Cell, Outcome, Share, Summary};
use overtake_measure::{Nanos, stream};
use overtake_workloads::{GROUPS, LANGUAGE_MODELS};

use crate::document::{Block, Table};
use crate::result_table::{Status, size_columns};
use crate::terminal::layout::Align::{self, Left, Right};
use crate::words::{factor, per_second, size};
use crate::{memory, twins};

/// Each device's shares of its limits, with a caption.
pub(crate) fn limits(summary: &Summary) -> Vec<(String, Block)> {
    let devices = summary.with_role(EngineRole::Device).filter(|_| !leads_with_rates(summary));
    devices.filter_map(|engine| rates(summary, Some(engine))).collect()
}

/// Those that only some runs have: of peers, of twins, of memory and of rates.
pub(crate) fn asked_for(summary: &Summary) -> Vec<(String, Block)> {
    let mut all = Vec::from_iter(peers(summary));
    all.extend(twins::tables(summary));
    if leads_with_rates(summary) {
        let devices = Vec::from_iter(summary.with_role(EngineRole::Device).map(Some));
        let devices = if devices.is_empty() && !is_stream(summary) { vec![None] } else { devices };
        all.extend(devices.into_iter().filter_map(|device| rates(summary, device)));
    }
    all.extend(memory::tables(summary));
    all
}

/// Streams and language models are known by their rates.
fn leads_with_rates(summary: &Summary) -> bool {
    is_stream(summary) || is_among(summary, LANGUAGE_MODELS)
}

/// Whether it ran a built-in workload under this heading.
pub(crate) fn is_among(summary: &Summary, heading: &str) -> bool {
    let workload = summary.header.workload.as_str();
    GROUPS.iter().any(|(group, names)| *group == heading && names.contains(&workload))
}

fn is_stream(summary: &Summary) -> bool {
    summary.points.iter().any(|(point, _)| stream::burst(point).is_some())
}

/// Whether it is a CPU engine that comes after the first of its role.
pub(crate) fn is_cpu_peer(summary: &Summary, engine: &str) -> bool {
    let mut later = [EngineRole::Library, EngineRole::Tuned]
        .into_iter()
        .flat_map(|role| summary.with_role(role).skip(1));
    later.any(|name| name == engine)
}

/// A CPU peer is held against both baselines, and a later device against the first.
fn peers(summary: &Summary) -> Option<(String, Block)> {
    let baselines: Vec<&str> =
        summary.cpu_engines().filter(|name| !is_cpu_peer(summary, name)).collect();
    let cpu_peers = summary.cpu_engines().filter(|name| is_cpu_peer(summary, name));
    let mut pairs: Vec<(&str, Vec<&str>)> =
        cpu_peers.map(|peer| (peer, baselines.clone())).collect();
    let mut devices = summary.with_role(EngineRole::Device);
    let first = Vec::from_iter(devices.next());
    pairs.extend(devices.map(|peer| (peer, first.clone())));
    let names = pairs.iter().flat_map(|(peer, ours)| {
        let ratios = ours.iter().map(|name| format!("{name} is"));
        std::iter::once((*peer).to_owned()).chain(ratios).map(|name| (name, Right))
    });
    let table = by_point(summary, names.collect(), |point| {
        let rounds = |engine| summary.figures(point, engine).map(|figures| &figures.rounds);
        let each = pairs.iter().flat_map(|(peer, ours)| {
            let faster = ours.iter().map(|name| {
                let faster = analysis::speedup(rounds(peer)?, rounds(name)?)?;
                Some(factor(faster.median, faster.interval))
            });
            std::iter::once(summary.cell(point, peer).map(time)).chain(faster)
        });
        each.collect()
    });
    let caption = "The time of each peer or further route, and how many times as fast the engines on its side are, with 95% intervals:";
    (!pairs.is_empty()).then(|| (caption.to_owned(), Block::Table(table)))
}

/// Without a device, or where it has no time, the CPU's rate is that of its fastest engine.
fn rates(summary: &Summary, device: Option<&str>) -> Option<(String, Block)> {
    let engine = device.unwrap_or_default();
    let streamed = is_stream(summary);
    let limited = summary.points.iter().any(|(point, _)| summary.share(point, engine).is_some());
    let unit = &summary.header.unit;
    let names = [
        (format!("CPU {unit}/s"), Right),
        (format!("{engine} {unit}/s"), Right),
        ("limit".to_owned(), Left),
        ("it allows".to_owned(), Right),
        ("share".to_owned(), Right),
    ];
    let table = by_point(summary, names.into(), |point| {
        let median = |engine| summary.figures(point, engine).map(|figures| figures.time.median);
        let rate = |engine| Some(per_second(summary.items(point) as f64 * 1e9 / median(engine)?));
        let share = summary.share(point, engine);
        let rival =
            summary.matchup(point, engine, &summary.main_rival()).map(|matchup| matchup.against);
        let timed = || summary.cpu_engines().filter_map(|name| Some((name, median(name)?)));
        let fastest = || Some(timed().min_by(|a, b| a.1.total_cmp(&b.1))?.0);
        vec![
            rival.or_else(fastest).and_then(rate),
            rate(engine),
            share.map(|share| share.limit.word().to_owned()),
            share
                .zip(median(engine))
                .map(|(reached, time)| Nanos::rounded(reached.share * time).to_string()),
            share.map(percent),
        ]
    });
    let rates =
        if streamed { "Sustained rates, with a burst's batches free to overlap" } else { "Rates" };
    let shares = format!(", and {engine}'s share of the measured limit that binds a whole call");
    (!table.rows.is_empty() && (limited || leads_with_rates(summary)))
        .then(|| (format!("{rates}{}:", if limited { &shares } else { "" }), Block::Table(table)))
}

pub(crate) fn percent(Share { share, .. }: Share) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub(crate) fn time(cell: &Cell) -> String {
    match &cell.outcome {
        Outcome::Measured(figures) => Nanos::rounded(figures.time.median).to_string(),
        Outcome::NotReached => "-".to_owned(),
        Outcome::Missing(missing) => Status::from(missing.kind).to_string(),
    }
}

pub(crate) fn shown_flags(summary: &Summary) -> Vec<&str> {
    let points = summary.points.iter().map(|(point, _)| point);
    size_columns(points, &summary.header.axis, summary.header.has_axis())
}

pub(crate) fn by_point(
    summary: &Summary,
    columns: Vec<(String, Align)>,
    cells: impl Fn(&Point) -> Vec<Option<String>>,
) -> Table {
    let points: Vec<&Point> = summary.points.iter().map(|(point, _)| point).collect();
    table(&shown_flags(summary), &points, columns, cells)
}

/// A point with nothing to show gets no row.
pub(crate) fn table(
    flags: &[&str],
    points: &[&Point],
    columns: Vec<(String, Align)>,
    cells: impl Fn(&Point) -> Vec<Option<String>>,
) -> Table {
    let names = columns.iter().map(|(name, align)| (name.as_str(), *align));
    let mut table = Table::new(flags.iter().map(|&flag| (flag, Right)).chain(names));
    for point in points {
        let cells = cells(point);
        if cells.iter().any(Option::is_some) {
            let row = flags.iter().map(|flag| size(point, flag)).chain(cells);
            table.rows.push(row.map(|cell| cell.unwrap_or_default().into()).collect());
        }
    }
    table.trimmed()
}
