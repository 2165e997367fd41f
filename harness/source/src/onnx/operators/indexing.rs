//! Operators that pick some of an array's items, by position.

use overtake_array::Value;
use overtake_array::ir::{Binary, Op};

use super::call::Lowering::{Many, One};
use super::call::{Call, Operator, axes_of};
use super::making::positions;
use super::shapes::squeezed;
use crate::onnx::element::Element;
use crate::onnx::graph::{Graph, Lookup};
use crate::onnx::lookups::extremes;
use crate::onnx::tensor::{Tensor, natural, zip};
use crate::onnx::{Tried, limits};

pub const OPERATORS: &[Operator] = &[
    ("Slice starts ends axes", One(slice)),
    ("Split axis split num_outputs", Many(split)),
    ("Gather axis", One(|c| picked(c.input(0)?, c.axis(0)?, c.whole(1)?))),
    ("GatherElements axis", One(gather_elements)),
    ("GatherND batch_dims", One(gather_points)),
    ("Pad mode pads value", One(pad)),
    ("Trilu upper", One(triangle)),
];

/// `length` positions from `start`, which are all within the axis.
pub fn sliced<'g>(
    input: &Tensor<'g>,
    axis: usize,
    start: usize,
    length: usize,
    step: i64,
) -> Tried<Tensor<'g>> {
    let mut shape = input.shape.clone();
    shape[axis] = length;
    if shape.contains(&0) {
        return Ok(Tensor::empty(input.graph, input.element, &shape));
    }
    if step < 0 && length > 1 {
        let ids = positions(input.graph, length, 1)?.map(|nth| nth * step as f64 + start as f64)?;
        return gathered(input, axis, &ids);
    }
    let graph = input.graph;
    let held = input.compact(input.order())?;
    let place = input.place(axis);
    let only_repeats = graph.shape(held)[place] == 1;
    let cut = if only_repeats {
        held
    } else {
        graph.slice(held, place, [start, length, step as usize])?
    };
    input.changed(cut, &[axis]).expanded(&shape)
}

fn slice<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let mut input = c.input(0)?.clone();
    let starts = c.list("starts", 1)?.ok_or("it has no starts")?;
    let ends = c.list("ends", 2)?.ok_or("it has no ends")?;
    let axes = c.list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = c.list("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    let alike = [&ends, &axes, &steps].iter().all(|list| list.len() == starts.len());
    require!(alike, "its starts, ends, axes and steps differ in length");
    require!(!steps.contains(&0), "a step is 0");
    for (nth, axis) in axes_of(&axes, input.rank())?.into_iter().enumerate() {
        let extent = input.shape[axis] as i64;
        let step = steps[nth];
        let place = |at: i64, low: i64, high: i64| {
            (if at < 0 { at + extent } else { at }).max(low).min(high)
        };
        let (start, span) = if step > 0 {
            let start = place(starts[nth], 0, extent);
            (start, place(ends[nth], 0, extent) - start)
        } else {
            let start = place(starts[nth], 0, extent - 1);
            (start, start - place(ends[nth], -1, extent - 1))
        };
        let length = (span.max(0) as u64).div_ceil(step.unsigned_abs());
        input = sliced(&input, axis, start.max(0) as usize, length as usize, step)?;
    }
    Ok(input)
}

fn split<'g>(c: &Call<'g>) -> Tried<Vec<Tensor<'g>>> {
    let input = c.input(0)?;
    let axis = c.axis(0)?;
    let count = c.node.outputs.len();
    let extent = input.shape[axis];
    let share = extent.div_ceil(count.max(1));
    let even =
        || (0..count).map(|nth| share.min(extent.saturating_sub(nth * share)) as i64).collect();
    let lengths: Vec<i64> = c.list("split", 1)?.unwrap_or_else(even);
    let total = lengths.iter().try_fold(0usize, |all, &n| all.checked_add(n.try_into().ok()?));
    require!(
        total == Some(extent) && lengths.len() == count,
        "cannot split {extent} into {count} parts of {lengths:?}"
    );
    let mut start = 0;
    let parts = lengths.into_iter().map(|length| {
        start += length as usize;
        sliced(input, axis, start - length as usize, length as usize, 1)
    });
    parts.collect()
}

