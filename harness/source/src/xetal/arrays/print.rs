//! Arrays as X_eTaL prints them.

use super::{Array, Type};
use crate::xetal::fault::{Tried, require};
use crate::xetal::limits;

/// The shortest form that reads back, with a point and no exponent.
pub(in crate::xetal) fn real(x: impl std::fmt::Display) -> String {
    let text = x.to_string();
    if text.ends_with(|c: char| c.is_ascii_digit()) && !text.contains('.') {
        text + ".0"
    } else {
        text
    }
}

/// `float` writes a Float. Columns are aligned to the right, and each further axis adds an empty line.
pub(in crate::xetal) fn layout(array: &Array, float: impl Fn(f64) -> String) -> Tried<String> {
    limits::require_printable(array.count())?;
    require!(array.kind != Type::Box, "a nested array is not printed; d_isclose opens a box");
    let item = |cell: u64| match array.kind {
        Type::Float => float(f64::from_bits(cell)),
        Type::Char => char::from_u32(cell as u32).unwrap_or_default().to_string(),
        _ => (cell as i64).to_string(),
    };
    let items: Vec<String> = array.on_host()?.cells().map(item).collect();
    if items.is_empty() {
        return Ok(String::new());
    }
    let (&columns, outer) = array.shape.split_last().unwrap_or((&1, &[]));
    let width =
        |column: usize| items[column..].iter().step_by(columns).map(|i| i.chars().count()).max();
    let widths: Vec<usize> = (0..columns).filter_map(width).collect();
    let mut text = String::new();
    for (row, items) in items.chunks(columns).enumerate() {
        let ends = |axis: &usize| row > 0 && row.is_multiple_of(outer[axis + 1..].iter().product());
        text += &"\n".repeat((0..outer.len()).filter(ends).count());
        let cells = items.iter().zip(&widths).map(|(item, width)| format!("{item:>width$}"));
        text += &cells.collect::<Vec<_>>().join(if array.kind == Type::Char { "" } else { " " });
    }
    Ok(text)
}
