//! Plain text that reads well in 100 columns.

use comfy_table::{CellAlignment, Table, presets};

use crate::words::printable;

pub(super) const WIDTH: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// Columns under their headings, with no borders.
pub fn grid(columns: &[(&str, Align)], rows: &[Vec<String>]) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(columns.iter().map(|(name, _)| printable(name)));
    table.add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
    for (index, (column, (_, align))) in table.column_iter_mut().zip(columns).enumerate() {
        column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        column.set_cell_alignment(match align {
            Align::Left => CellAlignment::Left,
            Align::Right => CellAlignment::Right,
        });
    }
    table.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// Wrapped, with later lines indented.
pub fn paragraph(text: &str) -> String {
    wrapped("", "  ", text)
}

/// Wrapped, to the right of its label.
pub fn labelled(label: &str, text: &str) -> String {
    wrapped(label, &" ".repeat(label.len()), text)
}

fn wrapped(first: &str, later: &str, text: &str) -> String {
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(first)
        .subsequent_indent(later)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&printable(text), options) + "\n"
}
