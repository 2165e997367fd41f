//! A gather, for one strip.

use bytemuck::Pod;
use overtake_plan::Access;

use crate::blas::grid::strip::Strip;
use crate::vector::math;

/// The fields are those of [`Term::Gather`](overtake_plan::Term::Gather), with an id for each cell.
#[derive(Clone, Copy)]
pub(super) struct Lookup<'a> {
    pub strip: Strip,
    pub access: &'a Access,
    pub ids: &'a [i64],
    pub rows: usize,
    pub stride: usize,
}

impl Lookup<'_> {
    /// Hands `copy` the cells in runs, each with the element of the table at which it starts.
    pub fn runs<T>(self, out: &mut [T], copy: impl Fn(usize, &mut [T])) {
        let Self { strip, access, ids, rows, stride } = self;
        let row_of = |id: i64| id.clamp(0, rows as i64 - 1) as usize * stride;
        let each = out.chunks_mut(strip.columns).zip(ids.chunks(strip.columns));
        for (start, (cells, ids)) in strip.starts(access).zip(each) {
            if access.column_stride == 1 && math::all_equal(ids) {
                copy(start + row_of(ids[0]), cells);
                continue;
            }
            for (column, (cell, &id)) in cells.iter_mut().zip(ids).enumerate() {
                copy(
                    start + row_of(id) + column * access.column_stride,
                    std::slice::from_mut(cell),
                );
            }
        }
    }
}

pub(super) fn gather<T: Pod>(lookup: Lookup<'_>, table: &[T], out: &mut [T]) {
    lookup.runs(out, |at, cells| cells.copy_from_slice(&table[at..][..cells.len()]));
}
