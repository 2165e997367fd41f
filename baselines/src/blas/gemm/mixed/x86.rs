//! The inner loops for x86. Four columns take turns, since each sum waits for its last
//! addition; left to itself, the compiler does not vectorise that.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;
use half::f16;

use super::{AHEAD, COLUMNS, LANES, LINE, Sums, field};

/// `None` without AVX-512: sixteen registers are too few for four columns.
pub(super) fn packed_dots<const BITS: u32>(
    row: &[[f32; LANES]],
    columns: [&[[u8; LINE]]; COLUMNS],
) -> Option<Sums> {
    // SAFETY: the feature was just detected.
    is_x86_feature_detected!("avx512f").then(|| unsafe { avx512::<BITS>(row, columns) })
}

pub(super) fn half_dots(row: &[[f32; LANES]], columns: [&[[f16; LANES]]; COLUMNS]) -> Option<Sums> {
    let able = is_x86_feature_detected!("f16c") && is_x86_feature_detected!("fma");
    // SAFETY: the features were just detected.
    able.then(|| unsafe { f16c(row, columns) })
}

#[target_feature(enable = "avx512f")]
fn avx512<const BITS: u32>(row: &[[f32; LANES]], columns: [&[[u8; LINE]]; COLUMNS]) -> Sums {
    let mut sums = [_mm512_setzero_ps(); COLUMNS];
    let half = 16 / BITS as usize;
    let signs = _mm512_set1_epi32(field::signs(BITS) as i32);
    for (line, row) in row.chunks_exact(2 * half).enumerate() {
        let mut words = [signs; COLUMNS];
        for (word, column) in words.iter_mut().zip(columns) {
            _mm_prefetch::<_MM_HINT_T0>(column.as_ptr().wrapping_add(line + AHEAD / LINE).cast());
            *word = _mm512_xor_si512(cast(column[line]), signs);
        }
        for side in 0..2 {
            for nth in 0..half {
                let [mask, exponent, zero] = field::constants(BITS, nth as u32);
                let mask = _mm512_set1_epi32(mask as i32);
                let exponent = _mm512_set1_epi32(exponent as i32);
                let x = cast(row[side * half + nth]);
                let zero = _mm512_set1_ps(f32::from_bits(zero));
                for (sum, word) in sums.iter_mut().zip(words) {
                    let raised = cast(_mm512_or_si512(_mm512_and_si512(word, mask), exponent));
                    *sum = _mm512_fmadd_ps(_mm512_sub_ps(raised, zero), x, *sum);
                }
            }
            for word in &mut words {
                *word = _mm512_srli_epi32::<16>(*word);
            }
        }
    }
    cast(sums)
}

#[target_feature(enable = "f16c,fma")]
fn f16c(row: &[[f32; LANES]], columns: [&[[f16; LANES]]; COLUMNS]) -> Sums {
    let mut sums = [[_mm256_setzero_ps(); 2]; COLUMNS];
    let columns = columns.map(|column| &column[..row.len()]);
    for (at, &x) in row.iter().enumerate() {
        let x: [__m256; 2] = cast(x);
        for (sums, column) in sums.iter_mut().zip(columns) {
            _mm_prefetch::<_MM_HINT_T0>(
                column.as_ptr().wrapping_add(at).wrapping_byte_add(AHEAD).cast(),
            );
            let halves: [__m128i; 2] = cast(column[at]);
            for side in 0..2 {
                sums[side] = _mm256_fmadd_ps(x[side], _mm256_cvtph_ps(halves[side]), sums[side]);
            }
        }
    }
    cast(sums)
}
