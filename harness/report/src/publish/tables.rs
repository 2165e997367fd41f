//! One run's tables: its times and speed-ups, and each device's phases and setup.

use overtake_array::{EngineRole, text};
use overtake_measure::analysis::{Rival, Verdict};
use overtake_measure::{BLAS, REFERENCE};
use polars::prelude::{DataFrameJoinOps, PolarsResult};

use super::frames::{self, numbered, pairs};
use crate::ResultTable;
use crate::document::{Block, Cell, Table};
use crate::export::flags;
use crate::result_table::{Line, Versus, comparable, size_columns, versus};
use crate::terminal::layout::Align::{self, Left, Right};
use crate::verdict::repaid;
use crate::words::{factor, per_second, size};

type Column<'a> = (String, Align, Box<dyn Fn(&[Line]) -> Option<Cell> + 'a>);

pub(super) fn times(result_table: &ResultTable) -> Table {
    let mut columns = sizes(result_table);
    let mut engines = result_table.engines();
    // They have a table of their own.
    engines.retain(|line| !result_table.is_cpu_peer(&line.engine));
    for Line { engine, role, .. } in &engines {
        let is_baseline =
            matches!(role, Some(EngineRole::Library | EngineRole::Tuned)) || engine == BLAS;
        let threaded = is_baseline && result_table.lines.iter().any(|line| line.threads.is_some());
        let name = if threaded { format!("{engine} (threads)") } else { engine.clone() };
        columns.push(column(name, engine, move |line| {
            let threads = line.threads.filter(|_| threaded).map(|n| format!(" ({n})"));
            Some(match line.median_ns {
                Some(time) => format!("{time}{}", threads.unwrap_or_default()).into(),
                None => line.status.to_string().into(),
            })
        }));
        if *role == Some(EngineRole::Tuned) {
            let (name, _, cell) =
                column(format!("{engine} ran"), engine, |line| Some(line.method.clone().into()));
            columns.push((name, Left, cell));
        }
    }
    let devices: Vec<&str> =
        engines.iter().filter(|l| l.device.is_some()).map(|l| &l.engine[..]).collect();
    for &engine in &devices {
        let whose = if devices.len() > 1 { format!("{engine}: ") } else { String::new() };
        columns.extend(comparisons(result_table, engine, &whose));
    }
    let unit =
        if result_table.origin.unit.is_empty() { "items" } else { &result_table.origin.unit };
    let best = |lines: &[Line]| {
        let time = lines
            .iter()
            .filter(|line| !result_table.is_cpu_peer(&line.engine))
            .filter_map(|line| line.median_ns)
            .min()?;
        let items = lines[0].items.unwrap_or(lines[0].point.batch());
        Some(per_second(items as f64 * 1e9 / time.as_f64()).into())
    };
    columns.push((format!("best {unit}/s"), Right, Box::new(best)));
    table(result_table, columns)
}

/// Adds a marked column to a run's [`times`] for each engine of an import, at the points that both have.
pub(super) fn join_import(
    table: &mut Table,
    run: &ResultTable,
    import: &ResultTable,
) -> PolarsResult<()> {
    let key = |line: &Line| flags(&comparable(&line.point));
    let rows: Vec<&[Line]> = run.points().collect();
    let rows = numbered("row", vec![frames::column("point", &rows, |lines| key(&lines[0]))])?;
    let lines = numbered("line", vec![frames::column("point", &import.lines, key)])?;
    let matches = pairs(&rows.inner_join(&lines, ["point"], ["point"])?, ["row", "line"])?;
    for Line { engine, .. } in import.engines() {
        let mut cells = vec![Cell::default(); table.rows.len()];
        let joined = matches.iter().filter(|(_, line)| import.lines[*line].engine == *engine);
        for &(row, line) in joined.clone() {
            let line = &import.lines[line];
            cells[row] =
                line.median_ns.map_or(line.status.to_string(), |time| time.to_string()).into();
        }
        if joined.count() > 0 {
            let heading =
                [engine.clone()].into_iter().chain(import.credit()).chain([import.date()]);
            table.columns.push((Cell::lines(heading), Right));
            table.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
        }
    }
    Ok(())
}

