//! One engine's figures at one point.

use std::collections::BTreeMap;

use overtake_array::{Cost, Device, DeviceKind, Point, Schedule};

use super::gate::Rounds;
use super::{Attribution, Estimate, Summary, estimate, median};
use crate::record::{Block, Entry, Phases, Record};
use crate::{MissingCell, MissingKind, Nanos};

/// Bytes per second that no link between a host and a card reaches.
const LINK_CEILING: f64 = 1e12;

/// How far a matrix instruction raises a device's ceiling: more than any card's does.
const MATRIX_GAIN: f64 = 16.0;

/// A cache, a matrix unit or another driver can beat a card's measured limits, but not by this factor.
const BEYOND_LIMITS: f64 = 16.0;

#[derive(Clone, Debug)]
pub struct Cell {
    pub point: Point,
    pub engine: String,
    pub outcome: Outcome,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Measured(Box<Figures>),
    Missing(MissingCell),
    /// The run ended first.
    NotReached,
}

#[derive(Clone, Debug)]
pub struct Figures {
    /// Nanoseconds: the median of the rounds' medians.
    pub time: Estimate,
    pub rounds: Rounds,
    pub samples: usize,
    pub threads: Option<usize>,
    /// The rest of the schedule, as the engine names it.
    pub settings: BTreeMap<String, u64>,
    /// What really ran, in the engine's words.
    pub method: Option<String>,
    pub setup: Nanos,
    /// The last part of the setup.
    pub first_call: Nanos,
    pub attribution: Option<Attribution>,
    /// A typical profiled call, by the device's timer.
    pub profiled: Option<Phases>,
    pub device_bytes: Option<u64>,
    /// The worst that its checked calls had, as a share of the output's scale.
    pub error: f32,
    /// The device's timer gave a rate that the device cannot reach, so its phases are withheld.
    pub impossible_phases: bool,
}

impl Cell {
    pub fn figures(&self) -> Option<&Figures> {
        match &self.outcome {
            Outcome::Measured(figures) => Some(figures),
            _ => None,
        }
    }

    pub fn missing(&self) -> Option<&MissingCell> {
        match &self.outcome {
            Outcome::Missing(missing) => Some(missing),
            _ => None,
        }
    }
}

/// What the record holds for one cell.
#[derive(Default)]
struct Evidence<'a> {
    blocks: Vec<&'a Block>,
    schedule: Option<&'a Schedule>,
    device_bytes: Option<u64>,
    method: Option<&'a String>,
    missing: Option<&'a MissingCell>,
}

impl Evidence<'_> {
    /// Each round's median, over its blocks' medians where it has several. Empty if the cell has a
    /// missing cell: a wrong answer gets no time.
    fn medians(&self) -> Rounds {
        let mut rounds: BTreeMap<u32, Vec<f64>> = BTreeMap::new();
        for block in self.blocks.iter().filter(|_| self.missing.is_none()) {
            rounds.entry(block.round).or_default().extend(block_median(block));
        }
        rounds.into_iter().filter_map(|(round, blocks)| Some((round, median(blocks)?))).collect()
    }
}

pub(super) fn block_median(block: &Block) -> Option<f64> {
    median(block.calls_ns.iter().map(|ns| ns.as_f64())).filter(|&time| time > 0.0)
}

pub(super) fn cells(record: &Record, summary: &Summary) -> Vec<Cell> {
    let mut evidence: BTreeMap<(&Point, &str), Evidence<'_>> = BTreeMap::new();
    for entry in &record.entries {
        match entry {
            Entry::Block(b) => evidence.entry((&b.point, &b.engine)).or_default().blocks.push(b),
            Entry::Schedule { engine, point, chosen, device_bytes, method, .. } => {
                let so_far = evidence.entry((point, engine)).or_default();
                so_far.schedule = Some(chosen);
                so_far.device_bytes = *device_bytes;
                so_far.method = method.as_ref();
            }
            Entry::Missing { engine, point, missing } => {
                evidence.entry((point, engine)).or_default().missing = Some(missing);
            }
            _ => {}
        }
    }
    let nothing = Evidence::default();
    let mut cells = Vec::new();
    for (point, cost) in &summary.points {
        let of = |engine| evidence.get(&(point, engine)).unwrap_or(&nothing);
        for engine in summary.header.engines.iter().map(String::as_str) {
            let device =
                summary.device(engine).map(|device| (device, summary.uses_matrices(device)));
            let within_limits = |figures: Figures| {
                let is_card = device.is_some_and(|(device, _)| device.kind == DeviceKind::Gpu);
                match summary.share_of(point, engine, figures.time.median) {
                    Some(reached) if is_card && reached.share > BEYOND_LIMITS => {
                        Err(MissingKind::Failed.because(format!(
                            "its time is far beyond the card's {} limit",
                            reached.limit.word()
                        )))
                    }
                    _ => Ok(figures),
                }
            };
            let figures =
                figures(of(engine), device, cost).map(|outcome| outcome.and_then(within_limits));
            let outcome = match (figures, of(engine).missing) {
                (Some(Ok(figures)), _) => Outcome::Measured(Box::new(figures)),
                (Some(Err(missing)), _) => Outcome::Missing(missing),
                (None, Some(missing)) => Outcome::Missing(missing.clone()),
                (None, None) => Outcome::NotReached,
            };
            cells.push(Cell { point: point.clone(), engine: engine.to_owned(), outcome });
        }
    }
    cells
}

