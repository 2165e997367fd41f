//! The inner loop for packed integers. Four columns take turns, since each sum waits for its last addition; left to
//! itself, the compiler does not vectorise that.
#![allow(unsafe_code, clippy::needless_range_loop)]

use super::{AHEAD, COLUMNS, LANES, LINE, Sums, field};
use crate::vector::simd::{Routine, Vector, prefetch};

/// The most vectors that `LANES` floats take.
const PARTS: usize = 4;

/// A row by columns of packed integers. The row is in the order of their fields.
pub(super) struct PackedDots<'a, const BITS: u32> {
    pub row: &'a [[f32; LANES]],
    pub columns: [&'a [[u8; LINE]]; COLUMNS],
}

impl<const BITS: u32> Routine for PackedDots<'_, BITS> {
    type Output = Sums;

    #[inline(always)]
    unsafe fn run<V: Vector>(self) -> Sums {
        let Self { row, columns } = self;
        let half = 16 / BITS as usize;
        // SAFETY: the caller vouches for the instruction set, and each part is within a line.
        unsafe {
            let mut sums = [[V::splat(0.0); COLUMNS]; PARTS];
            for (line, row) in row.chunks_exact(2 * half).enumerate() {
                for column in columns {
                    prefetch(column.as_ptr().wrapping_add(line + AHEAD / LINE));
                }
                for part in 0..LANES / V::LANES {
                    let mut words = [V::splat(0.0); COLUMNS];
                    for c in 0..COLUMNS {
                        let first = columns[c][line].as_ptr().cast::<f32>();
                        words[c] = V::load(first.add(part * V::LANES));
                    }
                    for side in 0..2 {
                        for nth in 0..half {
                            let [mask, flips, zero] = field::constants(BITS, nth as u32);
                            let mask = V::splat(f32::from_bits(mask));
                            let flips = V::splat(f32::from_bits(flips));
                            let zero = V::splat(f32::from_bits(zero));
                            let x = V::load(row[side * half + nth].as_ptr().add(part * V::LANES));
                            for c in 0..COLUMNS {
                                let weights = V::minus(V::masked(words[c], mask, flips), zero);
                                sums[part][c] = V::plus_product(sums[part][c], weights, x);
                            }
                        }
                        for c in 0..COLUMNS {
                            words[c] = V::shifted_down(words[c], 16);
                        }
                    }
                }
            }
            stored(sums)
        }
    }
}

#[inline(always)]
fn stored<V: Vector>(sums: [[V; COLUMNS]; PARTS]) -> Sums {
    let mut all = [[0.0; LANES]; COLUMNS];
    for c in 0..COLUMNS {
        for part in 0..LANES / V::LANES {
            // SAFETY: the part is within the column's `LANES` floats, and a store needs no instruction set.
            unsafe { sums[part][c].store(all[c].as_mut_ptr().add(part * V::LANES)) };
        }
    }
    all
}
