//! The rows, and beside them what a row has no place for.

use overtake_measure::analysis::Summary;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::columns::COLUMNS;
use super::columns::Column::{Real, Text, Whole};
use crate::ResultTable;
use crate::result_table::{Line, Origin};
use crate::verdict::sentence;

const VERSION: u32 = 1;

#[derive(Serialize)]
struct Export<'a> {
    version: u32,
    /// Those that were measured here.
    runs: Vec<Value>,
    rows: Vec<Row<'a>>,
}

struct Row<'a>(&'a Origin, &'a Line);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(COLUMNS.len()))?;
        for (name, column) in &COLUMNS {
            match column {
                Text(get) => map.serialize_entry(name, &get(self.0, self.1)),
                Whole(get) => map.serialize_entry(name, &get(self.0, self.1)),
                Real(get) => map.serialize_entry(name, &get(self.0, self.1)),
            }?;
        }
        map.end()
    }
}

pub fn json(result_tables: &[&ResultTable]) -> Result<String, String> {
    let rows = result_tables.iter().flat_map(|s| s.lines.iter().map(|line| Row(&s.origin, line)));
    let runs = result_tables.iter().filter_map(|result_table| result_table.summary()).map(run);
    pretty(&Export { version: VERSION, runs: runs.collect(), rows: rows.collect() })
}

pub(crate) fn pretty(value: &impl Serialize) -> Result<String, String> {
    serde_json::to_string_pretty(value).map(|text| text + "\n").map_err(|error| error.to_string())
}

fn run(summary: &Summary) -> Value {
    let findings = |is_main: bool| {
        let chosen = summary
            .findings
            .iter()
            .filter(|finding| (finding.against == summary.main_rival()) == is_main);
        let each = chosen.map(|finding| {
            let mut value = json!(finding);
            value["sentence"] = sentence(summary, finding).into();
            value
        });
        each.collect::<Vec<_>>()
    };
    let scores = summary.quality.iter().map(|(e, scores)| json!({ "engine": e, "scores": scores }));
    let cold = summary.cold_setups.iter();
    let cold = cold.map(|(e, point, setup)| json!({ "engine": e, "point": point, "setup": setup }));
    json!({
        "header": summary.header,
        "complete": summary.complete,
        "engines": summary.engines,
        "quality": scores.collect::<Vec<_>>(),
        "cold_setups": cold.collect::<Vec<_>>(),
        "checked": summary.checked,
        "warnings": summary.warnings,
        "findings": findings(true),
        "library_findings": findings(false),
    })
}
