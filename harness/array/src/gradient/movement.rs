//! The derivatives of operations that choose and move elements: each puts a gradient back where its
//! elements came from.

use super::Share;
use crate::builder::Built;
use crate::{Builder, ProgramError, Value};

/// Where a slice lies.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub axis: usize,
    pub start: usize,
    pub step: usize,
}

impl Builder {
    /// The sum of the shares of `value`'s gradient, if it has any.
    pub(super) fn total(
        &mut self,
        shares: Vec<Share>,
        value: Value,
    ) -> Result<Option<Value>, ProgramError> {
        let shape = self.shape(value).to_vec();
        let mut wholes = Vec::new();
        let mut slices = Vec::new();
        let mut scattered = Vec::new();
        for share in shares {
            match share {
                Share::Whole(whole) => wholes.push(whole),
                Share::Slice(part, place) => slices.push((part, place)),
                Share::Rows { ids, rows } => scattered.push((ids, rows)),
            }
        }
        slices.sort_by_key(|(_, place)| place.start);
        wholes.extend(self.assembled(&slices, &shape)?);
        let mut total = None;
        for whole in wholes {
            total = Some(total.map_or(Ok(whole), |total| self.add(total, whole))?);
        }
        for (ids, rows) in scattered {
            let table = total.map_or_else(|| self.filled(0.0, value), Ok)?;
            total = Some(self.scatter_add(table, ids, rows)?);
        }
        Ok(total)
    }

    /// Arrays of this shape that add up to the slices, which are in order.
    fn assembled(
        &mut self,
        slices: &[(Value, Place)],
        shape: &[usize],
    ) -> Result<Vec<Value>, ProgramError> {
        let Some(&(_, Place { axis, .. })) = slices.first() else { return Ok(Vec::new()) };
        let end = slices.iter().try_fold(0, |end, &(part, place)| {
            let follows = (place.axis, place.start, place.step) == (axis, end, 1);
            follows.then(|| end + self.shape(part)[axis])
        });
        // Slices that cover an axis once, as queries, keys and values do, are only joined.
        if end == Some(shape[axis]) {
            let parts: Vec<Value> = slices.iter().map(|&(part, _)| part).collect();
            return Ok(vec![self.concat(&parts, axis)?]);
        }
        slices.iter().map(|&(part, place)| self.placed(part, place, shape)).collect()
    }

    /// Undoes broadcasting: the sum along each axis that `shape` lacks or has as 1.
    pub(super) fn summed_to(&mut self, mut value: Value, shape: &[usize]) -> Built {
        let mut value_shape = self.shape(value).to_vec();
        if value_shape == shape {
            return Ok(value);
        }
        let mut added = value_shape.len() - shape.len();
        if added > 1 {
            // The axes that it lacks are summed as one.
            value_shape =
                [&[value_shape[..added].iter().product()], &value_shape[added..]].concat();
            value = self.reshape(value, &value_shape)?;
            added = 1;
        }
        for (axis, &extent) in value_shape.iter().enumerate() {
            if extent > axis.checked_sub(added).map_or(1, |axis| shape[axis]) {
                value = self.sum(value, axis)?;
            }
        }
        self.reshape(value, shape)
    }

    /// Zeros of this shape, with `part` in its place.
    fn placed(&mut self, mut part: Value, place: Place, shape: &[usize]) -> Built {
        let Place { axis, start, step } = place;
        let length = self.shape(part)[axis];
        let with = |extents: &[usize]| [&shape[..axis], extents, &shape[axis + 1..]].concat();
        if step > 1 {
            let apart = self.reshape(part, &with(&[length, 1]))?;
            let apart = self.padded(apart, axis + 1, [0, step - 1])?;
            let apart = self.reshape(apart, &with(&[length * step]))?;
            part = self.slice(apart, axis, 0..(length - 1) * step + 1, 1)?;
        }
        self.padded(part, axis, [start, shape[axis] - start - self.shape(part)[axis]])
    }

