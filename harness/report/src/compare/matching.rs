//! Which cell of the base each new cell is held against. Each side of a pair is from one run.

use std::collections::{BTreeMap, BTreeSet};

use overtake_array::Point;
use overtake_measure::analysis::{Cell, Outcome, Summary};
use overtake_measure::record::slug;

use crate::Sheet;

#[derive(Clone, Copy)]
pub(crate) struct Held<'a> {
    pub sheet: &'a Sheet,
    pub summary: &'a Summary,
    pub cell: &'a Cell,
}

/// What must be the same for two times to be compared: each thing's name, and its value.
pub(crate) type Circumstances = [(&'static str, String); 8];

#[derive(Default)]
pub(super) struct Matching<'a> {
    pub pairs: Vec<[Held<'a>; 2]>,
    /// New cells that the base has only under other circumstances, with the newest such.
    pub mismatched: Vec<[Held<'a>; 2]>,
    pub only_base: Vec<Held<'a>>,
    pub only_new: Vec<Held<'a>>,
}

impl<'a> Held<'a> {
    fn place(&self) -> (&'a str, &'a Point, &'a str) {
        (&self.summary.header.workload, &self.cell.point, &self.cell.engine)
    }

    fn circumstances(&self) -> Circumstances {
        circumstances(self.summary, &self.cell.engine)
    }

    /// Each as `workload version 1 against 2`.
    pub fn differences(&self, new: &Self) -> Vec<String> {
        let both = self.circumstances().into_iter().zip(new.circumstances());
        let differing = both.filter(|(base, new)| base != new);
        differing.map(|((name, base), (_, new))| format!("{name} {base} against {new}")).collect()
    }
}

pub(crate) fn circumstances(summary: &Summary, engine: &str) -> Circumstances {
    let header = &summary.header;
    let host_memory = summary.device(engine).map_or(header.host_memory, |own| own.host_memory);
    let or = |given: &Option<String>, otherwise: &str| given.as_deref().unwrap_or(otherwise).into();
    [
        ("machine", slug(&header.machine)),
        ("CPU", crate::words::cpu(summary)),
        ("device", or(&summary.device(engine).map(|device| device.name.clone()), "none")),
        ("workload version", header.workload_version.to_string()),
        ("precision", header.precision.clone()),
        ("host memory", host_memory.to_string()),
        ("data", or(&header.data, "the workload's own")),
        ("inputs", or(&header.inputs, "the workload's own")),
    ]
}

/// With `anyway`, a cell that has no equal in the base is paired with its nearest.
pub(super) fn matching<'a>(
    sides: [&[&'a Sheet]; 2],
    wanted: &dyn Fn(&str) -> bool,
    anyway: bool,
) -> Matching<'a> {
    let mut unused: BTreeSet<usize> = BTreeSet::new();
    let (base, mut by_place) =
        (newest(sides[0], sides[1], wanted), BTreeMap::<_, Vec<usize>>::new());
    for (index, held) in base.iter().enumerate() {
        by_place.entry(held.place()).or_default().push(index);
        unused.insert(index);
    }
    let mut found = Matching::default();
    for held in newest(sides[1], sides[0], wanted) {
        let candidates = by_place.get(&held.place()).into_iter().flatten().copied();
        let distances = candidates.map(|index| (base[index].differences(&held).len(), index));
        match distances.min() {
            None => found.only_new.push(held),
            Some((distance, index)) => {
                unused.remove(&index);
                let list =
                    if distance == 0 || anyway { &mut found.pairs } else { &mut found.mismatched };
                list.push([base[index], held]);
            }
        }
    }
    found.only_base = unused.into_iter().map(|index| base[index]).collect();
    found
}

/// Each cell from the first run that has it: the newest that was measured in turn with one of the
/// `others`, or else the newest whole run, or else the newest from any gate, which has few rounds.
fn newest<'a>(
    sheets: &[&'a Sheet],
    others: &[&Sheet],
    wanted: &dyn Fn(&str) -> bool,
) -> Vec<Held<'a>> {
    let pair = |sheet: &Sheet| Some(sheet.summary()?.header.pair.as_ref()?.id.clone());
    let partners: BTreeSet<String> = others.iter().filter_map(|sheet| pair(sheet)).collect();
    let mut sheets = sheets.to_vec();
    sheets.sort_by_cached_key(|sheet| {
        let rank = pair(sheet).map_or(1, |id| if partners.contains(&id) { 0 } else { 2 });
        (rank, std::cmp::Reverse(sheet.age()))
    });
    let (mut seen, mut cells) = (BTreeSet::new(), Vec::new());
    for sheet in sheets {
        let Some(summary) = sheet.summary().filter(|summary| summary.complete) else { continue };
        let reached = summary.cells.iter().filter(|c| !matches!(c.outcome, Outcome::NotReached));
        let held = reached.filter(|c| wanted(&c.engine)).map(|cell| Held { sheet, summary, cell });
        cells.extend(held.filter(|held| seen.insert((held.place(), held.circumstances()))));
    }
    cells
}
