//! Inputs that no engine can be blamed for: those that lead to NaN, or beyond the format's range.

use std::collections::BTreeMap;

use overtake_array::Value;
use overtake_array::ir::Op;
use overtake_baselines::{Bounded, Rounding, Tensor};

use super::Checker;
use super::expected::Expected;
use crate::{MissingCell, MissingKind};

const REMEDY: &str = "give a valid range with --range for a model or --input for a source file, \
                      or other numbers with --inputs";

impl Checker<'_> {
    /// Names the operation that made the NaN which an output holds.
    pub(super) fn refusal_of_nan(&self, steps: &[Vec<Vec<u8>>], rows: usize) -> MissingCell {
        let mut makers: BTreeMap<usize, Value> = BTreeMap::new();
        self.expect(steps, rows, None, &mut |value, result| {
            if holds(result, |x| x.value.is_nan()) {
                let operands = self.program.node(value).op.operands();
                let inherited = operands.iter().find_map(|operand| makers.get(&operand.0).copied());
                makers.entry(value.0).or_insert(inherited.unwrap_or(value));
            }
        });
        let maker = self.bases.iter().find_map(|basis| makers.get(&basis.value.0));
        let maker = maker.map_or("an input".to_owned(), |&value| self.operation(value));
        MissingKind::Refused.because(format!(
            "these inputs lead to NaN in {maker}, which no check can confirm; {REMEDY}"
        ))
    }

    /// The reference's outputs, and a refusal if any number on the way is beyond the format.
    pub(super) fn expect_watching_range(
        &self,
        steps: &[Vec<Vec<u8>>],
        rows: usize,
    ) -> (Vec<Expected>, Option<MissingCell>) {
        let precision = self.program.precision();
        let rounding = Rounding::new(precision, None);
        let mut first = None;
        let expected = self.expect(steps, rows, None, &mut |value, result| {
            let is_computed = !matches!(self.program.node(value).op, Op::Constant { .. });
            if first.is_none() && is_computed && holds(result, |x| rounding.overflows(x)) {
                first = Some(value);
            }
        });
        let refusal = first.map(|value| {
            let operation = self.operation(value);
            MissingKind::Refused.because(format!(
                "in {operation}, these inputs lead to a number that {precision} cannot hold; \
                 scale them down"
            ))
        });
        (expected, refusal)
    }

    fn operation(&self, value: Value) -> String {
        match &self.program.node(value).op {
            Op::Unary { function, .. } => format!("{function:?}"),
            Op::Binary { function, .. } => format!("{function:?}"),
            Op::Reduce { function, .. } => format!("{function:?}"),
            Op::Matmul { .. } => "a matrix product".to_owned(),
            _ => "an input".to_owned(),
        }
    }
}

fn holds(tensor: &Tensor<Bounded>, is_such: impl Fn(Bounded) -> bool) -> bool {
    matches!(tensor, Tensor::Floats(floats) if floats.iter().any(|&x| is_such(x)))
}
