//! Work that belongs to no program: warming up, empty launches, poison and the probe's proof.
#![allow(unsafe_code)]

use std::rc::Rc;

use overtake_array::{EngineError, HostMemory, Setup};
use overtake_device::Proof;

use crate::generate::{THREADS, utility};
use crate::loader::Loader;
use crate::runtime::{HostBuffer, Memory};
use crate::script::{Command, Script, Transfer};
use crate::{Api, Kernel, Launch};

/// Turns of the warm-up kernel: some tens of microseconds on a card.
const TURNS: u32 = 4096;

/// Bytes sent over the link and back while warming up, to bring it to full speed.
const LINK_BYTES: usize = 1 << 20;

fn warming(blocks: usize, turns: u32) -> Launch {
    utility("warm_up", blocks, &[("turns", turns)])
}

fn proving(count: usize) -> Launch {
    utility("proof", count.div_ceil(THREADS), &[("count", count as u32)])
}

fn filling(words: usize, pattern: u32) -> Launch {
    utility("fill", words.div_ceil(THREADS), &[("count", words as u32), ("pattern", pattern)])
}

pub(crate) fn kernels() -> Vec<Kernel> {
    [warming(1, 0), proving(1), filling(1, 0)].map(|launch| launch.kernel).into()
}

/// # Safety
/// The launch writes only inside `memory`.
unsafe fn bound(
    loader: &Loader,
    launch: &Launch,
    memory: &Rc<Memory>,
) -> Result<Command, EngineError> {
    loader.prepare(kernels())?;
    // SAFETY: each of these kernels takes one buffer.
    unsafe { loader.bind(launch, vec![Rc::clone(memory)], &mut Setup::default()) }
        .map(Command::Launch)
}

/// A launch that does nothing.
pub(crate) fn empty(loader: &Loader) -> Result<Command, EngineError> {
    // SAFETY: with no turns it writes nothing.
    unsafe { bound(loader, &warming(1, 0), &Memory::new(&loader.context, 4)?) }
}

pub(crate) fn fill(
    loader: &Loader,
    memory: &Rc<Memory>,
    pattern: [u8; 4],
) -> Result<Command, EngineError> {
    // SAFETY: it writes so many words.
    unsafe { bound(loader, &filling(memory.bytes / 4, u32::from_ne_bytes(pattern)), memory) }
}

/// A moment's work, to raise a card's clocks and its link's speed.
pub(crate) fn warm_up(loader: &Loader) -> Result<Script, EngineError> {
    let memory = Memory::new(&loader.context, LINK_BYTES)?;
    let host = HostBuffer::new(&loader.context, HostMemory::Pinned, LINK_BYTES)?;
    let transfer = Transfer::new(&memory, &host, 0..LINK_BYTES)?;
    let blocks =
        if loader.accelerator.api == Api::Cpu { 1 } else { loader.accelerator.multiprocessors };
    assert!(4 * blocks * THREADS <= LINK_BYTES);
    // SAFETY: it writes a word for each thread.
    let work = unsafe { bound(loader, &warming(blocks, TURNS), &memory) }?;
    let commands = vec![work, Command::ReadBack(transfer.clone()), Command::Upload(transfer)];
    Script::new(&loader.context, vec![commands], false)
}

pub(crate) fn proof(loader: &Loader) -> Result<Proof, EngineError> {
    let memory = Memory::new(&loader.context, Proof::BYTES)?;
    let host = HostBuffer::new(&loader.context, HostMemory::Pinned, Proof::BYTES)?;
    let transfer = Transfer::new(&memory, &host, 0..Proof::BYTES)?;
    // SAFETY: it writes sixteen bytes for each element.
    let work = unsafe { bound(loader, &proving(Proof::ELEMENTS), &memory) }?;
    let commands = vec![Command::Upload(transfer.clone()), work, Command::ReadBack(transfer)];
    Script::new(&loader.context, vec![commands], false)?.run()?;
    // SAFETY: the script has ended.
    Proof::verify(unsafe { host.contents() }, THREADS)
}
