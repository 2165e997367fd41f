//! Boxes. Only the host arranges them, but what a box holds may depend on an input.

use crate::xetal::arrays::{Array, Known, Type};
use crate::xetal::fault::{Tried, require};
use crate::xetal::interpret::{Interpreter, Value, not_itemwise};

fn boxed(me: &mut Interpreter<'_>, shape: &[usize], contents: Vec<Value>) -> Tried<Value> {
    if contents.iter().flat_map(Value::leaves).any(|leaf| matches!(leaf, Value::Item(..))) {
        return Err(not_itemwise());
    }
    let numbers = contents.into_iter().map(|value| me.world.enclose(value)).collect();
    Ok(Array::new(Type::Box, Known::new(shape, numbers)).into())
}

fn contents(me: &mut Interpreter<'_>, boxes: &Array) -> Tried<Vec<Value>> {
    require!(boxes.kind == Type::Box, "it takes boxes, not {boxes}");
    me.operations.budget.step(boxes.count())?;
    Ok(boxes.on_host()?.cells().map(|number| me.world.disclose(number)).collect())
}

pub(super) fn enclose(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    boxed(me, &[], given.to_vec())
}

pub(super) fn disclose(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    let boxes = given[0].array()?;
    require!(boxes.count() == 1, "it opens one box, not {boxes}");
    Ok(contents(me, boxes)?.swap_remove(0))
}

pub(super) fn map(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    let of = given[1].array()?;
    let results = me.piecemeal(of.count(), |me| {
        let list = me.operations.reshape(of, &[of.count()])?;
        let each = (0..of.count()).map(|at| {
            let item = me.operations.cell(&list, at)?;
            me.apply(&given[0], vec![item.into()])
        });
        each.collect()
    })?;
    boxed(me, &of.shape, results)
}

/// The boxes' axes, and then their contents'.
pub(super) fn mix(me: &mut Interpreter<'_>, given: &[Value]) -> Tried<Value> {
    let boxes = given[0].array()?;
    let contents = contents(me, boxes)?;
    let parts = contents.iter().map(|value| value.array()?.spread(&[1], &[]));
    let parts = parts.collect::<Tried<Vec<_>>>()?;
    let is_even = !parts.is_empty() && parts.iter().all(|part| part.shape == parts[0].shape);
    require!(is_even, "only boxes that hold arrays of one shape are within the subset");
    let joined = me.operations.join(&parts, 0)?;
    me.operations.reshape(&joined, &[&boxes.shape, &joined.shape[1..]].concat()).map(Value::from)
}
