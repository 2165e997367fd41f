//! Arrays in host memory.

use std::ops::Range;

use half::slice::HalfFloatSliceExt;

use crate::DType;
use crate::storage::Storage;

/// A row-major array, aligned to a cache line.
pub struct Array {
    dtype: DType,
    shape: Vec<usize>,
    bytes: usize,
    storage: Storage,
}

impl Array {
    pub fn zeros(dtype: DType, shape: &[usize]) -> Self {
        let bytes = dtype.bytes(shape.iter().product());
        Self { dtype, shape: shape.to_vec(), bytes, storage: Storage::zeros(bytes) }
    }

    /// # Panics
    /// If `bytes` is not the size of an array of this type and shape.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Self {
        let mut array = Self::zeros(dtype, shape);
        array.bytes_mut().copy_from_slice(bytes);
        array
    }

    /// # Panics
    /// If `values` does not fill `shape`.
    pub fn from_floats(shape: &[usize], values: &[f32]) -> Self {
        Self::from_bytes(DType::Float, shape, bytemuck::cast_slice(values))
    }

    /// # Panics
    /// If `values` does not fill `shape`.
    pub fn from_ints(shape: &[usize], values: &[i64]) -> Self {
        Self::from_bytes(DType::Int, shape, bytemuck::cast_slice(values))
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn bytes(&self) -> &[u8] {
        &self.storage.bytes()[..self.bytes]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.storage.bytes_mut()[..self.bytes]
    }

    /// # Panics
    /// Unless the array holds f32.
    pub fn floats(&self) -> &[f32] {
        assert_eq!(self.dtype, DType::Float);
        bytemuck::cast_slice(self.bytes())
    }

    /// # Panics
    /// Unless the array holds f32.
    pub fn floats_mut(&mut self) -> &mut [f32] {
        assert_eq!(self.dtype, DType::Float);
        bytemuck::cast_slice_mut(self.bytes_mut())
    }

    /// # Panics
    /// Unless the array holds i64.
    pub fn ints(&self) -> &[i64] {
        assert_eq!(self.dtype, DType::Int);
        bytemuck::cast_slice(self.bytes())
    }

    /// # Panics
    /// Unless the array holds i64.
    pub fn ints_mut(&mut self) -> &mut [i64] {
        assert_eq!(self.dtype, DType::Int);
        bytemuck::cast_slice_mut(self.bytes_mut())
    }

    /// The elements of an array of any integer type.
    #[doc(hidden)]
    pub fn whole_numbers(&self) -> impl Iterator<Item = i64> {
        let bytes = self.bytes();
        (0..self.shape.iter().product()).map(move |at| self.dtype.read_int(bytes, at))
    }

    /// The bytes at these positions along an axis: one run for each position along the axes before it.
    #[doc(hidden)]
    pub fn runs(&self, axis: usize, positions: Range<usize>) -> impl Iterator<Item = &[u8]> {
        let step = self.dtype.bytes(self.shape[axis + 1..].iter().product());
        let lines = self.bytes().chunks(step * self.shape[axis]);
        lines.map(move |line| &line[positions.start * step..positions.end * step])
    }

    /// Takes as many positions along an axis of `other` as it has itself, from `first` on.
    #[doc(hidden)]
    pub fn copy_along(&mut self, other: &Self, axis: usize, first: usize) {
        let runs = other.runs(axis, first..first + self.shape[axis]);
        let length = self.dtype.bytes(self.shape[axis..].iter().product());
        self.bytes_mut().chunks_mut(length).zip(runs).for_each(|(to, run)| to.copy_from_slice(run));
    }

    /// Takes the numbers of an array of the same shape, each rounded to this one's type. The error
    /// is the first that is too large for it.
    #[doc(hidden)]
    pub fn convert_from(&mut self, other: &Self) -> Result<(), f64> {
        let from = other.dtype;
        let to = self.dtype;
        let count = other.shape.iter().product();
        let numbers = || (0..count).map(|at| from.read(other.bytes(), at));
        match (from, to) {
            _ if from == to => self.bytes_mut().copy_from_slice(other.bytes()),
            (DType::Float, DType::Half) => {
                let fits = |x: f32| x.abs() <= half::f16::MAX.to_f32();
                // Without an early exit, the usual case vectorises.
                if !other.floats().iter().fold(true, |all, &x| all & fits(x)) {
                    return Err(numbers().find(|&x| !fits(x as f32)).unwrap_or(f64::NAN));
                }
                let halves: &mut [half::f16] = bytemuck::cast_slice_mut(self.bytes_mut());
                halves.convert_from_f32_slice(other.floats());
            }
            _ => {
                let bytes = self.bytes_mut();
                for (at, x) in numbers().enumerate() {
                    if x.abs() > to.largest() {
                        return Err(x);
                    }
                    to.write(bytes, at, x);
                }
            }
        }
        Ok(())
    }
}

impl Clone for Array {
    fn clone(&self) -> Self {
        Self::from_bytes(self.dtype, &self.shape, self.bytes())
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}
