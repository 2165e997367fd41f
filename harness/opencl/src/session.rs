//! A program on a device. A call deals its chunks out to the queues, each chunk as an upload, its
//! launches and a readback, and only then waits.
#![allow(unsafe_code)]

use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::kernel::Kernel;
use opencl3::memory::{CL_MEM_READ_ONLY, CL_MEM_READ_WRITE};
use overtake_array::{
    EngineError, HostMemory, Port, Program, Session, Setup, Split, StageTime, Ticks,
};
use overtake_plan::{BufferId, Place};

use crate::buffer_set::{BufferSet, Buffers};
use crate::compile::Compiled;
use crate::failed;
use crate::host::{HostBuffer, write_now};
use crate::launch_plan::LaunchPlan;
use crate::open_device::{OpenDevice, Queue, ticks};
use crate::phases::{self, Phase};
use crate::streamed::{HostWeights, Route};
use crate::warm_up::WarmUp;

/// The plain queue that streamed weights go up on. Their kernels have the first.
const WEIGHTS_QUEUE: usize = 1;

/// What all of an engine's sessions share.
pub(crate) struct Hardware {
    pub card: Rc<OpenDevice>,
    pub warm_up: Rc<WarmUp>,
    pub host_memory: HostMemory,
}

pub(crate) struct OnDevice {
    card: Rc<OpenDevice>,
    warm_up: Rc<WarmUp>,
    launch_plan: LaunchPlan,
    /// One for each queue; or in place, for each batch of a burst.
    buffer_sets: Vec<BufferSet>,
    /// For kernels that work over the link, a set with copies on the device. Their transfers have no time of
    /// their own, so a call that is to show its phases uses this one.
    copying: Option<BufferSet>,
    /// For each batch of a burst in turn.
    inputs: Vec<Hosted>,
    outputs: Vec<Hosted>,
    host_weights: HostWeights,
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
        Hardware { card, warm_up, host_memory }: Hardware,
        program: &Program,
        residents: &[&[u8]],
        launch_plan: LaunchPlan,
        compiled: &[Compiled],
        setup: Setup,
    ) -> Result<Self, EngineError> {
        let LaunchPlan { plan, in_place, over_link, burst, bytes, .. } = &launch_plan;
        let hosted = |ports: Vec<Port>, place: fn(usize) -> Place| {
            let each = (0..*burst).flat_map(|_| ports.iter().enumerate()).map(|(index, port)| {
                let id = plan.buffers.iter().position(|buffer| buffer.place == place(index));
                let id = id.expect("every port has a buffer");
                let length = if *in_place { bytes[id] } else { port.bytes() };
                let host = match over_link {
                    true => HostBuffer::staying(&card, length)?,
                    false => HostBuffer::new(&card, host_memory, port.dtype, length)?,
                };
                Ok(Hosted { id, host, bytes: port.bytes() })
            });
            each.collect::<Result<Vec<_>, EngineError>>()
        };
        let inputs = hosted(program.fresh(), Place::Fresh)?;
        let outputs = hosted(program.outputs(), Place::Output)?;

        let mut buffers: Buffers = vec![None; bytes.len()];
        let mut buffer_sets = Vec::new();
        for buffer_set in 0..if *in_place { *burst } else { launch_plan.queues() } {
            for (id, buffer) in plan.buffers.iter().enumerate().filter(|(id, _)| bytes[*id] > 0) {
                let needs_a_copy = match buffer.place {
                    Place::Resident(_) | Place::State(_) => buffer_set == 0,
                    Place::Scratch => buffer_set == 0 || !in_place,
                    Place::Fresh(_) | Place::Output(_) => !in_place,
                };
                if needs_a_copy {
                    buffers[id] = Some(Rc::new(allocate(&card, buffer, bytes[id], residents)?));
                }
            }
            for all in [&inputs, &outputs].into_iter().filter(|_| *in_place) {
                for Hosted { id, host, .. } in &all[set(all.len(), *burst, buffer_set)] {
                    buffers[*id] = host.lendable();
                }
            }
            buffer_sets.push(BufferSet::new(&card, buffers.clone(), &launch_plan, compiled)?);
        }
        let mut copying = None;
        if *over_link {
            for &Hosted { id, .. } in inputs.iter().chain(&outputs) {
                buffers[id] =
                    Some(Rc::new(allocate(&card, &plan.buffers[id], bytes[id], residents)?));
            }
            copying = Some(BufferSet::new(&card, buffers, &launch_plan, compiled)?);
        }
        let host_weights = HostWeights::new(&card, host_memory, &launch_plan, residents)?;
        Ok(Self {
            card,
            warm_up,
            launch_plan,
            buffer_sets,
            copying,
            inputs,
            outputs,
            host_weights,
            setup,
        })
    }

    /// Makes a call that shows its phases.
    fn in_phases<T>(&mut self, call: impl FnOnce(&mut Self) -> T) -> T {
        let swap = |session: &mut Self| {
            if let Some(copying) = &mut session.copying {
                std::mem::swap(copying, &mut session.buffer_sets[0]);
                session.launch_plan.in_place ^= true;
            }
        };
        swap(self);
        let result = call(self);
        swap(self);
        result
    }

    /// Pieces that are in flight together keep in step, so that the phases do not overlap and add up.
    fn call_with_events(&mut self) -> Result<Option<Ticks>, EngineError> {
        let card = Rc::clone(&self.card);
        let mut events = Vec::new();
        let queues = &card.profiled[..self.launch_plan.queues()];
        for flight in self.flights() {
            for phases in Phase::ALL.chunks(if queues.len() > 1 { 1 } else { Phase::ALL.len() }) {
                let keep = |phase, event| events.push((phase, event));
                self.run_phases(queues, flight.clone(), phases, keep)?;
            }
        }
        Ok(phases::total(
            events.iter().map(|(phase, event)| (*phase, event.as_ref().and_then(ticks))),
        ))
    }

    /// It uses the same queues as a plain call, and asks for no events.
    fn call_in_parts(&mut self) -> Result<Option<Split>, EngineError> {
        let card = Rc::clone(&self.card);
        let queues = &card.plain[..self.launch_plan.queues()];
        let empty = self.warm_up.empty()?;
        let mut split = Split::default();
        for flight in self.flights() {
            split.upload +=
                self.time_beside_launches(queues, flight.clone(), Some(Phase::Upload), &empty)?;
            if self.launch_plan.streams_weights() {
                self.time_streamed_kernels(&mut split)?;
            } else {
                let start = Instant::now();
                self.run_phases(queues, flight.clone(), &[Phase::Kernel], |_, event| drop(event))?;
                split.kernel += start.elapsed().as_nanos() as u64;
            }
            split.readback +=
                self.time_beside_launches(queues, flight.clone(), Some(Phase::Readback), &empty)?;
            split.launch += self.time_beside_launches(queues, flight, None, &empty)?;
        }
        Ok(Some(split))
    }

    /// Queues these phases of some pieces, and waits for them.
    fn run_phases(
        &mut self,
        queues: &[Queue],
        pieces: Range<usize>,
        phases: &[Phase],
        mut keep: impl FnMut(Phase, Option<Event>),
    ) -> Result<(), EngineError> {
        self.run(queues, pieces, |session, queue, piece| {
            phases.iter().try_for_each(|&phase| {
                // SAFETY: `run` drains the queues before the host buffers can be touched.
                unsafe { session.enqueue(queue, piece, phase, &mut keep) }
            })
        })
    }

    /// Lets `enqueue` put each piece on its queue, and waits for all the queues.
    fn run(
        &mut self,
        queues: &[Queue],
        pieces: Range<usize>,
        mut enqueue: impl FnMut(&mut Self, &Queue, usize) -> Result<(), ClError>,
    ) -> Result<(), EngineError> {
        // A driver may hold commands back until it is told that no more will join them.
        let flushes = self.buffer_sets.len() > 1 || self.launch_plan.streams_weights();
        let card = Rc::clone(&self.card);
        let uploads = self.launch_plan.streams_weights().then_some(&card.plain[WEIGHTS_QUEUE]);
        let queued = pieces.into_iter().try_for_each(|piece| {
            let queue = &queues[piece % queues.len()];
            enqueue(self, queue, piece)?;
            if flushes { queue.raw.flush() } else { Ok(()) }
        });
        let finished = queues
            .iter()
            .chain(uploads)
            .map(|queue| if flushes { queue.finish_flushed() } else { queue.raw.finish() });
        finished.fold(queued, Result::and).map_err(failed("running a call"))
    }

    /// The nanoseconds that one part of a split call takes for some pieces: their `transfer`, if any,
    /// beside as many launches of the `empty` kernel as they have real ones.
    fn time_beside_launches(
        &mut self,
        queues: &[Queue],
        pieces: Range<usize>,
        transfer: Option<Phase>,
        empty: &Kernel,
    ) -> Result<u64, EngineError> {
        let launches: usize = self.launch_plan.kernels.iter().map(|k| k.launches().count()).sum();
        let start = Instant::now();
        self.run(queues, pieces, |session, queue, piece| {
            for phase in Phase::ALL {
                // SAFETY: `run` drains the queues, and the empty kernel touches nothing.
                unsafe {
                    if phase == Phase::Kernel {
                        (0..launches).try_for_each(|_| {
                            session.card.launch(queue, empty, 1, Some(&1)).map(drop)
                        })?;
                    } else if Some(phase) == transfer {
                        session.enqueue(queue, piece, phase, |_, event| drop(event))?;
                    }
                }
            }
            Ok(())
        })?;
        Ok(start.elapsed().as_nanos() as u64)
    }

    /// Runs the kernels with their weights' transfers, and waits for each command to add up its time.
    fn time_streamed_kernels(&mut self, split: &mut Split) -> Result<(), EngineError> {
        let Self { card, launch_plan, buffer_sets, host_weights, .. } = self;
        let kernels = card.first();
        let route =
            Route { card, launch_plan, buffer_set: &buffer_sets[0], kernels, uploads: None };
        let mut start = Instant::now();
        let mut waited = Ok(());
        let wait = |phase, _| {
            let finished = kernels.raw.finish();
            if waited.is_ok() {
                waited = finished;
            }
            let part = match phase {
                Phase::Upload => &mut split.upload,
                Phase::Kernel => &mut split.kernel,
                Phase::Readback => &mut split.readback,
            };
            *part += std::mem::replace(&mut start, Instant::now()).elapsed().as_nanos() as u64;
        };
        // SAFETY: the queue finishes after each command.
        let queued = unsafe { host_weights.enqueue(route, wait) };
        queued.and(waited).map_err(failed("running a call"))
    }

    /// The pieces that are in flight together, one to a queue.
    fn flights(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let pieces = self.pieces();
        let queues = self.launch_plan.queues();
        (0..pieces).step_by(queues).map(move |first| first..pieces.min(first + queues))
    }

    /// Each chunk of each batch is a piece.
    fn pieces(&self) -> usize {
        self.launch_plan.burst * self.launch_plan.chunks()
    }

    /// Each queue is in order and each set of buffers stays on one, so nothing passes what it depends on.
    ///
    /// # Safety
    /// The host buffers belong to the driver until `queue` has finished.
    unsafe fn enqueue(
        &mut self,
        queue: &Queue,
        piece: usize,
        phase: Phase,
        mut keep: impl FnMut(Phase, Option<Event>),
    ) -> Result<(), ClError> {
        let Self { card, launch_plan: call, buffer_sets, inputs, outputs, host_weights, .. } = self;
        let buffer_set = &buffer_sets[piece % buffer_sets.len()];
        let nth = piece / call.chunks();
        let rows = call.rows(piece % call.chunks());
        let up = set(inputs.len(), call.burst, nth);
        let back = set(outputs.len(), call.burst, nth);
        let inputs = &mut inputs[up];
        let outputs = &mut outputs[back];
        let part = |bytes: usize| bytes / call.batch * rows.start..bytes / call.batch * rows.end;
        match phase {
            Phase::Upload if call.in_place => {
                for Hosted { host, .. } in inputs.iter_mut().chain(outputs) {
                    keep(phase, host.lend(queue)?);
                }
            }
            Phase::Upload => {
                for Hosted { id, host, bytes } in inputs {
                    // SAFETY: the caller leaves the host buffer to the driver.
                    keep(phase, unsafe {
                        card.upload(queue, buffer_set.buffer(*id), &host.bytes()[part(*bytes)])
                    }?);
                }
            }
            Phase::Kernel if call.streams_weights() => {
                let uploads = (!queue.is_profiled()).then_some(&card.plain[WEIGHTS_QUEUE]);
                let route = Route { card, launch_plan: call, buffer_set, kernels: queue, uploads };
                // SAFETY: as above, and `run` drains the queue of uploads too.
                unsafe { host_weights.enqueue(route, keep) }?;
            }
            Phase::Kernel => {
                let all = 0..call.kernels.len();
                buffer_set.launch(card, queue, &call.kernels, all, |event| keep(phase, event))?;
            }
            Phase::Readback if call.in_place => {
                for Hosted { host, .. } in inputs.iter_mut().chain(outputs) {
                    // SAFETY: as above.
                    keep(phase, unsafe { host.reclaim(queue) }?);
                }
            }
            Phase::Readback => {
                for Hosted { id, host, bytes } in outputs {
                    // SAFETY: as above, and no two pieces have the same rows.
                    keep(phase, unsafe {
                        card.read(queue, buffer_set.buffer(*id), &mut host.bytes()[part(*bytes)])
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

/// A device buffer that holds its resident or its halo. An input starts as zeros, for the rows that only fill a tile.
fn allocate(
    card: &OpenDevice,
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
        Place::Scratch if let Some(filled) = buffer.filled() => {
            write_now(card, &on_device, filled.bytes())?
        }
        Place::Output(_) | Place::Scratch => {}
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
        let queues = &card.plain[..self.launch_plan.queues()];
        let all = 0..self.pieces();
        self.run_phases(queues, all, &Phase::ALL, |_, event| drop(event))
    }

    fn profiled_call(&mut self) -> Result<Option<Ticks>, EngineError> {
        self.in_phases(Self::call_with_events)
    }

    fn split_call(&mut self) -> Result<Option<Split>, EngineError> {
        self.in_phases(Self::call_in_parts)
    }

    /// Of the first piece. Its times are ticks of the device's timer, which the caller scales.
    fn time_stages(&mut self) -> Result<Vec<StageTime>, EngineError> {
        let card = Rc::clone(&self.card);
        let mut spans = Vec::new();
        self.in_phases(|session| {
            session.run_phases(&card.profiled[..1], 0..1, &Phase::ALL, |phase, event| {
                spans.extend((phase == Phase::Kernel).then_some(event));
            })
        })?;
        let mut spans = spans.iter().map(|event| event.as_ref().and_then(ticks));
        let LaunchPlan { plan, kernels, .. } = &self.launch_plan;
        let each = kernels.iter().map(|kernel| {
            let own = spans.by_ref().take(kernel.launches().count());
            let ticks: Option<u64> = own.map(|span| Some(span?.count() as u64)).sum();
            let stages = || kernel.stages.iter().map(|&stage| &plan.stages[stage]);
            Some(StageTime {
                stages: kernel.stages.clone(),
                work: match kernel.stages[..] {
                    [only] => format!("{}; {}", plan.stages[only].summary(), kernel.schedule),
                    _ => kernel.schedule.clone(),
                },
                computes: stages().flat_map(|stage| &stage.computes).copied().collect(),
                time: Duration::from_nanos(ticks?),
            })
        });
        Ok(each.collect::<Option<_>>().unwrap_or_default())
    }

    fn poison(&mut self, pattern: [u8; 4]) -> Result<(), EngineError> {
        let LaunchPlan { in_place, burst, bytes, .. } = &self.launch_plan;
        for buffer_set in self.buffer_sets.iter().filter(|_| !in_place).chain(&self.copying) {
            for &Hosted { id, .. } in &self.outputs[set(self.outputs.len(), *burst, 0)] {
                let filled = self.card.fill(buffer_set.buffer(id), pattern, bytes[id]);
                filled.map_err(failed("poisoning an output"))?;
            }
        }
        Ok(())
    }

    fn reset(&mut self, residents: &[&[u8]]) -> Result<(), EngineError> {
        for (id, buffer) in self.launch_plan.plan.buffers.iter().enumerate() {
            if let Place::State(index) = buffer.place {
                match self.host_weights.get(id) {
                    Some(streamed) => streamed.copy_from_slice(residents[index]),
                    None => {
                        write_now(&self.card, self.buffer_sets[0].buffer(id), residents[index])?
                    }
                }
            }
        }
        Ok(())
    }

    fn exercise(&mut self) -> Result<(), EngineError> {
        self.warm_up.exercise()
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
