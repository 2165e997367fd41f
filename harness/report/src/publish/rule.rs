//! A card's rule: the calls that it should win by its limits, and how often that is right.
//!
//! A call takes the card `launch + bytes / link + operations / peak`, and the CPU `operations / rate`.
//! Written in the CPU's time and the operations per byte, the card wins where
//! `least_time / time + least_intensity / intensity < 1`. No term is fitted to the winners.

use overtake_array::{HostMemory, Limits, text};
use overtake_measure::analysis::{Limit, Verdict, median};

use super::cards::Card;
use super::figures::rate;
use super::labels;
use crate::result_table::{Line, Series};
use crate::words;

/// One cell of the card, against the fastest CPU engine.
pub(super) struct Observation<'a> {
    pub series: &'a Series<'a>,
    pub line: &'a Line,
    /// Operations per byte that is uploaded or read back.
    pub intensity: f64,
    pub cpu_ns: f64,
    /// Operations per second.
    cpu_rate: f64,
    pub winner: Verdict,
}

/// Rates are per second.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    launch_ns: f64,
    /// Absent where nothing is copied.
    link: Option<f64>,
    peak: f64,
    cpu_rate: f64,
}

/// The cells of the engine that the card's first series is of.
pub(super) fn observations<'a>(card: &'a Card<'a>) -> Vec<Observation<'a>> {
    let observe = |series: &'a Series<'a>, line: &'a Line| {
        let summary = series.result_table.summary()?;
        // The rule is about calls, and these times are of processes.
        if line.point.is_whole_run() || summary.engine(series.engine)?.identity.runs_command {
            return None;
        }
        let cost = summary.cost(&line.point)?;
        let rival = line.fastest.as_ref()?;
        let cpu_ns = summary.figures(&line.point, &rival.engine)?.time.median;
        let bytes = cost.fresh_bytes.saturating_add(cost.output_bytes).max(1);
        Some(Observation {
            series,
            line,
            intensity: cost.operations as f64 / bytes as f64,
            cpu_ns,
            cpu_rate: cost.operations as f64 * 1e9 / cpu_ns,
            winner: rival.verdict?,
        })
    };
    let of_first_engine =
        card.measured.iter().filter(|series| series.engine == card.measured[0].engine);
    of_first_engine
        .flat_map(|series| series.lines.iter().filter_map(move |line| observe(series, line)))
        .collect()
}

/// The CPU's time, and the operations per transferred byte, at or below which the card cannot win.
#[derive(Clone, Copy)]
pub(super) struct Thresholds {
    pub least_ns: f64,
    pub least_intensity: f64,
}

