//! The stored runs that a suite is held against, so that it can measure its suspects again.

use std::path::PathBuf;

use overtake_measure::Refusal;
use overtake_measure::analysis::Summary;
use overtake_measure::run::Cells;
use overtake_report::compare::{Accepted, Base, Comparison, Owed, Terms};
use overtake_report::{ResultTable, Store};

use crate::verbs::compare::percent;

#[derive(clap::Args)]
pub struct Against {
    /// Give more rounds to the cells that look slower than in these records, for `bench compare`
    #[arg(long, value_name = "RECORDS")]
    against: Option<PathBuf>,
    /// As for `bench compare`
    #[arg(long, value_name = "FILE", requires = "against")]
    accepted: Option<PathBuf>,
    /// As for `bench compare`; a cell is suspect from half of it
    #[arg(long, default_value = "5%", value_name = "PERCENT", value_parser = percent, requires = "against")]
    threshold: f64,
}

pub struct Suspicion {
    base: Vec<ResultTable>,
    terms: Terms,
}

impl Against {
    pub fn read(&self) -> Result<Suspicion, Refusal> {
        if let Some(path) = self.against.as_ref().filter(|path| !path.exists()) {
            return Err(Refusal(format!("--against {}: no such file or folder", path.display())));
        }
        let accepted = self.accepted.as_deref().map(Accepted::read).transpose()?;
        // The comparison that follows names any damaged record.
        let mut base = Store::read(self.against.as_slice()).result_tables;
        base.retain(|result_table| {
            accepted.as_ref().is_none_or(|accepted| accepted.admits(result_table))
        });
        let terms = Terms {
            threshold: self.threshold,
            engines: Vec::new(),
            anyway: false,
            owed: Owed::Nothing,
            base: if accepted.is_some() { Base::First } else { Base::Newest },
        };
        Ok(Suspicion { base, terms })
    }
}

impl Suspicion {
    pub fn suspects(&self, so_far: Summary) -> Cells {
        let base: Vec<&ResultTable> = self.base.iter().collect();
        Comparison::new(&base, &[&so_far.into()], &self.terms).suspects()
    }
}
