//! A program on a device. A call deals its chunks out to the queues, each chunk as an upload, its
//! launches and a readback, and only then waits.
#![allow(unsafe_code)]

use std::ops::Range;
use std::rc::Rc;

use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::memory::{CL_MEM_READ_ONLY, CL_MEM_READ_WRITE};
use overtake_array::{EngineError, HostMemory, Port, Program, Session, Setup, Ticks};
use overtake_plan::{BufferId, Place};

use crate::arrangement::Arrangement;
use crate::card::{Card, Queue, ticks};
use crate::churn::Churn;
use crate::compile::Compiled;
use crate::failed;
use crate::host::{HostBuffer, write_now};
use crate::lane::{Buffers, Lane};
use crate::phases::{self, Phase};

pub(crate) struct OnDevice {
    card: Rc<Card>,
    churn: Rc<Churn>,
    arrangement: Arrangement,
    /// One for each queue; or in place, for each batch of a burst.
    lanes: Vec<Lane>,
    /// For each batch of a burst in turn.
    inputs: Vec<Hosted>,
    outputs: Vec<Hosted>,
    setup: Setup,
}

/// An input or an output, on the host's side.
struct Hosted {
    id: BufferId,
    /// In place, it may be longer than `bytes`, to fill a chain's last tile.
    host: HostBuffer,
    bytes: usize,
}

impl OnDevice {
    pub fn open(
        (card, churn): (Rc<Card>, Rc<Churn>),
        host_memory: HostMemory,
        (program, residents): (&Program, &[&[u8]]),
        (arrangement, compiled): (Arrangement, &[Compiled]),
        setup: Setup,
    ) -> Result<Self, EngineError> {
        let Arrangement { plan, in_place, burst, bytes, .. } = &arrangement;
        let hosted = |ports: Vec<Port>, place: fn(usize) -> Place| {
            let each = (0..*burst).flat_map(|_| ports.iter().enumerate()).map(|(index, port)| {
                let id = plan.buffers.iter().position(|buffer| buffer.place == place(index));
                let id = id.expect("every port has a buffer");
                let length = if *in_place { bytes[id] } else { port.bytes() };
                let host = HostBuffer::new(&card, host_memory, port.dtype, length)?;
                Ok(Hosted { id, host, bytes: port.bytes() })
            });
            each.collect::<Result<Vec<_>, EngineError>>()
        };
        let inputs = hosted(program.fresh(), Place::Fresh)?;
        let outputs = hosted(program.outputs(), Place::Output)?;

        let (mut buffers, mut lanes): (Buffers, _) = (vec![None; bytes.len()], Vec::new());
        for lane in 0..if *in_place { *burst } else { arrangement.queues() } {
            for (id, buffer) in plan.buffers.iter().enumerate().filter(|(id, _)| bytes[*id] > 0) {
                let own = match buffer.place {
                    Place::Resident(_) | Place::Widened(_) | Place::State(_) => lane == 0,
                    Place::Scratch => lane == 0 || !in_place,
                    Place::Fresh(_) | Place::Output(_) => !in_place,
                };
                if own {
                    buffers[id] = Some(Rc::new(allocate(&card, buffer, bytes[id], residents)?));
                }
            }
            for all in [&inputs, &outputs].into_iter().filter(|_| *in_place) {
                for Hosted { id, host, .. } in &all[set(all.len(), *burst, lane)] {
                    buffers[*id] = host.lendable();
                }
            }
            lanes.push(Lane::new(buffers.clone(), &arrangement.kernels, compiled)?);
        }
        Ok(Self { card, churn, arrangement, lanes, inputs, outputs, setup })
    }

    /// Queues these phases of some pieces, and waits for them.
    fn run(
        &mut self,
        queues: &[Queue],
        (pieces, phases): (Range<usize>, &[Phase]),
        mut keep: impl FnMut(Phase, Option<Event>),
    ) -> Result<(), EngineError> {
        let queued = pieces.into_iter().try_for_each(|piece| {
            let queue = &queues[piece % queues.len()];
            for &phase in phases {
                // SAFETY: the queues are drained below before the host buffers can be touched.
                unsafe { self.enqueue(queue, piece, phase, |event| keep(phase, event)) }?;
            }
            // A driver may hold commands back until it is told that no more will join them.
            if self.lanes.len() > 1 { queue.raw.flush() } else { Ok(()) }
        });
        let finished = queues.iter().map(|queue| queue.raw.finish());
        finished.fold(queued, Result::and).map_err(failed("running a call"))
    }

    /// Each chunk of each batch is a piece.
    fn pieces(&self) -> usize {
        self.arrangement.burst * self.arrangement.chunks()
    }

