//! Numbers on their way between their stored format and the one that a session computes in.
#![allow(unsafe_code)]

use half::f16;
use half::slice::HalfFloatSliceExt;
use overtake_array::DType;

use super::math::Real;

/// Some real numbers as they are stored.
#[derive(Clone, Copy)]
pub(super) struct Narrow<'a> {
    pub dtype: DType,
    pub bytes: &'a [u8],
}

impl Narrow<'_> {
    /// Fills `cells` with every `stride`th number from `first` on.
    pub fn widen<R: Real>(self, first: usize, stride: usize, cells: &mut [R]) {
        if (self.dtype, R::DTYPE, stride) == (DType::Half, DType::Float, 1) {
            let halves = &bytemuck::cast_slice(self.bytes)[first..][..cells.len()];
            return from_halves(halves, bytemuck::cast_slice_mut(cells));
        }
        for (at, cell) in cells.iter_mut().enumerate() {
            *cell = R::of(self.dtype.read(self.bytes, first + at * stride));
        }
    }
}

// The `half` crate makes a call for every eight numbers on x86, which would bound a pass over memory.

fn from_halves(halves: &[f16], floats: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        // SAFETY: the feature was just detected.
        return unsafe { x86::from_halves(halves, floats) };
    }
    halves.convert_to_f32_slice(floats);
}

pub(super) fn to_halves(floats: &[f32], halves: &mut [f16]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        // SAFETY: the feature was just detected.
        return unsafe { x86::to_halves(floats, halves) };
    }
    halves.convert_from_f32_slice(floats);
}

/// Sixteen sums for each of four columns of halves, which are widened in registers. `None` where the
/// CPU has no instruction for that.
#[allow(unused_variables)]
pub(super) fn half_dots(row: &[[f32; 16]], columns: [&[[f16; 16]]; 4]) -> Option<[[f32; 16]; 4]> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") && is_x86_feature_detected!("fma") {
        // SAFETY: the features were just detected.
        return Some(unsafe { x86::half_dots(row, columns) });
    }
    None
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;
    use half::f16;

    #[target_feature(enable = "f16c")]
    pub fn from_halves(halves: &[f16], floats: &mut [f32]) {
        let ((from, rest), (to, last)) = (halves.as_chunks::<8>(), floats.as_chunks_mut::<8>());
        to.iter_mut().zip(from).for_each(|(to, &from)| *to = cast(_mm256_cvtph_ps(cast(from))));
        last.iter_mut().zip(rest).for_each(|(to, from)| *to = from.to_f32());
    }

    #[target_feature(enable = "f16c,fma")]
    pub fn half_dots(row: &[[f32; 16]], columns: [&[[f16; 16]]; 4]) -> [[f32; 16]; 4] {
        const AHEAD: usize = 32;
        let (mut sums, columns) =
            ([[_mm256_setzero_ps(); 2]; 4], columns.map(|own| &own[..row.len()]));
        for (at, &x) in row.iter().enumerate() {
            let x: [__m256; 2] = cast(x);
            for (sums, column) in sums.iter_mut().zip(columns) {
                _mm_prefetch::<_MM_HINT_T0>(column.as_ptr().wrapping_add(at + AHEAD).cast());
                let halves: [__m128i; 2] = cast(column[at]);
                for side in 0..2 {
                    sums[side] =
                        _mm256_fmadd_ps(x[side], _mm256_cvtph_ps(halves[side]), sums[side]);
                }
            }
        }
        cast(sums)
    }

    #[target_feature(enable = "f16c")]
    pub fn to_halves(floats: &[f32], halves: &mut [f16]) {
        let ((from, rest), (to, last)) = (floats.as_chunks::<8>(), halves.as_chunks_mut::<8>());
        for (to, &from) in to.iter_mut().zip(from) {
            *to = cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(from)));
        }
        last.iter_mut().zip(rest).for_each(|(to, &from)| *to = f16::from_f32(from));
    }
}
