//! Numbers on their way between their stored format and the one that a session computes in.
#![allow(unsafe_code)]

use half::f16;
use half::slice::HalfFloatSliceExt;
use overtake_array::{Array, DType};

use super::math::{Real, vectorised};
use super::simd::InstructionSet;
use super::unpack::{self, Widen};

/// Some numbers as they are stored.
#[derive(Clone, Copy)]
pub(crate) struct Narrow<'a> {
    pub dtype: DType,
    pub bytes: &'a [u8],
}

impl Narrow<'_> {
    /// All of them, as an array of f32, f64 or i64.
    pub fn widened(self, dtype: DType, shape: &[usize]) -> Array {
        let mut wide = Array::zeros(dtype, shape);
        match dtype {
            DType::Int => self.widen_ints(0, 1, wide.ints_mut()),
            DType::Double => self.widen::<f64>(0, 1, bytemuck::cast_slice_mut(wide.bytes_mut())),
            _ => self.widen(0, 1, wide.floats_mut()),
        }
        wide
    }

    /// As [`Self::widen`] does for reals.
    pub fn widen_ints(self, first: usize, stride: usize, cells: &mut [i64]) {
        let each = cells.iter_mut().enumerate();
        each.for_each(|(at, cell)| *cell = self.dtype.read_int(self.bytes, first + at * stride));
    }

    /// Fills `cells` with every `stride`th number from `first` on.
    pub fn widen<R: Real>(self, first: usize, stride: usize, cells: &mut [R]) {
        let bytes = &self.bytes[self.dtype.bytes(first)..];
        let done = match self.dtype {
            _ if stride != 1 => 0,
            dtype if dtype == DType::Bf16 || dtype.block().is_some() => {
                self.widen_run(first, cells)
            }
            dtype if !(first * dtype.bits()).is_multiple_of(8) => 0,
            DType::Half => widen_halves(&bytemuck::cast_slice(bytes)[..cells.len()], cells),
            DType::Int8 => unpack::<R, 1>(bytes, cells),
            DType::Int4 => unpack::<R, 2>(bytes, cells),
            DType::Ternary => unpack::<R, 4>(bytes, cells),
            _ => 0,
        };
        for (at, cell) in cells.iter_mut().enumerate().skip(done) {
            *cell = R::of(self.dtype.read(self.bytes, first + at * stride));
        }
    }

    /// Fills all the cells, and returns how many those are.
    fn widen_run<R: Real>(self, first: usize, cells: &mut [R]) -> usize {
        let Self { dtype, bytes } = self;
        let block = unpack::block_weights(dtype).filter(|&block| first.is_multiple_of(block));
        let mut done = 0;
        if let (Some(block), Some(instructions), DType::Float) =
            (block, InstructionSet::available().next(), R::DTYPE)
        {
            done = cells.len() / block * block;
            let bytes = &bytes[dtype.bytes(first)..];
            unpack::run(
                instructions,
                dtype,
                Widen { bytes, cells: bytemuck::cast_slice_mut(cells) },
            );
        }
        for (first, cells) in (first + done..).step_by(256).zip(cells[done..].chunks_mut(256)) {
            let mut floats = [0.0; 256];
            dtype.read_run(bytes, first, &mut floats[..cells.len()]);
            cells.iter_mut().zip(floats).for_each(|(cell, x)| *cell = R::of(x.into()));
        }
        cells.len()
    }
}

pub(crate) fn narrow_ints(ints: &[i64], dtype: DType, bytes: &mut [u8]) {
    ints.iter().enumerate().for_each(|(at, &n)| dtype.write_int(bytes, at, n));
}

vectorised! {
    /// Fills the cells of whole bytes, `N` to each, and returns how many those are.
    fn unpack<R: Real, const N: usize>(bytes: &[u8], cells: &mut [R]) -> usize {
        let (whole, _) = cells.as_chunks_mut::<N>();
        for (cells, &byte) in whole.iter_mut().zip(bytes) {
            for (nth, cell) in cells.iter_mut().enumerate() {
                let number = match N {
                    1 => i32::from(byte as i8),
                    2 => (i32::from(byte) >> (4 * nth) & 15) - DType::Int4.offset(),
                    _ => (i32::from(byte) >> (2 * nth) & 3) - DType::Ternary.offset(),
                };
                *cell = R::of(number.into());
            }
        }
        N * whole.len()
    }
}

