//! What every template needs to know of a product.

use overtake_plan::{BufferId, Grouped, Head, Pooled, Product, Stage};

use overtake_device::Shape;

/// A stage's product. It has `n` columns, and the stage one for each `pool` of them.
#[derive(Clone, Copy)]
pub(super) struct Multiplication<'a> {
    pub product: &'a Product,
    pub n: usize,
    pub pool: usize,
    /// Where its rows choose their batch.
    pub groups: Option<BufferId>,
}

impl<'a> Multiplication<'a> {
    pub fn of(stage: &'a Stage) -> Option<Self> {
        let plain = |product| Self { product, n: stage.columns, pool: 1, groups: None };
        match &stage.head {
            Some(Head::Product(product)) => Some(plain(product)),
            Some(Head::Pooled(Pooled { product, length, pool })) => {
                Some(Self { n: *length, pool: *pool, ..plain(product) })
            }
            Some(Head::Grouped(Grouped { product, groups })) => {
                Some(Self { groups: Some(*groups), ..plain(product) })
            }
            _ => None,
        }
    }

    /// Rows that choose their batch are taken to spread evenly.
    pub fn shape(&self) -> Shape {
        let Product { batches, m, k, .. } = *self.product;
        match self.groups {
            Some(_) => Shape { batches: batches.min(m), m: m.div_ceil(batches), k, n: self.n },
            None => Shape { batches, m, k, n: self.n },
        }
    }

    /// The work-groups that cover it, however its rows choose, if each takes a block of this size.
    pub fn work_groups(&self, height: usize, breadth: usize) -> usize {
        let Product { batches, m, .. } = *self.product;
        let bands = match self.groups {
            Some(_) => m / height + batches,
            None => batches * m.div_ceil(height),
        };
        bands * self.n.div_ceil(breadth)
    }
}
