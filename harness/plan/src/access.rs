//! Where each cell of a stage's grid lies in a buffer.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub extent: usize,
    pub stride: usize,
}

/// Cell (row, column) is element `row_start(row) + column · column_stride`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    pub offset: usize,
    /// The axes that a row's number is split into, innermost first.
    pub row_axes: Vec<Axis>,
    pub column_stride: usize,
}

impl Access {
    /// The axes before `split` make the rows, and the rest, which must merge, the columns.
    pub(crate) fn new(shape: &[usize], strides: &[usize], offset: usize, split: usize) -> Self {
        let columns = merged(&shape[split..], &strides[split..]);
        debug_assert!(columns.len() <= 1);
        Self {
            offset,
            row_axes: merged(&shape[..split], &strides[..split]),
            column_stride: columns.first().map_or(0, |axis| axis.stride),
        }
    }

    /// `rows` lists each axis's extent and stride, outermost first.
    pub(crate) fn grid(rows: &[(usize, usize)], column_stride: usize) -> Self {
        let (shape, strides): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
        Self { offset: 0, row_axes: merged(&shape, &strides), column_stride }
    }

    pub(crate) fn starting_at(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    #[inline]
    pub fn row_start(&self, mut row: usize) -> usize {
        let Some((outermost, inner)) = self.row_axes.split_last() else {
            return self.offset;
        };
        let mut start = self.offset;
        for axis in inner {
            start += row % axis.extent * axis.stride;
            row /= axis.extent;
        }
        start + row * outermost.stride
    }

    /// [`Access::row_start`] of each row from `first` on, with few divisions.
    #[inline]
    pub fn row_starts(&self, first: usize) -> RowStarts<'_> {
        // An axis that is missing never ends.
        let axis =
            |nth| self.row_axes.get(nth).copied().unwrap_or(Axis { extent: usize::MAX, stride: 0 });
        let inner = axis(0);
        let outer = axis(1);
        let place = first % inner.extent;
        let line = first / inner.extent % outer.extent;
        RowStarts {
            access: self,
            inner,
            outer,
            place,
            line,
            row: first,
            next: self.row_start(first),
        }
    }

    /// Whether a grid of this many columns is one unbroken run of elements.
    #[inline]
    pub fn is_dense(&self, columns: usize) -> bool {
        (columns == 1 || self.column_stride == 1)
            && match self.row_axes[..] {
                [] => true,
                [axis] => axis.stride == columns,
                _ => false,
            }
    }

    /// Its innermost `rows` rows, from 0, and where each such block starts. `None` if they end partway
    /// through an axis.
    pub(crate) fn split(&self, mut rows: usize) -> Option<(Self, Self)> {
        let mut inner = Vec::new();
        let mut outer = Vec::new();
        for &Axis { extent, stride } in &self.row_axes {
            let taken = extent.min(rows);
            (rows.is_multiple_of(taken) && extent.is_multiple_of(taken)).then_some(())?;
            rows /= taken;
            inner.extend((taken > 1).then_some(Axis { extent: taken, stride }));
            outer.extend(
                (taken < extent).then_some(Axis { extent: extent / taken, stride: stride * taken }),
            );
        }
        let of = |offset, row_axes| Self { offset, row_axes, column_stride: 0 };
        (rows == 1).then(|| (of(0, inner), of(self.offset, outer)))
    }

    /// How many rows from `row` on are evenly spaced, and how far apart.
    #[inline]
    pub fn line(&self, row: usize) -> Axis {
        match self.row_axes[..] {
            [] => Axis { extent: usize::MAX, stride: 0 },
            [only] => Axis { extent: usize::MAX, ..only },
            [inner, ..] => Axis { extent: inner.extent - row % inner.extent, ..inner },
        }
    }

    /// Whether every row reads the same elements, as for a bias.
    pub fn repeats_rows(&self) -> bool {
        self.row_axes.iter().all(|axis| axis.stride == 0)
    }
}

/// Counts along the two innermost axes.
pub struct RowStarts<'a> {
    access: &'a Access,
    inner: Axis,
    outer: Axis,
    place: usize,
    line: usize,
    row: usize,
    next: usize,
}

impl RowStarts<'_> {
    #[inline(always)]
    pub fn advance(&mut self) -> usize {
        let start = self.next;
        self.row += 1;
        self.place += 1;
        self.next = start + self.inner.stride;
        if self.place == self.inner.extent {
            self.next = self.next - self.place * self.inner.stride + self.outer.stride;
            self.place = 0;
            self.line += 1;
            if self.line == self.outer.extent {
                self.line = 0;
                self.next = self.access.row_start(self.row);
            }
        }
        start
    }
}

/// The fewest axes that visit the same elements in the same order, innermost first.
pub(crate) fn merged(shape: &[usize], strides: &[usize]) -> Vec<Axis> {
    let mut axes: Vec<Axis> = Vec::new();
    for (&extent, &stride) in shape.iter().zip(strides).rev().filter(|(extent, _)| **extent > 1) {
        match axes.last_mut() {
            Some(inner) if inner.extent * inner.stride == stride => inner.extent *= extent,
            _ => axes.push(Axis { extent, stride }),
        }
    }
    axes
}
