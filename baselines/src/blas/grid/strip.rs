//! The pieces in which a grid is worked through, and their way to and from memory.

use std::ops::Range;

use bytemuck::Pod;
use overtake_array::DType;
use overtake_plan::Access;

use super::memory::Target;
use super::part::Part;
use crate::vector::convert::{Narrow, narrow_ints, to_halves};
use crate::vector::math::Real;

/// Cells in a strip: enough to hide the dispatch of a step, and 4 KiB of floats.
pub(crate) const STRIP: usize = 1024;

/// Several whole rows of a grid, or a piece of one.
#[derive(Clone, Copy)]
pub(crate) struct Strip {
    pub row: usize,
    pub rows: usize,
    pub column: usize,
    pub columns: usize,
}

impl Strip {
    /// Covers `part` of a grid of this many `columns`, at most `width` of them at a time. No strip
    /// is longer than the first.
    pub fn over(part: Part, columns: usize, width: usize) -> impl Iterator<Item = Self> {
        let step = if part.columns.len() == columns { (STRIP / columns).max(1) } else { 1 };
        let ends = (part.rows.end, part.columns.end);
        part.rows.step_by(step).flat_map(move |row| {
            part.columns.clone().step_by(width).map(move |column| Self {
                row,
                rows: step.min(ends.0 - row),
                column,
                columns: width.min(ends.1 - column),
            })
        })
    }

    pub fn len(self) -> usize {
        self.rows * self.columns
    }

    pub fn start(self, access: &Access, row: usize) -> usize {
        access.row_start(self.row + row) + self.column * access.column_stride
    }

    pub fn is_one_run(self, access: &Access, columns: usize) -> bool {
        (self.rows == 1 && access.column_stride == 1) || access.is_dense(columns)
    }

    /// Where each of its rows starts.
    pub fn starts(self, access: &Access) -> impl Iterator<Item = usize> {
        let across = self.column * access.column_stride;
        let mut starts = access.row_starts(self.row);
        (0..self.rows).map(move |_| starts.advance() + across)
    }

    /// Its rows in runs that are evenly spaced, each with that spacing.
    pub fn lines(self, access: &Access) -> impl Iterator<Item = (Range<usize>, usize)> {
        let mut top = 0;
        std::iter::from_fn(move || {
            let line = (top < self.rows).then(|| access.line(self.row + top))?;
            let rows = top..self.rows.min(top.saturating_add(line.extent));
            top = rows.end;
            Some((rows, line.stride))
        })
    }

    pub fn positions(self, access: &Access) -> impl Iterator<Item = usize> {
        self.starts(access).flat_map(move |start| {
            (0..self.columns).map(move |column| start + column * access.column_stride)
        })
    }

    pub fn collect<T: Pod>(self, source: &[T], access: &Access, cells: &mut [T]) {
        match (access.column_stride, self.columns) {
            (1, 2) => return self.collect_short::<T, 2>(source, access, cells),
            (1, 3) => return self.collect_short::<T, 3>(source, access, cells),
            (2, _) => return self.collect_alternate(source, access, cells),
            (3.., _) if self.rows > self.columns => {
                return self.collect_by_columns(source, access, cells);
            }
            _ => {}
        }
        for (start, cells) in self.starts(access).zip(cells.chunks_mut(self.columns)) {
            let source = &source[start..];
            match access.column_stride {
                0 => cells.fill(source[0]),
                1 => cells.copy_from_slice(&source[..self.columns]),
                stride => cells.iter_mut().enumerate().for_each(|(at, x)| *x = source[at * stride]),
            }
        }
    }

    /// A window's few cells take less time than a call to copy them.
    fn collect_short<T: Pod, const N: usize>(self, source: &[T], access: &Access, cells: &mut [T]) {
        let mut starts = access.row_starts(self.row);
        for cells in cells.as_chunks_mut::<N>().0 {
            cells.copy_from_slice(&source[starts.advance() + self.column..][..N]);
        }
    }

    /// Short rows whose cells lie apart, as a picture's channels do on their way to its last axis.
    #[inline(never)]
    fn collect_by_columns<T: Pod>(self, source: &[T], access: &Access, cells: &mut [T]) {
        for (rows, apart) in self.lines(access) {
            let start = self.start(access, rows.start);
            let cells = &mut cells[rows.start * self.columns..rows.end * self.columns];
            for column in 0..self.columns {
                let source = &source[start + column * access.column_stride..];
                let rows = cells.chunks_exact_mut(self.columns).enumerate();
                rows.for_each(|(row, cells)| cells[column] = source[row * apart]);
            }
        }
    }

    /// Every second cell, as pooling reads them. Taken as pairs, they get a vector loop.
    #[inline(never)]
    fn collect_alternate<T: Pod>(self, source: &[T], access: &Access, cells: &mut [T]) {
        let mut starts = access.row_starts(self.row);
        let last = self.columns - 1;
        for cells in cells.chunks_exact_mut(self.columns) {
            let source = &source[starts.advance() + 2 * self.column..][..=2 * last];
            cells.iter_mut().zip(source.as_chunks::<2>().0).for_each(|(x, pair)| *x = pair[0]);
            cells[last] = source[2 * last];
        }
    }

    pub fn widen<R: Real>(
        self,
        source: Narrow<'_>,
        access: &Access,
        columns: usize,
        cells: &mut [R],
    ) {
        if self.is_one_run(access, columns) {
            return source.widen(self.start(access, 0), 1, cells);
        }
        for (start, cells) in self.starts(access).zip(cells.chunks_mut(self.columns)) {
            match access.column_stride {
                0 => cells.fill(R::of(source.dtype.read(source.bytes, start))),
                stride => source.widen(start, stride, cells),
            }
        }
    }

    pub fn widen_ints(self, source: Narrow<'_>, access: &Access, cells: &mut [i64]) {
        for (start, cells) in self.starts(access).zip(cells.chunks_mut(self.columns)) {
            source.widen_ints(start, access.column_stride, cells);
        }
    }

    pub fn scatter<T: Pod>(
        self,
        cells: &[T],
        access: &Access,
        columns: usize,
        target: &mut Target<'_>,
    ) {
        let mut put = |start: usize, cells: &[T]| match target.dtype {
            DType::Half => to_halves(bytemuck::cast_slice(cells), target.cells(start, cells.len())),
            narrow if narrow.is_narrow_port() => {
                let bytes = target.cells(narrow.bytes(start), narrow.bytes(cells.len()));
                narrow_ints(bytemuck::cast_slice(cells), narrow, bytes)
            }
            _ => target.cells(start, cells.len()).copy_from_slice(cells),
        };
        if self.is_one_run(access, columns) {
            put(self.start(access, 0), cells);
        } else if access.column_stride == 1 {
            for (rows, apart) in self.lines(access) {
                let start = self.start(access, rows.start);
                let cells = &cells[rows.start * self.columns..rows.end * self.columns];
                let run = if apart == self.columns { cells.len() } else { self.columns };
                cells.chunks(run).enumerate().for_each(|(row, run)| put(start + row * apart, run));
            }
        } else {
            self.positions(access).zip(cells.chunks(1)).for_each(|(at, cell)| put(at, cell));
        }
    }
}
