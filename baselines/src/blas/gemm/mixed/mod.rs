//! Products of a few rows by weights that stay in their own format: halves, or packed integers. The
//! weights cross memory once, as they are stored, and are unpacked on the way.

mod dots;
mod field;

use std::array::from_fn;

use multiversion::target::target_cfg_f;
use ndarray::{ArrayView2, ArrayViewMut2};
use overtake_array::DType;
use overtake_plan::Product;

use self::dots::{HalfDots, PackedDots};
use crate::vector::convert::Narrow;
use crate::vector::math::{LANES, Real, across_lanes, vectorised};
use crate::vector::simd::{InstructionSet, prefetch};

/// The columns that take a row together, so that each of its numbers is loaded once for them all.
const COLUMNS: usize = 4;

/// The bytes in a vector of words, which is a cache line.
const LINE: usize = 4 * LANES;

/// How far ahead memory is asked for.
const AHEAD: usize = 16 * LINE;

/// The weights of a column that are widened at a time, where they are not unpacked in registers.
const BLOCK: usize = 512;

type Sums<R = f32> = [[R; LANES]; COLUMNS];

/// Contiguous columns, the first from element `first` on, and each `apart` from the last.
#[derive(Clone, Copy)]
pub(crate) struct Columns<'a> {
    pub all: Narrow<'a>,
    pub first: usize,
    pub apart: usize,
}

/// The numbers of room that a product needs.
pub(crate) fn room(product: &Product) -> usize {
    product.m * product.k
}

pub(crate) fn multiply<R: Real>(
    left: ArrayView2<R>,
    right: Columns<'_>,
    mut product: ArrayViewMut2<R>,
    room: &mut [R],
) {
    let (m, k) = left.dim();
    let n = product.ncols();
    let bits = right.all.dtype.bits();
    let on_bytes = ((right.first | right.apart) * bits).is_multiple_of(8);
    let per_word = 32 / bits;
    let per_line = 8 * LINE / bits;
    let whole = if R::DTYPE == DType::Float && on_bytes { k / per_line * per_line } else { 0 };

    // A vector of packed weights is the same field of sixteen words, so the rows go in that order.
    let turned = if bits <= 8 { whole } else { 0 };
    for (row, copy) in left.rows().into_iter().zip(room.chunks_mut(k)) {
        copy.iter_mut().zip(row).for_each(|(copy, &x)| *copy = x);
        for line in copy[..turned].chunks_mut(per_line) {
            let mut plain = [R::zero(); 16 * LANES];
            plain[..per_line].copy_from_slice(line);
            for (field, lanes) in line.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                *lanes = from_fn(|lane| plain[(lane * per_word + field) % plain.len()]);
            }
        }
    }
    let instructions = InstructionSet::available().next();
    for column in (0..n).step_by(COLUMNS) {
        // Past the last column, it is taken again.
        let starts = from_fn(|c| right.first + (column + c).min(n - 1) * right.apart);
        for (row, left_row) in room.chunks(k).take(m).enumerate() {
            let head = (whole > 0)
                .then(|| {
                    in_registers(
                        bytemuck::cast_slice(&left_row[..whole]),
                        right.all,
                        starts,
                        instructions,
                    )
                })
                .flatten();
            let done = if head.is_some() { whole } else { 0 };
            let rest = (done < k)
                .then(|| in_blocks(&left_row[done..], right.all, starts.map(|start| start + done)));
            for c in 0..COLUMNS.min(n - column) {
                let head = head.as_ref().map_or(0.0, |sums| across_lanes(sums[c], |a, b| a + b));
                let rest =
                    rest.as_ref().map_or(R::zero(), |sums| across_lanes(sums[c], |a, b| a + b));
                product[(row, column + c)] = R::of(head.into()) + rest;
            }
        }
    }
}

