//! The buffer that a stored value gets, and its format.

use overtake_array::ir::{Op, Scalar, Unary};
use overtake_array::{DType, Program, Value};

use super::Lowering;
use crate::halo::Padded;
use crate::layout::{Layout, Source};
use crate::{Buffer, BufferId, Place};

/// By value: whether it is made of numbers that were rounded to halves.
pub(super) fn halves(program: &Program) -> Vec<bool> {
    let mut halves: Vec<bool> = Vec::new();
    for node in program.nodes() {
        halves.push(match &node.op {
            Op::Input { dtype, .. } => *dtype == DType::Half,
            Op::Constant { value } => *value == Scalar::Float(0.0),
            Op::Unary { function, .. } => *function == Unary::ToHalf,
            Op::Gather { table, .. } => halves[table.0],
            Op::Concat { parts, .. } => parts.iter().all(|part| halves[part.0]),
            op => op.viewed().is_some_and(|of| halves[of.0]),
        });
    }
    let is_mixed = program.coarsest() != program.precision();
    halves.into_iter().map(|is_half| is_half && is_mixed).collect()
}

/// By value: whether it is multiplied with a table that a scatter has written, as queries are with a
/// key-value cache, or is such a table. The table is wide, and narrowing it would copy all of it.
pub(super) fn wide_operands(program: &Program) -> Vec<bool> {
    let views = |value| std::iter::successors(Some(value), |&of| program.node(of).op.viewed());
    let mut is_wide = vec![false; program.nodes().len()];
    for node in program.nodes() {
        if let Op::Matmul { left, right } = node.op
            && views(right).any(|of| matches!(program.node(of).op, Op::Scatter { .. }))
        {
            views(left).chain(views(right)).for_each(|value| is_wide[value.0] = true);
        }
    }
    is_wide
}

impl Lowering<'_> {
    /// The format between stages, and so of products.
    pub(super) fn real(&self) -> DType {
        let precision = self.plan.precision;
        if self.target.multiplies_halves { precision.stored() } else { precision.wide() }
    }

    /// The format of a value between stages. The f16 parts of a wider program keep theirs.
    pub(super) fn format(&self, value: Value) -> DType {
        match self.program.node(value).dtype {
            DType::Int => DType::Int,
            _ if self.wide_operands[value.0] => self.plan.precision.wide(),
            _ if self.halves[value.0] && self.target.multiplies_halves => DType::Half,
            _ => self.real(),
        }
    }

    /// A computed value goes straight to its output's buffer, if it has one that it can write.
    pub(super) fn destination(&mut self, value: Value) -> (BufferId, Layout) {
        let program = self.program;
        let node = self.program.node(value);
        let multiplies = self.fusion.head[value.0].is_some_and(|head| {
            matches!(program.node(head).op, Op::Matmul { .. } | Op::GatherMatmul { .. })
        });
        let suits = |buffer: BufferId| {
            !multiplies
                || self.target.multiplies_halves
                || self.plan.buffers[buffer].dtype == self.real()
        };
        let buffer = match self.outputs.iter().position(|&(output, _)| output == value) {
            _ if program.updates().iter().any(|update| update.value == value) => {
                self.wide_scratch(node.dtype, &node.shape)
            }
            Some(index) if suits(self.outputs[index].1) => self.outputs.remove(index).1,
            // A lone number, such as an optimiser's rate, may be too small for a half.
            _ if node.shape.is_empty() => self.wide_scratch(node.dtype, &node.shape),
            _ => self.buffer(Place::Scratch, self.format(value), &node.shape),
        };
        (buffer, self.dense(buffer, value))
    }

    /// The same, or within its padding, for a value whose stage can store rows anywhere.
    pub(super) fn destination_in_halo(&mut self, value: Value) -> (BufferId, Layout) {
        let program = self.program;
        let is_grouped = |head: Value| matches!(program.node(head).op, Op::GatherMatmul { .. });
        let is_free = !self.fusion.head[value.0].is_some_and(is_grouped)
            && self.outputs.iter().all(|&(output, _)| output != value)
            && program.updates().iter().all(|update| update.value != value);
        let pads = |(join, padded): &(&Value, &Padded)| {
            padded.array == value && !self.fusion.fused[join.0]
        };
        let first = self.padded.iter().filter(pads).map(|(&join, _)| join).min_by_key(|j| j.0);
        match first.filter(|_| is_free) {
            Some(join) => self.halo(join),
            None => self.destination(value),
        }
    }

    /// Pads an array that was not written within its padding.
    pub(super) fn pad(&mut self, join: Value) -> Layout {
        let (target, interior) = self.halo(join);
        self.map(self.padded[&join].array, target, &interior);
        self.layout(join)
    }

    /// Gives a join its buffer, and returns where its array goes.
    fn halo(&mut self, join: Value) -> (BufferId, Layout) {
        let Padded { array, halo } = self.padded[&join].clone();
        let target = self.buffer(Place::Scratch, self.format(array), &halo.shape());
        let interior = halo.interior(Source::Buffer(target));
        self.plan.buffers[target].halo = Some(halo);
        self.layouts[join.0] = Some(self.dense(target, join));
        (target, interior)
    }

    /// Gives a constant or a range a real buffer, for a user that can only read memory.
    pub(super) fn store(&mut self, value: Value) {
        if !matches!(self.layout(value).source, Source::Buffer(_)) {
            let copy = self.copy_to_scratch(value);
            self.layouts[value.0] = Some(self.dense(copy, value));
        }
    }

    pub(super) fn copy_to_scratch(&mut self, value: Value) -> BufferId {
        let dtype = self.program.node(value).dtype;
        self.copy_as(value, if dtype == DType::Int { dtype } else { self.real() })
    }

    pub(super) fn copy_as(&mut self, value: Value, dtype: DType) -> BufferId {
        let target = self.buffer(Place::Scratch, dtype, &self.program.node(value).shape);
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
        self.plan.buffers.push(Buffer {
            place,
            dtype,
            elements,
            first: 0,
            is_widened: false,
            halo: None,
        });
        self.plan.buffers.len() - 1
    }

    pub(super) fn dense(&self, buffer: BufferId, value: Value) -> Layout {
        Layout::dense(Source::Buffer(buffer), &self.program.node(value).shape)
    }
}
