//! Reductions and top-k, on row-major arrays.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use ndarray::{ArrayView3, ArrayViewMut2, Axis, Zip};
use overtake_array::ir::{Binary, Reduction};

use super::view::INSIDE;
use crate::vector::math::{self, Number, Operand, Real};

/// A long row is summed in runs of this many, so that its rounding does not grow with its length.
const RUN: usize = 4096;

/// Columns that are summed together.
const COLUMNS: usize = 256;

/// Scores that are ruled out together by their largest.
const SCAN: usize = 128;

/// The sum or the largest along the middle axis.
pub(super) fn reduce<T: Number>(function: Reduction, of: &[T], shape: [usize; 3], out: &mut [T]) {
    let [outer, length, inner] = shape;
    if function != Reduction::Sum && inner == 1 {
        let rows = RUN.div_ceil(length);
        let runs = of[..outer * length].chunks(rows * length).zip(out.chunks_mut(rows));
        return runs.for_each(|(cells, out)| math::largest_by_row(cells, length, out));
    }
    for (block, out) in of.chunks(length * inner).zip(out.chunks_mut(inner)).take(outer) {
        match (function, inner) {
            (Reduction::Sum, 1) => {
                out[0] = T::from_sum(block.chunks(RUN).fold(T::Sum::default(), T::accumulate));
            }
            (Reduction::Sum, _) => sum_columns(block, out),
            _ => {
                out.copy_from_slice(&block[..inner]);
                for row in block[inner..].chunks(inner) {
                    T::binary(Binary::Max, Operand::InPlace, Operand::Each(row), out);
                }
            }
        }
    }
}

/// The running sums are wide, since in the element's own type they would drift.
fn sum_columns<T: Number>(rows: &[T], out: &mut [T]) {
    let width = out.len();
    for (first, out) in (0..width).step_by(COLUMNS).zip(out.chunks_mut(COLUMNS)) {
        let mut sums = [T::Sum::default(); COLUMNS];
        for row in rows.chunks(width) {
            T::accumulate_each(&mut sums[..out.len()], &row[first..]);
        }
        for (out, sum) in out.iter_mut().zip(sums) {
            *out = T::from_sum(sum);
        }
    }
}

/// The position of the first largest along the middle axis.
pub(super) fn arg_max<T: Number>(of: &[T], shape: [usize; 3], out: &mut [i64]) {
    let of = ArrayView3::from_shape(shape, of).expect(INSIDE);
    let out = ArrayViewMut2::from_shape([shape[0], shape[2]], out).expect(INSIDE);
    Zip::from(out).and(of.lanes(Axis(1))).for_each(|out, lane| {
        let largest = lane
            .to_slice()
            .map_or_else(|| lane.fold(lane[0], |best, &x| math::larger(best, x)), math::largest);
        *out = math::position(lane, largest) as i64;
    });
}

/// A score and its position. The greater is the worse, so that a heap has its worst on top.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    score: f64,
    position: usize,
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        other.score.total_cmp(&self.score).then(self.position.cmp(&other.position))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

/// Fills `ids` with the positions of the best scores. `heap` is empty, and has room for them.
pub(super) fn best_ids<R: Real>(scores: &[R], ids: &mut [i64], heap: &mut BinaryHeap<Candidate>) {
    // Adding zero makes -0 the same score as 0.
    let wide = |score: R| score.to_f64().unwrap_or(f64::NAN) + 0.0;
    let candidate = |position: usize| Candidate { score: wide(scores[position]), position };
    heap.extend((0..ids.len()).map(candidate));
    for first in (ids.len()..scores.len()).step_by(SCAN) {
        let some = first..scores.len().min(first + SCAN);
        if heap
            .peek()
            .is_some_and(|worst| wide(math::largest(&scores[some.clone()])) <= worst.score)
        {
            continue;
        }
        for next in some.map(candidate) {
            if let Some(mut worst) = heap.peek_mut().filter(|worst| next.score > worst.score) {
                *worst = next;
            }
        }
    }
    for (id, worst) in ids.iter_mut().rev().zip(std::iter::from_fn(|| heap.pop())) {
        *id = worst.position as i64;
    }
}
