//! Operators that rearrange, join or repeat whole arrays.

use overtake_array::ir::Op;

use super::call::Lowering::{Many, One};
use super::call::{Call, Operator, axes_of, axis_of};
use crate::onnx::element::Element;
use crate::onnx::tensor::{Tensor, natural, zip};
use crate::onnx::{Tried, limits};

pub const OPERATORS: &[Operator] = &[
    ("Identity", One(|c| c.input(0).cloned())),
    // Its inputs are by now the results of the branch that is taken.
    ("If", Many(|c| Ok(c.all()?.into_iter().cloned().collect()))),
    ("Dropout ratio seed", Many(dropout)),
    ("Reshape allowzero", One(reshape)),
    ("Flatten axis", One(flatten)),
    ("Squeeze axes", One(squeeze)),
    ("Unsqueeze axes", One(unsqueeze)),
    ("Transpose perm", One(transpose)),
    ("Expand", One(|c| c.input(0)?.expanded(&limits::shape_of(&c.input(1)?.ints("shape")?)?))),
    ("Tile", One(tile)),
    ("Concat axis", One(concat)),
    ("DepthToSpace blocksize mode", One(depth_to_space)),
    ("SpaceToDepth blocksize", One(space_to_depth)),
];

fn dropout<'g>(c: &Call<'g>) -> Tried<Vec<Tensor<'g>>> {
    let trains = c.optional(2).is_some() && c.single("training_mode", 2)? != 0;
    require!(!trains, "training mode is not supported; export the model after eval()");
    let input = c.input(0)?;
    Ok(vec![input.clone(), zip([input], Element::Bool, |[x]| x.number(1.0).whole())?])
}

fn reshape<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let asked = c.input(1)?.ints("shape")?;
    let copies = !c.flag("allowzero", false)?;
    let open = asked.iter().position(|&extent| extent == -1);
    let extents = asked.iter().enumerate().map(|(axis, &extent)| match input.shape.get(axis) {
        _ if open == Some(axis) => 1,
        Some(&copied) if extent == 0 && copies => copied as i64,
        _ => extent,
    });
    let mut shape = limits::shape_of(&extents.collect::<Vec<_>>())?;
    let rest: usize = shape.iter().product();
    if let Some(axis) = open {
        let divides = rest > 0 && input.count().is_multiple_of(rest);
        require!(divides, "cannot reshape {:?} to {asked:?}", input.shape);
        shape[axis] = input.count() / rest;
    }
    input.reshaped(&shape)
}

fn flatten<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let axis = c.int("axis", 1)?;
    let rank = input.rank();
    let axis = if axis == rank as i64 { rank } else { axis_of(axis, rank)? };
    let (rows, columns) = input.shape.split_at(axis);
    input.reshaped(&[rows.iter().product(), columns.iter().product()])
}

/// Without these axes, which have length 1.
pub fn squeezed<'g>(input: &Tensor<'g>, axes: &[usize]) -> Tried<Tensor<'g>> {
    let kept = (0..input.rank()).filter(|axis| !axes.contains(axis));
    input.reshaped(&kept.map(|axis| input.shape[axis]).collect::<Vec<_>>())
}

fn squeeze<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let axes = match c.list("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes_of(&axes, input.rank())?,
        None => (0..input.rank()).filter(|&axis| input.shape[axis] == 1).collect(),
    };
    squeezed(input, &axes)
}

fn unsqueeze<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let axes = c.list("axes", 1)?.ok_or("it has no axes")?;
    limits::require_shape(&vec![1; axes.len()])?;
    let mut axes = axes_of(&axes, input.rank() + axes.len())?;
    let mut shape = input.shape.clone();
    axes.sort_unstable();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    input.reshaped(&shape)
}

fn transpose<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let rank = c.input(0)?.rank();
    let axes = match c.ints("perm")? {
        Some(axes) => axes_of(&axes, rank)?,
        None => (0..rank).rev().collect(),
    };
    require!(axes.len() == rank, "{axes:?} does not permute the axes of {:?}", input.shape);
    Ok(input.transposed(&axes))
}

