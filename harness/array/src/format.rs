//! How numbers are stored.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::blocks::{self, GROUP};

/// What an array's elements mean, and how they are stored.
///
/// Within a program every value is `Float` or `Int`. The others are ways to store them: those of a
/// [`Precision`], those of packed weights, and the narrow integers of a model's inputs and outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DType {
    /// A real number, stored as `f32` unless the program has another precision.
    Float,
    /// An exact 64-bit integer.
    Int,
    Half,
    Double,
    /// From -128 to 127, in two's complement.
    Int8,
    /// From -8 to 7, each stored plus 8. The first is in a byte's low bits.
    Int4,
    /// -1, 0 or 1, each stored plus 1 in two bits. The first is in a byte's low bits.
    Ternary,
    /// An integer in a byte. Unlike [`DType::Int8`], it is read as an `Int`, and so are the next.
    U8,
    I8,
    I32,
    /// 0 or 1, in a byte.
    Bool,
    /// The upper half of an f32.
    Bf16,
    /// GGUF's block of 32 weights in 34 bytes. Here and in the next, a row is made of whole blocks.
    #[serde(rename = "q8_0")]
    Q8_0,
    /// GGUF's block of 32 weights in 18 bytes.
    #[serde(rename = "q4_0")]
    Q4_0,
    /// GGUF's block of 256 weights in 144 bytes.
    #[serde(rename = "q4_k")]
    Q4K,
    /// GGUF's block of 256 weights in 210 bytes.
    #[serde(rename = "q6_k")]
    Q6K,
}

impl DType {
    #[doc(hidden)]
    pub const NARROW_INTS: [Self; 4] = [Self::U8, Self::I8, Self::I32, Self::Bool];

    /// The formats that only weights have.
    #[doc(hidden)]
    pub const PACKED: [Self; 8] = {
        use DType::*;
        [Int8, Int4, Ternary, Bf16, Q8_0, Q4_0, Q4K, Q6K]
    };

    /// Whether a program reads it as an `Int`, and not as a `Float`.
    #[doc(hidden)]
    #[inline(always)]
    pub fn is_int(self) -> bool {
        matches!(self, Self::Int | Self::U8 | Self::I8 | Self::I32 | Self::Bool)
    }

    /// Whether an input or an output may have it in place of the program's own types.
    #[doc(hidden)]
    pub fn is_narrow_port(self) -> bool {
        self == Self::Half || Self::NARROW_INTS.contains(&self)
    }

    /// The type of its values within a program.
    #[doc(hidden)]
    pub fn in_program(self) -> Self {
        if self.is_int() { Self::Int } else { Self::Float }
    }

    /// Bits per stored element. A block's scales are not counted.
    pub fn bits(self) -> usize {
        match self {
            Self::Int | Self::Double => 64,
            Self::Float | Self::I32 => 32,
            Self::Half | Self::Bf16 => 16,
            Self::Int8 | Self::U8 | Self::I8 | Self::Bool | Self::Q8_0 => 8,
            Self::Q6K => 6,
            Self::Int4 | Self::Q4_0 | Self::Q4K => 4,
            Self::Ternary => 2,
        }
    }

    /// The bytes that hold this many elements. Rows are not padded.
    pub fn bytes(self, elements: usize) -> usize {
        match self.block() {
            Some(block) => elements.div_ceil(block.weights) * block.bytes,
            None => (elements * self.bits()).div_ceil(8),
        }
    }

    /// What a packed weight is stored plus, so that its code is never negative.
    #[doc(hidden)]
    pub const fn offset(self) -> i32 {
        match self {
            Self::Int4 => 8,
            Self::Ternary => 1,
            _ => 0,
        }
    }

    /// The element at a position. It defines each format.
    #[doc(hidden)]
    #[inline(always)]
    pub fn read(self, bytes: &[u8], at: usize) -> f64 {
        match self {
            Self::Float => f32::from_ne_bytes(bytes.as_chunks().0[at]).into(),
            Self::Int => i64::from_ne_bytes(bytes.as_chunks().0[at]) as f64,
            Self::Half => f16::from_ne_bytes(bytes.as_chunks().0[at]).into(),
            Self::Double => f64::from_ne_bytes(bytes.as_chunks().0[at]),
            Self::Int8 | Self::I8 => (bytes[at] as i8).into(),
            Self::U8 | Self::Bool => bytes[at].into(),
            Self::I32 => i32::from_ne_bytes(bytes.as_chunks().0[at]).into(),
            Self::Int4 => f64::from(bytes[at / 2] >> (at % 2 * 4) & 15) - f64::from(self.offset()),
            Self::Ternary => {
                f64::from(bytes[at / 4] >> (at % 4 * 2) & 3) - f64::from(self.offset())
            }
            Self::Bf16 => bf16::from_ne_bytes(bytes.as_chunks().0[at]).into(),
            Self::Q8_0 | Self::Q4_0 | Self::Q4K | Self::Q6K => self.read_in_block(bytes, at).into(),
        }
    }

