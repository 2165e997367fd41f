//! Matrix products.

use overtake_array::ir::{Op, Reduction};

use super::arithmetic::wrapped;
use super::call::Lowering::One;
use super::call::{Call, Operator};
use super::shapes::squeezed;
use crate::onnx::Tried;
use crate::onnx::tensor::{Tensor, common_shape, natural};

pub const OPERATORS: &[Operator] = &[
    ("MatMul", One(|c| matmul(c.input(0)?, c.input(1)?))),
    ("Gemm alpha beta transA transB", One(gemm)),
];

/// Of matrices, or stacks of them that broadcast.
fn product<'g>(left: &Tensor<'g>, right: &Tensor<'g>) -> Tried<Tensor<'g>> {
    left.require_like(right)?;
    let mismatch = || format!("cannot multiply {:?} by {:?}", left.shape, right.shape);
    let ([left_stack @ .., m, k], [right_stack @ .., depth, n]) =
        (&left.shape[..], &right.shape[..])
    else {
        return Err(mismatch());
    };
    let stack =
        common_shape(left_stack, right_stack).ok().filter(|_| k == depth).ok_or_else(mismatch)?;
    let graph = left.graph;
    let shape = |last: &[usize]| [&stack, last].concat();
    if !left.element.is_real() {
        let rows = left.reshaped(&[left_stack, &[*m, *k, 1]].concat())?;
        let columns = right.reshaped(&[right_stack, &[1, *k, *n]].concat())?;
        let sums =
            rows.with(&columns, |x, y| x * y)?.reduced(Reduction::Sum, &[stack.len() + 1])?;
        return wrapped(&sums.reshaped(&shape(&[*m, *n]))?);
    }
    let is_shared = right.count() == k * n;
    let right =
        if is_shared { right.reshaped(&[*k, *n]) } else { right.expanded(&shape(&[*k, *n])) };
    let op =
        Op::Matmul { left: left.expanded(&shape(&[*m, *k]))?.plain()?, right: right?.plain()? };
    Ok(Tensor::new(graph, left.element, graph.push(op)?))
}

/// A list is a row on the left, and a column on the right.
fn matmul<'g>(left: &Tensor<'g>, right: &Tensor<'g>) -> Tried<Tensor<'g>> {
    let is_list = [left, right].map(|side| side.rank() == 1);
    let left = if is_list[0] { &left.lifted(2)? } else { left };
    let right = if is_list[1] { &right.reshaped(&[right.count(), 1])? } else { right };
    let result = product(left, right)?;
    let added = (0..2).filter(|&side| is_list[side]).map(|side| result.rank() - 2 + side);
    squeezed(&result, &added.collect::<Vec<_>>())
}

fn gemm<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let side = |index, turned| -> Tried<Tensor<'g>> {
        let operand = c.real(index)?;
        let mut axes = natural(operand.rank());
        if let (true, [.., rows, columns]) = (c.flag(turned, false)?, &mut axes[..]) {
            std::mem::swap(rows, columns);
        }
        Ok(operand.transposed(&axes))
    };
    let times = |term: &Tensor<'g>, name| {
        let factor = c.float(name, 1.0)?;
        term.map(|x| if factor == 1.0 { x } else { x * factor })
    };
    let result = times(&matmul(&side(0, "transA")?, &side(1, "transB")?)?, "alpha")?;
    match c.optional(2) {
        Some(bias) if c.float("beta", 1.0)? != 0.0 => {
            result.with(&times(bias, "beta")?, |x, bias| x + bias)
        }
        _ => Ok(result),
    }
}
