//! Functions of one real number.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use overtake_array::ir::Unary;

use super::call::Lowering::One;
use super::call::{Call, Operator};
use crate::onnx::Tried;
use crate::onnx::element::Element;
use crate::onnx::tensor::{Tensor, zip};
use crate::onnx::term::Term;

pub const OPERATORS: &[Operator] = &[
    ("Exp", One(|c| c.real(0)?.map(Term::exp))),
    ("Log", One(|c| c.real(0)?.map(Term::log))),
    ("Sqrt", One(|c| c.real(0)?.map(Term::sqrt))),
    ("Reciprocal", One(|c| c.real(0)?.map(|x| 1.0 / x))),
    ("Floor", One(|c| c.real(0)?.map(Term::floor))),
    ("Ceil", One(|c| c.real(0)?.map(|x| -(-x).floor()))),
    ("Round", One(|c| c.real(0)?.map(Term::round))),
    ("Sin", One(|c| c.real(0)?.map(|x| x.apply(Unary::Sin)))),
    ("Cos", One(|c| c.real(0)?.map(|x| x.apply(Unary::Cos)))),
    ("Atan", One(|c| c.real(0)?.map(|x| x.apply(Unary::Atan)))),
    ("Erf", One(|c| c.real(0)?.map(|x| x.apply(Unary::Erf)))),
    ("Tanh", One(|c| c.real(0)?.map(|x| x.apply(Unary::Tanh)))),
    ("Sigmoid", One(|c| c.real(0)?.map(|x| x.apply(Unary::Sigmoid)))),
    ("Softplus", One(|c| c.real(0)?.map(softplus))),
    ("Softsign", One(|c| c.real(0)?.map(|x| x / (x.abs() + 1.0)))),
    ("Mish", One(|c| c.real(0)?.map(|x| x * softplus(x).apply(Unary::Tanh)))),
    ("HardSwish", One(|c| c.real(0)?.map(|x| x * ramp(x, 1.0 / 6.0, 0.5)))),
    ("Relu", One(|c| c.input(0)?.map(|x| x.max(0.0)))),
    ("PRelu", One(|c| c.input(0)?.with(c.input(1)?, |x, slope| x.less(0.0).choose(x * slope, x)))),
    ("LeakyRelu alpha", One(|c| tuned(c, 0.01, |x, alpha| x.less(0.0).choose(x * alpha, x)))),
    ("Elu alpha", One(|c| tuned(c, 1.0, elu))),
    ("Celu alpha", One(|c| tuned(c, 1.0, celu))),
    ("Swish alpha", One(|c| tuned(c, 1.0, swish))),
    ("Selu alpha gamma", One(selu)),
    ("HardSigmoid alpha beta", One(hard_sigmoid)),
    (
        "ThresholdedRelu alpha",
        One(|c| tuned(c, 1.0, |x, alpha| x.number(alpha).less(x).choose(x, 0.0))),
    ),
    ("Gelu approximate", One(gelu)),
    ("com.microsoft.Gelu", One(|c| c.real(0)?.map(exact_gelu))),
    ("com.microsoft.BiasGelu", One(|c| c.plus(c.real(0)?.clone(), 1)?.map(exact_gelu))),
    ("com.microsoft.FastGelu", One(|c| c.plus(c.real(0)?.clone(), 1)?.map(gelu_by_tanh))),
    ("com.microsoft.QuickGelu alpha", One(|c| tuned(c, 1.702, swish))),
    ("IsInf detect_negative detect_positive", One(is_infinite)),
    ("IsNaN", One(|c| zip([c.real(0)?], Element::Bool, |[x]| x.equal(x).not().already_whole()))),
];

fn tuned<'g>(c: &Call<'g>, alpha: f32, f: fn(Term<'g>, f64) -> Term<'g>) -> Tried<Tensor<'g>> {
    let alpha = c.float("alpha", alpha)?;
    c.real(0)?.map(|x| f(x, alpha))
}

/// In a form that cannot overflow.
fn softplus(x: Term<'_>) -> Term<'_> {
    x.max(0.0) + (-x.abs()).exp().log_of_one_more()
}

fn ramp(x: Term<'_>, slope: f64, start: f64) -> Term<'_> {
    (x * slope + start).max(0.0).min(1.0)
}

fn elu(x: Term<'_>, alpha: f64) -> Term<'_> {
    x.max(0.0) + (x.min(0.0).exp() - 1.0) * alpha
}

fn celu(x: Term<'_>, alpha: f64) -> Term<'_> {
    x.max(0.0) + ((x.min(0.0) / alpha).exp() - 1.0) * alpha
}

fn selu<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let gamma = c.float("gamma", 1.050_701)?;
    tuned(c, 1.673_263_2, elu)?.map(|x| x * gamma)
}

fn hard_sigmoid<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let alpha = c.float("alpha", 0.2)?;
    let beta = c.float("beta", 0.5)?;
    c.real(0)?.map(|x| ramp(x, alpha, beta))
}

fn swish(x: Term<'_>, alpha: f64) -> Term<'_> {
    x * (x * alpha).apply(Unary::Sigmoid)
}

fn exact_gelu(x: Term<'_>) -> Term<'_> {
    x * 0.5 * ((x * FRAC_1_SQRT_2).apply(Unary::Erf) + 1.0)
}

fn gelu_by_tanh(x: Term<'_>) -> Term<'_> {
    const SLOPE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    x * ((x * x * 0.044_715 + 1.0) * x * (2.0 * SLOPE)).apply(Unary::Sigmoid)
}

fn gelu<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let is_exact = c.choice("approximate", &["none", "tanh"])? == "none";
    c.real(0)?.map(if is_exact { exact_gelu } else { gelu_by_tanh })
}

fn is_infinite<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let below = f64::from(c.flag("detect_negative", true)?);
    let above = f64::from(c.flag("detect_positive", true)?);
    let is_infinite =
        |x: Term<'g>| x.equal(f64::NEG_INFINITY) * below + (-x).equal(f64::NEG_INFINITY) * above;
    zip([c.real(0)?], Element::Bool, |[x]| is_infinite(x).already_whole())
}