/// A device's speed-ups, and each point's winner. `whose` starts each heading.
fn comparisons<'a>(result_table: &'a ResultTable, engine: &'a str, whose: &str) -> Vec<Column<'a>> {
    let shown = |against: &Versus, has_won: bool| {
        Cell::from(speedup(result_table, against.speedup, against.interval)).strong_if(has_won)
    };
    let mut columns = Vec::new();
    let rivals = result_table.summary().map(|summary| summary.rivals()).unwrap_or_default();
    if let [Rival::Engine(library), _] = &rivals[..] {
        columns.push(column(format!("{whose}speed-up over {library}"), engine, move |line| {
            line.library
                .as_ref()
                .map(|against| shown(against, against.verdict == Some(Verdict::Gpu)))
        }));
    }
    let its_lines = result_table.lines.iter().filter(|line| line.engine == engine);
    let mut names: Vec<String> = its_lines.filter_map(|line| Some(line.versus()?.engine)).collect();
    names.dedup();
    let rival = if rivals.len() > 1 || names.len() > 1 {
        "the fastest"
    } else {
        names.first().map_or(BLAS, |name| name)
    };
    columns.push(column(format!("{whose}speed-up over {rival}"), engine, move |line| {
        Some(shown(&line.versus()?, line.winner() == Some(Verdict::Gpu)))
    }));
    let references = result_table
        .summary()
        .map_or(vec![REFERENCE], |summary| summary.with_role(EngineRole::Reference).collect());
    for reference in references {
        let cell = move |lines: &[Line]| {
            over_reference(result_table, lines, engine, reference).map(Cell::from)
        };
        columns.push((format!("{whose}over {reference}"), Right, Box::new(cell)));
    }
    let (name, _, winner) = column(format!("{whose}winner"), engine, |line| {
        Some(Cell::from(match line.winner()? {
            Verdict::Gpu => line.engine.clone(),
            Verdict::Cpu => line.versus().map_or(BLAS.to_owned(), |against| against.engine),
            Verdict::Tie => "tie".to_owned(),
        }))
    });
    columns.push((name, Left, winner));
    columns
}

/// For each device, its phases and its setup, with their captions. Either is left out if the run lacks it.
pub(crate) fn device_tables(result_table: &ResultTable) -> Vec<(String, Block)> {
    let mut all = Vec::new();
    for Line { engine, .. } in
        result_table.engines().into_iter().filter(|line| line.device.is_some())
    {
        let any = |has: fn(&Line) -> bool| {
            result_table.lines.iter().any(|line| line.engine == *engine && has(line))
        };
        // A process's only call is not split.
        let is_due = result_table.summary().is_some()
            && any(|line| line.median_ns.is_some() && !line.point.is_whole_run());
        if is_due || any(|line| line.phases.is_some()) {
            let basis = match (
                any(|line| line.split_ns.is_some()),
                any(|line| line.overlap_ns.is_some()),
            ) {
                (true, _) => {
                    ". Measured is what the phases came to before they were fitted to the call, and the last column is the device's own timer"
                }
                (_, true) => ", by the device's timer; other is what that leaves of the call",
                _ => ", from profiled calls, which have their own total",
            };
            all.push((
                format!("Where {engine}'s time goes{basis}:"),
                Block::Table(phases(result_table, engine)),
            ));
        }
        if any(|line| line.setup_ns.is_some()) {
            all.push((
                format!("The setup of {engine}:"),
                Block::Table(setup(result_table, engine)),
            ));
        }
    }
    all
}

