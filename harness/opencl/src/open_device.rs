//! An open device: its context, its queues, and a tally of all that it is asked to do.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{null, null_mut};

use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::error_codes::{CL_SUCCESS, ClError, DLOPEN_FUNCTION_NOT_AVAILABLE};
use opencl3::event::Event;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_NON_BLOCKING, cl_context, cl_event, cl_int, cl_mem};
use overtake_array::EngineError;

use crate::failed;
use overtake_device::MOST_QUEUES;

pub(crate) const BUILD_OPTIONS: &str = "-cl-std=CL1.2 -w";

/// What the driver has been asked to do. `.clippy.toml` forbids asking it anywhere but here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub launches: u64,
    pub uploaded_bytes: u64,
    pub read_bytes: u64,
    pub compilations: u64,
}

pub(crate) struct OpenDevice {
    pub context: Context,
    /// Headline times come from these queues: profiling can double a small call.
    pub plain: Vec<Queue>,
    pub profiled: Vec<Queue>,
    pub tally: Cell<Tally>,
    /// Launches are then tallied, and go no further.
    pub withholds_launches: Cell<bool>,
}

/// An in-order queue. Only a profiled one gives events, since asking for one slows a command.
pub(crate) struct Queue {
    pub raw: CommandQueue,
    profiled: bool,
}

/// A queued command, with its event if the queue is profiled.
pub(crate) type Queued = Result<Option<Event>, ClError>;

impl OpenDevice {
    pub fn open(device: Device) -> Result<Self, EngineError> {
        let context = Context::from_device(&device).map_err(failed("creating a context"))?;
        // OpenCL 2.0 deprecates this call, but its replacement is missing from 1.2.
        #[allow(deprecated)]
        let queue = |profiled| {
            let properties = if profiled { CL_QUEUE_PROFILING_ENABLE } else { 0 };
            let raw = CommandQueue::create_default(&context, properties);
            raw.map(|raw| Queue { raw, profiled }).map_err(failed("creating a queue"))
        };
        let queues = |profiled| (0..MOST_QUEUES).map(|_| queue(profiled)).collect::<Result<_, _>>();
        let plain = queues(false)?;
        let profiled = queues(true)?;
        Ok(Self {
            context,
            plain,
            profiled,
            tally: Cell::default(),
            withholds_launches: false.into(),
        })
    }

    /// The queue for work that is waited for at once.
    pub fn first(&self) -> &Queue {
        &self.plain[0]
    }

    pub fn buffer(&self, flags: u64, bytes: usize) -> Result<Buffer<u8>, EngineError> {
        // SAFETY: no flag that reads a host pointer is used, and none is given.
        unsafe { Buffer::create(&self.context, flags, bytes, null_mut()) }
            .map_err(failed("allocating a buffer"))
    }

    /// A buffer that stays in pinned host memory, by the extension `cl_nv_create_buffer`.
    pub fn buffer_on_host(&self, bytes: usize) -> Result<Buffer<u8>, EngineError> {
        type Create =
            unsafe extern "C" fn(cl_context, u64, u64, usize, *mut c_void, *mut cl_int) -> cl_mem;
        const LOCATION_HOST: u64 = 1;
        let create = || {
            let platform = Device::new(self.context.default_device()).platform()?;
            let driver = cl3::load_library().as_ref().ok();
            let name = c"clCreateBufferNV".as_ptr();
            let address = driver
                .and_then(|driver| driver.clGetExtensionFunctionAddressForPlatform(platform, name));
            let address = address.filter(|address| !address.is_null());
            let address = address.ok_or(ClError(DLOPEN_FUNCTION_NOT_AVAILABLE))?;
            let mut status = CL_SUCCESS;
            // SAFETY: the extension gives the function this type, and no host pointer is passed.
            let memory = unsafe {
                let create = std::mem::transmute::<*mut c_void, Create>(address);
                create(
                    self.context.get(),
                    CL_MEM_READ_WRITE,
                    LOCATION_HOST,
                    bytes,
                    null_mut(),
                    &mut status,
                )
            };
            if status == CL_SUCCESS { Ok(Buffer::new(memory)) } else { Err(ClError(status)) }
        };
        create().map_err(failed("allocating a buffer on the host"))
    }

    /// Returns once the buffer's first `bytes` hold the pattern, or as much of its start as divides
    /// them.
    pub fn fill(&self, buffer: &Buffer<u8>, pattern: [u8; 4], bytes: usize) -> Result<(), ClError> {
        let queue = &self.first().raw;
        let size = 1 << (bytes | 4).trailing_zeros();
        // SAFETY: the pattern is copied before the call returns, and the driver checks the length.
        unsafe {
            self.first().command(|driver, event| {
                let to = buffer.get();
                let pattern = pattern.as_ptr().cast();
                driver.clEnqueueFillBuffer(
                    queue.get(),
                    to,
                    pattern,
                    size,
                    0,
                    bytes,
                    0,
                    null(),
                    event,
                )
            })
        }?;
        queue.finish()
    }
}

