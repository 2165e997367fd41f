//! The operations whose ids choose rows or matrices.

use overtake_array::ir::Combine;
use overtake_array::{DType, Value};

use super::{Contents, Lowering};
use crate::ndarray_engine::product::GatheredProduct;
use crate::ndarray_engine::step::Work;
use crate::ndarray_engine::view::{Blocks, View};

impl Lowering {
    pub(super) fn gather(&mut self, given: &[View], dtype: DType, shape: &[usize]) -> View {
        let [table, ids] = [0, 1].map(|nth| self.dense(&given[nth]));
        let rows = table.axes[0].length;
        let work = Work::Gather {
            table: table.buffer,
            rows,
            width: table.elements() / rows,
            ids: ids.buffer,
            count: ids.elements(),
        };
        let out = self.result(dtype, shape, given);
        self.emit(&out, work)
    }

    /// It works on the table itself if nothing reads that later, and it is scratch or the state that
    /// `value` replaces.
    pub(super) fn scatter(&mut self, value: Value, combine: Combine, given: &[View]) -> View {
        let table = &given[0];
        let [ids, rows] = [1, 2].map(|nth| self.dense(&given[nth]));
        let replaces = |state: Value| self.views[&state] == *table;
        let buffer = self.buffer(table);
        let is_spare = buffer.read_until == self.now
            && table.is_dense()
            && rows.buffer != table.buffer
            && (buffer.contents == Contents::Scratch
                || self.updates.iter().any(|u| u.value == value && replaces(u.state)));
        let out = if is_spare {
            table.clone()
        } else {
            let out = self.result(self.real, &table.shape(), given);
            self.emit(&out, Work::Copy(Blocks::of([&out, table])))
        };
        let table_rows = table.axes[0].length;
        let work = Work::Scatter {
            combine,
            table_rows,
            width: table.elements() / table_rows,
            ids: ids.buffer,
            count: ids.elements(),
            rows: rows.buffer,
        };
        self.emit(&out, work)
    }

    pub(super) fn gathered_product(&mut self, given: &[View], shape: &[usize]) -> View {
        let ids = self.dense(&given[2]);
        let rows = ids.elements();
        let matrices = given[1].axes[0].length;
        let groups = self.result(DType::Int, &[matrices + 1 + rows], &given[2..]);
        self.emit(&groups, Work::Group { ids: ids.buffer, count: rows, matrices });
        let is_in_rows = given[0].axes.last().is_some_and(|axis| axis.stride == 1);
        let left = if is_in_rows { given[0].clone() } else { self.dense(&given[0]) };
        let right = self.matrices(&given[1]);
        let out = self.result(self.real, shape, given);
        let product = GatheredProduct { left, right, groups: groups.buffer, rows };
        self.emit(&out, Work::GatheredProduct(product))
    }
}
