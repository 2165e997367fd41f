//! The inner loop of a packed product: six rows by one panel, in registers.
#![allow(unsafe_code)]

use std::slice::from_raw_parts_mut;

use ndarray::ArrayViewMut2;

use crate::vector::simd::{MOST_LANES as LINE, Routine, Vector, prefetch_to_l2};

const ROWS: usize = 6;

/// As many floats as leave registers for one line of the panel and one number of a row.
const fn width<V: Vector>() -> usize {
    V::REGISTERS / (ROWS + 2) * V::LANES
}

/// Gives the width of a panel.
pub(super) struct Width;

impl Routine for Width {
    type Output = usize;

    #[inline(always)]
    unsafe fn run<V: Vector>(self) -> usize {
        width::<V>()
    }
}

/// `c` becomes some rows of `source` times the panel, or has that added.
pub(super) struct Multiply<'a> {
    pub source: &'a [f32],
    pub starts: &'a [usize],
    /// The start and the length of each of a row's runs.
    pub pieces: &'a [(usize, usize)],
    pub panel: &'a [f32],
    pub c: ArrayViewMut2<'a, f32>,
    pub adding: bool,
    /// The memory that will be wanted next.
    pub next: &'a [f32],
}

impl Routine for Multiply<'_> {
    type Output = ();

    #[inline(always)]
    unsafe fn run<V: Vector>(self) {
        // SAFETY: the caller vouches for the instruction set.
        unsafe {
            match self.c.ncols().clamp(1, width::<V>()).div_ceil(V::LANES) {
                1 => rows::<V, 1>(self),
                2 => rows::<V, 2>(self),
                3 => rows::<V, 3>(self),
                _ => rows::<V, 4>(self),
            }
        }
    }
}

/// Where one block of rows reads and writes.
#[derive(Clone, Copy)]
struct Block<'a> {
    source: *const f32,
    starts: &'a [usize],
    pieces: &'a [(usize, usize)],
    panel: *const f32,
    c: *mut f32,
    c_stride: usize,
    adding: bool,
    /// A line from here is asked for at each k.
    ahead: *const f32,
}

/// # Safety
/// The vector's instruction set is enabled.
#[inline(always)]
unsafe fn rows<V: Vector, const WIDE: usize>(multiply: Multiply<'_>) {
    let Multiply { source, starts, pieces, panel, mut c, adding, next } = multiply;
    let m = starts.len();
    let columns = c.ncols();
    let mut k = 0;
    let mut reach = 0;
    for &(start, length) in pieces {
        assert!(length > 0);
        k += length;
        reach = reach.max(start + length);
    }
    assert!(starts.iter().all(|start| start + reach <= source.len()));
    assert!((columns == 1 || c.strides()[1] == 1) && c.strides()[0] >= 0);
    assert!(c.nrows() == m && panel.len() == k * width::<V>());
    assert!(columns.div_ceil(V::LANES) == WIDE && columns <= width::<V>());
    let c_stride = c.strides()[0] as usize;
    // The first blocks each fetch a share of the next panel.
    let mut shares = next.chunks(k * LINE);
    // A ragged block's results go through this, since a call beside the sums would have them spilled.
    let mut spare = [[0.0; 4 * LINE]; ROWS];
    let is_ragged = columns < WIDE * V::LANES;
    for top in (0..m).step_by(ROWS) {
        let block = Block {
            source: source.as_ptr(),
            starts: &starts[top..],
            pieces,
            panel: panel.as_ptr(),
            c: match is_ragged {
                true => spare.as_mut_ptr().cast(),
                false => c.as_mut_ptr().wrapping_add(top * c_stride),
            },
            c_stride: if is_ragged { 4 * LINE } else { c_stride },
            adding: adding && !is_ragged,
            ahead: shares.next().unwrap_or(panel).as_ptr(),
        };
        // SAFETY: the views have these rows, and the assertions cover the rest.
        unsafe {
            match m - top {
                1 => block.run::<V, 1, WIDE>(),
                2 => block.run::<V, 2, WIDE>(),
                3 => block.run::<V, 3, WIDE>(),
                4 => block.run::<V, 4, WIDE>(),
                5 => block.run::<V, 5, WIDE>(),
                _ => block.run::<V, ROWS, WIDE>(),
            }
        }
        for row in top..if is_ragged { m.min(top + ROWS) } else { top } {
            // SAFETY: `c` has this row, and its columns are contiguous.
            let cells = unsafe { from_raw_parts_mut(c.as_mut_ptr().add(row * c_stride), columns) };
            for (cell, &sum) in cells.iter_mut().zip(&spare[row - top]) {
                *cell = if adding { *cell + sum } else { sum };
            }
        }
    }
}

impl Block<'_> {
    /// # Safety
    /// As for [`rows`]. There are `HIGH` starts, `c` has as many rows of `WIDE` vectors, and the panel has
    /// a line for each number of the pieces, none of which is empty.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // A closure would not inherit the CPU's features.
    unsafe fn run<V: Vector, const HIGH: usize, const WIDE: usize>(self) {
        // SAFETY: every access is inside what the caller vouches for.
        unsafe {
            let zero = V::splat(0.0);
            let mut sums = [[zero; WIDE]; HIGH];
            let mut panel = self.panel;
            let mut ahead = self.ahead;
            for &(start, length) in self.pieces {
                let mut rows = [self.source; HIGH];
                for r in 0..HIGH {
                    rows[r] = self.source.add(self.starts.get_unchecked(r) + start);
                }
                std::hint::assert_unchecked(length > 0);
                for at in 0..length {
                    prefetch_to_l2(ahead);
                    let mut line = [zero; WIDE];
                    for v in 0..WIDE {
                        line[v] = V::load(panel.add(v * V::LANES));
                    }
                    for r in 0..HIGH {
                        let x = V::splat(*rows[r].add(at));
                        for v in 0..WIDE {
                            sums[r][v] = V::plus_product(sums[r][v], x, line[v]);
                        }
                    }
                    panel = panel.add(width::<V>());
                    ahead = ahead.wrapping_add(LINE);
                }
            }
            for r in 0..HIGH {
                for v in 0..WIDE {
                    let cells = self.c.add(r * self.c_stride + v * V::LANES);
                    let sum = sums[r][v];
                    if self.adding { V::plus(sum, V::load(cells)) } else { sum }.store(cells);
                }
            }
        }
    }
}
