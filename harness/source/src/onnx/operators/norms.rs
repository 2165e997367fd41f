//! Softmaxes and normalisations. Along an axis that lies last, the planner makes each one stage.

use overtake_array::ir::Reduction::{Max, Sum};

use super::call::Lowering::{Many, One};
use super::call::{Call, Operator};
use super::indexing::{picked, sliced};
use super::making::positions;
use crate::onnx::Tried;
use crate::onnx::element::Element;
use crate::onnx::tensor::Tensor;

pub const OPERATORS: &[Operator] = &[
    ("Softmax axis", One(|c| softmax(c, false))),
    ("LogSoftmax axis", One(|c| softmax(c, true))),
    ("LayerNormalization axis epsilon stash_type", Many(layer_norm)),
    ("RMSNormalization axis epsilon stash_type", One(rms_norm)),
    ("BatchNormalization epsilon momentum spatial training_mode", One(batch_norm)),
    ("SimplifiedLayerNormalization axis epsilon stash_type", One(rms_norm)),
    ("com.microsoft.SkipLayerNormalization epsilon", Many(skip_layer_norm)),
    ("com.microsoft.SkipSimplifiedLayerNormalization epsilon", Many(skip_rms_norm)),
    ("com.microsoft.EmbedLayerNormalization epsilon mask_index_type", Many(embed_layer_norm)),
    ("LpNormalization axis p", One(unit_length)),
    ("LRN alpha beta bias size", One(local_response)),
    ("InstanceNormalization epsilon", One(|c| group_norm(c, channels(c)?))),
    (
        "GroupNormalization num_groups epsilon stash_type",
        One(|c| group_norm(c, c.int("num_groups", 0)? as usize)),
    ),
];

fn below_largest<'g>(input: &Tensor<'g>, axes: &[usize]) -> Tried<Tensor<'g>> {
    input.with(&input.reduced(Max, axes)?, |x, largest| x - largest)
}

/// A softmax.
pub fn shares<'g>(input: &Tensor<'g>, axes: &[usize]) -> Tried<Tensor<'g>> {
    let weights = below_largest(input, axes)?.map(|x| x.exp())?;
    weights.with(&weights.reduced(Sum, axes)?, |x, total| x * (1.0 / total))
}

fn softmax<'g>(c: &Call<'g>, logarithm: bool) -> Tried<Tensor<'g>> {
    let input = c.real(0)?;
    // Until opset 13 it runs over all the axes from the one named.
    let axes: Vec<usize> =
        if c.export.opset < 13 { (c.axis(1)?..input.rank()).collect() } else { vec![c.axis(-1)?] };
    if !logarithm {
        return shares(input, &axes);
    }
    let below = below_largest(input, &axes)?;
    let weights = below.map(|x| x.exp())?;
    // Added to the largest weight, which is 1, the others could all be rounded away.
    let ties = below.map(|x| x.equal(0.0))?.reduced(Sum, &axes)?;
    let others = below.with(&weights, |x, weight| x.equal(0.0).choose(x, weight))?;
    let excess = others.reduced(Sum, &axes)?.with(&ties, |others, ties| others + (ties - 1.0))?;
    below.with(&excess, |x, excess| x - excess.log_of_one_more())
}

/// In the form of the built-in norms, which the peers know.
fn mean<'g>(input: &Tensor<'g>, axes: &[usize]) -> Tried<Tensor<'g>> {
    let count: usize = axes.iter().map(|&axis| input.shape[axis]).product();
    input.reduced(Sum, axes)?.map(|sum| sum * (1.0 / count as f64))
}

/// One over the root of the mean square.
fn inverse_size<'g>(c: &Call<'g>, input: &Tensor<'g>, axes: &[usize]) -> Tried<Tensor<'g>> {
    let is_fused = c.node.domain == "com.microsoft";
    let epsilon = c.float("epsilon", if is_fused { 1e-12 } else { 1e-5 })?;
    mean(&input.map(|x| x * x)?, axes)?.map(|square| 1.0 / (square + epsilon).sqrt())
}

