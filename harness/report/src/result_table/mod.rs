//! One run as tables, plots and exports see it, whether it was measured here or imported.

mod line;
mod measured;
mod series;
mod status;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use line::{Line, Versus};
pub(crate) use measured::{host_memory, versus};
use overtake_array::{DeviceKind, HostMemory, Point};
use overtake_measure::analysis::Summary;
use overtake_measure::stream;
use serde::{Deserialize, Serialize};
pub(crate) use series::{Outcome, Series};
pub(crate) use status::Status;

/// The source of everything that was measured here. No import may claim it.
pub(crate) const MEASURED: &str = "measured";

#[derive(Clone, Debug)]
pub struct ResultTable {
    /// The record's path, as reports name it.
    pub file: String,
    pub origin: Origin,
    /// By the flags off the axis, then along it, and then by engine.
    pub(crate) lines: Vec<Line>,
    pub(crate) provenance: Provenance,
}

#[derive(Clone, Debug)]
pub(crate) enum Provenance {
    Measured(Box<Summary>),
    /// With the time of the import.
    Imported(String),
}

/// What all of a run's lines share. An import leaves empty what its file did not say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub run: String,
    pub started: String,
    pub commit: String,
    pub source: String,
    pub machine: String,
    /// The first device that an engine ran on, or else the CPU.
    pub device: Chip,
    pub workload: String,
    pub axis: String,
    pub unit: String,
    pub data: String,
    pub precision: String,
    pub host_memory: Option<HostMemory>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chip {
    pub name: String,
    pub kind: Option<DeviceKind>,
}

/// What a run's times are of. Runs that differ in this never share a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timing {
    Calls,
    Bursts,
    WholeRuns,
}

impl Timing {
    /// For a title. Single calls need no word.
    pub fn label(self) -> Option<String> {
        match self {
            Self::Calls => None,
            Self::Bursts => Some("streamed".to_owned()),
            Self::WholeRuns => Some("whole runs".to_owned()),
        }
    }
}

impl ResultTable {
    /// Whether both are one measured run, wherever each was read from.
    pub fn is_same_run(&self, other: &Self) -> bool {
        self.summary().is_some() && self.origin.run == other.origin.run && self.lines == other.lines
    }

    /// The engine of each line.
    pub fn engine_names(&self) -> impl Iterator<Item = &String> {
        self.lines.iter().map(|line| &line.engine)
    }

    /// Absent for an import.
    pub fn summary(&self) -> Option<&Summary> {
        match &self.provenance {
            Provenance::Measured(summary) => Some(summary),
            Provenance::Imported(_) => None,
        }
    }

    pub(crate) fn is_complete(&self) -> bool {
        let unbroken = || self.lines.iter().all(|line| line.status != Status::Incomplete);
        self.summary().map_or_else(unbroken, |summary| summary.complete)
    }

    pub(crate) fn has_device(&self) -> bool {
        self.lines.iter().any(|line| line.device.is_some())
    }

    pub(crate) fn timing(&self) -> Timing {
        match self.lines.first().map(|line| &line.point) {
            Some(point) if point.is_whole_run() => Timing::WholeRuns,
            Some(point) if stream::burst(point).is_some() => Timing::Bursts,
            _ => Timing::Calls,
        }
    }

    /// Whether the engine's times are in the table of peers, and not in the main one.
    pub(crate) fn is_cpu_peer(&self, engine: &str) -> bool {
        self.summary().is_some_and(|summary| crate::peer_tables::is_cpu_peer(summary, engine))
    }

    /// Later for a newer run. Imports that do not say when they ran are the oldest, in the order of
    /// their import.
    pub(crate) fn age(&self) -> (&str, &str, &str) {
        let imported = match &self.provenance {
            Provenance::Imported(at) => at,
            Provenance::Measured(_) => "",
        };
        (&self.origin.started, imported, &self.file)
    }

    /// The day that it ran on.
    pub(crate) fn date(&self) -> String {
        match &self.provenance {
            Provenance::Imported(at) if self.origin.started.is_empty() => {
                format!("undated, imported {at:.10}")
            }
            _ => format!("{:.10}", self.origin.started),
        }
    }

    /// What must be said wherever an import's figures appear.
    pub(crate) fn credit(&self) -> Option<String> {
        let source = &self.origin.source;
        self.summary().is_none().then(|| format!("published by {source}, not measured here"))
    }

