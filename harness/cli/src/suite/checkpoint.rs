//! Which of a suite's runs are done, so that it can go on after a kill. The file exists only until the
//! suite ends. One that cannot be read, or is another suite's, only means starting from the first line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use overtake_measure::Refusal;
use overtake_measure::record::{RESULTS, Record};
use overtake_report::files;
use serde::{Deserialize, Serialize};

const FILE: &str = ".unfinished-suite.json";
const FORMAT: &str = "overtake-suite-checkpoint";
const VERSION: u32 = 1;

pub struct Checkpoint {
    results: PathBuf,
    contents: Contents,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    format: String,
    version: u32,
    /// The binary's commit and then each run's command, which must be the same to go on.
    plan: Vec<String>,
    /// Each finished run's record, under results/, by its place in the plan.
    done: BTreeMap<usize, PathBuf>,
}

impl Checkpoint {
    pub fn open(dir: &Path, runs: Vec<String>, restart: bool) -> Self {
        let results = dir.join(RESULTS);
        let plan = [vec![crate::COMMIT.to_owned()], runs].concat();
        let stored = std::fs::read(results.join(FILE)).ok();
        let stored = stored.and_then(|bytes| serde_json::from_slice::<Contents>(&bytes).ok());
        let is_this_suite = |contents: &Contents| {
            contents.format == FORMAT && contents.version == VERSION && contents.plan == plan
        };
        let done = stored
            .filter(|contents| !restart && is_this_suite(contents))
            .map(|contents| contents.done);
        let contents = Contents {
            format: FORMAT.to_owned(),
            version: VERSION,
            plan,
            done: done.unwrap_or_default(),
        };
        Self { results, contents }
    }

    /// A run's record, if it was finished and is still there.
    pub fn record(&self, run: usize) -> Option<Record> {
        Record::read(&self.results.join(self.contents.done.get(&run)?))
            .ok()
            .filter(Record::is_complete)
    }

    pub fn note(&mut self, run: usize, record: &Path) -> Result<(), Refusal> {
        self.contents
            .done
            .insert(run, record.strip_prefix(&self.results).unwrap_or(record).to_owned());
        let text =
            serde_json::to_vec(&self.contents).map_err(|error| Refusal(error.to_string()))?;
        files::replace(&self.results.join(FILE), &text)
    }

    pub fn finish(self) {
        // There is none if no run made a record.
        let _ = std::fs::remove_file(self.results.join(FILE));
    }
}
