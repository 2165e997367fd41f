//! The operations that a front end has made so far. Equal operations are kept once, and a program
//! takes only those that its outputs need.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use overtake_array::ir::{Op, Role};
use overtake_array::{Builder, DType, Precision, Program, ProgramError, Value};

/// Operations with the same `Key` are equal.
pub struct Dag<Key> {
    /// It checks each operation, and knows its type and shape.
    builder: Builder,
    ops: Vec<Op>,
    by_key: HashMap<Key, Value>,
}

impl<Key: Hash + Eq> Dag<Key> {
    pub fn new() -> Self {
        let builder = Builder::with_precision(Precision::F64);
        Self { builder, ops: Vec::new(), by_key: HashMap::new() }
    }

    pub fn len(&self) -> usize {
        self.ops.len()
    }

    pub fn op(&self, value: Value) -> &Op {
        &self.ops[value.0]
    }

    pub fn shape(&self, value: Value) -> &[usize] {
        self.builder.shape(value)
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.builder.dtype(value)
    }

    /// The value of the operation with this key. `op` is added if there is none, or if it has no
    /// key; that value is then the last.
    pub fn intern(&mut self, key: Option<Key>, op: Op) -> Result<Value, ProgramError> {
        if let Some(&twin) = key.as_ref().and_then(|key| self.by_key.get(key)) {
            return Ok(twin);
        }
        let value = self.builder.push(op.clone())?;
        self.ops.push(op);
        self.by_key.extend(key.map(|key| (key, value)));
        Ok(value)
    }

    /// What to reshape for a reshape of `of`: two in a row are one.
    pub fn before_reshape(&self, of: Value) -> Value {
        if let Op::Reshape { of: inner, .. } = *self.op(of) { inner } else { of }
    }

    /// A program keeps these even if nothing reads them, since its caller passes them.
    pub fn fresh_inputs(&self) -> impl Iterator<Item = Value> {
        let is_fresh =
            |value: &Value| matches!(self.op(*value), Op::Input { role: Role::Fresh, .. });
        (0..self.len()).map(Value).filter(is_fresh)
    }

    /// The `roots` and all that they rest on, operands first. A leaf rests on nothing.
    pub fn needed(
        &self,
        roots: impl IntoIterator<Item = Value>,
        is_leaf: impl Fn(Value) -> bool,
    ) -> Vec<Value> {
        let mut needed = BTreeSet::new();
        let mut pending = Vec::from_iter(roots);
        while let Some(value) = pending.pop() {
            if needed.insert(value.0) && !is_leaf(value) {
                pending.extend(self.op(value).operands());
            }
        }
        needed.into_iter().map(Value).collect()
    }
}

/// A program that is being copied from a [`Dag`]'s needed values, in their order.
pub struct Emitter {
    builder: Builder,
    /// By the graph's values: the program's.
    renumbered: HashMap<Value, Value>,
}

impl Emitter {
    pub fn new(precision: Precision) -> Self {
        Self { builder: Builder::with_precision(precision), renumbered: HashMap::new() }
    }

    /// Makes `op`, whose operands are values of the graph, stand for `value`. Its operand may be
    /// `value` itself, to wrap what stood for that before.
    pub fn define(&mut self, value: Value, mut op: Op) -> Result<(), ProgramError> {
        op.operands_mut().into_iter().for_each(|operand| *operand = self.renumbered[operand]);
        self.renumbered.insert(value, self.builder.push(op)?);
        Ok(())
    }

    /// Makes `value` stand for the same as `other`.
    pub fn alias(&mut self, value: Value, other: Value) {
        self.renumbered.insert(value, self.renumbered[&other]);
    }

    pub fn update(&mut self, state: Value, value: Value) -> Result<(), ProgramError> {
        self.builder.update(self.renumbered[&state], self.renumbered[&value])
    }

    /// An output that may be stored in a type of its own.
    pub fn output(
        &mut self,
        name: &str,
        value: Value,
        dtype: Option<DType>,
    ) -> Result<(), ProgramError> {
        self.builder.output_as(name, self.renumbered[&value], dtype)
    }

    pub fn finish<'a>(
        mut self,
        outputs: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Result<Program, ProgramError> {
        for (name, value) in outputs {
            self.builder.output(name, self.renumbered[&value])?;
        }
        self.builder.finish()
    }
}

#[cfg(test)]
mod tests {
    use overtake_array::ir::Unary;

    use super::*;

    #[test]
    fn a_program_has_each_needed_operation_once() -> Result<(), ProgramError> {
        let mut dag = Dag::new();
        let mut add = |op: Op| dag.intern(Some(format!("{op:?}")), op);
        let input = |name: &str| Op::Input {
            name: name.to_owned(),
            role: Role::Fresh,
            dtype: DType::Float,
            shape: vec![3],
        };
        let x = add(input("x"))?;
        let unread = add(input("unread"))?;
        add(Op::Unary { function: Unary::Abs, of: x })?;
        let y = add(Op::Unary { function: Unary::Exp, of: x })?;
        assert_eq!(add(Op::Unary { function: Unary::Exp, of: x })?, y);
        assert_eq!(dag.needed([y], |value| value == y), [y]);

        let needed = dag.needed(dag.fresh_inputs().chain([y]), |_| false);
        assert_eq!(needed, [x, unread, y]);
        let mut emitter = Emitter::new(Precision::F32);
        needed.iter().try_for_each(|&value| emitter.define(value, dag.op(value).clone()))?;
        let program = emitter.finish([("y", y)])?;
        assert_eq!((program.nodes().len(), program.outputs()[0].value), (3, Value(2)));
        Ok(())
    }
}
