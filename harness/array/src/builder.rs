//! Building a program, one checked operation at a time.

use std::collections::{HashMap, HashSet};

use crate::gradient::Composite;
use crate::infer::{self, require};
use crate::ir::{
    Binary, Combine, Node, Op, Output, Ranked, Reduction, Role, Scalar, Unary, Update, Value,
};
use crate::{DType, Precision, Program, ProgramError};

pub(crate) type Built = Result<Value, ProgramError>;

/// Builds a [`Program`]. Elementwise operations broadcast as NumPy's do.
#[derive(Debug, Default)]
pub struct Builder {
    nodes: Vec<Node>,
    /// Of the inputs.
    names: HashSet<String>,
    outputs: Vec<Output>,
    updates: Vec<Update>,
    precision: Precision,
    /// By result: the layers whose derivatives are simpler than those of their parts.
    pub(crate) layers: HashMap<Value, Composite>,
    /// By result: the first value of a [`Builder::checkpoint`].
    pub(crate) checkpoints: HashMap<Value, Value>,
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    /// For a program whose real numbers are not f32.
    pub fn with_precision(precision: Precision) -> Self {
        Self { precision, ..Self::default() }
    }

    /// An input that is new on every call. Its first axis is the batch.
    pub fn fresh(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Built {
        self.input(name, Role::Fresh, dtype, shape)
    }

    /// An input that is bound once, such as a weight. Halves and packed weights keep their format
    /// in every precision, and are read as floats.
    pub fn resident(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Built {
        self.input(name, Role::Resident, dtype, shape)
    }

    /// A resident input that each call replaces; see [`Builder::update`].
    pub fn state(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Built {
        self.input(name, Role::State, dtype, shape)
    }

    pub fn float(&mut self, value: f64) -> Built {
        self.push(Op::Constant { value: Scalar::Float(value) })
    }

    pub fn int(&mut self, value: i64) -> Built {
        self.push(Op::Constant { value: Scalar::Int(value) })
    }

    /// The integers from 0 to `length - 1`.
    pub fn iota(&mut self, length: usize) -> Built {
        self.push(Op::Iota { length })
    }

    #[doc(hidden)]
    pub fn unary(&mut self, function: Unary, of: Value) -> Built {
        self.push(Op::Unary { function, of })
    }

    #[doc(hidden)]
    pub fn binary(&mut self, function: Binary, left: Value, right: Value) -> Built {
        self.push(Op::Binary { function, left, right })
    }

    /// `then` where `mask` is not zero, and `otherwise` elsewhere.
    pub fn select(&mut self, mask: Value, then: Value, otherwise: Value) -> Built {
        self.push(Op::Select { mask, then, otherwise })
    }

    pub fn broadcast(&mut self, of: Value, shape: &[usize]) -> Built {
        self.push(Op::Broadcast { of, shape: shape.to_vec() })
    }

    pub fn reshape(&mut self, of: Value, shape: &[usize]) -> Built {
        self.push(Op::Reshape { of, shape: shape.to_vec() })
    }

    /// Axis `i` of the result is axis `axes[i]` of the operand.
    pub fn transpose(&mut self, of: Value, axes: &[usize]) -> Built {
        self.push(Op::Transpose { of, axes: axes.to_vec() })
    }

    /// Every `step`th position of `range` along `axis`.
    pub fn slice(
        &mut self,
        of: Value,
        axis: usize,
        range: std::ops::Range<usize>,
        step: usize,
    ) -> Built {
        let length = range.len().div_ceil(step.max(1));
        self.push(Op::Slice { of, axis, start: range.start, length, step })
    }

    /// Replaces `axis` with two: which window, and the position within it.
    pub fn windows(&mut self, of: Value, axis: usize, size: usize, step: usize) -> Built {
        self.push(Op::Windows { of, axis, size, step })
    }

    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Built {
        self.push(Op::Concat { parts: parts.to_vec(), axis })
    }

    /// The rows of `table` at `ids`, from 0. An id outside the table takes the nearest row, so
    /// that no engine can read out of bounds.
    pub fn gather(&mut self, table: Value, ids: Value) -> Built {
        self.push(Op::Gather { table, ids })
    }

    /// `table`, with each of `rows` added to its row at the matching one of `ids`. An id outside the
    /// table takes the nearest row.
    pub fn scatter_add(&mut self, table: Value, ids: Value, rows: Value) -> Built {
        self.push(Op::Scatter { table, ids, rows, combine: Combine::Add })
    }

    /// As [`Builder::scatter_add`], but the rows replace the table's, and of several with one id the
    /// last stays. Where either result updates the table's own state, only those rows are written.
    pub fn scatter(&mut self, table: Value, ids: Value, rows: Value) -> Built {
        self.push(Op::Scatter { table, ids, rows, combine: Combine::Replace })
    }

    /// Each row of `left`, `[.., k]`, times the matrix of `right`, `[matrices, k, n]`, that its one of
    /// `ids`, `[..]`, chooses. An id outside the stack takes the nearest matrix.
    pub fn gather_matmul(&mut self, left: Value, right: Value, ids: Value) -> Built {
        self.push(Op::GatherMatmul { left, right, ids })
    }

    /// `[.., m, k]` times `[k, n]`, or times `[.., k, n]` with the same leading axes.
    pub fn matmul(&mut self, left: Value, right: Value) -> Built {
        self.push(Op::Matmul { left, right })
    }

    #[doc(hidden)]
    pub fn reduce(&mut self, function: Reduction, of: Value, axis: usize) -> Built {
        self.push(Op::Reduce { function, of, axis })
    }

    /// The positions and the values of the `k` largest floats along the last axis, largest first.
    /// Equal ones come in order of position.
    pub fn top_k(&mut self, of: Value, k: usize) -> Result<(Value, Value), ProgramError> {
        let ids = self.push(Op::TopK { of, k, gives: Ranked::Ids })?;
        Ok((ids, self.push(Op::TopK { of, k, gives: Ranked::Values })?))
    }

    /// # Panics
    /// If `value` came from another builder.
    pub fn shape(&self, value: Value) -> &[usize] {
        &self.nodes[value.0].shape
    }

    /// # Panics
    /// If `value` came from another builder.
    pub fn dtype(&self, value: Value) -> DType {
        self.nodes[value.0].dtype
    }

    /// Returns `value` to the host on every call.
    pub fn output(&mut self, name: &str, value: Value) -> Result<(), ProgramError> {
        self.output_as(name, value, None)
    }

    /// The same, stored as halves or as narrow integers. Integers must fit.
    #[doc(hidden)]
    pub fn output_as(
        &mut self,
        name: &str,
        value: Value,
        dtype: Option<DType>,
    ) -> Result<(), ProgramError> {
        let kind = self.node(value)?.dtype;
        let suits = |dtype: DType| dtype.is_narrow_port() && dtype.in_program() == kind;
        require!(dtype.is_none_or(suits), "{name} is {kind}, and cannot be stored so");
        require!(self.outputs.iter().all(|o| o.name != name), "two outputs are named {name:?}");
        self.outputs.push(Output { name: name.to_owned(), value, dtype });
        Ok(())
    }

    /// Makes `state` hold `value` after each call. Within a call, it keeps its old contents.
    pub fn update(&mut self, state: Value, value: Value) -> Result<(), ProgramError> {
        let old = self.node(state)?;
        let new = self.node(value)?;
        require!(matches!(old.op, Op::Input { role: Role::State, .. }), "only state is updated");
        require!(
            (old.dtype, &old.shape) == (new.dtype, &new.shape),
            "cannot update {}{:?} with {}{:?}",
            old.dtype,
            old.shape,
            new.dtype,
            new.shape
        );
        require!(self.updates.iter().all(|u| u.state != state), "state is updated once a call");
        self.updates.push(Update { state, value });
        Ok(())
    }

    /// Ends the program, without the operations that no output or update needs.
    pub fn finish(self) -> Result<Program, ProgramError> {
        let Self { nodes, mut outputs, mut updates, precision, .. } = self;
        require!(!outputs.is_empty(), "a program needs an output");
        let results = outputs.iter().map(|o| o.value).chain(updates.iter().map(|u| u.value));
        let live = crate::program::needed(&nodes, results);

        let mut kept = Vec::new();
        let mut renamed = Vec::new();
        for (mut node, live) in nodes.into_iter().zip(live) {
            renamed.push(Value(kept.len()));
            if live || matches!(node.op, Op::Input { .. }) {
                node.op.operands_mut().into_iter().for_each(|v| *v = renamed[v.0]);
                kept.push(node);
            }
        }
        let named = outputs.iter_mut().map(|o| &mut o.value);
        for value in named.chain(updates.iter_mut().flat_map(|u| [&mut u.state, &mut u.value])) {
            *value = renamed[value.0];
        }
        Ok(Program { nodes: kept, outputs, updates, precision, unfused: false })
    }

    #[doc(hidden)]
    pub fn push(&mut self, op: Op) -> Built {
        if let Op::Input { name, .. } = &op {
            require!(!self.names.contains(name), "two inputs are named {name:?}");
        }
        if let Op::Constant { value: Scalar::Float(x) } = op {
            let precision = self.precision;
            let largest = self.precision.stored().largest();
            let fits = x.abs() <= largest;
            require!(
                fits,
                "the constant {x:e} does not fit {precision}; use one within ±{largest:.3e}, or a \
                 wider precision"
            );
        }
        let node = infer::node(op, &self.nodes)?;
        if let Op::Input { name, .. } = &node.op {
            self.names.insert(name.clone());
        }
        self.nodes.push(node);
        Ok(Value(self.nodes.len() - 1))
    }

    fn input(&mut self, name: &str, role: Role, dtype: DType, shape: &[usize]) -> Built {
        self.push(Op::Input { name: name.to_owned(), role, dtype, shape: shape.to_vec() })
    }

    /// The value that the next operation will be.
    pub(crate) fn next_value(&self) -> Value {
        Value(self.nodes.len())
    }

    pub(crate) fn node(&self, value: Value) -> Result<&Node, ProgramError> {
        require!(value.0 < self.nodes.len(), "value {} belongs to another program", value.0);
        Ok(&self.nodes[value.0])
    }
}
