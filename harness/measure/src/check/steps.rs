//! Following a program with state through several calls. Only later outputs show whether an update,
//! such as a backward pass, was right.

use overtake_baselines::{Reference, Tensor};

use super::compare::{Basis, place};
use super::scan::{Scan, scan};
use super::{Checked, Checker, Slot, scale, tolerance};
use crate::{Gap, GapKind};

impl Checker<'_> {
    /// Checks the calls that follow a reset, against the reference with its own state. Each call
    /// inherits the rounding of those before, so the nth is allowed n times the tolerance.
    pub fn judge_steps(&self, calls: &[Slot<'_>]) -> Result<Checked, Gap> {
        let (precision, mut checked) = (self.program.precision(), Checked::default());
        let bases: Vec<_> = self.outputs.iter().map(|port| Basis::of(self.program, port)).collect();
        let wanted: Vec<_> = bases.iter().map(|basis| basis.value).collect();
        let mut reference = Reference::new(self.program, &self.residents);
        for (step, (inputs, outputs)) in (1..).zip(calls) {
            if let Some(Scan::Poison { output, element }) = scan(&self.outputs, outputs) {
                return Err(self.unwritten(output, element));
            }
            for (output, answer) in reference.advance(inputs, &wanted).iter().enumerate() {
                let miss = bases[output].misses(answer, outputs[output], usize::MAX)[0];
                let error = match answer {
                    Tensor::Floats(floats) => {
                        miss.distance / scale(precision, floats.iter().copied())
                    }
                    Tensor::Ints(_) => miss.distance,
                };
                if error > f64::from(step) * tolerance(precision) {
                    let place = place(&self.outputs[output], miss.element);
                    return Err(GapKind::WrongAnswer.because(format!(
                        "at step {step}, {place} is {}, and should be {}",
                        miss.got, miss.expected
                    )));
                }
                checked.worst_error = checked.worst_error.max(error as f32);
            }
            checked.calls += 1;
        }
        Ok(checked)
    }
}
