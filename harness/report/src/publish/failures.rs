//! Wrong answers, crashes and hangs that no later run has cleared. The run that is shown may be an
//! older and wider one, and must not hide them.

use std::collections::BTreeSet;

use overtake_array::{Point, text};
use overtake_measure::analysis::Cell;
use overtake_measure::{MissingCell, MissingKind};

use super::choose::kind;
use crate::ResultTable;
use crate::result_table::Series;
use crate::words::at;

/// One engine's failures in one run.
pub(super) struct Failure<'a> {
    pub run: &'a ResultTable,
    pub engine: &'a str,
    /// Never empty.
    pub points: Vec<&'a Point>,
    /// The first point's.
    missing: &'a MissingCell,
    is_shown: bool,
}

/// The newest for each engine and kind of run. `runs` are oldest first.
pub(super) fn standing<'a>(runs: &[&'a ResultTable], chosen: &[Series<'a>]) -> Vec<Failure<'a>> {
    let mut failures = Vec::new();
    let mut reported = BTreeSet::new();
    for (index, &run) in runs.iter().enumerate().rev() {
        let Some(summary) = run.summary().filter(|summary| summary.has_fault()) else { continue };
        let own_kind = kind(run);
        let later: Vec<_> =
            runs[index + 1..].iter().filter(|each| kind(each) == own_kind).collect();
        // By a time at the same point, or by a newer run that took the series over.
        let is_cleared = |cell: &Cell| {
            let fixed = summary.locate(&cell.point).0;
            later.iter().any(|&&later| {
                let shows = |series: &Series<'_>| {
                    std::ptr::eq(series.result_table, later)
                        && series.engine == cell.engine
                        && series.fixed == fixed
                };
                let timed = later.summary().and_then(|s| s.figures(&cell.point, &cell.engine));
                timed.is_some() || chosen.iter().any(shows)
            })
        };
        for engine in &summary.header.engines {
            let cells = summary.cells.iter().filter(|cell| cell.engine == *engine);
            let faults = cells.filter_map(|cell| Some((cell, cell.missing()?)));
            let faults: Vec<_> = faults
                .filter(|(cell, missing)| missing.kind.is_fault() && !is_cleared(cell))
                .collect();
            if let Some(&(_, missing)) = faults.first()
                && reported.insert((own_kind.clone(), engine))
            {
                let points = faults.iter().map(|(cell, _)| &cell.point).collect();
                let is_shown = chosen.iter().any(|series| std::ptr::eq(series.result_table, run));
                failures.push(Failure { run, engine, points, missing, is_shown });
            }
        }
    }
    failures
}

impl Failure<'_> {
    pub fn is_wrong_answer(&self) -> bool {
        self.missing.kind == MissingKind::WrongAnswer
    }

    /// As in `opencl gave wrong answers`.
    pub fn what(&self) -> String {
        let verb = if self.is_wrong_answer() { "gave wrong answers" } else { "failed" };
        format!("{} {verb}", self.engine)
    }

    /// Whether it bears on a series that is shown.
    pub fn concerns(&self, series: &Series<'_>) -> bool {
        let is_on_device = self.run.summary().is_some_and(|run| run.device(self.engine).is_some());
        let is_along =
            |point: &&Point| (*point).clone().without(&self.run.origin.axis) == series.fixed;
        kind(self.run) == kind(series.result_table)
            && (self.engine == series.engine || !is_on_device)
            && self.points.iter().any(is_along)
    }

    pub fn sentence(&self) -> String {
        let run = self.run;
        let place = at(&run.named(self.points[0].clone()));
        let more = match self.points.len() - 1 {
            0 => String::new(),
            others => format!(" and {}", text::counted(others as u64, "other point")),
        };
        let older = if self.is_shown { "" } else { " The times shown are from another run." };
        format!(
            "{} on {}{place}{more}: {}. That was on {}, at commit {}, in {}.{older}",
            self.what(),
            run.origin.workload,
            self.missing,
            run.date(),
            run.origin.commit,
            run.file,
        )
    }
}
