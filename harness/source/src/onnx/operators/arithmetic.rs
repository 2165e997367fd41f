//! Arithmetic, comparisons, logic and casts, item by item.

use overtake_array::ir::Binary;

use super::call::Lowering::One;
use super::call::{Call, Operator};
use super::folded;
use crate::onnx::Tried;
use crate::onnx::element::Element;
use crate::onnx::proto::Attribute;
use crate::onnx::tensor::{Tensor, zip};
use crate::onnx::term::Term;

/// A whole exponent up to this is done by multiplying.
const MULTIPLIED_POWER: f64 = 64.0;

pub const OPERATORS: &[Operator] = &[
    ("Add", One(|c| wrapping(c, |x, y| x + y))),
    ("Sub", One(|c| wrapping(c, |x, y| x - y))),
    ("Mul", One(|c| wrapping(c, |x, y| x * y))),
    ("Div", One(|c| wrapping(c, quotient))),
    ("Sum", One(|c| wrapping(c, |x, y| x + y))),
    ("Mean", One(|c| c.real(0).and(in_turn(c, |x, y| x + y))?.map(|x| x / c.inputs.len() as f64))),
    ("Max", One(|c| in_turn(c, Term::max))),
    ("Min", One(|c| in_turn(c, Term::min))),
    ("Neg", One(|c| wrapped(&c.input(0)?.map(|x| -x)?))),
    ("Abs", One(|c| wrapped(&c.input(0)?.map(Term::abs)?))),
    ("Sign", One(|c| c.input(0)?.map(Term::sign))),
    ("Mod fmod", One(modulo)),
    ("Pow", One(power)),
    ("Clip min max", One(clip)),
    ("Equal", One(|c| compared(c, Term::equal))),
    ("Less", One(|c| compared(c, Term::less))),
    ("Greater", One(|c| compared(c, |x, y| y.less(x)))),
    ("LessOrEqual", One(|c| compared(c, |x, y| x.with(Binary::LessEqual, y)))),
    ("GreaterOrEqual", One(|c| compared(c, |x, y| y.with(Binary::LessEqual, x)))),
    ("Not", One(|c| c.whole(0)?.map(Term::not))),
    ("And", One(|c| in_turn(c, Term::min))),
    ("Or", One(|c| in_turn(c, Term::max))),
    ("Xor", One(|c| compared(c, |x, y| x.equal(y).not()))),
    ("Where", One(choose)),
    ("Cast to saturate round_mode", One(|c| cast(c, Element::from_code(c.int("to", 0)?)?))),
    ("CastLike saturate round_mode", One(|c| cast(c, c.input(1)?.element))),
];

type Formula<'g> = fn(Term<'g>, Term<'g>) -> Term<'g>;

fn in_turn<'g>(c: &Call<'g>, formula: Formula<'g>) -> Tried<Tensor<'g>> {
    c.all()?[1..].iter().try_fold(c.input(0)?.clone(), |all, next| all.with(next, formula))
}

pub fn wrapped<'g>(tensor: &Tensor<'g>) -> Tried<Tensor<'g>> {
    tensor.map(|x| x.wrapped(tensor.element))
}

fn wrapping<'g>(c: &Call<'g>, formula: Formula<'g>) -> Tried<Tensor<'g>> {
    wrapped(&in_turn(c, formula)?)
}

fn compared<'g>(c: &Call<'g>, formula: Formula<'g>) -> Tried<Tensor<'g>> {
    let a = c.input(0)?;
    let b = c.input(1)?;
    a.require_like(b)?;
    zip([a, b], Element::Bool, |[x, y]| formula(x, y).already_whole())
}

fn choose<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let then = c.input(1)?;
    let otherwise = c.input(2)?;
    then.require_like(otherwise)?;
    zip([c.input(0)?, then, otherwise], then.element, |[mask, x, y]| mask.choose(x, y))
}

/// Integers divide toward zero.
pub fn quotient<'g>(x: Term<'g>, y: Term<'g>) -> Term<'g> {
    if x.is_int() { x.abs() / y.abs() * x.sign() * y.sign() } else { x / y }
}

/// Of reals it would have to be exact, which a quotient and a product are not.
fn modulo<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let toward_zero = c.flag("fmod", false)?;
    if c.input(0)?.element.is_real() && toward_zero {
        return folded::of_reals(c, |x, y| x % y);
    }
    c.whole(0)?.with(c.input(1)?, |x, y| match toward_zero {
        true => x - quotient(x, y) * y,
        false => x.with(Binary::Mod, y),
    })
}

fn clip<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let bounds: [(usize, Formula<'g>); 2] = [(1, Term::max), (2, Term::min)];
    let mut x = c.input(0)?.clone();
    for ((index, keep), name) in bounds.into_iter().zip(["min", "max"]) {
        // Until opset 11 the bounds are attributes.
        if let Some(bound) = c.attribute(name, Attribute::FLOAT)? {
            x = x.with(&Tensor::of_reals(c.graph, &[], &[bound.float.into()])?, keep)?;
        } else if let Some(bound) = c.optional(index) {
            x = x.with(bound, keep)?;
        }
    }
    Ok(x)
}

fn power<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let base = c.input(0)?;
    let exponent = c.input(1)?;
    let single =
        (exponent.is_known() && exponent.count() == 1).then(|| exponent.number("exponent"));
    let is_real = base.element.is_real();
    let multiplies =
        |n: f64| n.fract() == 0.0 && n.abs() <= MULTIPLIED_POWER && (is_real || n >= 0.0);
    let result = match single.transpose()? {
        Some(n) if multiplies(n) && n < 0.0 => base.map(|x| 1.0 / repeated(x, -n as u32)),
        Some(n) if multiplies(n) => wrapped(&base.map(|x| repeated(x, n as u32))?),
        _ if !is_real => return folded::of_reals(c, f64::powf),
        Some(0.5) => base.map(Term::sqrt),
        Some(-0.5) => base.map(|x| 1.0 / x.sqrt()),
        _ => zip([base, exponent], base.element, |[x, y]| real_power(x, y.real())),
    };
    result?.expanded(&exponent.shape)
}

fn repeated(x: Term<'_>, times: u32) -> Term<'_> {
    match times {
        0 => x.number(1.0),
        1 => x,
        _ => {
            let root = repeated(x, times / 2);
            if times.is_multiple_of(2) { root * root } else { root * root * x }
        }
    }
}

/// A negative base has a power only for a whole exponent; its logarithm gives the others NaN.
fn real_power<'g>(x: Term<'g>, y: Term<'g>) -> Term<'g> {
    let size = (y.equal(y.floor()).choose(x.abs(), x).log() * y).exp();
    let is_odd = y.is_odd();
    y.equal(0.0).choose(x.number(1.0), (x.less(0.0) * is_odd).choose(-size, size))
}

/// A program computes all reals alike. Whether a result in f16 is then rounded is not up to its operator.
fn cast<'g>(c: &Call<'g>, to: Element) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let fits = |end: i64| to.range().contains(&end);
    let (least, greatest) = input.element.range().into_inner();
    zip([input], to, |[x]| match to {
        Element::Real(_) => x.real(),
        _ if fits(least) && fits(greatest) => x.whole(),
        Element::Bool => x.equal(0.0).not().already_whole(),
        Element::Whole { .. } => x.whole().wrapped(to),
    })
}
