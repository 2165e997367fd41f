//! Matrix products.

use overtake_array::Value;
use overtake_array::ir::{Binary, Op, Reduction};

use super::arithmetic::wrapped;
use super::call::Lowering::One;
use super::call::{Call, Operator};
use super::quantised::Packed;
use super::shapes::squeezed;
use crate::onnx::Tried;
use crate::onnx::tensor::{Tensor, common_shape, natural, zip};

pub const OPERATORS: &[Operator] = &[
    ("MatMul", One(|c| matmul(c.input(0)?, c.input(1)?))),
    ("Gemm alpha beta transA transB", One(gemm)),
    ("com.microsoft.FusedMatMul alpha transA transB transBatchA transBatchB", One(gemm)),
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
    if let Some(Packed { codes, shift, scale }) = Packed::of(right, 0).filter(|_| right.rank() == 2)
    {
        let mut sums = Tensor::new(graph, left.element, by_codes(left, &codes)?);
        let first_row = |all: &Tensor<'g>| super::indexing::sliced(all, 0, 0, 1, 1);
        let shift = first_row(&shift)?;
        if shift.numbers("zero point")?.iter().any(|&x| x != 0.0) {
            let totals = left.reduced(Reduction::Sum, &[left.rank() - 1])?;
            sums = zip([&sums, &totals, &shift], left.element, |[sum, total, shift]| {
                sum + total * shift
            })?;
        }
        return sums.with(&first_row(&scale)?, |sum, scale| sum * scale);
    }
    let is_shared = right.count() == k * n;
    let right =
        if is_shared { right.reshaped(&[*k, *n]) } else { right.expanded(&shape(&[*k, *n])) };
    // Rows that share their right side may be multiplied in the order in which they lie.
    let left = left.expanded(&shape(&[*m, *k]))?;
    let keeps_order = is_shared && left.place(left.rank() - 1) == left.rank() - 1;
    let order = if keeps_order { left.order().to_vec() } else { natural(left.rank()) };
    let mut sides = [left.arranged(&order)?, right?.plain()?];
    let mut factors = Vec::new();
    for side in &mut sides {
        if let Some((plain, factor)) = graph.without_factor(*side) {
            *side = plain;
            factors.push(factor);
        }
    }
    let times = |left, right| graph.push(Op::Binary { function: Binary::Mul, left, right });
    let mut sums = graph.push(Op::Matmul { left: sides[0], right: sides[1] })?;
    match factors[..] {
        [first, second] => sums = times(sums, times(first, second)?)?,
        [only] => sums = times(sums, only)?,
        _ => {}
    }
    Ok(Tensor::in_order(graph, left.element, sums, &order))
}

/// The codes are stored as int8, column by column, which is how a product of a few rows reads them.
fn by_codes(left: &Tensor<'_>, codes: &Tensor<'_>) -> Tried<Value> {
    let graph = left.graph;
    let columns = codes.arranged(&[1, 0])?;
    graph.pack(columns);
    let right = graph.push(Op::Transpose { of: columns, axes: vec![1, 0] })?;
    graph.push(Op::Matmul { left: left.plain()?, right })
}

/// A list is a row on the left, and a column on the right.
pub fn matmul<'g>(left: &Tensor<'g>, right: &Tensor<'g>) -> Tried<Tensor<'g>> {
    let is_list = [left, right].map(|side| side.rank() == 1);
    let left = if is_list[0] { &left.lifted(2)? } else { left };
    let right = if is_list[1] { &right.reshaped(&[right.count(), 1])? } else { right };
    let result = product(left, right)?;
    let added = (0..2).filter(|&side| is_list[side]).map(|side| result.rank() - 2 + side);
    squeezed(&result, &added.collect::<Vec<_>>())
}

fn gemm<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let turns_batch = c.flag("transBatchA", false)? || c.flag("transBatchB", false)?;
    require!(!turns_batch, "it is not supported with a transposed batch");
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
