//! Cuts a stage into parts that threads can run at once.

use std::ops::Range;

use overtake_plan::{Attention, Head, Stage};

use crate::blas::gemm::packed;
use crate::blas::grid::part::Part;

/// Less work than this takes about as long as handing it to another thread.
pub(super) const THREAD_OPERATIONS: u64 = 1 << 16;

/// Threads never share a cache line of floats within a row.
const COLUMN_GRAIN: usize = 16;

/// A thread gets up to `MOST_TURNS` parts of a packed product, each with this much work or more.
const PACKED_OPERATIONS: u64 = 1 << 23;
const MOST_TURNS: u64 = 8;

/// How one axis of a stage is cut.
#[derive(Clone, Copy)]
struct Cut {
    parts: usize,
    /// The parts' lengths are multiples of this.
    grain: usize,
}

const WHOLE: Cut = Cut { parts: 1, grain: 1 };

/// Parts that cover the stage once. `packed` says that it multiplies by a packed matrix.
pub(super) fn parts(stage: &Stage, threads: usize, packed: bool) -> Vec<Part> {
    let Stage { rows, columns, .. } = *stage;
    let work = stage.work();
    let threads = threads.min((work / THREAD_OPERATIONS) as usize).max(1);
    let (down, across) = match &stage.head {
        Some(Head::Pooled(pooled)) => {
            (WHOLE, Cut { parts: pooled.pools(), grain: columns / pooled.pools() })
        }
        Some(Head::Grouping(_)) => (WHOLE, WHOLE),
        Some(Head::Scatter(_)) => (WHOLE, Cut { parts: threads, grain: COLUMN_GRAIN }),
        Some(Head::Product(_)) if packed => {
            // Parts cost no packing, so spare ones even out the threads.
            let turns = if threads > 1 { work / threads as u64 / PACKED_OPERATIONS } else { 1 };
            let parts = threads * (1 << turns.clamp(1, MOST_TURNS).ilog2());
            let panels = columns.div_ceil(packed::COLUMN_GRAIN);
            let grids = (1..=parts.min(panels)).filter(|&across| parts.is_multiple_of(across));
            let longest = |across| {
                rows.div_ceil(parts / across) + panels.div_ceil(across) * packed::COLUMN_GRAIN
            };
            let across = grids.min_by_key(|&across| longest(across)).unwrap_or(1);
            (
                Cut { parts: parts / across, grain: 1 },
                Cut { parts: across, grain: packed::COLUMN_GRAIN },
            )
        }
        Some(Head::Product(product)) if product.batches == 1 => {
            // Each part packs its own share of both operands.
            let grids = (1..=threads.min(rows)).filter(|&down| threads.is_multiple_of(down));
            let down = grids.min_by_key(|down| rows / down + columns * down / threads).unwrap_or(1);
            (Cut { parts: down, grain: 1 }, Cut { parts: threads / down, grain: COLUMN_GRAIN })
        }
        Some(Head::Product(product)) => (Cut { parts: threads, grain: product.m }, WHOLE),
        Some(Head::Attention(attention)) => {
            let m = attention.scores.m;
            let grain = if m < 2 * Attention::MANY_QUERIES { m } else { 1 };
            (Cut { parts: threads, grain }, WHOLE)
        }
        None | Some(Head::Previous) if rows < threads && !stage.expr.is_row_wise() => {
            (WHOLE, Cut { parts: threads, grain: COLUMN_GRAIN })
        }
        _ => (Cut { parts: threads, grain: 1 }, WHOLE),
    };
    let parts = shares(rows, down).flat_map(|rows| {
        shares(columns, across).map(move |columns| Part { rows: rows.clone(), columns })
    });
    parts.collect()
}

fn shares(length: usize, Cut { parts, grain }: Cut) -> impl Iterator<Item = Range<usize>> {
    let edge = move |share: usize| (length.div_ceil(grain) * share / parts * grain).min(length);
    (0..parts).map(move |share| edge(share)..edge(share + 1)).filter(|share| !share.is_empty())
}

#[cfg(test)]
mod tests {
    use crate::blas::session::target::plan;
    use overtake_array::{Builder, DType::Float, ProgramError};

    use super::*;

    #[test]
    fn a_products_parts_cover_each_cell_once() -> Result<(), ProgramError> {
        let shapes = [(1, 1031, 16), (1031, 1, 7), (67, 129, 12), (3, 17, 64)];
        for ((m, n, threads), packed) in shapes.into_iter().flat_map(|s| [(s, false), (s, true)]) {
            let mut b = Builder::new();
            let x = b.fresh("x", Float, &[m, 4096])?;
            let w = b.resident("w", Float, &[4096, n])?;
            let y = b.matmul(x, w)?;
            b.output("y", y)?;
            let parts = parts(&plan(&b.finish()?, 1).stages[0], threads, packed);
            let mut visits = vec![0; m * n];
            for Part { rows, columns } in parts.clone() {
                rows.for_each(|row| columns.clone().for_each(|at| visits[row * n + at] += 1));
            }
            assert!(visits.iter().all(|&count| count == 1));
            assert!(!packed || parts.iter().all(|part| part.columns.start % 64 == 0));
            assert!((2..=threads).contains(&parts.len()), "{m} × {n}: {parts:?}");
        }
        Ok(())
    }
}
