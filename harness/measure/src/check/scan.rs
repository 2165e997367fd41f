//! The look that every call gets: is each element written, and finite?

use overtake_array::{DType, Port};

use overtake_worker::protocol::POISON;

pub enum Scan {
    Poison { output: usize, element: usize },
    NotFinite { output: usize, element: usize },
}

/// Finds the first element that no call wrote, or that is not finite. It is cheap enough for every
/// call.
pub fn scan(ports: &[Port], outputs: &[&[u8]]) -> Option<Scan> {
    ports.iter().zip(outputs).enumerate().find_map(|(output, (port, bytes))| match port.dtype {
        DType::Int => look::<8>(output, bytes, |cell| !is_poison(&cell)),
        // Poison is a number like any other here, so only the reference can tell.
        narrow if narrow.is_int() => None,
        DType::Half => look(output, bytes, |cell| u16::from_ne_bytes(cell) & 0x7c00 != 0x7c00),
        DType::Double => look(output, bytes, |cell| f64::from_ne_bytes(cell).is_finite()),
        _ => look(output, bytes, |cell| f32::from_ne_bytes(cell).is_finite()),
    })
}

fn look<const N: usize>(
    output: usize,
    bytes: &[u8],
    sound: impl Fn([u8; N]) -> bool,
) -> Option<Scan> {
    let cells = bytes.as_chunks::<N>().0;
    // Without an early exit, the common case vectorises.
    if cells.iter().fold(true, |all, &cell| all & sound(cell)) {
        return None;
    }
    Some(match cells.iter().position(is_poison) {
        Some(element) => Scan::Poison { output, element },
        None => Scan::NotFinite { output, element: cells.iter().position(|&cell| !sound(cell))? },
    })
}

fn is_poison<const N: usize>(cell: &[u8; N]) -> bool {
    *cell == std::array::from_fn(|at| POISON[at % POISON.len()])
}
