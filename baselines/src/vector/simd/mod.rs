//! Vector registers, for the inner loops that the compiler does not vectorise well by itself. Each
//! loop is written once, as a [`Routine`], and runs on AVX-512, AVX2 and NEON.
#![allow(unsafe_code)]

use half::f16;

/// The most floats in any vector, which is also a cache line of them.
pub(crate) const MOST_LANES: usize = 16;

/// # Safety
/// Every function needs the vector's instruction set, and any pointer must reach `LANES` numbers.
pub(crate) trait Vector: Copy {
    const LANES: usize;
    const REGISTERS: usize;

    unsafe fn splat(x: f32) -> Self;
    unsafe fn load_halves(from: *const f16) -> Self;
    unsafe fn plus_product(sum: Self, a: Self, b: Self) -> Self;
    unsafe fn minus(a: Self, b: Self) -> Self;
    unsafe fn plus(a: Self, b: Self) -> Self;
    unsafe fn times(a: Self, b: Self) -> Self;
    unsafe fn over(a: Self, b: Self) -> Self;
    /// These two give NaN where `b` is one. Where `a` alone is, they may give `b`.
    unsafe fn larger(a: Self, b: Self) -> Self;
    unsafe fn smaller(a: Self, b: Self) -> Self;
    /// `b`, but NaN where `a` is one.
    unsafe fn or_nan(a: Self, b: Self) -> Self;
    /// The bits `a & mask ^ flips`.
    unsafe fn masked(a: Self, mask: Self, flips: Self) -> Self;
    /// These two shift each lane's bits.
    unsafe fn shifted_down(a: Self, bits: i32) -> Self;
    unsafe fn shifted_up(a: Self, bits: i32) -> Self;
    /// A byte in each lane's lowest bits.
    unsafe fn load_bytes(from: *const u8) -> Self;
    /// The same for two bytes.
    unsafe fn load_pairs(from: *const u8) -> Self;
    /// Signed bytes, as floats.
    unsafe fn load_signed(from: *const u8) -> Self;
    /// `scale · n + offset`, where n is each lane's lowest four bits.
    unsafe fn scaled_nibbles(a: Self, scale: Self, offset: Self) -> Self;
    /// `scale · (n − 8)`, for the same n.
    unsafe fn centred_nibbles(a: Self, scale: Self) -> Self;

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for the pointer, and any bits are a vector.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }
}

pub(crate) trait Routine {
    type Output;

    /// It must be `#[inline(always)]` and use no closure, or it would not get the instruction set.
    ///
    /// # Safety
    /// The vector's instruction set is enabled.
    unsafe fn run<V: Vector>(self) -> Self::Output;
}

#[allow(unused_macros)]
macro_rules! vector {
    ($type:ty, $lanes:literal lanes, $registers:literal registers;
     $($name:ident($($argument:ident: $of:ty),+) = $body:expr;)+) => {
        impl super::Vector for $type {
            const LANES: usize = $lanes;
            const REGISTERS: usize = $registers;

            $(
                #[inline(always)]
                unsafe fn $name($($argument: $of),+) -> Self {
                    // SAFETY: the trait's caller vouches for it.
                    unsafe { $body }
                }
            )+
        }
    };
}

#[cfg_attr(target_arch = "x86_64", path = "x86.rs")]
#[cfg_attr(target_arch = "aarch64", path = "neon.rs")]
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), path = "none.rs")]
mod architecture;

pub(crate) use architecture::{InstructionSet, prefetch, prefetch_to_l2};
