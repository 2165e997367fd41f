//! A finished program and the arrays that cross its border.

use serde::{Deserialize, Serialize};

use crate::ir::{Binary, Node, Op, Output, Role, Unary, Update, Value};
use crate::{Array, Builder, DType, Precision, ProgramError};

/// An array program with static shapes. It holds no data, and is always well typed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Program {
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) updates: Vec<Update>,
    #[serde(skip_serializing_if = "Precision::is_usual")]
    pub(crate) precision: Precision,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unfused: bool,
}

/// A named input or output of a program.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    pub name: String,
    /// As it is stored.
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub value: Value,
}

impl Port {
    pub fn bytes(&self) -> usize {
        self.dtype.bytes(self.shape.iter().product())
    }

    pub fn zeros(&self) -> Array {
        Array::zeros(self.dtype, &self.shape)
    }
}

impl Program {
    /// The inputs that are new on every call, in the order declared.
    pub fn fresh(&self) -> Vec<Port> {
        self.inputs(|role| role == Role::Fresh)
    }

    /// The inputs that are bound once, state included, in the order declared.
    pub fn residents(&self) -> Vec<Port> {
        self.inputs(|role| role != Role::Fresh)
    }

    pub fn outputs(&self) -> Vec<Port> {
        self.outputs.iter().map(|o| self.port(&o.name, o.value, o.dtype)).collect()
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// The precision of its least exact part, which its answers are held to.
    #[doc(hidden)]
    pub fn coarsest(&self) -> Precision {
        let rounds = |node: &Node| matches!(node.op, Op::Unary { function: Unary::ToHalf, .. });
        if self.nodes.iter().any(rounds) { Precision::F16 } else { self.precision }
    }

    /// The same program in another format, unless one of its constants is too large for that.
    pub fn with_precision(self, precision: Precision) -> Result<Self, ProgramError> {
        Self { precision, ..self }.edited(|_, _| {})
    }

    /// The same program, with a request that engines store the result of every operation.
    #[must_use]
    pub fn unfused(self) -> Self {
        Self { unfused: true, ..self }
    }

    pub fn is_unfused(&self) -> bool {
        self.unfused
    }

    /// The types of its arrays other than f32 and i64, which an engine may lack.
    #[doc(hidden)]
    pub fn formats(&self) -> Vec<DType> {
        let mut formats = vec![self.precision.stored()];
        let ports = self.inputs(|_| true).into_iter().chain(self.outputs());
        for dtype in ports.map(|port| port.dtype).chain([self.coarsest().stored()]) {
            formats.extend(Some(dtype).filter(|dtype| !formats.contains(dtype)));
        }
        formats.retain(|dtype| !matches!(dtype, DType::Float | DType::Int));
        formats
    }

    #[doc(hidden)]
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    #[doc(hidden)]
    pub fn node(&self, value: Value) -> &Node {
        &self.nodes[value.0]
    }

    #[doc(hidden)]
    pub fn updates(&self) -> &[Update] {
        &self.updates
    }

    /// By value: whether one of `wanted` rests on it.
    #[doc(hidden)]
    pub fn needed_for(&self, wanted: &[Value]) -> Vec<bool> {
        needed(&self.nodes, wanted.iter().copied())
    }

    /// The rows of the shortest table that `input`, as it is or rearranged, picks rows from; or of
    /// the shortest range that it is looked for in.
    #[doc(hidden)]
    pub fn id_bound(&self, input: Value) -> Option<usize> {
        let bounds = self.nodes.iter().filter_map(|node| {
            let (table, mut ids) = match node.op {
                Op::Gather { table, ids }
                | Op::Scatter { table, ids, .. }
                | Op::GatherMatmul { right: table, ids, .. } => (table, ids),
                Op::Binary { function: Binary::Equal, left, right }
                    if matches!(self.node(right).op, Op::Iota { .. }) =>
                {
                    (right, left)
                }
                _ => return None,
            };
            while let Op::Reshape { of, .. } | Op::Transpose { of, .. } | Op::Broadcast { of, .. } =
                self.node(ids).op
            {
                ids = of;
            }
            (ids == input).then(|| self.node(table).shape[0])
        });
        bounds.min()
    }

    /// The same program with each operation passed through `edit`, and checked again.
    #[doc(hidden)]
    pub fn edited(&self, mut edit: impl FnMut(Value, &mut Op)) -> Result<Self, ProgramError> {
        let mut builder = Builder::with_precision(self.precision);
        for (index, node) in self.nodes.iter().enumerate() {
            let mut op = node.op.clone();
            edit(Value(index), &mut op);
            builder.push(op)?;
        }
        for output in &self.outputs {
            builder.output_as(&output.name, output.value, output.dtype)?;
        }
        for update in &self.updates {
            builder.update(update.state, update.value)?;
        }
        Ok(Self { unfused: self.unfused, ..builder.finish()? })
    }

    fn inputs(&self, wanted: impl Fn(Role) -> bool) -> Vec<Port> {
        let ports = self.nodes.iter().enumerate().filter_map(|(index, node)| match &node.op {
            Op::Input { name, role, dtype, .. } if wanted(*role) => {
                let stored = match (dtype, role) {
                    (DType::Float, Role::State) => Some(self.precision.wide()),
                    (DType::Float, _) => None,
                    _ => Some(*dtype),
                };
                Some(self.port(name, Value(index), stored))
            }
            _ => None,
        });
        ports.collect()
    }

    /// `stored` is its type, unless that is the usual one.
    fn port(&self, name: &str, value: Value, stored: Option<DType>) -> Port {
        let node = self.node(value);
        let usual = if node.dtype == DType::Float { self.precision.stored() } else { node.dtype };
        let dtype = stored.unwrap_or(usual);
        Port { name: name.to_owned(), dtype, shape: node.shape.clone(), value }
    }
}

pub(crate) fn needed(nodes: &[Node], wanted: impl Iterator<Item = Value>) -> Vec<bool> {
    let mut needed = vec![false; nodes.len()];
    wanted.for_each(|value| needed[value.0] = true);
    for (index, node) in nodes.iter().enumerate().rev() {
        if needed[index] {
            node.op.operands().iter().for_each(|operand| needed[operand.0] = true);
        }
    }
    needed
}

#[derive(Deserialize)]
struct Unchecked {
    nodes: Vec<Node>,
    outputs: Vec<Output>,
    updates: Vec<Update>,
    #[serde(default)]
    precision: Precision,
    #[serde(default)]
    unfused: bool,
}

impl TryFrom<Unchecked> for Program {
    type Error = ProgramError;

    fn try_from(given: Unchecked) -> Result<Self, ProgramError> {
        let Unchecked { nodes, outputs, updates, precision, unfused } = given;
        Self { nodes, outputs, updates, precision, unfused }.edited(|_, _| {})
    }
}
