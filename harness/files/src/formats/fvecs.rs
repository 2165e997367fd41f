//! The `.fvecs` of the TEXMEX corpus: each row is its length as an i32, then that many f32, all
//! little-endian.

use super::require_length;
use crate::Stored;
use crate::number::{Encoding, Kind};
use crate::source::Source;
use crate::stored::Order;

pub(super) fn array(source: Source) -> Result<Stored, String> {
    let mut first = [0; 4];
    source.fill(0, &mut first).map_err(|_| "it has no rows")?;
    let length = i32::from_le_bytes(first);
    if length < 1 {
        return Err(format!("it is no .fvecs: its first row claims {length} elements"));
    }
    let pitch = 4 + 4 * length as u64;
    let rows = source.length().div_ceil(pitch);
    require_length(source.length(), rows * pitch)?;
    let shape = vec![rows as usize, length as usize];
    let encoding = Encoding::little(Kind::Float, 4);
    Ok(Stored { source, start: 0, shape, encoding, order: Order::CountedRows })
}
