//! What follows from a record: figures, verdicts, crossovers and warnings. Nothing here measures.

mod attribution;
mod cell;
mod change;
mod course;
mod crossover;
mod finding;
pub mod gate;
mod limit;
mod narrowing;
mod rival;
mod stats;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};

pub use attribution::Attribution;
use cell::ratios;
pub use cell::{Cell, Figures, Outcome, speedup};
use change::{Change, holm};
pub use course::Course;
pub(crate) use course::crossing;
pub use crossover::{Crossover, Verdict};
pub use finding::{Finding, Loss, Payback, Phase, Withheld};
pub use limit::{Limit, Share};
pub use narrowing::next_rounds;
use overtake_array::{Cost, Device, EngineRole, Point, Precision, Score};
pub use rival::{Matchup, Rival};
pub use stats::{Estimate, FEWEST_ROUNDS, estimate, median};

use crate::MissingKind;
use crate::check::Checked;
use crate::record::{EngineEntry, Entry, Header, Record, Setup};

/// Everything that is shown of one run.
#[derive(Clone, Debug)]
pub struct Summary {
    pub header: Header,
    pub complete: bool,
    /// The engines that started.
    pub engines: Vec<EngineEntry>,
    /// By the flags off the axis, and then along it.
    pub points: Vec<(Point, Cost)>,
    /// The points that the run added to those asked for. They differ from run to run.
    pub added: BTreeSet<Point>,
    /// By point, and then in the order of the header's engines.
    pub cells: Vec<Cell>,
    /// By device, then by series, and then by rival.
    pub findings: Vec<Finding>,
    pub quality: Vec<(String, Vec<Score>)>,
    pub cold_setups: Vec<(String, Point, Setup)>,
    pub checked: Checked,
    pub warnings: Vec<String>,
    /// Each point's place in `points`.
    order: BTreeMap<Point, usize>,
    items: BTreeMap<Point, u64>,
    read_bytes: BTreeMap<Point, u64>,
    /// By engine and point: the weights that go up for each batch.
    streamed: BTreeMap<String, BTreeMap<Point, u64>>,
}

impl Summary {
    pub fn new(record: &Record) -> Self {
        let mut summary = Self {
            header: record.header.clone(),
            complete: record.is_complete(),
            engines: Vec::new(),
            points: Vec::new(),
            added: BTreeSet::new(),
            cells: Vec::new(),
            findings: Vec::new(),
            quality: Vec::new(),
            cold_setups: Vec::new(),
            checked: Checked::default(),
            warnings: Vec::new(),
            order: BTreeMap::new(),
            items: BTreeMap::new(),
            read_bytes: BTreeMap::new(),
            streamed: BTreeMap::new(),
        };
        let mut points = BTreeMap::new();
        for entry in &record.entries {
            match entry {
                Entry::Point { point, cost, items, added, read_bytes } => {
                    summary.read_bytes.extend(read_bytes.map(|bytes| (point.clone(), bytes)));
                    summary.added.extend(added.then(|| point.clone()));
                    summary.items.extend(items.map(|items| (point.clone(), items)));
                    points.insert(summary.locate(point), (point.clone(), *cost));
                }
                Entry::Engine(engine) => summary.engines.push(engine.clone()),
                Entry::Quality { engine, scores } => {
                    summary.quality.push((engine.clone(), scores.clone()));
                }
                Entry::ColdSetup { engine, point, setup } => {
                    summary.cold_setups.push((engine.clone(), point.clone(), *setup));
                }
                Entry::Schedule { engine, point, streamed_bytes: Some(bytes), .. } => {
                    summary
                        .streamed
                        .entry(engine.clone())
                        .or_default()
                        .insert(point.clone(), *bytes);
                }
                Entry::Block(block) => summary.checked += block.checked,
                _ => {}
            }
        }
        summary.points = points.into_values().collect();
        summary.order = summary.points.iter().map(|(point, _)| point.clone()).zip(0..).collect();
        summary.cells = cell::cells(record, &summary);
        summary.findings = finding::findings(&summary);
        summary.warnings = warnings::warnings(record, &summary);
        summary
    }

    /// A point's flags off the axis, and its size along it.
    pub fn locate(&self, point: &Point) -> (Point, u64) {
        let axis = &self.header.axis;
        (point.clone().without(axis), point.get(axis).unwrap_or(1))
    }