/// The result, its mean, and one over its deviation.
fn standardised<'g>(c: &Call<'g>, input: &Tensor<'g>, axes: &[usize]) -> Tried<[Tensor<'g>; 3]> {
    let mean = mean(input, axes)?;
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

fn last_axis(input: &Tensor<'_>) -> Tried<[usize; 1]> {
    Ok([input.rank().checked_sub(1).ok_or("its input has no axis")?])
}

fn skip_layer_norm<'g>(c: &Call<'g>) -> Tried<Vec<Tensor<'g>>> {
    let sum = c.plus(c.plus(c.real(0)?.clone(), 4)?, 1)?;
    let [result, mean, factor] = standardised(c, &sum, &last_axis(&sum)?)?;
    Ok(vec![scaled(&result, c.input(2)?, c.filled(3))?, mean, factor, sum])
}

fn skip_rms_norm<'g>(c: &Call<'g>) -> Tried<Vec<Tensor<'g>>> {
    let sum = c.plus(c.plus(c.real(0)?.clone(), 3)?, 1)?;
    let factor = inverse_size(c, &sum, &last_axis(&sum)?)?;
    let result = scaled(&scaled(&sum, &factor, None)?, c.input(2)?, None)?;
    Ok(vec![result, factor.map(|x| x.number(0.0))?, factor, sum])
}

/// Its results are the normed embeddings, how many tokens each row's mask keeps, and the embeddings.
fn embed_layer_norm<'g>(c: &Call<'g>) -> Tried<Vec<Tensor<'g>>> {
    let ids = c.whole(0)?;
    let [batch, tokens] = ids.shape[..] else { return Err("its ids need two axes".to_owned()) };
    let look_up = |table: usize, ids: &Tensor<'g>| {
        require!(c.real(table)?.rank() == 2, "its tables need two axes");
        picked(c.real(table)?, 0, ids)
    };
    let places = c.optional(8).cloned().map_or_else(|| positions(c.graph, tokens, 1), Ok)?;
    let mut sum = look_up(2, ids)?.with(&look_up(3, &places)?, |x, y| x + y)?;
    if let Some(segments) = c.optional(1) {
        sum = sum.with(&look_up(4, segments)?, |x, y| x + y)?;
    }
    let [result, ..] = standardised(c, &sum, &last_axis(&sum)?)?;
    let kept = match c.optional(7).filter(|mask| mask.shape == ids.shape) {
        Some(mask) => mask.map(|x| x.equal(1.0))?.reduced(Sum, &[1])?.reshaped(&[batch])?,
        None => Tensor::of_ints(c.graph, &[], &[0])?.expanded(&[batch])?,
    };
    Ok(vec![scaled(&result, c.input(5)?, c.optional(6))?, kept.typed(Element::I32), sum])
}

/// Zeros stay zeros.
pub fn over_size<'g>(input: &Tensor<'g>, size: &Tensor<'g>) -> Tried<Tensor<'g>> {
    input.with(size, |x, size| x / size.equal(0.0).choose(size.number(1.0), size))
}

pub fn length<'g>(input: &Tensor<'g>, axis: usize, is_euclidean: bool) -> Tried<Tensor<'g>> {
    match is_euclidean {
        true => input.map(|x| x * x)?.reduced(Sum, &[axis])?.map(|x| x.sqrt()),
        false => input.map(|x| x.abs())?.reduced(Sum, &[axis]),
    }
}

fn unit_length<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let power = c.int("p", 2)?;
    require!(matches!(power, 1 | 2), "its p is {power}");
    over_size(c.real(0)?, &length(c.real(0)?, c.axis(-1)?, power == 2)?)
}

fn local_response<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.real(0)?;
    let size = c.int("size", 0)?;
    require!(
        input.rank() > 1 && (1..=64).contains(&size),
        "a size of {size} does not suit {:?}",
        input.shape
    );
    let size = size as usize;
    let squares = input.map(|x| x * x)?;
    let zero = c.graph.number(input.element.dtype(), 0.0)?;
    let padded = c.graph.pad(
        squares.spelled_out(&[1])?,
        squares.place(1),
        [(size - 1) / 2, size / 2],
        zero,
    )?;
    let neighbour = |nth| sliced(&squares.changed(padded, &[1]), 1, nth, input.shape[1], 1);
    let total =
        (1..size).try_fold(neighbour(0)?, |sum, nth| sum.with(&neighbour(nth)?, |x, y| x + y))?;
    let slope = c.float("alpha", 1e-4)? / size as f64;
    let bias = c.float("bias", 1.0)?;
    let power = c.float("beta", 0.75)?;
    input.with(&total, |x, total| x * ((total * slope + bias).log() * -power).exp())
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
    require!(c.flag("spatial", true)?, "it is not supported unless it is spatial");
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
