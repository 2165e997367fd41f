//! One run as tables, plots and exports see it, whether it was measured here or imported.

use std::collections::BTreeMap;

use overtake_array::{DeviceKind, HostMemory, Point};
use overtake_measure::analysis::{Cell, Crossover, Share, Summary, Verdict};
use overtake_measure::record::Phases;
use overtake_measure::{Nanos, stream};
use serde::{Deserialize, Serialize};

use crate::words;

/// The source of everything that was measured here. No import may claim it.
pub(crate) const MEASURED: &str = "measured";

/// The status of a line that has a time to trust.
pub(crate) const COMPLETE: &str = "complete";

#[derive(Clone, Debug)]
pub struct Sheet {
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

/// One engine at one point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Line {
    pub point: Point,
    pub engine: String,
    /// Present for an engine that offloads.
    pub device: Option<Chip>,
    pub status: String,
    pub reason: String,
    pub items: Option<u64>,
    pub threads: Option<u64>,
    pub samples: Option<u64>,
    pub rounds: Option<u64>,
    pub median_ns: Option<Nanos>,
    pub interval_ns: Option<(Nanos, Nanos)>,
    pub setup_ns: Option<Nanos>,
    pub phases: Option<Phases>,
    pub speedup: Option<f64>,
    pub speedup_interval: Option<(f64, f64)>,
    pub verdict: Option<Verdict>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<Share>,
    /// The engine's own number formats.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub format: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device_bytes: Option<u64>,
}

/// One engine's lines along the axis.
pub(crate) struct Series<'a> {
    pub sheet: &'a Sheet,
    pub engine: &'a str,
    /// The flags off the axis.
    pub fixed: Point,
    pub lines: Vec<&'a Line>,
}

impl From<Summary> for Sheet {
    fn from(summary: Summary) -> Self {
        let header = &summary.header;
        let chip = |engine: &str| {
            summary.device(engine).map(|d| Chip { name: d.name.clone(), kind: Some(d.kind) })
        };
        let cpu = || Chip { name: header.host.cpu.clone(), kind: Some(DeviceKind::Cpu) };
        let origin = Origin {
            run: header.run.clone(),
            started: header.started.clone(),
            commit: header.commit.clone(),
            source: MEASURED.to_owned(),
            machine: header.machine.clone(),
            device: header.engines.iter().find_map(|engine| chip(engine)).unwrap_or_else(cpu),
            workload: header.workload.clone(),
            axis: header.axis.clone(),
            unit: header.unit.clone(),
            data: header.data.clone().unwrap_or_default(),
            precision: header.precision.clone(),
            host_memory: Some(header.host_memory),
        };
        let lines = summary.cells.iter().map(|cell| line(&summary, cell, chip(&cell.engine)));
        Self {
            file: header.run.clone(),
            origin,
            lines: lines.collect(),
            provenance: Provenance::Measured(Box::new(summary)),
        }
    }
}

fn line(summary: &Summary, cell: &Cell, device: Option<Chip>) -> Line {
    let figures = cell.figures();
    let (time, speedup) = (figures.map(|f| f.time), figures.and_then(|f| f.speedup));
    let status = match cell.gap() {
        _ if !summary.complete => "incomplete",
        Some(gap) => words::status(gap.kind),
        None => COMPLETE,
    };
    let interval = time.and_then(|time| time.interval);
    Line {
        point: cell.point.clone(),
        engine: cell.engine.clone(),
        device,
        status: status.to_owned(),
        reason: cell.gap().map_or(String::new(), |gap| gap.reason.clone()),
        items: Some(summary.items(&cell.point)),
        threads: figures.and_then(|f| f.threads).map(|threads| threads as u64),
        samples: Some(figures.map_or(0, |f| f.samples as u64)),
        rounds: Some(figures.map_or(0, |f| f.rounds.len() as u64)),
        median_ns: time.map(|time| Nanos::rounded(time.median)),
        interval_ns: interval.map(|(low, high)| (Nanos::rounded(low), Nanos::rounded(high))),
        setup_ns: figures.map(|f| f.setup),
        phases: figures.and_then(|f| f.phases),
        speedup: speedup.map(|speedup| speedup.median),
        speedup_interval: speedup.and_then(|speedup| speedup.interval),
        verdict: figures.and_then(|f| f.verdict),
        share: summary.share(&cell.point, &cell.engine),
        format: summary.format(&cell.engine),
        error: figures.map(|f| f.error.into()),
        device_bytes: figures.and_then(|f| f.device_bytes),
    }
}

impl Sheet {
    /// Absent for an import.
    pub fn summary(&self) -> Option<&Summary> {
        match &self.provenance {
            Provenance::Measured(summary) => Some(summary),
            Provenance::Imported(_) => None,
        }
    }

    pub(crate) fn is_complete(&self) -> bool {
        let unbroken = || self.lines.iter().all(|line| line.status != "incomplete");
        self.summary().map_or_else(unbroken, |summary| summary.complete)
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.lines.iter().any(|line| stream::burst(&line.point).is_some())
    }

    /// Whether the engine is only a yardstick for one of Overtake's own.
    pub(crate) fn is_peer(&self, engine: &str) -> bool {
        self.summary().is_some_and(|summary| summary.counterpart(engine).is_some())
    }

    /// Later for a newer run. An import that does not say when it ran counts from its import.
    pub(crate) fn age(&self) -> (&str, &str) {
        match &self.provenance {
            Provenance::Imported(at) if self.origin.started.is_empty() => (at, &self.file),
            _ => (&self.origin.started, &self.file),
        }
    }

    /// What must be said wherever an import's figures appear.
    pub(crate) fn credit(&self) -> Option<String> {
        let source = &self.origin.source;
        self.summary().is_none().then(|| format!("published by {source}, not measured here"))
    }

    /// Whether the sweep asked for this point, which bisection's differ from run to run.
    pub(crate) fn planned(&self, point: &Point) -> bool {
        self.summary().is_none_or(|summary| !summary.bisected.contains(point))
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
                    sheet: self,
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

impl<'a> Series<'a> {
    pub fn device(&self) -> Option<&'a Chip> {
        self.lines.first()?.device.as_ref()
    }

    pub fn crossover(&self) -> Option<Crossover> {
        let judged = |line: &&Line| Some((self.sheet.size(&line.point), line.winner()?));
        Crossover::find(&self.lines.iter().filter_map(judged).collect::<Vec<_>>())
    }

    /// Whether the crossover rests on medians with no interval.
    pub fn is_by_medians(&self) -> bool {
        self.lines.iter().any(|line| line.verdict.is_none() && line.winner().is_some())
    }
}

impl Line {
    /// A line that counts its rounds has been judged, if it could be. Any other is an import, and
    /// has only its speed-up to go by.
    pub fn winner(&self) -> Option<Verdict> {
        let unjudged = self.device.is_some() && self.rounds.is_none() && self.status == COMPLETE;
        let range = self.speedup_interval.or(self.speedup.map(|speedup| (speedup, speedup)));
        self.verdict.or(range.filter(|_| unjudged).map(Verdict::of))
    }
}

/// The flags that all the points have alike.
pub(crate) fn shared<'a>(mut points: impl Iterator<Item = &'a Point>) -> Point {
    let first = points.next().cloned().unwrap_or_default();
    points
        .fold(first, |kept, point| kept.iter().filter(|&(f, n)| point.get(f) == Some(n)).collect())
}

/// The flags of `point` that `known` lacks.
pub(crate) fn beyond(point: &Point, known: &Point) -> Point {
    point.iter().filter(|(flag, _)| known.get(flag).is_none()).collect()
}
