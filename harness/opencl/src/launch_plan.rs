//! What a call does under some settings: how its batch is cut, and which kernels each piece runs.

use std::ops::Range;

use overtake_array::{EngineError, Program, text};
use overtake_plan::{Place, Plan, RowWise, Stage, Target, TopK};

use crate::generate::{Chain, Fitting, Kernel, Kernels, longest_depth};
use crate::weight_stream::WeightStream;
use overtake_device::{Facts, Fallback, MOST_QUEUES, Settings};

/// For each compute unit, the steps of a stage that takes about as long as ten launches.
const LIGHT_WORK: u64 = 1 << 24;

/// Up to this many rows, unpacking weights again for every few rows is faster than converting them.
const MIXED_ROWS: usize = 16;

pub struct LaunchPlan {
    /// For one chunk, or for one tile of a chain.
    pub plan: Plan,
    /// Each runs a stage, some stages of a wave, or a whole chain.
    pub kernels: Vec<Kernel>,
    /// The words for each stage's template.
    pub templates: Vec<String>,
    pub chain_rows: Option<usize>,
    /// 1 where the rows mix.
    pub batch: usize,
    /// The last chunk may hold fewer. Its kernels then also run on the rows left by an earlier one.
    pub chunk_rows: usize,
    pub in_place: bool,
    /// Whether it works in place on a discrete card, whose kernels then reach host memory over the link.
    pub over_link: bool,
    pub burst: usize,
    /// Empty unless some residents stay on the host.
    pub weight_stream: WeightStream,
    /// By buffer: the device memory that it takes for one chunk.
    pub(crate) bytes: Vec<usize>,
}

/// The plan that a device runs for a program, uncut.
pub fn plan(program: &Program, facts: &Facts) -> Plan {
    Plan::new(program, target(&facts.counted_in(program.precision()), &Settings::default()))
}

fn target(facts: &Facts, settings: &Settings) -> Target {
    // Two pieces of a streamed index must fit beside the scratch.
    let piece = settings.stream_weights_in.map_or(usize::MAX, |room| room / 4);
    // A launch of many stages would need all their weights at once, and a CPU's launches are cheap.
    let has_waves = facts.local_bytes > 0
        && settings.stream_weights_in.is_none()
        && settings.fallback.is_none();
    // A chain's scratch lies in local memory, and its groups take whole rows.
    let is_chained = settings.chain_rows.is_some();
    Target {
        top_k: TopK::TwoPass { allocation_limit: piece.min(facts.allocation_limit as usize) },
        multiplies_halves: true,
        mixed_rows: MIXED_ROWS,
        finishes_grouped_products: true,
        implicit_im2col: true,
        keeps_halos: !is_chained,
        long_attention_depth: if is_chained { 0 } else { longest_depth(facts) },
        light_work: (has_waves && !is_chained).then_some(LIGHT_WORK * facts.compute_units as u64),
        ..Target::default()
    }
}

impl LaunchPlan {
    pub fn new(program: &Program, facts: &Facts, settings: &Settings) -> Result<Self, EngineError> {
        let impossible = |why: &str| EngineError::Failed(format!("the schedule cannot run: {why}"));
        facts.lack(program.precision()).map_or(Ok(()), |lack| Err(EngineError::Failed(lack)))?;
        let facts = &settings.fallback.map_or_else(|| facts.clone(), |level| level.lowered(facts));
        let unfused =
            (settings.fallback == Some(Fallback::Unfused)).then(|| program.clone().unfused());
        let program = unfused.as_ref().unwrap_or(program);
        let fitting = Fitting { facts: &facts.counted_in(program.precision()), settings };
        let row_wise = RowWise::analyse(program);
        let in_place = settings.in_place || settings.over_link;
        let chunks = if in_place { 1 } else { settings.chunks.unwrap_or(1) };
        let burst = settings.burst.unwrap_or(1);
        if row_wise.is_none() && (chunks > 1 || settings.chain_rows.is_some()) {
            return Err(impossible("the program's rows mix, so its batch cannot be cut"));
        } else if burst > 1 && !program.updates().is_empty() {
            return Err(impossible(
                "each call needs the last one's state, so calls cannot overlap",
            ));
        }
        if settings.over_link && (burst > 1 || !facts.host_buffers) {
            return Err(impossible(
                "kernels work over the link on single batches, where the driver can",
            ));
        }
        let is_plain = chunks == 1 && !in_place && settings.chain_rows.is_none();
        if settings.stream_weights_in.is_some() && !is_plain {
            return Err(impossible("streamed weights need a whole batch, copied, and no chain"));
        }
        let batch = row_wise.as_ref().map_or(1, RowWise::batch);
        let target = target(fitting.facts, settings);
        let plan_for = |rows: usize| match &row_wise {
            Some(row_wise) if rows < batch => Plan::new(&row_wise.with_rows(rows), target),
            _ => Plan::new(program, target),
        };
        let chain_rows = settings.chain_rows.map(|rows| rows.min(batch));
        let tile = chain_rows.unwrap_or(1);
        let chunk_rows = batch.div_ceil(chunks).next_multiple_of(tile);
        let plan = plan_for(chain_rows.unwrap_or(chunk_rows));
        let (kernels, templates, bytes) = if chain_rows.is_some() {
            let chain = Chain::write(&plan, chunk_rows / tile, fitting)
                .ok_or_else(|| impossible("the program's stages cannot share one kernel here"))?;
            (vec![chain.kernel], chain.stages, chain.bytes)
        } else {
            let whole = plan_for(batch);
            let kernels = Kernels::write(&plan, counterparts(&plan, &whole), fitting);
            (
                kernels.all,
                kernels.templates,
                plan.buffers.iter().map(|buffer| buffer.bytes()).collect(),
            )
        };
        let weight_stream = WeightStream::default();
        let resident = Self {
            plan,
            kernels,
            templates,
            chain_rows,
            batch,
            chunk_rows,
            in_place,
            over_link: settings.over_link,
            burst,
            weight_stream,
            bytes,
        };
        Ok(match settings.stream_weights_in {
            Some(room) if resident.device_bytes() > room as u64 => resident.streamed_within(room),
            _ => resident,
        })
    }

