//! Strided views of a session's buffers. They are worked out once, when it opens.

use ndarray::{ArrayView4, ArrayViewMut4, ShapeBuilder};

pub(super) const INSIDE: &str = "a view stays inside its buffer";

/// The axes that ndarray walks. It would allocate for a view of any rank.
const RANK: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis {
    pub length: usize,
    pub stride: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct View {
    pub buffer: usize,
    pub offset: usize,
    pub axes: Vec<Axis>,
}

impl View {
    /// Row-major, from the buffer's start.
    pub fn dense(buffer: usize, shape: &[usize]) -> Self {
        let axis = |at: usize| Axis { length: shape[at], stride: shape[at + 1..].iter().product() };
        Self { buffer, offset: 0, axes: (0..shape.len()).map(axis).collect() }
    }

    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.length).collect()
    }

    pub fn elements(&self) -> usize {
        self.axes.iter().map(|axis| axis.length).product()
    }

    pub fn is_dense(&self) -> bool {
        self.offset == 0 && self.reshaped(&[self.elements()]).is_some_and(|flat| flat.step() == 1)
    }

    /// The stride of the innermost axis that is longer than 1.
    pub fn step(&self) -> usize {
        self.axes.iter().rfind(|axis| axis.length > 1).map_or(1, |axis| axis.stride)
    }

    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let added = shape.len() - self.axes.len();
        let axes = shape.iter().enumerate().map(|(at, &length)| {
            let axis = at.checked_sub(added).map(|at| self.axes[at]);
            axis.filter(|axis| axis.length == length).unwrap_or(Axis { length, stride: 0 })
        });
        Self { axes: axes.collect(), ..*self }
    }

    pub fn transposed(&self, order: &[usize]) -> Self {
        Self { axes: order.iter().map(|&axis| self.axes[axis]).collect(), ..*self }
    }

    pub fn sliced(&self, axis: usize, start: usize, length: usize, step: usize) -> Self {
        let stride = self.axes[axis].stride;
        let mut view = self.clone();
        view.offset += start * stride;
        view.axes[axis] = Axis { length, stride: step * stride };
        view
    }

    pub fn windows(&self, axis: usize, size: usize, step: usize) -> Self {
        let Axis { length, stride } = self.axes[axis];
        let mut view = self.sliced(axis, 0, (length - size) / step + 1, step);
        view.axes.insert(axis + 1, Axis { length: size, stride });
        view
    }

    /// `None` if no strides can give the elements in this shape.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let [mut runs] = merged([self]);
        let mut axes = Vec::new();
        for &length in shape.iter().rev() {
            let Some(run) = runs.last_mut().filter(|_| length > 1) else {
                axes.push(Axis { length, stride: 1 });
                continue;
            };
            if !run.length.is_multiple_of(length) {
                return None;
            }
            axes.push(Axis { length, stride: run.stride });
            *run = Axis { length: run.length / length, stride: run.stride * length };
            runs.pop_if(|run| run.length == 1);
        }
        axes.reverse();
        Some(Self { axes, ..*self })
    }
}

/// The axes of views of one shape, without those of length 1, and with neighbours joined where
/// every view allows that.
fn merged<const N: usize>(views: [&View; N]) -> [Vec<Axis>; N] {
    let mut all: [Vec<Axis>; N] = std::array::from_fn(|_| Vec::new());
    for at in (0..views[0].axes.len()).filter(|&at| views[0].axes[at].length > 1) {
        let joins = all.iter().zip(views).all(|(axes, view)| {
            let inner = view.axes[at];
            axes.last().is_some_and(|outer| outer.stride == inner.length * inner.stride)
        });
        for (axes, view) in all.iter_mut().zip(views) {
            let outer = axes.pop_if(|_| joins).map_or(1, |outer| outer.length);
            axes.push(Axis { length: outer * view.axes[at].length, ..view.axes[at] });
        }
    }
    all
}

/// Where the `nth` position of these axes lies, counted in row-major order.
pub(super) fn position(axes: &[Axis], mut nth: usize) -> usize {
    let mut offset = 0;
    for axis in axes.iter().rev() {
        offset += nth % axis.length * axis.stride;
        nth /= axis.length;
    }
    offset
}

/// A view as blocks of four axes.
#[derive(Clone, Debug)]
pub(super) struct Blocks {
    pub buffer: usize,
    offset: usize,
    outer: Vec<Axis>,
    shape: [usize; RANK],
    strides: [usize; RANK],
}

impl Blocks {
    /// Views of one shape, cut alike, with rows as long as they all allow.
    pub fn of<const N: usize>(views: [&View; N]) -> [Self; N] {
        let all = merged(views);
        std::array::from_fn(|nth| {
            let padding = RANK.saturating_sub(all[nth].len());
            let mut outer = vec![Axis { length: 1, stride: 1 }; padding];
            outer.extend(&all[nth]);
            let inner = outer.split_off(outer.len() - RANK);
            Self {
                buffer: views[nth].buffer,
                offset: views[nth].offset,
                outer,
                shape: std::array::from_fn(|at| inner[at].length),
                strides: std::array::from_fn(|at| inner[at].stride),
            }
        })
    }

    pub fn count(&self) -> usize {
        self.outer.iter().map(|axis| axis.length).product()
    }

    pub fn get<'a, T>(&self, cells: &'a [T], nth: usize) -> ArrayView4<'a, T> {
        let cells = &cells[self.offset + position(&self.outer, nth)..];
        ArrayView4::from_shape(self.shape.strides(self.strides), cells).expect(INSIDE)
    }

    pub fn get_mut<'a, T>(&self, cells: &'a mut [T], nth: usize) -> ArrayViewMut4<'a, T> {
        let cells = &mut cells[self.offset + position(&self.outer, nth)..];
        ArrayViewMut4::from_shape(self.shape.strides(self.strides), cells).expect(INSIDE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reshape_is_a_view_where_strides_can_give_it() {
        let strides = |view: &View, shape: &[usize]| {
            Some(view.reshaped(shape)?.axes.iter().map(|axis| axis.stride).collect::<Vec<_>>())
        };
        let columns = View::dense(0, &[2, 3, 12]).sliced(2, 4, 4, 1);
        assert_eq!(strides(&columns, &[6, 2, 2]), Some(vec![12, 2, 1]));
        assert_eq!(strides(&columns, &[2, 12]), None);
        assert_eq!(strides(&View::dense(0, &[2, 3]).transposed(&[1, 0]), &[6]), None);
    }
}
