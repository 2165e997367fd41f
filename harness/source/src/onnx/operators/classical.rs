//! What scikit-learn's scalers, linear models and MLPs are converted to.

use overtake_array::ir::{Op, Reduction, Unary};

use super::call::Lowering::{Many, One};
use super::call::{Call, Operator};
use super::indexing::picked;
use super::norms::{length, over_size, shares};
use super::products::matmul;
use super::shapes::joined;
use crate::onnx::Tried;
use crate::onnx::element::Element;
use crate::onnx::tensor::Tensor;

pub const OPERATORS: &[Operator] = &[
    ("ai.onnx.ml.Scaler offset scale", One(scale)),
    ("ai.onnx.ml.Normalizer norm", One(normalise)),
    ("ai.onnx.ml.Binarizer threshold", One(binarise)),
    ("ai.onnx.ml.LinearRegressor coefficients intercepts post_transform targets", One(regress)),
    (
        "ai.onnx.ml.LinearClassifier classlabels_ints coefficients intercepts multi_class post_transform",
        Many(classify),
    ),
    ("ai.onnx.ml.ArrayFeatureExtractor", One(extract)),
    // Each row's map from classes to shares stays a row of the shares, in the classes' order.
    ("ai.onnx.ml.ZipMap classlabels_int64s classlabels_strings", One(|c| c.real(0).cloned())),
];

/// These operators give f32, whatever they take.
fn features<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    require!(matches!(input.rank(), 1 | 2), "it needs rows of features, and has {:?}", input.shape);
    Ok(input.real()?.typed(Element::F32))
}

fn scale<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let offset = c.reals("offset")?.ok_or("it has no offset")?;
    let scale = c.reals("scale")?.ok_or("it has no scale")?;
    features(c)?.with(&offset, |x, offset| x - offset)?.with(&scale, |x, scale| x * scale)
}

fn normalise<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = features(c)?;
    let axis = input.rank() - 1;
    let size = match c.choice("norm", &["MAX", "L1", "L2"])? {
        "MAX" => input.reduced(Reduction::Max, &[axis])?,
        norm => length(&input, axis, norm == "L2")?,
    };
    over_size(&input, &size)
}

fn binarise<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let threshold = c.float("threshold", 0.0)?;
    c.real(0)?.map(|x| x.number(threshold).less(x))
}

/// Each row's scores.
fn linear<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = features(c)?.lifted(2)?;
    let weights = c.reals("coefficients")?.ok_or("it has no coefficients")?;
    let depth = input.shape[1];
    let scores = matmul(
        &input,
        &weights.reshaped(&[weights.count() / depth.max(1), depth])?.transposed(&[1, 0]),
    )?;
    let intercepts = c.reals("intercepts")?.filter(|all| all.count() > 0);
    intercepts.map_or(Ok(scores.clone()), |intercepts| scores.with(&intercepts, |x, y| x + y))
}

fn transformed<'g>(c: &Call<'g>, scores: Tensor<'g>) -> Tried<Tensor<'g>> {
    match c.choice("post_transform", &["NONE", "LOGISTIC", "SOFTMAX"])? {
        "LOGISTIC" => scores.map(|x| x.apply(Unary::Sigmoid)),
        "SOFTMAX" => shares(&scores, &[1]),
        _ => Ok(scores),
    }
}

fn regress<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    transformed(c, linear(c)?)
}

fn classify<'g>(c: &Call<'g>) -> Tried<Vec<Tensor<'g>>> {
    let labels = c.ints("classlabels_ints")?.ok_or("it has no classes")?;
    let scores = linear(c)?;
    // With two classes, one score may stand for the second against the first.
    let is_binary = scores.shape[1] == 1 && labels.len() == 2;
    let ranked = if is_binary { joined(vec![&scores.map(|x| -x)?, &scores], 1)? } else { scores };
    require!(
        ranked.shape[1] == labels.len(),
        "its coefficients do not suit {} classes",
        labels.len()
    );
    let best =
        c.graph.push(Op::Reduce { function: Reduction::ArgMax, of: ranked.plain()?, axis: 1 })?;
    let best = Tensor::new(c.graph, Element::I64, best).reshaped(&ranked.shape[..1])?;
    let label = picked(&Tensor::of_ints(c.graph, &[labels.len()], &labels)?, 0, &best)?;
    require!(
        !is_binary || c.choice("post_transform", &["NONE", "LOGISTIC", "SOFTMAX"])? == "LOGISTIC",
        "one score for two classes is supported only with LOGISTIC"
    );
    Ok(vec![label, transformed(c, ranked)?])
}

fn extract<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?.lifted(2)?;
    let ids = c.whole(1)?;
    picked(&input, input.rank() - 1, &ids.reshaped(&[ids.count()])?)
}
