//! The inner loop of a packed product: six rows by one panel, in registers.
#![allow(unsafe_code)]

use ndarray::{ArrayView2, ArrayViewMut2};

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

/// `c` becomes `a` times the panel, or has that added.
pub(super) struct Multiply<'a> {
    pub a: ArrayView2<'a, f32>,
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
struct Block {
    a: *const f32,
    a_stride: usize,
    panel: *const f32,
    k: usize,
    c: *mut f32,
    c_stride: usize,
    columns: usize,
    adding: bool,
    /// A line from here is asked for at each k.
    ahead: *const f32,
}

/// # Safety
/// The vector's instruction set is enabled.
#[inline(always)]
unsafe fn rows<V: Vector, const WIDE: usize>(multiply: Multiply<'_>) {
    let Multiply { a, panel, mut c, adding, next } = multiply;
    let (m, k) = a.dim();
    let columns = c.ncols();
    assert!((k == 1 || a.strides()[1] == 1) && (columns == 1 || c.strides()[1] == 1));
    assert!(a.strides()[0] >= 0 && c.strides()[0] >= 0);
    assert!(c.nrows() == m && panel.len() == k * width::<V>());
    assert!(columns.div_ceil(V::LANES) == WIDE && columns <= width::<V>());
    let a_stride = a.strides()[0] as usize;
    let c_stride = c.strides()[0] as usize;
    // The first blocks each fetch a share of the next panel.
    let mut shares = next.chunks(k * LINE);
    for top in (0..m).step_by(ROWS) {
        let block = Block {
            a: a.as_ptr().wrapping_add(top * a_stride),
            a_stride,
            panel: panel.as_ptr(),
            k,
            c: c.as_mut_ptr().wrapping_add(top * c_stride),
            c_stride,
            columns,
            adding,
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
    }
}

impl Block {
    /// # Safety
    /// As for [`rows`]. `a` has `HIGH` rows of `k`, `c` as many of `columns`, and the panel `k` lines.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // A closure would not inherit the CPU's features.
    unsafe fn run<V: Vector, const HIGH: usize, const WIDE: usize>(self) {
        // SAFETY: every access is inside what the caller vouches for.
        unsafe {
            let zero = V::splat(0.0);
            let one = V::splat(1.0);
            let mut sums = [[zero; WIDE]; HIGH];
            for at in 0..self.k {
                prefetch_to_l2(self.ahead.wrapping_add(at * LINE));
                let mut line = [zero; WIDE];
                for v in 0..WIDE {
                    line[v] = V::load(self.panel.add(at * width::<V>() + v * V::LANES));
                }
                for r in 0..HIGH {
                    let x = V::splat(*self.a.add(r * self.a_stride + at));
                    for v in 0..WIDE {
                        sums[r][v] = V::plus_product(sums[r][v], x, line[v]);
                    }
                }
            }
            for r in 0..HIGH {
                for v in 0..WIDE {
                    let cells = self.c.add(r * self.c_stride + v * V::LANES);
                    let left = self.columns - v * V::LANES;
                    let mut spare = [0.0; LINE];
                    let whole = v + 1 < WIDE || left == V::LANES;
                    let to = if whole { cells } else { spare.as_mut_ptr() };
                    if self.adding && !whole {
                        to.copy_from_nonoverlapping(cells, left);
                    }
                    let sum = sums[r][v];
                    if self.adding { V::plus_product(sum, one, V::load(to)) } else { sum }
                        .store(to);
                    if !whole {
                        cells.copy_from_nonoverlapping(to, left);
                    }
                }
            }
        }
    }
}
