//! Finds the neighbouring stages that can run at once, and so in one launch. This is horizontal fusion.
//! It saves most where stages are small, as a narrow model's are, or many, as an optimiser's are.

use std::ops::Range;

use crate::{Head, Plan, Product, Stage, Term};

/// Runs of stages, none of which waits for another run. A run of several has one grid, and is
/// elementwise or made of like products, as a gate and what it opens are. Each cell needs only the same
/// cell of the stages before it. So an item can take a cell through them all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wave {
    pub runs: Vec<Range<usize>>,
}

/// A stage is compared with each one in its wave, so a wave must not grow without end.
const MOST_STAGES: usize = 96;

impl Wave {
    fn of(stage: usize) -> Self {
        Self { runs: Vec::from_iter(Some(stage..stage + 1)) }
    }

    pub fn stages(&self) -> Range<usize> {
        self.runs[0].start..self.runs[self.runs.len() - 1].end
    }

    /// Takes in the stage after its last, if that can be.
    fn admit(&mut self, stages: &[Stage], light_work: u64) -> bool {
        let Range { start, end } = self.stages();
        let all = &stages[start..=end];
        // A heavy stage has the device to itself, so that no other's registers cost it any speed.
        let is_worthwhile =
            all.iter().all(Stage::is_elementwise) || all.iter().all(|s| s.work() <= light_work);
        if !is_worthwhile || all.len() > MOST_STAGES {
            return false;
        }
        let next = &stages[end];
        let waits_for = |run: &Range<usize>| stages[run.clone()].iter().any(|s| conflicts(s, next));
        let Some(first) = self.runs.iter().position(waits_for) else {
            self.runs.push(end..end + 1);
            return true;
        };
        let run = self.runs[first].start..end + 1;
        let is_aligned = stages[run.start..end].iter().all(|earlier| is_aligned(earlier, next));
        if is_aligned {
            self.runs.splice(first.., [run]);
        }
        is_aligned
    }
}

/// Takes a plan with one buffer per value, where only real needs order the stages.
pub(crate) fn find(plan: &Plan, light_work: Option<u64>) -> Vec<Wave> {
    let mut waves: Vec<Wave> = Vec::new();
    for stage in 0..plan.stages.len() {
        let open = waves.last_mut().zip(light_work);
        if !open.is_some_and(|(wave, light_work)| wave.admit(&plan.stages, light_work)) {
            waves.push(Wave::of(stage));
        }
    }
    waves
}

/// Whether their order matters. Stages that only write one buffer write different parts of it.
fn conflicts(a: &Stage, b: &Stage) -> bool {
    a.reads().contains(&b.target)
        || b.reads().contains(&a.target)
        || a.target == b.target && (a.reads_target() || b.reads_target())
}

/// Whether they have one grid, and each touches of the other's target only what the same cell writes.
fn is_aligned(a: &Stage, b: &Stage) -> bool {
    let follows = |reader: &Stage, writer: &Stage| {
        reader.expr.steps.iter().all(|step| match step.term {
            Term::Load { buffer, access } if buffer == writer.target => {
                reader.expr.accesses[access] == writer.store
            }
            Term::Gather { buffer, .. } => buffer != writer.target,
            _ => true,
        })
    };
    (a.is_elementwise() && b.is_elementwise() || are_like_products(a, b))
        && (a.rows, a.columns) == (b.rows, b.columns)
        && (a.target != b.target || a.store == b.store)
        && follows(a, b)
        && follows(b, a)
}

/// Whether they multiply one left side by weights that lie alike.
fn are_like_products(a: &Stage, b: &Stage) -> bool {
    let (Some(Head::Product(p)), Some(Head::Product(q))) = (&a.head, &b.head) else { return false };
    let layout = |p: &Product| {
        (
            p.batches,
            p.k,
            p.left.buffer,
            [&p.left, &p.right].map(|side| (side.row_stride, side.column_stride)),
        )
    };
    let mut operands = [p, q].into_iter().flat_map(|p| [p.left.buffer, p.right.buffer]);
    layout(p) == layout(q) && operands.all(|operand| operand != a.target && operand != b.target)
}
