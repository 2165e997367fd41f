//! Checking a call's outputs against the reference. A wrong answer gets no time.

mod answers;
mod block;
mod compare;
mod cross;
mod rounding;
mod scan;
mod steps;
#[cfg(test)]
mod tests;
mod tolerance;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::time::Duration;

pub(crate) use answers::Answers;
pub(crate) use block::check_block;
use compare::{Basis, Miss, place};
pub(crate) use cross::CrossCheck;
use overtake_array::{Cost, Port, Program, SplitMix64, Value};
use overtake_baselines::{Reference, Tensor, working_bytes};
use overtake_plan::RowWise;
use rounding::{Ruling, Stray};
pub use scan::{Scan, scan};
use serde::{Deserialize, Serialize};
use tolerance::scale;
pub use tolerance::tolerance;

use crate::{Gap, GapKind};

/// A call's inputs and outputs.
pub type Slot<'a> = (Vec<&'a [u8]>, Vec<&'a [u8]>);

/// The calls of a program with state that are followed from its first contents, to see its updates.
pub const STEPS: usize = 3;

/// The reference's work for one block: some tens of milliseconds.
const BLOCK_OPERATIONS: u64 = 40_000_000;

/// Picking and comparing a row takes as long as this much work, however little it has.
const ROW_OPERATIONS: u64 = 2048;

/// However costly a row is, a sample has the first, the last and one more.
const FEWEST_ROWS: usize = 3;

/// The reference takes as many rows at a time as fit in this much memory, and at least one.
const PIECE_BYTES: u64 = 96 << 20;

/// What the reference saw of some calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub calls: u32,
    /// Those of `calls` that were checked on sampled rows, and not whole.
    pub sampled: u32,
    /// Those of `calls` that passed only under the rounding rule.
    pub widened: u32,
    /// The largest float error, as a share of its output's scale.
    pub worst_error: f32,
}

impl std::ops::AddAssign for Checked {
    fn add_assign(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.sampled = self.sampled.saturating_add(other.sampled);
        self.widened = self.widened.saturating_add(other.widened);
        self.worst_error = self.worst_error.max(other.worst_error);
    }
}

pub struct Checker<'a> {
    program: &'a Program,
    residents: Vec<&'a [u8]>,
    outputs: Vec<Port>,
    row_wise: Option<RowWise>,
    known: Option<&'a Answers>,
}

impl<'a> Checker<'a> {
    pub fn new(program: &'a Program, residents: Vec<&'a [u8]>) -> Self {
        let row_wise = RowWise::analyse(program);
        Self { program, residents, outputs: program.outputs(), row_wise, known: None }
    }

    /// The same checker, which keeps the reference's answers in `known` and looks there first.
    pub(crate) fn remembering(self, known: &'a Answers) -> Self {
        Self { known: Some(known), ..self }
    }

    /// Checks one call: whole, or at these rows of a row-wise program.
    pub fn judge(
        &self,
        inputs: &[&[u8]],
        outputs: &[&[u8]],
        rows: Option<&[usize]>,
    ) -> Result<Checked, Gap> {
        if let Some(Scan::Poison { output, element }) = scan(&self.outputs, outputs) {
            return Err(self.unwritten(output, element));
        }
        // A program that is not row-wise counts as one row.
        let batch = self.row_wise.as_ref().map_or(1, RowWise::batch);
        let sample = rows.filter(|_| self.row_wise.is_some());
        let rows = sample.map_or_else(|| (0..batch).collect(), <[usize]>::to_vec);
        let pick = |arrays: &[&[u8]], rows: &[usize]| -> Vec<Vec<u8>> {
            let picked = arrays.iter().map(|array| {
                let bytes = array.len() / batch;
                rows.iter().map(|row| &array[row * bytes..][..bytes]).collect::<Vec<_>>().concat()
            });
            picked.collect()
        };
        let lengths: Vec<usize> =
            self.outputs.iter().map(|port| port.shape.iter().product::<usize>() / batch).collect();
        let bases: Vec<Basis> =
            self.outputs.iter().map(|port| Basis::of(self.program, port)).collect();
        let wanted: Vec<Value> = bases.iter().map(|basis| basis.value).collect();

        let precision = self.program.precision();
        let mut found: Vec<(f64, Vec<Miss>)> =
            vec![(scale(precision, [].into_iter()), Vec::new()); bases.len()];
        for rows in rows.chunks(self.row_wise.as_ref().map_or(1, piece_rows)) {
            let picked = pick(inputs, rows);
            let evaluate =
                || self.reference(rows.len()).evaluate(&slices(&picked), &wanted, &|x| x);
            let answers = self.known.map_or_else(evaluate, |known| known.to(&picked, evaluate));
            for (output, (answer, given)) in answers.iter().zip(pick(outputs, rows)).enumerate() {
                let (largest, misses) = &mut found[output];
                misses.extend(bases[output].misses(answer, &given, lengths[output]));
                if let Tensor::Floats(answer) = answer {
                    *largest = largest.max(scale(precision, answer.iter().copied()));
                }
            }
        }

        let mut checked =
            Checked { calls: 1, sampled: sample.is_some().into(), ..Checked::default() };
        let one_row = LazyCell::new(|| self.reference(1));
        for (output, (scale, misses)) in found.into_iter().enumerate() {
            let worst = misses.iter().fold(0.0, |worst, miss| miss.distance.max(worst));
            checked.worst_error = checked.worst_error.max((worst / scale) as f32);
            let misses = rows.iter().copied().zip(misses);
            let mut misses: Vec<(usize, Miss)> =
                misses.filter(|(_, miss)| miss.distance > tolerance(precision) * scale).collect();
            misses.sort_by(|a, b| b.1.distance.total_cmp(&a.1.distance));
            for (row, miss) in misses {
                let (inputs, bytes) = (pick(inputs, &[row]), &pick(outputs, &[row])[output]);
                let stray = Stray { basis: bases[output], bytes, off: miss.distance, scale };
                let cause = match rounding::rule(&one_row, &slices(&inputs), &stray)? {
                    Ruling::Excused => {
                        checked.widened = 1;
                        continue;
                    }
                    Ruling::Lost => format!("; {precision} itself loses this output to rounding"),
                    Ruling::Wrong => String::new(),
                };
                let place = place(&self.outputs[output], row * lengths[output] + miss.element);
                let reason =
                    format!("{place} is {}, and should be {}{cause}", miss.got, miss.expected);
                return Err(GapKind::WrongAnswer.because(reason));
            }
        }
        Ok(checked)
    }

