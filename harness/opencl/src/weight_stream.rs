//! Which residents stay on the host when a model is larger than the device, and when each crosses the link.
//!
//! A streamed resident visits a slot on the device for the kernels that use it. Its upload overlaps the
//! kernels of the visit before. State that a visit writes goes back to the host after it.

use std::ops::RangeInclusive;

use overtake_plan::{BufferId, Place, Plan};

use crate::generate::Kernel;

/// Uses that are this many kernels apart, or fewer, are one visit: an optimiser's three, or the two
/// passes of a search.
const LONGEST_GAP: usize = 2;

/// A resident that is at most the largest over this stays, as a bias does. Its command would cost more
/// than its room.
const SMALL_PART: usize = 256;

/// The room for weights that stay is found to within the largest over this.
const SEARCH_PART: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct WeightStream {
    /// In order of their first kernels.
    pub visits: Vec<Visit>,
    /// The bytes of each slot.
    pub slots: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Visit {
    pub buffer: BufferId,
    pub bytes: usize,
    pub kernels: RangeInclusive<usize>,
    pub writes: bool,
    pub slot: usize,
    /// The kernel that its upload waits for: the last that used its slot, or changed its resident.
    pub after: Option<usize>,
}

impl WeightStream {
    /// The one that moves least within `room` bytes for residents and slots. If none fits, the smallest.
    pub(crate) fn within(plan: &Plan, kernels: &[Kernel], room: usize) -> Self {
        let all = visits(plan, kernels);
        let largest = all.iter().map(|visit| visit.bytes).max().unwrap_or(0);
        let is_weight = |place| matches!(place, Place::Resident(_) | Place::State(_));
        let weights: usize =
            plan.buffers.iter().filter(|b| is_weight(b.place)).map(|b| b.bytes()).sum();
        let taken = |stream: &Self| {
            let streamed: usize = stream.buffers().iter().map(|&id| plan.buffers[id].bytes()).sum();
            weights - streamed + stream.slots.iter().sum::<usize>()
        };
        let large: Vec<Visit> =
            all.iter().filter(|v| v.bytes > largest / SMALL_PART).cloned().collect();
        // Where two layers do not fit, each upload waits for the kernels before it.
        for overlaps in [true, false] {
            let bare = Self::new(large.clone(), overlaps);
            let Some(spare) = room.checked_sub(taken(&bare)) else { continue };
            // Keeping a weight may shrink the slots or grow them, so the room is searched from above.
            let most = spare + bare.slots.iter().sum::<usize>();
            let kept = (0..=most).rev().step_by(largest / SEARCH_PART + 1);
            let mut streams = kept.map(|kept| Self::new(without_kept(&large, kept), overlaps));
            return streams.find(|stream| taken(stream) <= room).unwrap_or(bare);
        }
        Self::new(large, false)
    }

    /// Gives each visit the free slot that must grow least, or a new one.
    fn new(mut visits: Vec<Visit>, overlaps: bool) -> Self {
        let mut slots: Vec<usize> = Vec::new();
        // By slot: its last kernel so far.
        let mut busy_until: Vec<usize> = Vec::new();
        for nth in 0..visits.len() {
            let (earlier, [visit, ..]) = visits.split_at_mut(nth) else { break };
            let first = *visit.kernels.start();
            let mut starts = earlier.iter().map(|other| *other.kernels.start());
            let needed_from = starts.rfind(|&start| overlaps && start < first).unwrap_or(first);
            let free = (0..slots.len()).filter(|&slot| busy_until[slot] < needed_from);
            let slot =
                free.min_by_key(|&slot| (visit.bytes.saturating_sub(slots[slot]), slots[slot]));
            let written =
                earlier.iter().rfind(|other| other.buffer == visit.buffer && other.writes);
            visit.after =
                slot.map(|slot| busy_until[slot]).max(written.map(|other| *other.kernels.end()));
            visit.slot = slot.unwrap_or(slots.len());
            if slot.is_none() {
                slots.push(0);
                busy_until.push(0);
            }
            slots[visit.slot] = slots[visit.slot].max(visit.bytes);
            busy_until[visit.slot] = *visit.kernels.end();
        }
        Self { visits, slots }
    }

    /// Those that stay on the host.
    pub fn buffers(&self) -> Vec<BufferId> {
        let mut buffers: Vec<BufferId> = self.visits.iter().map(|visit| visit.buffer).collect();
        buffers.sort_unstable();
        buffers.dedup();
        buffers
    }

    /// In each call.
    pub fn uploaded_bytes(&self) -> u64 {
        self.visits.iter().map(|visit| visit.bytes as u64).sum()
    }

    pub fn returned_bytes(&self) -> u64 {
        self.visits.iter().filter(|visit| visit.writes).map(|visit| visit.bytes as u64).sum()
    }

    /// The slot in which a kernel finds a buffer, if that is streamed.
    pub(crate) fn slot(&self, kernel: usize, buffer: BufferId) -> Option<usize> {
        let mut visits = self.visits.iter();
        visits.find(|v| v.buffer == buffer && v.kernels.contains(&kernel)).map(|visit| visit.slot)
    }
}

/// Those of every resident, with no slots yet.
fn visits(plan: &Plan, kernels: &[Kernel]) -> Vec<Visit> {
    let mut visits: Vec<Visit> = Vec::new();
    let mut latest: Vec<Option<usize>> = vec![None; plan.buffers.len()];
    for (at, kernel) in kernels.iter().enumerate() {
        for &buffer in &kernel.buffers {
            if !matches!(plan.buffers[buffer].place, Place::Resident(_) | Place::State(_)) {
                continue;
            }
            let open = latest[buffer].filter(|&nth| at - visits[nth].kernels.end() <= LONGEST_GAP);
            let nth = *latest[buffer].insert(open.unwrap_or(visits.len()));
            if open.is_none() {
                let bytes = plan.buffers[buffer].bytes();
                visits.push(Visit {
                    buffer,
                    bytes,
                    kernels: at..=at,
                    writes: false,
                    slot: 0,
                    after: None,
                });
            }
            let visit = &mut visits[nth];
            visit.kernels = *visit.kernels.start()..=at;
            visit.writes |= kernel.stages.iter().any(|&stage| plan.stages[stage].target == buffer);
        }
    }
    visits
}

/// The visits that are left once `room` bytes of their residents stay on the device. Those that would cross
/// most often stay first. The rest are spread evenly through the call, so that the link works while they compute.
fn without_kept(visits: &[Visit], mut room: usize) -> Vec<Visit> {
    struct Weight {
        buffer: BufferId,
        bytes: usize,
        crossings: usize,
    }
    let mut weights: Vec<Weight> = Vec::new();
    for &Visit { buffer, bytes, writes, .. } in visits {
        let crossings = 1 + usize::from(writes);
        match weights.iter_mut().find(|weight| weight.buffer == buffer) {
            Some(weight) => weight.crossings += crossings,
            None => weights.push(Weight { buffer, bytes, crossings }),
        }
    }
    weights.sort_by_key(|weight| std::cmp::Reverse(weight.crossings));
    let mut kept = Vec::new();
    for alike in weights.chunk_by(|a, b| a.crossings == b.crossings) {
        let all: usize = alike.iter().map(|weight| weight.bytes).sum();
        let share = room as f64 / all as f64;
        let mut earned = 0.0;
        // The second pass fills what the first has left.
        for (weight, is_second) in
            [false, true].into_iter().flat_map(|pass| alike.iter().map(move |w| (w, pass)))
        {
            earned += share * weight.bytes as f64;
            let is_due = is_second || earned >= weight.bytes as f64;
            if is_due && weight.bytes <= room && !kept.contains(&weight.buffer) {
                earned -= weight.bytes as f64;
                room -= weight.bytes;
                kept.push(weight.buffer);
            }
        }
    }
    visits.iter().filter(|visit| !kept.contains(&visit.buffer)).cloned().collect()
}
