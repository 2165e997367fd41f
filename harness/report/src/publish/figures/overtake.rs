//! The overtake chart of one card.

use std::collections::BTreeSet;

use overtake_measure::analysis::{Course, Rival};

use super::matchup;
use crate::plot::{Band, Crossing, Strip, StripCell, Strips};
use crate::publish::cards::Card;
use crate::publish::{tables, workloads};
use crate::result_table::{Outcome, Series};
use crate::words::compact;

/// It has those of the `rows` that have a verdict or a failure, and is absent if none has.
pub(in crate::publish) fn chart(
    card: &Card<'_>,
    rows: &[&Series<'_>],
    subtitle: String,
) -> Option<Strips> {
    let group = |series: &Series<'_>| workloads::group(&series.result_table.origin.workload);
    let shows = |strip: &Strip| !strip.cells.is_empty() || !strip.failures.is_empty();
    let bands = rows.chunk_by(|a, b| group(a) == group(b)).map(|members| Band {
        name: group(members[0]).to_owned(),
        strips: members.iter().map(|series| strip(card, series)).filter(shows).collect(),
    });
    let bands: Vec<Band> = bands.filter(|band| !band.strips.is_empty()).collect();
    bands.first()?;

    let libraries = rows
        .iter()
        .filter_map(|series| library(&series.outcomes()).map(|outcome| outcome.against.clone()));
    let libraries: BTreeSet<String> = libraries.map(String::from).collect();
    let library = match Vec::from_iter(libraries).as_slice() {
        [] => None,
        [only] => Some(format!("overtakes {only}")),
        _ => Some("overtakes the library".to_owned()),
    };
    let is_fastest = |series: &&Series<'_>| {
        series.result_table.summary().is_none_or(|summary| summary.main_rival() == Rival::Fastest)
    };
    let main = match (rows.iter().all(is_fastest), &library) {
        (true, Some(_)) => "overtakes the fastest CPU engine, with its range",
        (true, None) => "overtakes the CPU, with its range",
        (false, _) => "overtakes the fastest CPU engine, or the one named",
    };
    Some(Strips {
        title: format!("Where {} overtakes the CPU", card.subject()),
        subtitle,
        device_wins: format!("{} wins", card.noun()),
        main_rival: main.to_owned(),
        library,
        bands,
    })
}

/// The outcome that is not the main one.
fn library(outcomes: &[Outcome]) -> Option<&Outcome> {
    outcomes.iter().rev().nth(1)
}

fn strip(card: &Card<'_>, series: &Series<'_>) -> Strip {
    let result_table = series.result_table;
    let label = card.label(series);
    let judged = series.lines.iter().filter(|line| line.winner().is_some());
    let compared: Vec<_> = judged.filter_map(|line| Some((line, line.versus()?.speedup))).collect();
    let cells = compared.iter().map(|&(line, speedup)| StripCell {
        size: result_table.size(&line.point) as f64,
        speedup,
        note: matchup(&label, series, line),
    });
    let cells = cells.collect();
    let mut result = compared.last().map_or("no verdict".to_owned(), |&(line, speedup)| {
        tables::speedup(result_table, speedup, None) + &result_table.at(&line.point, compact)
    });
    let mut failures = Vec::new();
    for failure in card.failures.iter().filter(|failure| failure.concerns(series)) {
        let note = format!("{label}\n{} on {}", failure.what(), failure.run.date());
        failures.extend(
            failure.points.iter().map(|point| (result_table.size(point) as f64, note.clone())),
        );
        result = if failure.is_wrong_answer() { "wrong answers" } else { "failed" }.to_owned();
    }
    let outcomes = series.outcomes();
    Strip {
        label,
        axis: result_table.axis().unwrap_or("one size").to_owned(),
        cells,
        main: outcomes.last().and_then(crossing),
        library: library(&outcomes).and_then(crossing),
        failures,
        result,
    }
}

/// A range that is open ends with the sizes measured.
fn crossing(outcome: &Outcome) -> Option<Crossing> {
    let (course, crossover) = outcome.result.as_ref().filter(|_| outcome.has_axis)?;
    let (first, last) = crossover.measured;
    let (estimate, low, high) = match *course {
        Course::Overtakes { estimate, low, high } => {
            (Some(estimate), low.unwrap_or(first), high.unwrap_or(last))
        }
        Course::Between { low, high } => (None, low, high),
        Course::Ahead { from } => (Some(from), first, from),
        Course::Level { .. } | Course::Never => return None,
    };
    Some(Crossing { estimate: estimate.map(|size| size as f64), range: (low as f64, high as f64) })
}
