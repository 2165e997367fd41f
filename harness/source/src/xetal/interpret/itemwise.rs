//! Applying a function to each item, as `e_ach`, `t_able` and `i_nner` do.
//!
//! The whole arrays are first passed as if they were single items. Scalar functions cannot tell, so a
//! function made of those becomes a few whole-array operations. Anything else notices, and the
//! items are then taken one at a time.

use std::rc::Rc;

use super::{Interpreter, Value, not_itemwise};
use crate::xetal::arrays::{Array, Dyad, Known, Operations};
use crate::xetal::fault::{Kind, Tried, require};

impl Interpreter<'_> {
    /// A scalar function, of arrays or of items.
    pub fn scalar<const N: usize>(
        &mut self,
        arguments: [Value; N],
        function: impl FnOnce(&mut Operations, [&Array; N]) -> Tried<Array>,
    ) -> Tried<Value> {
        let attempt = arguments.iter().find_map(|value| match value {
            Value::Item(_, attempt) => Some(*attempt),
            _ => None,
        });
        let mut arrays = Vec::new();
        for value in &arguments {
            arrays.push(match value {
                Value::Item(array, made_in) if Some(*made_in) == attempt => array,
                _ if attempt.is_some() && !value.array()?.shape.is_empty() => {
                    return Err(not_itemwise());
                }
                _ => value.array()?,
            });
        }
        let result = Rc::new(function(self.operations, std::array::from_fn(|at| arrays[at]))?);
        Ok(attempt.map_or(Value::Array(result.clone()), |attempt| Value::Item(result, attempt)))
    }

    pub fn dyad(&mut self, function: Dyad, arguments: [Value; 2]) -> Tried<Value> {
        self.scalar(arguments, |operations, [left, right]| operations.dyad(function, left, right))
    }

    /// Whether a guard's condition holds, or `None` if that depends on an input.
    pub(super) fn decided(&mut self, condition: &Value) -> Tried<Option<bool>> {
        match condition {
            // The host evaluates only the result that each item chooses, as the other may be an error.
            Value::Item(array, _) if array.known().is_none() && array.kind.is_whole() => Ok(None),
            other => self.operations.truth(other.array()?),
        }
    }

    /// A condition, what it chooses if it holds, and what it chooses otherwise.
    pub(super) fn either(&mut self, arguments: [Value; 3]) -> Tried<Value> {
        let itemwise = arguments.iter().any(|value| matches!(value, Value::Item(..)));
        self.scalar(arguments, |operations, [condition, then, otherwise]| {
            require!(
                itemwise || then.shape == otherwise.shape,
                "it depends on an input, so its results need one shape: one is {then}, and the other {otherwise}"
            );
            let condition = if itemwise { condition.clone() } else { operations.reshape(condition, &[])? };
            let [condition, then] = Array::paired(&condition, then)?;
            let [condition, otherwise] = Array::paired(&condition, otherwise)?;
            let [condition, then] = Array::paired(&condition, &then)?;
            operations.choose(&condition, &then, &otherwise)
        })
    }

    /// Refuses an effect that would happen once in place of once for each item.
    pub fn require_single(&self) -> Tried<()> {
        if self.attempts > 0 { Err(not_itemwise()) } else { Ok(()) }
    }

    /// Work of many small steps, which a device gets only if the host cannot do it.
    pub fn piecemeal<T>(
        &mut self,
        steps: usize,
        work: impl FnOnce(&mut Self) -> Tried<T>,
    ) -> Tried<T> {
        self.operations.budget.step(steps)?;
        let both = std::mem::replace(&mut self.operations.both, false);
        let result = work(self);
        self.operations.both = both;
        result
    }

    /// The arrays have one shape, and so has the result.
    pub fn each(&mut self, function: &Value, arrays: &[Array]) -> Tried<Array> {
        let shape = &arrays[0].shape;
        let count = arrays[0].count();
        self.attempts += 1;
        let items = arrays.iter().map(|array| Value::Item(Rc::new(array.clone()), self.attempts));
        let at_once = self.apply(function, items.collect());
        self.attempts -= 1;
        match at_once {
            Ok(Value::Item(array, attempt)) if attempt > self.attempts => {
                return Ok((*array).clone());
            }
            Ok(other) => {
                self.operations.note_repeats(single(&other)?, count);
                return single(&other)?.spread(shape, &[]);
            }
            Err(fault) if fault.kind != Kind::NotItemwise => return Err(fault),
            Err(_) if count == 0 => {
                return Ok(Array::new(arrays[0].kind, Known::new(shape, Vec::new())));
            }
            Err(_) => {}
        }
        self.piecemeal(count, |me| {
            let lists = arrays.iter().map(|array| me.operations.reshape(array, &[count]));
            let lists = lists.collect::<Tried<Vec<_>>>()?;
            let mut results = Vec::new();
            for at in 0..count {
                let items = lists.iter().map(|list| me.operations.cell(list, at).map(Value::from));
                let result =
                    items.collect::<Tried<_>>().and_then(|items| me.apply(function, items))?;
                results.push(single(&result)?.with_axis()?);
            }
            let joined = me.operations.join(&results, 0)?;
            me.operations.reshape(&joined, shape)
        })
    }
}

fn single(result: &Value) -> Tried<&Array> {
    let array = result.array()?;
    require!(array.shape.is_empty(), "its function must give one item for each, not {array}");
    Ok(array)
}
