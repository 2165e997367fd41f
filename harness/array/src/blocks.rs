//! GGUF's block formats. A block holds a run of small integer codes, and the scales that they share.
//! The layouts are those of llama.cpp's ggml; halves are little-endian.
//!
//! | Format | Weights | Bytes, in order | A weight |
//! |---|---|---|---|
//! | q8_0 | 32 | the half `d`; 32 signed codes | `d · code` |
//! | q4_0 | 32 | `d`; 16 bytes, whose low nibbles are the first 16 codes | `d · (code − 8)` |
//! | q4_k | 256 | `d`; `dmin`; 12 bytes of six-bit scales and minimums; 128 of codes | `d · scale · code − dmin · minimum` |
//! | q6_k | 256 | 128 of low nibbles; 64 of high bits; 16 signed scales; `d` | `d · scale · (code − 32)` |

use std::array::from_fn;

use half::f16;

use crate::DType;

/// Every block is made of groups of this many weights.
pub(crate) const GROUP: usize = 32;

/// The size of a format's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub weights: usize,
    pub bytes: usize,
}

impl DType {
    /// `None` for a format in which each number stands alone.
    #[doc(hidden)]
    #[inline(always)]
    pub const fn block(self) -> Option<Block> {
        match self {
            Self::Q8_0 => Some(Block { weights: 32, bytes: 34 }),
            Self::Q4_0 => Some(Block { weights: 32, bytes: 18 }),
            Self::Q4K => Some(Block { weights: 256, bytes: 144 }),
            Self::Q6K => Some(Block { weights: 256, bytes: 210 }),
            _ => None,
        }
    }
}

#[inline(always)]
fn half_at(block: &[u8], at: usize) -> f32 {
    f16::from_le_bytes([block[at], block[at + 1]]).to_f32_const()
}

/// The `nth` group of an array's weights, in f32. It defines each format.
#[inline(always)]
pub(crate) fn unpack(dtype: DType, bytes: &[u8], nth: usize) -> [f32; GROUP] {
    let size = dtype.block().expect("only blocks have groups");
    let groups = size.weights / GROUP;
    let block = &bytes[nth / groups * size.bytes..][..size.bytes];
    let group = nth % groups;
    match dtype {
        DType::Q8_0 => {
            let d = half_at(block, 0);
            from_fn(|at| d * f32::from(block[2 + at] as i8))
        }
        DType::Q4_0 => {
            let d = half_at(block, 0);
            from_fn(|at| d * (f32::from(block[2 + at % 16] >> (at / 16 * 4) & 15) - 8.0))
        }
        DType::Q4K => {
            let six_bits = &block[4..16];
            let [scale, minimum] = [0, 1].map(|which| match group {
                ..4 => six_bits[4 * which + group] & 63,
                _ => {
                    let low = six_bits[4 + group] >> (4 * which) & 15;
                    low | six_bits[4 * which + group - 4] >> 6 << 4
                }
            });
            let scale = half_at(block, 0) * f32::from(scale);
            let minimum = half_at(block, 2) * f32::from(minimum);
            let codes = &block[16 + group / 2 * GROUP..][..GROUP];
            from_fn(|at| scale * f32::from(codes[at] >> (group % 2 * 4) & 15) - minimum)
        }
        _ => {
            let low = &block[group / 4 * 64 + group % 2 * GROUP..][..GROUP];
            let high = &block[128 + group / 4 * GROUP..][..GROUP];
            let d = half_at(block, 208);
            let scales = [0, 1].map(|side| d * f32::from(block[192 + 2 * group + side] as i8));
            from_fn(|at| {
                let code =
                    low[at] >> (group % 4 / 2 * 4) & 15 | (high[at] >> (group % 4 * 2) & 3) << 4;
                scales[at / 16] * (f32::from(code) - 32.0)
            })
        }
    }
}

/// Fills one block. Each scale spans its weights, and each weight takes the nearest code. llama.cpp's
/// quantiser also searches for better scales, which changes no time.
pub(crate) fn pack(dtype: DType, weights: &[f32], block: &mut [u8]) {
    block.fill(0);
    match dtype {
        DType::Q8_0 => {
            let d = put_half(block, 0, extreme(weights).abs() / 127.0);
            let codes = codes::<GROUP>(weights, d, 128.0, 255.0);
            block[2..].copy_from_slice(&codes.map(|code| code ^ 0x80));
        }
        DType::Q4_0 => {
            let d = put_half(block, 0, extreme(weights) / -8.0);
            let codes = codes::<GROUP>(weights, d, 8.0, 15.0);
            block[2..].copy_from_slice(&from_fn::<_, 16, _>(|at| codes[at] | codes[at + 16] << 4));
        }
        DType::Q4K => pack_q4_k(weights.as_chunks().0, block),
        _ => pack_q6_k(weights.as_chunks().0, block),
    }
}

