//! The terminal's main table: the baselines' times, and a device against its rivals.

use overtake_array::{EngineRole, Point};
use overtake_measure::analysis::{Figures, Rival, Summary, Verdict};

use super::layout::Align::{self, Left, Right};
use super::layout::{WIDTH, paragraph};
use crate::document::{self, Block};
use crate::peer_tables::{by_point, is_cpu_peer, time};
use crate::words::ratio;

type CellText<'a> = dyn Fn(&Point) -> Option<String> + 'a;

struct Column<'a> {
    name: String,
    align: Align,
    cell: Box<CellText<'a>>,
}

fn column<'a>(
    name: &str,
    align: Align,
    cell: impl Fn(&Point) -> Option<String> + 'a,
) -> Column<'a> {
    Column { name: name.to_owned(), align, cell: Box::new(cell) }
}

/// One for each device, or one alone where there is none.
pub(super) fn main_tables(summary: &Summary) -> Vec<String> {
    let mut devices: Vec<Option<&str>> = summary.with_role(EngineRole::Device).map(Some).collect();
    if devices.is_empty() {
        devices.push(None);
    }
    let table = |device| {
        // Engines that decide nothing give up their room first.
        let whole = main_table(summary, device, true);
        let fits = whole.lines().all(|line| line.chars().count() <= WIDTH);
        if fits { whole } else { main_table(summary, device, false) }
    };
    devices.into_iter().map(table).collect()
}

fn main_table(summary: &Summary, device: Option<&str>, with_reference: bool) -> String {
    let mut columns = Vec::new();
    let mut key = String::new();
    for engine in &summary.header.engines {
        let is_baseline = summary.header.baseline.as_ref() == Some(engine);
        let is_shown = match summary.role(engine) {
            _ if is_baseline => true,
            Some(EngineRole::Device) => false,
            Some(EngineRole::Reference) | None => with_reference,
            _ => !is_cpu_peer(summary, engine),
        };
        if !is_shown {
            continue;
        }
        columns.push(times(summary, engine));
        if summary.role(engine) == Some(EngineRole::Tuned) {
            let (column, words) = ran(summary, engine);
            columns.push(column);
            key += &words;
        }
    }
    if let Some(device) = device {
        columns.push(times(summary, device));
        columns.extend(comparisons(summary, device));
    }
    let names = columns.iter().map(|column| (column.name.clone(), column.align)).collect();
    let table = by_point(summary, names, |point| {
        columns.iter().map(|column| (column.cell)(point)).collect()
    });
    document::terminal(&[Block::Table(table)]) + &key
}

fn times<'a>(summary: &'a Summary, engine: &'a str) -> Column<'a> {
    column(engine, Right, move |point| summary.cell(point, engine).map(time))
}

pub(super) fn threads(figures: &Figures) -> String {
    figures.threads.map_or("auto".to_owned(), |count| count.to_string())
}

/// An engine's threads, with a letter for what it ran on them; and the key to those letters.
fn ran<'a>(summary: &'a Summary, engine: &'a str) -> (Column<'a>, String) {
    let mut methods: Vec<&str> = Vec::new();
    for (point, _) in &summary.points {
        let method = summary.figures(point, engine).and_then(|figures| figures.method.as_deref());
        methods.extend(method.filter(|method| !methods.contains(method)));
    }
    let lettered: Vec<(char, &str)> = ('a'..='z').zip(methods).collect();
    let key: Vec<String> =
        lettered.iter().map(|(letter, words)| format!("{letter}: {words}")).collect();
    let (name, key) = match key.is_empty() {
        true => ("threads", String::new()),
        false => (
            "ran",
            paragraph(&format!(
                "ran gives {engine}'s threads, and what they ran. {}.",
                key.join("; ")
            )),
        ),
    };
    let cell = move |point: &Point| {
        let figures = summary.figures(point, engine)?;
        let keyed = lettered.iter().find(|(_, words)| figures.method.as_deref() == Some(words));
        Some(threads(figures) + &keyed.map_or(String::new(), |(letter, _)| format!(" {letter}")))
    };
    (column(name, Right, cell), key)
}

/// The speed-up over each rival. The main one's has its interval and its winner too.
fn comparisons<'a>(summary: &'a Summary, device: &'a str) -> Vec<Column<'a>> {
    let rivals = summary.rivals();
    let speedup = |rival: &Rival| {
        let name = match rival {
            Rival::Engine(name) => format!("vs {name}"),
            Rival::Fastest if rivals.len() == 1 => "speed-up".to_owned(),
            Rival::Fastest => "vs fastest".to_owned(),
        };
        let rival = rival.clone();
        column(&name, Right, move |point| {
            Some(format!("{}×", ratio(summary.matchup(point, device, &rival)?.speedup.median)))
        })
    };
    let main = move |point: &Point| summary.matchup(point, device, &summary.main_rival());
    let interval = column("95% interval", Right, move |point| {
        let (low, high) = main(point)?.speedup.interval?;
        Some(format!("{}–{}", ratio(low), ratio(high)))
    });
    let winner = column("winner", Left, move |point| {
        let matchup = main(point)?;
        Some(match matchup.verdict? {
            Verdict::Gpu => device.to_owned(),
            Verdict::Cpu => matchup.against.to_owned(),
            Verdict::Tie => "tie".to_owned(),
        })
    });
    rivals.iter().map(speedup).chain([interval, winner]).collect()
}
