//! The functions that take a function.

use super::Run;
use super::structure::{require_axis, to_front};
use crate::xetal::arrays::{Array, Cut, Dyad, Type};
use crate::xetal::fault::{Kind, Tried, require};
use crate::xetal::interpret::{Interpreter, Value};

fn as_dyad(function: &Value) -> Tried<Option<Dyad>> {
    Ok(function.callable()?.builtin().and_then(|builtin| match builtin.run {
        Run::Dyad(dyad) => Some(dyad),
        _ => None,
    }))
}

/// Several axes go in turn, and keep the numbers that they had at first.
pub(super) fn reduce(me: &mut Interpreter<'_>, given: &[Value], axes: &[usize]) -> Tried<Value> {
    let mut of = given[1].array()?.with_axis()?;
    let axes = if axes.is_empty() { &[0] } else { axes };
    axes.iter().try_for_each(|&axis| require_axis(&of, axis))?;
    for (done, &axis) in axes.iter().enumerate() {
        let gone = axes[..done].iter().filter(|&&other| other < axis).count();
        of = fold(me, &given[0], &to_front(&of, axis - gone)?)?;
    }
    Ok(of.into())
}

/// Along the first axis, from the right.
fn fold(me: &mut Interpreter<'_>, function: &Value, of: &Array) -> Tried<Array> {
    let dyad = as_dyad(function)?;
    let length = of.shape[0];
    if length == 0 {
        let none = || Kind::Error.because(format!("this function has no identity, to reduce {of}"));
        let identity =
            Array::single(Type::Literal, dyad.and_then(Dyad::identity).ok_or_else(none)? as u64);
        let float = of.kind == Type::Float || dyad == Some(Dyad::Divide);
        return if float { me.operations.float(&identity)? } else { identity }
            .spread(&of.shape[1..], &[]);
    }
    match dyad {
        Some(Dyad::Multiply) if of.known().is_none() => {}
        Some(dyad) if dyad.is_associative() => return me.operations.fold(dyad, of),
        _ => {}
    }
    me.piecemeal(length, |me| {
        let last = me.operations.cell(of, length - 1)?;
        let result = (0..length - 1).rev().try_fold(Value::from(last), |right, at| {
            let left = me.operations.cell(of, at)?;
            me.apply(function, vec![left.into(), right])
        });
        result?.array().cloned()
    })
}

pub(super) fn scan(me: &mut Interpreter<'_>, given: &[Value], axes: &[usize]) -> Tried<Value> {
    let function = &given[0];
    let whole = given[1].array()?;
    let running = as_dyad(function)?.filter(|dyad| dyad.is_associative());
    let mut result = whole.with_axis()?;
    for &axis in if axes.is_empty() { &[0] } else { axes } {
        let of = to_front(&result, axis)?;
        let scanned = match running {
            _ if of.count() == 0 => continue,
            Some(dyad) => me.operations.scan(dyad, &of),
            None => me.piecemeal(of.shape[0], |me| each_fold(me, function, &of)),
        };
        result = scanned?.with_axis_moved(0, axis)?;
    }
    me.operations.reshape(&result, &whole.shape).map(Value::from)
}

/// A fold of its own for each first so many items.
fn each_fold(me: &mut Interpreter<'_>, function: &Value, of: &Array) -> Tried<Array> {
    let folds = (1..=of.shape[0]).map(|length| {
        let first = me.operations.slice(of, 0, Cut::run(0, length))?;
        let fold = fold(me, function, &first)?;
        require!(fold.shape == of.shape[1..], "its function gave {fold}, for {of}");
        fold.spread(&[1], &[])
    });
    let folds = folds.collect::<Tried<Vec<_>>>()?;
    me.operations.join(&folds, 0)
}

pub(super) fn each(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    let arrays = match given {
        [_, left, right] => Array::paired(left.array()?, right.array()?)?.to_vec(),
        _ => vec![given[1].array()?.clone()],
    };
    me.each(&given[0], &arrays).map(Value::from)
}

/// Both sides are only spread, so a table whose function picks one of them costs nothing.
pub(super) fn table(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    let left = given[1].array()?;
    let right = given[2].array()?;
    let pair = [left.spread(&[], &right.shape)?, right.spread(&left.shape, &[])?];
    me.each(&given[0], &pair).map(Value::from)
}

pub(super) fn inner(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    let pairing = &given[0];
    let folding = &given[1];
    let left = given[2].array()?;
    let right = given[3].array()?;
    let length = left.shape.last().or(right.shape.first()).copied().unwrap_or(1);
    require!(
        right.shape.first().is_none_or(|&first| first == length),
        "the left's last axis and the right's first differ: the left is {left}, and the right is {right}"
    );
    let extended =
        |of: &Array| if of.shape.is_empty() { of.spread(&[length], &[]) } else { Ok(of.clone()) };
    let left = extended(left)?;
    let right = extended(right)?;
    if (as_dyad(folding)?, as_dyad(pairing)?) == (Some(Dyad::Add), Some(Dyad::Multiply))
        && length > 0
    {
        return me.operations.product(&left, &right).map(Value::from);
    }
    let rows = &left.shape[..left.shape.len() - 1];
    let pairs =
        me.each(pairing, &[left.spread(&[], &right.shape[1..])?, right.spread(rows, &[])?])?;
    fold(me, folding, &to_front(&pairs, rows.len())?).map(Value::from)
}

pub(super) fn power(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    let count = me.operations.count(given[1].array()?, "the count")?;
    require!(count >= 0, "the count cannot be {count}");
    me.operations.budget.step(count as usize)?;
    (0..count).try_fold(given[2].clone(), |value, _| me.apply(&given[0], vec![value]))
}

pub(super) fn compose(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    let inner = me.apply(&given[0], vec![given[2].clone()])?;
    me.apply(&given[1], vec![inner])
}
