//! The inner loop of a packed product, for AVX-512 and AVX2: six rows by one panel, in registers.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use ndarray::{ArrayView2, ArrayViewMut2};

use super::{Kernel, Multiply};

const ROWS: usize = 6;

/// Floats in a cache line.
const LINE: usize = 16;

/// Those that this CPU can run, each with its panel's width, the fastest first.
pub(super) fn kernels() -> impl Iterator<Item = Kernel> {
    // SAFETY: each is offered only where its features are detected.
    let wide: Multiply = |a, panel, c, adding, next| unsafe { avx512(a, panel, c, adding, next) };
    // SAFETY: as above.
    let narrow: Multiply = |a, panel, c, adding, next| unsafe { avx2(a, panel, c, adding, next) };
    let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    let all = [
        is_x86_feature_detected!("avx512f")
            .then_some(Kernel { width: <__m512>::PANEL, multiply: wide }),
        has_avx2.then_some(Kernel { width: <__m256>::PANEL, multiply: narrow }),
    ];
    all.into_iter().flatten()
}

#[target_feature(enable = "avx512f")]
fn avx512(a: ArrayView2<f32>, panel: &[f32], c: ArrayViewMut2<f32>, adding: bool, next: &[f32]) {
    // SAFETY: the vector's feature is enabled.
    unsafe {
        match c.ncols().div_ceil(<__m512>::LANES) {
            1 => rows::<__m512, 1>(a, panel, c, adding, next),
            2 => rows::<__m512, 2>(a, panel, c, adding, next),
            3 => rows::<__m512, 3>(a, panel, c, adding, next),
            _ => rows::<__m512, 4>(a, panel, c, adding, next),
        }
    }
}

#[target_feature(enable = "avx2,fma")]
fn avx2(a: ArrayView2<f32>, panel: &[f32], c: ArrayViewMut2<f32>, adding: bool, next: &[f32]) {
    // SAFETY: the vector's features are enabled.
    unsafe {
        match c.ncols().div_ceil(<__m256>::LANES) {
            1 => rows::<__m256, 1>(a, panel, c, adding, next),
            _ => rows::<__m256, 2>(a, panel, c, adding, next),
        }
    }
}

/// Every method needs the vector's CPU feature, and any pointer must reach `LANES` floats.
trait Vector: Copy {
    const LANES: usize;
    /// As many floats as leave registers for one line of the panel and one number of a row.
    const PANEL: usize;
    unsafe fn splat(x: f32) -> Self;
    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);
    unsafe fn plus_product(self, a: Self, b: Self) -> Self;
}

macro_rules! vector {
    ($type:ty, $lanes:literal, $panel:literal, $splat:ident, $load:ident, $store:ident, $fma:ident) => {
        impl Vector for $type {
            const LANES: usize = $lanes;
            const PANEL: usize = $panel;

            #[inline(always)]
            unsafe fn splat(x: f32) -> Self {
                // SAFETY: the trait's caller vouches for it.
                unsafe { $splat(x) }
            }

            #[inline(always)]
            unsafe fn load(from: *const f32) -> Self {
                // SAFETY: as above.
                unsafe { $load(from) }
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut f32) {
                // SAFETY: as above.
                unsafe { $store(to, self) }
            }

            #[inline(always)]
            unsafe fn plus_product(self, a: Self, b: Self) -> Self {
                // SAFETY: as above.
                unsafe { $fma(a, b, self) }
            }
        }
    };
}

vector!(__m512, 16, 64, _mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps, _mm512_fmadd_ps);
vector!(__m256, 8, 16, _mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps, _mm256_fmadd_ps);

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
/// The vector's CPU feature is enabled.
#[inline(always)]
unsafe fn rows<V: Vector, const WIDE: usize>(
    a: ArrayView2<f32>,
    panel: &[f32],
    mut c: ArrayViewMut2<f32>,
    adding: bool,
    next: &[f32],
) {
    let (m, k) = a.dim();
    let columns = c.ncols();
    assert!((k == 1 || a.strides()[1] == 1) && (columns == 1 || c.strides()[1] == 1));
    assert!(a.strides()[0] >= 0 && c.strides()[0] >= 0);
    assert!(c.nrows() == m && panel.len() == k * V::PANEL);
    assert!(columns.div_ceil(V::LANES) == WIDE && columns <= V::PANEL);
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
        // SAFETY: every access is inside what the caller vouches for, and a prefetch reads nothing.
        unsafe {
            let zero = V::splat(0.0);
            let one = V::splat(1.0);
            let mut sums = [[zero; WIDE]; HIGH];
            for at in 0..self.k {
                _mm_prefetch(self.ahead.wrapping_add(at * LINE).cast(), _MM_HINT_T1);
                let mut line = [zero; WIDE];
                for v in 0..WIDE {
                    line[v] = V::load(self.panel.add(at * V::PANEL + v * V::LANES));
                }
                for r in 0..HIGH {
                    let x = V::splat(*self.a.add(r * self.a_stride + at));
                    for v in 0..WIDE {
                        sums[r][v] = sums[r][v].plus_product(x, line[v]);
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
                    if self.adding { sum.plus_product(one, V::load(to)) } else { sum }.store(to);
                    if !whole {
                        cells.copy_from_nonoverlapping(to, left);
                    }
                }
            }
        }
    }
}
