//! The tables that say whether a run's sides were fast: against their peers, against themselves
//! unfused, and against the device's measured limits. The terminal and the report show the same ones.

use std::collections::BTreeSet;

use overtake_array::Point;
use overtake_measure::analysis::{self, Cell, Outcome, Share, Summary};
use overtake_measure::{BASELINE, Nanos, OPENCL, stream};

use crate::document::{Block, Table};
use crate::terminal::layout::Align::{self, Left, Right};
use crate::words::{factor, per_second, size, status};

/// Each table with its caption.
pub(crate) fn tables(summary: &Summary) -> Vec<(String, Block)> {
    let mut all = Vec::from_iter(peers(summary).into_iter().chain(fusion(summary)));
    let devices = summary.engines.iter().filter(|entry| entry.identity.device.is_some());
    let own = devices.filter(|entry| summary.counterpart(&entry.engine).is_none());
    all.extend(own.filter_map(|entry| rates(summary, &entry.engine)));
    all.into_iter().map(|(caption, table)| (caption, Block::Table(table))).collect()
}

fn peers(summary: &Summary) -> Option<(String, Table)> {
    let engines = summary.header.engines.iter();
    let pairs: Vec<_> =
        engines.filter_map(|peer| Some((peer, summary.counterpart(peer)?))).collect();
    let names =
        pairs.iter().flat_map(|&(peer, own)| [(peer.clone(), Right), (format!("{own} is"), Right)]);
    let table = by_point(summary, names.collect(), |point| {
        let each = pairs.iter().flat_map(|&(peer, own)| {
            let rounds = |engine| summary.figures(point, engine).map(|figures| &figures.rounds);
            let faster = rounds(peer).zip(rounds(own)).and_then(|(a, b)| analysis::speedup(a, b));
            let faster = faster.map(|faster| factor(faster.median, faster.interval));
            [summary.cell(point, peer).map(time), faster]
        });
        each.collect()
    });
    let caption = "Each peer's time, and how many times as fast Overtake's engine on the same side is, with its 95% interval:";
    (!pairs.is_empty()).then(|| (caption.to_owned(), table))
}

fn fusion(summary: &Summary) -> Option<(String, Table)> {
    let twin = |point: &Point| point.clone().with(Point::UNFUSED, 1);
    let points = summary.points.iter().map(|(point, _)| point);
    let fused: Vec<&Point> =
        points.filter(|&p| *p != twin(p) && summary.cost(&twin(p)).is_some()).collect();
    let mut flags = shown_flags(summary);
    flags.retain(|&flag| flag != Point::UNFUSED);
    let names = [
        format!("{BASELINE} call"),
        format!("{OPENCL} call"),
        "its kernels".into(),
        "unfused".into(),
        "ratio".into(),
    ];
    let table = table((&flags, &fused), names.map(|name| (name, Right)).into(), |point| {
        let both =
            |engine| summary.figures(point, engine).zip(summary.figures(&twin(point), engine));
        let call = |engine| {
            let gain = both(engine)
                .and_then(|(own, twin)| analysis::speedup(&twin.rounds, &own.rounds))?;
            Some(factor(gain.median, gain.interval))
        };
        let kernels =
            both(OPENCL).and_then(|(own, twin)| Some((own.phases?.kernel, twin.phases?.kernel)));
        vec![
            call(BASELINE),
            call(OPENCL),
            kernels.map(|(own, _)| own.to_string()),
            kernels.map(|(_, twin)| twin.to_string()),
            kernels.map(|(own, twin)| factor(twin.as_f64() / own.as_f64(), None)),
        ]
    });
    let caption = "What fusion bought: how many times as fast a call is as the same call unfused, with its 95% interval; and the kernels alone:";
    (!fused.is_empty()).then(|| (caption.to_owned(), table))
}

fn rates(summary: &Summary, engine: &str) -> Option<(String, Table)> {
    let streamed = summary.points.iter().any(|(point, _)| stream::burst(point).is_some());
    let limited = summary.points.iter().any(|(point, _)| summary.share(point, engine).is_some());
    let unit = &summary.header.unit;
    let names = [
        (format!("{BASELINE} {unit}/s"), Right),
        (format!("{engine} {unit}/s"), Right),
        ("limit".to_owned(), Left),
        ("it allows".to_owned(), Right),
        ("share".to_owned(), Right),
    ];
    let table = by_point(summary, names.into(), |point| {
        let median = |engine| summary.figures(point, engine).map(|figures| figures.time.median);
        let rate = |engine| Some(per_second(summary.items(point) as f64 * 1e9 / median(engine)?));
        let share = summary.share(point, engine);
        vec![
            rate(BASELINE),
            rate(engine),
            share.map(|share| share.limit.word().to_owned()),
            share
                .zip(median(engine))
                .map(|(own, time)| Nanos::rounded(own.share * time).to_string()),
            share.map(percent),
        ]
    });
    let rates =
        if streamed { "Sustained rates, with a burst's batches free to overlap" } else { "Rates" };
    let shares = format!(", and {engine}'s share of the measured limit that binds a whole call");
    (streamed || limited)
        .then(|| (format!("{rates}{}:", if limited { &shares } else { "" }), table))
}

fn percent(Share { share, .. }: Share) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub(crate) fn time(cell: &Cell) -> String {
    match &cell.outcome {
        Outcome::Measured(figures) => Nanos::rounded(figures.time.median).to_string(),
        Outcome::NotReached => "-".to_owned(),
        Outcome::Gap(gap) => status(gap.kind).to_owned(),
    }
}

/// The flags that vary, with the axis last. A heading has the others.
pub(crate) fn shown_flags(summary: &Summary) -> Vec<&str> {
    let (constants, axis) = (summary.constants(), summary.header.axis.as_str());
    let flags = summary.points.iter().flat_map(|(point, _)| point.iter()).map(|(flag, _)| flag);
    let flags: BTreeSet<&str> = flags.filter(|flag| constants.get(flag).is_none()).collect();
    let mut shown = Vec::from_iter(flags);
    shown.sort_by_key(|&flag| flag == axis);
    shown
}

fn by_point(
    summary: &Summary,
    columns: Vec<(String, Align)>,
    cells: impl Fn(&Point) -> Vec<Option<String>>,
) -> Table {
    let points: Vec<&Point> = summary.points.iter().map(|(point, _)| point).collect();
    table((&shown_flags(summary), &points), columns, cells)
}

fn table(
    (flags, points): (&[&str], &[&Point]),
    columns: Vec<(String, Align)>,
    cells: impl Fn(&Point) -> Vec<Option<String>>,
) -> Table {
    let names = columns.iter().map(|(name, align)| (name.as_str(), *align));
    let mut table = Table::new(flags.iter().map(|&flag| (flag, Right)).chain(names));
    for point in points {
        let sizes = flags.iter().map(|flag| size(point, flag));
        table
            .rows
            .push(sizes.chain(cells(point)).map(|cell| cell.unwrap_or_default().into()).collect());
    }
    table.trimmed()
}
