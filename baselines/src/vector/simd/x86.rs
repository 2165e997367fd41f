//! AVX-512 and AVX2.

use std::arch::x86_64::*;

use bytemuck::cast;
use half::f16;

use super::Routine;

/// One that this CPU has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InstructionSet {
    is_avx512: bool,
}

impl InstructionSet {
    /// The fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        use std::arch::is_x86_feature_detected as has;
        let avx512 = has!("avx512f").then_some(Self { is_avx512: true });
        let avx2 =
            (has!("avx2") && has!("fma") && has!("f16c")).then_some(Self { is_avx512: false });
        avx512.into_iter().chain(avx2)
    }

    pub fn run<R: Routine>(self, routine: R) -> R::Output {
        // SAFETY: `available` has detected the features.
        unsafe { if self.is_avx512 { avx512(routine) } else { avx2(routine) } }
    }
}

#[target_feature(enable = "avx512f")]
fn avx512<R: Routine>(routine: R) -> R::Output {
    // SAFETY: the feature is enabled.
    unsafe { routine.run::<__m512>() }
}

#[target_feature(enable = "avx2,fma,f16c")]
fn avx2<R: Routine>(routine: R) -> R::Output {
    // SAFETY: the features are enabled.
    unsafe { routine.run::<__m256>() }
}

vector! {
    __m512, 16 lanes, 32 registers;
    splat(x: f32) = _mm512_set1_ps(x);
    load_halves(from: *const f16) = _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()));
    plus_product(sum: Self, a: Self, b: Self) = _mm512_fmadd_ps(a, b, sum);
    minus(a: Self, b: Self) = _mm512_sub_ps(a, b);
    plus(a: Self, b: Self) = _mm512_add_ps(a, b);
    times(a: Self, b: Self) = _mm512_mul_ps(a, b);
    over(a: Self, b: Self) = _mm512_div_ps(a, b);
    larger(a: Self, b: Self) = _mm512_max_ps(a, b);
    smaller(a: Self, b: Self) = _mm512_min_ps(a, b);
    or_nan(a: Self, b: Self) = _mm512_mask_mov_ps(b, _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(a, a), a);
    masked(a: Self, mask: Self, flips: Self) =
        cast(_mm512_xor_si512(_mm512_and_si512(cast(a), cast(mask)), cast(flips)));
    shifted_down(a: Self, bits: i32) = cast(_mm512_srlv_epi32(cast(a), _mm512_set1_epi32(bits)));
    shifted_up(a: Self, bits: i32) = cast(_mm512_sllv_epi32(cast(a), _mm512_set1_epi32(bits)));
    load_bytes(from: *const u8) = cast(_mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast())));
    load_pairs(from: *const u8) = cast(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast())));
    load_signed(from: *const u8) =
        _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())));
    // A vector holds all sixteen results, so each lane looks its own up.
    scaled_nibbles(a: Self, scale: Self, offset: Self) = {
        let all = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        _mm512_permutexvar_ps(cast(a), _mm512_fmadd_ps(_mm512_cvtepi32_ps(all), scale, offset))
    };
    centred_nibbles(a: Self, scale: Self) = {
        let all = _mm512_setr_epi32(-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7);
        _mm512_permutexvar_ps(cast(a), _mm512_mul_ps(_mm512_cvtepi32_ps(all), scale))
    };
}

vector! {
    __m256, 8 lanes, 16 registers;
    splat(x: f32) = _mm256_set1_ps(x);
    load_halves(from: *const f16) = _mm256_cvtph_ps(_mm_loadu_si128(from.cast()));
    plus_product(sum: Self, a: Self, b: Self) = _mm256_fmadd_ps(a, b, sum);
    minus(a: Self, b: Self) = _mm256_sub_ps(a, b);
    plus(a: Self, b: Self) = _mm256_add_ps(a, b);
    times(a: Self, b: Self) = _mm256_mul_ps(a, b);
    over(a: Self, b: Self) = _mm256_div_ps(a, b);
    larger(a: Self, b: Self) = _mm256_max_ps(a, b);
    smaller(a: Self, b: Self) = _mm256_min_ps(a, b);
    or_nan(a: Self, b: Self) = _mm256_blendv_ps(b, a, _mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
    masked(a: Self, mask: Self, flips: Self) = _mm256_xor_ps(_mm256_and_ps(a, mask), flips);
    shifted_down(a: Self, bits: i32) = cast(_mm256_srlv_epi32(cast(a), _mm256_set1_epi32(bits)));
    shifted_up(a: Self, bits: i32) = cast(_mm256_sllv_epi32(cast(a), _mm256_set1_epi32(bits)));
    load_bytes(from: *const u8) = cast(_mm256_cvtepu8_epi32(_mm_loadl_epi64(from.cast())));
    load_pairs(from: *const u8) = cast(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())));
    load_signed(from: *const u8) =
        _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(from.cast())));
    scaled_nibbles(a: Self, scale: Self, offset: Self) = {
        let nibbles = _mm256_and_si256(cast(a), _mm256_set1_epi32(15));
        _mm256_fmadd_ps(_mm256_cvtepi32_ps(nibbles), scale, offset)
    };
    centred_nibbles(a: Self, scale: Self) =
        Self::scaled_nibbles(a, scale, _mm256_mul_ps(scale, _mm256_set1_ps(-8.0)));
}

#[inline(always)]
pub(crate) fn prefetch<T>(cell: *const T) {
    // SAFETY: a prefetch is a hint, which reads nothing and may name any address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(cell.cast()) }
}

#[inline(always)]
pub(crate) fn prefetch_to_l2<T>(cell: *const T) {
    // SAFETY: as above.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(cell.cast()) }
}
