//! Products by a resident matrix that was packed once, when the session opened. A BLAS call packs its
//! operands anew each time, and on every thread; MKL and ONNX Runtime keep weights packed.

mod panel;

use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayViewMut2;
use overtake_array::{Array, DType};
use overtake_plan::{Buffer, Head, Im2col, Place, Plan, Stage};

use super::runs::Runs;
use crate::vector::simd::InstructionSet;

/// The length of K that is taken at once. A panel then stays in the second-level cache, beside the
/// rows that pass over it.
const DEPTH: usize = 512;

/// The most runs of the left side that meet one panel.
const PIECES: usize = DEPTH / Im2col::SHORTEST_RUN + 1;

/// Any panel's width divides this, and so must the start of every part's columns.
pub(crate) const COLUMN_GRAIN: usize = 64;

/// For each `DEPTH` of K, the panels from left to right, each row by row. The last is padded.
pub(crate) struct Packed {
    floats: Array,
    columns: usize,
    width: usize,
    instructions: InstructionSet,
}

/// Which resident a stage multiplies by, where it starts, its strides and its shape.
type Key = (usize, usize, [usize; 2], [usize; 2]);

fn key(plan: &Plan, stage: &Stage) -> Option<Key> {
    let Some(Head::Product(p)) = &stage.head else { return None };
    let Buffer { place: Place::Resident(index), dtype, .. } = plan.buffers[p.right.buffer] else {
        return None;
    };
    let strides = [p.right.row_stride, p.right.column_stride];
    // A narrower matrix would be mostly padding.
    (dtype == DType::Float && p.batches == 1 && p.left.column_stride == 1 && stage.columns >= 8)
        .then_some((index, p.right.batch.offset, strides, [p.k, stage.columns]))
}

/// What packing would add to a session's memory; 0 where nothing can be packed.
pub(crate) fn bytes(plan: &Plan) -> u64 {
    let can_pack = InstructionSet::available().next().is_some();
    let keys = plan.stages.iter().filter_map(|stage| key(plan, stage)).filter(|_| can_pack);
    let distinct: std::collections::BTreeSet<Key> = keys.collect();
    distinct.iter().map(|(.., [k, n])| 4 * (k * n.next_multiple_of(COLUMN_GRAIN)) as u64).sum()
}

/// By plan and by stage. Stages that multiply by the same matrix share it. `residents` are
/// widened where the plans say.
pub(crate) fn pack(plans: &[Plan], residents: &[&Array]) -> Vec<Vec<Option<Arc<Packed>>>> {
    let mut known = std::collections::BTreeMap::new();
    let mut packed = |plan, stage| {
        let (key @ (index, first, [down, across], [k, n]), instructions) =
            key(plan, stage).zip(InstructionSet::available().next())?;
        let cell = |row, column| residents[index].floats()[first + row * down + column * across];
        let matrix =
            known.entry(key).or_insert_with(|| Arc::new(Packed::new([k, n], instructions, cell)));
        Some(Arc::clone(matrix))
    };
    plans.iter().map(|plan| plan.stages.iter().map(|stage| packed(plan, stage)).collect()).collect()
}

impl Packed {
    fn new(
        [k, n]: [usize; 2],
        instructions: InstructionSet,
        cell: impl Fn(usize, usize) -> f32,
    ) -> Self {
        let width = instructions.run(panel::Width);
        let columns = n.next_multiple_of(width);
        let mut floats = Array::zeros(DType::Float, &[k, columns]);
        for (block, top) in
            floats.floats_mut().chunks_mut(DEPTH * columns).zip((0..).step_by(DEPTH))
        {
            let depth = block.len() / columns;
            for row in 0..depth {
                for first in (0..n).step_by(width) {
                    let line = block[first * depth + row * width..].iter_mut();
                    line.zip(first..n.min(first + width))
                        .for_each(|(to, at)| *to = cell(top + row, at));
                }
            }
        }
        Self { floats, columns, width, instructions }
    }

    /// `product` becomes `left` times these columns.
    pub fn multiply(
        &self,
        left: Runs<f32>,
        columns: Range<usize>,
        mut product: ArrayViewMut2<f32>,
    ) {
        assert!(columns.start.is_multiple_of(self.width));
        let mut blocks = self.floats.floats().chunks(DEPTH * self.columns).peekable();
        let mut pieces = [(0, 0); PIECES];
        let mut top = 0;
        while let Some(block) = blocks.next() {
            let depth = block.len() / self.columns;
            let places = left.pieces(top..top + depth).zip(&mut pieces);
            let count = places.map(|(piece, place)| *place = (piece.start, piece.len())).count();
            for first in columns.clone().step_by(self.width) {
                let end = columns.end.min(first + self.width);
                let next = match end < columns.end {
                    true => self.panel(block, end),
                    false => blocks.peek().map_or(&[][..], |next| self.panel(next, columns.start)),
                };
                let span = first - columns.start..end - columns.start;
                self.instructions.run(panel::Multiply {
                    source: left.source,
                    starts: left.starts,
                    pieces: &pieces[..count],
                    panel: self.panel(block, first),
                    c: product.slice_axis_mut(ndarray::Axis(1), span.into()),
                    adding: top > 0,
                    next,
                });
            }
            top += depth;
        }
    }

    fn panel<'a>(&self, block: &'a [f32], first: usize) -> &'a [f32] {
        let depth = block.len() / self.columns;
        &block[first * depth..][..self.width * depth]
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};

    use super::*;

    #[test]
    fn every_kernel_of_this_cpu_is_exact_at_every_edge() {
        let shapes = (1..=13).flat_map(|m| [8, 17, 33, 49, 64, 131].map(|n| (m, 5, n)));
        for (m, k, n) in shapes.chain([(31, 2 * DEPTH + 3, 200)]) {
            // Small whole numbers, so that no order of adding rounds.
            let left = Array2::from_shape_fn((m, k), |(r, c)| ((r * 7 + c * 3) % 11) as f32 - 5.0);
            let right = Array2::from_shape_fn((k, n), |(r, c)| ((r * 5 + c * c) % 13) as f32 - 6.0);
            let first = if n > COLUMN_GRAIN { COLUMN_GRAIN } else { 0 };
            let mut expected = Array2::from_elem((m, n + 1), 0.5);
            expected.slice_mut(s![.., first..n]).assign(&left.dot(&right.slice(s![.., first..])));
            for instructions in InstructionSet::available() {
                let mut found = Array2::from_elem((m, n + 1), 0.5);
                let packed = Packed::new([k, n], instructions, |row, column| right[(row, column)]);
                let starts: Vec<usize> = (0..m).map(|row| row * k).collect();
                let source = left.as_slice().unwrap_or_default();
                let rows = Runs { source, starts: &starts, runs: None, run: k };
                packed.multiply(rows, first..n, found.slice_mut(s![.., first..n]));
                assert_eq!(found, expected, "{m} × {k} × {n}, panels of {}", packed.width);
            }
        }
    }
}