/// A time that cannot be true becomes a missing cell, so that nothing made of the record shows it.
fn figures(
    evidence: &Evidence<'_>,
    device: Option<(&Device, bool)>,
    cost: &Cost,
) -> Option<Result<Figures, MissingCell>> {
    let medians = evidence.medians();
    let time = estimate(medians.values().copied())?;
    let profiled =
        typical(evidence.blocks.iter().flat_map(|b| b.profiled.iter().copied()).collect());

    let too_fast = |amount: u64, nanos: f64, ceiling: Option<f64>| {
        ceiling.is_some_and(|ceiling| amount as f64 * 1e9 > ceiling * nanos)
    };
    let arithmetic = device.and_then(|(device, matrices)| {
        Some(device.rate_ceiling? * if matrices { MATRIX_GAIN } else { 1.0 })
    });
    let link = device.filter(|(device, _)| !device.unified_memory).map(|_| LINK_CEILING);
    let impossible = |kernel: f64, upload: f64| {
        too_fast(cost.operations, kernel, arithmetic) || too_fast(cost.fresh_bytes, upload, link)
    };
    if impossible(time.median, time.median) {
        let reason = "its time means a rate that the device cannot reach; \
                      suspect work that was not waited for";
        return Some(Err(MissingKind::Failed.because(reason)));
    }
    let impossible_phases =
        profiled.is_some_and(|p| impossible(p.kernel.as_f64(), p.upload.as_f64()));
    let profiled = profiled.filter(|_| !impossible_phases);

    let call = Nanos::rounded(time.median);
    let overlaps = evidence.schedule.is_some_and(Schedule::overlaps_phases);
    let split: Vec<_> = evidence.blocks.iter().flat_map(|block| &block.split).copied().collect();
    let attribution = Attribution::of_split_calls(call, &split, overlaps)
        .or_else(|| Some(Attribution::of_profiled_call(call, profiled?, overlaps)));
    Some(Ok(Figures {
        time,
        rounds: medians,
        samples: evidence.blocks.iter().map(|block| block.calls_ns.len()).sum(),
        threads: evidence.schedule.and_then(|schedule| schedule.threads),
        settings: evidence.schedule.map(|schedule| schedule.settings.clone()).unwrap_or_default(),
        setup: Nanos::rounded(median(evidence.blocks.iter().map(|b| b.setup.total().as_f64()))?),
        first_call: Nanos::rounded(median(
            evidence.blocks.iter().map(|b| b.setup.first_call_ns.as_f64()),
        )?),
        method: evidence.method.cloned(),
        attribution,
        profiled,
        device_bytes: evidence.device_bytes,
        error: evidence.blocks.iter().map(|block| block.checked.worst_error).fold(0.0, f32::max),
        impossible_phases,
    }))
}

/// A baseline's time over an engine's, round by round.
pub fn speedup(baseline: &Rounds, times: &Rounds) -> Option<Estimate> {
    estimate(ratios(baseline, times).into_values())
}

pub(super) fn ratios(baseline: &Rounds, times: &Rounds) -> Rounds {
    times
        .iter()
        .filter_map(|(&round, times)| Some((round, baseline.get(&round)? / times)))
        .collect()
}

/// The mean of the middle half of the calls, by total. Unlike four medians, it still adds up.
fn typical(mut calls: Vec<Phases>) -> Option<Phases> {
    calls.sort_by_key(Phases::total);
    let middle = &calls[calls.len() / 4..calls.len() - calls.len() / 4];
    let mean = |phase: usize| {
        let sum: f64 = middle.iter().map(|&call| <[Nanos; 4]>::from(call)[phase].as_f64()).sum();
        Nanos::rounded(sum / middle.len() as f64)
    };
    (!middle.is_empty()).then(|| std::array::from_fn(mean).into())
}
