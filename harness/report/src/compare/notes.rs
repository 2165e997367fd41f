//! What a comparison says in sentences: what moved, what is missing, and what else has changed.

use std::collections::{BTreeMap, BTreeSet};

use overtake_array::{Point, text};
use overtake_measure::Nanos;
use overtake_measure::analysis::{Crossover, Figures, Phase};

use super::{Compared, Comparison, Held, screening};
use crate::result_table::{Outcome, Status};
use crate::verdict::{brief, short_name};
use crate::words::{self, listed};

impl Held<'_> {
    pub(super) fn run(&self) -> String {
        let header = &self.summary.header;
        format!("{} on {}, {} host memory", header.workload, header.machine, header.host_memory)
    }

    pub(super) fn size(&self) -> Point {
        self.summary.varying(&self.cell.point)
    }

    pub(super) fn name(&self) -> String {
        format!("{} at {}, {}", self.summary.header.workload, self.size(), self.cell.engine)
    }
}

impl Compared<'_> {
    /// The phase that moved most in the direction of the whole, and any change of schedule.
    pub(super) fn cause(&self) -> String {
        let [base, new] = self.figures;
        let sign = (self.judgement.ratio - 1.0).signum();
        let phases = match base.attribution.zip(new.attribution) {
            Some((from, to)) if from.measured.is_some() == to.measured.is_some() => {
                Some((from.phases, to.phases))
            }
            // Only one side has split calls, and two methods' phases differ by themselves.
            _ => base.profiled.zip(new.profiled),
        };
        let moved = phases.and_then(|(base, new)| {
            let [from, to] = [base, new].map(<[Nanos; 4]>::from);
            let both = (0..Phase::ALL.len()).map(|at| (Phase::ALL[at], from[at], to[at]));
            both.max_by_key(|(_, from, to)| (sign * (to.as_f64() - from.as_f64())) as i64)
        });
        let mut cause = match moved {
            Some((phase, from, to)) => {
                let phase = match phase {
                    Phase::Upload => "the upload",
                    Phase::Kernel => "the kernel time",
                    Phase::Readback => "the readback",
                    Phase::Other => "other (launching and waiting)",
                };
                format!(" The phase that moved most is {phase}, from {from} to {to}.")
            }
            None if self.held[1].summary.device(&self.held[1].cell.engine).is_some() => {
                " Its phases are unavailable.".to_owned()
            }
            None => String::new(),
        };
        if let [from, to] = self.figures.map(schedule)
            && from != to
        {
            cause += &format!(" Its schedule went from {from} to {to}.");
        }
        cause
    }
}

fn schedule(figures: &Figures) -> String {
    let threads = figures.threads.map(|n| text::counted(n as u64, "thread"));
    let settings = figures.settings.iter().map(|(name, value)| format!("{name} {value}"));
    let parts: Vec<String> = threads.into_iter().chain(settings).collect();
    if parts.is_empty() { "the default".to_owned() } else { parts.join(" with ") }
}

