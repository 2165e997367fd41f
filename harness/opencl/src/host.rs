//! Host memory for a session's inputs and outputs.
#![allow(unsafe_code)]

use std::rc::Rc;

use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::memory::{
    Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem,
};
use opencl3::types::CL_NON_BLOCKING;
use overtake_array::{Array, DType, EngineError, HostMemory};

use crate::failed;
use crate::open_device::{OpenDevice, Queue};

pub(crate) struct HostBuffer {
    card: Rc<OpenDevice>,
    memory: Memory,
}

enum Memory {
    /// A driver's buffer. As the host's side of a copy it stays mapped and no kernel sees it, so a
    /// transfer cannot be skipped or hidden inside a kernel's time. In place, it is lent to kernels.
    Pinned {
        buffer: Rc<Buffer<u8>>,
        /// Null while it is lent.
        start: *mut u8,
        bytes: usize,
    },
    Pageable(Array),
}

impl Memory {
    fn pinned(buffer: Buffer<u8>, bytes: usize) -> Self {
        Self::Pinned { buffer: Rc::new(buffer), start: std::ptr::null_mut(), bytes }
    }
}

impl HostBuffer {
    pub fn new(
        card: &Rc<OpenDevice>,
        kind: HostMemory,
        dtype: DType,
        bytes: usize,
    ) -> Result<Self, EngineError> {
        let memory = match kind {
            HostMemory::Pageable => {
                Memory::Pageable(Array::zeros(dtype, &[bytes / dtype.bytes(1)]))
            }
            HostMemory::Pinned => Memory::pinned(
                card.buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes)?,
                bytes,
            ),
        };
        Self::mapped(card, memory)
    }

    /// One that stays on the host even while it is lent to a discrete card's kernels.
    pub fn staying(card: &Rc<OpenDevice>, bytes: usize) -> Result<Self, EngineError> {
        Self::mapped(card, Memory::pinned(card.buffer_on_host(bytes)?, bytes))
    }

    /// Every page is written once, since untouched pages copy faster than real data.
    fn mapped(card: &Rc<OpenDevice>, memory: Memory) -> Result<Self, EngineError> {
        let mut buffer = Self { card: Rc::clone(card), memory };
        // SAFETY: the queue finishes before the bytes are touched.
        let mapped = unsafe { buffer.reclaim(card.first()) };
        mapped.and(card.first().raw.finish()).map_err(failed("pinning host memory"))?;
        buffer.bytes().fill(0x3c);
        Ok(buffer)
    }

    /// Empty if a failed call has left the buffer with the device.
    pub fn bytes(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Pinned { start, .. } if start.is_null() => &mut [],
            // SAFETY: the buffer is mapped, and `&mut self` makes this the only borrow.
            Memory::Pinned { start, bytes, .. } => unsafe {
                std::slice::from_raw_parts_mut(*start, *bytes)
            },
            Memory::Pageable(array) => array.bytes_mut(),
        }
    }

    /// The buffer for kernels to use in place, between [`Self::lend`] and [`Self::reclaim`].
    pub fn lendable(&self) -> Option<Rc<Buffer<u8>>> {
        match &self.memory {
            Memory::Pinned { buffer, .. } => Some(Rc::clone(buffer)),
            Memory::Pageable(_) => None,
        }
    }

    /// Unmaps it, which on unified memory moves nothing.
    pub fn lend(&mut self, queue: &Queue) -> Result<Option<Event>, ClError> {
        let Memory::Pinned { buffer, start, .. } = &mut self.memory else { return Ok(None) };
        if start.is_null() {
            return Ok(None);
        }
        let start = std::mem::replace(start, std::ptr::null_mut());
        // SAFETY: `start` is this buffer's mapping, and `&mut self` shows that nothing borrows it.
        unsafe { queue.raw.enqueue_unmap_mem_object(buffer.get(), start.cast(), &[]) }.map(Some)
    }

    /// # Safety
    /// The bytes belong to the driver until `queue` has finished.
    pub unsafe fn reclaim(&mut self, queue: &Queue) -> Result<Option<Event>, ClError> {
        let Memory::Pinned { buffer, start, bytes } = &mut self.memory else { return Ok(None) };
        let mut mapped = std::ptr::null_mut();
        let flags = CL_MAP_READ | CL_MAP_WRITE;
        // SAFETY: the whole of a live buffer is mapped, and the caller waits for that.
        let event = unsafe {
            queue.raw.enqueue_map_buffer(
                buffer,
                CL_NON_BLOCKING,
                flags,
                0,
                *bytes,
                &mut mapped,
                &[],
            )
        }?;
        *start = mapped.cast();
        Ok(Some(event))
    }

    pub fn upload_now(&mut self, to: &Buffer<u8>) -> Result<(), EngineError> {
        write_now(&Rc::clone(&self.card), to, self.bytes())
    }

    pub fn download_now(&mut self, from: &Buffer<u8>) -> Result<(), EngineError> {
        let card = Rc::clone(&self.card);
        // SAFETY: the queue finishes before the bytes are touched.
        let queued = unsafe { card.read(card.first(), from, self.bytes()) };
        queued.and(card.first().raw.finish()).map_err(failed("reading back"))
    }
}

/// Returns once `bytes` are on the device.
pub(crate) fn write_now(
    card: &OpenDevice,
    to: &Buffer<u8>,
    bytes: &[u8],
) -> Result<(), EngineError> {
    // SAFETY: the queue finishes while `bytes` are still borrowed.
    let queued = unsafe { card.upload(card.first(), to, bytes) };
    queued.and(card.first().raw.finish()).map_err(failed("uploading"))
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        let card = Rc::clone(&self.card);
        // The buffer is released next either way.
        let _ = self.lend(card.first()).and_then(|_| card.first().raw.finish());
    }
}
