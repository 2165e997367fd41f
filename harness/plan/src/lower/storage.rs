//! The buffer that a stored value gets, and its format.

use overtake_array::ir::Op;
use overtake_array::{DType, Value};

use super::Lowering;
use crate::layout::{Layout, Source};
use crate::{Buffer, BufferId, Place};

impl Lowering<'_> {
    /// The format between stages, and so of products.
    pub(super) fn real(&self) -> DType {
        let precision = self.plan.precision;
        if self.target.multiplies_halves { precision.stored() } else { precision.wide() }
    }

    /// A computed value goes straight to its output's buffer, if it has one that it can write.
    pub(super) fn destination(&mut self, value: Value) -> (BufferId, Layout) {
        let program = self.program;
        let node = self.program.node(value);
        let multiplies = self.fusion.head[value.0].is_some_and(|head| {
            matches!(program.node(head).op, Op::Matmul { .. } | Op::GatherMatmul { .. })
        });
        let suits = !multiplies || self.real() == self.plan.precision.stored();
        let buffer = match self.outputs.iter().position(|&(output, _)| output == value) {
            _ if program.updates().iter().any(|update| update.value == value) => {
                self.wide_scratch(node.dtype, &node.shape)
            }
            Some(index) if suits => self.outputs.remove(index).1,
            // A lone number, such as an optimiser's rate, may be too small for a half.
            _ if node.shape.is_empty() => self.wide_scratch(node.dtype, &node.shape),
            _ => self.scratch(node.dtype, &node.shape),
        };
        (buffer, self.dense(buffer, value))
    }

    /// Gives a constant or a range a real buffer, for a user that can only read memory.
    pub(super) fn store(&mut self, value: Value) {
        if !matches!(self.layout(value).source, Source::Buffer(_)) {
            let copy = self.copy_to_scratch(value);
            self.layouts[value.0] = Some(self.dense(copy, value));
        }
    }

    pub(super) fn copy_to_scratch(&mut self, value: Value) -> BufferId {
        let node = self.program.node(value);
        let target = self.scratch(node.dtype, &node.shape);
        self.map(value, target, &self.dense(target, value));
        target
    }

    /// The buffer for a resident's widened copy.
    pub(super) fn widened(&mut self, resident: usize, elements: usize) -> BufferId {
        let place = Place::Resident(resident);
        let is_the_copy = |buffer: &Buffer| buffer.place == place && buffer.is_widened;
        self.plan.buffers.iter().position(is_the_copy).unwrap_or_else(|| {
            let copy = self.buffer(place, self.real(), &[elements]);
            self.plan.buffers[copy].is_widened = true;
            copy
        })
    }

    pub(super) fn scratch(&mut self, dtype: DType, shape: &[usize]) -> BufferId {
        self.buffer(Place::Scratch, if dtype == DType::Int { dtype } else { self.real() }, shape)
    }

    /// For what must not be rounded to halves.
    pub(super) fn wide_scratch(&mut self, dtype: DType, shape: &[usize]) -> BufferId {
        let wide = self.plan.precision.wide();
        self.buffer(Place::Scratch, if dtype == DType::Int { dtype } else { wide }, shape)
    }

    pub(super) fn buffer(&mut self, place: Place, dtype: DType, shape: &[usize]) -> BufferId {
        let elements = shape.iter().product();
        self.plan.buffers.push(Buffer { place, dtype, elements, first: 0, is_widened: false });
        self.plan.buffers.len() - 1
    }

    pub(super) fn dense(&self, buffer: BufferId, value: Value) -> Layout {
        Layout::dense(Source::Buffer(buffer), &self.program.node(value).shape)
    }
}
