//! The type and shape of each operation's result, or the reason that it has none.

use crate::DType::{self, Float, Int};
use crate::ir::{Binary, Node, Op, Ranked, Reduction, Role, Scalar, Unary, Value};

/// Keeps every count of elements, bytes and operations far inside 64 bits.
const MAX_ELEMENTS: usize = 1 << 48;

/// Engines rank a score and its position together, in 64 bits.
const MAX_RANKED: usize = 1 << 32;

/// A device counts the rows that it groups in 32 bits.
const MAX_GROUPED: usize = 1 << 31;

/// A program that cannot be built: mismatched types or shapes, or a bad name or constant.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ProgramError(pub(crate) String);

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::ProgramError(format!($($message)+)));
        }
    };
}
pub(crate) use require;

/// Checks `op` against the nodes before it.
pub(crate) fn node(op: Op, nodes: &[Node]) -> Result<Node, ProgramError> {
    for Value(index) in op.operands() {
        require!(index < nodes.len(), "value {index} belongs to another program");
    }
    let (dtype, shape) = result(&op, &|value| &nodes[value.0])?;
    require!(!shape.contains(&0), "shape {shape:?} has an empty axis");
    let elements = shape.iter().try_fold(1usize, |n, &axis| n.checked_mul(axis));
    require!(
        elements.is_some_and(|n| n <= MAX_ELEMENTS),
        "shape {shape:?} has more than 2^48 elements"
    );
    Ok(Node { op, dtype, shape })
}

fn result<'a>(
    op: &Op,
    at: &impl Fn(Value) -> &'a Node,
) -> Result<(DType, Vec<usize>), ProgramError> {
    Ok(match op {
        Op::Input { dtype: dtype @ (Float | Int), shape, .. } => (*dtype, shape.clone()),
        Op::Input { name, role, dtype, shape } => {
            require!(*dtype != DType::Double, "{name} cannot be f64; give the program a precision");
            let may_be = *role == Role::Resident || *role == Role::Fresh && dtype.is_narrow_port();
            require!(may_be, "{name} cannot be {dtype}, unless it is resident");
            let block = dtype.block().map_or(1, |block| block.weights);
            let row = shape.last().unwrap_or(&1);
            require!(
                row.is_multiple_of(block),
                "{name} is {dtype}, so {block} must divide its rows of {row}"
            );
            (dtype.in_program(), shape.clone())
        }
        Op::Constant { value: Scalar::Int(_) } => (Int, vec![]),
        Op::Constant { value: Scalar::Float(_) } => (Float, vec![]),
        Op::Iota { length } => (Int, vec![*length]),
        Op::Unary { function, of } => {
            let of = at(*of);
            let (takes, gives) = match function {
                Unary::Neg | Unary::Abs => (of.dtype, of.dtype),
                Unary::ToFloat => (Int, Float),
                Unary::ToInt => (Float, Int),
                _ => (Float, Float),
            };
            require!(of.dtype == takes, "{function:?} takes {takes}, not {}", of.dtype);
            (gives, of.shape.clone())
        }
        Op::Binary { function, left, right } => {
            let left = at(*left);
            let right = at(*right);
            let dtype = same_type(left, right)?;
            require!(*function != Binary::Mod || dtype == Int, "Mod takes i64, not {dtype}");
            (dtype, broadcast(&left.shape, &right.shape)?)
        }
        Op::Select { mask, then, otherwise } => {
            let then = at(*then);
            let otherwise = at(*otherwise);
            let shape = broadcast(&then.shape, &otherwise.shape)?;
            (same_type(then, otherwise)?, broadcast(&at(*mask).shape, &shape)?)
        }
        Op::Broadcast { of, shape } => {
            let from = &at(*of).shape;
            require!(broadcast(from, shape)? == *shape, "cannot broadcast {from:?} to {shape:?}");
            (at(*of).dtype, shape.clone())
        }
        Op::Reshape { of, shape } => {
            let of = at(*of);
            let elements = shape.iter().try_fold(1usize, |n, &axis| n.checked_mul(axis));
            require!(elements == Some(of.elements()), "cannot reshape {:?} to {shape:?}", of.shape);
            (of.dtype, shape.clone())
        }
        Op::Transpose { of, axes } => {
            let of = at(*of);
            let rank = of.shape.len();
            require!(
                axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis)),
                "{axes:?} does not permute the axes of {:?}",
                of.shape
            );
            (of.dtype, axes.iter().map(|&axis| of.shape[axis]).collect())
        }
        &Op::Slice { of, axis, start, length, step } => {
            let extent = extent(at(of), axis)?;
            let last = length.saturating_sub(1).saturating_mul(step).saturating_add(start);
            require!(
                (1..=extent).contains(&step) && last < extent,
                "{length} elements from {start} in steps of {step} do not fit an axis of {extent}"
            );
            (at(of).dtype, with_axis(at(of), axis, &[length]))
        }
        &Op::Windows { of, axis, size, step } => {
            let extent = extent(at(of), axis)?;
            require!(
                (1..=extent).contains(&step) && size <= extent,
                "windows of {size} in steps of {step} do not fit an axis of {extent}"
            );
            (at(of).dtype, with_axis(at(of), axis, &[(extent - size) / step + 1, size]))
        }
        Op::Concat { parts, axis } => {
            joined(&Vec::from_iter(parts.iter().map(|&part| at(part))), *axis)?
        }
        Op::Gather { table, ids } => {
            let table = at(*table);
            let ids = at(*ids);
            extent(table, 0)?;
            require!(ids.dtype == Int, "row ids are i64, not {}", ids.dtype);
            (table.dtype, with_axis(table, 0, &ids.shape))
        }
        Op::Scatter { table, ids, rows, .. } => (Float, scatter(at(*table), at(*ids), at(*rows))?),
        Op::GatherMatmul { left, right, ids } => {
            (Float, gathered_product(at(*left), at(*right), at(*ids))?)
        }
        Op::Matmul { left, right } => (Float, product(at(*left), at(*right))?),
        &Op::Reduce { function, of, axis } => {
            extent(at(of), axis)?;
            let dtype = if function == Reduction::ArgMax { Int } else { at(of).dtype };
            (dtype, with_axis(at(of), axis, &[1]))
        }
        &Op::TopK { of, k, gives } => {
            let of = at(of);
            let last = of.shape.len().saturating_sub(1);
            let length = extent(of, last)?;
            require!(of.dtype == Float, "top-k ranks f32, not {}", of.dtype);
            require!(k <= length, "cannot take the best {k} of {length}");
            require!(length <= MAX_RANKED, "top-k ranks at most 2^32 elements, not {length}");
            (if gives == Ranked::Ids { Int } else { Float }, with_axis(of, last, &[k]))
        }
    })
}

