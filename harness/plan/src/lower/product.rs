//! Fits a matrix product's operands to what BLAS can read in place.

use overtake_array::ir::Op;
use overtake_array::{DType, Value};

use super::{Draft, Lowering};
use crate::layout::{Layout, Source};
use crate::{Access, Buffer, Head, Matrix, Place, Product};

impl Lowering<'_> {
    /// A product with nothing fused after it. If it is only wanted transposed, as attention's heads
    /// are, it is stored that way, which saves the copy that a reshape would need.
    pub(super) fn bare_product(&mut self, value: Value, left: Value, right: Value) -> Layout {
        let product = self.product(left, right, true);
        let (target, mut store) = self.destination_in_halo(value);
        let last = store.shape.len() - 1;
        if let [user] = self.users[value.0][..]
            && let user = self.program.node(user)
            && let Op::Transpose { axes, .. } = &user.op
            && axes[last] == last
            && product.m == store.shape[last - 1]
            && self.plan.buffers[target].place == Place::Scratch
        {
            let mut back = vec![0; axes.len()];
            axes.iter().enumerate().for_each(|(new, &old)| back[old] = new);
            store = Layout::dense(store.source, &user.shape).transpose(&back);
        }
        self.push(Some(Head::Product(product)), Draft::of(self, value), target, &store, last);
        store
    }

    /// With `may_mix`, a resident right side of few rows keeps its format.
    pub(super) fn product(&mut self, left: Value, right: Value, may_mix: bool) -> Product {
        let is_alike = self.format(left) == self.format(right);
        let format = if is_alike { self.format(left) } else { self.real() };
        let left = self.operand(left, format, false);
        let rows: usize = left.shape[..left.shape.len() - 1].iter().product();
        let is_few = rows <= Product::FEW_ROWS.max(self.target.mixed_rows);
        let right = self.operand(right, format, may_mix && is_few);
        let rank = left.shape.len();
        let matrix_axes = &right.shape[right.shape.len() - 2..];
        let right = right.clone().broadcast(&[&left.shape[..rank - 2], matrix_axes].concat());
        // Leading axes along which the right side stays the same join the rows of one tall product.
        let tallest = (0..rank - 1).find_map(|split| {
            let shared = right.stride_over(split..rank - 2) == Some(0);
            let left = matrix(&left, split, split).filter(|_| shared)?;
            Some((split, left, matrix(&right, split, rank - 2)?))
        });
        let (split, left_matrix, right) = tallest.expect("each operand fits with no axis merged");
        Product {
            batches: left.shape[..split].iter().product(),
            m: left.shape[split..rank - 1].iter().product(),
            k: left.shape[rank - 1],
            left: left_matrix,
            right,
            im2col: None,
        }
    }

    /// A stack of matrices along one axis.
    pub(super) fn stack(&mut self, value: Value) -> Matrix {
        matrix(&self.operand(value, self.real(), false), 1, 1)
            .expect("an operand fits with no axis merged")
    }

    /// The value's own layout if a product can read it, and otherwise that of a copy.
    fn operand(&mut self, value: Value, format: DType, may_mix: bool) -> Layout {
        let layout = self.layout(value);
        let rows = layout.shape.len() - 2;
        if let Some(in_place) = matrix(&layout, rows, rows) {
            let Buffer { place, dtype, elements, .. } = self.plan.buffers[in_place.buffer];
            match place {
                _ if dtype == format => return layout,
                Place::Resident(_) if may_mix && rows == 0 && in_place.row_stride == 1 => {
                    return layout;
                }
                Place::Resident(index) if self.target.widens_residents => {
                    return Layout {
                        source: Source::Buffer(self.widened(index, elements)),
                        ..layout
                    };
                }
                // Weights are converted in the order in which they are stored.
                Place::Resident(_) if rows == 0 && in_place.row_stride == 1 => {
                    let stored = layout.transpose(&[1, 0]);
                    let copy = self.buffer(Place::Scratch, format, &stored.shape);
                    let store = Layout::dense(Source::Buffer(copy), &stored.shape);
                    self.push_map(Draft::copy(stored, DType::Float), copy, &store);
                    return store.transpose(&[1, 0]);
                }
                _ => {}
            }
        }
        let copy = self.copy_as(value, format);
        self.dense(copy, value)
    }
}

/// Reads the axes before `batch_end` as batches, and those from `row_start` to the last as rows.
fn matrix(layout: &Layout, batch_end: usize, row_start: usize) -> Option<Matrix> {
    let Source::Buffer(buffer) = layout.source else { return None };
    let last = layout.shape.len() - 1;
    let rows: usize = layout.shape[row_start..last].iter().product();
    let columns = layout.shape[last];
    let down = layout.stride_over(row_start..last)?;
    let across = layout.strides[last];
    // An axis of one element has no stride of its own, so it takes whichever suits.
    let (row_stride, column_stride) = if columns == 1 || across == 1 {
        Some((if rows == 1 { columns } else { down }, 1)).filter(|&(down, _)| down >= columns)?
    } else {
        ((rows == 1 || down == 1) && across >= rows).then_some((1, across))?
    };
    let shape = &layout.shape[..batch_end];
    let strides = &layout.strides[..batch_end];
    let batch = Access::new(shape, strides, layout.offset, batch_end);
    Some(Matrix { buffer, batch, row_stride, column_stride })
}
