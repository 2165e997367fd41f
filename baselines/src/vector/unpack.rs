//! Weights unpacked in registers, a block at a time. Halves count as blocks of 32 too.
#![allow(unsafe_code, clippy::needless_range_loop)]

use std::sync::LazyLock;

use half::f16;
use overtake_array::DType;

use super::simd::{InstructionSet, Routine, Vector};

/// Every half as a float. Looking a scale up leaves the vector units to the weights.
pub(crate) type Halves = [f32; 1 << 16];

static HALVES: LazyLock<Box<Halves>> = LazyLock::new(|| {
    let all: Box<[f32]> = (0..=u16::MAX).map(|bits| f16::from_bits(bits).to_f32()).collect();
    all.try_into().expect("there is one for each half")
});

/// The scales of a large block's groups, and what each group adds.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Factors {
    scales: [f32; 16],
    offsets: [f32; 16],
}

/// What takes a block's weights.
pub(crate) trait Sink<V> {
    /// `weights` start at `first` within the block.
    ///
    /// # Safety
    /// The vector's instruction set is enabled, and the sink has room for a whole block.
    unsafe fn take(&mut self, first: usize, weights: V);
}

pub(crate) trait Format {
    const WEIGHTS: usize;
    const BYTES: usize;

    /// A large block's factors take long to find, so a caller should find those of several blocks first.
    ///
    /// # Safety
    /// The vector's instruction set is enabled, and `block` reaches `BYTES` bytes.
    #[inline(always)]
    unsafe fn factors<V: Vector>(_block: *const u8, _halves: &Halves, _factors: &mut Factors) {}

    /// Hands `sink` each vector of a block's weights. They equal those of [`DType::read`].
    ///
    /// # Safety
    /// As for the factors, and for the sink.
    unsafe fn unpack<V: Vector>(
        block: *const u8,
        halves: &Halves,
        factors: &Factors,
        sink: &mut impl Sink<V>,
    );
}

/// A [`Routine`] that is written once for all formats.
pub(crate) trait OnBlocks {
    /// # Safety
    /// As for [`Routine::run`].
    unsafe fn run<V: Vector, F: Format>(self, halves: &Halves);
}

/// The weights in a block of a format that can be unpacked here.
pub(crate) fn block_weights(dtype: DType) -> Option<usize> {
    let of_halves = matches!(dtype, DType::Half | DType::Bf16).then_some(Half::WEIGHTS);
    dtype.block().map(|block| block.weights).or(of_halves)
}

/// `dtype` has [`block_weights`].
pub(crate) fn run(instructions: InstructionSet, dtype: DType, work: impl OnBlocks) {
    struct In<F, W>(F, W);
    impl<F: Format, W: OnBlocks> Routine for In<F, W> {
        type Output = ();

        #[inline(always)]
        unsafe fn run<V: Vector>(self) {
            // SAFETY: the caller vouches for the instruction set.
            unsafe { self.1.run::<V, F>(&HALVES) }
        }
    }
    match dtype {
        DType::Half => instructions.run(In(Half, work)),
        DType::Bf16 => instructions.run(In(Bf16, work)),
        DType::Q8_0 => instructions.run(In(Q8, work)),
        DType::Q4_0 => instructions.run(In(Q4, work)),
        DType::Q4K => instructions.run(In(Q4K, work)),
        DType::Q6K => instructions.run(In(Q6K, work)),
        _ => unreachable!("{dtype} has no blocks"),
    }
}

/// Unpacks whole blocks into `cells`.
pub(super) struct Widen<'a> {
    pub bytes: &'a [u8],
    pub cells: &'a mut [f32],
}

impl<V: Vector> Sink<V> for *mut f32 {
    #[inline(always)]
    unsafe fn take(&mut self, first: usize, weights: V) {
        // SAFETY: the caller vouches for the room.
        unsafe { weights.store(self.add(first)) }
    }
}

impl OnBlocks for Widen<'_> {
    #[inline(always)]
    unsafe fn run<V: Vector, F: Format>(self, halves: &Halves) {
        let blocks = self.bytes.chunks_exact(F::BYTES);
        for (cells, block) in self.cells.chunks_exact_mut(F::WEIGHTS).zip(blocks) {
            // SAFETY: both chunks are whole, and the caller vouches for the instruction set.
            unsafe {
                let mut factors = Factors::default();
                F::factors::<V>(block.as_ptr(), halves, &mut factors);
                F::unpack::<V>(block.as_ptr(), halves, &factors, &mut cells.as_mut_ptr());
            }
        }
    }
}

macro_rules! formats {
    ($(
        $name:ident, $weights:literal in $bytes:literal,
        $(factors |$of:ident, $table:ident, $found:ident| $finding:block)?
        unpack |$block:ident, $halves:pat_param, $factors:pat_param, $sink:ident| $body:block
    )+) => {$(
        struct $name;

        impl Format for $name {
            const WEIGHTS: usize = $weights;
            const BYTES: usize = $bytes;

            $(
                #[inline(always)]
                unsafe fn factors<V: Vector>($of: *const u8, $table: &Halves, $found: &mut Factors) {
                    // SAFETY: every load is within the block, and the caller vouches for the rest.
                    unsafe { $finding }
                }
            )?

            #[inline(always)]
            unsafe fn unpack<V: Vector>(
                $block: *const u8,
                $halves: &Halves,
                $factors: &Factors,
                $sink: &mut impl Sink<V>,
            ) {
                // SAFETY: as above.
                unsafe { $body }
            }
        }
    )+};
}

