//! An import as results/ stores it. `docs/records.md` specifies the format.
//!
//! Stored imports must open in every later release. Within a version, only add optional fields, and
//! leave them out when empty: an import is named by a hash of this text.

use overtake_measure::record::parse_lines;
use serde::{Deserialize, Serialize};

use super::rivals::with_fastest;
use crate::ResultTable;
use crate::result_table::{Line, Origin, Provenance};

pub(crate) const FORMAT: &str = "overtake-import";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
    imported: String,
    /// How many follow, since a file that is cut short has no other sign of it.
    lines: usize,
    #[serde(flatten)]
    origin: Origin,
}

pub(crate) fn parse(bytes: &[u8]) -> Result<ResultTable, String> {
    let (header, lines): (Header, Vec<Line>) = parse_lines(bytes, FORMAT, VERSION)?;
    if lines.len() != header.lines {
        let found = lines.len();
        let expected = header.lines;
        return Err(format!("it is damaged: it has {found} of its {expected} rows"));
    }
    let file = header.origin.run.clone();
    let provenance = Provenance::Imported(header.imported);
    Ok(ResultTable { file, origin: header.origin, lines: with_fastest(lines), provenance })
}

pub(super) fn write(origin: &Origin, lines: &[Line], imported: &str) -> Result<String, String> {
    let header = Header {
        format: FORMAT.to_owned(),
        version: VERSION,
        imported: imported.to_owned(),
        lines: lines.len(),
        origin: origin.clone(),
    };
    let lines = lines.iter().map(serde_json::to_string);
    let all = std::iter::once(serde_json::to_string(&header)).chain(lines);
    all.map(|line| line.map(|line| line + "\n").map_err(|error| error.to_string())).collect()
}
