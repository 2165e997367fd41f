//! Products of a few rows by weights that stay in their own format: halves, or packed integers. The
//! weights cross memory once, as they are stored, and are unpacked on the way.

use std::array::from_fn;

use half::f16;
use multiversion::target::target_cfg_f;
use ndarray::{ArrayView2, ArrayViewMut2};
use overtake_array::DType;
use overtake_plan::Product;

use super::convert::{Narrow, half_dots};
use super::direct::prefetch;
use super::math::{LANES, Real, across_lanes, vectorised};

/// The columns that take a row together, so that each of its numbers is loaded once for them all.
const COLUMNS: usize = 4;

/// The bytes in a vector of words, which is a cache line.
const LINE: usize = 4 * LANES;

/// How far ahead memory is asked for.
const AHEAD: usize = 16 * LINE;

/// The weights of a column that are widened at a time, where they are not unpacked in registers.
const BLOCK: usize = 128;

/// Contiguous columns, the first from element `first` on, and each `apart` from the last.
#[derive(Clone, Copy)]
pub(super) struct Columns<'a> {
    pub all: Narrow<'a>,
    pub first: usize,
    pub apart: usize,
}

/// The numbers of room that a product needs.
pub(super) fn room(product: &Product) -> usize {
    product.m * product.k
}

pub(super) fn multiply<R: Real>(
    left: ArrayView2<R>,
    right: Columns<'_>,
    mut product: ArrayViewMut2<R>,
    room: &mut [R],
) {
    let ((m, k), n) = (left.dim(), product.ncols());
    let (dtype, bits) = (right.all.dtype, right.all.dtype.bits());
    let on_bytes = ((right.first | right.apart) * bits).is_multiple_of(8);
    let in_registers = R::DTYPE == DType::Float && bits <= 8 && on_bytes;
    let (per_word, per_line) = (32 / bits, 8 * LINE / bits);
    let halves = (R::DTYPE, dtype) == (DType::Float, DType::Half);
    let unpacked = if in_registers { k / per_line * per_line } else { 0 };

    // A vector takes the same field of sixteen words, so the rows are put in that order.
    for (row, own) in left.rows().into_iter().zip(room.chunks_mut(k)) {
        for (line, own) in own[..unpacked].chunks_mut(per_line).enumerate() {
            for (field, own) in own.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                *own = from_fn(|lane| row[line * per_line + lane * per_word + field]);
            }
        }
        (unpacked..k).for_each(|at| own[at] = row[at]);
    }
    for column in (0..n).step_by(COLUMNS) {
        // Past the last column, it is taken again.
        let starts = from_fn(|c| right.first + (column + c).min(n - 1) * right.apart);
        let lines = starts.map(|start| {
            right.all.bytes[start * bits / 8..][..dtype.bytes(unpacked)].as_chunks().0
        });
        for (row, own) in room.chunks(k).take(m).enumerate() {
            if halves
                && let Some(sums) = whole_half_dots(bytemuck::cast_slice(own), right.all, starts)
            {
                (0..COLUMNS.min(n - column))
                    .for_each(|c| product[(row, column + c)] = R::of(sums[c].into()));
                continue;
            }
            let (head, tail) = own.split_at(unpacked);
            let sums = match dtype {
                _ if unpacked == 0 => [0.0; COLUMNS],
                DType::Int8 => packed_dots::<8>(bytemuck::cast_slice(head), lines),
                DType::Int4 => packed_dots::<4>(bytemuck::cast_slice(head), lines),
                _ => packed_dots::<2>(bytemuck::cast_slice(head), lines),
            };
            let rest = widened_dots(tail, right.all, starts.map(|start| start + unpacked));
            for c in 0..COLUMNS.min(n - column) {
                product[(row, column + c)] = R::of(sums[c].into()) + rest[c];
            }
        }
    }
}

