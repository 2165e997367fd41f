//! One array of a file, before it is read.

use overtake_array::{Array, DType};

use crate::memory::require_room;
use crate::number::{Encoding, Kind, store};
use crate::source::{Source, unreadable};

/// Bytes that are read and converted at a time.
const CHUNK: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Rows,
    /// Fortran's: the first axis varies fastest.
    Columns,
    /// Rows that each begin with their length, in four bytes.
    CountedRows,
    /// Rows, in a shape that is only what the lines of a text suggest.
    Text,
}

/// The file is known to be long enough for it.
#[derive(Clone)]
pub struct Stored {
    pub(crate) source: Source,
    pub(crate) start: u64,
    pub(crate) shape: Vec<usize>,
    pub(crate) encoding: Encoding,
    pub(crate) order: Order,
}

impl Stored {
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether it holds integers or booleans. Text holds reals, as it does for X_eTaL.
    pub fn is_whole(&self) -> bool {
        !matches!(self.encoding.kind, Kind::Float | Kind::Brain) && !self.is_text()
    }

    pub fn is_text(&self) -> bool {
        self.order == Order::Text
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Text of as many numbers takes this shape. Any other array keeps its own.
    #[must_use]
    pub fn preferring(mut self, shape: &[usize]) -> Self {
        if self.is_text() && self.count() == shape.iter().product::<usize>() {
            self.shape = shape.to_vec();
        }
        self
    }

    /// Takes a single item for an array of one row.
    #[must_use]
    pub fn as_row(mut self) -> Self {
        self.shape.insert(0, 1);
        self
    }

    pub fn read(&self, dtype: DType) -> Result<Array, String> {
        self.read_rows(dtype, usize::MAX)
    }

    /// At most this many of the first rows, converted to `dtype`. Each number must be finite.
    pub fn read_rows(&self, dtype: DType, most: usize) -> Result<Array, String> {
        let mut shape = self.shape.clone();
        let rows = shape.first_mut().map_or(1, |rows| {
            *rows = most.min(*rows);
            *rows
        });
        let count = shape.iter().product::<usize>();
        let size = self.encoding.size;
        let whole = if self.order == Order::Columns { self.shape.iter().product() } else { 0 };
        require_room(&shape, (dtype.bytes(count) + whole * size) as u64)?;
        let mut array = Array::zeros(dtype, &shape);
        if count == 0 {
            return Ok(array);
        }
        let length = count / rows;
        let faulty = |at: usize, problem| {
            format!("row {}, element {} is {problem}", at / length, at % length)
        };

        if self.order == Order::Columns {
            let mut data = vec![0; whole * size];
            self.source.fill(self.start, &mut data).map_err(unreadable)?;
            for (at, cell) in array.bytes_mut().chunks_mut(dtype.bytes(1)).enumerate() {
                let number = self.encoding.decode(&data[column_major(at, &self.shape) * size..]);
                store(number, dtype, cell).map_err(|problem| faulty(at, problem))?;
            }
            return Ok(array);
        }

        let prefix = if self.order == Order::CountedRows { 4 } else { 0 };
        let pitch = prefix + length * size;
        let step = (CHUNK / pitch).clamp(1, rows);
        let mut data = vec![0; step * pitch];
        for (row, cells) in array.bytes_mut().chunks_mut(dtype.bytes(length)).enumerate() {
            if row % step == 0 {
                let next = &mut data[..step.min(rows - row) * pitch];
                self.source.fill(self.start + (row * pitch) as u64, next).map_err(unreadable)?;
            }
            let (counted, numbers) = data[row % step * pitch..][..pitch].split_at(prefix);
            if prefix > 0 && counted != (length as u32).to_le_bytes() {
                return Err(format!("row {row} does not have {length} elements, as the first has"));
            }
            self.convert(numbers, dtype, cells)
                .map_err(|(at, problem)| faulty(row * length + at, problem))?;
        }
        Ok(array)
    }

    fn convert(
        &self,
        numbers: &[u8],
        dtype: DType,
        cells: &mut [u8],
    ) -> Result<(), (usize, String)> {
        if (self.encoding, dtype) == (Encoding::NATIVE, DType::Float) {
            // The usual case has no early exit, so that it vectorises.
            let mut finite = true;
            for (cell, &bytes) in cells.as_chunks_mut().0.iter_mut().zip(numbers.as_chunks().0) {
                let x = f32::from_ne_bytes(bytes);
                *cell = (x + 0.0).to_ne_bytes();
                finite &= x.is_finite();
            }
            if finite {
                return Ok(());
            }
        }
        let numbers = numbers.chunks(self.encoding.size).map(|bytes| self.encoding.decode(bytes));
        (cells.chunks_mut(dtype.bytes(1)).zip(numbers).enumerate()).try_for_each(
            |(at, (cell, number))| store(number, dtype, cell).map_err(|problem| (at, problem)),
        )
    }
}

/// Where Fortran order keeps the element that row-major order keeps at `at`.
fn column_major(mut at: usize, shape: &[usize]) -> usize {
    shape.iter().rev().fold(0, |position, extent| {
        let coordinate = at % extent;
        at /= extent;
        position * extent + coordinate
    })
}
