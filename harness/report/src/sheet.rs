//! One run as tables, plots and exports see it, whether it was measured here or imported.

use std::collections::BTreeMap;

use overtake_array::{DeviceKind, EngineRole, HostMemory, Point};
use overtake_measure::analysis::{
    Cell, Course, Crossover, Finding, Rival, Share, Summary, Verdict,
};
use overtake_measure::record::Phases;
use overtake_measure::{BLAS, Nanos, stream};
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
    /// These three are against `blas`.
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<EngineRole>,
    /// What really ran.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub method: String,
    /// The phases, less this, are the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlap_ns: Option<Nanos>,
    /// What the phases added up to as they were measured, before they were fitted to the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split_ns: Option<Nanos>,
    /// A profiled call's total, where `phases` are not that call's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profiled_ns: Option<Nanos>,
    /// Against the library baseline, and against the fastest CPU engine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub library: Option<Versus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fastest: Option<Versus>,
    /// Against the run's main rival. An import has one only where its file names a slower rival.
    #[serde(skip)]
    pub main: Option<Versus>,
    /// Its device's, where that is not the origin's.
    #[serde(skip)]
    pub host_memory: Option<HostMemory>,
}

/// A line's time against another engine's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Versus {
    pub engine: String,
    pub speedup: f64,
    pub interval: Option<(f64, f64)>,
    pub verdict: Option<Verdict>,
}

/// One engine's lines along the axis.
#[derive(Clone)]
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
            host_memory: Some(host_memory(&summary)),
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

/// That of the run's first device, which an engine from outside chooses for itself.
pub(crate) fn host_memory(summary: &Summary) -> HostMemory {
    let mut devices = summary.engines.iter().filter_map(|entry| entry.identity.device.as_ref());
    devices.next().map_or(summary.header.host_memory, |device| device.host_memory)
}

pub(crate) fn versus(
    summary: &Summary,
    point: &Point,
    engine: &str,
    rival: &Rival,
) -> Option<Versus> {
    let matchup = summary.matchup(point, engine, rival)?;
    Some(Versus {
        engine: matchup.against.to_owned(),
        speedup: matchup.speedup.median,
        interval: matchup.speedup.interval,
        verdict: matchup.verdict,
    })
}

fn line(summary: &Summary, cell: &Cell, device: Option<Chip>) -> Line {
    let figures = cell.figures();
    let time = figures.map(|f| f.time);
    let against = |rival: Rival| versus(summary, &cell.point, &cell.engine, &rival);
    let blas = against(Rival::Engine(BLAS.to_owned()));
    let profiled = figures.and_then(|f| f.profiled);
    let attribution = figures.and_then(|f| f.attribution).filter(|_| summary.attributes_calls());
    let own_memory = summary.device(&cell.engine).map(|device| device.host_memory);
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
        phases: attribution
            .map(|own| own.phases)
            .or(profiled.filter(|_| !summary.attributes_calls())),
        overlap_ns: attribution.map(|own| own.overlap),
        split_ns: attribution.and_then(|own| Some(own.measured?.total())),
        profiled_ns: attribution.and(profiled).map(|call| call.total()),
        speedup: blas.as_ref().map(|blas| blas.speedup),
        speedup_interval: blas.as_ref().and_then(|blas| blas.interval),
        verdict: blas.and_then(|blas| blas.verdict),
        library: summary.library().and_then(against),
        fastest: against(Rival::Fastest),
        main: against(summary.main_rival()),
        role: summary.role(&cell.engine),
        method: figures.and_then(|f| f.method.clone()).unwrap_or_default(),
        host_memory: own_memory.filter(|&own| own != host_memory(summary)),
        share: summary.share(&cell.point, &cell.engine),
        format: summary.format(&cell.engine),
        error: figures.map(|f| f.error.into()),
        device_bytes: figures.and_then(|f| f.device_bytes),
    }
}

