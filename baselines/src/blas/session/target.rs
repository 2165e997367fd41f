//! What this engine asks of the planner.

use overtake_array::Program;
use overtake_plan::{Plan, Target, TopK};

use crate::narrow_weights::stay_packed;

/// The plan for `threads` that share each stage. BLAS has no halves.
pub(crate) fn plan(program: &Program, threads: usize) -> Plan {
    let target = Target {
        top_k: TopK::Heaps { threads },
        multiplies_halves: false,
        widens_residents: true,
        mixed_rows: if stay_packed(program) { usize::MAX } else { 0 },
        implicit_im2col: true,
        keeps_halos: true,
        long_attention_depth: usize::MAX,
        pools_narrow_residents: true,
        finishes_grouped_products: false,
        light_work: None,
    };
    Plan::new(program, target)
}
