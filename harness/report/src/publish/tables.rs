//! One run's two tables: its times and speed-ups, and each device's phases and setup.

use overtake_array::{Point, text};
use overtake_measure::analysis::{self, Verdict};
use overtake_measure::{BASELINE, REFERENCE};

use crate::Sheet;
use crate::document::{Cell, Table};
use crate::sheet::{Line, beyond};
use crate::terminal::layout::Align::{self, Left, Right};
use crate::words::{factor, per_second, size};

type Column<'a> = (String, Align, Box<dyn Fn(&[Line]) -> Option<Cell> + 'a>);

pub(super) fn times(sheet: &Sheet) -> Table {
    let (mut columns, mut engines) = (sizes(sheet), sheet.engines());
    // They have a table of their own.
    engines.retain(|line| !sheet.is_peer(&line.engine));
    for Line { engine, .. } in &engines {
        let threaded = engine == BASELINE && sheet.lines.iter().any(|line| line.threads.is_some());
        let name = if threaded { format!("{engine} (threads)") } else { engine.clone() };
        columns.push(column(name, engine, move |line| {
            let threads = line.threads.filter(|_| threaded).map(|n| format!(" ({n})"));
            Some(match line.median_ns {
                Some(time) => format!("{time}{}", threads.unwrap_or_default()).into(),
                None => line.status.clone().into(),
            })
        }));
    }
    let devices: Vec<&str> =
        engines.iter().filter(|l| l.device.is_some()).map(|l| &l.engine[..]).collect();
    for &engine in &devices {
        let whose = if devices.len() > 1 { format!("{engine}: ") } else { String::new() };
        columns.push(column(format!("{whose}speed-up over {BASELINE}"), engine, |line| {
            let won = line.winner() == Some(Verdict::Gpu);
            Some(Cell::from(speedup(sheet, line.speedup?, line.speedup_interval)).strong_if(won))
        }));
        let over_reference =
            move |lines: &[Line]| over_reference(sheet, lines, engine).map(Cell::from);
        columns.push((format!("{whose}over {REFERENCE}"), Right, Box::new(over_reference)));
        let mut winner = column(format!("{whose}winner"), engine, |line| {
            Some(Cell::from(match line.winner()? {
                Verdict::Gpu => &line.engine,
                Verdict::Cpu => BASELINE,
                Verdict::Tie => "tie",
            }))
        });
        winner.1 = Left;
        columns.push(winner);
    }
    let unit = if sheet.origin.unit.is_empty() { "items" } else { &sheet.origin.unit };
    let best = |lines: &[Line]| {
        let time = lines
            .iter()
            .filter(|line| !sheet.is_peer(&line.engine))
            .filter_map(|line| line.median_ns)
            .min()?;
        let items = lines[0].items.unwrap_or(lines[0].point.batch());
        Some(per_second(items as f64 * 1e9 / time.as_f64()).into())
    };
    columns.push((format!("best {unit}/s"), Right, Box::new(best)));
    table(sheet, columns)
}

/// `None` if the run has neither phases nor setup for this engine.
pub(super) fn phases(sheet: &Sheet, engine: &str) -> Option<Table> {
    let own = || sheet.lines.iter().filter(|line| line.engine == engine);
    own().find(|line| line.phases.is_some() || line.setup_ns.is_some())?;
    let mut columns = sizes(sheet);
    for (index, name) in ["upload", "kernel", "readback", "other", "total"].into_iter().enumerate()
    {
        columns.push(column(name.to_owned(), engine, move |line| match line.phases {
            Some(p) => {
                Some([p.upload, p.kernel, p.readback, p.other, p.total()][index].to_string().into())
            }
            None => line.median_ns.map(|_| "unavailable".into()),
        }));
    }
    columns.push(column("memory".to_owned(), engine, |line| {
        Some(text::bytes(line.device_bytes?).into())
    }));
    columns
        .push(column("setup".to_owned(), engine, |line| Some(line.setup_ns?.to_string().into())));
    columns.push(column("repaid after".to_owned(), engine, |line| {
        let calls = sheet.summary()?.payback(&line.point, engine)?;
        Some(text::counted(calls, "call").into())
    }));
    Some(table(sheet, columns))
}

/// An import's medians seldom have the digits for more than two decimals.
pub(super) fn speedup(sheet: &Sheet, median: f64, interval: Option<(f64, f64)>) -> String {
    if interval.is_none() && sheet.credit().is_some() && (0.005..0.1).contains(&median) {
        format!("{median:.2}×")
    } else {
        factor(median, interval)
    }
}

fn over_reference(sheet: &Sheet, lines: &[Line], engine: &str) -> Option<String> {
    let Some(summary) = sheet.summary() else {
        let time = |engine| Some(lines.iter().find(|l| l.engine == engine)?.median_ns?.as_f64());
        return Some(speedup(sheet, time(REFERENCE)? / time(engine)?, None));
    };
    let rounds = |engine| summary.figures(&lines[0].point, engine).map(|figures| &figures.rounds);
    let estimate = analysis::speedup(rounds(REFERENCE)?, rounds(engine)?)?;
    Some(speedup(sheet, estimate.median, estimate.interval))
}

/// The flags that vary, with the axis last.
fn sizes<'a>(sheet: &Sheet) -> Vec<Column<'a>> {
    let constants = sheet.constants();
    let all: Point = sheet.lines.iter().flat_map(|line| line.point.iter()).collect();
    let mut flags: Vec<String> = beyond(&all, &constants).iter().map(|(f, _)| f.into()).collect();
    flags.sort_by_key(|flag| *flag == sheet.origin.axis);
    let column = |flag: String| -> Column<'a> {
        (flag.clone(), Right, Box::new(move |lines| Some(size(&lines[0].point, &flag)?.into())))
    };
    flags.into_iter().map(column).collect()
}

fn column<'a>(
    name: String,
    engine: &'a str,
    cell: impl Fn(&Line) -> Option<Cell> + 'a,
) -> Column<'a> {
    (name, Right, Box::new(move |lines| cell(lines.iter().find(|line| line.engine == engine)?)))
}

fn table(sheet: &Sheet, columns: Vec<Column<'_>>) -> Table {
    let mut table = Table::new(columns.iter().map(|(name, align, _)| (name.as_str(), *align)));
    let row = |lines| columns.iter().map(|(.., cell)| cell(lines).unwrap_or_default()).collect();
    table.rows = sheet.points().map(row).collect();
    table.trimmed()
}