impl Sheet {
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
        let unbroken = || self.lines.iter().all(|line| line.status != "incomplete");
        self.summary().map_or_else(unbroken, |summary| summary.complete)
    }

    pub(crate) fn has_device(&self) -> bool {
        self.lines.iter().any(|line| line.device.is_some())
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.lines.iter().any(|line| stream::burst(&line.point).is_some())
    }

    /// Whether the engine's times are in the table of peers, and not in the main one.
    pub(crate) fn is_cpu_peer(&self, engine: &str) -> bool {
        self.summary().is_some_and(|summary| crate::yardsticks::is_cpu_peer(summary, engine))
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
        self.summary().is_none_or(|own| own.header.has_axis()).then_some(&self.origin.axis)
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

    pub fn host_memory(&self) -> Option<HostMemory> {
        self.lines.first()?.host_memory.or(self.sheet.origin.host_memory)
    }

    /// One for each rival, with the main one last. A CPU engine has none.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let Some(summary) = self.sheet.summary() else {
            let judged = |line: &&Line| Some((self.sheet.size(&line.point), line.winner()?));
            let crossover =
                Crossover::find(&self.lines.iter().filter_map(judged).collect::<Vec<_>>());
            let has_fastest =
                self.lines.iter().any(|line| line.fastest.is_some() || line.main.is_some());
            let outcome = Outcome {
                against: if has_fastest { Rival::Fastest } else { Rival::Engine(BLAS.to_owned()) },
                result: crossover.map(|own| (Course::of_verdicts(&own), own)),
                unjudged: Vec::new(),
                has_axis: true,
            };
            return Vec::from_iter(self.device().map(|_| outcome));
        };
        self.findings().map(|finding| Outcome::new(summary, finding)).collect()
    }

    /// One for each rival, with the main one last. An import has none.
    pub fn findings(&self) -> impl DoubleEndedIterator<Item = &'a Finding> {
        let all = self.sheet.summary().into_iter().flat_map(|summary| &summary.findings);
        all.filter(|finding| finding.engine == self.engine && finding.fixed == self.fixed)
    }

    /// Whether the crossover rests on medians with no interval.
    pub fn is_by_medians(&self) -> bool {
        let is_unjudged = |line: &&Line| line.versus().is_some_and(|own| own.verdict.is_none());
        self.lines.iter().any(|line| is_unjudged(line) && line.winner().is_some())
    }
}

/// What a series comes to against one rival.
pub(crate) struct Outcome {
    pub against: Rival,
    /// Absent where there is no verdict.
    pub result: Option<(Course, Crossover)>,
    /// Sizes that were asked for and have no verdict.
    pub unjudged: Vec<u64>,
    /// Whether the series has sizes to speak of.
    pub has_axis: bool,
}

impl Outcome {
    pub fn new(summary: &Summary, finding: &Finding) -> Self {
        Self {
            against: finding.against.clone(),
            result: finding.course.zip(finding.crossover.clone()),
            unjudged: finding.unjudged.clone(),
            has_axis: summary.header.has_axis(),
        }
    }
}

impl Line {
    /// Against the main rival. For an import that is the fastest CPU engine, or else `blas`.
    pub fn versus(&self) -> Option<Versus> {
        let blas = self.speedup.map(|speedup| Versus {
            engine: BLAS.to_owned(),
            speedup,
            interval: self.speedup_interval,
            verdict: self.verdict,
        });
        self.main.clone().or(self.fastest.clone()).or(blas)
    }

    /// A line that counts its rounds and has no verdict could not be judged. Any other without one
    /// is an import, and has only its speed-up to go by.
    pub fn winner(&self) -> Option<Verdict> {
        let Some(versus) = self.versus() else { return self.verdict };
        let is_withheld = self.rounds.is_some() && self.verdict.is_none();
        let is_measured = self.main.is_some() && self.rounds.is_some() && versus.interval.is_some();
        let unjudged =
            self.device.is_some() && !is_withheld && !is_measured && self.status == COMPLETE;
        let range = versus.interval.unwrap_or((versus.speedup, versus.speedup));
        versus.verdict.or(unjudged.then(|| Verdict::of(range)))
    }

    /// The call that its phases describe.
    pub fn phases_total(&self) -> Option<Nanos> {
        Some(self.phases?.total() - self.overlap_ns.unwrap_or_default())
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

/// The flags of `point` that `known` lacks.
pub(crate) fn beyond(point: &Point, known: &Point) -> Point {
    point.iter().filter(|(flag, _)| known.get(flag).is_none()).collect()
}
