//! Unpacking with no conversion. A field that is masked into the fraction of a float, under the exponent
//! at which its lowest bit counts 1, gives its number after one subtraction.

/// The bits to flip in a word, so that each of its fields is its number plus an offset.
#[inline(always)]
pub(super) fn signs(bits: u32) -> u32 {
    if bits == 8 { 0x8080_8080 } else { 0 }
}

/// For the `nth` field of a word's low half: its mask, the exponent, and the float to subtract.
#[inline(always)]
pub(super) fn constants(bits: u32, nth: u32) -> [u32; 3] {
    let shift = nth * bits;
    let offset = if bits == 2 { 1 } else { 1 << (bits - 1) };
    let exponent = (150 - shift) << 23;
    [((1 << bits) - 1) << shift, exponent, exponent | offset << shift]
}
