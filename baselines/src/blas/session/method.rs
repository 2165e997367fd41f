//! What a session really runs, in words for a table: whose kernels multiply, and on whose threads.

use std::collections::BTreeSet;

use overtake_plan::{Grouped, Head, Plan, Product, Stage};

use crate::blas::gemm::{direct, mixed};
use crate::blas::grid::part::Part;
use crate::library;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kernels {
    Library,
    /// By weights that were packed when the session opened.
    Packed,
    /// For tiny products, a few rows, or weights in a narrow format.
    Own,
}

/// Whose kernels multiply in this part of a stage, if anything does.
pub(super) fn kernels(plan: &Plan, stage: &Stage, part: &Part, is_packed: bool) -> Vec<Kernels> {
    let of = |product: &Product, rows: usize, columns: usize| {
        let sizes = [rows.min(product.m), product.k, columns];
        let is_contiguous = (product.left.column_stride, product.right.row_stride) == (1, 1);
        let is_own = plan.is_mixed(product) && sizes[0] <= mixed::MOST_ROWS
            || direct::is_small(sizes)
            || direct::has_few_rows(sizes, is_contiguous);
        if is_own { Kernels::Own } else { Kernels::Library }
    };
    match &stage.head {
        Some(Head::Product(_)) if is_packed => vec![Kernels::Packed],
        Some(Head::Product(product)) => vec![of(product, part.rows.len(), part.columns.len())],
        Some(Head::Pooled(pooled)) => vec![of(&pooled.product, pooled.product.m, pooled.pool)],
        Some(Head::Grouped(Grouped { product, .. })) => {
            vec![of(product, product.m.div_ceil(product.batches), stage.columns)]
        }
        Some(Head::Attention(attention)) => {
            let scores = &attention.scores;
            let is_small = direct::is_small([scores.m, attention.keys, stage.columns]);
            let mixing = if is_small { Kernels::Own } else { Kernels::Library };
            vec![of(scores, scores.m, attention.keys), mixing]
        }
        _ => Vec::new(),
    }
}

/// As in `own packed kernels and OpenBLAS, own threads`.
pub(super) fn describe(kernels: &BTreeSet<Kernels>, has_own_threads: bool) -> String {
    let names = kernels.iter().map(|kernels| match kernels {
        Kernels::Library => library::NAME,
        Kernels::Packed => "own packed kernels",
        Kernels::Own => "own kernels",
    });
    let names: Vec<&str> = names.collect();
    let products = if names.is_empty() { "own loops".to_owned() } else { names.join(" and ") };
    if has_own_threads { format!("{products}, own threads") } else { products }
}
