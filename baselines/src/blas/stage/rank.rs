//! Top-k. A row's best keys so far are a heap, with the worst on top, in the stage's own target.

use ndarray::ArrayViewMut2;
use overtake_plan::{Pooled, Rank, Stage, Term, key};

use super::product;
use super::workspace::Workspace;
use crate::blas::elementwise::evaluation::Evaluation;
use crate::blas::grid::PLANNED;
use crate::blas::grid::memory::{Reads, Target};
use crate::blas::grid::part::Part;
use crate::vector::math::vectorised;

/// Scores in a block, which stays in the second-level cache until it has passed the heaps.
const BLOCK: usize = 1 << 17;

/// BLAS packs a block's rows and columns anew each time, so a block is long on both sides.
const BLOCK_ROWS: usize = 256;

/// Scores that one vector comparison can rule out together.
const LANES: usize = 32;

pub(super) fn block_cells(pooled: &Pooled) -> usize {
    BLOCK.min(pooled.product.m * pooled.length)
}

pub(super) fn rank(
    rank: &Rank,
    best: usize,
    part: &Part,
    reads: Reads<'_>,
    target: &mut Target<'_>,
    workspace: &mut Workspace,
) {
    let heaps = target.cells(part.rows.start * best, part.rows.len() * best);
    heaps.fill(key::NONE);
    let all = Part { rows: part.rows.clone(), columns: 0..rank.length };
    let mut body = Evaluation::<f32>::new(&rank.body, rank.length, all, reads, &mut workspace.body);
    for strip in body.strips() {
        let heaps = heaps[(strip.row - part.rows.start) * best..].chunks_mut(best);
        for (keys, heap) in body.run(strip, &[]).chunks(strip.columns).zip(heaps) {
            keys.iter().for_each(|&key| offer(heap, key));
        }
    }
    heaps.chunks_mut(best).for_each(|heap| heap.sort_unstable_by(|a, b| b.cmp(a)));
}

/// [`rank`] for f64, whose heaps hold positions.
pub(super) fn order(
    rank: &Rank,
    best: usize,
    part: &Part,
    reads: Reads<'_>,
    target: &mut Target<'_>,
) {
    let Term::Load { buffer, .. } = rank.body.steps[0].term else {
        unreachable!("scores in f64 are stored")
    };
    for row in part.rows.clone() {
        // Adding zero makes -0 the same score as 0.
        let scores = &reads.get::<f64>(buffer)[row * rank.length..][..rank.length];
        let score = |id: i64| scores[id as usize] + 0.0;
        let order = |a: &i64, b: &i64| score(*a).total_cmp(&score(*b)).then(b.cmp(a));
        let heap = target.cells(row * best, best);
        heap.iter_mut().zip(0..).for_each(|(cell, id)| *cell = id);
        heap.sort_unstable_by(order);
        let mut bar = score(heap[0]);
        for (id, &next) in (0..).zip(scores).skip(best) {
            if next > bar {
                sink(heap, id, |a, b| order(&a, &b).is_lt());
                bar = score(heap[0]);
            }
        }
        heap.sort_unstable_by(|a, b| order(b, a));
    }
}

pub(super) fn search(
    pooled: &Pooled,
    stage: &Stage,
    part: &Part,
    reads: Reads<'_>,
    target: &mut Target<'_>,
    workspace: &mut Workspace,
) {
    let Pooled { product, length, pool } = pooled;
    let m = product.m;
    let best = stage.columns / pooled.pools();
    let height = m.div_ceil(m.div_ceil(BLOCK_ROWS));
    let width = BLOCK / height.next_power_of_two();
    for share in part.columns.start / best..part.columns.end / best {
        let heap = |row: usize| row * stage.columns + share * best;
        (0..m).for_each(|row| target.cells(heap(row), best).fill(key::NONE));
        let end = usize::min(*length, pool * (share + 1));
        for first in (pool * share..end).step_by(width) {
            let columns = first..end.min(first + width);
            for top in (0..m).step_by(height) {
                let rows = top..m.min(top + height);
                let shape = (rows.len(), columns.len());
                let block =
                    &mut bytemuck::cast_slice_mut(workspace.block.bytes_mut())[..shape.0 * shape.1];
                let cells = ArrayViewMut2::from_shape(shape, block).expect(PLANNED);
                let part = Part { rows: rows.clone(), columns: columns.clone() };
                product::block::<f32>(product, reads, 0, part, cells, &mut workspace.rows);
                for (row, scores) in rows.zip(block.chunks(shape.1)) {
                    offer_scores(target.cells(heap(row), best), scores, first);
                }
            }
        }
    }
}

vectorised! {
    /// The scores' positions count from `first`, and follow all that the heap has seen.
    fn offer_scores(heap: &mut [i64], scores: &[f32], first: usize) {
        let (vectors, rest) = scores.as_chunks::<LANES>();
        // It is NaN until the heap is full, and rules nothing out.
        let mut bar = key::score(heap[0]);
        for (index, vector) in vectors.iter().enumerate() {
            if vector.iter().fold(true, |beaten, &score| beaten & (score <= bar)) {
                continue;
            }
            let mut beaten = 0u32;
            vector.iter().enumerate().for_each(|(at, &x)| beaten |= u32::from(x <= bar) << at);
            while beaten != u32::MAX {
                let at = beaten.trailing_ones() as usize;
                offer(heap, key::new(vector[at], (first + index * LANES + at) as i64));
                beaten |= 1 << at;
            }
            bar = key::score(heap[0]);
        }
        for (id, &score) in (first + vectors.len() * LANES..).zip(rest) {
            offer(heap, key::new(score, id as i64));
        }
    }
}

#[inline]
fn offer(heap: &mut [i64], key: i64) {
    if key > heap[0] {
        sink(heap, key, |a, b| a < b);
    }
}

/// Puts `key` in place of the worst.
#[inline]
fn sink(heap: &mut [i64], key: i64, is_worse: impl Fn(i64, i64) -> bool) {
    let mut hole = 0;
    while 2 * hole + 1 < heap.len() {
        let left = 2 * hole + 1;
        let right = (2 * hole + 2).min(heap.len() - 1);
        let child = if is_worse(heap[right], heap[left]) { right } else { left };
        if !is_worse(heap[child], key) {
            break;
        }
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = key;
}
