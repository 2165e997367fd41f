//! Which cell of the base each new cell is held against. Each side of a pair is from one run.

use std::collections::{BTreeMap, BTreeSet};

use overtake_array::Point;
use overtake_array::text::{self, slug};
use overtake_measure::analysis::{Cell, Outcome, Summary};

use super::{Base, Owed, Terms};
use crate::ResultTable;

#[derive(Clone, Copy)]
pub(crate) struct Held<'a> {
    pub result_table: &'a ResultTable,
    pub summary: &'a Summary,
    pub cell: &'a Cell,
}

/// What must be the same for two times to be compared: each thing's name, and its value.
pub(crate) type Circumstances = [(&'static str, String); 9];

const VERSION: &str = "workload version";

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

    /// Whether `other` is this cell under another version of its workload.
    fn is_version_of(&self, other: &Self) -> bool {
        let mut both = self.circumstances().into_iter().zip(other.circumstances());
        self.place() == other.place() && both.all(|(a, b)| a == b || a.0 == VERSION)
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

fn circumstances(summary: &Summary, engine: &str) -> Circumstances {
    let header = &summary.header;
    let host_memory =
        summary.device(engine).map_or(header.host_memory, |device| device.host_memory);
    let cap = summary.device(engine).and_then(|device| device.memory_cap);
    let or = |given: &Option<String>, otherwise: &str| given.as_deref().unwrap_or(otherwise).into();
    [
        ("machine", slug(&header.machine)),
        ("CPU", crate::words::cpu(summary)),
        ("device", or(&summary.device(engine).map(|device| device.name.clone()), "none")),
        (VERSION, header.workload_version.to_string()),
        ("precision", header.precision.clone()),
        ("host memory", host_memory.to_string()),
        ("device memory", cap.map_or("all".to_owned(), text::bytes)),
        ("data", or(&header.data, "the workload's own")),
        ("inputs", or(&header.inputs, "the workload's own")),
    ]
}

impl<'a> Matching<'a> {
    /// The base's planned cells that have a time, and no counterpart in the new runs.
    pub fn unmatched(&self, owed: Owed) -> Vec<Held<'a>> {
        let met = |held: &Held<'_>| {
            let mut pairs = self.pairs.iter().chain(&self.mismatched);
            match owed {
                Owed::Everything => true,
                Owed::MatchedRuns => {
                    pairs.any(|[base, _]| std::ptr::eq(base.result_table, held.result_table))
                }
                Owed::Nothing => false,
            }
        };
        let superseded =
            |held: &Held<'_>| self.pairs.iter().any(|[base, _]| base.is_version_of(held));
        let alone = self.only_base.iter().chain(self.mismatched.iter().map(|[base, _]| base));
        let timed = alone.filter(|held| held.cell.figures().is_some());
        let planned = timed.filter(|held| held.result_table.planned(&held.cell.point));
        planned.filter(|held| met(held) && !superseded(held)).copied().collect()
    }
}

/// With `anyway`, a cell that has no equal in the base is paired with its nearest.
pub(super) fn matching<'a>(sides: [&[&'a ResultTable]; 2], terms: &Terms) -> Matching<'a> {
    let wanted = &|engine: &str| terms.judges(engine);
    let anyway = terms.anyway;
    let base = match terms.base {
        Base::Newest => newest(sides[0], sides[1], wanted),
        Base::First => first(sides[0], wanted),
    };
    let mut unused: BTreeSet<usize> = BTreeSet::new();
    let mut by_place = BTreeMap::<_, Vec<usize>>::new();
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
pub(super) fn newest<'a>(
    result_tables: &[&'a ResultTable],
    others: &[&ResultTable],
    wanted: &dyn Fn(&str) -> bool,
) -> Vec<Held<'a>> {
    let pair =
        |result_table: &ResultTable| Some(result_table.summary()?.header.pair.as_ref()?.id.clone());
    let partners: BTreeSet<String> =
        others.iter().filter_map(|result_table| pair(result_table)).collect();
    let mut result_tables = result_tables.to_vec();
    result_tables.sort_by_cached_key(|result_table| {
        let rank = pair(result_table).map_or(1, |id| if partners.contains(&id) { 0 } else { 2 });
        (rank, std::cmp::Reverse(result_table.age()))
    });
    each_once(result_tables, |cell| {
        wanted(&cell.engine) && !matches!(cell.outcome, Outcome::NotReached)
    })
}

/// Each cell from the oldest run that timed it.
fn first<'a>(result_tables: &[&'a ResultTable], wanted: &dyn Fn(&str) -> bool) -> Vec<Held<'a>> {
    let mut result_tables = result_tables.to_vec();
    result_tables.sort_by_key(|result_table| result_table.age());
    each_once(result_tables, |cell| wanted(&cell.engine) && cell.figures().is_some())
}

fn each_once<'a>(
    result_tables: Vec<&'a ResultTable>,
    counts: impl Fn(&Cell) -> bool,
) -> Vec<Held<'a>> {
    let mut seen = BTreeSet::new();
    let mut cells = Vec::new();
    for result_table in result_tables {
        let Some(summary) = result_table.summary().filter(|summary| summary.complete) else {
            continue;
        };
        let counted = summary.cells.iter().filter(|cell| counts(cell));
        let held = counted.map(|cell| Held { result_table, summary, cell });
        cells.extend(held.filter(|held| seen.insert((held.place(), held.circumstances()))));
    }
    cells
}
