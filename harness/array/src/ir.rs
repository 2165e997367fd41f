//! The operations of an array program.
//!
//! Outside Overtake's own crates, the stable form of a program is its JSON in the worker protocol.

use serde::{Deserialize, Serialize};

use crate::DType;

/// An array within one program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Value(#[doc(hidden)] pub usize);

/// An elementwise function of one array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unary {
    Neg,
    Abs,
    Exp,
    Log,
    Sqrt,
    Tanh,
    Sigmoid,
    Floor,
    ToFloat,
    /// Rounds toward zero, and saturates.
    ToInt,
    /// The error function.
    Erf,
    Sin,
    Cos,
    Atan,
    /// The nearest f16, for the parts of a wider program that are in that format.
    ToHalf,
}

/// An elementwise function of two arrays of one type.
///
/// Integer arithmetic wraps. A comparison gives 1 or 0 in its operands' type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// On integers it rounds down, and division by zero gives 0.
    Div,
    /// Integers only. The result has the divisor's sign; a divisor of zero gives 0.
    Mod,
    Max,
    Min,
    Less,
    LessEqual,
    Equal,
}

/// How an axis is reduced to length 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reduction {
    Sum,
    Max,
    /// The position, from 0, of the first largest element.
    ArgMax,
}

/// Which half of a top-k. Both list the largest element first, and equal ones by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ranked {
    /// Positions along the last axis, from 0.
    Ids,
    Values,
}

/// What a scatter does with a row and the table's row that it goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Combine {
    Add,
    /// Of several rows with one id, the last stays.
    Replace,
}

/// When an input gets its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// New on every call.
    Fresh,
    /// Bound once.
    Resident,
    /// Bound once, then replaced by each call.
    State,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scalar {
    Float(f64),
    Int(i64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Op {
    Input { name: String, role: Role, dtype: DType, shape: Vec<usize> },
    Constant { value: Scalar },
    Iota { length: usize },
    Unary { function: Unary, of: Value },
    Binary { function: Binary, left: Value, right: Value },
    Select { mask: Value, then: Value, otherwise: Value },
    Broadcast { of: Value, shape: Vec<usize> },
    Reshape { of: Value, shape: Vec<usize> },
    Transpose { of: Value, axes: Vec<usize> },
    Slice { of: Value, axis: usize, start: usize, length: usize, step: usize },
    Windows { of: Value, axis: usize, size: usize, step: usize },
    Concat { parts: Vec<Value>, axis: usize },
    Gather { table: Value, ids: Value },
    Scatter { table: Value, ids: Value, rows: Value, combine: Combine },
    Matmul { left: Value, right: Value },
    GatherMatmul { left: Value, right: Value, ids: Value },
    Reduce { function: Reduction, of: Value, axis: usize },
    TopK { of: Value, k: usize, gives: Ranked },
}

impl Op {
    pub fn operands(&self) -> Vec<Value> {
        self.clone().operands_mut().into_iter().map(|v| *v).collect()
    }

    /// The array that it only shows another way, if that is all it does.
    pub fn viewed(&self) -> Option<Value> {
        match *self {
            Self::Broadcast { of, .. }
            | Self::Reshape { of, .. }
            | Self::Transpose { of, .. }
            | Self::Slice { of, .. }
            | Self::Windows { of, .. } => Some(of),
            _ => None,
        }
    }

    pub fn operands_mut(&mut self) -> Vec<&mut Value> {
        match self {
            Self::Input { .. } | Self::Constant { .. } | Self::Iota { .. } => vec![],
            Self::Unary { of, .. }
            | Self::Broadcast { of, .. }
            | Self::Reshape { of, .. }
            | Self::Transpose { of, .. }
            | Self::Slice { of, .. }
            | Self::Windows { of, .. }
            | Self::Reduce { of, .. }
            | Self::TopK { of, .. } => vec![of],
            Self::Binary { left, right, .. } | Self::Matmul { left, right } => vec![left, right],
            Self::Select { mask, then, otherwise } => vec![mask, then, otherwise],
            Self::Concat { parts, .. } => parts.iter_mut().collect(),
            Self::Gather { table, ids } => vec![table, ids],
            Self::Scatter { table, ids, rows, .. } => vec![table, ids, rows],
            Self::GatherMatmul { left, right, ids } => vec![left, right, ids],
        }
    }
}

/// An operation with the type and shape of its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub op: Op,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Node {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub value: Value,
    /// How it is stored, unless that is as the program's other values are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dtype: Option<DType>,
}

/// After each call, `state` holds `value`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Update {
    pub state: Value,
    pub value: Value,
}