    /// Whether the sweep asked for this point. Those that a run adds differ from run to run.
    pub(crate) fn planned(&self, point: &Point) -> bool {
        self.summary().is_none_or(|summary| !summary.added.contains(point))
    }

    /// The lines of each point in turn.
    pub(crate) fn points(&self) -> impl Iterator<Item = &[Line]> {
        self.lines.chunk_by(|a, b| a.point == b.point)
    }

    /// Each engine's first line.
    pub(crate) fn engines(&self) -> Vec<&Line> {
        let mut engines: Vec<&Line> = Vec::new();
        for line in &self.lines {
            if engines.iter().all(|known| known.engine != line.engine) {
                engines.push(line);
            }
        }
        engines
    }

    /// Absent where the arrays have no batch, and nothing else varies.
    pub(crate) fn axis(&self) -> Option<&str> {
        self.summary().is_none_or(|summary| summary.header.has_axis()).then_some(&self.origin.axis)
    }

    /// As in ` at 8,192`. `count` writes the size.
    pub(crate) fn at(&self, point: &Point, count: fn(u64) -> String) -> String {
        self.axis().map(|_| format!(" at {}", count(self.size(point)))).unwrap_or_default()
    }

    /// Those of a point's flags that a reader would know as its sizes. An import's file must give
    /// a batch, and gives 1 where there is none.
    pub(crate) fn named(&self, point: Point) -> Point {
        match self.summary() {
            Some(summary) => summary.named(point),
            None if self.origin.axis == Point::BATCH => point,
            None => comparable(&point),
        }
    }

    pub(crate) fn size(&self, point: &Point) -> u64 {
        point.get(&self.origin.axis).unwrap_or(1)
    }

    /// The flags off the axis that are the same at every point.
    pub(crate) fn constants(&self) -> Point {
        let off_axis = shared(self.lines.iter().map(|line| &line.point));
        off_axis.without(&self.origin.axis)
    }

    /// By the flags off the axis, and then in the order of the engines.
    pub(crate) fn series(&self) -> Vec<Series<'_>> {
        let mut all: BTreeMap<Point, Vec<Series<'_>>> = BTreeMap::new();
        for line in &self.lines {
            let fixed = line.point.clone().without(&self.origin.axis);
            let alike = all.entry(fixed.clone()).or_default();
            match alike.iter_mut().find(|series| series.engine == line.engine) {
                Some(series) => series.lines.push(line),
                None => alike.push(Series {
                    result_table: self,
                    engine: &line.engine,
                    fixed,
                    lines: vec![line],
                }),
            }
        }
        all.into_values().flatten().collect()
    }
}

impl Origin {
    pub(crate) fn unusual_precision(&self) -> Option<String> {
        Some(self.precision.clone()).filter(|format| !["", "f32"].contains(&&format[..]))
    }
}

impl Chip {
    /// An import that does not say is taken at its word that the device is a card.
    pub(crate) fn is_card(&self) -> bool {
        self.kind.is_none_or(|kind| kind == DeviceKind::Gpu)
    }
}

/// A point as it is the same in a run and in an export of it, whose batch is 1 where there is none.
pub(crate) fn comparable(point: &Point) -> Point {
    point.iter().filter(|&flag| flag != (Point::BATCH, 1)).collect()
}

/// The flags that all the points have alike.
pub(crate) fn shared<'a>(mut points: impl Iterator<Item = &'a Point>) -> Point {
    let first = points.next().cloned().unwrap_or_default();
    points
        .fold(first, |kept, point| kept.iter().filter(|&(f, n)| point.get(f) == Some(n)).collect())
}

/// The flags that get a column in a table of these points: those that vary, and then the axis, if
/// it is a size. The table's heading has the others.
pub(crate) fn size_columns<'a>(
    points: impl Iterator<Item = &'a Point> + Clone,
    axis: &str,
    is_axis_a_size: bool,
) -> Vec<&'a str> {
    let constants = shared(points.clone());
    let flags: BTreeSet<&str> = points.flat_map(Point::iter).map(|(flag, _)| flag).collect();
    let is_shown =
        |&flag: &&str| if flag == axis { is_axis_a_size } else { constants.get(flag).is_none() };
    let mut shown: Vec<&str> = flags.into_iter().filter(is_shown).collect();
    shown.sort_by_key(|&flag| flag == axis);
    shown
}

/// The flags of `point` that `known` lacks.
pub(crate) fn beyond(point: &Point, known: &Point) -> Point {
    point.iter().filter(|(flag, _)| known.get(flag).is_none()).collect()
}
