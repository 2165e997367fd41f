//! X_eTaL-gpu's `.xta`: eight bytes of mark, a type, a rank, six zeros, a u64 for each axis, and then
//! the rows. All is little-endian.

use std::io::{self, Write};

use overtake_array::{Array, DType};

use super::require_length;
use crate::Stored;
use crate::number::{Encoding, Kind};
use crate::source::Source;
use crate::stored::Order;

/// Two digits of version follow.
pub(super) const MAGIC: &[u8] = b"XTLARR";
const VERSION: &[u8] = b"01";

pub(super) fn array(source: Source) -> Result<Stored, String> {
    let short = |_| "it is cut short in its header; save it again";
    let mut header = [0; 16];
    source.fill(0, &mut header).map_err(short)?;
    if &header[6..8] != VERSION {
        let version = header[6..8].escape_ascii();
        return Err(format!("it is an .xta of version {version}, and only 01 is read"));
    }
    let encoding = match header[8] {
        _ if header[10..] != [0; 6] => {
            return Err("its header is damaged; save it again".to_owned());
        }
        1 => Encoding::little(Kind::Float, 4),
        2 => Encoding::little(Kind::Float, 8),
        3 => Encoding::little(Kind::Signed, 8),
        other => return Err(format!("its type is {other}, and not 1 (f32), 2 (f64) or 3 (i64)")),
    };
    let mut axes = vec![[0; 8]; header[9].into()];
    source.fill(16, axes.as_flattened_mut()).map_err(short)?;
    let start = 16 + 8 * axes.len() as u64;
    let axes = axes.into_iter().map(u64::from_le_bytes);
    require_length(
        source.length() - start,
        axes.clone().fold(encoding.size as u64, u64::saturating_mul),
    )?;
    let shape = axes.map(|axis| axis as usize).collect();
    Ok(Stored { source, start, shape, encoding, order: Order::Rows })
}

/// The format has no halves or narrow integers, so they are widened.
pub fn write_xta(mut file: impl Write, array: &Array) -> io::Result<()> {
    let dtype = array.dtype();
    let count = array.shape().iter().product();
    let rank = u8::try_from(array.shape().len()).map_err(io::Error::other)?;
    let kind = match dtype {
        _ if dtype.is_int() => 3,
        DType::Double => 2,
        _ => 1,
    };
    file.write_all(&[MAGIC, VERSION, &[kind, rank], &[0; 6]].concat())?;
    array.shape().iter().try_for_each(|&axis| file.write_all(&(axis as u64).to_le_bytes()))?;
    (0..count).try_for_each(|at| match dtype {
        _ if dtype.is_int() => file.write_all(&dtype.read_int(array.bytes(), at).to_le_bytes()),
        DType::Double => file.write_all(&dtype.read(array.bytes(), at).to_le_bytes()),
        _ => file.write_all(&(dtype.read(array.bytes(), at) as f32).to_le_bytes()),
    })
}
