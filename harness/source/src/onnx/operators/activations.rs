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
    ("Round", One(|c| c.real(0)?.map(round))),
    ("Sin", One(|c| c.real(0)?.map(|x| x.apply(Unary::Sin)))),
    ("Cos", One(|c| c.real(0)?.map(|x| x.apply(Unary::Cos)))),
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
    ("Swish alpha", One(|c| tuned(c, 1.0, |x, alpha| x * (x * alpha).apply(Unary::Sigmoid)))),
    ("Selu alpha gamma", One(selu)),
    ("HardSigmoid alpha beta", One(hard_sigmoid)),
    ("Gelu approximate", One(gelu)),
    ("IsNaN", One(|c| zip([c.real(0)?], Element::Bool, |[x]| x.equal(x).not().whole()))),
];

fn tuned<'g>(c: &Call<'g>, alpha: f32, f: fn(Term<'g>, f64) -> Term<'g>) -> Tried<Tensor<'g>> {
    let alpha = c.float("alpha", alpha)?;
    c.real(0)?.map(|x| f(x, alpha))
}

/// A half goes to the even neighbour.
fn round(x: Term<'_>) -> Term<'_> {
    let below = x.floor();
    let over = x - below;
    let is_odd = below.is_odd();
    below + over.equal(0.5).choose(is_odd, over.number(0.5).less(over))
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

fn gelu<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    const SLOPE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    let is_exact = c.choice("approximate", &["none", "tanh"])? == "none";
    c.real(0)?.map(|x| match is_exact {
        true => x * 0.5 * ((x * FRAC_1_SQRT_2).apply(Unary::Erf) + 1.0),
        false => x * ((x * x * 0.044_715 + 1.0) * x * (2.0 * SLOPE)).apply(Unary::Sigmoid),
    })
}
