//! Constants, and arrays that follow from shapes alone.

use overtake_array::ir::Op;

use super::call::Lowering::One;
use super::call::{Call, Operator, axis_of};
use crate::onnx::element::Element;
use crate::onnx::graph::Graph;
use crate::onnx::proto::Attribute;
use crate::onnx::tensor::{Tensor, zip};
use crate::onnx::weights::Weights;
use crate::onnx::{Tried, limits};

pub const OPERATORS: &[Operator] = &[
    ("Constant value value_float value_floats value_int value_ints", One(constant)),
    ("ConstantOfShape value", One(filled)),
    ("Shape start end", One(shape)),
    ("Size", One(|c| Tensor::of_ints(c.graph, &[], &[c.input(0)?.count() as i64]))),
    ("Range stash_type", One(range)),
    ("EyeLike dtype k", One(identity)),
    ("OneHot axis", One(one_hot)),
];

pub fn stored<'g>(graph: &'g Graph, name: &str, weights: &Weights) -> Tried<Tensor<'g>> {
    if weights.count() == 0 {
        return Ok(Tensor::empty(graph, weights.element, &weights.shape));
    }
    let tensor = Tensor::new(graph, weights.element, graph.stored(name, weights)?);
    tensor.name(name);
    Ok(tensor)
}

/// The whole numbers from 0, along the first of `rank` axes.
pub fn positions(graph: &Graph, length: usize, rank: usize) -> Tried<Tensor<'_>> {
    let shape = [vec![length], vec![1; rank - 1]].concat();
    if length == 0 {
        return Ok(Tensor::empty(graph, Element::I64, &shape));
    }
    Tensor::new(graph, Element::I64, graph.push(Op::Iota { length })?).reshaped(&shape)
}

fn value<'g>(c: &Call<'g>) -> Tried<Option<Tensor<'g>>> {
    let tensor = c.attribute("value", Attribute::TENSOR)?.and_then(|found| found.tensor.as_ref());
    let name = c.node.outputs.first().map_or("", String::as_str);
    tensor.map(|tensor| stored(c.graph, name, &Weights::new(tensor, c.export.path)?)).transpose()
}

fn reals<'g>(graph: &'g Graph, shape: &[usize], floats: &[f32]) -> Tried<Tensor<'g>> {
    Tensor::of_reals(graph, shape, &Vec::from_iter(floats.iter().map(|&x| f64::from(x))))
}

fn constant<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    if let Some(found) = c.attribute("value_float", Attribute::FLOAT)? {
        reals(c.graph, &[], &[found.float])
    } else if let Some(found) = c.attribute("value_floats", Attribute::FLOATS)? {
        reals(c.graph, &[found.floats.len()], &found.floats)
    } else if let Some(found) = c.attribute("value_int", Attribute::INT)? {
        Tensor::of_ints(c.graph, &[], &[found.int])
    } else if let Some(ints) = c.ints("value_ints")? {
        Tensor::of_ints(c.graph, &[ints.len()], &ints)
    } else {
        value(c)?.ok_or_else(|| "it has no value".to_owned())
    }
}

fn filled<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let item = value(c)?.map_or_else(|| reals(c.graph, &[], &[0.0]), |item| item.reshaped(&[]))?;
    item.expanded(&limits::shape_of(&c.input(0)?.ints("shape")?)?)
}

fn shape<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let shape = &c.input(0)?.shape;
    let rank = c.input(0)?.rank() as i64;
    let place = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let part = shape.get(place(c.int("start", 0)?)..place(c.int("end", rank)?)).unwrap_or_default();
    Tensor::of_ints(c.graph, &[part.len()], &part.iter().map(|&n| n as i64).collect::<Vec<_>>())
}

fn range<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let start = c.input(0)?;
    let limit = c.input(1)?;
    let step = c.input(2)?;
    start.require_like(step)?;
    let count = ((limit.number("limit")? - start.number("start")?) / step.number("delta")?).ceil();
    require!(count.is_finite(), "its delta is 0, or its ends are not finite");
    limits::require_shape(&[count as usize])?;
    let start = start.reshaped(&[])?;
    let step = step.reshaped(&[])?;
    let counting = positions(c.graph, count as usize, 1)?;
    zip([&counting, &start, &step], start.element, |[nth, start, step]| {
        start + step * if step.is_int() { nth } else { nth.real() }
    })
}

fn identity<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let [rows, columns] = input.shape[..] else { return Err("it needs two axes".to_owned()) };
    let element = match c.int("dtype", 0)? {
        0 => input.element,
        code => Element::from_code(code)?,
    };
    let shift = c.int("k", 0)? as f64;
    zip(
        [&positions(c.graph, rows, 2)?, &positions(c.graph, columns, 1)?],
        element,
        |[row, column]| {
            let is_one = (column - row).equal(shift);
            if element.is_real() { is_one.real() } else { is_one }
        },
    )
}

fn one_hot<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let ids = c.input(0)?;
    let depth = c.input(1)?.number("depth")?.trunc();
    let values = c.input(2)?;
    require!(values.shape == [2] && depth >= 1.0, "it needs a depth, and two values");
    limits::require_at_most(depth as usize, limits::LISTED, "classes")?;
    let axis = axis_of(c.int("axis", -1)?, ids.rank() + 1)?;
    let ids = ids.reshaped(&[&ids.shape[..axis], &[1], &ids.shape[axis..]].concat())?;
    let classes = positions(c.graph, depth as usize, ids.rank() - axis)?;
    let [off, on] = [0, 1].map(|nth| super::indexing::sliced(values, 0, nth, 1, 1));
    zip([&ids, &classes, &on?, &off?], values.element, |[id, class, on, off]| {
        id.whole().equal(class).max((id.whole() + depth).equal(class)).choose(on, off)
    })
}
