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
        mut shares: Vec<Share>,
        value: Value,
    ) -> Result<Option<Value>, ProgramError> {
        shares.sort_by_key(|(_, place)| place.map(|place| place.start));
        let shape = self.shape(value).to_vec();
        let slices = shares.partition_point(|share| share.1.is_none());
        // Slices that cover an axis once, as queries, keys and values do, are only joined.
        if let Some(&(_, Some(Place { axis, .. }))) = shares.get(slices) {
            let end = shares[slices..].iter().try_fold(0, |end, &(part, place)| {
                let follows = place.is_some_and(|p| (p.axis, p.start, p.step) == (axis, end, 1));
                follows.then(|| end + self.shape(part)[axis])
            });
            if end == Some(shape[axis]) {
                let parts: Vec<Value> = shares.drain(slices..).map(|(part, _)| part).collect();
                shares.push((self.concat(&parts, axis)?, None));
            }
        }
        let mut total = None;
        for (share, place) in shares {
            let whole = place.map_or(Ok(share), |place| self.placed(share, place, &shape))?;
            total = Some(total.map_or(Ok(whole), |total| self.add(total, whole))?);
        }
        Ok(total)
    }

    /// Undoes broadcasting: the sum along each axis that `shape` lacks or has as 1.
    pub(super) fn summed_to(&mut self, mut value: Value, shape: &[usize]) -> Built {
        let value_shape = self.shape(value).to_vec();
        if value_shape == shape {
            return Ok(value);
        }
        let added = value_shape.len() - shape.len();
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
            Ok((self.reshape(part, &shape)?, Some(Place { axis, start, step })))
        };
        (0..size).map(share).collect()
    }

    pub(super) fn through_gather(&mut self, table: &[usize], ids: Value, gradient: Value) -> Built {
        let first = self.int(0)?;
        let last = self.int(table[0] as i64 - 1)?;
        let count = self.node(ids)?.elements();
        let ids = self.reshape(ids, &[count])?;
        let ids = self.max(ids, first)?;
        let ids = self.min(ids, last)?;
        let taken = self.one_hot(ids, table[0])?;
        let by_row = self.turned(taken)?;
        let rows = self.reshape(gradient, &[count, table[1..].iter().product()])?;
        let sums = self.matmul(by_row, rows)?;
        self.reshape(sums, table)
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
