//! NEON, which every 64-bit ARM CPU has.

use std::arch::aarch64::*;
use std::arch::asm;

use half::f16;

use super::Routine;

#[derive(Clone, Copy, Debug)]
pub(crate) struct InstructionSet;

impl InstructionSet {
    pub fn available() -> impl Iterator<Item = Self> {
        std::iter::once(Self)
    }

    pub fn run<R: Routine>(self, routine: R) -> R::Output {
        // SAFETY: the target has NEON.
        unsafe { routine.run::<float32x4_t>() }
    }
}

vector! {
    float32x4_t, 4 lanes, 32 registers;
    splat(x: f32) = vdupq_n_f32(x);
    load_halves(from: *const f16) = vcvt_f32_f16(from.cast::<float16x4_t>().read_unaligned());
    plus_product(sum: Self, a: Self, b: Self) = vfmaq_f32(sum, a, b);
    minus(a: Self, b: Self) = vsubq_f32(a, b);
    plus(a: Self, b: Self) = vaddq_f32(a, b);
    times(a: Self, b: Self) = vmulq_f32(a, b);
    over(a: Self, b: Self) = vdivq_f32(a, b);
    larger(a: Self, b: Self) = vmaxq_f32(a, b);
    smaller(a: Self, b: Self) = vminq_f32(a, b);
    or_nan(a: Self, b: Self) = vbslq_f32(vceqq_f32(a, a), b, a);
    masked(a: Self, mask: Self, flips: Self) = {
        let kept = vandq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(mask));
        vreinterpretq_f32_u32(veorq_u32(kept, vreinterpretq_u32_f32(flips)))
    };
    shifted_down(a: Self, bits: i32) = Self::shifted_up(a, -bits);
    shifted_up(a: Self, bits: i32) =
        vreinterpretq_f32_u32(vshlq_u32(vreinterpretq_u32_f32(a), vdupq_n_s32(bits)));
    load_bytes(from: *const u8) = {
        let bytes = vcreate_u8(from.cast::<u32>().read_unaligned().into());
        vreinterpretq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(bytes))))
    };
    load_pairs(from: *const u8) = vreinterpretq_f32_u32(vmovl_u16(vreinterpret_u16_u8(vld1_u8(from))));
    load_signed(from: *const u8) = {
        let bytes = vcreate_s8(from.cast::<u32>().read_unaligned().into());
        vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes))))
    };
    scaled_nibbles(a: Self, scale: Self, offset: Self) = {
        let nibbles = vandq_u32(vreinterpretq_u32_f32(a), vdupq_n_u32(15));
        vfmaq_f32(offset, vcvtq_f32_u32(nibbles), scale)
    };
    centred_nibbles(a: Self, scale: Self) = Self::scaled_nibbles(a, scale, vmulq_n_f32(scale, -8.0));
}

#[inline(always)]
pub(crate) fn prefetch<T>(cell: *const T) {
    // SAFETY: a prefetch is a hint, which reads nothing and may name any address.
    unsafe {
        asm!("prfm pldl1keep, [{}]", in(reg) cell.addr(), options(nomem, nostack, preserves_flags))
    }
}

#[inline(always)]
pub(crate) fn prefetch_to_l2<T>(cell: *const T) {
    // SAFETY: as above.
    unsafe {
        asm!("prfm pldl2keep, [{}]", in(reg) cell.addr(), options(nomem, nostack, preserves_flags))
    }
}
