//! Work that belongs to no program: warming up, empty launches, copies, poison and the probe's proof.
#![allow(unsafe_code)]

use std::rc::Rc;

use overtake_array::{EngineError, HostMemory, Setup};
use overtake_device::Proof;

use crate::generate::{THREADS, utility};
use crate::loader::Loader;
use crate::runtime::{HostBuffer, Memory};
use crate::script::{Command, Script, Transfer};
use crate::{Api, Kernel, Launch};

/// Turns of the warm-up kernel in one unit of work: some microseconds on a card.
const TURNS: u32 = 256;

/// Bytes sent over the link and back while warming up, to bring it to full speed.
const LINK_BYTES: usize = 1 << 20;

fn warming(blocks: usize, turns: u32) -> Launch {
    utility("warm_up", &["results"], blocks, &[("turns", turns)])
}

fn proving(count: usize) -> Launch {
    utility("proof", &["results"], count.div_ceil(THREADS), &[("count", count as u32)])
}

fn filling(words: usize, pattern: u32) -> Launch {
    utility(
        "fill",
        &["results"],
        words.div_ceil(THREADS),
        &[("count", words as u32), ("pattern", pattern)],
    )
}

fn copying(words: usize) -> Launch {
    utility("copy", &["source", "results"], words.div_ceil(4 * THREADS), &[("count", words as u32)])
}

pub(crate) fn kernels() -> Vec<Kernel> {
    [warming(1, 0), proving(1), filling(1, 0), copying(1)].map(|launch| launch.kernel).into()
}

/// # Safety
/// The launch stays inside these buffers, and takes as many.
unsafe fn bound(
    loader: &Loader,
    launch: &Launch,
    memory: &[&Rc<Memory>],
) -> Result<Command, EngineError> {
    loader.prepare(kernels())?;
    let memory = memory.iter().copied().cloned().collect();
    // SAFETY: the caller vouches for them.
    unsafe { loader.bind(launch, memory, &mut Setup::default()) }.map(Command::Launch)
}

/// A launch that does nothing.
pub(crate) fn empty(loader: &Loader) -> Result<Command, EngineError> {
    // SAFETY: with no turns it writes nothing.
    unsafe { bound(loader, &warming(1, 0), &[&Memory::new(&loader.context, 4)?]) }
}

pub(crate) fn fill(
    loader: &Loader,
    memory: &Rc<Memory>,
    pattern: [u8; 4],
) -> Result<Command, EngineError> {
    // SAFETY: it writes so many words.
    unsafe { bound(loader, &filling(memory.bytes / 4, u32::from_ne_bytes(pattern)), &[memory]) }
}

pub(crate) fn copy(
    loader: &Loader,
    from: &Rc<Memory>,
    to: &Rc<Memory>,
) -> Result<Command, EngineError> {
    // SAFETY: both have so many words, in whole vectors.
    unsafe { bound(loader, &copying(from.bytes.min(to.bytes) / 4), &[from, to]) }
}

/// Work in proportion to `amount`.
pub(crate) fn work(loader: &Loader, amount: u32) -> Result<Command, EngineError> {
    let is_cpu = loader.accelerator.api == Api::Cpu;
    let blocks = if is_cpu { 1 } else { loader.accelerator.multiprocessors };
    let memory = Memory::new(&loader.context, 4 * blocks * THREADS)?;
    // SAFETY: it writes a word for each thread.
    unsafe { bound(loader, &warming(blocks, amount.saturating_mul(TURNS)), &[&memory]) }
}

/// A moment's work, to raise a card's clocks and its link's speed.
pub(crate) fn warm_up(loader: &Loader) -> Result<Script, EngineError> {
    let memory = Memory::new(&loader.context, LINK_BYTES)?;
    let host = HostBuffer::new(&loader.context, HostMemory::Pinned, LINK_BYTES)?;
    let transfer = Transfer::new(&memory, &host, 0..LINK_BYTES)?;
    let commands =
        vec![work(loader, 16)?, Command::ReadBack(transfer.clone()), Command::Upload(transfer)];
    Script::new(&loader.context, vec![commands], false)
}

pub(crate) fn proof(loader: &Loader) -> Result<Proof, EngineError> {
    let memory = Memory::new(&loader.context, Proof::BYTES)?;
    let host = HostBuffer::new(&loader.context, HostMemory::Pinned, Proof::BYTES)?;
    let transfer = Transfer::new(&memory, &host, 0..Proof::BYTES)?;
    // SAFETY: it writes sixteen bytes for each element.
    let work = unsafe { bound(loader, &proving(Proof::ELEMENTS), &[&memory]) }?;
    let commands = vec![Command::Upload(transfer.clone()), work, Command::ReadBack(transfer)];
    Script::new(&loader.context, vec![commands], false)?.run()?;
    // SAFETY: the script has ended.
    Proof::verify(unsafe { host.contents() }, THREADS)
}