fn joined(parts: &[&Node], axis: usize) -> Result<(DType, Vec<usize>), ProgramError> {
    require!(!parts.is_empty(), "there is nothing to join");
    let first = parts[0];
    let mut total = 0;
    for part in parts {
        total += extent(part, axis)?;
        same_type(first, part)?;
        require!(
            with_axis(first, axis, &[]) == with_axis(part, axis, &[]),
            "cannot join {:?} and {:?} along axis {axis}",
            first.shape,
            part.shape
        );
    }
    Ok((first.dtype, with_axis(first, axis, &[total])))
}

fn product(left: &Node, right: &Node) -> Result<Vec<usize>, ProgramError> {
    require!(same_type(left, right)? == Float, "a matrix product takes f32, not i64");
    match (&left.shape[..], &right.shape[..]) {
        ([batch @ .., m, k], [right_batch @ .., right_k, n])
            if k == right_k && (right_batch.is_empty() || batch == right_batch) =>
        {
            Ok([batch, &[*m, *n]].concat())
        }
        (left, right) => Err(ProgramError(format!("cannot multiply {left:?} by {right:?}"))),
    }
}

fn scatter(table: &Node, ids: &Node, rows: &Node) -> Result<Vec<usize>, ProgramError> {
    extent(table, 0)?;
    require!(ids.dtype == Int, "row ids are i64, not {}", ids.dtype);
    require!(same_type(table, rows)? == Float, "a scatter takes f32, not i64");
    require!(
        rows.shape == with_axis(table, 0, &ids.shape),
        "{:?} is not a row of {:?} for each of {:?} ids",
        rows.shape,
        table.shape,
        ids.shape
    );
    Ok(table.shape.clone())
}

fn gathered_product(left: &Node, right: &Node, ids: &Node) -> Result<Vec<usize>, ProgramError> {
    require!(same_type(left, right)? == Float, "a matrix product takes f32, not i64");
    require!(ids.dtype == Int, "matrix ids are i64, not {}", ids.dtype);
    require!(ids.elements() < MAX_GROUPED, "a gathered product takes fewer than 2^31 rows");
    match (&left.shape[..], &right.shape[..]) {
        ([rows @ .., k], [_, right_k, n]) if k == right_k && rows == ids.shape => {
            Ok([rows, &[*n]].concat())
        }
        (left, right) => Err(ProgramError(format!(
            "cannot multiply the rows of {left:?} by those matrices of {right:?} that {:?} ids choose",
            ids.shape
        ))),
    }
}

fn same_type(a: &Node, b: &Node) -> Result<DType, ProgramError> {
    require!(a.dtype == b.dtype, "cannot combine {} with {}; convert one", a.dtype, b.dtype);
    Ok(a.dtype)
}

fn extent(node: &Node, axis: usize) -> Result<usize, ProgramError> {
    require!(axis < node.shape.len(), "{:?} has no axis {axis}", node.shape);
    Ok(node.shape[axis])
}

fn with_axis(node: &Node, axis: usize, replacement: &[usize]) -> Vec<usize> {
    [&node.shape[..axis], replacement, &node.shape[axis + 1..]].concat()
}

/// NumPy's rule: axes align from the last, and an axis of 1 stretches.
fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>, ProgramError> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (axis, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        require!(*axis == other || *axis == 1 || other == 1, "shapes {a:?} and {b:?} do not agree");
        if *axis == 1 {
            *axis = other;
        }
    }
    Ok(shape)
}
