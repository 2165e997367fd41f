//! Unpacking with no conversion. A field that is masked into the fraction of a float, under the exponent
//! at which its lowest bit counts 1, gives its number after one subtraction.

/// For the `nth` field of a word's low half: its mask, the bits to flip, and the float to subtract.
#[inline(always)]
pub(super) fn constants(bits: u32, nth: u32) -> [u32; 3] {
    let shift = nth * bits;
    let offset = if bits == 2 { 1 } else { 1 << (bits - 1) };
    let exponent = (150 - shift) << 23;
    let zero = exponent | offset << shift;
    // A byte is stored with a sign and no offset. Flipping its top bit gives it the offset.
    [((1 << bits) - 1) << shift, if bits == 8 { zero } else { exponent }, zero]
}
