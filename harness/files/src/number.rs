//! One stored number, and its conversion to an array's type.

use overtake_array::DType;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Float,
    /// The upper half of an f32.
    Brain,
    Signed,
    Unsigned,
    Bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Encoding {
    pub kind: Kind,
    /// At most 8 bytes; 2, 4 or 8 for a float.
    pub size: usize,
    pub big_endian: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Number {
    Real(f64),
    Whole(i128),
}

impl Encoding {
    /// An array's own floats.
    pub const NATIVE: Self =
        Self { kind: Kind::Float, size: 4, big_endian: cfg!(target_endian = "big") };

    pub fn little(kind: Kind, size: usize) -> Self {
        Self { kind, size, big_endian: false }
    }

    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Number {
        let bytes = bytes[..self.size].iter();
        let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = if self.big_endian { bytes.fold(0, push) } else { bytes.rfold(0, push) };
        let unused = 64 - 8 * self.size;
        match (self.kind, self.size) {
            (Kind::Float, 2) => Number::Real(half::f16::from_bits(bits as u16).into()),
            (Kind::Float, 4) => Number::Real(f32::from_bits(bits as u32).into()),
            (Kind::Float, _) => Number::Real(f64::from_bits(bits)),
            (Kind::Brain, _) => Number::Real(half::bf16::from_bits(bits as u16).into()),
            (Kind::Signed, _) => Number::Whole(((bits << unused) as i64 >> unused).into()),
            (Kind::Unsigned, _) => Number::Whole(bits.into()),
            (Kind::Bool, _) => Number::Whole((bits != 0).into()),
        }
    }
}

#[inline]
pub(crate) fn store(number: Number, dtype: DType, cell: &mut [u8]) -> Result<(), String> {
    match (number, dtype) {
        (Number::Real(x), _) if !x.is_finite() => {
            return Err(format!("{x}; replace it, as numpy.nan_to_num does, or drop the row"));
        }
        (Number::Real(x), _) if dtype.is_int() && x.fract() != 0.0 => {
            return Err(format!("{x}, and this input takes whole numbers; round it"));
        }
        (Number::Real(x), _) if dtype.is_int() => {
            return store(Number::Whole(x as i128), dtype, cell);
        }
        (Number::Whole(n), _) if dtype.is_int() => {
            let held = i64::try_from(n).ok().filter(|&n| dtype.holds(n));
            dtype.write_int(
                cell,
                0,
                held.ok_or_else(|| format!("{n}, which does not fit {dtype}"))?,
            );
        }
        (Number::Real(x), _) if x.abs() > dtype.largest() => {
            return Err(format!("{x:e}, which does not fit {dtype}; scale it down"));
        }
        (Number::Real(x), _) => {
            dtype.write(cell, 0, x);
            // -0 becomes 0, so that the guard sees equal batches as equal.
            if dtype.read(cell, 0) == 0.0 {
                dtype.write(cell, 0, 0.0);
            }
        }
        (Number::Whole(n), _) => return store(Number::Real(n as f64), dtype, cell),
    }
    Ok(())
}