/// Fills all the cells, and returns how many those are.
fn widen_halves<R: Real>(halves: &[f16], cells: &mut [R]) -> usize {
    if R::DTYPE == DType::Float {
        from_halves(halves, bytemuck::cast_slice_mut(cells));
        return cells.len();
    }
    let mut floats = [0.0; 128];
    for (halves, cells) in halves.chunks(floats.len()).zip(cells.chunks_mut(floats.len())) {
        from_halves(halves, &mut floats[..halves.len()]);
        cells.iter_mut().zip(floats).for_each(|(cell, x)| *cell = R::of(x.into()));
    }
    cells.len()
}

// The `half` crate makes a call for every few numbers, which would bound a pass over memory.

fn from_halves(halves: &[f16], floats: &mut [f32]) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if native::is_available() {
        // SAFETY: the feature was just detected.
        return unsafe { native::from_halves(halves, floats) };
    }
    halves.convert_to_f32_slice(floats);
}

pub(crate) fn to_halves(floats: &[f32], halves: &mut [f16]) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if native::is_available() {
        // SAFETY: the feature was just detected.
        return unsafe { native::to_halves(floats, halves) };
    }
    halves.convert_from_f32_slice(floats);
}

#[cfg(target_arch = "aarch64")]
mod native {
    use std::arch::aarch64::*;
    use std::mem::transmute;

    use half::f16;

    pub fn is_available() -> bool {
        true
    }

    #[target_feature(enable = "neon")]
    pub fn from_halves(halves: &[f16], floats: &mut [f32]) {
        let (from, rest) = halves.as_chunks::<4>();
        let (to, last) = floats.as_chunks_mut::<4>();
        for (to, &from) in to.iter_mut().zip(from) {
            let wide = vcvt_f32_f16(vcreate_f16(bytemuck::cast(from)));
            // SAFETY: there is room for four floats.
            unsafe { vst1q_f32(to.as_mut_ptr(), wide) };
        }
        last.iter_mut().zip(rest).for_each(|(to, from)| *to = from.to_f32());
    }

    #[target_feature(enable = "neon")]
    pub fn to_halves(floats: &[f32], halves: &mut [f16]) {
        let (from, rest) = floats.as_chunks::<4>();
        let (to, last) = halves.as_chunks_mut::<4>();
        for (to, from) in to.iter_mut().zip(from) {
            // SAFETY: there are four floats, and any bits are halves.
            *to = unsafe {
                transmute::<float16x4_t, [f16; 4]>(vcvt_f16_f32(vld1q_f32(from.as_ptr())))
            };
        }
        last.iter_mut().zip(rest).for_each(|(to, &from)| *to = f16::from_f32(from));
    }
}

#[cfg(target_arch = "x86_64")]
mod native {
    use std::arch::x86_64::*;

    use bytemuck::cast;
    use half::f16;

    pub fn is_available() -> bool {
        is_x86_feature_detected!("f16c")
    }

    #[target_feature(enable = "f16c")]
    pub fn from_halves(halves: &[f16], floats: &mut [f32]) {
        let (from, rest) = halves.as_chunks::<8>();
        let (to, last) = floats.as_chunks_mut::<8>();
        to.iter_mut().zip(from).for_each(|(to, &from)| *to = cast(_mm256_cvtph_ps(cast(from))));
        last.iter_mut().zip(rest).for_each(|(to, from)| *to = from.to_f32());
    }

    #[target_feature(enable = "f16c")]
    pub fn to_halves(floats: &[f32], halves: &mut [f16]) {
        let (from, rest) = floats.as_chunks::<8>();
        let (to, last) = halves.as_chunks_mut::<8>();
        for (to, &from) in to.iter_mut().zip(from) {
            *to = cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(from)));
        }
        last.iter_mut().zip(rest).for_each(|(to, &from)| *to = f16::from_f32(from));
    }
}