/// Positions from 0, from those that may count from the end of `rows`.
pub fn from_start<'g>(ids: &Tensor<'g>, rows: usize) -> Tried<Tensor<'g>> {
    require!(matches!(ids.element, Element::Whole { .. }), "its indices are {}", ids.element);
    let graph = ids.graph;
    let held = ids.compact(ids.order())?;
    if !ids.is_known() {
        graph.lookups.borrow_mut().push(Lookup { ids: held, rows, origin: graph.origin.get() });
    } else {
        let (least, greatest) = extremes(&*graph.list(held)?).into_inner();
        let stray =
            [least, greatest].into_iter().find(|id| !(-(rows as i64)..rows as i64).contains(id));
        require!(stray.is_none(), "the index {} is outside an axis of {rows}", stray.unwrap_or(0));
    }
    zip([ids], Element::I64, |[id]| id.less(0.0).choose(id + rows as f64, id))
}

/// Exporters pick each row of a mask by its number. As a slice, that leaves the rows independent.
fn look_up(graph: &Graph, table: Value, ids: Value) -> Tried<Value> {
    if !graph.is_known(table) && graph.is_known(ids) && graph.count(ids) <= limits::LISTED {
        let list = graph.list(ids)?;
        let shape = graph.shape(table);
        let all = list.ints();
        let step = all.get(1).map_or(1, |second| second - all[0]);
        let is_within = all[0] >= 0 && all[all.len() - 1] < shape[0] as i64;
        if is_within && step > 0 && all.windows(2).all(|pair| pair[1] - pair[0] == step) {
            let rows = graph.slice(table, 0, [all[0] as usize, all.len(), step as usize])?;
            return graph.reshape(rows, &[&graph.shape(ids), &shape[1..]].concat());
        }
    }
    graph.push(Op::Gather { table, ids })
}

/// `ids` count from 0, and their axes take the place of `axis`.
pub fn gathered<'g>(input: &Tensor<'g>, axis: usize, ids: &Tensor<'g>) -> Tried<Tensor<'g>> {
    let graph = input.graph;
    let added = ids.rank();
    let shape = [&input.shape[..axis], &ids.shape, &input.shape[axis + 1..]].concat();
    limits::require_shape(&shape)?;
    let others: Vec<usize> = input.order().iter().copied().filter(|&other| other != axis).collect();
    let table = input.changed(input.spelled_out(&[axis])?, &[axis]);
    let table = table.compact(&[&[axis], &others[..]].concat())?;
    let value = look_up(graph, table, ids.compact(ids.order())?)?;
    let moved = others.iter().map(|&other| if other > axis { other + added - 1 } else { other });
    let order: Vec<usize> = ids.order().iter().map(|of_ids| axis + of_ids).chain(moved).collect();
    Tensor::in_order(graph, input.element, value, &order).expanded(&shape)
}

/// The ids may count from the end of the axis.
pub fn picked<'g>(input: &Tensor<'g>, axis: usize, ids: &Tensor<'g>) -> Tried<Tensor<'g>> {
    let shape = [&input.shape[..axis], &ids.shape, &input.shape[axis + 1..]].concat();
    if ids.count() == 0 {
        return limits::require_shape(&shape)
            .map(|()| Tensor::empty(input.graph, input.element, &shape));
    }
    let ids = from_start(ids, input.shape[axis])?;
    if ids.is_known() && ids.count() == 1 {
        return sliced(input, axis, ids.number("index")? as usize, 1, 1)?.reshaped(&shape);
    }
    gathered(input, axis, &ids)
}

/// Takes the input's first axes as one, and looks up a position along each of them.
fn at_points<'g>(input: &Tensor<'g>, coordinates: &[Tensor<'g>]) -> Tried<Tensor<'g>> {
    let graph = input.graph;
    let mut input = input.clone();
    let held = graph.shape(input.compact(&natural(input.rank()))?);
    let mut ids = Tensor::of_ints(graph, &[], &[0])?;
    for (axis, coordinate) in coordinates.iter().enumerate() {
        // Along an axis that only repeats, every position finds the same.
        input = sliced(&input, axis, 0, held[axis], 1)?;
        ids = match held[axis] {
            1 => ids.expanded(&coordinate.shape)?,
            extent => ids.with(coordinate, |outer, inner| outer * extent as f64 + inner)?,
        };
    }
    let (indexed, rest) = input.shape.split_at(coordinates.len());
    gathered(&input.reshaped(&[&[indexed.iter().product()], rest].concat())?, 0, &ids)
}

fn gather_elements<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let axis = c.axis(0)?;
    let ids = c.whole(1)?;
    let rank = input.rank();
    let fits = |other: usize| other == axis || ids.shape[other] <= input.shape[other];
    let suits = ids.rank() == rank && (0..rank).all(fits);
    require!(suits, "indices of {:?} do not suit {:?}", ids.shape, input.shape);
    let coordinates = (0..rank).map(|other| match other == axis {
        true => from_start(ids, input.shape[axis]),
        false => positions(c.graph, ids.shape[other], rank - other),
    });
    at_points(input, &coordinates.collect::<Tried<Vec<_>>>()?)
}

