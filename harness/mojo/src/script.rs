//! Commands that run together and are waited for once: on the device's stream, or as a graph.
#![allow(unsafe_code)]

use std::ops::Range;
use std::rc::Rc;

use overtake_array::EngineError;

use crate::loader::Bound;
use crate::runtime::{Context, Graph, Handle, HostBuffer, Memory};

#[derive(Clone)]
pub(crate) enum Command {
    Upload(Transfer),
    Launch(Bound),
    ReadBack(Transfer),
}

/// Some bytes of a host's buffer, and as many from the start of a device's.
#[derive(Clone)]
pub(crate) struct Transfer {
    memory: Rc<Memory>,
    host: Rc<HostBuffer>,
    offset: usize,
}

impl Transfer {
    pub fn new(
        memory: &Rc<Memory>,
        host: &Rc<HostBuffer>,
        part: Range<usize>,
    ) -> Result<Self, EngineError> {
        assert!(part.end <= host.bytes && part.len() <= memory.bytes);
        Ok(Self { memory: memory.first(part.len())?, host: Rc::clone(host), offset: part.start })
    }
}

pub(crate) struct Script {
    /// It goes before the memory that it uses.
    graph: Option<Graph>,
    context: Rc<Context>,
    /// Each is in order. Only in a graph do they run at once.
    branches: Vec<Vec<Command>>,
}

impl Script {
    pub fn new(
        context: &Rc<Context>,
        branches: Vec<Vec<Command>>,
        as_graph: bool,
    ) -> Result<Self, EngineError> {
        // SAFETY: the stream records for this context, and only `run` replays the graph.
        let record = |stream, branch: usize| unsafe { enqueue(&branches[branch], stream) };
        let graph =
            as_graph.then(|| Graph::record(context, branches.len(), &record)).transpose()?;
        Ok(Self { graph, context: Rc::clone(context), branches })
    }

    pub fn run(&self) -> Result<(), EngineError> {
        // SAFETY: the commands have ended when this returns.
        unsafe { self.start() }.and(self.context.synchronize())
    }

    /// Runs it, and gives the ticks of the device's timer, if there is one.
    pub fn timed(&self) -> Result<Option<u64>, EngineError> {
        // SAFETY: as above.
        match self.context.time(&|| unsafe { self.start() }) {
            Ok(ticks) => self.context.synchronize().map(|()| Some(ticks)),
            Err(_) => self.run().map(|()| None),
        }
    }

    /// # Safety
    /// The caller waits for the stream before it touches a host buffer, or drops the script.
    unsafe fn start(&self) -> Result<(), EngineError> {
        // SAFETY: the commands keep their buffers.
        unsafe {
            match &self.graph {
                Some(graph) => graph.replay(),
                None => {
                    self.branches.iter().try_for_each(|each| enqueue(each, self.context.handle))
                }
            }
        }
    }
}

/// # Safety
/// `stream` is the commands' context, or records for it. Their host buffers are the device's until they end.
unsafe fn enqueue(commands: &[Command], stream: Handle) -> Result<(), EngineError> {
    // SAFETY: a transfer's part lies inside its host buffer.
    commands.iter().try_for_each(|command| unsafe {
        match command {
            Command::Upload(part) => part.memory.upload(stream, part.host.address.add(part.offset)),
            Command::Launch(launch) => launch.enqueue(stream),
            Command::ReadBack(part) => {
                part.memory.read_back(stream, part.host.address.add(part.offset))
            }
        }
    })
}
