//! One point's times over the commits that measured it.

use overtake_array::{EngineRole, Point};
use overtake_measure::analysis::Estimate;
use polars::prelude::{DataFrameJoinOps, PolarsResult};

use super::choose::kind;
use super::figures::times_label;
use super::frames::{best, column, indices, numbered, shared};
use crate::ResultTable;
use crate::document::{Cell, Table};
use crate::export::flags;
use crate::plot::{Axis, Content, MOST_TRACES, Plot, Sample, Trace};
use crate::result_table::beyond;
use crate::terminal::layout::Align::{Left, Right};
use crate::words::{at, printable, time};

/// A plot has room for this many of the newest runs.
const MOST_RUNS: usize = 60;

/// A figure has stepped if it moved by more than this factor, and beyond both runs' intervals.
const STEP: f64 = 1.05;

pub(super) struct History<'a> {
    shown: &'a ResultTable,
    point: &'a Point,
    /// Oldest first.
    runs: Vec<&'a ResultTable>,
    engines: Vec<&'a str>,
}

impl<'a> History<'a> {
    /// At the point of `shown` that the most comparable runs have timed, and the largest of those.
    /// `all` are one card's runs, oldest first. Absent unless two share a point.
    pub fn of(shown: &'a ResultTable, all: &[&'a ResultTable]) -> PolarsResult<Option<Self>> {
        let version = |run: &ResultTable| Some(run.summary()?.header.workload_version);
        let own_kind = kind(shown);
        let mut runs = all.to_vec();
        runs.retain(|run| run.origin.workload == shown.origin.workload && run.is_complete());
        runs.retain(|run| version(run) == version(shown) && kind(run) == own_kind);
        let runs = &runs[runs.len().saturating_sub(MOST_RUNS)..];
        if runs.len() < 2 {
            return Ok(None);
        }
        let engines = shown.engines().into_iter();
        let engines = engines.filter(|line| line.role != Some(EngineRole::Reference));
        let mut engines: Vec<_> = engines.collect();
        engines.sort_by_key(|line| (line.device.is_none(), line.role != Some(EngineRole::Tuned)));
        let engines: Vec<&str> = engines.iter().map(|line| &line.engine[..]).collect();

        let mut timed: Vec<(u32, &Point)> = Vec::new();
        for (run, index) in runs.iter().zip(0..) {
            let lines = run.lines.iter().filter(|line| line.median_ns.is_some());
            let lines = lines.filter(|line| engines.first() == Some(&&line.engine[..]));
            timed.extend(lines.map(|line| (index, &line.point)));
        }
        let columns = vec![
            column("run", &timed, |(run, _)| *run),
            column("point", &timed, |(_, point)| flags(point)),
        ];
        let cells = numbered("cell", columns)?;
        let points: Vec<&Point> = shown.points().map(|lines| &lines[0].point).collect();
        let columns = vec![
            column("point", &points, |point| flags(point)),
            column("size", &points, |point| shown.size(point)),
            column("table", &points, |_| 0),
        ];
        let common = shared(&cells, &["point"], "run")?;
        let common = numbered("place", columns)?.inner_join(&common, ["point"], ["point"])?;
        let most = best(&common, &["table"], &["run_count", "size", "place"])?;
        let Some(&place) = indices(&most, "place")?.first() else { return Ok(None) };
        let mut sharing = indices(&cells.inner_join(&most, ["point"], ["point"])?, "run")?;
        sharing.sort_unstable();
        let runs = sharing.into_iter().map(|index| runs[index]).collect();
        Ok(Some(Self { shown, point: points[place], runs, engines }))
    }

    pub fn title(&self) -> String {
        let point = self.shown.named(beyond(self.point, &self.shown.constants()));
        format!("History of {}{}", self.shown.origin.workload, at(&point))
    }

    fn time(&self, run: &ResultTable, engine: &str) -> Option<Estimate> {
        Some(run.summary()?.figures(self.point, engine)?.time)
    }

    pub fn table(&self) -> Table {
        let mut table = Table::new([("day", Left), ("commit", Left)]);
        table.rows = self
            .runs
            .iter()
            .map(|run| vec![run.date().into(), (&run.origin.commit).into()])
            .collect();
        for &engine in &self.engines {
            table.columns.extend([engine, "step"].map(|name| (name.into(), Right)));
            let mut before = None;
            for (run, row) in self.runs.iter().zip(&mut table.rows) {
                let now = self.time(run, engine);
                let step = before.zip(now).and_then(|(before, now)| step(before, now));
                row.push(now.map(with_interval).unwrap_or_default().into());
                row.push(Cell::from(step.unwrap_or_default()).strong_if(true));
                before = now.or(before);
            }
        }
        table.columns.push(("run".into(), Left));
        table
            .rows
            .iter_mut()
            .zip(&self.runs)
            .for_each(|(row, run)| row.push((&run.origin.run).into()));
        table.trimmed()
    }

    /// Engines differ far more than runs do, so each is drawn against its own first time.
    pub fn plot(&self, subtitle: String) -> Plot {
        let trace = |(&engine, style): (&&str, usize)| {
            let timed = self.runs.iter().zip(0..);
            let timed =
                timed.filter_map(|(run, x)| Some((run, f64::from(x), self.time(run, engine)?)));
            let first = timed.clone().next().map_or(1.0, |(.., time)| time.median);
            let points = timed.map(|(run, x, time)| Sample {
                x,
                y: time.median / first,
                interval: time.interval.map(|(low, high)| (low / first, high / first)),
                note: format!(
                    "{}, {}\n{engine}: {}",
                    run.origin.commit,
                    run.date(),
                    with_interval(time)
                ),
            });
            Trace { label: engine.to_owned(), style, imported: false, points: points.collect() }
        };
        let traces: Vec<Trace> = self.engines.iter().zip(0..MOST_TRACES).map(trace).collect();
        let commits = self.runs.iter().map(|run| {
            let commit = &run.origin.commit;
            format!("{:.7}{}", printable(commit), if commit.ends_with("-dirty") { "+" } else { "" })
        });
        let commits: Vec<String> = commits.collect();
        let has_changes = commits.iter().any(|commit| commit.ends_with('+'));
        let heights = traces.iter().flat_map(Trace::heights).chain([0.9, 1.1]);
        Plot {
            title: self.title(),
            subtitle,
            x: Axis::places(
                if has_changes { "commit; + had changes" } else { "commit" },
                commits,
                6,
            ),
            y: Axis::amounts("time, over that of the first run", heights, times_label),
            content: Content::Lines { traces, marks: Vec::new(), guide: Vec::new() },
        }
    }
}

fn with_interval(Estimate { median, interval, .. }: Estimate) -> String {
    let range = interval.map(|(low, high)| format!(" ({} to {})", time(low), time(high)));
    time(median) + &range.unwrap_or_default()
}

fn step(before: Estimate, after: Estimate) -> Option<String> {
    let [from, to] =
        [before, after].map(|time| time.interval.unwrap_or((time.median, time.median)));
    let ratio = after.median / before.median;
    let stepped = ratio > STEP && to.0 > from.1 || ratio < 1.0 / STEP && to.1 < from.0;
    stepped.then(|| format!("{:+.1}%", 100.0 * (ratio - 1.0)))
}
