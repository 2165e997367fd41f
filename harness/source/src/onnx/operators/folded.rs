//! Operators that no engine has, and that are computed here where they depend on no input's contents.

use super::arithmetic::wrapped;
use super::call::Lowering::One;
use super::call::{Call, Operator, axis_of};
use super::indexing::picked;
use crate::onnx::Tried;
use crate::onnx::tensor::{Tensor, common_shape};

pub const OPERATORS: &[Operator] = &[
    ("Tan", One(|c| of_real(c, f64::tan))),
    ("Asin", One(|c| of_real(c, f64::asin))),
    ("Acos", One(|c| of_real(c, f64::acos))),
    ("Sinh", One(|c| of_real(c, f64::sinh))),
    ("Cosh", One(|c| of_real(c, f64::cosh))),
    ("Asinh", One(|c| of_real(c, f64::asinh))),
    ("Acosh", One(|c| of_real(c, f64::acosh))),
    ("Atanh", One(|c| of_real(c, f64::atanh))),
    ("BitwiseAnd", One(|c| of_ints(c, |x, y| x & y))),
    ("BitwiseOr", One(|c| of_ints(c, |x, y| x | y))),
    ("BitwiseXor", One(|c| of_ints(c, |x, y| x ^ y))),
    ("BitwiseNot", One(|c| wrapped(&c.whole(0)?.map(|x| -1.0 - x)?))),
    ("BitShift direction", One(shift)),
    ("NonZero", One(non_zero)),
    ("Compress axis", One(compress)),
];

/// Numbers in the shape and the type of `like`.
fn like<'g>(like: &Tensor<'g>, numbers: impl Iterator<Item = f64>) -> Tried<Tensor<'g>> {
    let tensor = match like.element.is_real() {
        true => Tensor::of_reals(like.graph, &like.shape, &Vec::from_iter(numbers)),
        false => {
            Tensor::of_ints(like.graph, &like.shape, &Vec::from_iter(numbers.map(|x| x as i64)))
        }
    };
    wrapped(&tensor?.typed(like.element))
}

fn of_real<'g>(c: &Call<'g>, function: fn(f64) -> f64) -> Tried<Tensor<'g>> {
    like(c.real(0)?, c.real(0)?.numbers("input")?.into_iter().map(function))
}

/// The first two inputs, in one shape.
fn pair<'g>(c: &Call<'g>) -> Tried<[Tensor<'g>; 2]> {
    let shape = common_shape(&c.input(0)?.shape, &c.input(1)?.shape)?;
    Ok([c.input(0)?.expanded(&shape)?, c.input(1)?.expanded(&shape)?])
}

pub fn of_reals<'g>(c: &Call<'g>, function: fn(f64, f64) -> f64) -> Tried<Tensor<'g>> {
    let [a, b] = pair(c)?;
    let pairs = a.numbers("first input")?.into_iter().zip(b.numbers("second input")?);
    like(&a, pairs.map(|(x, y)| function(x, y)))
}

fn of_ints<'g>(c: &Call<'g>, function: fn(i64, i64) -> i64) -> Tried<Tensor<'g>> {
    let [a, b] = pair(c)?;
    let pairs = a.ints("first input")?.into_iter().zip(b.ints("second input")?);
    let results: Vec<i64> = pairs.map(|(x, y)| function(x, y)).collect();
    wrapped(&Tensor::of_ints(c.graph, &a.shape, &results)?.typed(a.element))
}

fn shift<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    match c.choice("direction", &["LEFT", "RIGHT"])? {
        "LEFT" => of_ints(c, |x, by| x.unbounded_shl(by.try_into().unwrap_or(u32::MAX))),
        _ => of_ints(c, |x, by| x.unbounded_shr(by.try_into().unwrap_or(u32::MAX))),
    }
}

fn places_set(input: &Tensor<'_>, what: &str) -> Tried<Vec<i64>> {
    Ok((0..).zip(input.numbers(what)?).filter(|&(_, x)| x != 0.0).map(|(at, _)| at).collect())
}

fn non_zero<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let shape = &c.input(0)?.shape;
    let places = places_set(c.input(0)?, "input")?;
    let coordinates = (0..shape.len()).flat_map(|axis| {
        let inner: usize = shape[axis + 1..].iter().product();
        places.iter().map(move |&at| (at as usize / inner % shape[axis]) as i64)
    });
    Tensor::of_ints(c.graph, &[shape.len(), places.len()], &Vec::from_iter(coordinates))
}

/// Only the condition has to be known.
fn compress<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let places = places_set(c.input(1)?, "condition")?;
    let ids = Tensor::of_ints(c.graph, &[places.len()], &places)?;
    match c.int("axis", i64::MIN)? {
        i64::MIN => picked(&input.reshaped(&[input.count()])?, 0, &ids),
        axis => picked(input, axis_of(axis, input.rank())?, &ids),
    }
}

pub fn running_sum<'g>(
    input: &Tensor<'g>,
    axis: usize,
    exclusive: bool,
    reverse: bool,
) -> Tried<Tensor<'g>> {
    let mut numbers = input.numbers("input")?;
    let length = input.shape[axis];
    let inner: usize = input.shape[axis + 1..].iter().product();
    for line in 0..numbers.len() / length {
        let mut sum = 0.0;
        for nth in 0..length {
            let along = if reverse { length - 1 - nth } else { nth };
            let cell = &mut numbers[(line / inner * length + along) * inner + line % inner];
            let before = sum;
            sum += *cell;
            *cell = if exclusive { before } else { sum };
        }
    }
    like(input, numbers.into_iter())
}
