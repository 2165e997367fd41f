//! Scatters, and products whose rows choose their matrices.

use overtake_array::ir::Combine;
use overtake_array::{DType, Value};

use super::{Draft, Lowering};
use crate::layout::{Layout, Source};
use crate::{Access, BufferId, Expr, Grouped, Grouping, Head, Matrix, Product, Scatter, Stage};

impl Lowering<'_> {
    /// One stage writes the table, and the next the rows.
    pub(super) fn scatter(&mut self, [table, ids, rows]: [Value; 3], combine: Combine) -> Layout {
        let table_shape = &self.program.node(table).shape;
        let count = self.program.node(ids).elements();
        let width = table_shape[1..].iter().product();
        let body = self.scattered_rows(rows, self.program.node(ids).shape.len());
        let ids = self.listed(ids);
        let target = self.wide_scratch(DType::Float, table_shape);
        let layout = self.dense(target, table);
        self.map(table, target, &layout);
        self.plan.stages.push(Stage {
            rows: count,
            columns: width,
            head: Some(Head::Scatter(Scatter { combine, ids, table_rows: table_shape[0], body })),
            expr: Expr::identity(DType::Float),
            target,
            store: Access::grid(&[(table_shape[0], width)], 1),
            computes: Vec::new(),
        });
        layout
    }

    /// A grid whose rows are the axes before `split`. They are stored first if their cells are not evenly
    /// spaced.
    fn scattered_rows(&mut self, rows: Value, split: usize) -> Expr {
        let rank = self.program.node(rows).shape.len();
        let draft = Draft::of(self, rows);
        if draft.layouts().all(|layout| layout.stride_over(split..rank).is_some()) {
            return draft.finish(split);
        }
        let copy = self.copy_to_scratch(rows);
        Draft::copy(self.dense(copy, rows), DType::Float).finish(split)
    }

    /// A buffer that holds these ids densely from its start.
    fn listed(&mut self, ids: Value) -> BufferId {
        let layout = self.layout(ids);
        let is_dense = layout.offset == 0 && layout.access(layout.shape.len()).is_dense(1);
        match layout.source {
            Source::Buffer(buffer) if is_dense && self.plan.buffers[buffer].dtype == DType::Int => {
                buffer
            }
            _ => self.copy_to_scratch(ids),
        }
    }

    pub(super) fn grouped(&mut self, left: Value, right: Value, ids: Value) -> Grouped {
        let &[matrices, k, _] = &self.program.node(right).shape[..] else {
            unreachable!("the builder allows only a stack of matrices")
        };
        let m = self.program.node(ids).elements();
        let groups = match self.groupings.get(&(ids, matrices)) {
            Some(&groups) => groups,
            None => {
                let grouping = Grouping { ids: self.listed(ids), count: m, matrices };
                self.stored(Head::Grouping(grouping), DType::Int, 1, matrices + 1 + m)
            }
        };
        self.groupings.insert((ids, matrices), groups);

        let layout = self.layout(left);
        let last = layout.shape.len() - 1;
        let (buffer, layout) = match layout.source {
            Source::Buffer(buffer)
                if layout.strides[last] == 1 && self.plan.buffers[buffer].dtype == self.real() =>
            {
                (buffer, layout)
            }
            _ => {
                let copy = self.copy_to_scratch(left);
                (copy, self.dense(copy, left))
            }
        };
        let left = Matrix { buffer, batch: layout.access(last), row_stride: k, column_stride: 1 };
        let right = self.stack(right);
        Grouped { product: Product { batches: matrices, m, k, left, right, im2col: None }, groups }
    }
}
