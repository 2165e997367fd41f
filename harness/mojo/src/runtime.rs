//! The C interface of `runtime.mojo`: a device, its memory and its graphs.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use libloading::Library;
use overtake_array::{EngineError, HostMemory};

use crate::{Api, failed};

/// As in `interface.mojo`.
const REPLY_BYTES: usize = 2048;

/// Every buffer is a multiple of this long, so that kernels can fill and copy it by vectors.
const VECTOR_BYTES: usize = 16;

/// The address of an object on Mojo's heap.
pub(crate) type Handle = usize;

type Reply = *mut u8;
type Enqueue = unsafe extern "C" fn(caller: usize, context: Handle, branch: usize) -> usize;

macro_rules! interface {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        pub(crate) struct Runtime {
            library: &'static Library,
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Runtime {
            pub fn load(path: &Path) -> Result<Self, EngineError> {
                let library = open_library(path)?;
                // SAFETY: these are the signatures in `runtime.mojo`, whose hash names the library.
                unsafe {
                    Ok(Self {
                        library,
                        $($name: *library.get(stringify!($name).as_bytes()).map_err(failed)?,)*
                    })
                }
            }
        }
    };
}

interface! {
    count_devices(usize) -> usize;
    open_device(Reply, usize, usize) -> Handle;
    describe_card(Reply, Handle) -> usize;
    synchronize(Reply, Handle) -> usize;
    allocate(Reply, Handle, usize) -> Handle;
    first_bytes(Reply, Handle, usize) -> Handle;
    lend(Handle, *mut u8, usize) -> Handle;
    release_memory(Handle) -> ();
    allocate_pinned(Reply, Handle, usize, *mut *mut u8) -> Handle;
    release_pinned(Handle) -> ();
    upload(Reply, Handle, Handle, *const u8) -> usize;
    read_back(Reply, Handle, Handle, *mut u8) -> usize;
    record_graph(Reply, Handle, usize, Enqueue, usize) -> Handle;
    time_commands(Reply, Handle, Enqueue, usize) -> usize;
    replay_graph(Reply, Handle) -> usize;
    release_graph(Handle) -> ();
}

/// It stays loaded, since Mojo's runtime keeps threads.
pub(crate) fn open_library(path: &Path) -> Result<&'static Library, EngineError> {
    // SAFETY: the cache holds only what this crate has built.
    let library = unsafe { Library::new(path) }.map_err(|error| {
        failed(format!("a library of Mojo's cannot be loaded ({error}); delete its cache"))
    })?;
    Ok(Box::leak(Box::new(library)))
}

/// Calls a function of the interface. Gives its result, and what it replied.
fn replied(doing: &str, call: impl FnOnce(Reply) -> usize) -> Result<(usize, String), EngineError> {
    let mut reply = [0; REPLY_BYTES];
    let result = call(reply.as_mut_ptr());
    let text = CStr::from_bytes_until_nul(&reply).unwrap_or_default().to_string_lossy();
    match result {
        0 => Err(failed(format!("Mojo failed while {doing}: {}", text.replace('\n', " ")))),
        _ => Ok((result, text.into_owned())),
    }
}

pub(crate) fn checked(
    doing: &str,
    call: impl FnOnce(Reply) -> usize,
) -> Result<usize, EngineError> {
    replied(doing, call).map(|(result, _)| result)
}

