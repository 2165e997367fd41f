//! Einstein's summation, as products of two operands at a time.

use overtake_array::ir::Reduction;

use super::arithmetic::wrapped;
use super::call::Lowering::One;
use super::call::{Call, Operator};
use super::making::positions;
use super::products::matmul;
use super::shapes::squeezed;
use crate::onnx::Tried;
use crate::onnx::proto::Attribute;
use crate::onnx::tensor::{Tensor, zip};

pub const OPERATORS: &[Operator] = &[("Einsum equation", One(einsum))];

/// A letter; or for an axis within an ellipsis, a number below any letter's that is largest for the last.
type Label = u8;

const LAST_UNNAMED: Label = 32;

#[derive(Clone)]
struct Labelled<'g> {
    tensor: Tensor<'g>,
    labels: Vec<Label>,
}

/// An ellipsis stands for so many axes.
fn labels(term: &str, unnamed: usize) -> Tried<Vec<Label>> {
    let (before, after) = term.split_once("...").map_or((term, None), |(a, b)| (a, Some(b)));
    let is_plain =
        before.bytes().chain(after.unwrap_or_default().bytes()).all(|b| b.is_ascii_alphabetic());
    require!(is_plain, "{term:?} is no term of an equation");
    let within =
        (0..after.map_or(0, |_| unnamed as u8)).rev().map(|from_end| LAST_UNNAMED - from_end);
    Ok(before.bytes().chain(within).chain(after.unwrap_or_default().bytes()).collect())
}

impl<'g> Labelled<'g> {
    fn extent(&self, label: Label) -> usize {
        self.labels.iter().position(|&own| own == label).map_or(1, |axis| self.tensor.shape[axis])
    }

    /// With each label once, and only those that are `needed`. The others are summed over.
    fn keeping(mut self, needed: impl Fn(Label) -> bool) -> Tried<Self> {
        let rank = self.labels.len();
        let mut summed = Vec::new();
        for (axis, &label) in self.labels.iter().enumerate() {
            let earlier = self.labels[..axis].iter().position(|&other| other == label);
            if let Some(first) = earlier {
                let [a, b] = [first, axis]
                    .map(|at| positions(self.tensor.graph, self.tensor.shape[at], rank - at));
                self.tensor = zip([&self.tensor, &a?, &b?], self.tensor.element, |[x, a, b]| {
                    a.equal(b).choose(x, 0.0)
                })?;
            }
            summed.extend((earlier.is_some() || !needed(label)).then_some(axis));
        }
        let tensor = squeezed(&self.tensor.reduced(Reduction::Sum, &summed)?, &summed)?;
        let kept = (0..rank).filter(|axis| !summed.contains(axis));
        Ok(Self { tensor, labels: kept.map(|axis| self.labels[axis]).collect() })
    }

    /// `order` has each of its labels.
    fn in_order(&self, order: &[Label]) -> Tensor<'g> {
        let axes = order.iter().filter_map(|label| self.labels.iter().position(|own| own == label));
        self.tensor.transposed(&Vec::from_iter(axes))
    }

    fn times(self, other: Self, needed: impl Fn(Label) -> bool) -> Tried<Self> {
        let left = self.keeping(|label| needed(label) || other.labels.contains(&label))?;
        let right = other.keeping(|label| needed(label) || left.labels.contains(&label))?;
        let (shared, rows): (Vec<Label>, Vec<Label>) =
            left.labels.iter().partition(|label| right.labels.contains(label));
        let (stack, summed): (Vec<Label>, Vec<Label>) =
            shared.iter().partition(|&&label| needed(label));
        let columns: Vec<Label> =
            right.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let extent = |&label: &Label| left.extent(label).max(right.extent(label));
        let matrices = |side: &Self, down: &[Label], across: &[Label]| {
            let order = [&stack, down, across].concat();
            let whole =
                side.in_order(&order).expanded(&Vec::from_iter(order.iter().map(extent)))?;
            let last = [down, across].map(|labels| labels.iter().map(extent).product());
            whole.reshaped(&Vec::from_iter(stack.iter().map(extent).chain(last)))
        };
        let product =
            matmul(&matrices(&left, &rows, &summed)?, &matrices(&right, &summed, &columns)?)?;
        let labels = [&stack[..], &rows, &columns].concat();
        Ok(Self { tensor: product.reshaped(&Vec::from_iter(labels.iter().map(extent)))?, labels })
    }
}

fn einsum<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let equation = c.attribute("equation", Attribute::TEXT)?.ok_or("it has no equation")?;
    let equation = String::from_utf8_lossy(&equation.text).replace(' ', "");
    let (terms, result) =
        equation.split_once("->").map_or((&equation[..], None), |(a, b)| (a, Some(b)));
    let inputs = c.all()?;
    require!(
        terms.split(',').count() == inputs.len(),
        "{equation:?} does not suit {} inputs",
        inputs.len()
    );
    let each = terms.split(',').zip(inputs).map(|(term, tensor)| {
        let labels = labels(term, (tensor.rank() + 3).saturating_sub(term.len()))?;
        require!(labels.len() == tensor.rank(), "{term:?} does not suit {:?}", tensor.shape);
        Ok(Labelled { tensor: tensor.clone(), labels })
    });
    let operands = each.collect::<Tried<Vec<_>>>()?;
    let mut all: Vec<Label> = operands.iter().flat_map(|operand| operand.labels.clone()).collect();
    all.sort_unstable();
    let runs = || all.chunk_by(Label::eq);
    let wanted = match result {
        Some(term) => labels(term, runs().filter(|run| run[0] <= LAST_UNNAMED).count())?,
        None => runs()
            .filter(|run| run.len() == 1 || run[0] <= LAST_UNNAMED)
            .map(|run| run[0])
            .collect(),
    };
    let mut so_far = operands[0].clone();
    for (nth, next) in operands.iter().enumerate().skip(1) {
        let is_read_later =
            |label| operands[nth + 1..].iter().any(|later| later.labels.contains(&label));
        so_far =
            so_far.times(next.clone(), |label| wanted.contains(&label) || is_read_later(label))?;
    }
    let result = so_far.keeping(|label| wanted.contains(&label))?;
    require!(
        result.labels.len() == wanted.len(),
        "the result of {equation:?} does not follow from its terms"
    );
    wrapped(&result.in_order(&wanted))
}