fn gather_points<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let ids = c.whole(1)?;
    let shared = c.int("batch_dims", 0)? as usize;
    let (&depth, outer) = ids.shape.split_last().ok_or("its indices have no axis")?;
    let suits = shared <= outer.len()
        && (1..=input.rank()).contains(&(shared + depth))
        && outer[..shared] == input.shape[..shared];
    require!(suits && depth > 0, "indices of {:?} do not suit {:?}", ids.shape, input.shape);
    let batches = (0..shared).map(|axis| positions(c.graph, outer[axis], outer.len() - axis));
    let given = (0..depth).map(|nth| {
        let position = squeezed(&sliced(ids, outer.len(), nth, 1, 1)?, &[outer.len()])?;
        from_start(&position, input.shape[shared + nth])
    });
    at_points(input, &batches.chain(given).collect::<Tried<Vec<_>>>()?)
}

fn pad<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let mut input = c.input(0)?.clone();
    let pads = c.list("pads", 1)?.ok_or("it has no pads")?;
    let axes = c.list("axes", 3)?.map(|axes| axes_of(&axes, input.rank())).transpose()?;
    let axes = axes.unwrap_or_else(|| natural(input.rank()));
    require!(pads.len() == 2 * axes.len(), "its pads do not suit {} axes", axes.len());
    let mode = c.choice("mode", &["constant", "reflect", "edge", "wrap"])?;
    let fill = match c.optional(2).filter(|fill| fill.count() > 0) {
        Some(fill) => input.require_like(fill).and_then(|()| fill.reshaped(&[])?.plain())?,
        None => c.graph.number(input.element.dtype(), c.float("value", 0.0)?)?,
    };
    for (nth, &axis) in axes.iter().enumerate() {
        let both = [pads[nth], pads[nth + axes.len()]];
        let [cut, other] = both.map(|pad| pad.min(0).unsigned_abs() as usize);
        let kept = input.shape[axis].saturating_sub(cut).saturating_sub(other);
        input = sliced(&input, axis, cut, kept, 1)?;
        let [before, after] = both.map(|pad| pad.max(0) as usize);
        limits::require_at_most(before.max(after), limits::LISTED, "items of padding")?;
        if before + after == 0 {
            continue;
        }
        input = if mode == "constant" {
            let value = input.spelled_out(&[axis])?;
            let place = input.place(axis);
            input.changed(c.graph.pad(value, place, [before, after], fill)?, &[axis])
        } else {
            let all = positions(c.graph, before + kept + after, 1)?;
            let last = kept as f64 - 1.0;
            let ids = all.map(|at| match (mode, at - before as f64) {
                ("edge", at) => at.max(0.0).min(last),
                ("wrap", at) => at.with(Binary::Mod, kept as f64),
                (_, at) => last - (at.with(Binary::Mod, 2.0 * last) - last).abs(),
            });
            gathered(&input, axis, &ids?)?
        };
        limits::require_shape(&input.shape)?;
    }
    Ok(input)
}

fn triangle<'g>(c: &Call<'g>) -> Tried<Tensor<'g>> {
    let input = c.input(0)?;
    let upper = c.flag("upper", true)?;
    let [.., rows, columns] = input.shape[..] else { return Err("it needs two axes".to_owned()) };
    let shift = if c.optional(1).is_some() { c.single("k", 1)? } else { 0 } as f64;
    let row = positions(c.graph, rows, 2)?;
    let column = positions(c.graph, columns, 1)?;
    zip([input, &row, &column], input.element, |[x, row, column]| {
        let above = column - row;
        let outside = if upper { above.less(shift) } else { above.number(shift).less(above) };
        outside.choose(x.number(0.0), x)
    })
}
