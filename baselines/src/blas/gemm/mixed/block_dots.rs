//! Some rows by columns of whole blocks. Each block is unpacked once for up to four rows.
#![allow(unsafe_code, clippy::needless_range_loop)]

use ndarray::ArrayViewMut2;

use super::LINE;
use crate::vector::math::{LANES, Real, across_lanes};
use crate::vector::simd::{Vector, prefetch};
use crate::vector::unpack::{Factors, Format, Halves, OnBlocks, Sink};

/// Memory is asked for in its own order, this far beyond the columns that are being read.
const AHEAD: usize = 2048;

/// The large blocks whose factors are found together.
const STRETCH: usize = 16;

/// Each band of rows goes over this many columns before the next does. The band then stays in the
/// first-level cache, and the columns in the second.
const PANEL: usize = 32;

pub(super) struct BlockDots<'a, 'b, R> {
    /// Each has `k` numbers, of which the first `whole` are multiplied.
    pub rows: &'a [f32],
    pub k: usize,
    pub whole: usize,
    /// The columns, each `apart` bytes from the last.
    pub bytes: &'a [u8],
    pub apart: usize,
    pub product: ArrayViewMut2<'b, R>,
}

/// One column's sums. A row has `TURNS` of them, since each waits for its last addition.
#[derive(Clone, Copy)]
struct Sums<V, const ROWS: usize, const TURNS: usize> {
    /// Where the block starts in each row.
    rows: [*const f32; ROWS],
    sums: [[V; TURNS]; ROWS],
}

impl<V: Vector, const ROWS: usize, const TURNS: usize> Sink<V> for Sums<V, ROWS, TURNS> {
    #[inline(always)]
    unsafe fn take(&mut self, first: usize, weights: V) {
        for row in 0..ROWS {
            let sum = &mut self.sums[row][first / V::LANES % TURNS];
            // SAFETY: the caller vouches for a block's numbers in each row.
            *sum = unsafe { V::plus_product(*sum, V::load(self.rows[row].add(first)), weights) };
        }
    }
}

impl<R: Real> OnBlocks for BlockDots<'_, '_, R> {
    #[inline(always)]
    unsafe fn run<V: Vector, F: Format>(self, halves: &Halves) {
        // SAFETY: the caller vouches for the instruction set.
        unsafe {
            // The sums stay in registers only while the compiler unrolls a tile's blocks.
            match (self.product.nrows(), F::WEIGHTS > 32) {
                (1, false) => self.in_tiles::<V, F, 1, 4, 2>(halves),
                (1, true) => self.in_tiles::<V, F, 1, 1, 4>(halves),
                (2, false) => self.in_tiles::<V, F, 2, 4, 1>(halves),
                (2, true) => self.in_tiles::<V, F, 2, 1, 4>(halves),
                (_, false) => self.in_tiles::<V, F, 4, 2, 1>(halves),
                (_, true) => self.in_tiles::<V, F, 4, 1, 2>(halves),
            }
        }
    }
}

impl<R: Real> BlockDots<'_, '_, R> {
    /// Past the last row or column, it is taken again.
    #[inline(always)]
    unsafe fn in_tiles<
        V: Vector,
        F: Format,
        const ROWS: usize,
        const COLUMNS: usize,
        const TURNS: usize,
    >(
        self,
        halves: &Halves,
    ) {
        let Self { rows, k, whole, bytes, apart, mut product } = self;
        let (m, n) = product.dim();
        let blocks = whole / F::WEIGHTS;
        assert!(whole <= k && m * k <= rows.len());
        assert!((n - 1) * apart + blocks * F::BYTES <= bytes.len());
        let is_large = F::WEIGHTS > 32;
        assert!(!is_large || COLUMNS == 1);
        let stretch = if is_large { STRETCH } else { blocks.max(1) };
        let mut factors = [Factors::default(); STRETCH];
        let panels = (0..n).step_by(PANEL);
        for (first, top) in
            panels.flat_map(|first| (0..m).step_by(ROWS).map(move |top| (first, top)))
        {
            for left in (first..n.min(first + PANEL)).step_by(COLUMNS) {
                // A later band finds its columns in cache, and so asks for those of the next panel.
                let ahead = (left + if top == 0 { COLUMNS } else { PANEL }) * apart + AHEAD;
                // SAFETY: the rows and the columns hold so many blocks, as was asserted.
                unsafe {
                    let sums = [[V::splat(0.0); TURNS]; ROWS];
                    let mut tile = [Sums { rows: [rows.as_ptr(); ROWS], sums }; COLUMNS];
                    for start in (0..blocks).step_by(stretch) {
                        let some = start..blocks.min(start + stretch);
                        for (block, factors) in some.clone().zip(&mut factors) {
                            F::factors::<V>(
                                bytes.as_ptr().add(left * apart + block * F::BYTES),
                                halves,
                                factors,
                            );
                        }
                        for block in some {
                            for line in 0..(COLUMNS * F::BYTES).div_ceil(LINE) {
                                prefetch(bytes.as_ptr().wrapping_add(
                                    ahead + block * COLUMNS * F::BYTES + line * LINE,
                                ));
                            }
                            for c in 0..COLUMNS {
                                for row in 0..ROWS {
                                    let at = (top + row).min(m - 1) * k + block * F::WEIGHTS;
                                    tile[c].rows[row] = rows.as_ptr().add(at);
                                }
                                let at = (left + c).min(n - 1) * apart + block * F::BYTES;
                                F::unpack(
                                    bytes.as_ptr().add(at),
                                    halves,
                                    &factors[block % STRETCH],
                                    &mut tile[c],
                                );
                            }
                        }
                    }
                    for c in 0..COLUMNS {
                        for row in 0..ROWS {
                            let cell = ((top + row).min(m - 1), (left + c).min(n - 1));
                            product[cell] = R::of(total(tile[c].sums[row]).into());
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn total<V: Vector, const TURNS: usize>(sums: [V; TURNS]) -> f32 {
    let mut lanes = [0.0; LANES];
    // SAFETY: no vector has more lanes, and the caller vouches for the instruction set.
    unsafe {
        let mut sum = sums[0];
        for turn in 1..TURNS {
            sum = V::plus(sum, sums[turn]);
        }
        sum.store(lanes.as_mut_ptr());
    }
    across_lanes(lanes, std::ops::Add::add)
}