    /// Each queue is in order and each lane stays on one, so nothing passes what it depends on.
    ///
    /// # Safety
    /// The host buffers belong to the driver until `queue` has finished.
    unsafe fn enqueue(
        &mut self,
        queue: &Queue,
        piece: usize,
        phase: Phase,
        mut keep: impl FnMut(Option<Event>),
    ) -> Result<(), ClError> {
        let Self { card, arrangement: call, lanes, inputs, outputs, .. } = self;
        let (lane, nth, rows) =
            (&lanes[piece % lanes.len()], piece / call.chunks(), call.rows(piece % call.chunks()));
        let (up, back) = (set(inputs.len(), call.burst, nth), set(outputs.len(), call.burst, nth));
        let (inputs, outputs) = (&mut inputs[up], &mut outputs[back]);
        let part = |bytes: usize| bytes / call.batch * rows.start..bytes / call.batch * rows.end;
        match phase {
            Phase::Upload if call.in_place => {
                for Hosted { host, .. } in inputs.iter_mut().chain(outputs) {
                    keep(host.lend(queue)?);
                }
            }
            Phase::Upload => {
                for Hosted { id, host, bytes } in inputs {
                    // SAFETY: the caller leaves the host buffer to the driver.
                    keep(unsafe {
                        card.upload(queue, lane.buffer(*id), &host.bytes()[part(*bytes)])
                    }?);
                }
            }
            Phase::Kernel => lane.launch((card, queue), &call.kernels, keep)?,
            Phase::Readback if call.in_place => {
                for Hosted { host, .. } in inputs.iter_mut().chain(outputs) {
                    // SAFETY: as above.
                    keep(unsafe { host.reclaim(queue) }?);
                }
            }
            Phase::Readback => {
                for Hosted { id, host, bytes } in outputs {
                    // SAFETY: as above, and no two pieces have the same rows.
                    keep(unsafe {
                        card.read(queue, lane.buffer(*id), &mut host.bytes()[part(*bytes)])
                    }?);
                }
            }
        }
        Ok(())
    }
}

/// Where the `nth` batch's arrays are among `all` those of a burst.
fn set(all: usize, burst: usize, nth: usize) -> Range<usize> {
    all / burst * nth..all / burst * (nth + 1)
}

/// A device buffer that holds its resident. An input starts as zeros, for the rows that only fill a tile.
fn allocate(
    card: &Card,
    buffer: &overtake_plan::Buffer,
    bytes: usize,
    residents: &[&[u8]],
) -> Result<opencl3::memory::Buffer<u8>, EngineError> {
    // A driver may order the kernels of different queues that could write to one buffer.
    let constant = matches!(buffer.place, Place::Resident(_));
    let on_device =
        card.buffer(if constant { CL_MEM_READ_ONLY } else { CL_MEM_READ_WRITE }, bytes)?;
    match buffer.place {
        Place::Resident(index) | Place::State(index) => {
            write_now(
                card,
                &on_device,
                &residents[index][buffer.dtype.bytes(buffer.first)..][..bytes],
            )?;
        }
        Place::Fresh(_) => {
            card.fill(&on_device, [0; 4], bytes).map_err(failed("clearing an input"))?
        }
        Place::Output(_) | Place::Scratch => {}
        Place::Widened(_) => unreachable!("a device's plan widens nothing"),
    }
    Ok(on_device)
}

impl Session for OnDevice {
    fn input(&mut self, index: usize) -> &mut [u8] {
        self.inputs[index].bytes()
    }

    fn output(&mut self, index: usize) -> &mut [u8] {
        self.outputs[index].bytes()
    }

    fn call(&mut self) -> Result<(), EngineError> {
        let card = Rc::clone(&self.card);
        // Dropping an event releases it. Kept, they would pile up and slow every later call.
        let (queues, all) = (&card.plain[..self.arrangement.queues()], 0..self.pieces());
        self.run(queues, (all, &Phase::ALL), |_, event| drop(event))
    }

    /// Pieces that are in flight together keep in step, so that the phases do not overlap and add up.
    fn profiled_call(&mut self) -> Result<Option<Ticks>, EngineError> {
        let (card, mut events) = (Rc::clone(&self.card), Vec::new());
        let (queues, pieces) = (&card.profiled[..self.arrangement.queues()], self.pieces());
        for first in (0..pieces).step_by(queues.len()) {
            for phases in Phase::ALL.chunks(if queues.len() > 1 { 1 } else { Phase::ALL.len() }) {
                let wave = first..pieces.min(first + queues.len());
                self.run(queues, (wave, phases), |phase, event| events.push((phase, event)))?;
            }
        }
        Ok(phases::total(
            events.iter().map(|(phase, event)| (*phase, event.as_ref().and_then(ticks))),
        ))
    }

    fn poison(&mut self, pattern: [u8; 4]) -> Result<(), EngineError> {
        let Arrangement { in_place, burst, bytes, .. } = &self.arrangement;
        for lane in self.lanes.iter().filter(|_| !in_place) {
            for &Hosted { id, .. } in &self.outputs[set(self.outputs.len(), *burst, 0)] {
                let filled = self.card.fill(lane.buffer(id), pattern, bytes[id]);
                filled.map_err(failed("poisoning an output"))?;
            }
        }
        Ok(())
    }

    fn reset(&mut self, residents: &[&[u8]]) -> Result<(), EngineError> {
        for (id, buffer) in self.arrangement.plan.buffers.iter().enumerate() {
            if let Place::State(index) = buffer.place {
                write_now(&self.card, self.lanes[0].buffer(id), residents[index])?;
            }
        }
        Ok(())
    }

    fn exercise(&mut self) -> Result<(), EngineError> {
        self.churn.exercise()
    }

    fn setup(&self) -> Setup {
        self.setup.clone()
    }
}

impl Hosted {
    fn bytes(&mut self) -> &mut [u8] {
        let all = self.host.bytes();
        let length = self.bytes.min(all.len());
        &mut all[..length]
    }
}
