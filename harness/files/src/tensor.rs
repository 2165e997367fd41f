//! A model's tensor in a file, which is read as it is stored.

use overtake_array::DType;

use crate::Stored;
use crate::number::Kind;
use crate::source::{Source, unreadable};
use crate::stored::Order;

/// The file is known to be long enough for it.
#[derive(Clone)]
pub struct Tensor {
    pub(crate) source: Source,
    pub(crate) start: u64,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Tensor {
    /// Fills `bytes` from this byte of the tensor on.
    pub fn fill(&self, first: usize, bytes: &mut [u8]) -> Result<(), String> {
        self.source.fill(self.start + first as u64, bytes).map_err(unreadable)
    }
}

impl TryFrom<Stored> for Tensor {
    type Error = String;

    fn try_from(Stored { source, start, shape, encoding, order }: Stored) -> Result<Self, String> {
        let dtype = match (encoding.kind, encoding.size, encoding.big_endian, order) {
            (Kind::Float, 4, false, Order::Rows) => DType::Float,
            (Kind::Float, 2, false, Order::Rows) => DType::Half,
            (Kind::Brain, _, false, Order::Rows) => DType::Bf16,
            _ => return Err("it is not in F32, F16 or BF16".to_owned()),
        };
        Ok(Self { source, start, dtype, shape })
    }
}
