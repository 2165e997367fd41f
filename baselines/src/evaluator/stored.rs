//! A resident where it lies, or a view of one. It is widened only as far as it is read.

use std::ops::Range;
use std::sync::Arc;

use ndarray::Array2;
use ndarray::parallel::prelude::*;
use overtake_array::ir::Op;
use overtake_array::{DType, Port};

use super::arithmetic::THREADED_ELEMENTS;
use super::real::Real;
use super::tensor::{CHECKED, Elements, shaped};

#[derive(Clone)]
pub struct Stored<'a> {
    dtype: DType,
    bytes: Arc<dyn AsRef<[u8]> + Send + Sync + 'a>,
    first: usize,
    /// Each axis's extent, and the elements from one position along it to the next.
    axes: Vec<(usize, usize)>,
}

impl<'a> Stored<'a> {
    pub fn new(port: &Port, bytes: &'a [u8]) -> Self {
        Self::of(port, Arc::new(bytes))
    }

    pub fn copied(port: &Port, bytes: &[u8]) -> Self {
        Self::of(port, Arc::new(bytes.to_vec()))
    }

    fn of(
        Port { dtype, shape, .. }: &Port,
        bytes: Arc<dyn AsRef<[u8]> + Send + Sync + 'a>,
    ) -> Self {
        let axes = (0..shape.len()).map(|axis| (shape[axis], shape[axis + 1..].iter().product()));
        Self { dtype: *dtype, bytes, first: 0, axes: axes.collect() }
    }

    pub fn view(mut self, op: &Op) -> Self {
        match *op {
            Op::Transpose { ref axes, .. } => {
                self.axes = axes.iter().map(|&axis| self.axes[axis]).collect();
            }
            Op::Slice { axis, start, length, step, .. } => {
                let stride = self.axes[axis].1;
                self.first += start * stride;
                self.axes[axis] = (length, step * stride);
            }
            _ => unreachable!("no other operation is a view"),
        }
        self
    }

    pub fn is_matrix(&self) -> bool {
        self.axes.len() == 2
    }

    pub fn wide<R: Real>(&self) -> Elements<R> {
        let shape: Vec<usize> = self.axes.iter().map(|&(extent, _)| extent).collect();
        let mut elements = Vec::with_capacity(shape.iter().product());
        self.append(self.first, &self.axes, &mut elements);
        shaped(elements, &shape)
    }

    /// [`Self::wide`], on every core where it is large and dense.
    pub fn wide_on_threads<R: Real>(&self) -> Elements<R> {
        let shape: Vec<usize> = self.axes.iter().map(|&(extent, _)| extent).collect();
        let count = shape.iter().product();
        let is_dense = (0..shape.len())
            .all(|axis| self.axes[axis].1 == shape[axis + 1..].iter().product::<usize>());
        if !is_dense || count < THREADED_ELEMENTS {
            return self.wide();
        }
        let bytes = (*self.bytes).as_ref();
        let elements =
            (0..count).into_par_iter().map(|at| R::exact(self.dtype.read(bytes, self.first + at)));
        Elements::from_shape_vec(shape, elements.collect()).expect(CHECKED)
    }

    pub fn gather<R: Real>(&self, ids: &Elements<i64>, shape: &[usize]) -> Elements<R> {
        let (rows, stride) = self.axes[0];
        let mut elements = Vec::new();
        for &id in ids {
            let row = id.clamp(0, rows as i64 - 1) as usize;
            self.append(self.first + row * stride, &self.axes[1..], &mut elements);
        }
        shaped(elements, shape)
    }

    /// Part of a matrix. It is read, and laid out, in the order in which it is stored.
    pub fn block(&self, rows: Range<usize>, columns: Range<usize>) -> Array2<f64> {
        let down = (rows.len(), self.axes[0].1);
        let across = (columns.len(), self.axes[1].1);
        let first = self.first + rows.start * down.1 + columns.start * across.1;
        let is_transposed = down.1 < across.1;
        let axes = if is_transposed { [across, down] } else { [down, across] };
        let mut elements = Vec::with_capacity(rows.len() * columns.len());
        self.append(first, &axes, &mut elements);
        let block = Array2::from_shape_vec((axes[0].0, axes[1].0), elements).expect(CHECKED);
        if is_transposed { block.reversed_axes() } else { block }
    }

    fn append<R: Real>(&self, first: usize, axes: &[(usize, usize)], elements: &mut Vec<R>) {
        let bytes = (*self.bytes).as_ref();
        let read = |at: usize| R::exact(self.dtype.read(bytes, at));
        match *axes {
            [] => elements.push(read(first)),
            // The usual case, in a form that the compiler vectorises.
            [(extent, 1)] if self.dtype == DType::Float => {
                let cells = &bytes.as_chunks().0[first..first + extent];
                elements.extend(cells.iter().map(|&x| R::exact(f32::from_ne_bytes(x).into())));
            }
            [(extent, 1)] if self.dtype.bits() <= 16 => {
                let mut floats = [0.0; 256];
                for start in (0..extent).step_by(floats.len()) {
                    let floats = &mut floats[..(extent - start).min(256)];
                    self.dtype.read_run(bytes, first + start, floats);
                    elements.extend(floats.iter().map(|&x| R::exact(x.into())));
                }
            }
            [(extent, stride)] => elements.extend((0..extent).map(|at| read(first + at * stride))),
            [(extent, stride), ref inner @ ..] => {
                (0..extent).for_each(|at| self.append(first + at * stride, inner, elements));
            }
        }
    }
}
