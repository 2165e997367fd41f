//! The evaluator's arrays.

use ndarray::{ArcArray, ArrayViewD, Axis, IxDyn};
use overtake_array::{DType, Port};

use super::real::Real;
use super::stored::Stored;

pub(super) type Elements<T> = ArcArray<T, IxDyn>;

pub(super) const CHECKED: &str = "the builder checked every type and shape";

#[derive(Clone, Debug, PartialEq)]
pub enum Tensor<R = f64> {
    Floats(Elements<R>),
    Ints(Elements<i64>),
}

/// Applies an expression that only moves elements to a tensor of either type.
macro_rules! moved {
    ($tensor:expr, |$array:ident| $body:expr) => {
        match $tensor {
            Tensor::Floats($array) => Tensor::Floats($body),
            Tensor::Ints($array) => Tensor::Ints($body),
        }
    };
}
pub(super) use moved;

impl<R: Real> Tensor<R> {
    pub(super) fn widen(port: &Port, bytes: &[u8]) -> Self {
        if port.dtype.is_int() {
            let ints = (0..port.shape.iter().product()).map(|at| port.dtype.read_int(bytes, at));
            return Self::Ints(shaped(ints, &port.shape));
        }
        Self::Floats(Stored::new(port, bytes).wide())
    }

    /// Writes the elements in row-major order, as an array of `dtype`.
    pub fn narrow(&self, dtype: DType, bytes: &mut [u8]) {
        match self {
            Self::Floats(floats) => {
                floats.iter().enumerate().for_each(|(at, &x)| dtype.write(bytes, at, x.value()));
            }
            Self::Ints(ints) => {
                ints.iter().enumerate().for_each(|(at, &n)| dtype.write_int(bytes, at, n));
            }
        }
    }

    pub(super) fn floats(self) -> Elements<R> {
        let Self::Floats(floats) = self else { unreachable!("{CHECKED}") };
        floats
    }

    pub(super) fn ints(self) -> Elements<i64> {
        let Self::Ints(ints) = self else { unreachable!("{CHECKED}") };
        ints
    }
}

pub(super) fn shaped<T>(elements: impl IntoIterator<Item = T>, shape: &[usize]) -> Elements<T> {
    // `collect` would ask for one element at a time, which is slow for a view of many axes.
    let mut all = Vec::with_capacity(shape.iter().product());
    elements.into_iter().for_each(|element| all.push(element));
    Elements::from_shape_vec(shape, all).expect(CHECKED)
}

pub(super) fn reshaped<T: Copy>(array: Elements<T>, shape: &[usize]) -> Elements<T> {
    match array.is_standard_layout() {
        true => array.into_shape_with_order(shape).expect(CHECKED),
        false => shaped(array.iter().copied(), shape),
    }
}

pub(super) fn spread<'a, T>(array: &'a Elements<T>, shape: &[usize]) -> ArrayViewD<'a, T> {
    array.broadcast(shape).expect(CHECKED)
}

pub(super) fn join<R: Real>(parts: Vec<Tensor<R>>, axis: usize) -> Tensor<R> {
    fn joined<T: Clone>(parts: Vec<Elements<T>>, axis: usize) -> Elements<T> {
        let views: Vec<_> = parts.iter().map(|part| part.view()).collect();
        ndarray::concatenate(Axis(axis), &views).expect(CHECKED).into_shared()
    }
    match parts[0] {
        Tensor::Floats(_) => {
            Tensor::Floats(joined(parts.into_iter().map(Tensor::floats).collect(), axis))
        }
        Tensor::Ints(_) => {
            Tensor::Ints(joined(parts.into_iter().map(Tensor::ints).collect(), axis))
        }
    }
}