/// Calls a function of the interface that calls `enqueue` in turn, through a function and a word.
fn calling_back(
    doing: &str,
    call: impl FnOnce(Reply, Enqueue, usize) -> usize,
    enqueue: &dyn Fn(Handle, usize) -> Result<(), EngineError>,
) -> Result<usize, EngineError> {
    type Caller<'a> = &'a mut dyn FnMut(Handle, usize) -> bool;
    unsafe extern "C" fn forward(caller: usize, context: Handle, branch: usize) -> usize {
        // SAFETY: it is the address of `caller` below, which outlives the call.
        unsafe { (*(caller as *mut Caller<'_>))(context, branch).into() }
    }
    let mut outcome = Ok(());
    let mut caller: Caller<'_> = &mut |context, branch| {
        outcome = enqueue(context, branch);
        outcome.is_ok()
    };
    let result = checked(doing, |reply| call(reply, forward, &raw mut caller as usize));
    outcome.and(result)
}

impl Runtime {
    pub fn count(&self, api: Api) -> usize {
        // SAFETY: it takes any of the APIs.
        unsafe { (self.count_devices)(api as usize) }
    }

    /// The folder that Mojo's own libraries were loaded from.
    pub fn home(&self) -> Result<PathBuf, EngineError> {
        // SAFETY: the symbol is never called, and `dladdr` leaves a C string where it succeeds.
        unsafe {
            let symbol = self.library.get(b"AsyncRT_DeviceContext_create").map_err(failed)?;
            let mut about: libc::Dl_info = std::mem::zeroed();
            if libc::dladdr(*symbol, &raw mut about) == 0 {
                return Err(failed("Mojo's runtime cannot be found"));
            }
            let file = Path::new(OsStr::from_bytes(CStr::from_ptr(about.dli_fname).to_bytes()));
            Ok(file.with_file_name(""))
        }
    }
}

/// An open device, with its one stream. It stays open until the process ends.
pub(crate) struct Context {
    runtime: Rc<Runtime>,
    pub handle: Handle,
}

pub(crate) struct Card {
    pub name: String,
    pub target: String,
    pub multiprocessors: usize,
    pub memory_bytes: u64,
    pub allocation_limit: u64,
}

impl Context {
    pub fn open(runtime: &Rc<Runtime>, api: Api, index: usize) -> Result<Rc<Self>, EngineError> {
        // SAFETY: a wrong index is an error.
        let open = |reply| unsafe { (runtime.open_device)(reply, api as usize, index) };
        Ok(Rc::new(Self {
            runtime: Rc::clone(runtime),
            handle: checked("opening a device", open)?,
        }))
    }

    pub fn card(&self) -> Result<Card, EngineError> {
        // SAFETY: the context is open.
        let describe = |reply| unsafe { (self.runtime.describe_card)(reply, self.handle) };
        let (_, text) = replied("asking what a card is", describe)?;
        let [name, target, units, memory, largest] = text.lines().collect::<Vec<_>>()[..] else {
            return Err(failed(format!("Mojo describes a card as {text:?}")));
        };
        Ok(Card {
            name: name.to_owned(),
            target: target.to_owned(),
            multiprocessors: units.parse().map_err(failed)?,
            memory_bytes: memory.parse().map_err(failed)?,
            allocation_limit: largest.parse().map_err(failed)?,
        })
    }

    /// The ticks of the device's timer over what `enqueue` puts on the stream.
    pub fn time(&self, enqueue: &dyn Fn() -> Result<(), EngineError>) -> Result<u64, EngineError> {
        // SAFETY: the context is open, and the function is called only until this returns.
        let time = |reply, function, caller| unsafe {
            (self.runtime.time_commands)(reply, self.handle, function, caller)
        };
        Ok(calling_back("timing commands", time, &|_, _| enqueue())? as u64 - 1)
    }

    pub fn synchronize(&self) -> Result<(), EngineError> {
        // SAFETY: the context is open.
        checked("running a call", |reply| unsafe { (self.runtime.synchronize)(reply, self.handle) })
            .map(drop)
    }
}

/// Bytes that kernels can use.
pub(crate) struct Memory {
    context: Rc<Context>,
    pub handle: Handle,
    pub bytes: usize,
    /// What it lies in, if that is the host's.
    _lender: Option<Rc<HostBuffer>>,
}

impl Memory {
    pub fn new(context: &Rc<Context>, bytes: usize) -> Result<Rc<Self>, EngineError> {
        let bytes = bytes.next_multiple_of(VECTOR_BYTES);
        // SAFETY: the context is open.
        let allocate = |reply| unsafe { (context.runtime.allocate)(reply, context.handle, bytes) };
        let handle = checked("allocating", allocate)?;
        Ok(Rc::new(Self { context: Rc::clone(context), handle, bytes, _lender: None }))
    }

    /// The buffer must be pinned, and the device must share the host's addresses.
    pub fn lent_by(host: &Rc<HostBuffer>) -> Rc<Self> {
        let HostBuffer { context, address, bytes, .. } = &**host;
        let bytes = bytes.next_multiple_of(VECTOR_BYTES);
        // SAFETY: so many bytes were allocated, and the result keeps them.
        let handle = unsafe { (context.runtime.lend)(context.handle, *address, bytes) };
        let _lender = Some(Rc::clone(host));
        Rc::new(Self { context: Rc::clone(context), handle, bytes, _lender })
    }

    /// A copy always takes a whole buffer, so a shorter one needs this.
    pub fn first(self: &Rc<Self>, bytes: usize) -> Result<Rc<Self>, EngineError> {
        if bytes >= self.bytes {
            return Ok(Rc::clone(self));
        }
        let context = Rc::clone(&self.context);
        // SAFETY: the part lies inside the whole, and Mojo keeps the whole for it.
        let part = |reply| unsafe { (context.runtime.first_bytes)(reply, self.handle, bytes) };
        let handle = checked("allocating", part)?;
        Ok(Rc::new(Self { context, handle, bytes, _lender: self._lender.clone() }))
    }

    /// Copies to its start, and waits.
    pub fn write(self: &Rc<Self>, bytes: &[u8]) -> Result<(), EngineError> {
        let part = self.first(bytes.len())?;
        // SAFETY: the part is no longer than `bytes`, and the copy ends before they are given up.
        unsafe { part.upload(self.context.handle, bytes.as_ptr()) }?;
        self.context.synchronize()
    }

    /// # Safety
    /// `stream` is an open context, and `from` has as many bytes as this until the copy has ended.
    pub unsafe fn upload(&self, stream: Handle, from: *const u8) -> Result<(), EngineError> {
        // SAFETY: the caller vouches for both.
        let copy =
            |reply| unsafe { (self.context.runtime.upload)(reply, stream, self.handle, from) };
        checked("uploading", copy).map(drop)
    }

    /// # Safety
    /// As for [`Self::upload`], and nothing else uses those bytes meanwhile.
    pub unsafe fn read_back(&self, stream: Handle, to: *mut u8) -> Result<(), EngineError> {
        // SAFETY: the caller vouches for both.
        let copy =
            |reply| unsafe { (self.context.runtime.read_back)(reply, stream, self.handle, to) };
        checked("reading back", copy).map(drop)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: nothing else has this handle.
        unsafe { (self.context.runtime.release_memory)(self.handle) }
    }
}

/// An input or an output on the host. Commands keep its address.
pub(crate) struct HostBuffer {
    context: Rc<Context>,
    pub address: *mut u8,
    pub bytes: usize,
    owner: Owner,
}

enum Owner {
    Pinned(Handle),
    Pageable { _words: Vec<u64> },
}

impl HostBuffer {
    pub fn new(
        context: &Rc<Context>,
        kind: HostMemory,
        bytes: usize,
    ) -> Result<Rc<Self>, EngineError> {
        let mut address = std::ptr::null_mut();
        let padded = bytes.next_multiple_of(VECTOR_BYTES);
        let owner = match kind {
            // SAFETY: the context is open, and the address is written before it returns.
            HostMemory::Pinned => Owner::Pinned(checked("pinning memory", |reply| unsafe {
                (context.runtime.allocate_pinned)(reply, context.handle, padded, &raw mut address)
            })?),
            HostMemory::Pageable => {
                let mut words = vec![0u64; padded / 8];
                address = words.as_mut_ptr().cast();
                Owner::Pageable { _words: words }
            }
        };
        // SAFETY: it has so many bytes.
        unsafe { address.write_bytes(0, bytes) };
        Ok(Rc::new(Self { context: Rc::clone(context), address, bytes, owner }))
    }

    /// # Safety
    /// No command runs, and no other slice of it is used, while the result lives.
    #[expect(clippy::mut_from_ref, reason = "commands share the buffer, and use it only in a call")]
    pub unsafe fn contents(&self) -> &mut [u8] {
        // SAFETY: it has so many bytes, and the caller vouches that they are free.
        unsafe { std::slice::from_raw_parts_mut(self.address, self.bytes) }
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        if let Owner::Pinned(handle) = self.owner {
            // SAFETY: nothing else has this handle.
            unsafe { (self.context.runtime.release_pinned)(handle) }
        }
    }
}

/// Commands that the driver takes as one.
pub(crate) struct Graph {
    runtime: Rc<Runtime>,
    handle: Handle,
}

impl Graph {
    /// `enqueue` gets a context that records, and a branch's number. The branches run at once.
    pub fn record(
        context: &Context,
        branches: usize,
        enqueue: &dyn Fn(Handle, usize) -> Result<(), EngineError>,
    ) -> Result<Self, EngineError> {
        let runtime = Rc::clone(&context.runtime);
        // SAFETY: the context is open, and the function is called only until this returns.
        let record = |reply, function, caller| unsafe {
            (runtime.record_graph)(reply, context.handle, branches, function, caller)
        };
        let handle = calling_back("recording a graph", record, enqueue)?;
        Ok(Self { runtime, handle })
    }

    /// # Safety
    /// All that its commands use is still there.
    pub unsafe fn replay(&self) -> Result<(), EngineError> {
        // SAFETY: the caller vouches for it.
        checked("launching a graph", |reply| unsafe {
            (self.runtime.replay_graph)(reply, self.handle)
        })
        .map(drop)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: nothing else has this handle.
        unsafe { (self.runtime.release_graph)(self.handle) }
    }
}
