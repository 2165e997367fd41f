//! A comparison, for the terminal and for a CI job's summary.

use overtake_array::text;
use overtake_measure::Nanos;
use overtake_measure::analysis::gate::{FALSE_ALARMS, Ruling};

use super::{Compared, Comparison, Conclusion, screening};
use crate::document::{self, Block, Cell, Table};
use crate::terminal::layout::Align::{Left, Right};

impl Comparison<'_> {
    /// The conclusion comes last, where a terminal leaves it in sight.
    pub fn text(&self) -> String {
        let notes = Block::List(cells([self.context(), self.findings()].concat()));
        document::terminal(&[self.tables(), vec![notes, Block::Verdict(self.sentence())]].concat())
    }

    pub fn markdown(&self) -> String {
        let mut blocks = vec![
            Block::Heading(2, "Overtake comparison".into()),
            Block::Verdict(self.sentence()),
            Block::List(cells([self.findings(), self.context()].concat())),
        ];
        if !self.compared.is_empty() {
            blocks.push(Block::Folded("Every cell".to_owned(), self.tables()));
        }
        document::markdown(&blocks, "") + "\n"
    }

    fn sentence(&self) -> String {
        let count = |n: usize| text::counted(n as u64, "cell");
        let all = count(self.compared.len());
        let threshold = percent(self.threshold);
        match self.conclusion() {
            Conclusion::Passed => format!("No regression of more than {threshold} in {all}."),
            Conclusion::Regressed => {
                let slower = self.ruled(Ruling::Slower).count();
                let mut parts = vec![format!("{slower} of {all} slower by more than {threshold}")];
                if !self.faults.is_empty() {
                    parts.push(format!("{} failed", count(self.faults.len())));
                }
                if !self.lost.is_empty() {
                    let lost = count(self.lost.len());
                    parts
                        .push(format!("{lost} of BASE not measured (--allow-missing allows that)"));
                }
                format!("Regression: {}.", parts.join(", and "))
            }
            Conclusion::TooFewRounds => self.too_few_rounds(),
            Conclusion::NothingToCompare if !self.matching.mismatched.is_empty() => {
                "Nothing to compare: the runs are not comparable. --anyway compares them."
                    .to_owned()
            }
            Conclusion::NothingToCompare => {
                "Nothing to compare: no cell has a time from a complete run on both sides."
                    .to_owned()
            }
        }
    }

    fn too_few_rounds(&self) -> String {
        let lacking: Vec<_> = self.ruled(Ruling::TooFewRounds).collect();
        let tested = self.compared.iter().filter(|cell| cell.judgement.p.is_some()).count();
        let paired = lacking.iter().any(|cell| screening(&cell.held).is_some());
        // The arrangements of n rounds on each side: 2ⁿ if they are paired, and 2n choose n if not.
        let mut needed = 0u32;
        let mut arrangements = 1.0;
        while arrangements < tested as f64 / FALSE_ALARMS {
            needed += 1;
            arrangements *= if paired { 2.0 } else { 4.0 - 2.0 / f64::from(needed) };
        }
        let fewest = lacking.iter().map(|cell| cell.judgement.rounds).min().unwrap_or(0);
        format!(
            "Failed: too few rounds. With as few as {} on a side, no outcome could be significant in {} of {}. \
             Measure {needed} or more on each side, or compare fewer cells.",
            text::counted(fewest as u64, "round"),
            lacking.len(),
            text::counted(tested as u64, "cell"),
        )
    }

    fn findings(&self) -> Vec<String> {
        let changed = |ruling, word: &'static str| {
            self.ruled(ruling).map(move |cell| {
                let [from, to] = cell.times();
                let name = cell.held[1].name();
                format!("{word}: {name}: {}, from {from} to {to}.{}", cell.change(), cell.cause())
            })
        };
        let faults = self
            .faults
            .iter()
            .filter_map(|held| Some(format!("Failed: {}: {}.", held.name(), held.cell.missing()?)));
        let changes = changed(Ruling::Slower, "Slower").chain(changed(Ruling::Faster, "Faster"));
        faults.chain(changes).chain(self.crossovers()).collect()
    }

    fn context(&self) -> Vec<String> {
        [self.left_out(), self.missing(), self.surroundings()].concat()
    }

    /// One for each pair of runs.
    fn tables(&self) -> Vec<Block> {
        let runs = |cell: &Compared<'_>| {
            let started = cell.held[1].result_table.origin.started.clone();
            (started, cell.held.map(|held| held.result_table.file.clone()))
        };
        let mut compared: Vec<&Compared<'_>> = self.compared.iter().collect();
        compared.sort_by_cached_key(|cell| runs(cell));
        let mut blocks = Vec::new();
        for alike in compared.chunk_by(|a, b| runs(a) == runs(b)) {
            let held = &alike[0].held;
            let [base, new] = held.map(|held| &held.summary.header);
            let how = match screening(held) {
                Some(_) => "measured in turn".to_owned(),
                None => format!("in runs {} and {}", base.run, new.run),
            };
            let heading =
                format!("{}: from {} to {}, {how}", held[1].run(), base.commit, new.commit);
            let numbers = ["base", "new", "change", "rounds", "p"].map(|name| (name, Right));
            let names = [("size", Left), ("engine", Left)].into_iter();
            let mut table = Table::new(names.chain(numbers).chain([("result", Left)]));
            table.rows = alike.iter().map(|cell| cell.row()).collect();
            blocks.extend([Block::Paragraph(heading), Block::Table(table.trimmed())]);
        }
        blocks
    }
}

impl Compared<'_> {
    fn times(&self) -> [Nanos; 2] {
        self.figures.map(|figures| Nanos::rounded(figures.time.median))
    }

    fn change(&self) -> String {
        format!("{:+.1}%", 100.0 * (self.judgement.ratio - 1.0))
    }

    fn row(&self) -> Vec<Cell> {
        let [base, new] = self.times();
        let judgement = self.judgement;
        let p = judgement.p.map(|p| if p < 1e-4 { "< 0.0001".to_owned() } else { text::figure(p) });
        let result = match judgement.ruling {
            Ruling::Slower => "SLOWER",
            Ruling::Faster => "faster",
            Ruling::TooFewRounds => "too few rounds",
            Ruling::Unchanged => "",
        };
        let mut row = cells(vec![
            self.held[1].size().to_string(),
            self.held[1].cell.engine.clone(),
            base.to_string(),
            new.to_string(),
            self.change(),
            judgement.rounds.to_string(),
            p.unwrap_or_default(),
        ]);
        row.push(Cell::from(result).strong_if(judgement.ruling == Ruling::Slower));
        row
    }
}

fn cells(texts: Vec<String>) -> Vec<Cell> {
    texts.into_iter().map(Cell::from).collect()
}

fn percent(share: f64) -> String {
    format!("{}%", (share * 1e4).round() / 100.0)
}
