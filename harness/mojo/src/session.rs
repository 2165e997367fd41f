//! A program on a device. A call is a script: for each piece of the batch an upload, its launches and
//! a readback.
#![allow(unsafe_code)]

use std::rc::Rc;
use std::time::Instant;

use overtake_array::{EngineError, HostMemory, Port, Program, Session, Setup, Split, Ticks};
use overtake_plan::{Buffer, BufferId, Place};

use crate::loader::Loader;
use crate::runtime::{HostBuffer, Memory};
use crate::script::{Command, Script, Transfer};
use crate::{LaunchPlan, Settings, utilities};

pub(crate) struct OnDevice {
    loader: Rc<Loader>,
    call: Script,
    as_graph: bool,
    /// A call's commands with copies on the device, whose transfers have a time of their own.
    copying: Vec<Vec<Command>>,
    /// The rest is made when it is first needed, and so is no part of setup.
    parts: Option<[Script; 4]>,
    phases: Option<[Script; 4]>,
    poisoning: Option<([u8; 4], Script)>,
    warm_up: Option<Script>,
    /// For each batch of a burst in turn.
    inputs: Vec<Hosted>,
    outputs: Vec<Hosted>,
    /// The outputs' copies on the device.
    results: Vec<Rc<Memory>>,
    /// By their place among the residents.
    states: Vec<(usize, Rc<Memory>)>,
    setup: Setup,
}

struct Hosted {
    id: BufferId,
    host: Rc<HostBuffer>,
}

/// What a session is opened on.
pub(crate) struct Opening<'a> {
    pub program: &'a Program,
    pub residents: &'a [&'a [u8]],
    pub planned: &'a LaunchPlan,
    pub settings: &'a Settings,
    pub host_memory: HostMemory,
}

impl OnDevice {
    pub fn open(loader: Rc<Loader>, opening: &Opening<'_>) -> Result<Self, EngineError> {
        let Opening { program, residents, planned, settings, host_memory } = *opening;
        let context = &loader.context;
        let buffers = &planned.plan.buffers;
        let mut setup = loader.prepare([planned.kernels(), utilities::kernels()].concat())?;
        let hosted = |ports: Vec<Port>, place: fn(usize) -> Place| {
            let each = (0..planned.burst).flat_map(|_| ports.iter().enumerate());
            let each = each.map(|(index, port)| {
                let id = buffers.iter().position(|buffer| buffer.place == place(index));
                let host = HostBuffer::new(context, host_memory, port.bytes())?;
                Ok(Hosted { id: id.expect("every port has a buffer"), host })
            });
            each.collect::<Result<Vec<_>, EngineError>>()
        };
        let inputs = hosted(program.fresh(), Place::Fresh)?;
        let outputs = hosted(program.outputs(), Place::Output)?;

        let mut sets: Vec<Vec<Rc<Memory>>> = Vec::new();
        for _ in 0..planned.branches() {
            let set =
                buffers.iter().enumerate().map(|(id, buffer)| match (buffer.place, sets.first()) {
                    (Place::Resident(_) | Place::State(_), Some(first)) => {
                        Ok(Rc::clone(&first[id]))
                    }
                    _ => allocate(&loader, buffer, residents),
                });
            sets.push(set.collect::<Result<_, _>>()?);
        }
        let mut launches_on = |set: &[Rc<Memory>]| -> Result<Vec<Command>, EngineError> {
            let each = planned.launches.iter().map(|launch| {
                let memory = launch.buffers.iter().map(|&id| Rc::clone(&set[id])).collect();
                // SAFETY: the set has the plan's buffers.
                unsafe { loader.bind(launch, memory, &mut setup) }.map(Command::Launch)
            });
            each.collect()
        };

        let mut copying = vec![Vec::new(); sets.len()];
        for piece in 0..planned.burst * planned.chunks() {
            let set = &sets[piece % sets.len()];
            let rows = planned.rows(piece % planned.chunks());
            let transfers = |all: &[Hosted], command: fn(Transfer) -> Command| {
                let ports = all.len() / planned.burst;
                let own = all[piece / planned.chunks() * ports..][..ports].iter();
                let each = own.map(|Hosted { id, host }| {
                    let row = host.bytes / planned.batch;
                    Transfer::new(&set[*id], host, row * rows.start..row * rows.end).map(command)
                });
                each.collect::<Result<Vec<_>, _>>()
            };
            let branch = &mut copying[piece % sets.len()];
            branch.extend(transfers(&inputs, Command::Upload)?);
            branch.extend(launches_on(set)?);
            branch.extend(transfers(&outputs, Command::ReadBack)?);
        }
        let mut commands = copying.clone();
        if settings.over_link {
            let mut set = sets[0].clone();
            let mut copies = Vec::new();
            for Hosted { id, host } in inputs.iter().chain(&outputs) {
                let lent = Memory::lent_by(host);
                match buffers[*id].place {
                    Place::Fresh(_) if settings.copies_inputs => {
                        copies.push(utilities::copy(&loader, &lent, &set[*id])?);
                    }
                    _ => set[*id] = lent,
                }
            }
            commands = vec![[copies, launches_on(&set)?].concat()];
        }

        for launch in &planned.launches {
            setup.stages.extend(Some(launch.words.clone()).filter(|w| !setup.stages.contains(w)));
        }
        setup.device_bytes = Some(planned.device_bytes());
        setup.method = Some(settings.words());
        let placed = || sets.iter().flat_map(|set| buffers.iter().map(|b| b.place).zip(set));
        let results = placed().filter(|(place, _)| matches!(place, Place::Output(_)));
        let states = placed().take(buffers.len()).filter_map(|(place, memory)| match place {
            Place::State(index) => Some((index, Rc::clone(memory))),
            _ => None,
        });
        Ok(Self {
            call: Script::new(context, commands, settings.graph)?,
            as_graph: settings.graph,
            copying,
            parts: None,
            phases: None,
            poisoning: None,
            warm_up: None,
            inputs,
            outputs,
            results: results.map(|(_, memory)| Rc::clone(memory)).collect(),
            states: states.collect(),
            setup,
            loader,
        })
    }

