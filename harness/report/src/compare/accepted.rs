//! The accepted baseline: for each machine, the moment from which its runs count as a base.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use overtake_array::text::slug;
use overtake_measure::Refusal;
use overtake_measure::record::stamp;
use serde::{Deserialize, Serialize};

use super::matching::newest;
use crate::{ResultTable, files};

const FORMAT: &str = "overtake-accepted";
const VERSION: u32 = 1;

/// Runs that started longer than this before a machine's newest are not of the same night.
const NIGHT: SignedDuration = SignedDuration::from_hours(12);

#[derive(Serialize, Deserialize)]
pub struct Accepted {
    format: String,
    version: u32,
    since: BTreeMap<String, String>,
}

impl Default for Accepted {
    fn default() -> Self {
        Self { format: FORMAT.to_owned(), version: VERSION, since: BTreeMap::new() }
    }
}

impl Accepted {
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        let refuse = |problem: String| Refusal(format!("{}: {problem}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|error| refuse(error.to_string()))?;
        let accepted: Self =
            serde_json::from_str(&text).map_err(|error| refuse(error.to_string()))?;
        if accepted.format != FORMAT || accepted.version != VERSION {
            let Self { format, version, .. } = accepted;
            return Err(refuse(format!("it is {format} {version}, and not {FORMAT} {VERSION}")));
        }
        let normalised = accepted.since.iter().map(|(machine, moment)| {
            let parsed = moment.parse().map_err(|_| {
                refuse(format!("{moment:?} is not written as in 2026-10-21T02:00:00Z"))
            })?;
            Ok((slug(machine), stamp(parsed)))
        });
        Ok(Self { since: normalised.collect::<Result<_, Refusal>>()?, ..Self::default() })
    }

    pub fn write(&self, path: &Path) -> Result<(), Refusal> {
        let text =
            serde_json::to_string_pretty(self).map_err(|error| Refusal(error.to_string()))?;
        files::replace(path, (text + "\n").as_bytes())
    }

    /// Whether a run may be a base. A gate's run has too few rounds.
    pub fn admits(&self, result_table: &ResultTable) -> bool {
        let since = self.since.get(&slug(&result_table.origin.machine));
        let is_early = since.and_then(|since| since.parse().ok()) > started(result_table);
        !is_from_gate(result_table) && !is_early
    }

    /// Accepts each machine's last night, and returns its runs.
    pub fn accept<'a>(&mut self, result_tables: &[&'a ResultTable]) -> Vec<&'a ResultTable> {
        let whole: Vec<&ResultTable> =
            result_tables.iter().copied().filter(|s| !is_from_gate(s)).collect();
        let mut machines: BTreeMap<String, BTreeMap<_, &ResultTable>> = BTreeMap::new();
        for held in newest(&whole, &[], &|_| true) {
            let result_table = held.result_table;
            if let Some(started) =
                started(result_table).filter(|_| result_table.planned(&held.cell.point))
            {
                let runs = machines.entry(slug(&result_table.origin.machine)).or_default();
                runs.insert((started, &result_table.file), result_table);
            }
        }
        let mut accepted = Vec::new();
        for (machine, mut runs) in machines {
            let Some(&(last, _)) = runs.keys().next_back() else { continue };
            runs.retain(|(started, _), _| last.duration_since(*started) <= NIGHT);
            self.since.extend(runs.keys().next().map(|(first, _)| (machine, stamp(*first))));
            accepted.extend(runs.into_values());
        }
        accepted
    }
}

/// As exactly as the file has it.
fn started(result_table: &ResultTable) -> Option<Timestamp> {
    stamp(result_table.origin.started.parse().ok()?).parse().ok()
}

fn is_from_gate(result_table: &ResultTable) -> bool {
    result_table.summary().is_some_and(|summary| summary.header.pair.is_some())
}
