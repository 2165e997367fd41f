//! Weights that a CPU engine keeps in their own format, and products of many rows by them.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use overtake_array::{DType, Port, Program};

use crate::library;
use crate::vector::convert::Narrow;
use crate::vector::math::Real;

/// An engine holds no more weights than this as wider copies: 2 GiB of f32.
const MOST_WIDENED: usize = 1 << 29;

pub(crate) fn is_narrow(port: &Port) -> bool {
    port.dtype == DType::Half || DType::PACKED.contains(&port.dtype)
}

/// Whether the narrow residents are too many to widen when a session opens.
pub(crate) fn are_large(program: &Program) -> bool {
    let narrow = program.residents().into_iter().filter(is_narrow);
    narrow.map(|port| program.node(port.value).elements()).sum::<usize>() > MOST_WIDENED
}

/// Whether they are that, or some are in blocks.
pub(crate) fn stay_packed(program: &Program) -> bool {
    are_large(program) || program.residents().iter().any(|port| port.dtype.block().is_some())
}

/// Contiguous columns, the first from element `first` on, and each `apart` from the last.
#[derive(Clone, Copy)]
pub(crate) struct Columns<'a> {
    pub all: Narrow<'a>,
    pub first: usize,
    pub apart: usize,
}

/// The columns that are widened at a time for `m` rows. The library packs the rows anew for each panel,
/// so many rows need a wide one. For few, it should stay in cache.
pub(crate) fn panel_columns(m: usize) -> usize {
    (4 * m).next_power_of_two().clamp(32, 512)
}

/// Widens the right side a panel at a time, in `room`, for the library to multiply by.
pub(crate) fn multiply_in_panels<R: Real>(
    left: ArrayView2<R>,
    right: Columns<'_>,
    mut product: ArrayViewMut2<R>,
    room: &mut [R],
) {
    let (m, k) = left.dim();
    let width = panel_columns(m);
    for (first, cells) in (0..).step_by(width).zip(product.axis_chunks_iter_mut(Axis(1), width)) {
        let panel = &mut room[..cells.ncols() * k];
        for (column, weights) in (first..).zip(panel.chunks_mut(k)) {
            right.all.widen(right.first + column * right.apart, 1, weights);
        }
        let panel = ArrayView2::from_shape((cells.ncols(), k), &*panel).expect("it was cut so");
        library::multiply(left, panel.t(), cells);
    }
}
