//! Recurrent layers, written out step by step. The inputs of all the steps go through one product.

use overtake_array::ir::Unary;

use super::call::Lowering::Many;
use super::call::{Call, Operator};
use super::indexing::sliced;
use super::products::matmul;
use super::shapes::{joined, squeezed};
use crate::onnx::proto::Attribute;
use crate::onnx::tensor::{Tensor, zip};
use crate::onnx::term::Term;
use crate::onnx::{Tried, limits};

pub const OPERATORS: &[Operator] = &[
    ("RNN activations clip direction hidden_size layout", Many(|c| layer(c, Cell::Plain))),
    (
        "GRU activations clip direction hidden_size layout linear_before_reset",
        Many(|c| layer(c, Cell::Gru)),
    ),
    (
        "LSTM activations clip direction hidden_size input_forget layout",
        Many(|c| layer(c, Cell::Lstm)),
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain,
    Gru,
    Lstm,
}

impl Cell {
    fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    fn activations(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["tanh"],
            Self::Gru => &["sigmoid", "tanh"],
            Self::Lstm => &["sigmoid", "tanh", "tanh"],
        }
    }
}

/// A layer in one direction.
struct Pass<'a, 'g> {
    c: &'a Call<'g>,
    cell: Cell,
    direction: usize,
    hidden: usize,
    /// `None` is a ReLU.
    activations: Vec<Option<Unary>>,
    clip: Option<f64>,
}

impl<'g> Pass<'_, 'g> {
    /// This direction's part of an input.
    fn own(&self, index: usize, shape: &[usize]) -> Tried<Option<Tensor<'g>>> {
        let Some(all) = self.c.optional(index) else { return Ok(None) };
        let suits = all.shape.get(1..) == Some(shape) && all.shape[0] > self.direction;
        require!(
            suits,
            "its input {} is {:?}, and each direction needs {shape:?}",
            index + 1,
            all.shape
        );
        sliced(all, 0, self.direction, 1, 1)?.reshaped(shape).map(Some)
    }

    /// Some gates' share of the last axis.
    fn gates(&self, all: &Tensor<'g>, first: usize, count: usize) -> Tried<Tensor<'g>> {
        sliced(all, all.rank() - 1, first * self.hidden, count * self.hidden, 1)
    }

    fn activate(&self, nth: usize, x: Term<'g>) -> Term<'g> {
        self.activations[nth].map_or_else(|| x.max(0.0), |function| x.apply(function))
    }

    fn gate(&self, nth: usize, x: Term<'g>) -> Term<'g> {
        self.activate(nth, self.clip.map_or(x, |clip| x.max(-clip).min(clip)))
    }

    /// The hidden state after each step, in the input's order, and the last states.
    fn run(
        &self,
        input: &Tensor<'g>,
        is_backward: bool,
        mut states: Vec<Tensor<'g>>,
    ) -> Tried<(Vec<Tensor<'g>>, Vec<Tensor<'g>>)> {
        let c = self.c;
        let gates = self.cell.gates();
        let width = gates * self.hidden;
        let matrix = |index, depth| {
            Tried::Ok(
                self.own(index, &[width, depth])?
                    .ok_or("it lacks its weights")?
                    .transposed(&[1, 0]),
            )
        };
        let zeros = || Tensor::of_reals(c.graph, &[], &[0.0])?.expanded(&[2 * width]);
        let biases = self.own(3, &[2 * width])?.map_or_else(zeros, Ok)?;
        let mut bias = self.gates(&biases, 0, gates)?;
        let recurrent_bias = self.gates(&biases, gates, gates)?;
        if self.cell != Cell::Gru {
            bias = bias.with(&recurrent_bias, |x, y| x + y)?;
        }
        let projected = matmul(input, &matrix(1, input.shape[2])?)?.with(&bias, |x, y| x + y)?;
        let recurrent = matrix(2, self.hidden)?;
        let lengths =
            c.optional(4).map(|lengths| lengths.reshaped(&[input.shape[1], 1])).transpose()?;

        let steps = input.shape[0];
        let mut outputs = Vec::new();
        for step in (0..steps).map(|nth| if is_backward { steps - 1 - nth } else { nth }) {
            let given = squeezed(&sliced(&projected, 0, step, 1, 1)?, &[0])?;
            let mut next = match self.cell {
                Cell::Gru => vec![self.gru(&given, &states[0], &recurrent, &recurrent_bias)?],
                cell => {
                    let sums = matmul(&states[0], &recurrent)?.with(&given, |x, y| x + y)?;
                    if cell == Cell::Lstm {
                        self.lstm(&sums, &states[1])?
                    } else {
                        vec![sums.map(|x| self.gate(0, x))?]
                    }
                }
            };
            let mut output = next[0].clone();
            // Past its length, a row keeps its state and gives zeros.
            if let Some(lengths) = &lengths {
                let is_live = lengths.map(|length| length.number(step as f64).less(length))?;
                output = zip([&is_live, &output], output.element, |[is_live, x]| {
                    is_live.choose(x, 0.0)
                })?;
                for (new, old) in next.iter_mut().zip(&states) {
                    *new = zip([&is_live, new, old], new.element, |[is_live, new, old]| {
                        is_live.choose(new, old)
                    })?;
                }
            }
            outputs.push(output.lifted(4)?);
            states = next;
        }
        if is_backward {
            outputs.reverse();
        }
        Ok((outputs, states))
    }

    /// The gates are for the input, the output, forgetting, and the cell.
    fn lstm(&self, sums: &Tensor<'g>, memory: &Tensor<'g>) -> Tried<Vec<Tensor<'g>>> {
        let peepholes = self.own(7, &[3 * self.hidden])?;
        let gate = |nth: usize, memory: &Tensor<'g>| {
            let sum = self.gates(sums, nth, 1)?;
            match peepholes.as_ref().filter(|_| nth < 3) {
                Some(all) => {
                    zip([&sum, &self.gates(all, nth, 1)?, memory], sum.element, |[x, p, c]| {
                        self.gate(0, x + p * c)
                    })
                }
                None => sum.map(|x| self.gate(usize::from(nth == 3), x)),
            }
        };
        let admitted = gate(0, memory)?;
        let kept = if self.c.flag("input_forget", false)? {
            admitted.map(Term::not)?
        } else {
            gate(2, memory)?
        };
        let operands = [&kept, memory, &admitted, &gate(3, memory)?];
        let memory =
            zip(operands, sums.element, |[kept, old, admitted, new]| kept * old + admitted * new)?;
        Ok(vec![
            gate(1, &memory)?.with(&memory, |shown, memory| shown * self.activate(2, memory))?,
            memory,
        ])
    }

    /// The gates are for updating, resetting, and the new state.
    fn gru(
        &self,
        given: &Tensor<'g>,
        state: &Tensor<'g>,
        weights: &Tensor<'g>,
        bias: &Tensor<'g>,
    ) -> Tried<Tensor<'g>> {
        let linear = |x: &Tensor<'g>, first, count| {
            matmul(x, &self.gates(weights, first, count)?)?
                .with(&self.gates(bias, first, count)?, |x, y| x + y)
        };
        let resets_later = self.c.flag("linear_before_reset", false)?;
        let sums = linear(state, 0, if resets_later { 3 } else { 2 })?;
        let gate = |nth| {
            self.gates(&sums, nth, 1)?.with(&self.gates(given, nth, 1)?, |x, y| self.gate(0, x + y))
        };
        let recalled = match resets_later {
            true => gate(1)?.with(&self.gates(&sums, 2, 1)?, |reset, x| reset * x)?,
            false => linear(&gate(1)?.with(state, |reset, x| reset * x)?, 2, 1)?,
        };
        let operands = [&gate(0)?, &recalled, &self.gates(given, 2, 1)?, state];
        zip(operands, given.element, |[kept, recalled, given, old]| {
            kept.not() * self.gate(1, given + recalled) + kept * old
        })
    }
}

