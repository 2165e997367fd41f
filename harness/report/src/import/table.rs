//! A CSV file as a spreadsheet saves it, made into cells that can be asked for by column.

use std::collections::BTreeMap;

use overtake_measure::Nanos;

use super::numbers::{Decimal, Readings};
use crate::export::{COLUMNS, Column, unguarded};
use crate::words::printable;

/// The headings must be among this many first rows.
const PREAMBLE: usize = 50;

/// The endings that a column of times may have, in nanoseconds.
const UNITS: [(&str, f64); 5] = [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9)];

/// What stands for an empty cell in a column of numbers.
const NOTHING: [&str; 9] = ["", "-", "–", "—", "na", "n/a", "#n/a", "null", "none"];

/// Up to here, every whole number is exact in a float.
const LARGEST: f64 = (1u64 << 53) as f64;

pub(super) struct Table {
    /// By the name of the export's column.
    columns: BTreeMap<&'static str, Place>,
    rows: Vec<(u64, csv::StringRecord)>,
    decimal: Option<Decimal>,
    /// Headings that name no column of an export.
    pub ignored: Vec<String>,
}

struct Place {
    index: usize,
    heading: String,
    /// Nanoseconds in the column's unit, for a time.
    scale: Option<f64>,
    kind: &'static Column,
}

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    table: &'a Table,
    pub number: u64,
    cells: &'a csv::StringRecord,
}

impl Table {
    pub fn parse(bytes: &[u8], decimal: Option<Decimal>) -> Result<Self, String> {
        let (text, _, garbled) = encoding_rs::UTF_8.decode(bytes);
        if garbled {
            return Err("it is not text in UTF-8 or UTF-16; save it as \"CSV UTF-8\"".to_owned());
        }
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let found = b",;\t|".iter().find_map(|&delimiter| {
            let mut rows = records(&text, delimiter);
            let (_, headings) = rows.by_ref().take(PREAMBLE).find(|(_, row)| is_headings(row))?;
            Some((delimiter, headings, rows))
        });
        let (delimiter, headings, rows) = found.ok_or(
            "no row has the headings engine and median_ms (or median_ns); a file needs those, \
             with machine, workload and batch",
        )?;
        let mut table = Self::under(&headings)?;
        let filled = |row: &csv::StringRecord| row.iter().filter(|cell| !cell.is_empty()).count();
        for (number, row) in rows {
            let remark = filled(&row) == 1 && row[0].starts_with('#');
            if row.iter().any(|cell| {
                cell.lines().skip(1).any(|l| l.matches(char::from(delimiter)).count() > 2)
            }) {
                return Err(format!(
                    "line {number} opens a quote that takes in the rows after it; close it"
                ));
            } else if row.iter().skip(headings.len()).any(|cell| !cell.is_empty()) {
                return Err(format!(
                    "line {number} has more cells than there are headings; put quotes around a \
                     cell that holds a {:?}",
                    char::from(delimiter)
                ));
            } else if filled(&row) > 0 && !remark && row != headings {
                table.rows.push((number, row.iter().map(tidy).collect()));
            }
        }
        table.decimal = decimal.or_else(|| table.decimal_mark(delimiter));
        Ok(table)
    }

    fn under(headings: &csv::StringRecord) -> Result<Self, String> {
        let mut columns = BTreeMap::new();
        let mut ignored = Vec::new();
        for (index, heading) in headings.iter().enumerate().filter(|(_, h)| !h.is_empty()) {
            let Some((name, kind, scale)) = column(heading) else {
                ignored.push(heading.to_owned());
                continue;
            };
            let place = Place { index, heading: heading.to_owned(), scale, kind };
            if let Some(Place { heading: earlier, .. }) = columns.insert(name, place) {
                return Err(format!("the columns {earlier} and {heading} say the same; keep one"));
            }
        }
        Ok(Self { columns, rows: Vec::new(), decimal: None, ignored })
    }

