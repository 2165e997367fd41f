//! The random steps that work along rows.

use overtake_array::DType::{Float, Int};

use super::{Generator, Known, Made};

impl Generator {
    pub(super) fn row_wise(&mut self, x: Known) -> Made {
        let shape = self.shape(x);
        let last = shape.len() - 1;
        if self.b.dtype(x.value) == Int {
            return Ok(None);
        }
        let squared = [&shape[..last], &[shape[last - 1]]].concat();
        let value = match self.random.below(5) {
            0 => self.b.layer_norm(x.value, 0.5)?,
            1 => self.b.softmax(x.value)?,
            2 if last > self.free_axis && self.fits(&squared) => {
                let axes: Vec<usize> = (0..last - 1).chain([last, last - 1]).collect();
                let keys = self.b.transpose(x.value, &axes)?;
                let scores = self.b.matmul(x.value, keys)?;
                let scores = self.b.scale(scores, 1.0 / shape[last] as f64)?;
                let weights = self.b.softmax(scores)?;
                self.b.matmul(weights, x.value)?
            }
            _ => {
                let largest = Known { value: self.b.largest(x.value, last)?, ..x };
                let other = self.partner(largest, Float)?;
                let figure = self.b.add(largest.value, other.value)?;
                // Sometimes the row's figure is wanted elsewhere too.
                self.pool.push(Known { value: figure, exact: false });
                self.b.sub(x.value, figure)?
            }
        };
        Ok(Some(Known { value, exact: false }))
    }

    pub(super) fn top_k(&mut self, x: Known) -> Made {
        if self.b.dtype(x.value) == Int {
            return Ok(None);
        }
        let length = self.shape(x).pop().unwrap_or(1);
        let (ids, values) = self.b.top_k(x.value, 1 + self.random.below(length.min(20)))?;
        let value = if x.exact && self.random.below(2) == 0 { ids } else { values };
        Ok(Some(Known { value, ..x }))
    }
}
