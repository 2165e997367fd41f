//! Views as strides: a transpose, slice, window or broadcast moves no data.

use overtake_array::ir::Scalar;

use crate::access::merged;
use crate::{Access, BufferId};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    Buffer(BufferId),
    Constant(Scalar),
    /// A buffer that need not exist, since each element is its own position.
    Position,
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub source: Source,
    pub offset: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

impl Layout {
    pub fn dense(source: Source, shape: &[usize]) -> Self {
        let strides = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
        Self { source, offset: 0, shape: shape.to_vec(), strides }
    }

    pub fn broadcast(mut self, shape: &[usize]) -> Self {
        let mut strides = vec![0; shape.len() - self.shape.len()];
        let kept = self.shape.iter().zip(&self.strides);
        strides.extend(kept.map(|(&extent, &stride)| if extent == 1 { 0 } else { stride }));
        self.shape = shape.to_vec();
        self.strides = strides;
        self
    }

    pub fn transpose(mut self, axes: &[usize]) -> Self {
        self.shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        self.strides = axes.iter().map(|&axis| self.strides[axis]).collect();
        self
    }

    /// Moves one axis to the end.
    pub fn with_last(self, last: usize) -> Self {
        let others = (0..self.shape.len()).filter(|&axis| axis != last);
        let axes: Vec<usize> = others.chain([last]).collect();
        self.transpose(&axes)
    }

    pub fn slice(mut self, axis: usize, start: usize, length: usize, step: usize) -> Self {
        self.offset += start * self.strides[axis];
        self.shape[axis] = length;
        self.strides[axis] *= step;
        self
    }

    pub fn windows(mut self, axis: usize, size: usize, step: usize) -> Self {
        let count = (self.shape[axis] - size) / step + 1;
        let stride = self.strides[axis];
        self.shape.splice(axis..=axis, [count, size]);
        self.strides.splice(axis..=axis, [stride * step, stride]);
        self
    }

    /// Replaces the axes in `range` with `extents`, along which nothing changes.
    pub fn repeat(mut self, range: std::ops::Range<usize>, extents: &[usize]) -> Self {
        self.shape.splice(range.clone(), extents.iter().copied());
        self.strides.splice(range, extents.iter().map(|_| 0));
        self
    }

    /// `None` if no strides give this shape, so that the elements must be copied.
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        let mut runs = merged(&self.shape, &self.strides).into_iter();
        let mut left = 1;
        let mut stride = 0;
        let mut strides = vec![0; shape.len()];
        for (axis, &extent) in shape.iter().enumerate().rev().filter(|(_, extent)| **extent > 1) {
            if left == 1 {
                let run = runs.next()?;
                left = run.extent;
                stride = run.stride;
            }
            if !left.is_multiple_of(extent) {
                return None;
            }
            strides[axis] = stride;
            left /= extent;
            stride *= extent;
        }
        Some(Self { source: self.source, offset: self.offset, shape: shape.to_vec(), strides })
    }

    /// The one stride that walks the axes in `range`, if there is one; 0 for a single element.
    pub fn stride_over(&self, range: std::ops::Range<usize>) -> Option<usize> {
        match merged(&self.shape[range.clone()], &self.strides[range])[..] {
            [] => Some(0),
            [axis] => Some(axis.stride),
            _ => None,
        }
    }

    pub fn access(&self, split: usize) -> Access {
        Access::new(&self.shape, &self.strides, self.offset, split)
    }
}