    /// The mark on which all the numbers that have only one reading agree. Where commas part the
    /// cells and are in no number, it is the point.
    fn decimal_mark(&self, delimiter: u8) -> Option<Decimal> {
        let numeric = || self.columns.values().filter(|p| !matches!(p.kind, Column::Text(_)));
        let cells = || self.rows().flat_map(|row| numeric().map(move |p| (p, row.cell(p))));
        let mut marks = cells().filter_map(|(place, text)| place.readings(text).evidence());
        match marks.next() {
            Some(first) => marks.all(|mark| mark == first).then_some(first),
            None => {
                let plain = delimiter == b',' && cells().all(|(_, text)| !text.contains(','));
                plain.then_some(Decimal::Point)
            }
        }
    }

    pub fn has(&self, column: &str) -> bool {
        self.columns.contains_key(column)
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().map(|(number, cells)| Row { table: self, number: *number, cells })
    }
}

impl Place {
    fn readings(&self, text: &str) -> Readings {
        Readings::of(text, matches!(self.kind, Column::Whole(_)) && self.scale.is_none())
    }
}

impl<'a> Row<'a> {
    fn cell(self, place: &Place) -> &'a str {
        unguarded(self.cells.get(place.index).unwrap_or(""))
    }

    /// Empty if the file has no such column.
    pub fn text(self, column: &str) -> &'a str {
        self.table.columns.get(column).map_or("", |place| self.cell(place))
    }

    pub fn complaint(self, column: &str, problem: &str) -> String {
        let heading = self.table.columns.get(column).map_or(column, |place| &place.heading);
        format!("line {}: {heading} {:?} {problem}", self.number, self.text(column))
    }

    pub fn number(self, column: &str) -> Result<Option<f64>, String> {
        let text = self.text(column);
        let given = |_: &&Place| !NOTHING.contains(&text.to_lowercase().as_str());
        let Some(place) = self.table.columns.get(column).filter(given) else { return Ok(None) };
        let Readings { point, comma } = place.readings(text);
        let number = match (point, comma, self.table.decimal) {
            (Some(a), Some(b), None) if a != b => {
                let problem =
                    format!("could be {a} or {b}; give --decimal point or --decimal comma");
                return Err(self.complaint(column, &problem));
            }
            (_, Some(number), Some(Decimal::Comma)) | (Some(number), ..) | (_, Some(number), _) => {
                number
            }
            _ if matches!(place.kind, Column::Whole(_)) && place.scale.is_none() => {
                return Err(self.complaint(column, "is not a whole number"));
            }
            _ => return Err(self.complaint(column, "is not a positive number with no unit")),
        };
        match number * place.scale.unwrap_or(1.0) {
            scaled @ ..=LARGEST => Ok(Some(scaled)),
            _ => Err(self.complaint(column, "is too large")),
        }
    }

    pub fn count(self, column: &str) -> Result<Option<u64>, String> {
        Ok(self.number(column)?.map(|number| number as u64))
    }

    pub fn time(self, column: &str) -> Result<Option<Nanos>, String> {
        Ok(self.number(column)?.map(Nanos::rounded))
    }
}

/// Each with its line's number, and its cells trimmed.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (u64, csv::StringRecord)> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    // Text that is already decoded, in rows of any length, cannot fail to parse.
    builder.from_reader(text.as_bytes()).into_records().flatten().map(|row| {
        // The reader counts from the end of the row before, and passes over empty lines.
        let (line, byte) = row.position().map_or((0, 0), |at| (at.line(), at.byte() as usize));
        let empty = text.as_bytes()[byte..].iter().take_while(|&&b| b == b'\n').count();
        (line + empty as u64, row)
    })
}

/// Any stretch of blanks, of whatever kind, becomes one space.
fn tidy(cell: &str) -> String {
    printable(cell).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn is_headings(row: &csv::StringRecord) -> bool {
    let has = |wanted| row.iter().any(|cell| column(cell).is_some_and(|(name, ..)| name == wanted));
    has("engine") && has("median_ns")
}

/// The export's column that a heading such as `Median (ms)` names, and for a time its unit.
fn column(heading: &str) -> Option<(&'static str, &'static Column, Option<f64>)> {
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let heading = letters(heading).replace('μ', "µ");
    COLUMNS.iter().find_map(|(name, kind)| match name.strip_suffix("_ns") {
        None => (heading == letters(name)).then_some((*name, kind, None)),
        Some(stem) => {
            let ending = heading.strip_prefix(stem)?;
            let (_, scale) = UNITS.iter().find(|(unit, _)| *unit == ending)?;
            Some((*name, kind, Some(*scale)))
        }
    })
}