    #[inline(never)]
    fn read_in_block(self, bytes: &[u8], at: usize) -> f32 {
        blocks::unpack(self, bytes, at / GROUP)[at % GROUP]
    }

    /// [`DType::read`] of the elements from `first` on, as f32. It is faster than one at a time.
    #[doc(hidden)]
    #[inline(always)]
    pub fn read_run(self, bytes: &[u8], first: usize, cells: &mut [f32]) {
        let mut done = 0;
        if self.block().is_some() && first.is_multiple_of(GROUP) {
            for group in cells.as_chunks_mut().0 {
                *group = blocks::unpack(self, bytes, (first + done) / GROUP);
                done += GROUP;
            }
        } else if let (Self::Half, Ok(halves)) = (self, bytemuck::try_cast_slice::<_, f16>(bytes)) {
            return halves[first..][..cells.len()].convert_to_f32_slice(cells);
        } else if self == Self::Bf16 {
            let pairs = cells.iter_mut().zip(&bytes.as_chunks().0[first..]);
            return pairs.for_each(|(cell, &bits)| {
                *cell = f32::from_bits(u32::from(u16::from_ne_bytes(bits)) << 16);
            });
        }
        for (at, cell) in cells.iter_mut().enumerate().skip(done) {
            *cell = self.read(bytes, first + at) as f32;
        }
    }

    /// Stores numbers from the start of `bytes`, each as nearly as it can. They fill whole blocks.
    #[doc(hidden)]
    pub fn write_run(self, numbers: &[f32], bytes: &mut [u8]) {
        if let Some(size) = self.block() {
            let each = numbers.chunks(size.weights).zip(bytes.chunks_mut(size.bytes));
            each.for_each(|(weights, block)| blocks::pack(self, weights, block));
        } else if let (Self::Half, Ok(halves)) =
            (self, bytemuck::try_cast_slice_mut::<_, f16>(bytes))
        {
            halves[..numbers.len()].convert_from_f32_slice(numbers);
        } else if self == Self::Float {
            bytes[..size_of_val(numbers)].copy_from_slice(bytemuck::cast_slice(numbers));
        } else {
            numbers.iter().enumerate().for_each(|(at, &x)| self.write(bytes, at, x.into()));
        }
    }

    /// The element of an integer type at a position.
    #[doc(hidden)]
    #[inline(always)]
    pub fn read_int(self, bytes: &[u8], at: usize) -> i64 {
        match self {
            Self::I8 => (bytes[at] as i8).into(),
            Self::U8 | Self::Bool => bytes[at].into(),
            Self::I32 => i32::from_ne_bytes(bytes.as_chunks().0[at]).into(),
            _ => i64::from_ne_bytes(bytes.as_chunks().0[at]),
        }
    }

    /// Stores as many of the low bits of `n` as an integer type has.
    #[doc(hidden)]
    #[inline(always)]
    pub fn write_int(self, bytes: &mut [u8], at: usize, n: i64) {
        match self {
            Self::U8 | Self::I8 | Self::Bool => bytes[at] = n as u8,
            Self::I32 => bytes.as_chunks_mut().0[at] = (n as i32).to_ne_bytes(),
            _ => bytes.as_chunks_mut().0[at] = n.to_ne_bytes(),
        }
    }

    /// Whether an integer type holds `n`.
    #[doc(hidden)]
    pub fn holds(self, n: i64) -> bool {
        let mut cell = [0; 8];
        self.write_int(&mut cell, 0, n);
        self.read_int(&cell, 0) == n && (self != Self::Bool || n <= 1)
    }

