//! The random steps whose ids choose rows or matrices. Some ids fall outside, and many repeat.

use overtake_array::DType::{Float, Int};
use overtake_array::{Builder, ProgramError, Value};

use super::{Generator, Known, Made};

impl Generator {
    pub(super) fn gather(&mut self, x: Known) -> Made {
        let shape = self.shape(x);
        let width = self.extent();
        let (table, ids) = if self.b.dtype(x.value) == Int {
            if shape.len() > 3 || !self.fits(&[&shape[..], &[width]].concat()) {
                return Ok(None);
            }
            (self.resident(Float, &[6, width])?, x.value)
        } else if self.free_axis == 0 && self.fits(&[&shape[1..], &[width]].concat()) {
            (x.value, self.resident(Int, &[width])?)
        } else {
            return Ok(None);
        };
        Ok(Some(Known { value: self.b.gather(table, ids)?, ..x }))
    }

    /// `x` is the table, or the rows that go into one.
    pub(super) fn scatter(&mut self, x: Known) -> Made {
        let shape = self.shape(x);
        let other = [&[self.extent()], &shape[1..]].concat();
        if self.b.dtype(x.value) == Int || self.free_axis > 0 || !self.fits(&other) {
            return Ok(None);
        }
        let (table, ids, rows) = if self.random.below(2) == 0 {
            (x.value, self.resident(Int, &other[..1])?, self.resident(Float, &other)?)
        } else {
            let split = 1 + self.random.below(shape.len());
            let table = [&other[..1], &shape[split..]].concat();
            (self.resident(Float, &table)?, self.ids(x, split)?, x.value)
        };
        let replaces = self.random.below(2) == 0;
        let scatter = if replaces { Builder::scatter } else { Builder::scatter_add };
        let mut value = scatter(&mut self.b, table, ids, rows)?;
        // The other steps need two axes.
        if let [length] = *self.b.shape(value) {
            value = self.b.reshape(value, &[length, 1])?;
        }
        Ok(Some(Known { value, exact: x.exact && replaces }))
    }

    pub(super) fn gather_matmul(&mut self, x: Known) -> Made {
        let shape = self.shape(x);
        let last = shape.len() - 1;
        let k = shape[last];
        let n = self.extent();
        let matrices = [1, 3, 12][self.random.below(3)];
        if self.b.dtype(x.value) == Int
            || !self.fits(&[&shape[..last], &[n]].concat())
            || !self.fits(&[matrices, k, n])
        {
            return Ok(None);
        }
        let stored = self.resident(Float, &[matrices, n, k])?;
        let right = match self.random.below(2) {
            0 => self.b.transpose(stored, &[0, 2, 1])?,
            _ => self.b.reshape(stored, &[matrices, k, n])?,
        };
        let ids = self.ids(x, last)?;
        let product = self.b.gather_matmul(x.value, right, ids)?;
        Ok(Some(Known { value: self.b.scale(product, (k as f64).powf(-0.5))?, exact: false }))
    }

    /// One for each place along the first `axes` of `x`. They are fresh, where the fresh ids have such axes.
    fn ids(&mut self, x: Known, axes: usize) -> Result<Value, ProgramError> {
        let shape = self.shape(x)[..axes].to_vec();
        let mut fresh = self.pool[0].value;
        if !self.b.shape(fresh).starts_with(&shape) {
            return self.resident(Int, &shape);
        }
        for axis in axes..self.b.shape(fresh).len() {
            fresh = self.b.slice(fresh, axis, 0..1, 1)?;
        }
        self.b.reshape(fresh, &shape)
    }

    /// State of which each call changes a few rows, by `x`.
    pub(super) fn scatter_into_state(&mut self, x: Known) -> Result<(), ProgramError> {
        let shape = [&[7], &self.shape(x)[1..]].concat();
        if self.b.dtype(x.value) == Int || !self.fits(&shape) {
            return Ok(());
        }
        let state = self.b.state("table", Float, &shape)?;
        let ids = self.ids(x, 1)?;
        let scatter = [Builder::scatter, Builder::scatter_add][self.random.below(2)];
        let next = scatter(&mut self.b, state, ids, x.value)?;
        self.b.update(state, next)?;
        // An output of the old rows keeps it from being changed in place.
        self.b.output("rows", [next, next, state][self.random.below(3)])
    }
}