impl Rule {
    /// Absent where the card has not been probed, or no cell shows one of the terms.
    pub fn new(cells: &[Observation<'_>]) -> Option<Self> {
        let probed = cells.iter().filter_map(|cell| {
            let summary = cell.series.result_table.summary()?;
            Some((
                cell.series,
                summary.device(cell.series.engine)?,
                summary.limits(cell.series.engine)?,
            ))
        });
        let (_, device, Limits { upload_rate, arithmetic_rate, .. }) =
            probed.max_by_key(|(series, ..)| {
                (labels::unusual(series).is_empty(), series.result_table.age())
            })?;
        let bound_by = |limit: Limit| {
            cells
                .iter()
                .filter(move |cell| cell.line.share.is_some_and(|share| share.limit == limit))
        };
        // A probe launches one empty kernel. A call also has its transfers to start.
        let calls = bound_by(Limit::Launch).filter_map(|cell| Some(cell.line.median_ns?.as_f64()));
        let copies = !device.unified_memory || device.host_memory == HostMemory::Pageable;
        // With a link, the CPU's rate decides only where that binds.
        let cpu_rate = match copies {
            true => median(bound_by(Limit::Link).map(|cell| cell.cpu_rate)),
            false => median(cells.iter().map(|cell| cell.cpu_rate)),
        };
        Some(Self {
            launch_ns: median(calls)?,
            link: if copies { Some(upload_rate?) } else { None },
            peak: arithmetic_rate?,
            cpu_rate: cpu_rate?,
        })
    }

    /// Absent if the card never wins.
    pub fn thresholds(&self) -> Option<Thresholds> {
        let spare = 1.0 - self.cpu_rate / self.peak;
        let intensity = self.link.map_or(0.0, |link| self.cpu_rate / link);
        (spare > 0.0).then(|| Thresholds {
            least_ns: self.launch_ns / spare,
            least_intensity: intensity / spare,
        })
    }

    fn says_card(&self, intensity: f64, cpu_ns: f64) -> bool {
        self.thresholds().is_some_and(|Thresholds { least_ns, least_intensity }| {
            least_ns / cpu_ns + least_intensity / intensity.max(f64::MIN_POSITIVE) < 1.0
        })
    }

    /// The cells that it gets right, and those that have a winner.
    pub fn score(&self, cells: &[Observation<'_>]) -> (u64, u64) {
        let decided = || cells.iter().filter(|cell| cell.winner != Verdict::Tie);
        let is_right = |cell: &&Observation<'_>| {
            self.says_card(cell.intensity, cell.cpu_ns) == (cell.winner == Verdict::Gpu)
        };
        (decided().filter(is_right).count() as u64, decided().count() as u64)
    }

    pub fn sentence(&self, subject: &str, cells: &[Observation<'_>]) -> String {
        let rule = match self.thresholds() {
            None => "never wins, since its peak is below the CPU's usual rate".to_owned(),
            Some(Thresholds { least_ns: time, .. }) if self.link.is_none() => {
                format!("wins when a call takes the CPU more than {}", words::time(time))
            }
            Some(Thresholds { least_ns: time, least_intensity: intensity }) => format!(
                "wins when a call takes the CPU more than {} and does more than {} operations per \
                 transferred byte (near one limit it needs more of the other)",
                words::time(time),
                text::figure(intensity)
            ),
        };
        let score = match self.score(cells) {
            (_, 0) => "none of its cells has a winner to test that on".to_owned(),
            (right, all) => format!(
                "that is right for {} of its {} with a winner",
                text::count(right),
                text::counted(all, "cell")
            ),
        };
        format!("{subject} {rule}; {score}.")
    }

    /// Where its terms come from.
    pub fn basis(&self) -> String {
        let (link, cells) = match self.link {
            Some(link) => (format!("a link of {}B/s", rate(link)), "where the link binds the card"),
            None => ("no copies".to_owned(), "over all cells"),
        };
        format!(
            "The rule follows from a launch cost of {}, {link}, a peak of {}FLOP/s and a CPU that \
             does {}FLOP/s. The launch cost is the median of the calls that do little else, and the \
             CPU's rate is its median {cells}.",
            words::time(self.launch_ns),
            rate(self.peak),
            rate(self.cpu_rate),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rule_says_card_where_the_cards_three_terms_add_up_to_less() {
        let rule = Rule { launch_ns: 20e3, link: Some(10e9), peak: 400e9, cpu_rate: 100e9 };
        let mut wins = 0;
        for operations in (10..30).map(|power| f64::from(1 << power)) {
            for bytes in (5..30).map(|power| f64::from(1 << power)) {
                let cpu_ns = operations / 100.0;
                let card_wins = 20e3 + bytes / 10.0 + operations / 400.0 < cpu_ns;
                assert_eq!(rule.says_card(operations / bytes, cpu_ns), card_wins);
                wins += u32::from(card_wins);
            }
        }
        assert!((100..400).contains(&wins));
        assert!(Rule { link: None, ..rule }.says_card(0.0, 30e3));
        assert!(!Rule { peak: 100e9, ..rule }.says_card(1e9, 1e9));
    }
}