#[allow(clippy::disallowed_methods)]
impl OpenDevice {
    pub fn build(&self, source: &str) -> Result<Program, EngineError> {
        self.tally.update(|so_far| Tally { compilations: so_far.compilations + 1, ..so_far });
        Program::create_and_build_from_source(&self.context, source, BUILD_OPTIONS)
            .map_err(|log| EngineError::Failed(format!("a kernel did not compile: {}", log.trim())))
    }

    /// # Safety
    /// `bytes` belong to the driver until `queue` has finished.
    pub unsafe fn upload(&self, queue: &Queue, to: &Buffer<u8>, bytes: &[u8]) -> Queued {
        let count = bytes.len();
        let from = bytes.as_ptr().cast();
        self.tally.update(|t| Tally { uploaded_bytes: t.uploaded_bytes + count as u64, ..t });
        let raw = queue.raw.get();
        let to = to.get();
        // SAFETY: the caller keeps `bytes` alive, and the driver checks their length.
        unsafe {
            queue.command(|driver, event| {
                driver.clEnqueueWriteBuffer(
                    raw,
                    to,
                    CL_NON_BLOCKING,
                    0,
                    count,
                    from,
                    0,
                    null(),
                    event,
                )
            })
        }
    }

    /// # Safety
    /// As for [`Self::upload`].
    pub unsafe fn read(&self, queue: &Queue, from: &Buffer<u8>, bytes: &mut [u8]) -> Queued {
        let count = bytes.len();
        let to = bytes.as_mut_ptr().cast();
        self.tally.update(|t| Tally { read_bytes: t.read_bytes + count as u64, ..t });
        let raw = queue.raw.get();
        let from = from.get();
        // SAFETY: the caller keeps `bytes` alive, and the driver checks their length.
        unsafe {
            queue.command(|driver, event| {
                driver.clEnqueueReadBuffer(
                    raw,
                    from,
                    CL_NON_BLOCKING,
                    0,
                    count,
                    to,
                    0,
                    null(),
                    event,
                )
            })
        }
    }

    /// With no `group`, the driver chooses one.
    ///
    /// # Safety
    /// The kernel's arguments are set, and this many items stay inside its buffers.
    pub unsafe fn launch(
        &self,
        queue: &Queue,
        kernel: &Kernel,
        items: usize,
        group: Option<&usize>,
    ) -> Queued {
        self.tally.update(|so_far| Tally { launches: so_far.launches + 1, ..so_far });
        if self.withholds_launches.get() {
            return Ok(None);
        }
        let raw = queue.raw.get();
        let group = group.map_or(null(), std::ptr::from_ref);
        // SAFETY: the caller vouches for the kernel, and the sizes outlive the call.
        unsafe {
            queue.command(|driver, event| {
                driver.clEnqueueNDRangeKernel(
                    raw,
                    kernel.get(),
                    1,
                    null(),
                    &items,
                    group,
                    0,
                    null(),
                    event,
                )
            })
        }
    }
}

impl Queue {
    pub fn is_profiled(&self) -> bool {
        self.profiled
    }

    /// Rusticl 22.3's `clFinish` returns at once if every command has been flushed already. So it is
    /// given one more to wait for.
    pub fn finish_flushed(&self) -> Result<(), ClError> {
        // SAFETY: the barrier waits for no list of events.
        let barrier = unsafe {
            self.command(|driver, event| {
                driver.clEnqueueBarrierWithWaitList(self.raw.get(), 0, null(), event)
            })
        };
        barrier.and(self.raw.finish())
    }

    /// An event that follows all the commands so far. Another queue may wait for it.
    pub fn marker(&self) -> Result<Event, ClError> {
        // SAFETY: the marker waits for no list of events.
        let event = unsafe { self.raw.enqueue_marker_with_wait_list(&[]) }?;
        self.raw.flush().map(|()| event)
    }

    /// Holds later commands back until the event.
    pub fn wait_for(&self, event: &Event) -> Result<(), ClError> {
        // SAFETY: the event is alive, and the driver keeps it for as long as it needs it.
        unsafe { self.raw.enqueue_barrier_with_wait_list(&[event.get()]) }.map(drop)
    }

    /// # Safety
    /// `enqueue` makes one sound call of the driver, and gives it the place for the event.
    unsafe fn command(
        &self,
        enqueue: impl FnOnce(&cl3::OpenClRuntime, *mut cl_event) -> Option<cl_int>,
    ) -> Queued {
        let mut event: cl_event = null_mut();
        let place = if self.profiled { &raw mut event } else { null_mut() };
        match cl3::load_library().as_ref().ok().and_then(|driver| enqueue(driver, place)) {
            Some(CL_SUCCESS) => Ok(self.profiled.then(|| Event::new(event))),
            status => Err(ClError(status.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE))),
        }
    }
}

/// The ticks from an event's start to its end; `None` if the driver did not fill them in.
pub(crate) fn ticks(event: &Event) -> Option<Range<u64>> {
    let start = event.profiling_command_start().ok()?;
    let end = event.profiling_command_end().ok()?;
    (end > 0 && start <= end).then_some(start..end)
}
