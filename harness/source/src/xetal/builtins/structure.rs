//! The functions that arrange items. How they arrange them must be known before any input is.

use crate::xetal::arrays::{Array, Cell, Cut, Known, Operations, Type, evenly_spaced, spaced};
use crate::xetal::fault::{Tried, error, require};
use crate::xetal::interpret::{Interpreter, Value};
use crate::xetal::limits;

pub(super) fn require_axis(of: &Array, axis: usize) -> Tried<()> {
    require!(axis < of.shape.len(), "there is no axis {} in {of}", axis + 1);
    Ok(())
}

pub(in crate::xetal) fn to_front(of: &Array, axis: usize) -> Tried<Array> {
    require_axis(of, axis)?;
    of.with_axis_moved(axis, 0)
}

fn lengths(operations: &mut Operations, of: &Array, what: &str) -> Tried<Vec<usize>> {
    require!(of.shape.len() < 2, "{what} must be a number or a vector, not {of}");
    let each = operations.counts(of, what)?.into_iter().map(|n| {
        require!(n >= 0, "{what} cannot have {n}");
        Ok(n as usize)
    });
    each.collect()
}

pub(super) fn shape(_: &mut Operations, of: &Array) -> Tried<Array> {
    Ok(Array::vector(Type::Int, of.shape.iter().map(|&extent| extent as Cell).collect()))
}

pub(super) fn tally(_: &mut Operations, of: &Array) -> Tried<Array> {
    Ok(Array::single(Type::Int, of.shape.first().map_or(1, |&extent| extent as Cell)))
}

pub(super) fn range(operations: &mut Operations, first: usize, length: &Array) -> Tried<Array> {
    let length = operations.count(length, "the length")?;
    require!(length >= 0, "the length cannot be {length}");
    limits::require_shape(&[length as usize])?;
    Ok(Array::new(Type::Int, Known::range(first, length as usize)))
}

pub(super) fn first(operations: &mut Operations, of: &Array) -> Tried<Array> {
    require!(of.shape.first() != Some(&0), "there is no first item in {of}");
    operations.cell(&of.with_axis()?, 0)
}

pub(super) fn reverse(operations: &mut Operations, of: &Array) -> Tried<Array> {
    let Some(&length) = of.shape.first() else { return Ok(of.clone()) };
    operations.budget.hold(&[length])?;
    operations.pick(of, (0..length).rev().collect())
}

pub(super) fn require_shape(
    operations: &mut Operations,
    shape: &Array,
    of: &Array,
) -> Tried<Array> {
    let shape = lengths(operations, shape, "the shape")?;
    require!(shape == of.shape, "the shape must be {}, and the array is {of}", spaced(&shape));
    Ok(of.clone())
}

/// Items are used again as needed. Where whole copies fill the last axes, that is only a spread.
pub(super) fn reshape(operations: &mut Operations, shape: &Array, of: &Array) -> Tried<Array> {
    let shape = lengths(operations, shape, "the shape")?;
    limits::require_shape(&shape)?;
    let wanted = shape.iter().product::<usize>();
    let has = of.count();
    if wanted == 0 {
        return Ok(Array::new(of.kind, Known::new(&shape, Vec::new())));
    }
    require!(has > 0, "the shape {} cannot be filled from {of}", spaced(&shape));
    if let Some(split) = (0..=shape.len()).find(|&at| shape[at..].iter().product::<usize>() == has)
    {
        return operations.reshape(of, &shape[split..])?.spread(&shape[..split], &[]);
    }
    let copies = wanted.div_ceil(has);
    let all = operations.reshape(&of.spread(&[copies], &[])?, &[copies * has])?;
    let used = operations.slice(&all, 0, Cut::run(0, wanted))?;
    operations.reshape(&used, &shape)
}

/// Taking more than there is adds zeros, or spaces.
pub(super) fn take(operations: &mut Operations, count: &Array, of: &Array) -> Tried<Array> {
    let count = operations.count(count, "the count")?;
    let of = of.with_axis()?;
    let wanted = count.unsigned_abs() as usize;
    let has = of.shape[0];
    if wanted <= has {
        return operations.slice(
            &of,
            0,
            Cut::run(if count < 0 { has - wanted } else { 0 }, wanted),
        );
    }
    let has_fill = of.count() > 0 && of.kind != Type::Box;
    require!(has_fill, "there is nothing to take {wanted} from in {of}");
    let fill = Array::single(of.kind, if of.kind == Type::Char { ' '.into() } else { 0 });
    let fill = fill.spread(&[&[wanted - has], &of.shape[1..]].concat(), &[])?;
    operations.join(&if count < 0 { [fill, of] } else { [of, fill] }, 0)
}

pub(super) fn drop(operations: &mut Operations, count: &Array, of: &Array) -> Tried<Array> {
    let count = operations.count(count, "the count")?;
    let of = of.with_axis()?;
    let dropped = of.shape[0].min(count.unsigned_abs() as usize);
    operations.slice(&of, 0, Cut::run(if count < 0 { 0 } else { dropped }, of.shape[0] - dropped))
}

