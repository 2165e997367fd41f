//! Checking calls' outputs against the reference, element by element. A wrong answer gets no time,
//! and nor does one that the format cannot tell from a wrong one.

mod answers;
mod block;
mod expected;
mod invalid;
mod pieces;
mod scan;
mod stepwise;
mod tally;
#[cfg(test)]
mod tests;
mod time;
mod tolerance;
mod trials;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use answers::Answers;
pub(crate) use block::check_block;
use expected::{Basis, Expected, Miss};
use overtake_array::{Port, Precision, Program, Value};
use overtake_baselines::{Bounded, Reference, Rounding, Tensor, Trial};
use pieces::{Cutting, Row};
use rayon::prelude::*;
pub use scan::{Scan, scan};
use serde::{Deserialize, Serialize};
pub(crate) use stepwise::Stepwise;
use tally::Tally;
pub(crate) use time::{affordable_calls, check_time};
pub use tolerance::tolerance;

use crate::{MissingCell, MissingKind};

/// A call's inputs and outputs.
pub type Slot<'a> = (Vec<&'a [u8]>, Vec<&'a [u8]>);

/// The calls of a program with state that an untimed check follows, to see its updates.
pub const STEPS: usize = 3;

/// What the reference saw of some calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub calls: u32,
    /// Those of `calls` that were checked on some rows only. Only older records have any.
    pub sampled: u32,
    /// Those of `calls` that passed only by trials of rounding.
    pub widened: u32,
    /// Those of `calls` that were checked step by step.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub stepwise: u32,
    /// The largest float error, as a share of its output's largest magnitude.
    pub worst_error: f32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl std::ops::AddAssign for Checked {
    fn add_assign(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.sampled = self.sampled.saturating_add(other.sampled);
        self.widened = self.widened.saturating_add(other.widened);
        self.stepwise = self.stepwise.saturating_add(other.stepwise);
        self.worst_error = self.worst_error.max(other.worst_error);
    }
}

pub struct Checker<'a> {
    program: &'a Program,
    coarsest: Precision,
    residents: Vec<&'a [u8]>,
    outputs: Vec<Port>,
    bases: Vec<Basis>,
    cutting: Cutting,
    known: Option<&'a Answers>,
    /// Whether each step of the program reads the engine's own result of the step before.
    is_restarted: bool,
}

/// Sees the result of each of the reference's operations.
type Watch<'w> = &'w mut dyn FnMut(Value, &Tensor<Bounded>);

impl<'a> Checker<'a> {
    pub fn new(program: &'a Program, residents: Vec<&'a [u8]>) -> Self {
        let outputs = program.outputs();
        let bases = outputs.iter().map(|port| Basis::of(program, port)).collect();
        let coarsest = program.coarsest();
        let cutting = Cutting::of(program);
        Self {
            program,
            coarsest,
            residents,
            outputs,
            bases,
            cutting,
            known: None,
            is_restarted: false,
        }
    }

    /// The same checker, which keeps the reference's answers in `known` and looks there first.
    pub(crate) fn remembering(self, known: &'a Answers) -> Self {
        Self { known: Some(known), ..self }
    }

