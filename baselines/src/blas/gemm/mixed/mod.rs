//! Products by weights that stay in their own format: halves, packed integers or blocks. The weights
//! cross memory once, as they are stored, and are unpacked on the way.

mod block_dots;
mod dots;
mod field;

use std::array::from_fn;

use multiversion::target::target_cfg_f;
use ndarray::{ArrayView2, ArrayViewMut2};
use overtake_array::DType;
use overtake_plan::Product;

use self::block_dots::BlockDots;
use self::dots::PackedDots;
use crate::blas::grid::PLANNED;
use crate::narrow_weights::{Columns, multiply_in_panels, panel_columns};
use crate::vector::convert::Narrow;
use crate::vector::math::{LANES, Real, across_lanes, vectorised};
use crate::vector::simd::{InstructionSet, prefetch};
use crate::vector::unpack;

/// The columns that take a row together, so that each of its numbers is loaded once for them all.
const COLUMNS: usize = 4;

/// The bytes in a vector of words, which is a cache line.
const LINE: usize = 4 * LANES;

/// How far ahead memory is asked for.
const AHEAD: usize = 16 * LINE;

/// The weights of a column that are widened at a time, where they are not unpacked in registers.
const BLOCK: usize = 512;

type Sums<R = f32> = [[R; LANES]; COLUMNS];

/// Beyond this many rows, widening the weights for the library takes less time than unpacking them again.
pub(crate) const MOST_ROWS: usize = 64;

/// The numbers of room that a product needs.
pub(crate) fn room(&Product { m, k, .. }: &Product) -> usize {
    k * if m > MOST_ROWS { panel_columns(m) } else { m }
}

pub(crate) fn multiply<R: Real>(
    left: ArrayView2<R>,
    right: Columns<'_>,
    mut product: ArrayViewMut2<R>,
    room: &mut [R],
) {
    let (m, k) = left.dim();
    if m > MOST_ROWS {
        return multiply_in_panels(left, right, product, room);
    }
    let rows = &mut room[..m * k];
    ArrayViewMut2::from_shape((m, k), &mut *rows).expect(PLANNED).assign(&left);
    let done = match (R::DTYPE, unpack::block_weights(right.all.dtype)) {
        (DType::Float, Some(block)) => by_blocks(rows, right, block, product.view_mut()),
        (DType::Float, None) => by_integers(rows, right, product.view_mut()),
        _ => 0,
    };
    if done == 0 {
        product.fill(R::zero());
    }
    if done < k {
        for_each_four(right, product, |row, starts| {
            in_blocks(&rows[row * k..][done..k], right.all, starts.map(|start| start + done))
        });
    }
}

/// Multiplies as many of each row's first numbers as whole blocks hold, and returns how many those are.
fn by_blocks<R: Real>(
    rows: &[R],
    right: Columns<'_>,
    block: usize,
    product: ArrayViewMut2<R>,
) -> usize {
    let Columns { all: Narrow { dtype, bytes }, first, apart } = right;
    let is_aligned = dtype.block().is_none() || (first | apart).is_multiple_of(block);
    let Some(instructions) = InstructionSet::available().next().filter(|_| is_aligned) else {
        return 0;
    };
    let k = rows.len() / product.nrows();
    let whole = k / block * block;
    let rows = bytemuck::cast_slice(rows);
    let bytes = &bytes[dtype.bytes(first)..];
    let apart = dtype.bytes(apart);
    unpack::run(instructions, dtype, BlockDots { rows, k, whole, bytes, apart, product });
    whole
}

/// The same for whole lines of packed integers. It leaves that part of each row in another order.
fn by_integers<R: Real>(
    rows: &mut [R],
    right: Columns<'_>,
    mut product: ArrayViewMut2<R>,
) -> usize {
    let k = rows.len() / product.nrows();
    let bits = right.all.dtype.bits();
    let per_word = 32 / bits;
    let per_line = 8 * LINE / bits;
    let whole = k / per_line * per_line;
    if bits > 8 || whole == 0 || !((right.first | right.apart) * bits).is_multiple_of(8) {
        return 0;
    }
    // A vector of packed weights is the same field of sixteen words, so the rows go in that order.
    for line in rows.chunks_mut(k).flat_map(|row| row[..whole].chunks_mut(per_line)) {
        let mut plain = [R::zero(); 16 * LANES];
        plain[..per_line].copy_from_slice(line);
        for (field, lanes) in line.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            *lanes = from_fn(|lane| plain[(lane * per_word + field) % plain.len()]);
        }
    }
    let instructions = InstructionSet::available().next();
    product.fill(R::zero());
    for_each_four(right, product, |row, starts| {
        let row = bytemuck::cast_slice(&rows[row * k..][..whole]);
        bytemuck::cast(in_registers(row, right.all, starts, instructions))
    });
    whole
}

/// Adds what `dots` gives for each row and the starts of four columns. Past the last column, it is taken
/// again.
fn for_each_four<R: Real>(
    right: Columns<'_>,
    mut product: ArrayViewMut2<R>,
    dots: impl Fn(usize, [usize; COLUMNS]) -> Sums<R>,
) {
    let (m, n) = product.dim();
    for column in (0..n).step_by(COLUMNS) {
        let starts = from_fn(|c| right.first + (column + c).min(n - 1) * right.apart);
        for row in 0..m {
            for (at, sums) in (column..n).zip(dots(row, starts)) {
                product[(row, at)] += across_lanes(sums, |a, b| a + b);
            }
        }
    }
}

fn in_registers(
    row: &[[f32; LANES]],
    all: Narrow<'_>,
    starts: [usize; COLUMNS],
    instructions: Option<InstructionSet>,
) -> Sums {
    let bytes = all.dtype.bytes(row.len() * LANES);
    let columns = starts.map(|start| &all.bytes[all.dtype.bytes(start)..][..bytes]);
    let lines = columns.map(|column| column.as_chunks().0);
    match all.dtype {
        DType::Int8 => packed_dots::<8>(row, lines, instructions),
        DType::Int4 => packed_dots::<4>(row, lines, instructions),
        _ => packed_dots::<2>(row, lines, instructions),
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