pub(super) fn replicate(operations: &mut Operations, counts: &Array, of: &Array) -> Tried<Array> {
    let of = if of.shape.is_empty() {
        of.spread(&counts.with_axis()?.shape[..1], &[])?
    } else {
        of.clone()
    };
    let each =
        if counts.shape.is_empty() { counts.spread(&of.shape[..1], &[])? } else { counts.clone() };
    let each = lengths(operations, &each, "the counts")?;
    require!(
        each.len() == of.shape[0],
        "the lengths differ: the left is {counts}, and the right is {of}"
    );
    operations.budget.hold(&[each.iter().fold(0, |sum, &n| n.saturating_add(sum))])?;
    let positions = each.into_iter().enumerate().flat_map(|(at, n)| std::iter::repeat_n(at, n));
    operations.pick(&of, positions.collect())
}

/// Axis `i` becomes the axis that item `i` names.
pub(super) fn permute(operations: &mut Operations, targets: &Array, of: &Array) -> Tried<Array> {
    let targets = lengths(operations, targets, "the order")?;
    let rank = of.shape.len();
    let order: Vec<usize> =
        (1..=rank).filter_map(|axis| targets.iter().position(|&t| t == axis)).collect();
    require!(
        order.len() == rank && targets.len() == rank,
        "the order must list each axis once: the left is {:.40}, and the right is {of}",
        spaced(&targets)
    );
    operations.transpose(of, &order)
}

pub(super) fn transpose(me: &mut Interpreter<'_>, given: &[Value], axes: &[usize]) -> Tried<Value> {
    let of = given[0].array()?;
    axes.iter().try_for_each(|&axis| require_axis(of, axis))?;
    let mut order: Vec<usize> = (0..of.shape.len()).collect();
    match *axes {
        [] => order.reverse(),
        [a, b] => order.swap(a, b),
        _ => return error("its subscript is the two axes to swap"),
    }
    me.operations.transpose(of, &order).map(Value::from)
}

/// A single value extends to a cell, and an array of one axis fewer is a cell.
pub(super) fn join(me: &mut Interpreter<'_>, given: &[Value], axes: &[usize]) -> Tried<Value> {
    require!(axes.len() < 2, "it joins along one axis");
    let left = given[0].array()?;
    let right = given[1].array()?;
    let axis = axes.first().copied().unwrap_or(0);
    let larger = if left.shape.len() < right.shape.len() { right } else { left }.with_axis()?;
    require_axis(&larger, axis)?;
    let mut cell = larger.shape.clone();
    cell.remove(axis);
    let part = |of: &Array| {
        let mut rest = of.shape.clone();
        if rest.is_empty() || rest == cell {
            let whole = if rest.is_empty() { of.spread(&cell, &[])? } else { of.clone() };
            return whole.spread(&[1], &[])?.with_axis_moved(0, axis);
        }
        let fits = rest.len() > cell.len() && { (rest.remove(axis), rest == cell).1 };
        require!(fits, "the shapes differ: the left is {left}, and the right is {right}");
        Ok(of.clone())
    };
    me.operations.join(&[part(left)?, part(right)?], axis).map(Value::from)
}

/// A list of amounts gives a new first axis for each axis that is turned.
pub(super) fn rotate(me: &mut Interpreter<'_>, given: &[Value], axes: &[usize]) -> Tried<Value> {
    let left = given[0].array()?;
    let of = given[1].array()?;
    require!(left.shape.len() < 2, "the amounts must be a number or a vector, not {left}");
    let amounts = me.operations.counts(left, "an amount")?;
    let axes = if axes.is_empty() { &[0] } else { axes };
    if of.shape.is_empty() && axes == [0] {
        return of.spread(&left.shape, &[]).map(Value::from);
    }
    axes.iter().try_for_each(|&axis| require_axis(of, axis))?;
    let mut result = of.clone();
    for (added, &axis) in axes.iter().rev().enumerate() {
        result = turned(me.operations, &result, added + axis, &amounts)?
            .with_axis_moved(added + axis, 0)?;
    }
    let lists = left.shape.repeat(axes.len());
    me.operations.reshape(&result, &[&lists[..], &of.shape].concat()).map(Value::from)
}

/// Replaces `axis` with two: which amount, and the position.
fn turned(operations: &mut Operations, of: &Array, axis: usize, amounts: &[i64]) -> Tried<Array> {
    let length = of.shape[axis];
    let mut shape = of.shape.clone();
    shape.insert(axis, amounts.len());
    limits::require_shape(&shape)?;
    if shape.contains(&0) {
        return Ok(Array::new(of.kind, Known::new(&shape, Vec::new())));
    }
    let wrapped = |amount: i128| amount.rem_euclid(length as i128) as usize;
    let start = wrapped(amounts[0].into());
    let beyond: Vec<usize> =
        amounts.iter().map(|&n| wrapped(i128::from(n) - start as i128)).collect();
    // Evenly rising amounts are windows on one longer turn. Others take a turn each.
    let Some(Cut { step, .. }) = evenly_spaced(&beyond) else {
        operations.budget.step(amounts.len())?;
        let turns = amounts.iter().map(|&amount| turned(operations, of, axis, &[amount]));
        return turns.collect::<Tried<Vec<_>>>().and_then(|turns| operations.join(&turns, axis));
    };
    let mut parts = Vec::new();
    let mut from = start;
    let mut left = length + (amounts.len() - 1) * step;
    while left > 0 {
        let run = left.min(length - from);
        parts.push(operations.slice(of, axis, Cut::run(from, run))?);
        from = 0;
        left -= run;
    }
    let longer = operations.join(&parts, axis)?;
    if amounts.len() == 1 {
        return operations.reshape(&longer, &shape);
    }
    operations.windows(&longer, axis, length, step)
}
