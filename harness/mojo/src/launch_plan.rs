//! What a call does under some settings: how its batch is cut, and which kernels each piece runs.

use std::ops::Range;

use overtake_array::{EngineError, HostMemory, Program};
use overtake_device::MOST_QUEUES;
use overtake_plan::{Place, Plan, RowWise, Target, TopK};

use crate::{Accelerator, Kernel, Launch, Settings, failed, generate, utilities};

/// A larger index is searched in pieces. Every card that Mojo supports can allocate as much.
const PIECE_BYTES: usize = 1 << 31;

pub struct LaunchPlan {
    /// For one chunk.
    pub plan: Plan,
    /// One for each stage, or several for a long one.
    pub launches: Vec<Launch>,
    /// 1 where the rows mix.
    pub(crate) batch: usize,
    /// The last chunk may hold fewer. Its kernels then also run on the rows left by an earlier one.
    chunk_rows: usize,
    pub(crate) burst: usize,
}

fn target() -> Target {
    Target {
        top_k: TopK::TwoPass { allocation_limit: PIECE_BYTES },
        multiplies_halves: true,
        // A tile unpacks its weights as it fetches them.
        mixed_rows: usize::MAX,
        pools_narrow_residents: true,
        finishes_grouped_products: true,
        implicit_im2col: true,
        keeps_halos: true,
        ..Target::default()
    }
}

impl LaunchPlan {
    pub fn new(
        program: &Program,
        accelerator: &Accelerator,
        settings: &Settings,
    ) -> Result<Self, EngineError> {
        accelerator.lack(program.precision()).map_or(Ok(()), |lack| Err(failed(lack)))?;
        let burst = settings.burst.unwrap_or(1);
        let row_wise = settings.chunks.map(|_| RowWise::analyse(program));
        let impossible = |why| failed(format!("the schedule cannot run: {why}"));
        if burst > 1 && !program.updates().is_empty() {
            return Err(impossible(
                "each call needs the last one's state, so calls cannot overlap",
            ));
        } else if settings.over_link && (burst > 1 || row_wise.is_some()) {
            return Err(impossible("kernels work over the link on whole, single batches"));
        }
        let row_wise =
            row_wise.map(|found| found.ok_or_else(|| impossible("the program's rows mix")));
        let row_wise = row_wise.transpose()?;
        let batch = row_wise.as_ref().map_or(1, RowWise::batch);
        let chunk_rows = batch.div_ceil(settings.chunks.unwrap_or(1));
        let chunk = row_wise.map(|row_wise| row_wise.with_rows(chunk_rows));
        let plan = Plan::new(chunk.as_ref().unwrap_or(program), target());
        let launches = generate::launches(&plan, accelerator, settings.tile)?;
        Ok(Self { plan, launches, batch, chunk_rows, burst })
    }

    pub fn kernels(&self) -> Vec<Kernel> {
        self.launches.iter().map(|launch| launch.kernel.clone()).collect()
    }

    pub(crate) fn chunks(&self) -> usize {
        self.batch.div_ceil(self.chunk_rows)
    }

    pub(crate) fn rows(&self, chunk: usize) -> Range<usize> {
        chunk * self.chunk_rows..self.batch.min((chunk + 1) * self.chunk_rows)
    }

    /// Each has device buffers of its own, so that nothing orders one branch's work after another's.
    pub(crate) fn branches(&self) -> usize {
        MOST_QUEUES.min(self.burst * self.chunks())
    }

    /// The device memory that a session takes.
    pub(crate) fn device_bytes(&self) -> u64 {
        let each = self.plan.buffers.iter().map(|buffer| match buffer.place {
            Place::Resident(_) | Place::State(_) => buffer.bytes(),
            _ => self.branches() * buffer.bytes(),
        });
        each.map(|bytes| bytes as u64).sum()
    }
}

/// Every kernel that a run of the program may need on these accelerators, with repeats. A schedule that
/// cannot run has none.
pub fn kernels_for(
    program: &Program,
    burst: Option<usize>,
    accelerators: &[Accelerator],
) -> Vec<Kernel> {
    let mut kernels = utilities::kernels();
    let Some(first) = accelerators.first() else { return kernels };
    let mut candidates = Settings::candidates(program, first.api, HostMemory::Pinned, burst);
    // Only the cut changes a kernel.
    candidates.dedup_by_key(|settings| settings.chunks);
    for planned in candidates.iter().flat_map(|settings| LaunchPlan::new(program, first, settings))
    {
        let others =
            accelerators[1..].iter().flat_map(|on| generate::launches(&planned.plan, on, None));
        kernels.extend(others.flatten().map(|launch| launch.kernel));
        kernels.extend(planned.kernels());
    }
    kernels
}