fn tile<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let mut tiled = c.input(0)?.clone();
    let repeats = limits::shape_of(&c.input(1)?.ints("repeats")?)?;
    require!(repeats.len() == tiled.rank(), "{repeats:?} does not suit {:?}", tiled.shape);
    for (axis, times) in repeats.into_iter().enumerate().filter(|(_, times)| *times != 1) {
        let (before, after) = tiled.shape.split_at(axis);
        let repeated = tiled.reshaped(&[before, &[1], after].concat())?;
        let repeated = repeated.expanded(&[before, &[times], after].concat())?;
        tiled = repeated.reshaped(&[before, &[times * after[0]], &after[1..]].concat())?;
    }
    Ok(tiled)
}

fn blocks(c: &Call<'_>) -> Tried<([usize; 4], usize)> {
    let size = c.int("blocksize", 0)?;
    let shape = c.input(0)?.shape[..].try_into().map_err(|_| "it needs four axes")?;
    require!((1..=1 << 10).contains(&size), "its blocksize is {size}");
    Ok((shape, size as usize))
}

fn depth_to_space<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let ([batch, channels, height, width], size) = blocks(c)?;
    let depth = channels / (size * size);
    let (parts, axes) = match c.choice("mode", &["DCR", "CRD"])? {
        "DCR" => ([batch, size, size, depth, height, width], [0, 3, 4, 1, 5, 2]),
        _ => ([batch, depth, size, size, height, width], [0, 1, 4, 2, 5, 3]),
    };
    c.input(0)?.reshaped(&parts)?.transposed(&axes).reshaped(&[
        batch,
        depth,
        height * size,
        width * size,
    ])
}

fn space_to_depth<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let ([batch, channels, height, width], size) = blocks(c)?;
    let parts =
        c.input(0)?.reshaped(&[batch, channels, height / size, size, width / size, size])?;
    parts.transposed(&[0, 3, 5, 1, 2, 4]).reshaped(&[
        batch,
        channels * size * size,
        height / size,
        width / size,
    ])
}

fn concat<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    joined(c.all()?, c.axis(0)?)
}

/// There is at least one part, and the first has that axis.
pub fn joined<'g>(mut parts: Vec<&Tensor<'g>>, axis: usize) -> Tried<Tensor<'g>> {
    let first = parts[0];
    let graph = first.graph;
    // Exporters join an empty list of any rank.
    parts.retain(|part| part.count() > 0);
    let Some(leader) = parts.iter().find(|part| !part.is_known()).or(parts.first()) else {
        return Ok(first.clone());
    };
    for part in &parts {
        leader.require_like(part)?;
        let agrees = |other: usize| other == axis || part.shape[other] == leader.shape[other];
        require!(
            [part.rank(), leader.rank()] == [first.rank(); 2]
                && natural(first.rank()).into_iter().all(agrees),
            "cannot join {:?} and {:?} along axis {axis}",
            leader.shape,
            part.shape
        );
    }
    // An axis along which every part only repeats goes on repeating.
    let held = parts
        .iter()
        .map(|part| part.changed(part.spelled_out(&[axis])?, &[axis]).compact(leader.order()));
    let held = held.collect::<Tried<Vec<_>>>()?;
    let place = leader.place(axis);
    let shapes = held.iter().map(|&value| graph.shape(value));
    let widest = shapes.reduce(|a, b| a.iter().zip(b).map(|(&a, b)| a.max(b)).collect());
    let parts = held.iter().map(|&value| {
        let mut shape = widest.clone().unwrap_or_default();
        shape[place] = graph.shape(value)[place];
        graph.broadcast(value, &shape)
    });
    let joined = match &parts.collect::<Tried<Vec<_>>>()?[..] {
        [only] => *only,
        parts => graph.push(Op::Concat { parts: parts.to_vec(), axis: place })?,
    };
    let joined = leader.changed(joined, &[axis]);
    limits::require_shape(&joined.shape).map(|()| joined)
}
