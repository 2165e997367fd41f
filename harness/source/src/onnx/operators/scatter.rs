//! Operators that replace some of an array's items.

use overtake_array::ir::{Combine, Op};

use super::call::Lowering::One;
use super::call::{Call, Operator};
use super::indexing::{from_start, sliced};
use super::making::positions;
use super::shapes::{joined, squeezed};
use crate::onnx::Tried;
use crate::onnx::tensor::{Tensor, natural, zip};

pub const OPERATORS: &[Operator] = &[
    ("ScatterND reduction", One(scatter_points)),
    ("ScatterElements axis reduction", One(scatter_elements)),
    ("Scatter axis", One(scatter_elements)),
];

fn combine(c: &Call<'_>) -> Tried<Combine> {
    Ok(if c.choice("reduction", &["none", "add"])? == "add" {
        Combine::Add
    } else {
        Combine::Replace
    })
}

/// Sends each of the updates to a position along each of the input's first axes.
fn scatter<'g>(c: &Call<'g>, coordinates: &[Tensor<'g>]) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let updates = c.input(2)?;
    // A scatter moves reals, which hold the integers of a shape, and any short ones.
    let is_held = input.element.is_real()
        || input.element.bytes() < 4
        || c.all()?.iter().all(|x| x.is_known());
    require!(is_held, "it is not supported on {}", input.element);
    let mut ids = Tensor::of_ints(c.graph, &[], &[0])?;
    for (coordinate, &extent) in coordinates.iter().zip(&input.shape) {
        ids = ids.with(coordinate, |outer, inner| outer * extent as f64 + inner)?;
    }
    let (indexed, rest) = input.shape.split_at(coordinates.len());
    let table = input.reshaped(&[&[indexed.iter().product()], rest].concat())?.real()?;
    let rows = updates.real()?.plain()?;
    let op = Op::Scatter { table: table.plain()?, ids: ids.plain()?, rows, combine: combine(c)? };
    let result = Tensor::new(c.graph, table.element, c.graph.push(op)?).reshaped(&input.shape)?;
    zip([&result], input.element, |[x]| if input.element.is_real() { x } else { x.whole() })
}

/// One coordinate of every point. Exporters join them from ranges, which is seen here without folding
/// the join.
fn coordinate<'g>(points: &Tensor<'g>, nth: usize) -> Tried<Tensor<'g>> {
    let graph = points.graph;
    let last = points.rank() - 1;
    let op = graph.dag().op(points.compact(&natural(points.rank()))?).clone();
    let column = match op {
        Op::Concat { parts, axis } if axis == last && parts.len() == points.shape[last] => {
            let part = match *graph.dag().op(parts[nth]) {
                Op::Broadcast { of, .. } => of,
                _ => parts[nth],
            };
            Tensor::new(graph, points.element, part)
                .expanded(&[&points.shape[..last], &[1]].concat())?
        }
        _ => sliced(points, last, nth, 1, 1)?,
    };
    squeezed(&column, &[last])
}

/// Where a coordinate starts, if it only counts up along its own axis.
fn start_of_range(coordinate: &Tensor<'_>, axis: usize) -> Option<usize> {
    let mut others = (0..coordinate.rank()).filter(|&other| other != axis);
    let line = others.try_fold(coordinate.clone(), |all, other| {
        all.repeats(other).then(|| sliced(&all, other, 0, 1, 1).ok()).flatten()
    });
    let ids = line?.ints("indices").ok()?;
    ids.windows(2).all(|pair| pair[1] == pair[0] + 1).then_some(ids[0] as usize)
}

/// The input, with a block of it replaced from `starts` on. As a join, this leaves the rows independent.
fn with_block<'g>(
    input: &Tensor<'g>,
    block: &Tensor<'g>,
    starts: &[usize],
    axis: usize,
) -> Tried<Tensor<'g>> {
    let Some(&start) = starts.get(axis) else { return Ok(block.clone()) };
    let end = start + block.shape[axis];
    let part = |from: usize, to: usize| sliced(input, axis, from, to - from, 1);
    let middle = with_block(&part(start, end)?, block, starts, axis + 1)?;
    joined(vec![&part(0, start)?, &middle, &part(end, input.shape[axis])?], axis)
}

fn scatter_points<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let points = c.whole(1)?;
    let updates = c.input(2)?;
    input.require_like(updates)?;
    let (&depth, outer) = points.shape.split_last().ok_or("its indices have no axis")?;
    let suits = (1..=input.rank()).contains(&depth)
        && updates.shape == [outer, &input.shape[depth..]].concat();
    require!(
        suits,
        "indices of {:?} do not suit {:?} and {:?}",
        points.shape,
        input.shape,
        updates.shape
    );
    if updates.count() == 0 {
        return Ok(input.clone());
    }
    let coordinates = (0..depth).map(|nth| from_start(&coordinate(points, nth)?, input.shape[nth]));
    let coordinates = coordinates.collect::<Tried<Vec<_>>>()?;
    let may_be_block = outer.len() == depth && combine(c)? == Combine::Replace;
    let starts =
        coordinates.iter().enumerate().map(|(axis, coordinate)| start_of_range(coordinate, axis));
    match may_be_block.then(|| starts.collect::<Option<Vec<_>>>()).flatten() {
        Some(starts) => with_block(input, updates, &starts, 0),
        None => scatter(c, &coordinates),
    }
}

fn scatter_elements<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let axis = c.axis(0)?;
    let ids = c.whole(1)?;
    input.require_like(c.input(2)?)?;
    let rank = input.rank();
    let fits = |other: usize| other == axis || ids.shape[other] <= input.shape[other];
    let suits = ids.rank() == rank && (0..rank).all(fits) && ids.shape == c.input(2)?.shape;
    require!(suits, "indices of {:?} do not suit {:?}", ids.shape, input.shape);
    let coordinates = (0..rank).map(|other| match other == axis {
        true => from_start(ids, input.shape[axis]),
        false => positions(c.graph, ids.shape[other], rank - other),
    });
    scatter(c, &coordinates.collect::<Tried<Vec<_>>>()?)
}