    /// The same, with as many residents on the host as it takes to fit `room` bytes.
    fn streamed_within(mut self, room: usize) -> Self {
        let is_weight = |place| matches!(place, Place::Resident(_) | Place::State(_));
        let others = self.plan.buffers.iter().filter(|buffer| !is_weight(buffer.place));
        let room = room.saturating_sub(others.map(|buffer| buffer.bytes()).sum());
        self.weight_stream = WeightStream::within(&self.plan, &self.kernels, room);
        self.weight_stream.buffers().into_iter().for_each(|buffer| self.bytes[buffer] = 0);
        self
    }

    /// Those of the residents that stay on the host.
    pub fn host_weight_bytes(&self) -> u64 {
        self.weight_stream
            .buffers()
            .into_iter()
            .map(|id| self.plan.buffers[id].bytes() as u64)
            .sum()
    }

    pub fn streams_weights(&self) -> bool {
        !self.weight_stream.visits.is_empty()
    }

    /// The launch plan, if the device can also run it.
    pub(crate) fn admitted(
        program: &Program,
        facts: &Facts,
        settings: &Settings,
    ) -> Result<Self, EngineError> {
        let launch_plan = Self::new(program, facts, settings)?;
        launch_plan.admit(facts).map(|_| launch_plan)
    }

    pub fn chunks(&self) -> usize {
        self.batch.div_ceil(self.chunk_rows)
    }

    pub(crate) fn rows(&self, chunk: usize) -> Range<usize> {
        chunk * self.chunk_rows..self.batch.min((chunk + 1) * self.chunk_rows)
    }

    /// Each has device buffers of its own, so that nothing orders one queue's work after another's.
    pub fn queues(&self) -> usize {
        if self.in_place || self.streams_weights() {
            1
        } else {
            MOST_QUEUES.min(self.burst * self.chunks())
        }
    }

    /// The device memory that holds what lies between stages.
    pub fn scratch_bytes(&self) -> u64 {
        let each = self.plan.buffers.iter().zip(&self.bytes);
        let scratch = each.filter(|(buffer, _)| buffer.place == Place::Scratch);
        scratch.map(|(_, bytes)| (self.queues() * bytes) as u64).sum()
    }

    /// The device memory that a session takes.
    pub fn device_bytes(&self) -> u64 {
        let copies = |place| match place {
            Place::Resident(_) | Place::State(_) => 1,
            Place::Fresh(_) | Place::Output(_) if self.in_place => self.burst,
            _ => self.queues(),
        };
        let each = self.plan.buffers.iter().zip(&self.bytes);
        let buffers = each.map(|(buffer, &bytes)| copies(buffer.place) * bytes);
        buffers.chain(self.weight_stream.slots.iter().copied()).map(|bytes| bytes as u64).sum()
    }

    /// [`Self::device_bytes`], if the device can run it.
    pub fn admit(&self, facts: &Facts) -> Result<u64, EngineError> {
        let Facts { memory_bytes, allocation_limit, .. } = *facts;
        let total = self.device_bytes();
        let largest = self
            .bytes
            .iter()
            .chain(&self.weight_stream.slots)
            .max()
            .map_or(0, |&bytes| bytes as u64);
        let reason = if total > memory_bytes {
            let needs = text::bytes(total);
            let has = text::bytes(memory_bytes);
            let even = if self.streams_weights() {
                " even with one layer's weights there at a time"
            } else {
                ""
            };
            format!("it needs {needs} of device memory{even}, and the device has {has}")
        } else if largest > allocation_limit {
            let needs = text::bytes(largest);
            let has = text::bytes(allocation_limit);
            format!("it needs {needs} of device memory in one piece, and the device allows {has}")
        } else if self.kernels.iter().any(|kernel| kernel.groups_per_launch == 0) {
            "a single work-group would run long enough to trip a display watchdog".to_owned()
        } else {
            return Ok(total);
        };
        Err(EngineError::TooLarge(reason))
    }
}

/// The uncut plan's stage for each of a chunk's. A chunk of one row may be planned quite otherwise,
/// and then stands for itself.
fn counterparts<'a>(chunk: &'a Plan, whole: &'a Plan) -> &'a [Stage] {
    let kinds =
        |plan: &'a Plan| plan.stages.iter().map(|s| s.head.as_ref().map(std::mem::discriminant));
    if kinds(chunk).eq(kinds(whole)) { &whole.stages } else { &chunk.stages }
}
