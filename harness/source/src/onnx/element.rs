//! ONNX's types of item. In a program every real is a float, and all else an i64, however
//! it is stored.

use std::ops::RangeInclusive;

use overtake_array::{DType, Precision};

use super::Tried;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Real(Precision),
    Whole {
        bits: u32,
        signed: bool,
    },
    /// 0 or 1.
    Bool,
}

impl Element {
    pub const F32: Self = Self::Real(Precision::F32);
    pub const F16: Self = Self::Real(Precision::F16);
    pub const U8: Self = Self::Whole { bits: 8, signed: false };
    pub const I32: Self = Self::Whole { bits: 32, signed: true };
    pub const I64: Self = Self::Whole { bits: 64, signed: true };

    pub fn from_code(code: i64) -> Tried<Self> {
        let whole = |bits, signed| Ok(Self::Whole { bits, signed });
        let name = match code {
            1 => return Ok(Self::F32),
            2 => return whole(8, false),
            3 => return whole(8, true),
            4 => return whole(16, false),
            5 => return whole(16, true),
            6 => return whole(32, true),
            7 => return Ok(Self::I64),
            9 => return Ok(Self::Bool),
            10 => return Ok(Self::Real(Precision::F16)),
            11 => return Ok(Self::Real(Precision::F64)),
            12 => return whole(32, false),
            8 => "string",
            13 => "uint64",
            14 | 15 => "complex",
            16 => "bfloat16",
            17..=20 | 24 => "float8",
            21 | 22 => "int4",
            23 => "float4",
            25 | 26 => "int2",
            _ => &format!("number {code}"),
        };
        Err(format!("the type {name} is not supported"))
    }

    pub fn is_real(self) -> bool {
        matches!(self, Self::Real(_))
    }

    pub fn dtype(self) -> DType {
        if self.is_real() { DType::Float } else { DType::Int }
    }

    /// The narrowest type of an input or an output that holds it, if that is narrower than i64.
    pub fn narrow_int(self) -> Option<DType> {
        match self {
            Self::Bool => Some(DType::Bool),
            Self::Whole { bits: 8, signed } => Some(if signed { DType::I8 } else { DType::U8 }),
            Self::Whole { bits: 16, .. } | Self::I32 => Some(DType::I32),
            _ => None,
        }
    }

    /// In a file.
    pub fn bytes(self) -> usize {
        match self {
            Self::Real(precision) => precision.stored().bytes(1),
            Self::Whole { bits, .. } => bits as usize / 8,
            Self::Bool => 1,
        }
    }

    /// The whole numbers that it holds.
    pub fn range(self) -> RangeInclusive<i64> {
        match self {
            Self::Whole { bits, signed: true } => i64::MIN >> (64 - bits)..=i64::MAX >> (64 - bits),
            Self::Whole { bits, signed: false } => 0..=(1 << bits) - 1,
            Self::Bool => 0..=1,
            Self::Real(_) => i64::MIN..=i64::MAX,
        }
    }
}

impl std::fmt::Display for Element {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Real(precision) => precision.fmt(f),
            Self::Whole { bits, signed } => write!(f, "{}{bits}", if signed { 'i' } else { 'u' }),
            Self::Bool => f.write_str("bool"),
        }
    }
}
