//! The summary table: a row for each series, with its crossovers and what explains them.

use overtake_array::text;
use overtake_measure::analysis::{Rival, Verdict};

use crate::document::{Cell, Table};
use crate::publish::cards::Card;
use crate::publish::tables::speedup;
use crate::result_table::{Line, Series};
use crate::terminal::layout::Align::{Left, Right};
use crate::verdict::{brief_reason, rivals, short_name, tabled};
use crate::words::compact;

pub(super) const KEY: &str = "Ranges are in brackets. The reason for a loss is the longest phase of \
    the call, at the last size that the CPU wins. Setup is repaid at the size of the best speed-up.";

pub(super) struct Summary {
    pub table: Table,
    rivals: Vec<Rival>,
}

impl Summary {
    /// With a column for each rival of `all`, after one called `first`.
    pub fn new<'a>(first: &str, all: &[&'a Series<'a>]) -> Self {
        let mut rivals = rivals(all.iter().copied());
        // The main one is then in sight on a phone.
        rivals.reverse();
        let mut table = Table::new([(first, Left), ("by", Left)]);
        let names = rivals.iter().map(|rival| format!("overtakes {}", short_name(rival)));
        table.columns.extend(names.map(|name| (name.into(), Left)));
        let rest = [
            ("best speed-up", Right),
            ("reason for a loss", Left),
            ("calls to repay setup", Right),
        ];
        table.columns.extend(rest.map(|(name, align)| (name.into(), align)));
        Self { table, rivals }
    }

    pub fn row(&self, name: Cell, card: &Card<'_>, series: &Series<'_>) -> Vec<Cell> {
        let result_table = series.result_table;
        let outcomes = series.outcomes();
        let crossovers = self.rivals.iter().map(|rival| {
            let outcome = outcomes.iter().find(|outcome| outcome.against == *rival);
            outcome.map(|outcome| tabled(outcome, compact)).unwrap_or_default().into()
        });
        let mut row = vec![name, result_table.axis().unwrap_or_default().into()];
        row.extend(crossovers);

        let judged = series.lines.iter().filter(|line| line.winner().is_some());
        let speedups = judged.filter_map(|&line| Some((line, line.versus()?.speedup)));
        let best: Option<(&Line, f64)> = speedups.max_by(|a, b| a.1.total_cmp(&b.1));
        let at_best = best.map(|(line, best)| {
            let tie = if line.winner() == Some(Verdict::Tie) { ", a tie" } else { "" };
            format!(
                "{}{}{tie}",
                speedup(result_table, best, None),
                result_table.at(&line.point, compact)
            )
        });
        row.push(at_best.unwrap_or_default().into());

        let loss = series.findings().next_back().and_then(|finding| finding.loss.as_ref());
        let reason = loss.and_then(|loss| {
            let at = result_table.axis().map(|_| format!(" at {}", compact(loss.size)));
            Some(brief_reason(loss)? + &at.unwrap_or_default())
        });
        row.push(match card.failures.iter().find(|failure| failure.concerns(series)) {
            Some(failure) => Cell::from(failure.what()).strong_if(true),
            None => reason.unwrap_or_default().into(),
        });

        let calls =
            best.and_then(|(line, _)| result_table.summary()?.payback(&line.point, series.engine));
        row.push(match calls {
            None => Cell::default(),
            Some(0) => "none needed".into(),
            Some(calls) => text::count(calls).into(),
        });
        row
    }
}
