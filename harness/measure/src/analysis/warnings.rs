//! Reasons to trust a run less. Each names its remedy.

use std::collections::BTreeMap;

use overtake_array::{Point, text};

use super::cell::block_median;
use super::{Cell, FEWEST_ROUNDS, Figures, Summary, Verdict, median};
use crate::Nanos;
use crate::record::{Block, Entry, Record};

/// A change in time by this factor, either way, is drift.
const DRIFT: f64 = 1.25;

/// A block with fewer calls shows no trend.
const TREND_CALLS: usize = 9;

pub(super) fn warnings(record: &Record, summary: &Summary) -> Vec<String> {
    let mut conditions = Vec::new();
    let mut blocks = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for entry in &record.entries {
        match entry {
            Entry::Conditions(seen) => conditions.push(*seen),
            Entry::Block(block) if block.round < summary.header.rounds => {
                blocks
                    .entry(&block.engine)
                    .or_default()
                    .entry(&block.point)
                    .or_default()
                    .push(block);
            }
            _ => {}
        }
    }
    let mut warnings = crate::host::warnings(&conditions, summary.header.host.usable_threads);
    warnings.extend(slow_baseline(summary));
    for entry in &summary.engines {
        let engine = &entry.engine;
        if let Some(handicap) = &entry.identity.handicap {
            let reason = &handicap.reason;
            warnings.push(format!("{engine} is crippled: {reason}. Install a build for this CPU."));
        }
        let mut its_cells = summary.cells.iter().filter(|cell| cell.engine == *engine);
        let has_timer = entry.timer_scale.is_some() || entry.identity.runs_command;
        if entry.identity.device.is_some() && !has_timer {
            let phases = if entry.identity.splits_calls { "unconfirmed" } else { "unavailable" };
            warnings.push(format!(
                "{engine} has no timer that follows the host's clock, so its phases are {phases}. \
                 Whole calls are timed by the host, and stand."
            ));
        }
        warnings.extend(dropped_schedules(engine, record));
        warnings.extend(clocks_disagree(engine, its_cells.clone().filter_map(Cell::figures)));
        let is_impossible = |f: &Figures| f.impossible_phases;
        if let Some(cell) = its_cells.find(|cell| cell.figures().is_some_and(is_impossible)) {
            warnings.push(format!(
                "{engine} shows an impossible rate for its device, first at {}, so its phases \
                 are withheld. Suspect the driver's timer.",
                cell.point
            ));
        }
        warnings.extend(blocks.get(engine).into_iter().flat_map(|blocks| drift(engine, blocks)));
    }
    warnings
}

fn dropped_schedules(engine: &str, record: &Record) -> Option<String> {
    let mut each = record.entries.iter().filter_map(|entry| match entry {
        Entry::Schedule { engine: named, point, dropped, .. } if named == engine => {
            Some((point, dropped.first()?))
        }
        _ => None,
    });
    let (point, first) = each.next()?;
    let sizes = text::counted(1 + each.count() as u64, "size");
    Some(format!(
        "{engine} could not run every schedule at {sizes}, so its device may be faster than it \
         shows. At {point}, {first}. Run `bench doctor`."
    ))
}

fn clocks_disagree<'a>(engine: &str, cells: impl Iterator<Item = &'a Figures>) -> Option<String> {
    let agreements: Vec<bool> =
        cells.filter_map(|figures| figures.attribution?.agrees_with(&figures.profiled?)).collect();
    let disputed = agreements.iter().filter(|agrees| !**agrees).count();
    (2 * disputed > agreements.len()).then(|| {
        format!(
            "The host's clock and {engine}'s timer disagree on the kernel time at {disputed} of {} \
             points. Trust its phases less; whole calls stand.",
            agreements.len()
        )
    })
}

/// A win is suspect where the rival took longer than it did for a larger size.
fn slow_baseline(summary: &Summary) -> Option<String> {
    summary.cells.iter().find_map(|Cell { point, engine, .. }| {
        let matchup = summary.matchup(point, engine, &summary.main_rival())?;
        let rival = Some(matchup.against).filter(|_| matchup.verdict == Some(Verdict::Gpu))?;
        let interval = |point: &Point| summary.figures(point, rival)?.time.interval;
        let (fixed, size) = summary.locate(point);
        let (least, _) = interval(point)?;
        let (larger, _) = summary.points.iter().find(|(other, _)| {
            let (other_fixed, other_size) = summary.locate(other);
            other_fixed == fixed
                && other_size > size
                && interval(other).is_some_and(|(_, most)| most < least)
        })?;
        Some(format!(
            "{rival} took longer at {point} than at {larger}, so its loss there may be a missed \
             schedule. Run again."
        ))
    })
}

fn drift(engine: &str, blocks: &BTreeMap<&Point, Vec<&Block>>) -> Vec<String> {
    let mut warnings = Vec::new();
    let across = blocks.values().filter(|rounds| rounds.len() >= FEWEST_ROUNDS as usize);
    let across = across
        .filter_map(|rounds| trend(&Vec::from_iter(rounds.iter().filter_map(|b| block_median(b)))));
    if let Some(factor) = median(across).filter(|factor| !(1.0 / DRIFT..DRIFT).contains(factor)) {
        warnings.push(format!(
            "{engine}'s times drifted: its last rounds took {factor:.2}× as long as its first. \
             Look for heat or other load, and run again."
        ));
    }
    let slows = |block: &&Block| {
        let times: Vec<f64> = block.calls_ns.iter().copied().map(Nanos::as_f64).collect();
        times.len() >= TREND_CALLS && trend(&times).is_some_and(|factor| factor > DRIFT)
    };
    let steady = |rounds: &Vec<&Block>| rounds.len() >= 3 && rounds.iter().all(slows);
    if let Some((point, _)) = blocks.iter().find(|(_, rounds)| steady(rounds)) {
        warnings.push(format!(
            "{engine}'s times drifted: at {point}, its calls grew slower within every block. \
             Suspect a leak in the engine or its driver."
        ));
    }
    warnings
}

/// The last third's median over the first third's.
fn trend(times: &[f64]) -> Option<f64> {
    let third = times.len() / 3;
    Some(median(times[times.len() - third..].to_vec())? / median(times[..third].to_vec())?)
}
