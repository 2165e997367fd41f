//! Which runs a report shows. A table is always one run, and runs are never pooled.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use overtake_array::HostMemory;
use overtake_measure::REFERENCE;
use overtake_measure::analysis::FEWEST_ROUNDS;
use overtake_measure::record::slug;

use crate::Sheet;

/// One page of the report.
pub(super) struct Machine<'a> {
    pub name: String,
    /// The page's file, without its ending.
    pub page: String,
    /// Best first, among runs of the same kind.
    pub shown: Vec<&'a Sheet>,
    /// Oldest first.
    pub all: Vec<&'a Sheet>,
}

/// Those with a measured card come first, then those with imports, and then those with only a CPU.
pub(super) fn machines<'a>(sheets: &'a [Sheet], names: &mut super::Names) -> Vec<Machine<'a>> {
    let mut by_name: BTreeMap<String, Vec<&Sheet>> = BTreeMap::new();
    for sheet in sheets.iter().filter(|sheet| !sheet.lines.is_empty()) {
        by_name.entry(slug(&sheet.origin.machine)).or_default().push(sheet);
    }
    let machine = |(name, mut all): (String, Vec<&'a Sheet>)| {
        all.sort_by_key(|sheet| sheet.age());
        Machine { page: names.claim(&name), name, shown: shown(&all), all }
    };
    let mut machines: Vec<Machine<'_>> = by_name.into_iter().map(machine).collect();
    let standing = |sheet: &&Sheet| (!sheet.origin.device.is_card(), sheet.credit().is_some());
    machines.sort_by_cached_key(|machine| machine.shown.iter().map(standing).min());
    machines
}

/// The newest complete run of the widest sweep, and any other that has a series which that one lacks.
fn shown<'a>(all: &[&'a Sheet]) -> Vec<&'a Sheet> {
    let mut ranked = all.to_vec();
    ranked.sort_by_cached_key(|sheet| (kind(sheet), Reverse((merit(sheet), sheet.age()))));
    let mut shown = Vec::new();
    for alike in ranked.chunk_by(|a, b| kind(a) == kind(b)) {
        let (best, mut seen) = (merit(alike[0]), BTreeSet::new());
        for sheet in alike {
            let mut adds = false;
            for series in sheet.series().into_iter().filter(|series| series.engine != REFERENCE) {
                let device = series.device().map(|device| &device.name);
                adds |= seen.insert((&sheet.origin.axis, device, series.engine, series.fixed));
            }
            let own = merit(sheet);
            let sound =
                (own.complete, own.whole, own.version) >= (best.complete, best.whole, best.version);
            if std::ptr::eq(*sheet, alike[0]) || adds && sound {
                shown.push(*sheet);
            }
        }
    }
    shown
}

/// Runs of different kinds never replace each other.
fn kind(sheet: &Sheet) -> impl Ord {
    let origin = &sheet.origin;
    let inputs = sheet.summary().and_then(|summary| summary.header.inputs.as_ref());
    let pageable = origin.host_memory.map(|memory| memory == HostMemory::Pageable);
    (
        &origin.workload,
        sheet.is_stream(),
        sheet.credit(),
        &origin.precision,
        pageable,
        &origin.data,
        inputs,
        super::card::choices(sheet),
    )
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    complete: bool,
    /// Not the gate's few points.
    whole: bool,
    version: u32,
    has_intervals: bool,
    has_device: bool,
    width: usize,
}

fn merit(sheet: &Sheet) -> Merit {
    let header = sheet.summary().map(|summary| &summary.header);
    Merit {
        complete: sheet.is_complete(),
        whole: header.is_none_or(|header| header.pair.is_none()),
        version: header.map_or(0, |header| header.workload_version),
        has_intervals: header.is_some_and(|header| header.rounds >= FEWEST_ROUNDS),
        has_device: sheet.lines.iter().any(|line| line.device.is_some()),
        width: sheet.points().filter(|lines| sheet.planned(&lines[0].point)).count(),
    }
}
