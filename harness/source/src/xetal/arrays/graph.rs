//! The operations that a device will run. Each is kept once, in its simplest form.

use std::collections::{HashMap, HashSet};

use overtake_array::ir::{Binary, Op, Role, Scalar, Unary};
use overtake_array::{DType, Value};

use super::Known;
use crate::dag::Dag;
use crate::xetal::fault::{Kind, Origin, Tried};
use crate::xetal::limits::{self, OPERATIONS};

/// How many views and joins a slice is moved through. Each join's parts multiply the work.
const SLICE_REACH: usize = 8;

pub(in crate::xetal) struct Graph {
    pub(super) dag: Dag<String>,
    /// By value.
    pub(super) origins: Vec<Origin>,
    pub(super) residents: HashMap<Value, Known>,
    /// The Floats that are 1 or 0.
    masks: HashSet<Value>,
    /// The work that X_eTaL would do more than once: how often, and where it is repeated.
    pub(super) repeats: HashMap<Value, (usize, Origin)>,
    /// Where the operations that are being added come from.
    pub origin: Origin,
}

impl Graph {
    pub fn new() -> Self {
        Self {
            dag: Dag::new(),
            origins: Vec::new(),
            residents: HashMap::new(),
            masks: HashSet::new(),
            repeats: HashMap::new(),
            origin: Origin::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.dag.len()
    }

    pub fn shape(&self, value: Value) -> &[usize] {
        self.dag.shape(value)
    }

    pub fn is_float(&self, value: Value) -> bool {
        self.dag.dtype(value) == DType::Float
    }

    pub fn op(&self, value: Value) -> &Op {
        self.dag.op(value)
    }

    pub fn push(&mut self, op: Op) -> Tried<Value> {
        self.push_as(format!("{op:?}"), op)
    }

    fn push_as(&mut self, key: String, op: Op) -> Tried<Value> {
        let is_heavy = matches!(op, Op::Matmul { .. } | Op::Reduce { .. });
        let value =
            self.dag.intern(Some(key), op).map_err(|e| Kind::Error.because(e.to_string()))?;
        if is_heavy && value.0 < self.origins.len() {
            self.repeats.entry(value).or_insert((1, self.origin)).0 += 1;
        }
        self.origins.resize(self.len(), self.origin);
        if self.len() > OPERATIONS {
            return Err(limits::exceeded(OPERATIONS, "operations on a device"));
        }
        Ok(value)
    }

    /// Unless it is an input, which takes no work.
    pub fn note_repeats(&mut self, value: Value, times: usize) {
        if !matches!(self.op(value), Op::Input { .. } | Op::Constant { .. }) {
            let repeats = &mut self.repeats.entry(value).or_insert((1, self.origin)).0;
            *repeats = repeats.saturating_mul(times);
        }
    }

    pub fn resident(&mut self, known: Known, dtype: DType) -> Tried<Value> {
        let key = format!("{:?}", known.identity());
        self.bind(key, Role::Resident, known, dtype)
    }

    /// No two are one, though they start alike.
    pub fn state(&mut self, first: Known, dtype: DType) -> Tried<Value> {
        self.bind(format!("state {}", self.len()), Role::State, first, dtype)
    }

    fn bind(&mut self, key: String, role: Role, known: Known, dtype: DType) -> Tried<Value> {
        let name = format!("#{}", self.len());
        let shape = known.shape().to_vec();
        let value = self.push_as(key, Op::Input { name, role, dtype, shape })?;
        self.residents.insert(value, known);
        Ok(value)
    }

    /// A whole number, in the type of `like`.
    pub fn constant(&mut self, n: i64, like: Value) -> Tried<Value> {
        let value = if self.is_float(like) { Scalar::Float(n as f64) } else { Scalar::Int(n) };
        self.push(Op::Constant { value })
    }

    fn is_one(&self, value: Value) -> bool {
        matches!(self.op(value), Op::Constant { value: Scalar::Float(1.0) | Scalar::Int(1) })
    }

    fn operand_of(&self, wanted: Unary, value: Value) -> Option<Value> {
        match *self.op(value) {
            Op::Unary { function, of } if function == wanted => Some(of),
            _ => None,
        }
    }

    /// A comparison gives an Int, but cards are slow with those, and most become Floats again.
    fn float_mask(&self, value: Value) -> Option<Value> {
        self.operand_of(Unary::ToInt, value).filter(|of| self.masks.contains(of))
    }

    pub fn unary(&mut self, function: Unary, of: Value) -> Tried<Value> {
        match self.float_mask(of) {
            Some(mask) if function == Unary::ToFloat => Ok(mask),
            _ => self.push(Op::Unary { function, of }),
        }
    }

    /// A comparison gives an Int.
    pub fn binary(&mut self, function: Binary, left: Value, right: Value) -> Tried<Value> {
        let on_floats = match (function, self.float_mask(left), self.float_mask(right)) {
            (Binary::Less | Binary::LessEqual | Binary::Equal, ..) if self.is_float(left) => {
                Some((left, right))
            }
            (Binary::Mul | Binary::Max | Binary::Min | Binary::Equal, Some(a), Some(b)) => {
                Some((a, b))
            }
            (Binary::Sub, _, Some(mask)) if self.is_one(left) => {
                Some((self.constant(1, mask)?, mask))
            }
            _ => None,
        };
        if let Some((left, right)) = on_floats {
            let mask = self.push(Op::Binary { function, left, right })?;
            self.masks.insert(mask);
            return self.unary(Unary::ToInt, mask);
        }
        match self.logit(right) {
            Some(x) if function == Binary::Div && self.is_one(left) => {
                self.unary(Unary::Sigmoid, x)
            }
            _ => self.push(Op::Binary { function, left, right }),
        }
    }

    /// The x of `1 + e_xp n_eg x`. An engine's own sigmoid does not overflow where that would.
    fn logit(&self, value: Value) -> Option<Value> {
        let Op::Binary { function: Binary::Add, left, right } = *self.op(value) else {
            return None;
        };
        let power = if self.is_one(left) { right } else { self.is_one(right).then_some(left)? };
        self.operand_of(Unary::Neg, self.operand_of(Unary::Exp, power)?)
    }

    pub fn reshape(&mut self, of: Value, shape: &[usize]) -> Tried<Value> {
        let of = self.dag.before_reshape(of);
        if self.shape(of) == shape {
            return Ok(of);
        }
        self.push(Op::Reshape { of, shape: shape.to_vec() })
    }

    pub fn concat(&mut self, parts: Vec<Value>, axis: usize) -> Tried<Value> {
        if let [only] = parts[..] { Ok(only) } else { self.push(Op::Concat { parts, axis }) }
    }

    pub fn slice(&mut self, of: Value, axis: usize, cut: Cut) -> Tried<Value> {
        self.slice_within(SLICE_REACH, of, axis, cut)
    }

    /// Slices go before windows and joins, so that a rotation whose wrapped edge is dropped is a view.
    fn slice_within(&mut self, reach: usize, of: Value, axis: usize, cut: Cut) -> Tried<Value> {
        let Cut { start, length, step } = cut;
        let step = if length == 1 { 1 } else { step };
        if length == self.shape(of)[axis] {
            return Ok(of);
        }
        match self.op(of).clone() {
            _ if reach == 0 || step > 1 => {}
            Op::Slice { of, axis: inner_axis, start: first, step: 1, .. } if inner_axis == axis => {
                return self.slice_within(reach - 1, of, axis, Cut::run(first + start, length));
            }
            Op::Slice { of, axis: inner_axis, start, length, step } if inner_axis != axis => {
                let of = self.slice_within(reach - 1, of, axis, cut)?;
                return self.push(Op::Slice { of, axis: inner_axis, start, length, step });
            }
            Op::Windows { of: whole, axis: inner_axis, size, step: 1 } if axis != inner_axis => {
                let (along, cut, size) = match axis {
                    _ if axis < inner_axis => (axis, cut, size),
                    _ if axis > inner_axis + 1 => (axis - 1, cut, size),
                    _ => (
                        inner_axis,
                        Cut::run(start, length + self.shape(of)[inner_axis] - 1),
                        length,
                    ),
                };
                let of = self.slice_within(reach - 1, whole, along, cut)?;
                return self.push(Op::Windows { of, axis: inner_axis, size, step: 1 });
            }
            Op::Transpose { of, axes } => {
                let of = self.slice_within(reach - 1, of, axes[axis], cut)?;
                return self.push(Op::Transpose { of, axes });
            }
            // A thin slice across a join is an edge, and the whole is wanted too.
            Op::Concat { parts, axis: inner_axis }
                if parts.len() <= 3
                    && (inner_axis == axis || 2 * length > self.shape(of)[axis]) =>
            {
                let mut kept = Vec::new();
                let mut first = 0;
                for part in parts {
                    let end = first + self.shape(part)[axis];
                    let from = start.max(first);
                    let to = end.min(start + length);
                    if from < to {
                        let cut = Cut::run(from - first, to - from);
                        kept.push(self.slice_within(reach - 1, part, axis, cut)?);
                    }
                    first = if inner_axis == axis { end } else { 0 };
                }
                return self.concat(kept, inner_axis);
            }
            _ => {}
        }
        self.push(Op::Slice { of, axis, start, length, step })
    }
}

/// `length` positions along an axis, `step` apart.
#[derive(Clone, Copy)]
pub(in crate::xetal) struct Cut {
    pub start: usize,
    pub length: usize,
    pub step: usize,
}

impl Cut {
    pub fn run(start: usize, length: usize) -> Self {
        Self { start, length, step: 1 }
    }
}
