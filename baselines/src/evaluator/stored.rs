//! A resident where it lies, or a view of one. It is widened only as far as it is read.

use ndarray::ArrayViewMut2;
use overtake_array::ir::Op;
use overtake_array::{DType, Port};

use super::tensor::{Elements, shaped};

#[derive(Clone)]
pub(super) struct Stored<'a> {
    dtype: DType,
    bytes: &'a [u8],
    first: usize,
    /// Each axis's extent, and the elements from one position along it to the next.
    axes: Vec<(usize, usize)>,
}

impl<'a> Stored<'a> {
    pub fn new(Port { dtype, shape, .. }: &Port, bytes: &'a [u8]) -> Self {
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
                (self.first, self.axes[axis]) =
                    (self.first + start * stride, (length, step * stride));
            }
            _ => unreachable!("no other operation is a view"),
        }
        self
    }

    pub fn is_matrix(&self) -> bool {
        self.axes.len() == 2
    }

    pub fn wide(&self) -> Elements<f64> {
        let shape: Vec<usize> = self.axes.iter().map(|&(extent, _)| extent).collect();
        let mut elements = Vec::with_capacity(shape.iter().product());
        self.append(self.first, &self.axes, &mut elements);
        shaped(elements, &shape)
    }

    pub fn gather(&self, ids: &Elements<i64>, shape: &[usize]) -> Elements<f64> {
        let ((rows, stride), mut elements) = (self.axes[0], Vec::new());
        for &id in ids {
            let row = id.clamp(0, rows as i64 - 1) as usize;
            self.append(self.first + row * stride, &self.axes[1..], &mut elements);
        }
        shaped(elements, shape)
    }

    /// Fills `panel` with a matrix's columns from `first` on.
    pub fn copy_columns(&self, first: usize, mut panel: ArrayViewMut2<'_, f64>) {
        let (down, across) = (self.axes[0].1, self.axes[1].1);
        for (row, mut cells) in panel.rows_mut().into_iter().enumerate() {
            let start = self.first + row * down + first * across;
            let cells = cells.iter_mut().enumerate();
            cells.for_each(|(at, cell)| *cell = self.dtype.read(self.bytes, start + at * across));
        }
    }

    fn append(&self, first: usize, axes: &[(usize, usize)], elements: &mut Vec<f64>) {
        match *axes {
            [] => elements.push(self.dtype.read(self.bytes, first)),
            [(extent, stride)] => {
                elements
                    .extend((0..extent).map(|at| self.dtype.read(self.bytes, first + at * stride)));
            }
            [(extent, stride), ref inner @ ..] => {
                (0..extent).for_each(|at| self.append(first + at * stride, inner, elements));
            }
        }
    }
}
