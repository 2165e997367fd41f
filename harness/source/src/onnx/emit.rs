//! From a graph to an array program. A known value that the program reads becomes a resident, or a
//! constant if it is one number.

use std::collections::HashSet;

use overtake_array::ir::{Op, Role, Scalar, Unary};
use overtake_array::{DType, Precision, Program, Value};

use super::graph::Graph;
use super::lower::Types;
use super::{Tried, limits, weights};
use crate::dag::Emitter;

pub struct Output<'a> {
    pub name: &'a str,
    pub value: Value,
    /// How it is stored, unless that is as the program's other values are.
    pub dtype: Option<DType>,
}

pub struct Emitted {
    pub program: Program,
    /// By the program's residents: the graph's values.
    pub residents: Vec<Value>,
    /// By the program's values: the model's nodes.
    pub origins: Vec<Option<usize>>,
}

impl Graph {
    /// A broadcast is left to the engines, for which it takes no memory. So is the transpose of packed
    /// weights, which they read by columns.
    fn is_folded(&self, value: Value) -> bool {
        self.is_known(value)
            && match *self.dag().op(value) {
                Op::Broadcast { .. } => false,
                Op::Transpose { of, .. } => self.format(of) != Some(DType::Int8),
                _ => true,
            }
    }

    pub fn emit(&self, outputs: &[Output<'_>], types: Types) -> Tried<Emitted> {
        let precision = types.precision;
        let dag = self.dag();
        let roots = dag.fresh_inputs().chain(outputs.iter().map(|output| output.value));
        let needed = dag.needed(roots, |value| self.is_folded(value));
        limits::require_at_most(needed.len(), limits::OPERATIONS, "array operations")?;
        let mut emitter = Emitter::new(precision);
        let mut names = HashSet::new();
        let mut residents = Vec::new();
        let mut origins = Vec::new();
        for value in needed {
            let origin = self.steps()[value.0].origin.filter(|_| !self.is_known(value));
            let mut define = |op| {
                origins.push(origin);
                emitter.define(value, op).map_err(|error| error.to_string())
            };
            let shape = self.shape(value);
            let within = |problem| format!("{}: {problem}", self.title(value));
            if !self.is_folded(value) {
                if let Op::Input { name, role, .. } = dag.op(value) {
                    residents.extend((*role == Role::Resident).then_some(value));
                    names.insert(name.clone());
                }
                define(dag.op(value).clone())?;
            } else if let Some(constant) = self.constant(value, precision).map_err(within)? {
                if constant == Scalar::Float(f64::NEG_INFINITY) {
                    // A program's constants are finite.
                    define(Op::Constant { value: Scalar::Float(0.0) })?;
                    define(Op::Unary { function: Unary::Log, of: value })?;
                } else {
                    define(Op::Constant { value: constant })?;
                }
                if !shape.is_empty() {
                    define(Op::Reshape { of: value, shape })?;
                }
            } else {
                self.budget(value).map_err(within)?;
                residents.push(value);
                let mut name = self.title(value);
                while !names.insert(name.clone()) {
                    name = format!("{name}.{}", residents.len());
                }
                let narrow = self.format(value).filter(|&format| types.keeps(format));
                let dtype = narrow.unwrap_or(self.dtype(value));
                define(Op::Input { name, role: Role::Resident, dtype, shape })?;
            }
        }
        for &Output { name, value, dtype } in outputs {
            emitter.output(name, value, dtype).map_err(|error| error.to_string())?;
        }
        let program = emitter.finish([]).map_err(|error| error.to_string())?;
        Ok(Emitted { program, residents, origins })
    }

    /// The model's name for a value, or for the nearest that it was made from.
    pub fn title(&self, value: Value) -> String {
        let steps = self.steps();
        let earlier = |value: &Value| self.dag().op(*value).operands().first().copied();
        let mut line = std::iter::successors(Some(value), earlier);
        line.find_map(|value| steps[value.0].name.as_deref()).unwrap_or("constant").to_owned()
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
        Ok((x < f64::INFINITY).then_some(Scalar::Float(x)))
    }
}
