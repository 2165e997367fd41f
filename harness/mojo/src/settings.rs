//! The engine's choices, their form in a [`Schedule`], and the few that a run times.

use overtake_array::{HostMemory, Program, Schedule};
use overtake_device::{gains_over_link, likely_chunks};
use overtake_plan::RowWise;

use crate::Api;

const GRAPH: &str = "graph";
const TILE: &str = "tile";
const COPIES_INPUTS: &str = "copies_inputs";

/// Beyond this, the copy engine's delay is a small part of a transfer.
const SHORT_BYTES: u64 = 1 << 20;

/// With none of them made, a call copies the batch whole, and launches each stage in turn.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// Whether the call's commands are recorded once, and launched as one graph.
    pub graph: bool,
    /// The pieces of a batch. In a graph, their uploads, kernels and readbacks overlap.
    pub chunks: Option<usize>,
    /// Kernels read and write the pinned buffers themselves.
    pub over_link: bool,
    /// With `over_link`: a kernel first copies each input to the device, for stages that read it often.
    pub copies_inputs: bool,
    pub burst: Option<usize>,
    /// The tile of every product that can take it, in place of the likeliest.
    pub tile: Option<usize>,
}

impl Settings {
    /// The likeliest first. There is at least one, unless the program cannot stream.
    pub(crate) fn candidates(
        program: &Program,
        api: Api,
        host_memory: HostMemory,
        burst: Option<usize>,
    ) -> Vec<Self> {
        let plain = Self { burst, ..Self::default() };
        let graph = Self { graph: true, ..plain.clone() };
        if burst.is_some() && !program.updates().is_empty() {
            return Vec::new();
        } else if api == Api::Cpu {
            return vec![plain];
        }
        let cost = program.cost();
        let batch = RowWise::analyse(program).filter(|_| burst.is_none()).map(|rows| rows.batch());
        let chunks = batch.and_then(|batch| likely_chunks(&cost, batch));
        let mut all = Vec::from_iter(chunks.map(|_| Self { chunks, ..graph.clone() }));
        all.extend([graph.clone(), plain]);
        // Only CUDA gives pinned memory one address on both sides.
        let can_reach_host = api == Api::Cuda && host_memory == HostMemory::Pinned;
        if can_reach_host && burst.is_none() {
            let over_link = Self { over_link: true, ..graph };
            let is_short = cost.fresh_bytes + cost.output_bytes <= SHORT_BYTES;
            all.extend(is_short.then(|| Self { copies_inputs: true, ..over_link.clone() }));
            all.extend(gains_over_link(&cost).then_some(over_link));
        }
        all
    }

    pub fn schedule(&self) -> Schedule {
        let named = [
            (GRAPH, self.graph.then_some(1)),
            (Schedule::CHUNKS, self.chunks),
            (Schedule::OVER_LINK, self.over_link.then_some(1)),
            (COPIES_INPUTS, self.copies_inputs.then_some(1)),
            (TILE, self.tile),
        ];
        let made = named.into_iter().filter_map(|(name, n)| Some((name.to_owned(), n? as u64)));
        let mut schedule = Schedule::default();
        schedule.settings = made.collect();
        schedule.burst = self.burst;
        schedule
    }

    /// What runs, for a table.
    pub(crate) fn words(&self) -> String {
        let form = if self.graph { "one graph" } else { "separate launches" };
        match self.chunks {
            _ if self.copies_inputs => format!("{form}, copying by kernels"),
            _ if self.over_link => format!("{form}, on host memory"),
            Some(chunks) => format!("{form}, {chunks} chunks"),
            None => form.to_owned(),
        }
    }
}

impl From<&Schedule> for Settings {
    fn from(schedule: &Schedule) -> Self {
        let number = |name| schedule.settings.get(name).map(|&n| n as usize);
        Self {
            graph: number(GRAPH).is_some(),
            chunks: number(Schedule::CHUNKS).filter(|&chunks| chunks > 1),
            over_link: number(Schedule::OVER_LINK).is_some(),
            copies_inputs: number(COPIES_INPUTS).is_some(),
            burst: schedule.burst,
            tile: number(TILE),
        }
    }
}
