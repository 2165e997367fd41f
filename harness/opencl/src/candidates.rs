//! The few schedules that a run times at each point, the likeliest first.

use overtake_array::{HostMemory, Program};
use overtake_plan::RowWise;

use crate::generate::shapes;
use crate::launch_plan::{LaunchPlan, plan};
use overtake_device::{
    Facts, Fallback, Machine, Settings, gains_over_link, likely_chunks, usable_bytes,
};

/// Every group of a chain reads all the residents, so they must be few enough to stay in cache.
const CHAIN_RESIDENT_BYTES: u64 = 4 << 20;

/// With more rows, few groups fit a compute unit at once, and none hides another's waiting.
const MOST_CHAIN_ROWS: usize = 16;

/// Where one group's share of a stage is more than this, the whole device is likely to do better.
const CHAIN_OPERATIONS: u64 = 1 << 20;

/// Below this, copying may take less time than lending buffers to the device and back.
const SMALL_BYTES: u64 = 256 << 10;

/// What the choice of schedules rests on.
#[derive(Clone, Copy)]
pub struct Candidates<'a> {
    /// As the machine file has amended them.
    pub facts: &'a Facts,
    pub machine: &'a Machine,
    pub host_memory: HostMemory,
}

impl Candidates<'_> {
    /// A tuned schedule stands alone. Without a `burst` there is at least one.
    pub fn of(&self, program: &Program, burst: Option<usize>) -> Vec<Settings> {
        let tuned = self.machine.call(program, self.host_memory).filter(|_| burst.is_none());
        // A machine file has one word for both ways of working on the host's buffers.
        let tuned = tuned.map(|tuned| match self.can_reach_host() {
            true => Settings { in_place: false, over_link: tuned.in_place, ..tuned },
            false => tuned,
        });
        let finished = |all: Vec<Settings>| -> Vec<Settings> {
            let all =
                all.into_iter().map(|guess| self.with_tiles(program, Settings { burst, ..guess }));
            all.filter(|settings| LaunchPlan::admitted(program, self.facts, settings).is_ok())
                .collect()
        };
        let mut candidates = finished(Vec::from_iter(tuned));
        if candidates.is_empty() {
            candidates = finished(self.guesses(program, burst.is_some()));
        }
        if candidates.is_empty() && (burst.is_none() || program.updates().is_empty()) {
            // If this does not fit either, opening it says why.
            candidates
                .push(self.with_tiles(program, Settings { burst, ..self.streaming(program) }));
        }
        candidates
    }

    /// What to try, in turn, if none of [`Self::of`] runs.
    pub fn fallbacks(&self, program: &Program, burst: Option<usize>) -> Vec<Settings> {
        let mut all = self.transfers(program, burst.is_some());
        let streaming = self.streaming(program);
        let is_streaming = streaming != Settings::default();
        let likeliest = if is_streaming { streaming.clone() } else { all[0].clone() };
        // A run has tried these already, unless a tuned schedule stood in their place.
        let has_copied = all.contains(&Settings::default());
        if !self.machine.is_tuned() {
            all.clear();
        }
        all.extend((!has_copied).then(Settings::default));
        // A model may be admitted, and still find too little room beside the driver's own needs.
        all.extend(is_streaming.then_some(streaming));
        all.extend(
            Fallback::ALL.map(|level| Settings { fallback: Some(level), ..likeliest.clone() }),
        );
        all.into_iter().map(|settings| Settings { burst, ..settings }).collect()
    }

    /// A plain call, whose weights are streamed if it would not fit otherwise.
    fn streaming(&self, program: &Program) -> Settings {
        let memory = self.facts.memory_bytes;
        let room =
            if self.machine.memory_cap == Some(memory) { memory } else { usable_bytes(memory) };
        let plain = LaunchPlan::new(program, self.facts, &Settings::default());
        let is_large = plain.is_ok_and(|plain| plain.device_bytes() > room);
        Settings { stream_weights_in: is_large.then_some(room as usize), ..Settings::default() }
    }

    pub(crate) fn can_lend(&self) -> bool {
        self.facts.unified_memory && self.host_memory == HostMemory::Pinned
    }

    pub(crate) fn can_reach_host(&self) -> bool {
        self.facts.host_buffers && self.host_memory == HostMemory::Pinned
    }

    pub(crate) fn can_chain(&self, program: &Program) -> bool {
        self.facts.local_bytes > 0
            && !program.is_unfused()
            && program.cost().resident_bytes <= CHAIN_RESIDENT_BYTES
            && plan(program, self.facts).stages.len() > 1
    }

    /// As many as leave two groups or more for each compute unit.
    pub(crate) fn chain_rows(&self, batch: usize) -> usize {
        1 << (batch / (2 * self.facts.compute_units)).clamp(1, MOST_CHAIN_ROWS).ilog2()
    }

    /// With the machine file's tile for each product that has one.
    pub(crate) fn with_tiles(&self, program: &Program, mut settings: Settings) -> Settings {
        if settings.chain_rows.is_none() {
            let tuned = |shape| Some((shape, self.machine.tile(shape)?));
            settings.tiles.extend(shapes(&plan(program, self.facts)).filter_map(tuned));
        }
        settings
    }

    /// The ways to move a batch. There is at least one.
    fn transfers(&self, program: &Program, streamed: bool) -> Vec<Settings> {
        let cost = program.cost();
        let batch = RowWise::analyse(program).map(|rows| rows.batch());
        let moved = cost.fresh_bytes + cost.output_bytes;
        let mut transfers = vec![Settings::default()];
        if self.can_lend() {
            transfers.retain(|_| moved < SMALL_BYTES);
            transfers.insert(0, Settings { in_place: true, ..Settings::default() });
        } else if !self.facts.unified_memory && !streamed {
            let chunks = batch.and_then(|batch| likely_chunks(&cost, batch));
            transfers.splice(..0, chunks.map(|_| Settings { chunks, ..Settings::default() }));
        }
        transfers
    }

    fn guesses(&self, program: &Program, streamed: bool) -> Vec<Settings> {
        let cost = program.cost();
        let batch = RowWise::analyse(program).map(|rows| rows.batch());
        let transfers = self.transfers(program, streamed);
        let mut chains = vec![None];
        if let Some(batch) = batch.filter(|_| self.can_chain(program)) {
            let rows = self.chain_rows(batch);
            let stages = plan(program, self.facts).stages.len();
            let light =
                cost.operations / (batch.div_ceil(rows) * stages) as u64 <= CHAIN_OPERATIONS;
            chains.insert(usize::from(!light), Some(rows));
        }
        let each = |chain_rows| transfers.iter().map(move |t| Settings { chain_rows, ..t.clone() });
        let mut guesses: Vec<Settings> = chains.into_iter().flat_map(each).collect();
        if self.can_reach_host() && !streamed && gains_over_link(&cost) {
            let chain_rows = guesses[0].chain_rows;
            guesses.push(Settings { over_link: true, chain_rows, ..Settings::default() });
        }
        guesses
    }
}