fn activations(c: &Call<'_>, cell: Cell, direction: usize) -> Tried<Vec<Option<Unary>>> {
    let given = c.attribute("activations", Attribute::TEXTS)?.map_or(&[][..], |found| &found.texts);
    let usual = cell.activations();
    let each = usual.iter().enumerate().map(|(nth, default)| {
        let name = given
            .get(direction * usual.len() + nth)
            .map(|name| String::from_utf8_lossy(name).to_lowercase());
        match name.as_deref().unwrap_or(default) {
            "sigmoid" => Ok(Some(Unary::Sigmoid)),
            "tanh" => Ok(Some(Unary::Tanh)),
            "relu" => Ok(None),
            other => Err(format!("its activation is {other:?}, which is not supported")),
        }
    });
    each.collect()
}

/// Its results are every step's hidden state, and then the last of each state.
fn layer<'g>(c: &Call<'g>, cell: Cell) -> Tried<Vec<Tensor<'g>>> {
    let has_batch_first = c.flag("layout", false)?;
    let turned = |x: &Tensor<'g>| {
        require!(x.rank() == 3 && x.count() > 0, "it needs three axes, and has {:?}", x.shape);
        Ok(if has_batch_first { x.transposed(&[1, 0, 2]) } else { x.clone() })
    };
    let input = turned(c.real(0)?)?;
    limits::require_at_most(input.shape[0], limits::RECURRENT_STEPS, "steps")?;
    let batch = input.shape[1];
    let hidden =
        c.real(2)?.shape.last().copied().filter(|&n| n > 0).ok_or("it has no hidden state")?;
    let backwards: &[bool] =
        match c.choice("direction", &["forward", "reverse", "bidirectional"])? {
            "forward" => &[false],
            "reverse" => &[true],
            _ => &[false, true],
        };
    let clip = c.attribute("clip", Attribute::FLOAT)?.map(|found| found.float.into());
    let mut results = vec![Vec::new(); if cell == Cell::Lstm { 3 } else { 2 }];
    for (direction, &is_backward) in backwards.iter().enumerate() {
        let first_state = |index| match c.optional(index).map(turned).transpose()? {
            Some(all) if all.shape[0] > direction => {
                sliced(&all, 0, direction, 1, 1)?.reshaped(&[batch, hidden])
            }
            Some(all) => Err(format!("its first state, {:?}, lacks a direction", all.shape)),
            None => Tensor::of_reals(c.graph, &[], &[0.0])?
                .typed(input.element)
                .expanded(&[batch, hidden]),
        };
        let states = (5..4 + results.len()).map(first_state).collect::<Tried<_>>()?;
        let pass = Pass {
            c,
            cell,
            direction,
            hidden,
            activations: activations(c, cell, direction)?,
            clip,
        };
        let (outputs, states) = pass.run(&input, is_backward, states)?;
        results[0].push(joined(outputs.iter().collect(), 0)?);
        for (result, state) in results[1..].iter_mut().zip(states) {
            result.push(state.lifted(3)?);
        }
    }
    let each = results.iter().enumerate().map(|(nth, directions)| {
        let all = joined(directions.iter().collect(), usize::from(nth == 0))?;
        if nth > 0 {
            turned(&all)
        } else {
            Ok(if has_batch_first { all.transposed(&[2, 0, 1, 3]) } else { all })
        }
    });
    each.collect()
}