impl Comparison<'_> {
    /// One pair of cells for each pair of runs and engine.
    fn runs(&self) -> impl Iterator<Item = &[Held<'_>; 2]> {
        let mut seen = BTreeSet::new();
        self.matching.pairs.iter().filter(move |[base, new]| {
            seen.insert((&base.result_table.file, &new.result_table.file, &new.cell.engine))
        })
    }

    /// A crossover has moved if one side's device wins where the other's still loses.
    pub(super) fn crossovers(&self) -> Vec<String> {
        let is_later =
            |a: &Crossover, b: &Crossover| b.wins_from.is_some_and(|w| a.last_loss >= Some(w));
        let mut lines = Vec::new();
        for [base, new] in
            self.runs().filter(|[b, n]| b.summary.header.axis == n.summary.header.axis)
        {
            for now in new.summary.findings.iter().filter(|f| f.engine == new.cell.engine) {
                let mut earlier = base.summary.findings.iter();
                let then = earlier.find(|f| {
                    f.engine == now.engine && f.fixed == now.fixed && f.against == now.against
                });
                let Some(then) = then else { continue };
                let (Some(from), Some(to)) = (&then.crossover, &now.crossover) else { continue };
                if is_later(to, from) || is_later(from, to) {
                    let fixed = new.summary.varying(&now.fixed).to_string();
                    let rival = match new.summary.rivals().len() {
                        1 => String::new(),
                        _ => format!(", against {}", short_name(&now.against)),
                    };
                    lines.push(format!(
                        "Crossover moved {}: {}{}{fixed}, by {}{rival}: it was {}, and is {}.",
                        if is_later(to, from) { "later" } else { "sooner" },
                        new.run(),
                        if fixed.is_empty() { "" } else { ", " },
                        new.summary.header.axis,
                        brief(&Outcome::new(base.summary, then), text::count),
                        brief(&Outcome::new(new.summary, now), text::count),
                    ));
                }
            }
        }
        lines
    }

    /// Drivers, libraries and systems that changed, and whatever was compared although it differs.
    pub(super) fn surroundings(&self) -> Vec<String> {
        let mut lines = BTreeSet::new();
        for held @ [base, new] in self.runs() {
            let engine = &new.cell.engine;
            let about = held.map(|side| side.summary.engine(engine).map(words::engine));
            if let [Some(from), Some(to)] = about
                && from != to
            {
                lines.insert(format!("Changed: {engine} was {from}, and is {to}."));
            }
            if let [from, to] = held.map(|side| &side.summary.header.host.os)
                && from != to
            {
                lines.insert(format!("Changed: the system was {from}, and is {to}."));
            }
            let differences = base.differences(new).into_iter();
            lines.extend(differences.map(|what| format!("Compared anyway: {what}.")));
            // Load and drift fall on both sides of a pair alike.
            for (side, name) in
                held.iter().zip(["BASE", "NEW"]).filter(|_| screening(held).is_none())
            {
                let warnings = side.summary.warnings.iter();
                let workload = &side.summary.header.workload;
                lines.extend(
                    warnings.map(|warning| format!("Warning in {name}, {workload}: {warning}")),
                );
            }
        }
        lines.into_iter().collect()
    }

    /// Every planned cell that was not compared, and why. Bisection's sizes differ from run to run.
    pub(super) fn missing(&self) -> Vec<String> {
        let matching = &self.matching;
        let mut cells: Vec<(String, &Held<'_>)> = Vec::new();
        cells.extend(matching.only_base.iter().map(|held| ("Missing from NEW".to_owned(), held)));
        cells.extend(matching.only_new.iter().map(|held| ("Missing from BASE".to_owned(), held)));
        for [base, new] in &matching.mismatched {
            cells.push((format!("Not comparable ({})", listed(base.differences(new))), new));
        }
        for pair @ [base, new] in &matching.pairs {
            let statuses =
                pair.map(|held| held.cell.missing().map(|missing| Status::from(missing.kind)));
            cells.extend(match statuses {
                [None, None] => None,
                [Some(status), None] => Some((format!("No time in BASE ({status})"), base)),
                [None, Some(status)] => Some((format!("No time in NEW ({status})"), new)),
                [Some(_), Some(status)] => {
                    Some((format!("No time on either side ({status})"), new))
                }
            });
        }
        let mut sizes: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for (why, held) in
            cells.into_iter().filter(|(_, held)| held.result_table.planned(&held.cell.point))
        {
            let key = (why, held.run(), &held.cell.engine);
            sizes.entry(key).or_default().push(held.size().to_string());
        }
        let mut lines: Vec<(String, Vec<String>, String)> = Vec::new();
        for ((why, run, engine), sizes) in sizes {
            let head = format!("{why}: {run}");
            let sizes = sizes.join("; ");
            match lines.last_mut().filter(|line| line.0 == head && line.2 == sizes) {
                Some(line) => line.1.push(engine.clone()),
                None => lines.push((head, vec![engine.clone()], sizes)),
            }
        }
        let lines = lines.into_iter();
        lines
            .map(|(head, engines, sizes)| format!("{head}: {} at {sizes}.", listed(engines)))
            .collect()
    }

    pub(super) fn left_out(&self) -> Vec<String> {
        let result_tables = self.sides.iter().flat_map(|side| side.iter());
        let why = result_tables.filter_map(|result_table| match result_table.summary() {
            None => Some((result_table, "an import, which has no rounds")),
            Some(summary) => (!summary.complete).then_some((result_table, "incomplete")),
        });
        let lines =
            why.map(|(result_table, why)| format!("Left out: {} is {why}.", result_table.file));
        lines.collect::<BTreeSet<_>>().into_iter().collect()
    }
}
