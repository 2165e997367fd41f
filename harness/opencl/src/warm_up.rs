//! Work that keeps a device busy: to raise its clocks, to calibrate its timer, and to show what
//! launching alone costs.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::rc::Rc;

use opencl3::event::Event;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use overtake_array::{DType, EngineError, HostMemory};

use crate::failed;
use crate::host::HostBuffer;
use crate::open_device::{OpenDevice, ticks};
use overtake_device::Facts;

/// Turns of the warm-up kernel in one unit of work: some microseconds on any device.
const TURNS: u32 = 256;

/// Bytes sent over the link and back while warming up, to bring it to full speed.
const LINK_BYTES: usize = 1 << 20;

/// Work that belongs to no program. It is compiled on first use, and so is no part of setup.
pub(crate) struct WarmUp {
    card: Rc<OpenDevice>,
    items: usize,
    link: bool,
    parts: RefCell<Option<Parts>>,
}

struct Parts {
    kernel: Kernel,
    empty: Rc<Kernel>,
    device: Buffer<u8>,
    host: HostBuffer,
}

impl WarmUp {
    pub fn new(card: Rc<OpenDevice>, facts: &Facts) -> Self {
        let per_unit = if facts.local_bytes == 0 { 8 } else { 256 };
        let items = (facts.compute_units * per_unit).min(LINK_BYTES / size_of::<u32>());
        Self { card, items, link: !facts.unified_memory, parts: RefCell::new(None) }
    }

    /// Runs `amount` units and waits. Returns the ticks that they took.
    pub fn fenced(&self, amount: u32) -> Result<Option<u64>, EngineError> {
        self.with_parts(|parts| {
            Ok(self.launch(parts, amount)?.as_ref().and_then(ticks).map(|t| t.end - t.start))
        })
    }

    pub fn exercise(&self) -> Result<(), EngineError> {
        self.with_parts(|parts| {
            self.launch(parts, 16)?;
            if self.link {
                parts.host.download_now(&parts.device)?;
                parts.host.upload_now(&parts.device)?;
            }
            Ok(())
        })
    }

    /// A kernel that does nothing, with its argument set.
    pub fn empty(&self) -> Result<Rc<Kernel>, EngineError> {
        self.with_parts(|parts| Ok(Rc::clone(&parts.empty)))
    }

    fn launch(&self, parts: &Parts, amount: u32) -> Result<Option<Event>, EngineError> {
        let queue = &self.card.profiled[0];
        // SAFETY: the arguments are those of `warm_up.cl`, and the buffer holds a uint for each item.
        let event = unsafe {
            parts.kernel.set_arg(0, &parts.device.get()).and_then(|()| {
                parts.kernel.set_arg(1, &amount.saturating_mul(TURNS))?;
                self.card.launch(queue, &parts.kernel, self.items, None)
            })
        };
        event.and_then(|event| queue.raw.finish().map(|()| event)).map_err(failed("warming up"))
    }

    fn with_parts<T>(
        &self,
        work: impl FnOnce(&mut Parts) -> Result<T, EngineError>,
    ) -> Result<T, EngineError> {
        let mut parts = self.parts.borrow_mut();
        if let Some(parts) = &mut *parts {
            return work(parts);
        }
        let program = self.card.build(include_str!("kernels/warm_up.cl"))?;
        let empty = Kernel::create(&program, "empty").map_err(failed("creating a kernel"))?;
        // SAFETY: the kernel takes one uint.
        unsafe { empty.set_arg(0, &0u32) }.map_err(failed("binding a kernel's arguments"))?;
        let mut new = Parts {
            empty: Rc::new(empty),
            kernel: Kernel::create(&program, "warm_up").map_err(failed("creating a kernel"))?,
            device: self.card.buffer(CL_MEM_READ_WRITE, LINK_BYTES)?,
            host: HostBuffer::new(&self.card, HostMemory::Pinned, DType::Int, LINK_BYTES)?,
        };
        new.host.upload_now(&new.device)?;
        work(parts.insert(new))
    }
}