fn phases(result_table: &ResultTable, engine: &str) -> Table {
    let mut columns = sizes(result_table);
    for (index, name) in ["upload", "kernel", "readback", "other"].into_iter().enumerate() {
        columns.push(column(name.to_owned(), engine, move |line| match line.phases {
            Some(p) => Some([p.upload, p.kernel, p.readback, p.other][index].to_string().into()),
            None => line.median_ns.map(|_| "unavailable".into()),
        }));
    }
    columns.push(column("overlap".to_owned(), engine, |line| {
        Some(format!("−{}", line.overlap_ns.filter(|time| time.0 > 0)?).into())
    }));
    columns.push(column("total".to_owned(), engine, |line| {
        Some(line.phases_total()?.to_string().into())
    }));
    columns.push(column("measured".to_owned(), engine, |line| {
        // With an overlap nothing is fitted, so this would always be 100%.
        let measured = line.split_ns.filter(|_| line.overlap_ns.is_none_or(|time| time.0 == 0))?;
        let share = measured.as_f64() / line.phases?.total().as_f64();
        Some(format!("{:.0}%", 100.0 * share).into())
    }));
    columns.push(column("timer's kernel".to_owned(), engine, |line| {
        let figures = result_table
            .summary()?
            .figures(&line.point, engine)
            .filter(|_| line.split_ns.is_some())?;
        Some(figures.profiled?.kernel.to_string().into())
    }));
    table(result_table, columns)
}

fn setup(result_table: &ResultTable, engine: &str) -> Table {
    let mut columns = sizes(result_table);
    columns.push(column("memory".to_owned(), engine, |line| {
        Some(text::bytes(line.device_bytes?).into())
    }));
    columns
        .push(column("setup".to_owned(), engine, |line| Some(line.setup_ns?.to_string().into())));
    columns.push(column("repaid".to_owned(), engine, |line| {
        let calls = result_table.summary()?.payback(&line.point, engine)?;
        Some(repaid(calls).into())
    }));
    table(result_table, columns)
}

/// An import's medians seldom have the digits for more than two decimals.
pub(super) fn speedup(
    result_table: &ResultTable,
    median: f64,
    interval: Option<(f64, f64)>,
) -> String {
    if interval.is_none() && result_table.credit().is_some() && (0.005..0.1).contains(&median) {
        format!("{median:.2}×")
    } else {
        factor(median, interval)
    }
}

fn over_reference(
    result_table: &ResultTable,
    lines: &[Line],
    engine: &str,
    reference: &str,
) -> Option<String> {
    let Some(summary) = result_table.summary() else {
        let time = |engine| Some(lines.iter().find(|l| l.engine == engine)?.median_ns?.as_f64());
        return Some(speedup(result_table, time(reference)? / time(engine)?, None));
    };
    let against = versus(summary, &lines[0].point, engine, &Rival::Engine(reference.to_owned()))?;
    Some(speedup(result_table, against.speedup, against.interval))
}

fn sizes(result_table: &ResultTable) -> Vec<Column<'_>> {
    let points = result_table.lines.iter().map(|line| &line.point);
    let flags = size_columns(points, &result_table.origin.axis, result_table.axis().is_some());
    let each = flags.into_iter().map(|flag| -> Column<'_> {
        (flag.to_owned(), Right, Box::new(move |lines| Some(size(&lines[0].point, flag)?.into())))
    });
    each.collect()
}

fn column<'a>(
    name: String,
    engine: &'a str,
    cell: impl Fn(&Line) -> Option<Cell> + 'a,
) -> Column<'a> {
    (name, Right, Box::new(move |lines| cell(lines.iter().find(|line| line.engine == engine)?)))
}

fn table(result_table: &ResultTable, columns: Vec<Column<'_>>) -> Table {
    let mut table = Table::new(columns.iter().map(|(name, align, _)| (name.as_str(), *align)));
    let row = |lines| columns.iter().map(|(.., cell)| cell(lines).unwrap_or_default()).collect();
    table.rows = result_table.points().map(row).collect();
    table.trimmed()
}
