//! Checks a user's inputs against a model.

use overtake_array::{Array, Point, Port, text};

use super::Tried;
use super::file::File;
use super::inputs::{Input, Signature};
use super::lookups::{Lookups, extremes};
use super::lower::{Lowered, label};

/// The rows of a file, by the program's fresh inputs.
pub struct Given<'a> {
    signature: &'a Signature,
    arrays: Vec<(&'a Input, &'a Array)>,
}

impl<'a> Given<'a> {
    pub fn new(signature: &'a Signature, lowered: &Lowered, arrays: &'a [Array]) -> Self {
        let inputs = lowered.fresh.iter().map(|&at| &signature.inputs[at]);
        Self { signature, arrays: inputs.zip(arrays).collect() }
    }

    pub fn rows(&self) -> usize {
        let mut each = self.arrays.iter();
        each.find_map(|(input, array)| {
            array.shape().get(self.signature.batch_axis(input)?).copied()
        })
        .unwrap_or(1)
    }

    /// Refuses integers that do not fit their input's type, and ids that leave their table. `lowered` is
    /// the model at `point`, whose batch says how many rows are tried at a time.
    pub fn require_valid(&self, file: &File, lowered: &Lowered, point: &Point) -> Tried<()> {
        let mut ranges = Vec::new();
        for (Input { name, element, .. }, array) in &self.arrays {
            let range = if element.is_real() { 0..=0 } else { extremes(array) };
            let stray =
                [*range.start(), *range.end()].into_iter().find(|n| !element.range().contains(n));
            require!(
                stray.is_none(),
                "{name} holds {}, which does not fit {element}",
                stray.unwrap_or(0)
            );
            ranges.push(range);
        }
        let rows = self.rows();
        let batch = point.batch() as usize;
        let Some(last) = rows.checked_sub(batch) else { return Ok(()) };
        let first_row = |nth: usize| last.min(nth * batch);
        let graph = &lowered.graph;
        let lookups = Lookups::new(graph);
        for lookup in lookups.in_doubt(&ranges) {
            let part = |nth, port: &Port| self.part(port, first_row(nth));
            if let Some((nth, at, id)) = lookups.first_stray(lookup, rows.div_ceil(batch), part)? {
                let node = lookup.origin.map(|node| label(&file.nodes[node]));
                let by_row = graph.shape(lookup.ids).first() == Some(&batch);
                let row = first_row(nth) + at * batch / graph.count(lookup.ids);
                let place = if by_row { format!(" in row {row}") } else { String::new() };
                return Err(format!(
                    "{}: {} is {id}{place}, and its table has {}",
                    node.unwrap_or_default(),
                    graph.title(lookup.ids),
                    text::counted(lookup.rows as u64, "row")
                ));
            }
        }
        Ok(())
    }

    /// An input's rows from the `first` on, in its port's type.
    fn part(&self, port: &Port, first: usize) -> Option<Array> {
        let (input, all) = self.arrays.iter().find(|(input, _)| input.name == port.name)?;
        let mut rows = Array::zeros(all.dtype(), &port.shape);
        match self.signature.batch_axis(input) {
            Some(axis) => rows.copy_along(all, axis, first),
            None => rows = Array::clone(all),
        }
        let mut converted = port.zeros();
        converted.convert_from(&rows).ok().map(|()| converted)
    }
}
