//! The attention that ONNX Runtime's optimiser fuses. It is written out, and the planner fuses it again.

use super::call::Lowering::One;
use super::call::{Call, Operator};
use super::indexing::sliced;
use super::making::positions;
use super::norms::shares;
use super::products::matmul;
use crate::onnx::tensor::{Tensor, zip};
use crate::onnx::{Tried, limits};

pub const OPERATORS: &[Operator] = &[
    (
        "com.microsoft.Attention mask_filter_value num_heads qkv_hidden_sizes scale unidirectional",
        One(projected),
    ),
    (
        "com.microsoft.MultiHeadAttention mask_filter_value num_heads scale unidirectional",
        One(given),
    ),
];

fn require_no_cache(c: &Call<'_>, mut inputs: impl Iterator<Item = usize>) -> Tried<()> {
    require!(inputs.all(|index| c.filled(index).is_none()), "it is not supported with a cache");
    Ok(())
}

fn projected<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    require_no_cache(c, [4, 6].into_iter())?;
    let all = c.plus(matmul(c.real(0)?, c.real(1)?)?, 2)?;
    let [_, _, width] = all.shape[..] else { return Err("its input needs three axes".to_owned()) };
    let widths = c
        .ints("qkv_hidden_sizes")?
        .map_or(Ok(vec![width / 3; 3]), |widths| limits::shape_of(&widths))?;
    require!(
        widths.len() == 3 && widths.iter().sum::<usize>() == width,
        "{widths:?} do not make {width}"
    );
    let [queries, keys, values] =
        [0, 1, 2].map(|nth| sliced(&all, 2, widths[..nth].iter().sum(), widths[nth], 1));
    attend(c, [queries?, keys?, values?], c.filled(3), c.filled(5))
}

fn given<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    require_no_cache(c, 6..10)?;
    let mut start = 0;
    let [queries, keys, values] = [0, 1, 2].map(|index| {
        let input = c.real(index)?;
        let [_, _, width] = input.shape[..] else {
            return Err("its inputs need three axes".to_owned());
        };
        start += width;
        match c.filled(3) {
            Some(bias) if bias.rank() == 1 && bias.count() >= start => {
                input.with(&sliced(bias, 0, start - width, width, 1)?, |x, bias| x + bias)
            }
            Some(bias) => Err(format!("its bias, {:?}, does not suit it", bias.shape)),
            None => Ok(input.clone()),
        }
    });
    attend(c, [queries?, keys?, values?], c.filled(4), c.filled(5))
}

/// The operands are [batch, tokens, width].
fn attend<'g>(
    c: &Call<'g>,
    operands: [Tensor<'g>; 3],
    mask: Option<&Tensor<'g>>,
    bias: Option<&Tensor<'g>>,
) -> Tried<Tensor<'g>> {
    let heads =
        usize::try_from(c.int("num_heads", 0)?).ok().filter(|&n| n > 0).ok_or("it has no heads")?;
    let [queries, keys, values] = operands.map(|all| {
        Tried::Ok(
            all.reshaped(&[all.shape[0], all.shape[1], heads, all.shape[2] / heads])?
                .transposed(&[0, 2, 1, 3]),
        )
    });
    let queries = queries?;
    let scale = match c.float("scale", 0.0)? {
        0.0 => 1.0 / (queries.shape[3] as f64).sqrt(),
        scale => scale,
    };
    let mut scores = matmul(&queries, &keys?.transposed(&[0, 1, 3, 2]))?.map(|x| x * scale)?;
    let [batch, _, rows, columns] = scores.shape[..] else {
        unreachable!("the operands have four axes")
    };
    let hidden = c.float("mask_filter_value", -10_000.0)?;
    let key = positions(c.graph, columns, 1)?;
    if let Some(mask) = mask {
        let is_kept = match mask.shape[..] {
            [count] if count == batch && !mask.element.is_real() => {
                zip([&key, &mask.reshaped(&[batch, 1, 1, 1])?], key.element, |[key, length]| {
                    key.less(length)
                })?
            }
            [_, length] => mask.reshaped(&[batch, 1, 1, length])?,
            [_, height, length] => mask.reshaped(&[batch, 1, height, length])?,
            _ => return Err(format!("it is not supported with a mask of {:?}", mask.shape)),
        };
        let added =
            zip([&is_kept], scores.element, |[is_kept]| is_kept.equal(0.0).real() * hidden)?;
        scores = scores.with(&added, |x, added| x + added)?;
    }
    if let Some(bias) = bias {
        scores = scores.with(bias, |x, bias| x + bias)?;
    }
    if c.flag("unidirectional", false)? {
        let added = zip([&positions(c.graph, rows, 2)?, &key], scores.element, |[query, key]| {
            query.less(key).real() * f64::from(f32::MIN)
        });
        scores = scores.with(&added?, |x, added| x + added)?;
    }
    require!(scores.rank() == 4, "its bias has too many axes");
    let mixed = matmul(&shares(&scores, &[3])?, &values?)?.transposed(&[0, 2, 1, 3]);
    mixed.reshaped(&[batch, rows, heads * mixed.shape[3]])
}
