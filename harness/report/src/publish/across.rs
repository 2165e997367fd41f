//! What at least two cards have measured, and so can be compared.

use polars::prelude::{DataFrameJoinOps, PolarsResult};

use super::cards::Card;
use super::choose::kind;
use super::frames::{column, distinct, indices, numbered, pairs, shared};
use super::workloads;
use crate::result_table::{Line, Series};

/// One series, on each card that has it.
pub(super) struct Comparison<'a> {
    /// At least two, in the order of the cards.
    pub entries: Vec<(&'a Card<'a>, &'a Series<'a>)>,
}

/// In the order of the workloads.
pub(super) fn comparisons<'a>(cards: &[&'a Card<'a>]) -> PolarsResult<Vec<Comparison<'a>>> {
    let all = cards.iter().flat_map(|&card| card.measured.iter().map(move |series| (card, series)));
    let all: Vec<_> = all.collect();
    let identity = |series: &Series<'_>| {
        format!(
            "{:?}",
            (
                kind(series.result_table),
                &series.result_table.origin.axis,
                series.engine,
                &series.fixed
            )
        )
    };
    let columns = vec![
        column("series", &all, |(_, series)| identity(series)),
        column("card", &all, |(card, _)| card.stem.clone()),
    ];
    let frame = numbered("index", columns)?;
    let common = shared(&frame, &["series"], "card")?.with_row_index("group".into(), None)?;
    let members = pairs(&frame.inner_join(&common, ["series"], ["series"])?, ["group", "index"])?;
    let groups = members.chunk_by(|a, b| a.0 == b.0);
    let mut comparisons: Vec<_> = groups
        .map(|group| Comparison { entries: group.iter().map(|&(_, index)| all[index]).collect() })
        .collect();
    comparisons.sort_by_key(|comparison| workloads::rank(comparison.workload()));
    Ok(comparisons)
}

impl<'a> Comparison<'a> {
    /// It stands for all of them, in everything but its figures.
    pub fn first(&self) -> &'a Series<'a> {
        self.entries[0].1
    }

    pub fn workload(&self) -> &'a str {
        &self.first().result_table.origin.workload
    }

    /// The version of the workload that an entry ran, where the entries differ in that.
    pub fn version(&self, series: &Series<'_>) -> Option<String> {
        let version =
            |series: &Series<'_>| Some(series.result_table.summary()?.header.workload_version);
        let is_mixed = self.entries.iter().any(|(_, other)| version(other) != version(series));
        version(series).filter(|_| is_mixed).map(|number| format!("workload version {number}"))
    }

    /// The sizes at which at least two of the cards have a speed-up, in rising order. Those that a
    /// run added for its own crossover count for nothing.
    pub fn sizes(&self) -> PolarsResult<Vec<u64>> {
        let mut all: Vec<(&Card<'_>, u64)> = Vec::new();
        for (card, series) in &self.entries {
            let is_compared =
                |line: &&&Line| line.versus().is_some() && series.result_table.planned(&line.point);
            let lines = series.lines.iter().filter(is_compared);
            all.extend(lines.map(|line| (*card, series.result_table.size(&line.point))));
        }
        let columns = vec![
            column("size", &all, |(_, size)| *size),
            column("card", &all, |(card, _)| card.stem.clone()),
        ];
        let frame = numbered("index", columns)?;
        let common = frame.inner_join(&shared(&frame, &["size"], "card")?, ["size"], ["size"])?;
        let sorted = distinct(&common, &["size"])?.sort(["size"], Default::default())?;
        Ok(indices(&sorted, "index")?.into_iter().map(|index| all[index].1).collect())
    }
}
