//! A device does not stop where X_eTaL would. So the host first makes a few calls of its own.

use overtake_array::{Point, SplitMix64, Workload};

use super::Function;
use super::instance::{Instance, outside_table};
use crate::xetal::arrays::{Array, Operations};
use crate::xetal::fault::{Kind, Tried};
use crate::xetal::interpret::Value;
use crate::xetal::limits::Budget;

/// Random inputs are rehearsed at this batch, if the point's is larger.
const REHEARSED_ROWS: u64 = 64;

/// A small batch is drawn this often, to see more of its range.
const REHEARSALS: usize = 16;

impl Function {
    /// Evaluates a batch at a time, for as long as the budget lasts.
    fn evaluate(
        &self,
        instance: &Instance,
        batches: impl Iterator<Item = Tried<Vec<Value>>>,
    ) -> Tried<()> {
        let mut operations = Operations::new(Budget::BRIEF);
        let mut all = batches.map(|inputs| {
            let names = self.signature.inputs.iter().map(|input| input.name.as_str().into());
            let arrays: Vec<_> = names.zip(inputs?).chain(instance.states.clone()).collect();
            self.signature.call(&instance.world, &mut operations, &arrays)
        });
        match all.find_map(Result::err) {
            Some(fault) if fault.kind != Kind::Limit => Err(fault),
            _ => Ok(()),
        }
    }

    pub(super) fn rehearse_random(&self, point: &Point) -> Tried<()> {
        let rows = self.fixed.map_or(point.batch().min(REHEARSED_ROWS), |rows| rows as u64);
        let small = point.clone().with(Point::BATCH, rows);
        let Ok(instance) = self.instance(&small) else { return Ok(()) };
        let ports = instance.lowered.program.fresh();
        let mut random = SplitMix64::new(1);
        let mut room = Budget::BRIEF;
        let batches = (0..REHEARSALS).map(|_| {
            ports.iter().try_for_each(|port| room.hold(&port.shape))?;
            let zeros = (instance.declared.iter().zip(&ports)).map(|(declared, port)| {
                overtake_array::Array::zeros(declared.dtype(), &port.shape)
            });
            let mut arrays: Vec<_> = zeros.collect();
            self.draw(&small, &mut random, &mut arrays);
            Ok(arrays.iter().map(|array| Array::stored(array).into()).collect())
        });
        self.evaluate(&instance, batches).map_err(|mut fault| {
            fault.message += ", on random inputs; give them a range, as in x=f32[batch,8]:0.5..2";
            fault
        })
    }

    pub(super) fn rehearse_rows(
        &self,
        instance: &Instance,
        batch: usize,
        arrays: &[overtake_array::Array],
    ) -> Tried<()> {
        for (input, array) in self.signature.inputs.iter().zip(arrays) {
            let Some(table) = instance.table(&input.name, true) else { continue };
            if let Some(at) =
                array.ints().iter().position(|id| !(1..=table.rows as i64).contains(id))
            {
                let row = at / array.shape().iter().skip(1).product::<usize>();
                return Err(outside_table(table, &format!("row {row} has {}", array.ints()[at])));
            }
        }
        let cut = instance.declared.iter().all(|declared| declared.has_rows(self.fixed));
        let rows = if cut { arrays[0].shape()[0] } else { batch };
        let mut room = Budget::BRIEF;
        let batches = (0..rows / batch).map(|nth| {
            let each = arrays.iter().map(|array| {
                let mut shape = array.shape().to_vec();
                shape.iter_mut().take(usize::from(cut)).for_each(|rows| *rows = batch);
                room.hold(&shape)?;
                let bytes = array.bytes().len() / rows * batch;
                let part = if cut { &array.bytes()[nth * bytes..][..bytes] } else { array.bytes() };
                Ok(Array::stored(&overtake_array::Array::from_bytes(array.dtype(), &shape, part))
                    .into())
            });
            each.collect()
        });
        self.evaluate(instance, batches)
    }
}
