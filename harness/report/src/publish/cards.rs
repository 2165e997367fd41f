//! Sorting runs by the card that they measured. One card in two hosts counts twice, since a verdict
//! is about a card and a CPU together.

use std::collections::BTreeMap;

use overtake_array::text;
use overtake_array::text::slug;
use overtake_measure::record::Host;
use polars::prelude::PolarsResult;

use super::failures::{self, Failure};
use super::gallery::Names;
use super::{choose, labels, workloads};
use crate::ResultTable;
use crate::document::{Cell, Link};
use crate::result_table::{Chip, Series};
use crate::words;

/// A card in its host, or a host that has none.
pub(super) struct Card<'a> {
    /// With whatever tells it from the others.
    pub name: String,
    /// Names its page and its pictures.
    pub stem: String,
    pub machine: String,
    pub device: &'a Chip,
    /// Absent where it is known only from imports.
    pub host: Option<&'a Host>,
    /// Measured or imported, oldest first.
    pub runs: Vec<&'a ResultTable>,
    /// The runs that have a table, in the order of their workloads.
    pub shown: Vec<&'a ResultTable>,
    /// What its device's engines measured here, in the same order.
    pub measured: Vec<Series<'a>>,
    pub failures: Vec<Failure<'a>>,
}

/// Cards that were measured come first, then those with only imports, and then hosts with no card.
pub(super) fn cards(result_tables: &[ResultTable]) -> PolarsResult<Vec<Card<'_>>> {
    let mut result_tables: Vec<&ResultTable> =
        result_tables.iter().filter(|result_table| !result_table.lines.is_empty()).collect();
    // A run with a device founds a card, which the others can then join.
    result_tables.sort_by_key(|result_table| {
        (result_table.summary().is_none(), !result_table.has_device(), result_table.age())
    });
    let mut groups: Vec<Vec<&ResultTable>> = Vec::new();
    for result_table in result_tables {
        let fitting =
            groups.iter_mut().filter_map(|group| Some((fit(result_table, group[0])?, group)));
        match fitting.max_by_key(|(fit, _)| *fit) {
            Some((_, group)) => group.push(result_table),
            None => groups.push(vec![result_table]),
        }
    }
    let mut cards = groups.into_iter().map(card).collect::<PolarsResult<Vec<_>>>()?;
    name(&mut cards);
    cards.sort_by_cached_key(|card| {
        let breadth = std::cmp::Reverse(card.measured.len());
        (!card.device.is_card(), card.host.is_none(), breadth, card.name.clone())
    });
    Ok(cards)
}

/// How well a run fits the card that `founder` measured, if at all. Greater is better.
fn fit(run: &ResultTable, founder: &ResultTable) -> Option<(bool, bool)> {
    let [joining, known] = [run, founder].map(|result_table| &result_table.origin.device);
    let is_same_machine = slug(&run.origin.machine) == slug(&founder.origin.machine);
    let [own_name, known_name] = [joining, known].map(|device| slug(&device.name));
    let is_same_card = joining.is_card() && known.is_card() && own_name == known_name;
    let are_cpus = !joining.is_card() && !known.is_card();
    let fits = match run.summary().zip(founder.summary()) {
        Some((joining, known)) => {
            let [joining, known] = [joining, known].map(|summary| &summary.header.host);
            is_same_machine
                && is_same_host(joining, known)
                && (is_same_card || are_cpus || !run.has_device())
        }
        // An import may name no card, or spell its name shorter.
        None if is_same_machine => {
            let is_unnamed = |result_table: &ResultTable| {
                slug(&result_table.origin.device.name) == slug(&result_table.origin.machine)
            };
            let is_alike = own_name.ends_with(&known_name) || known_name.ends_with(&own_name);
            let is_open = is_unnamed(run) || founder.summary().is_none() && is_unnamed(founder);
            is_alike || is_open || are_cpus || !run.has_device()
        }
        None => is_same_card && founder.summary().is_some(),
    };
    fits.then_some((is_same_machine, is_same_card || !run.has_device() && known.is_card()))
}

/// A new system or kernel changes the free memory a little, and makes no new host.
fn is_same_host(a: &Host, b: &Host) -> bool {
    let has_same_memory = a.memory_bytes.abs_diff(b.memory_bytes) <= a.memory_bytes / 8;
    a.cpu == b.cpu && a.usable_threads == b.usable_threads && has_same_memory
}

