//! One thread's room for the values that a stage does not store.

use overtake_array::{Array, DType};
use overtake_plan::{Grouped, Head, Plan, Pooled, Stage};

use super::{Prepared, attention, blocks, product, rank};
use crate::blas::elementwise::registers::Registers;
use crate::blas::gemm::mixed;
use crate::blas::grid::strip::STRIP;

/// Room for the largest stages of some plans.
pub(crate) struct Workspace {
    pub expr: Registers,
    pub body: Registers,
    /// A reduction's results for one strip, or a block of a product's.
    pub block: Array,
    /// The left side of a product that gathers windows, or whose right side has a format of its own.
    pub rows: Array,
    /// Where each row of a block starts.
    pub starts: Vec<usize>,
}

impl Workspace {
    /// `prepared` is by plan and by stage.
    pub(in crate::blas) fn new(plans: &[Plan], prepared: &[Vec<Prepared>]) -> Self {
        let mut block = STRIP;
        let mut rows = 0;
        let mut starts = 0;
        for (plan, prepared) in plans.iter().zip(prepared) {
            for (stage, Prepared { packed, .. }) in plan.stages.iter().zip(prepared) {
                rows = rows.max(left_side(plan, stage));
                block = block.max(match &stage.head {
                    Some(Head::Attention(head)) => attention::block_cells(head),
                    Some(Head::Pooled(head)) => rank::block_cells(head),
                    Some(Head::Product(p)) if packed.is_some() || !product::is_plain(p, stage) => {
                        let room = blocks::room(p, stage.columns, packed.is_some());
                        rows = rows.max(room.windows);
                        starts = starts.max(room.rows);
                        room.results
                    }
                    _ => 0,
                });
            }
        }
        let stages = || plans.iter().flat_map(|plan| &plan.stages);
        Self {
            expr: Registers::new(stages().map(|stage| (&stage.expr, stage.columns))),
            body: Registers::new(stages().filter_map(Stage::body)),
            block: Array::zeros(DType::Int, &[block]),
            rows: Array::zeros(DType::Int, &[rows]),
            starts: vec![0; starts],
        }
    }
}

fn left_side(plan: &Plan, stage: &Stage) -> usize {
    match &stage.head {
        Some(Head::Product(product) | Head::Pooled(Pooled { product, .. }))
            if plan.is_mixed(product) =>
        {
            mixed::room(product)
        }
        Some(Head::Grouped(Grouped { product, .. })) => {
            crate::indexed::room(product.m, product.k, stage.columns)
        }
        _ => 0,
    }
}