    /// Stores the nearest element to `x`. A float that is too large becomes infinite.
    ///
    /// # Panics
    /// For a format of blocks, which only [`DType::write_run`] can fill.
    #[doc(hidden)]
    #[inline(always)]
    pub fn write(self, bytes: &mut [u8], at: usize, x: f64) {
        let mut pack = |most: f64| {
            let bits = self.bits();
            let least = -f64::from(self.offset());
            let byte = &mut bytes[at * bits / 8];
            let shift = at * bits % 8;
            let code = (x.round().clamp(least, most) - least) as u8;
            *byte = *byte & !(((1 << bits) - 1) << shift) | code << shift;
        };
        match self {
            Self::Int4 => pack(7.0),
            Self::Ternary => pack(1.0),
            Self::Int8 => bytes[at] = x.round() as i8 as u8,
            Self::Float => bytes.as_chunks_mut().0[at] = (x as f32).to_ne_bytes(),
            Self::Int | Self::U8 | Self::I8 | Self::I32 | Self::Bool => {
                self.write_int(bytes, at, x as i64)
            }
            Self::Half => bytes.as_chunks_mut().0[at] = f16::from_f64(x).to_ne_bytes(),
            Self::Double => bytes.as_chunks_mut().0[at] = x.to_ne_bytes(),
            Self::Bf16 => bytes.as_chunks_mut().0[at] = bf16::from_f32(x as f32).to_ne_bytes(),
            Self::Q8_0 | Self::Q4_0 | Self::Q4K | Self::Q6K => panic!("a block is written whole"),
        }
    }

    /// The largest magnitude that it holds.
    #[doc(hidden)]
    pub fn largest(self) -> f64 {
        match self {
            Self::Float => f32::MAX.into(),
            Self::Int => i64::MAX as f64,
            Self::Half | Self::Q8_0 | Self::Q4_0 | Self::Q4K | Self::Q6K => f16::MAX.into(),
            Self::Bf16 => bf16::MAX.into(),
            Self::Double => f64::MAX,
            Self::I32 => 2f64.powi(31),
            Self::U8 => 255.0,
            Self::Int8 | Self::I8 => 128.0,
            Self::Int4 => 8.0,
            Self::Ternary | Self::Bool => 1.0,
        }
    }
}

impl std::fmt::Display for DType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Float => "f32",
            Self::Int => "i64",
            Self::Half => "f16",
            Self::Double => "f64",
            Self::Int8 => "int8",
            Self::Int4 => "int4",
            Self::Ternary => "ternary",
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::I32 => "i32",
            Self::Bool => "bool",
            Self::Bf16 => "bf16",
            Self::Q8_0 => "q8_0",
            Self::Q4_0 => "q4_0",
            Self::Q4K => "q4_k",
            Self::Q6K => "q6_k",
        })
    }
}

/// The format of a program's real numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Precision {
    /// Arrays hold halves. Sums, constants and state are in f32.
    F16,
    #[default]
    F32,
    F64,
}

impl Precision {
    /// How arrays hold their real numbers.
    pub fn stored(self) -> DType {
        match self {
            Self::F16 => DType::Half,
            Self::F32 => DType::Float,
            Self::F64 => DType::Double,
        }
    }

    /// What arithmetic is done in. State has it too, since it sums many small changes.
    pub fn wide(self) -> DType {
        if self == Self::F64 { DType::Double } else { DType::Float }
    }

    pub(crate) fn is_usual(&self) -> bool {
        *self == Self::F32
    }
}

impl std::fmt::Display for Precision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.stored().fmt(f)
    }
}

impl std::str::FromStr for Precision {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::F16, Self::F32, Self::F64].into_iter();
        all.find(|precision| precision.to_string() == text).ok_or("use f64, f32 or f16")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_weights_have_the_documented_bytes() {
        let cases: [(DType, &[f64], &[u8]); 3] = [
            (DType::Int8, &[-128.0, 127.0, -1.0], &[0x80, 0x7f, 0xff]),
            (DType::Int4, &[-8.0, 7.0, 1.0], &[0xf0, 0x09]),
            (DType::Ternary, &[-1.0, 0.0, 1.0, 1.0, 0.0], &[0b1010_0100, 0b01]),
        ];
        for (dtype, numbers, expected) in cases {
            let mut bytes = vec![0; dtype.bytes(numbers.len())];
            numbers.iter().enumerate().for_each(|(at, &x)| dtype.write(&mut bytes, at, x));
            assert_eq!(bytes, expected);
            assert!(numbers.iter().enumerate().all(|(at, &x)| dtype.read(&bytes, at) == x));
        }
    }
}