    /// With this many zeros before it and after it.
    fn padded(&mut self, value: Value, axis: usize, counts: [usize; 2]) -> Built {
        let zero = self.float(0.0)?;
        let mut parts = vec![value];
        for (count, is_before) in counts.into_iter().zip([true, false]).filter(|side| side.0 > 0) {
            let mut shape = self.shape(value).to_vec();
            shape[axis] = count;
            let zeros = self.broadcast(zero, &shape)?;
            parts.insert(if is_before { 0 } else { parts.len() }, zeros);
        }
        self.concat(&parts, axis)
    }

    /// Each position within a window is one slice of the operand.
    pub(super) fn through_windows(
        &mut self,
        axis: usize,
        size: usize,
        step: usize,
        gradient: Value,
    ) -> Result<Vec<Share>, ProgramError> {
        let mut shape = self.shape(gradient).to_vec();
        shape.remove(axis + 1);
        let share = |start| {
            let part = self.slice(gradient, axis + 1, start..start + 1, 1)?;
            Ok(Share::Slice(self.reshape(part, &shape)?, Place { axis, start, step }))
        };
        (0..size).map(share).collect()
    }

    /// A replaced row of the table passes nothing back, and nor does a row that a later one replaces.
    pub(super) fn through_replacing(
        &mut self,
        ids: Value,
        rows: Value,
        nth: usize,
        gradient: Value,
    ) -> Built {
        if nth == 0 {
            let zeros = self.filled(0.0, rows)?;
            return self.scatter(gradient, ids, zeros);
        }
        let mut shape = self.shape(ids).to_vec();
        let count = self.node(ids)?.elements();
        let table_rows = self.shape(gradient)[0];
        let last = self.int(table_rows as i64 - 1)?;
        let first = self.int(0)?;
        let places = self.max(ids, first)?;
        let places = self.min(places, last)?;
        let own = self.reshape(places, &[count, 1])?;
        let others = self.reshape(places, &[count])?;
        let is_same = self.equal(own, others)?;
        let order = self.iota(count)?;
        let own_order = self.reshape(order, &[count, 1])?;
        let is_later = self.less(own_order, order)?;
        let replaces = self.mul(is_same, is_later)?;
        let is_replaced = self.largest(replaces, 1)?;
        shape.resize(self.shape(rows).len(), 1);
        let is_replaced = self.reshape(is_replaced, &shape)?;
        let taken = self.gather(gradient, ids)?;
        self.masked(is_replaced, false, taken)
    }

    pub(super) fn through_largest(&mut self, of: Value, axis: usize, gradient: Value) -> Built {
        let mut along = vec![1; self.shape(of).len()];
        along[axis] = self.shape(of)[axis];
        let best = self.argmax(of, axis)?;
        let positions = self.iota(along[axis])?;
        let positions = self.reshape(positions, &along)?;
        let chosen = self.equal(positions, best)?;
        self.masked(chosen, true, gradient)
    }

    pub(super) fn through_top_k(&mut self, of: Value, k: usize, gradient: Value) -> Built {
        let shape = self.shape(of).to_vec();
        let last = self.last_axis(of)?;
        let (ids, _) = self.top_k(of, k)?;
        let chosen = self.one_hot(ids, shape[last])?;
        let each = self.reshape(gradient, &[&shape[..last], &[k, 1]].concat())?;
        let each = self.mul(chosen, each)?;
        let sums = self.sum(each, last)?;
        self.reshape(sums, &shape)
    }

    /// With its last two axes exchanged.
    pub(super) fn turned(&mut self, value: Value) -> Built {
        let rank = self.shape(value).len();
        let axes: Vec<usize> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
        self.transpose(value, &axes)
    }

    /// With all its axes but the last as one.
    pub(super) fn as_matrix(&mut self, value: Value) -> Built {
        let columns = self.shape(value)[self.last_axis(value)?];
        self.reshape(value, &[self.node(value)?.elements() / columns, columns])
    }
}