fn pack_q4_k(groups: &[[f32; GROUP]], block: &mut [u8]) {
    let ranges: [[f32; 2]; 8] = from_fn(|group| range(&groups[group]));
    let steps = ranges.map(|[least, most]| (most - least) / 15.0);
    let depths = ranges.map(|[least, _]| -least);
    let d = put_half(block, 0, extreme(&steps) / 63.0);
    let dmin = put_half(block, 2, extreme(&depths) / 63.0);
    let scales = codes::<8>(&steps, d, 0.0, 63.0);
    let minimums = codes::<8>(&depths, dmin, 0.0, 63.0);
    for at in 0..4 {
        block[4 + at] = scales[at] | scales[at + 4] >> 4 << 6;
        block[8 + at] = minimums[at] | minimums[at + 4] >> 4 << 6;
        block[12 + at] = scales[at + 4] & 15 | minimums[at + 4] << 4;
    }
    for (group, weights) in groups.iter().enumerate() {
        let raised = weights.map(|x| x + dmin * f32::from(minimums[group]));
        let codes = codes::<GROUP>(&raised, d * f32::from(scales[group]), 0.0, 15.0);
        let bytes = &mut block[16 + group / 2 * GROUP..][..GROUP];
        bytes.iter_mut().zip(codes).for_each(|(byte, code)| *byte |= code << (group % 2 * 4));
    }
}

fn pack_q6_k(runs: &[[f32; 16]], block: &mut [u8]) {
    let steps: [f32; 16] = from_fn(|run| extreme(&runs[run]) / -32.0);
    let d = put_half(block, 208, extreme(&steps).abs() / 127.0);
    let scales = codes::<16>(&steps, d, 128.0, 255.0).map(|code| code ^ 0x80);
    block[192..208].copy_from_slice(&scales);
    for (run, weights) in runs.iter().enumerate() {
        let codes = codes::<16>(weights, d * f32::from(scales[run] as i8), 32.0, 63.0);
        for (at, code) in codes.into_iter().enumerate() {
            block[run / 8 * 64 + run % 4 * 16 + at] |= (code & 15) << (run % 8 / 4 * 4);
            block[128 + run / 8 * 32 + run % 2 * 16 + at] |= code >> 4 << (run % 8 / 2 * 2);
        }
    }
}

/// Stores `x` as a half, and returns that.
fn put_half(block: &mut [u8], at: usize, x: f32) -> f32 {
    let half = f16::from_f32(x);
    block[at..at + 2].copy_from_slice(&half.to_le_bytes());
    half.to_f32()
}

/// The least and the most of these numbers and 0.
#[inline(always)]
fn range(numbers: &[f32]) -> [f32; 2] {
    numbers.iter().fold([0.0; 2], |[least, most], &x| [x.min(least), x.max(most)])
}

/// The number that is furthest from 0.
#[inline(always)]
fn extreme(numbers: &[f32]) -> f32 {
    let [least, most] = range(numbers);
    if -least > most { least } else { most }
}

/// The nearest codes from 0 to `most`, where each counts `step`, and `zero` stands for 0.
#[inline(always)]
fn codes<const N: usize>(numbers: &[f32], step: f32, zero: f32, most: f32) -> [u8; N] {
    // Adding this rounds to a whole number, which is then the sum's lowest bits.
    const ROUNDER: f32 = (1 << 23) as f32;
    let per_unit = if step == 0.0 { 0.0 } else { step.recip() };
    let numbers = &numbers[..N];
    from_fn(|at| ((numbers[at] * per_unit + zero).clamp(0.0, most) + ROUNDER).to_bits() as u8)
}

#[cfg(test)]
mod tests {
    use crate::{DType, SplitMix64};

    #[test]
    fn packing_loses_no_more_than_a_step_of_each_format() {
        let mut weights = [0.0; 1024];
        SplitMix64::new(1).fill_uniform(&mut weights[256..], 1.0);
        // Scales then differ between groups, and between their halves.
        weights.iter_mut().enumerate().for_each(|(at, x)| *x *= 1.0 - (at / 16 % 7) as f32 / 8.0);
        for (dtype, step) in [
            (DType::Q8_0, 1.0 / 127.0),
            (DType::Q4_0, 0.125),
            (DType::Q4K, 0.1),
            (DType::Q6K, 0.033),
        ] {
            let mut bytes = vec![0xff; dtype.bytes(weights.len())];
            dtype.write_run(&weights, &mut bytes);
            let errors =
                (0..1024).map(|at| (dtype.read(&bytes, at) - f64::from(weights[at])).abs());
            let worst = errors.fold(0.0, f64::max);
            assert!(worst <= step && worst > step / 4.0, "{dtype}: {worst}");
            assert!((0..256).all(|at| dtype.read(&bytes, at) == 0.0));
        }
    }
}