/// `None` for halves, unless the CPU is known to widen them in registers.
fn in_registers(
    row: &[[f32; LANES]],
    all: Narrow<'_>,
    starts: [usize; COLUMNS],
    instructions: Option<InstructionSet>,
) -> Option<Sums> {
    let bytes = all.dtype.bytes(row.len() * LANES);
    let columns = starts.map(|start| &all.bytes[all.dtype.bytes(start)..][..bytes]);
    let lines = columns.map(|column| column.as_chunks().0);
    match all.dtype {
        DType::Int8 => Some(packed_dots::<8>(row, lines, instructions)),
        DType::Int4 => Some(packed_dots::<4>(row, lines, instructions)),
        DType::Ternary => Some(packed_dots::<2>(row, lines, instructions)),
        DType::Half => {
            Some(instructions?.run(HalfDots { row, columns: columns.map(bytemuck::cast_slice) }))
        }
        _ => None,
    }
}

fn packed_dots<const BITS: u32>(
    row: &[[f32; LANES]],
    columns: [&[[u8; LINE]]; COLUMNS],
    instructions: Option<InstructionSet>,
) -> Sums {
    match instructions {
        Some(instructions) => instructions.run(PackedDots::<BITS> { row, columns }),
        None => portable_dots::<BITS>(row, columns),
    }
}

vectorised! {
    fn portable_dots<const BITS: u32>(row: &[[f32; LANES]], columns: [&[[u8; LINE]]; COLUMNS]) -> Sums {
        const FUSES: bool = target_cfg_f!(any(target_feature = "fma", target_arch = "aarch64"));
        let half = 16 / BITS as usize;
        let mut sums = [[0.0f32; LANES]; COLUMNS];
        for (line, row) in row.chunks_exact(2 * half).enumerate() {
            for (sums, column) in sums.iter_mut().zip(columns) {
                prefetch(column.as_ptr().wrapping_add(line + AHEAD / LINE));
                let words: [u32; LANES] = bytemuck::cast(column[line]);
                let mut totals = *sums;
                for (side, row) in (0..2).zip(row.chunks_exact(half)) {
                    let words = words.map(|word| u32::from_le(word) >> (16 * side));
                    for (nth, x) in (0..half as u32).zip(row) {
                        let [mask, flips, zero] = field::constants(BITS, nth);
                        for lane in 0..LANES {
                            let raised = f32::from_bits(words[lane] & mask ^ flips);
                            let weight = raised - f32::from_bits(zero);
                            totals[lane] = match FUSES {
                                true => weight.mul_add(x[lane], totals[lane]),
                                false => weight * x[lane] + totals[lane],
                            };
                        }
                    }
                }
                *sums = totals;
            }
        }
        sums
    }

    fn in_blocks<R: Real>(row: &[R], all: Narrow<'_>, starts: [usize; COLUMNS]) -> Sums<R> {
        let mut sums = [[R::zero(); LANES]; COLUMNS];
        let mut block = [R::zero(); BLOCK];
        for (first, row) in (0..).step_by(BLOCK).zip(row.chunks(BLOCK)) {
            let (vectors, rest) = row.as_chunks::<LANES>();
            for (sums, start) in sums.iter_mut().zip(starts) {
                let ahead = all.bytes.as_ptr().wrapping_add(all.dtype.bytes(start + first) + AHEAD);
                let lines = (0..all.dtype.bytes(BLOCK)).step_by(LINE);
                lines.for_each(|line| prefetch(ahead.wrapping_add(line)));
                all.widen(start + first, 1, &mut block[..row.len()]);
                let (weights, last) = block[..row.len()].as_chunks::<LANES>();
                let mut totals = *sums;
                for (x, weights) in vectors.iter().zip(weights) {
                    totals = from_fn(|lane| totals[lane] + x[lane] * weights[lane]);
                }
                *sums = totals;
                sums.iter_mut().zip(rest).zip(last).for_each(|((sum, &x), &y)| *sum += x * y);
            }
        }
        sums
    }
}