    /// A script for each phase, and one of none. `stand_in` takes the place of each launch that is left out.
    fn by_phase(&self, stand_in: Option<&Command>) -> Result<[Script; 4], EngineError> {
        let part = |keeps: fn(&Command) -> bool| {
            let kept = |command: &Command| match command {
                _ if keeps(command) => Some(command.clone()),
                Command::Launch(_) => stand_in.cloned(),
                _ => None,
            };
            let branches =
                self.copying.iter().map(|branch| branch.iter().filter_map(kept).collect());
            Script::new(&self.loader.context, branches.collect(), self.as_graph)
        };
        Ok([
            part(|command| matches!(command, Command::Upload(_)))?,
            part(|command| matches!(command, Command::Launch(_)))?,
            part(|command| matches!(command, Command::ReadBack(_)))?,
            part(|_| false)?,
        ])
    }
}

/// Device memory that holds its resident or its halo.
fn allocate(
    loader: &Loader,
    buffer: &Buffer,
    residents: &[&[u8]],
) -> Result<Rc<Memory>, EngineError> {
    let memory = Memory::new(&loader.context, buffer.bytes())?;
    if let Place::Resident(index) | Place::State(index) = buffer.place {
        memory.write(&residents[index][buffer.dtype.bytes(buffer.first)..][..buffer.bytes()])?;
    } else if let Some(filled) = buffer.filled() {
        memory.write(filled.bytes())?;
    }
    Ok(memory)
}

impl Session for OnDevice {
    fn input(&mut self, index: usize) -> &mut [u8] {
        // SAFETY: every script has ended, and the result borrows the session.
        unsafe { self.inputs[index].host.contents() }
    }

    fn output(&mut self, index: usize) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { self.outputs[index].host.contents() }
    }

    fn call(&mut self) -> Result<(), EngineError> {
        self.call.run()
    }

    fn profiled_call(&mut self) -> Result<Option<Ticks>, EngineError> {
        let phases = self.phases.take().map_or_else(|| self.by_phase(None), Ok)?;
        let [upload, kernel, readback, _] = self.phases.insert(phases);
        let ticks = upload.timed()?.zip(kernel.timed()?).zip(readback.timed()?);
        Ok(ticks.map(|((upload, kernel), readback)| Ticks { upload, kernel, readback }))
    }

    fn split_call(&mut self) -> Result<Option<Split>, EngineError> {
        let make = |session: &Self| session.by_phase(Some(&utilities::empty(&session.loader)?));
        let parts = self.parts.take().map_or_else(|| make(self), Ok)?;
        let mut times = [0; 4];
        for (time, part) in times.iter_mut().zip(&parts) {
            let start = Instant::now();
            part.run()?;
            *time = start.elapsed().as_nanos() as u64;
        }
        self.parts = Some(parts);
        Ok(Some(times.into()))
    }

    fn poison(&mut self, pattern: [u8; 4]) -> Result<(), EngineError> {
        let script = match self.poisoning.take().filter(|(made_for, _)| *made_for == pattern) {
            Some((_, script)) => script,
            None => {
                let fills =
                    self.results.iter().map(|each| utilities::fill(&self.loader, each, pattern));
                Script::new(&self.loader.context, vec![fills.collect::<Result<_, _>>()?], false)?
            }
        };
        self.poisoning.insert((pattern, script)).1.run()
    }

    fn reset(&mut self, residents: &[&[u8]]) -> Result<(), EngineError> {
        self.states.iter().try_for_each(|(index, memory)| memory.write(residents[*index]))
    }

    fn exercise(&mut self) -> Result<(), EngineError> {
        let script = self.warm_up.take().map_or_else(|| utilities::warm_up(&self.loader), Ok)?;
        self.warm_up.insert(script).run()
    }

    fn setup(&self) -> Setup {
        self.setup.clone()
    }
}