#[inline(always)]
unsafe fn scale(at: *const u8, halves: &Halves) -> f32 {
    // SAFETY: the caller vouches for two bytes.
    halves[usize::from(u16::from_le(unsafe { at.cast::<u16>().read_unaligned() }))]
}

formats! {
    Half, 32 in 64,
    unpack |block, _, _, sink| {
        for nth in 0..32 / V::LANES {
            let at = nth * V::LANES;
            sink.take(at, V::load_halves(block.add(2 * at).cast()));
        }
    }

    Bf16, 32 in 64,
    unpack |block, _, _, sink| {
        for nth in 0..32 / V::LANES {
            let at = nth * V::LANES;
            sink.take(at, V::shifted_up(V::load_pairs(block.add(2 * at)), 16));
        }
    }

    Q8, 32 in 34,
    unpack |block, halves, _, sink| {
        let d = V::splat(scale(block, halves));
        for nth in 0..32 / V::LANES {
            let at = nth * V::LANES;
            sink.take(at, V::times(V::load_signed(block.add(2 + at)), d));
        }
    }

    Q4, 32 in 18,
    unpack |block, halves, _, sink| {
        let d = V::splat(scale(block, halves));
        for nth in 0..16 / V::LANES {
            let at = nth * V::LANES;
            let bytes = V::load_bytes(block.add(2 + at));
            sink.take(at, V::centred_nibbles(bytes, d));
            sink.take(at + 16, V::centred_nibbles(V::shifted_down(bytes, 4), d));
        }
    }

    Q4K, 256 in 144,
    factors |block, halves, factors| {
        let words = block.add(4).cast::<[u32; 3]>().read_unaligned();
        let mut six_bits = [0u32; 4];
        for which in 0..2 {
            let high = words[which] >> 2 & 0x3030_3030;
            six_bits[2 * which] = words[which] & 0x3f3f_3f3f;
            six_bits[2 * which + 1] = words[2] >> (4 * which) & 0x0f0f_0f0f | high;
        }
        let d = V::splat(scale(block, halves));
        let less_dmin = V::splat(-scale(block.add(2), halves));
        // The first eight of these are the scales, and the last eight the minimums.
        for nth in 0..16 / V::LANES {
            let at = nth * V::LANES;
            let codes = V::load_signed(six_bits.as_ptr().cast::<u8>().add(at));
            V::times(codes, d).store(factors.scales.as_mut_ptr().add(at));
            V::times(codes, less_dmin).store(factors.offsets.as_mut_ptr().add(at));
        }
    }
    unpack |block, _, Factors { scales, offsets }, sink| {
        for pair in 0..4 {
            for nth in 0..32 / V::LANES {
                let at = nth * V::LANES;
                let bytes = V::load_bytes(block.add(16 + 32 * pair + at));
                for side in 0..2 {
                    let group = 2 * pair + side;
                    let nibbles = V::shifted_down(bytes, 4 * side as i32);
                    let offset = V::splat(offsets[8 + group]);
                    let weights = V::scaled_nibbles(nibbles, V::splat(scales[group]), offset);
                    sink.take(32 * group + at, weights);
                }
            }
        }
    }

    Q6K, 256 in 210,
    factors |block, halves, factors| {
        let d = V::splat(scale(block.add(208), halves));
        for nth in 0..16 / V::LANES {
            let at = nth * V::LANES;
            V::times(V::load_signed(block.add(192 + at)), d).store(factors.scales.as_mut_ptr().add(at));
        }
    }
    unpack |block, _, Factors { scales, .. }, sink| {
        // Under this float's exponent, the lowest bit of the fraction counts 1.
        const UNIT: f32 = (1 << 23) as f32;
        for half in 0..2 {
            for nth in 0..32 / V::LANES {
                let at = nth * V::LANES;
                let highs = V::shifted_up(V::load_bytes(block.add(128 + 32 * half + at)), 4);
                for group in 0..4 {
                    let lows = V::load_bytes(block.add(64 * half + group % 2 * 32 + at));
                    let low = V::shifted_down(lows, group as i32 / 2 * 4);
                    let low = V::masked(low, V::splat(f32::from_bits(0x0f)), V::splat(UNIT));
                    let high = V::shifted_down(highs, 2 * group as i32);
                    let code = V::masked(high, V::splat(f32::from_bits(0x30)), low);
                    let first = 128 * half + 32 * group + at;
                    let centred = V::minus(code, V::splat(UNIT + 32.0));
                    sink.take(first, V::times(centred, V::splat(scales[first / 16])));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use overtake_array::SplitMix64;

    use super::*;

    #[test]
    fn every_instruction_set_unpacks_any_bytes_as_the_format_is_defined() {
        let mut random = SplitMix64::new(1);
        for dtype in DType::PACKED.into_iter().chain([DType::Half]) {
            // No half is then infinite.
            let bytes: Vec<u8> = (0..dtype.bytes(4096))
                .map(|_| random.next_u64() as u8)
                .map(|byte| if byte & 0x7c == 0x7c { 0 } else { byte })
                .collect();
            for instructions in
                InstructionSet::available().filter(|_| block_weights(dtype).is_some())
            {
                let mut cells = [f32::NAN; 4096];
                run(instructions, dtype, Widen { bytes: &bytes, cells: &mut cells });
                let defined = (0..cells.len()).map(|at| dtype.read(&bytes, at) as f32);
                assert!(defined.eq(cells), "{dtype} on {instructions:?}");
            }
        }
    }
}
