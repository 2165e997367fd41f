//! From a graph to an array program. A known value that the program reads becomes a resident, or a
//! constant if it is one number.

use std::collections::HashSet;

use overtake_array::ir::{Op, Role, Scalar};
use overtake_array::{Builder, DType, Precision, Program, Value};

use super::graph::{Graph, Step};
use super::{Tried, limits, weights};

pub struct Emitted {
    pub program: Program,
    /// By the program's residents: the graph's values.
    pub residents: Vec<Value>,
    /// By the program's values: the model's nodes.
    pub origins: Vec<Option<usize>>,
}

/// A broadcast is left to the engines, for which it takes no memory.
fn is_folded(step: &Step) -> bool {
    step.known && !matches!(step.op, Op::Broadcast { .. })
}

impl Graph {
    /// By value: whether the program has it.
    pub fn needed(&self, outputs: impl Iterator<Item = Value>) -> Vec<bool> {
        let steps = self.steps();
        let mut needed = vec![false; steps.len()];
        outputs.for_each(|value| needed[value.0] = true);
        for (index, step) in steps.iter().enumerate().rev() {
            needed[index] |= matches!(step.op, Op::Input { role: Role::Fresh, .. });
            if needed[index] && !is_folded(step) {
                step.op.operands().iter().for_each(|operand| needed[operand.0] = true);
            }
        }
        needed
    }

    pub fn emit(&self, outputs: &[(&str, Value)], precision: Precision) -> Tried<Emitted> {
        let needed = self.needed(outputs.iter().map(|&(_, value)| value));
        let count = needed.iter().filter(|&&needed| needed).count();
        limits::require_at_most(count, limits::OPERATIONS, "array operations")?;
        let mut builder = Builder::with_precision(precision);
        let mut names = HashSet::new();
        let mut residents = Vec::new();
        let mut origins = Vec::new();
        let mut renamed = vec![Value(0); needed.len()];
        for value in (0..needed.len()).filter(|&index| needed[index]).map(Value) {
            let step = self.steps()[value.0].clone();
            let mut push = |op| {
                origins.push(step.origin.filter(|_| !step.known));
                builder.push(op).map_err(|error| error.to_string())
            };
            let dtype = self.dtype(value);
            let shape = self.shape(value);
            let within = |problem| format!("{}: {problem}", self.title(value));
            renamed[value.0] = if !is_folded(&step) {
                let mut op = step.op.clone();
                if let Op::Input { name, .. } = &op {
                    names.insert(name.clone());
                }
                op.operands_mut().into_iter().for_each(|operand| *operand = renamed[operand.0]);
                push(op)?
            } else if let Some(value) = self.constant(value, precision).map_err(within)? {
                let of = push(Op::Constant { value })?;
                if shape.is_empty() { of } else { push(Op::Reshape { of, shape })? }
            } else {
                self.budget(value).map_err(within)?;
                residents.push(value);
                let mut name = self.title(value);
                while !names.insert(name.clone()) {
                    name = format!("{name}.{}", residents.len());
                }
                push(Op::Input { name, role: Role::Resident, dtype, shape })?
            };
        }
        for &(name, value) in outputs {
            builder.output(name, renamed[value.0]).map_err(|error| error.to_string())?;
        }
        let program = builder.finish().map_err(|error| error.to_string())?;
        Ok(Emitted { program, residents, origins })
    }

    /// The model's name for a value, or for the nearest that it was made from.
    pub fn title(&self, value: Value) -> String {
        let steps = self.steps();
        let earlier = |step: &&Step| step.op.operands().first().map(|first| &steps[first.0]);
        let mut line = std::iter::successors(Some(&steps[value.0]), earlier);
        line.find_map(|step| step.name.as_deref()).unwrap_or("constant").to_owned()
    }

    fn constant(&self, value: Value, precision: Precision) -> Tried<Option<Scalar>> {
        if self.count(value) > 1 {
            return Ok(None);
        }
        let array = self.list(value)?;
        if array.dtype() == DType::Int {
            return Ok(Some(Scalar::Int(array.ints()[0])));
        }
        let x = weights::fitted(DType::Double.read(array.bytes(), 0), precision.stored())?;
        Ok(x.is_finite().then_some(Scalar::Float(x)))
    }
}