    /// Checks every element of these calls. With state, they are those that follow a reset.
    pub fn judge(&self, calls: &[Slot<'_>]) -> Result<Checked, MissingCell> {
        calls.iter().try_for_each(|(_, outputs)| self.require_written(outputs).map(drop))?;
        let pieces = self.cutting.pieces(calls.len());
        let screen = |piece: &Range<usize>| self.screen(calls, &self.cutting.rows(piece.clone()));
        let mut tally = Tally::new(self.outputs.len());
        for wave in pieces.chunks(self.cutting.pieces_at_once()) {
            let tallies: Vec<_> = wave.par_iter().map(screen).collect();
            for of_piece in tallies {
                tally.absorb(of_piece?);
            }
        }
        self.settle_doubts(calls, &mut tally)?;
        tally.conclude(self, calls)
    }

    /// The memory that checking calls of `program` takes, beside its residents.
    pub(crate) fn working_bytes(program: &Program) -> u64 {
        Cutting::of(program).working_bytes()
    }

    /// Passes the elements of a piece that are within both their bounds and the tolerance, and
    /// notes the rows that have others.
    fn screen(&self, calls: &[Slot<'_>], rows: &[Row]) -> Result<Tally, MissingCell> {
        let steps = self.cutting.inputs(calls, rows);
        let evaluate = || self.expect(&steps, rows.len(), None, &mut |_, _| {});
        let expected = match self.known {
            Some(known) => known.to(&steps, evaluate),
            None => Arc::new(evaluate()),
        };
        if expected.iter().any(Expected::holds_nan) {
            return Err(self.refusal_of_nan(&steps, rows.len()));
        }
        let mut tally = Tally::new(self.outputs.len());
        for (output, expected) in expected.iter().enumerate() {
            let mut first = 0;
            for run in pieces::runs(rows) {
                let most = self.tolerance_at(run[0]) * expected.scale;
                let given = self.cutting.output(calls, run, output);
                let length = given.len() / self.outputs[output].dtype.bytes(run.len());
                expected.compare(first..first + run.len(), given, |miss| {
                    if !tally.screen(output, run[0], miss, most) {
                        tally.doubt(run[miss.element / length], &miss);
                    }
                });
                first += run.len();
            }
        }
        Ok(tally)
    }

    /// Each output, for the `rows` rows that `steps` holds the inputs of.
    fn expect(
        &self,
        steps: &[Vec<Vec<u8>>],
        rows: usize,
        trial: Option<Trial>,
        watch: Watch<'_>,
    ) -> Vec<Expected> {
        let rounding = Rounding::new(self.program.precision(), trial);
        let program = self.cutting.program(self.program, rows);
        let mut reference = Reference::with(rounding, &program, &self.residents);
        let wanted: Vec<Value> = self.bases.iter().map(|basis| basis.value).collect();
        let mut all: Vec<_> = self.bases.iter().map(|&b| Expected::new(b, self.coarsest)).collect();
        for (nth, step) in (1..).zip(steps) {
            let inputs: Vec<&[u8]> = step.iter().map(Vec::as_slice).collect();
            // No output shows the last step's update, which is most of a training step's work.
            let answers = match nth == steps.len() {
                true => reference.evaluate_watched(&inputs, &wanted, watch),
                false => reference.advance(&inputs, &wanted, watch),
            };
            for (expected, answer) in all.iter_mut().zip(answers) {
                expected.extend(&answer, &rounding);
            }
        }
        all
    }

    /// A step inherits the rounding of those before it, so the nth is allowed n times as much.
    fn tolerance_at(&self, row: Row) -> f64 {
        let steps = if self.cutting.has_state() { row.call + 1 } else { 1 };
        tolerance(self.coarsest) * steps as f64
    }

    /// Whether every number is finite.
    fn require_written(&self, outputs: &[&[u8]]) -> Result<bool, MissingCell> {
        match scan(&self.outputs, outputs) {
            Some(Scan::Poison { output, element }) => {
                let place = place(&self.outputs[output], element);
                Err(MissingKind::WrongAnswer.because(format!("{place} was never written")))
            }
            found => Ok(found.is_none()),
        }
    }

    /// Such as `y[3, 7] is 0e0, and should be 5e-1`.
    fn describe(&self, calls: &[Slot<'_>], output: usize, row: Row, miss: &Miss) -> String {
        let port = &self.outputs[output];
        let length = port.shape.iter().product::<usize>() / self.cutting.batch();
        let place = place(port, row.index * length + miss.element);
        let step = match self.cutting.has_state() && calls.len() > 1 {
            true => format!("at step {}, ", row.call + 1),
            false => String::new(),
        };
        format!("{step}{place} is {}, and should be {}", miss.got, miss.expected)
    }

    fn unverifiable(&self, why: String) -> MissingCell {
        let precision = self.coarsest;
        MissingKind::Unverifiable.because(format!("cannot be checked in {precision}: {why}"))
    }
}

/// Such as `next_frame[1030, 143]`.
fn place(port: &Port, mut element: usize) -> String {
    let mut index = vec![0; port.shape.len()];
    for (coordinate, extent) in index.iter_mut().zip(&port.shape).rev() {
        *coordinate = element % extent;
        element /= extent;
    }
    format!("{}{index:?}", port.name)
}
