//! What every template needs to know of a product.

use overtake_plan::{Head, Pooled, Product, Stage};

use overtake_device::Shape;

/// A stage's product. It has `n` columns, and the stage one for each `pool` of them.
#[derive(Clone, Copy)]
pub(super) struct Multiplication<'a> {
    pub product: &'a Product,
    pub n: usize,
    pub pool: usize,
}

impl<'a> Multiplication<'a> {
    pub fn of(stage: &'a Stage) -> Option<Self> {
        match &stage.head {
            Some(Head::Product(product)) => Some(Self { product, n: stage.columns, pool: 1 }),
            Some(Head::Pooled(Pooled { product, length, pool })) => {
                Some(Self { product, n: *length, pool: *pool })
            }
            _ => None,
        }
    }

    pub fn shape(&self) -> Shape {
        let Product { batches, m, k, .. } = *self.product;
        Shape { batches, m, k, n: self.n }
    }
}