    pub fn precision(&self) -> Precision {
        self.header.precision.parse().unwrap_or_default()
    }

    /// The number formats that an engine worked in.
    pub fn format(&self, engine: &str) -> String {
        let precision = &self.header.precision;
        let Some(entry) = self.engine(engine).filter(|_| engine != crate::REFERENCE) else {
            return if engine == crate::REFERENCE { "f64" } else { precision }.to_owned();
        };
        let formats = &entry.identity.formats;
        let mut all = vec![formats.get(precision).unwrap_or(precision).clone()];
        let mut last_treatment = "";
        for (name, words) in formats.iter().filter(|(name, _)| *name != precision) {
            // A model's formats are mostly treated alike, which is said once.
            let treatment = words.strip_prefix(name).unwrap_or_default();
            let earlier = all.pop_if(|_| !treatment.is_empty() && treatment == last_treatment);
            all.push(match earlier {
                Some(earlier) => format!("{} or {words}", earlier.trim_end_matches(treatment)),
                None => words.clone(),
            });
            last_treatment = treatment;
        }
        all.join(" with ")
    }

    /// How many of the header's unit a call handles.
    pub fn items(&self, point: &Point) -> u64 {
        self.items.get(point).copied().unwrap_or(point.batch())
    }

    /// The flags off the axis that are the same at every point.
    pub fn constants(&self) -> Point {
        let flags = self.points.iter().take(1).flat_map(|(point, _)| point.iter());
        let constant = |&(flag, size): &(&str, u64)| {
            flag != self.header.axis && self.points.iter().all(|(p, _)| p.get(flag) == Some(size))
        };
        flags.filter(constant).collect()
    }

    /// A point's flags that are not among the `constants`.
    pub fn varying(&self, point: &Point) -> Point {
        let constants = self.constants();
        point.iter().filter(|(flag, _)| constants.get(flag).is_none()).collect()
    }

    /// Those of a point's flags that a reader would know as its sizes.
    pub fn named(&self, point: Point) -> Point {
        if self.header.unbatched { point.without(Point::BATCH) } else { point }
    }

    pub fn engine(&self, name: &str) -> Option<&EngineEntry> {
        self.engines.iter().find(|entry| entry.engine == name)
    }

    pub fn device(&self, engine: &str) -> Option<&Device> {
        self.engine(engine)?.identity.device.as_ref()
    }

    pub fn cell(&self, point: &Point, engine: &str) -> Option<&Cell> {
        let engines = self.header.engines.len();
        self.cells[self.order.get(point)? * engines..][..engines]
            .iter()
            .find(|cell| cell.engine == engine)
    }

    pub fn figures(&self, point: &Point, engine: &str) -> Option<&Figures> {
        self.cell(point, engine)?.figures()
    }

    /// Whether its engines declared their roles, as those of the first release did not. That release
    /// published profiled calls as its phases, which its records still do.
    pub fn attributes_calls(&self) -> bool {
        self.engines.iter().any(|entry| entry.identity.role.is_some())
    }

    /// The calls that repay a device's setup, at a point where it beats the main rival.
    pub fn payback(&self, point: &Point, engine: &str) -> Option<u64> {
        let (fixed, size) = self.locate(point);
        let finding = self.findings.iter().rfind(|f| f.engine == engine && f.fixed == fixed)?;
        finding.paybacks.iter().find(|payback| payback.size == size).map(|payback| payback.calls)
    }

    /// Whether an engine gave a wrong answer, crashed or hung.
    pub fn has_fault(&self) -> bool {
        self.cells.iter().filter_map(Cell::missing).any(|missing| missing.kind.is_fault())
    }

    /// The first cell that was asked for and refused. The reference alone being too large is only a
    /// skip: it holds every step whole in f64, and is not what a user came to measure.
    pub fn refusal(&self) -> Option<&Cell> {
        let mut asked = self.cells.iter().filter(|cell| !self.added.contains(&cell.point));
        asked.find(|cell| match cell.missing().map(|missing| missing.kind) {
            Some(MissingKind::TooLarge) => {
                self.role(&cell.engine) != Some(EngineRole::Reference)
                    || self.header.engines.len() == 1
            }
            kind => matches!(kind, Some(MissingKind::Refused | MissingKind::Unverifiable)),
        })
    }
}
