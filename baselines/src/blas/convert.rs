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

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

    use bytemuck::cast;
    use half::f16;

    #[target_feature(enable = "f16c")]
    pub fn from_halves(halves: &[f16], floats: &mut [f32]) {
        let ((from, rest), (to, last)) = (halves.as_chunks::<8>(), floats.as_chunks_mut::<8>());
        to.iter_mut().zip(from).for_each(|(to, &from)| *to = cast(_mm256_cvtph_ps(cast(from))));
        last.iter_mut().zip(rest).for_each(|(to, from)| *to = from.to_f32());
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
