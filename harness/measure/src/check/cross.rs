//! Where the reference can afford only part of an answer, the engines check each other in full, and
//! the reference settles what they dispute.

use overtake_array::{DType, Port, Precision};

use super::compare::{distance, floats};
use super::{Checker, Slot, scale, slices, tolerance};
use crate::Gap;

/// The most disputed rows that the reference settles.
const DISPUTED_ROWS: usize = 16;

/// One engine's whole answers, kept for the others to match: to one batch that was only sampled, or
/// to the first few of a program with state.
pub(crate) struct CrossCheck {
    pub engine: String,
    /// By call.
    outputs: Vec<Vec<Vec<u8>>>,
}

impl CrossCheck {
    pub fn new(engine: &str, calls: &[Slot<'_>]) -> Self {
        let outputs = calls.iter().map(|(_, outputs)| outputs.iter().map(|o| o.to_vec()).collect());
        Self { engine: engine.to_owned(), outputs: outputs.collect() }
    }

    /// Compares another engine's answers to the same calls. Returns the findings on this engine and
    /// on the other.
    pub fn compare(&self, checker: &Checker<'_>, calls: &[Slot<'_>]) -> [Option<Gap>; 2] {
        let precision = checker.program.precision();
        let batch = checker.row_wise.as_ref().map_or(1, |rows| rows.batch());
        let mut differences = vec![0.0f64; batch];
        for (ours, (_, theirs)) in self.outputs.iter().zip(calls) {
            for ((port, ours), theirs) in checker.outputs.iter().zip(ours).zip(theirs) {
                note_differences((port, precision), [ours, theirs], &mut differences);
            }
        }
        let disputed = (0..batch).filter(|&row| differences[row] > tolerance(precision));
        let mut rows: Vec<usize> = disputed.collect();
        if rows.is_empty() {
            return [None, None];
        }
        rows.sort_by(|&a, &b| differences[b].total_cmp(&differences[a]));
        rows.truncate(DISPUTED_ROWS);
        let ours = calls.iter().zip(&self.outputs).map(|(call, own)| (call.0.clone(), slices(own)));
        [&ours.collect::<Vec<_>>()[..], calls].map(|calls| match calls {
            [(inputs, outputs)] => checker.judge(inputs, outputs, Some(&rows)).err(),
            _ => checker.judge_steps(calls).err(),
        })
    }
}

/// Raises each row's difference to that of these two outputs, as a share of their scale.
fn note_differences(
    (port, precision): (&Port, Precision),
    [ours, theirs]: [&[u8]; 2],
    differences: &mut [f64],
) {
    if ours == theirs {
        return;
    }
    let (length, numbers) = (ours.len() / differences.len(), |bytes| floats(port.dtype, bytes));
    let scale = scale(precision, numbers(ours));
    let rows = differences.iter_mut().zip(ours.chunks(length).zip(theirs.chunks(length)));
    for (difference, (a, b)) in rows.filter(|(_, (a, b))| a != b) {
        let errors = numbers(a).zip(numbers(b)).map(|(x, y)| distance(x, y) / scale);
        *difference = match port.dtype {
            // Positions may differ over a near tie, which must not crowd out a wrong float.
            DType::Int => difference.max(tolerance(precision).next_up()),
            _ => errors.fold(*difference, f64::max),
        };
    }
}
