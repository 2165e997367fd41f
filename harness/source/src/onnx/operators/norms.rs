//! Softmaxes and normalisations. Along an axis that lies last, the planner makes each one stage.

use overtake_array::ir::Reduction::{Max, Sum};

use super::call::Lowering::{Many, One};
use super::call::{Call, Operator};
use crate::onnx::Tried;
use crate::onnx::tensor::Tensor;

pub const OPERATORS: &[Operator] = &[
    ("Softmax axis", One(|c| softmax(c, false))),
    ("LogSoftmax axis", One(|c| softmax(c, true))),
    ("LayerNormalization axis epsilon stash_type", Many(layer_norm)),
    ("RMSNormalization axis epsilon stash_type", One(rms_norm)),
    ("BatchNormalization epsilon momentum training_mode", One(batch_norm)),
    ("InstanceNormalization epsilon", One(|c| group_norm(c, channels(c)?))),
    (
        "GroupNormalization num_groups epsilon stash_type",
        One(|c| group_norm(c, c.int("num_groups", 0)? as usize)),
    ),
];

fn softmax<'g>(c: &Call<'g>, logarithm: bool) -> Tried<Tensor<'g>> {
    let input = c.real(0)?;
    // Until opset 13 it runs over all the axes from the one named.
    let axes: Vec<usize> =
        if c.export.opset < 13 { (c.axis(1)?..input.rank()).collect() } else { vec![c.axis(-1)?] };
    let below = input.with(&input.reduced(Max, &axes)?, |x, largest| x - largest)?;
    let weights = below.map(|x| x.exp())?;
    if !logarithm {
        return weights.with(&weights.reduced(Sum, &axes)?, |x, total| x * (1.0 / total));
    }
    // Added to the largest weight, which is 1, the others could all be rounded away.
    let ties = below.map(|x| x.equal(0.0))?.reduced(Sum, &axes)?;
    let others = below.with(&weights, |x, weight| x.equal(0.0).choose(x, weight))?;
    let excess = others.reduced(Sum, &axes)?.with(&ties, |others, ties| others + (ties - 1.0))?;
    below.with(&excess, |x, excess| x - excess.log_of_one_more())
}

/// One over the root of the mean square.
fn inverse_size<'g>(c: &Call<'g>, input: &Tensor<'g>, axes: &[usize]) -> Tried<Tensor<'g>> {
    let epsilon = c.float("epsilon", 1e-5)?;
    input.map(|x| x * x)?.mean(axes)?.map(|square| 1.0 / (square + epsilon).sqrt())
}

/// The result, its mean, and one over its deviation.
fn standardised<'g>(c: &Call<'g>, input: &Tensor<'g>, axes: &[usize]) -> Tried<[Tensor<'g>; 3]> {
    let mean = input.mean(axes)?;
    let centred = input.with(&mean, |x, mean| x - mean)?;
    let factor = inverse_size(c, &centred, axes)?;
    Ok([centred.with(&factor, |x, factor| x * factor)?, mean, factor])
}

fn scaled<'g>(x: &Tensor<'g>, gain: &Tensor<'g>, bias: Option<&Tensor<'g>>) -> Tried<Tensor<'g>> {
    let scaled = x.with(gain, |x, gain| x * gain)?;
    bias.map_or(Ok(scaled.clone()), |bias| scaled.with(bias, |x, bias| x + bias))
}

fn trailing(c: &Call<'_>) -> Tried<Vec<usize>> {
    Ok((c.axis(-1)?..c.input(0)?.rank()).collect())
}

fn layer_norm<'g>(c: &Call<'g>) -> Tried<Vec<Tensor<'g>>> {
    let [result, mean, factor] = standardised(c, c.real(0)?, &trailing(c)?)?;
    Ok(vec![scaled(&result, c.input(1)?, c.optional(2))?, mean, factor])
}

fn rms_norm<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.real(0)?;
    scaled(&scaled(input, &inverse_size(c, input, &trailing(c)?)?, None)?, c.input(1)?, None)
}

fn channels(c: &Call<'_>) -> Tried<usize> {
    Ok(c.real(0)?.shape.get(1).copied().unwrap_or(1))
}

/// A list of one number for each channel, shaped to meet an array of `rank` axes.
pub fn by_channel<'g>(list: &Tensor<'g>, channels: usize, rank: usize) -> Tried<Tensor<'g>> {
    list.reshaped(&[vec![channels], vec![1; rank.saturating_sub(2)]].concat())
}

fn batch_norm<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let trains = c.node.outputs.iter().skip(1).any(|name| !name.is_empty());
    require!(
        !trains && !c.flag("training_mode", false)?,
        "training mode is not supported; export the model after eval()"
    );
    let input = c.real(0)?;
    let epsilon = c.float("epsilon", 1e-5)?;
    let list = |index| by_channel(c.input(index)?, channels(c)?, input.rank());
    let gain = list(1)?.with(&list(4)?, |gain, variance| gain / (variance + epsilon).sqrt())?;
    // Folding the mean into the bias would lose a small deviation beside a large mean.
    scaled(&input.with(&list(3)?, |x, mean| x - mean)?, &gain, Some(&list(2)?))
}

fn group_norm<'g>(c: &Call<'g>, groups: usize) -> Tried<Tensor<'g>> {
    let input = c.real(0)?;
    let channels = channels(c)?;
    let divides = input.rank() >= 2 && groups > 0 && channels.is_multiple_of(groups);
    require!(divides, "{:?} does not have {groups} groups of channels", input.shape);
    let shape = [&input.shape[..1], &[groups, channels / groups], &input.shape[2..]].concat();
    let axes: Vec<usize> = (2..shape.len()).collect();
    let [result, ..] = standardised(c, &input.reshaped(&shape)?, &axes)?;
    // Until opset 21 there is a number for each group, and not for each channel.
    let list = |index| {
        let parameter = c.input(index)?;
        parameter.reshaped(
            &[vec![groups, parameter.count() / groups], vec![1; input.rank() - 2]].concat(),
        )
    };
    scaled(&result, &list(1)?, Some(&list(2)?))?.reshaped(&input.shape)
}