fn whole_half_dots(
    row: &[f32],
    all: Narrow<'_>,
    starts: [usize; COLUMNS],
) -> Option<[f32; COLUMNS]> {
    let columns = starts.map(|start| {
        bytemuck::cast_slice::<u8, f16>(all.bytes)[start..][..row.len()].as_chunks::<LANES>()
    });
    let (vectors, rest) = row.as_chunks();
    let sums = half_dots(vectors, columns.map(|column| column.0))?;
    Some(from_fn(|c| {
        let tail = rest.iter().zip(columns[c].1);
        tail.fold(across_lanes(sums[c], |a, b| a + b), |sum, (x, weight)| sum + x * weight.to_f32())
    }))
}

vectorised! {
    /// A field that is masked into the fraction of a float, under the exponent at which its lowest
    /// bit counts 1, gives its number after one subtraction.
    fn packed_dots<const BITS: u32>(
        row: &[[f32; LANES]],
        columns: [&[[u8; LINE]]; COLUMNS],
    ) -> [f32; COLUMNS] {
        let (fields, mask) = (32 / BITS, (1u32 << BITS) - 1);
        let (signs, offset) = match BITS {
            8 => (0x8080_8080, 128.0),
            4 => (0, 8.0),
            _ => (0, 1.0),
        };
        let mut sums = [[0.0f32; LANES]; COLUMNS];
        for (line, row) in row.chunks_exact(fields as usize).enumerate() {
            for (sums, column) in sums.iter_mut().zip(columns) {
                prefetch(column.as_ptr().wrapping_add(line + AHEAD / LINE));
                let words: [u32; LANES] = bytemuck::cast(column[line]);
                let mut own = *sums;
                for (half, row) in (0..2).zip(row.chunks_exact(fields as usize / 2)) {
                    let words = words.map(|word| (u32::from_le(word) ^ signs) >> (16 * half));
                    for (field, x) in (0..fields / 2).zip(row) {
                        let (shift, exponent) = (field * BITS, (150 - field * BITS) << 23);
                        let zero = f32::from_bits(exponent) + offset;
                        for lane in 0..LANES {
                            let weight = f32::from_bits(words[lane] & mask << shift | exponent) - zero;
                            own[lane] = if target_cfg_f!(any(target_feature = "fma", target_arch = "aarch64")) {
                                weight.mul_add(x[lane], own[lane])
                            } else {
                                weight * x[lane] + own[lane]
                            };
                        }
                    }
                }
                *sums = own;
            }
        }
        // Kept opaque, or the compiler vectorises across the columns and not along them.
        std::hint::black_box(sums).map(|sums| across_lanes(sums, |a, b| a + b))
    }

    fn widened_dots<R: Real>(row: &[R], all: Narrow<'_>, starts: [usize; COLUMNS]) -> [R; COLUMNS] {
        let (mut sums, mut block) = ([[R::zero(); LANES]; COLUMNS], [R::zero(); BLOCK]);
        for (first, row) in (0..).step_by(BLOCK).zip(row.chunks(BLOCK)) {
            let (vectors, rest) = row.as_chunks::<LANES>();
            for (sums, start) in sums.iter_mut().zip(starts) {
                let ahead = all.bytes.as_ptr().wrapping_add(all.dtype.bytes(start + first) + AHEAD);
                let lines = (0..all.dtype.bytes(BLOCK)).step_by(LINE);
                lines.for_each(|line| prefetch(ahead.wrapping_add(line)));
                all.widen(start + first, 1, &mut block[..row.len()]);
                let mut own = *sums;
                for (x, weights) in vectors.iter().zip(block.as_chunks::<LANES>().0) {
                    own = from_fn(|lane| own[lane] + x[lane] * weights[lane]);
                }
                *sums = own;
                for ((sum, &x), &weight) in sums.iter_mut().zip(rest).zip(&block[vectors.len() * LANES..]) {
                    *sum += x * weight;
                }
            }
        }
        std::hint::black_box(sums).map(|sums| across_lanes(sums, |a, b| a + b))
    }
}
