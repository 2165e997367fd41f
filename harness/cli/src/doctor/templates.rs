//! A few small calls that, between them, use every kernel template that a device's runs would.

use std::collections::BTreeSet;

use overtake_array::{Formatted, Point, Precision, Schedule, Workload};
use overtake_measure::sweep::Sweep;
use overtake_opencl::{Candidates, LaunchPlan};

/// Beyond these, the reference would take seconds over a call.
const MOST_OPERATIONS: u64 = 3_000_000_000;
const MOST_BYTES: u64 = 64 << 20;

/// The workload that is also tried in the other precisions.
const PRODUCT: &str = "matmul";

pub struct Case {
    /// Its place in [`workloads`].
    pub workload: usize,
    pub point: Point,
    pub schedule: Schedule,
    /// Those that it uses and no earlier case does. A precision other than f32 counts as one.
    pub templates: BTreeSet<String>,
}

pub fn workloads() -> Vec<Box<dyn Workload>> {
    let mut all = overtake_workloads::all();
    for precision in [Precision::F16, Precision::F64] {
        let product = overtake_workloads::all().into_iter().find(|w| w.about().name == PRODUCT);
        all.extend(product.map(|inner| Box::new(Formatted::new(inner, precision)) as _));
    }
    all
}

/// Those with the fewest kernels come first, so that a failure points at its template.
pub fn cases(workloads: &[Box<dyn Workload>], candidates: Candidates<'_>) -> Vec<Case> {
    let mut ranked = Vec::new();
    for (index, workload) in workloads.iter().enumerate() {
        let about = workload.about();
        let usual = Sweep::new(&about, &Default::default()).map(|sweep| sweep.points());
        for point in about.awkward.iter().chain(usual.iter().flatten()) {
            let Ok(program) = workload.program(point) else { continue };
            let cost = program.cost();
            if cost.operations > MOST_OPERATIONS
                || cost.resident_bytes + cost.fresh_bytes > MOST_BYTES
            {
                continue;
            }
            let precision = Some(program.precision()).filter(|&used| used != Precision::F32);
            for settings in candidates.of(&program, None) {
                let Ok(plan) = LaunchPlan::new(&program, candidates.facts, &settings) else {
                    continue;
                };
                let templates = plan.kernels.iter().map(|kernel| kernel.template().to_owned());
                let case = Case {
                    workload: index,
                    point: point.clone(),
                    schedule: settings.schedule(),
                    templates: templates.chain(precision.map(|used| used.to_string())).collect(),
                };
                // The smallest calls would leave most of a template's code idle.
                let is_trivial = cost.operations < 100_000;
                ranked.push((
                    (precision.is_some(), plan.kernels.len(), is_trivial, cost.operations),
                    case,
                ));
            }
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut covered = BTreeSet::new();
    let news = ranked.into_iter().filter_map(|(_, mut case)| {
        case.templates.retain(|template| covered.insert(template.clone()));
        (!case.templates.is_empty()).then_some(case)
    });
    news.collect()
}

#[cfg(test)]
mod tests {
    use overtake_array::HostMemory;
    use overtake_device::{Facts, Machine};

    use super::*;

    #[test]
    fn every_template_has_a_case_on_a_large_card() {
        let mut facts = Facts::generic();
        facts.compute_units = 132;
        facts.matrix_instruction = true;
        facts.f64 = true;
        let machine = Machine::default();
        let candidates =
            Candidates { facts: &facts, machine: &machine, host_memory: HostMemory::Pinned };
        let covered: BTreeSet<String> =
            cases(&workloads(), candidates).into_iter().flat_map(|case| case.templates).collect();
        assert_eq!(
            Vec::from_iter(covered).join(", "),
            "attention, chain, direct product, elementwise, f16, f64, inner products, long products, \
             matrix instruction, ranking, reduction, row-wise, scatter, tiled attention, \
             tiled product, wave"
        );
    }
}
