//! A flat index that `faiss.write_index` wrote: a header, and then its vectors as rows of f32.

use super::require_length;
use crate::Stored;
use crate::number::{Encoding, Kind};
use crate::source::Source;
use crate::stored::Order;

/// `IndexFlatIP`, `IndexFlatL2`, and an `IndexFlat` of any other metric.
const FLAT: [&[u8]; 3] = [b"IxFI", b"IxF2", b"IxFl"];

/// How the marks of other common indexes begin: with ids, quantised, inverted, and graphs.
const OTHERS: [&[u8]; 4] = [b"Ix", b"Iw", b"Iv", b"IHN"];

/// Its mark, the vectors' length and number, two unused fields, whether it is trained, and its metric.
const HEADER: u64 = 4 + 4 + 8 + 16 + 1 + 4;

pub(super) fn is_index(start: &[u8]) -> bool {
    OTHERS.iter().any(|mark| start.starts_with(mark))
}

pub(super) fn array(source: Source) -> Result<Stored, String> {
    let mut header = [0; HEADER as usize];
    source.fill(0, &mut header).map_err(|_| "it is a faiss index that is cut short")?;
    if !FLAT.contains(&&header[..4]) {
        return Err("it is a faiss index, but not a flat one; save its vectors with \
                    numpy.save(FILE, index.reconstruct_n())"
            .to_owned());
    }
    let field = |at: usize, size: usize| {
        header[at..at + size].iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
    };
    let length = field(4, 4);
    let rows = field(8, 8);
    // Any metric but the first two has an argument. Then comes the number of floats.
    let start = HEADER + if field(33, 4) > 1 { 4 } else { 0 } + 8;
    require_length(source.length(), rows.saturating_mul(4 * length).saturating_add(start))?;
    let shape = vec![rows as usize, length as usize];
    let encoding = Encoding::little(Kind::Float, 4);
    Ok(Stored { source, start, shape, encoding, order: Order::Rows })
}