fn card(mut runs: Vec<&ResultTable>) -> PolarsResult<Card<'_>> {
    let founder = runs[0];
    runs.sort_by_key(|result_table| result_table.age());
    let mut chosen = choose::chosen(&runs)?;
    chosen.sort_by_cached_key(|series| {
        let origin = &series.result_table.origin;
        let unusual = (labels::unusual(series), origin.data.clone(), series.fixed.clone());
        (
            workloads::rank(&origin.workload),
            series.result_table.credit(),
            series.device().is_none(),
            unusual,
        )
    });
    let mut shown: Vec<&ResultTable> = Vec::new();
    for series in &chosen {
        if !shown.iter().any(|&known| std::ptr::eq(known, series.result_table)) {
            shown.push(series.result_table);
        }
    }
    let failures = failures::standing(&runs, &chosen);
    chosen.retain(|series| series.device().is_some() && series.result_table.summary().is_some());
    Ok(Card {
        name: String::new(),
        stem: String::new(),
        machine: slug(&founder.origin.machine),
        device: &founder.origin.device,
        host: runs.iter().rev().find_map(|result_table| Some(&result_table.summary()?.header.host)),
        runs,
        shown,
        measured: chosen,
        failures,
    })
}

/// The first card of a machine keeps the machine's name for its page, so links to it stay good.
fn name(cards: &mut [Card<'_>]) {
    let mut stems = Names::default();
    let mut firsts: BTreeMap<String, &Chip> = BTreeMap::new();
    for card in cards.iter_mut() {
        let difference = match firsts.get(&card.machine) {
            None => "",
            Some(&first) if first != card.device => &card.device.name,
            Some(_) => card.host.map_or("", |host| &host.cpu),
        };
        firsts.entry(card.machine.clone()).or_insert(card.device);
        card.stem = stems.claim(&format!("{} {}", card.machine, difference.replace("(R)", "")));
        card.name = match card.device.is_card() {
            true => card.device.name.clone(),
            false => format!("{}, with no card", card.machine),
        };
    }
    tell_apart(cards, |card| format!(" in {}", card.machine));
    tell_apart(cards, |card| card.cpu().map(|cpu| format!(", beside {cpu}")).unwrap_or_default());
    tell_apart(cards, |card| {
        card.host
            .map(|host| format!(", with {}", text::bytes(host.memory_bytes)))
            .unwrap_or_default()
    });
}

/// Adds its `detail` to the name of each card that has a namesake with another.
fn tell_apart(cards: &mut [Card<'_>], detail: fn(&Card<'_>) -> String) {
    let before: Vec<_> = cards.iter().map(|card| (card.name.clone(), detail(card))).collect();
    for (card, (name, addition)) in cards.iter_mut().zip(&before) {
        if before.iter().any(|(other, theirs)| other == name && theirs != addition) {
            card.name += addition;
        }
    }
}

impl<'a> Card<'a> {
    pub fn page(&self) -> Link {
        Link::to(&format!("cards/{}", self.stem))
    }

    /// Its name, leading to its page.
    pub fn link(&self) -> Cell {
        Cell::from(&self.name).leading_to(self.page())
    }

    /// What a sentence about its verdicts starts with.
    pub fn subject(&self) -> String {
        match self.device.kind.filter(|_| !self.device.is_card()) {
            Some(kind) => format!("{} ({})", self.device.name, words::kind(kind)),
            None => self.name.clone(),
        }
    }

    /// What to call one of its series.
    pub fn label(&self, series: &Series<'_>) -> String {
        labels::label(series, &Vec::from_iter(&self.measured))
    }

    /// Its measured series, with those of the same work by different routes together.
    pub fn by_work(&self) -> Vec<Vec<&Series<'a>>> {
        let mut places = BTreeMap::new();
        let mut works: Vec<Vec<&Series<'a>>> = Vec::new();
        for series in &self.measured {
            let run = series.result_table;
            let work = (choose::kind(run), &run.origin.axis, &series.fixed);
            let place = *places.entry(work).or_insert(works.len());
            works.resize(works.len().max(place + 1), Vec::new());
            works[place].push(series);
        }
        works
    }

    pub fn noun(&self) -> &'static str {
        if self.device.is_card() { "card" } else { "device" }
    }

    pub fn cpu(&self) -> Option<String> {
        let host = self.host?;
        Some(format!("{} ({})", host.cpu, text::counted(host.usable_threads as u64, "thread")))
    }

    pub fn shown_of(&self, workload: &str) -> impl Iterator<Item = &'a ResultTable> {
        self.shown
            .iter()
            .copied()
            .filter(move |result_table| result_table.origin.workload == workload)
    }

    pub fn imports(&self) -> impl Iterator<Item = &'a ResultTable> {
        self.shown.iter().copied().filter(|result_table| result_table.summary().is_none())
    }

    /// Where one of its runs is on the workload's page.
    pub fn anchor(&self, run: &ResultTable) -> String {
        match self.shown_of(&run.origin.workload).position(|shown| std::ptr::eq(shown, run)) {
            None | Some(0) => self.stem.clone(),
            Some(place) => format!("{}.{}", self.stem, place + 1),
        }
    }

    /// The day or days of the measured runs that are shown.
    pub fn days(&self) -> String {
        let days = self.shown.iter().filter(|run| run.summary().is_some()).map(|run| run.date());
        match days.clone().min().zip(days.max()) {
            Some((first, last)) if first != last => format!("{first} to {last}"),
            ends => ends.map(|(day, _)| day).unwrap_or_default(),
        }
    }
}
