//! The residents that stay on the host, and a call's kernels with their transfers between them.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::rc::Rc;

use opencl3::error_codes::ClError;
use opencl3::event::Event;
use overtake_array::{DType, EngineError, HostMemory};
use overtake_plan::{BufferId, Place};

use crate::buffer_set::BufferSet;
use crate::host::HostBuffer;
use crate::launch_plan::LaunchPlan;
use crate::open_device::{OpenDevice, Queue};
use crate::phases::Phase;

pub(crate) struct HostWeights(BTreeMap<BufferId, HostBuffer>);

/// Where a call's kernels run, and where their weights go up.
#[derive(Clone, Copy)]
pub(crate) struct Route<'a> {
    pub card: &'a OpenDevice,
    pub launch_plan: &'a LaunchPlan,
    pub buffer_set: &'a BufferSet,
    pub kernels: &'a Queue,
    /// Without one, uploads take their turn among the kernels, so that the phases do not overlap.
    pub uploads: Option<&'a Queue>,
}

impl HostWeights {
    pub fn new(
        card: &Rc<OpenDevice>,
        kind: HostMemory,
        launch_plan: &LaunchPlan,
        residents: &[&[u8]],
    ) -> Result<Self, EngineError> {
        let mut all = BTreeMap::new();
        for id in launch_plan.weight_stream.buffers() {
            let buffer = &launch_plan.plan.buffers[id];
            let (Place::Resident(index) | Place::State(index)) = buffer.place else { continue };
            let mut host = HostBuffer::new(card, kind, DType::Int8, buffer.bytes())?;
            let first = buffer.dtype.bytes(buffer.first);
            host.bytes().copy_from_slice(&residents[index][first..][..buffer.bytes()]);
            all.insert(id, host);
        }
        Ok(Self(all))
    }

    pub fn get(&mut self, id: BufferId) -> Option<&mut [u8]> {
        self.0.get_mut(&id).map(HostBuffer::bytes)
    }

    /// Queues every kernel, after its weights' uploads. `queued` follows each command.
    ///
    /// # Safety
    /// The weights belong to the driver until both queues have finished.
    pub unsafe fn enqueue(
        &mut self,
        Route { card, launch_plan, buffer_set, kernels, uploads }: Route<'_>,
        mut queued: impl FnMut(Phase, Option<Event>),
    ) -> Result<(), ClError> {
        let visits = &launch_plan.weight_stream.visits;
        // The events after the kernels that an upload waits for; under `None`, before the first.
        let mut ends = BTreeMap::new();
        if uploads.is_some() {
            ends.insert(None, kernels.marker()?);
        }
        for at in 0..launch_plan.kernels.len() {
            for visit in visits.iter().filter(|visit| *visit.kernels.start() == at) {
                let bytes = self.get(visit.buffer).unwrap_or_default();
                uploads.map_or(Ok(()), |queue| queue.wait_for(&ends[&visit.after]))?;
                let slot = &buffer_set.slots[visit.slot];
                // SAFETY: the caller leaves the weights to the driver.
                queued(Phase::Upload, unsafe {
                    card.upload(uploads.unwrap_or(kernels), slot, bytes)
                }?);
                uploads.map_or(Ok(()), |queue| kernels.wait_for(&queue.marker()?))?;
            }
            let launched = |event| queued(Phase::Kernel, event);
            buffer_set.launch(card, kernels, &launch_plan.kernels, at..at + 1, launched)?;
            for visit in visits.iter().filter(|visit| visit.writes && *visit.kernels.end() == at) {
                let bytes = self.get(visit.buffer).unwrap_or_default();
                // SAFETY: as above, and the resident's next upload waits for this.
                queued(Phase::Readback, unsafe {
                    card.read(kernels, &buffer_set.slots[visit.slot], bytes)
                }?);
            }
            if uploads.is_some() && visits.iter().any(|visit| visit.after == Some(at)) {
                ends.insert(Some(at), kernels.marker()?);
            }
        }
        Ok(())
    }
}
