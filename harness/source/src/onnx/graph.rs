//! The operations that a model comes to at one point: those of the program, and the *known* ones,
//! which rest on no input. Equal operations are one.

use std::cell::{Cell, Ref, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use overtake_array::ir::{Op, Role, Scalar, Unary};
use overtake_array::{Array, DType, Value};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::element::Element;
use super::weights::Weights;
use super::{Tried, limits};
use crate::dag::Dag;

/// What the model adds to an operation.
#[derive(Clone)]
pub struct Step {
    pub known: bool,
    /// The same for the same operation on the same arrays, at any point.
    pub digest: u64,
    /// The index of the model's node.
    pub origin: Option<usize>,
    /// What the model calls it.
    pub name: Option<Rc<str>>,
    pub contents: Option<Contents>,
    /// A narrower type that holds each of its items, and that it keeps if it becomes a resident.
    pub format: Option<DType>,
}

#[derive(Clone)]
pub enum Contents {
    Stored(Weights),
    /// In f64 or i64.
    Held(Rc<Array>),
}

/// Positions that rest on an input, along an axis of `rows`. They may count from its end.
#[derive(Clone, Copy)]
pub struct Lookup {
    pub ids: Value,
    pub rows: usize,
    pub origin: Option<usize>,
}

/// Known weights that are `(codes + shift) · scale`. All three have the weights' axes, and the codes fit
/// int8.
#[derive(Clone, Copy)]
pub struct Quantised {
    pub codes: Value,
    pub shift: Value,
    pub scale: Value,
}

pub struct Graph {
    /// Its keys are the steps' digests.
    dag: RefCell<Dag<u64>>,
    /// By value.
    steps: RefCell<Vec<Step>>,
    /// The first fault of an operation that has no way to return one.
    fault: RefCell<Option<String>>,
    pub lookups: RefCell<Vec<Lookup>>,
    /// By integers that were made from whole reals: those reals.
    pub twins: RefCell<HashMap<Value, Value>>,
    pub quantised: RefCell<HashMap<Value, Quantised>>,
    /// The node that is being lowered.
    pub origin: Cell<Option<usize>>,
    /// What folding has cost so far.
    pub work: Cell<u64>,
}

impl Graph {
    pub fn new() -> Self {
        Self {
            dag: RefCell::new(Dag::new()),
            steps: RefCell::default(),
            fault: RefCell::default(),
            lookups: RefCell::default(),
            twins: RefCell::default(),
            quantised: RefCell::default(),
            origin: Cell::default(),
            work: Cell::default(),
        }
    }

    pub fn dag(&self) -> Ref<'_, Dag<u64>> {
        self.dag.borrow()
    }

    pub fn steps(&self) -> Ref<'_, [Step]> {
        Ref::map(self.steps.borrow(), Vec::as_slice)
    }

    pub fn shape(&self, value: Value) -> Vec<usize> {
        self.dag().shape(value).to_vec()
    }

    pub fn count(&self, value: Value) -> usize {
        self.dag().shape(value).iter().product()
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.dag().dtype(value)
    }

    pub fn is_known(&self, value: Value) -> bool {
        self.steps()[value.0].known
    }

    /// Gives a value its first name.
    pub fn name(&self, value: Value, name: &str) {
        self.steps.borrow_mut()[value.0].name.get_or_insert_with(|| name.into());
    }

    pub fn remember(&self, value: Value, array: Rc<Array>) {
        self.steps.borrow_mut()[value.0].contents = Some(Contents::Held(array));
    }

    pub fn format(&self, value: Value) -> Option<DType> {
        self.steps()[value.0].format
    }

    /// Has a known value of whole numbers from -128 to 127 stored as int8.
    pub fn pack(&self, value: Value) {
        self.steps.borrow_mut()[value.0].format = Some(DType::Int8);
    }

    fn format_of(&self, op: &Op, contents: Option<&Contents>) -> Option<DType> {
        let is_half = |of: &Value| self.format(*of) == Some(DType::Half);
        match (op, contents) {
            (_, Some(Contents::Stored(weights))) if weights.element == Element::F16 => {
                Some(DType::Half)
            }
            (_, Some(Contents::Stored(weights))) => weights.element.narrow_int(),
            (
                Op::Input { dtype: DType::Half, .. } | Op::Unary { function: Unary::ToHalf, .. },
                _,
            ) => Some(DType::Half),
            (Op::Concat { parts, .. }, _) => parts.iter().all(is_half).then_some(DType::Half),
            (Op::Gather { table, .. }, _) => is_half(table).then_some(DType::Half),
            _ => op.viewed().filter(is_half).and(Some(DType::Half)),
        }
    }

    pub fn push(&self, op: Op) -> Tried<Value> {
        if let Some((inner, shape)) = self.before_reshapes(&op) {
            return self.reshape(self.push(inner)?, &shape);
        }
        let mut key = op.clone();
        let mut known = !matches!(op, Op::Input { .. });
        for operand in key.operands_mut() {
            let step = &self.steps()[operand.0];
            known = known && step.known;
            *operand = Value(step.digest as usize);
        }
        self.add(op, known, xxh3_64(format!("{key:?}").as_bytes()), None)
    }

    /// For operands that are known to agree, so that only a limit can stop it. `stand_in` is then the
    /// result, and [`Graph::take_fault`] has the reason.
    pub fn or(&self, tried: Tried<Value>, stand_in: Value) -> Value {
        tried.unwrap_or_else(|fault| {
            self.fault.borrow_mut().get_or_insert(fault);
            stand_in
        })
    }

    pub fn take_fault(&self) -> Tried<()> {
        self.fault.take().map_or(Ok(()), Err)
    }

    fn add(&self, op: Op, known: bool, digest: u64, contents: Option<Contents>) -> Tried<Value> {
        // The batch-axis analysis follows a broadcast into a join only if nothing else reads it.
        let key = (!matches!(op, Op::Broadcast { .. })).then_some(digest);
        let format = self.format_of(&op, contents.as_ref());
        let value = self.dag.borrow_mut().intern(key, op).map_err(|e| e.to_string())?;
        let mut steps = self.steps.borrow_mut();
        if value.0 == steps.len() {
            steps.push(Step {
                known,
                digest,
                origin: self.origin.get(),
                name: None,
                contents,
                format,
            });
        }
        limits::require_at_most(steps.len(), limits::STEPS, "steps")?;
        Ok(value)
    }

    fn leaf(&self, dtype: DType, shape: &[usize], digest: u64, contents: Contents) -> Tried<Value> {
        let name = format!("\0{digest:x}");
        let shape = shape.to_vec();
        self.add(
            Op::Input { name, role: Role::Resident, dtype, shape },
            true,
            digest,
            Some(contents),
        )
    }

    pub fn stored(&self, name: &str, weights: &Weights) -> Tried<Value> {
        let contents = Contents::Stored(weights.clone());
        self.leaf(weights.element.dtype(), &weights.shape, weights.digest(name), contents)
    }

    fn held(&self, array: Array) -> Tried<Value> {
        let digest = xxh3_64_with_seed(array.bytes(), xxh3_64(format!("{array:?}").as_bytes()));
        let dtype = if array.dtype() == DType::Int { DType::Int } else { DType::Float };
        let array = Rc::new(array);
        self.leaf(dtype, array.shape(), digest, Contents::Held(array.clone()))
    }

    pub fn ints(&self, shape: &[usize], ints: &[i64]) -> Tried<Value> {
        self.held(Array::from_ints(shape, ints))
    }

    pub fn reals(&self, shape: &[usize], reals: &[f64]) -> Tried<Value> {
        self.held(Array::from_bytes(DType::Double, shape, bytemuck::cast_slice(reals)))
    }

    /// A program's constants are finite, so any other number is an array.
    pub fn number(&self, dtype: DType, x: f64) -> Tried<Value> {
        match dtype {
            DType::Int => self.push(Op::Constant { value: Scalar::Int(x as i64) }),
            _ if x.is_finite() => self.push(Op::Constant { value: Scalar::Float(x) }),
            _ => self.reals(&[], &[x]),
        }
    }

    pub fn reshape(&self, of: Value, shape: &[usize]) -> Tried<Value> {
        let of = self.dag().before_reshape(of);
        if self.shape(of) == shape {
            return Ok(of);
        }
        self.push(Op::Reshape { of, shape: shape.to_vec() })
    }

    /// One that moves only axes of length 1 is a reshape.
    pub fn transpose(&self, of: Value, axes: &[usize]) -> Tried<Value> {
        let shape = self.shape(of);
        if axes.iter().filter(|&&axis| shape[axis] > 1).is_sorted() {
            return self.reshape(of, &axes.iter().map(|&axis| shape[axis]).collect::<Vec<_>>());
        }
        self.push(Op::Transpose { of, axes: axes.to_vec() })
    }

    pub fn broadcast(&self, of: Value, shape: &[usize]) -> Tried<Value> {
        if self.shape(of) == shape {
            return Ok(of);
        }
        self.push(Op::Broadcast { of, shape: shape.to_vec() })
    }

    pub fn slice(&self, of: Value, axis: usize, [start, length, step]: [usize; 3]) -> Tried<Value> {
        if self.shape(of)[axis] == length {
            return Ok(of);
        }
        let step = if length == 1 { 1 } else { step };
        self.push(Op::Slice { of, axis, start, length, step })
    }

    /// `fill` is a single number.
    pub fn pad(&self, of: Value, axis: usize, margins: [usize; 2], fill: Value) -> Tried<Value> {
        let mut parts = vec![of];
        for (side, margin) in margins.into_iter().enumerate().filter(|(_, margin)| *margin > 0) {
            let mut shape = self.shape(of);
            shape[axis] = margin;
            parts.insert(side * parts.len(), self.push(Op::Broadcast { of: fill, shape })?);
        }
        if parts.len() == 1 { Ok(of) } else { self.push(Op::Concat { parts, axis }) }
    }
}
