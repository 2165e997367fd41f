//! Runs as one data frame, and that frame as CSV and Parquet.

use polars::prelude::{Column, CsvWriter, DataFrame, ParquetWriter, PolarsResult, SerWriter};

use super::columns::Column::{Real, Text, Whole};
use super::columns::{COLUMNS, guarded};
use crate::ResultTable;

/// A row for each line. `text` has the last word on each text cell, and an empty one is null.
fn frame(result_tables: &[&ResultTable], text: fn(String) -> String) -> PolarsResult<DataFrame> {
    let all = result_tables.iter().flat_map(|s| s.lines.iter().map(|line| (&s.origin, line)));
    let kept: Vec<_> = all.collect();
    let rows = || kept.iter().copied();
    let columns = COLUMNS.iter().map(|(name, column)| {
        let name = (*name).into();
        match column {
            Text(get) => {
                let cells = rows().map(|(o, l)| get(o, l).filter(|t| !t.is_empty()).map(text));
                Column::new(name, cells.collect::<Vec<_>>())
            }
            // Signed, since some readers of Parquet have no unsigned types.
            Whole(get) => {
                let cells = rows().map(|(o, l)| i64::try_from(get(o, l)?).ok());
                Column::new(name, cells.collect::<Vec<_>>())
            }
            Real(get) => Column::new(name, rows().map(|(o, l)| get(o, l)).collect::<Vec<_>>()),
        }
    });
    DataFrame::new(kept.len(), columns.collect())
}

pub fn csv(result_tables: &[&ResultTable]) -> Result<String, String> {
    let mut bytes = Vec::new();
    let written =
        frame(result_tables, guarded).and_then(|mut f| CsvWriter::new(&mut bytes).finish(&mut f));
    written.map_err(|error| error.to_string())?;
    String::from_utf8(bytes).map_err(|error| error.to_string())
}

pub fn parquet(result_tables: &[&ResultTable]) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let frame = frame(result_tables, std::convert::identity);
    let written = frame.and_then(|mut frame| ParquetWriter::new(&mut bytes).finish(&mut frame));
    written.map(|_| bytes).map_err(|error| error.to_string())
}
