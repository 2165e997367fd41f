//! Folding: the reference evaluator computes what rests on no input, in f64.

use std::rc::Rc;

use overtake_array::ir::{Op, Role};
use overtake_array::{Array, DType, Precision, Program, Value};
use overtake_baselines::{Reference, Tensor, working_bytes};

use super::graph::{Contents, Graph};
use super::{Tried, limits, weights};
use crate::dag::Emitter;

/// Less memory than this is not worth asking the system about.
const LITTLE_BYTES: u64 = 1 << 26;

fn widest(dtype: DType) -> DType {
    if dtype.is_int() { DType::Int } else { DType::Double }
}

/// The part of a graph that one value rests on, as a program.
pub struct Excerpt {
    pub program: Program,
    /// By the program's residents.
    contents: Vec<Contents>,
}

impl Graph {
    pub fn excerpt(&self, wanted: Value) -> Tried<Excerpt> {
        let steps = self.steps();
        let dag = self.dag();
        let mut emitter = Emitter::new(Precision::F64);
        let mut contents = Vec::new();
        for value in dag.needed([wanted], |value| steps[value.0].contents.is_some()) {
            let op = match &steps[value.0].contents {
                Some(held) => {
                    contents.push(held.clone());
                    let name = format!("\0{}", value.0);
                    let shape = self.shape(value);
                    Op::Input { name, role: Role::Resident, dtype: self.dtype(value), shape }
                }
                None => dag.op(value).clone(),
            };
            emitter.define(value, op).map_err(|error| error.to_string())?;
        }
        let program = emitter.finish([("", wanted)]);
        Ok(Excerpt { program: program.map_err(|error| error.to_string())?, contents })
    }

    /// Counts what folding `value` takes against the limits, and computes nothing.
    pub fn budget(&self, value: Value) -> Tried<()> {
        let excerpt = self.excerpt(value)?;
        if excerpt.program.nodes().len() > 1 {
            let largest = excerpt.program.nodes().iter().map(|node| node.elements()).max();
            limits::require_at_most(largest.unwrap_or(0), limits::FOLDED_ITEMS, "items to fold")?;
            self.work.set(self.work.get().saturating_add(excerpt.work()));
        }
        require!(
            self.work.get() <= limits::FOLDING_WORK,
            "folding its constants takes more than the limit of 2^33 operations"
        );
        Ok(())
    }

    /// A known value's items, in a type of their kind.
    pub fn fold(&self, value: Value, dtype: DType) -> Tried<Array> {
        if let Some(Contents::Stored(weights)) = &self.steps()[value.0].contents {
            return weights.read(dtype);
        }
        let excerpt = self.excerpt(value)?;
        let bytes = working_bytes(&excerpt.program) + excerpt.program.cost().resident_bytes;
        if bytes > LITTLE_BYTES {
            overtake_files::require_room(&self.shape(value), bytes)?;
        }
        let mut array = Array::zeros(dtype, &self.shape(value));
        match excerpt.evaluate(&[])? {
            Tensor::Floats(floats) => weights::fill(&mut array, floats.iter().copied())?,
            ints => ints.narrow(dtype, array.bytes_mut()),
        }
        Ok(array)
    }

    /// A known value that an operator reads for itself, in i64 or f64.
    pub fn list(&self, value: Value) -> Tried<Rc<Array>> {
        if let Some(Contents::Held(array)) = &self.steps()[value.0].contents {
            return Ok(array.clone());
        }
        limits::require_at_most(self.count(value), limits::LISTED, "items in a list")?;
        self.budget(value)?;
        let array = Rc::new(self.fold(value, widest(self.dtype(value)))?);
        self.remember(value, array.clone());
        Ok(array)
    }
}

impl Excerpt {
    /// Whether it rests on a resident that is not known, as a cache is.
    pub fn reads_cache(&self) -> bool {
        self.program.residents().len() > self.contents.len()
    }

    /// Items written and arithmetic done, with something for the fixed cost of each operation.
    pub fn work(&self) -> u64 {
        const OVERHEAD: u64 = 1 << 10;
        let nodes = self.program.nodes().iter();
        let each = nodes.map(|n| n.operations(&self.program).max(n.elements() as u64 + OVERHEAD));
        each.fold(0, u64::saturating_add)
    }

    /// `fresh` is by the program's fresh inputs.
    pub fn evaluate(&self, fresh: &[&[u8]]) -> Tried<Tensor> {
        let arrays = self.contents.iter().map(|contents| match contents {
            Contents::Held(array) => Ok(array.clone()),
            Contents::Stored(weights) => weights.read(widest(weights.element.dtype())).map(Rc::new),
        });
        let arrays = arrays.collect::<Tried<Vec<_>>>()?;
        let residents: Vec<&[u8]> = arrays.iter().map(|array| array.bytes()).collect();
        let wanted = [self.program.outputs()[0].value];
        Ok(Reference::new(&self.program, &residents).evaluate(fresh, &wanted).remove(0))
    }
}