    /// The memory that checking a call of `program` takes, beside its residents.
    pub(crate) fn working_bytes(program: &Program) -> u64 {
        match RowWise::analyse(program) {
            Some(rows) => working_bytes(&rows.with_rows(piece_rows(&rows))),
            None => working_bytes(program),
        }
    }

    /// Roughly what checking a block takes.
    pub(crate) fn sample_time(program: &Program) -> Duration {
        const OPERATIONS_RATE: f64 = 2e10;
        const BYTES_RATE: f64 = 2e9;
        let rows = RowWise::analyse(program);
        let cost = rows.map(|rows| rows.with_rows(Self::sample_rows(program, &rows)).cost());
        let Cost { operations, resident_bytes, .. } = cost.unwrap_or_else(|| program.cost());
        Duration::from_secs_f64(
            operations as f64 / OPERATIONS_RATE + resident_bytes as f64 / BYTES_RATE,
        )
    }

    fn reference(&self, rows: usize) -> Reference<'a> {
        match &self.row_wise {
            Some(row_wise) => Reference::new(&row_wise.with_rows(rows), &self.residents),
            None => Reference::new(self.program, &self.residents),
        }
    }

    /// How many rows the reference can afford for a block.
    fn sample_rows(program: &Program, row_wise: &RowWise) -> usize {
        let per_row =
            program.cost().operations.div_ceil(row_wise.batch() as u64).max(ROW_OPERATIONS);
        ((BLOCK_OPERATIONS / per_row) as usize).max(FEWEST_ROWS).min(row_wise.batch())
    }

    /// The rows to check, or `None` for all: the first, the last, any that holds a number that is
    /// not finite, and seeded others.
    pub(crate) fn sample(&self, outputs: &[&[u8]], random: &mut SplitMix64) -> Option<Vec<usize>> {
        let row_wise = self.row_wise.as_ref()?;
        let (batch, count) = (row_wise.batch(), Self::sample_rows(self.program, row_wise));
        if count == batch {
            return None;
        }
        let mut rows = BTreeSet::from([0, batch - 1]);
        if let Some(Scan::NotFinite { output, element }) = scan(&self.outputs, outputs) {
            rows.insert(element / (self.outputs[output].shape.iter().product::<usize>() / batch));
        }
        while rows.len() < count {
            rows.insert(random.below(batch));
        }
        Some(rows.into_iter().collect())
    }

    fn unwritten(&self, output: usize, element: usize) -> Gap {
        let place = place(&self.outputs[output], element);
        GapKind::WrongAnswer.because(format!("{place} was never written"))
    }
}

fn piece_rows(row_wise: &RowWise) -> usize {
    let per_row = working_bytes(&row_wise.with_rows(1)).max(1);
    ((PIECE_BYTES / per_row) as usize).clamp(1, row_wise.batch())
}

fn slices(arrays: &[Vec<u8>]) -> Vec<&[u8]> {
    arrays.iter().map(Vec::as_slice).collect()
}
