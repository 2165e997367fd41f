//! Kernels as a device holds them: each is built if need be, and loaded once.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use overtake_array::{EngineError, Setup};

use crate::runtime::{Context, Handle, Memory, checked, open_library};
use crate::{Accelerator, Cache, Kernel, Launch, failed};

/// As in `launch.mojo`.
#[repr(C)]
struct Arguments {
    reply: *mut u8,
    context: Handle,
    loaded: *mut Handle,
    buffers: *const Handle,
    words: *const u32,
    blocks: usize,
}

struct Function {
    launch: unsafe extern "C" fn(*const Arguments) -> usize,
    loaded: Cell<Handle>,
    /// What loading it took.
    time: Cell<Duration>,
}

/// A launch with its buffers.
#[derive(Clone)]
pub(crate) struct Bound {
    function: Rc<Function>,
    handles: Vec<Handle>,
    numbers: Vec<u32>,
    blocks: usize,
    _memory: Vec<Rc<Memory>>,
}

pub(crate) struct Loader {
    pub context: Rc<Context>,
    pub accelerator: Accelerator,
    pub cache: Cache,
    functions: RefCell<HashMap<String, Rc<Function>>>,
}

impl Loader {
    pub fn new(context: Rc<Context>, accelerator: Accelerator, cache: Cache) -> Self {
        Self { context, accelerator, cache, functions: RefCell::default() }
    }

    /// Builds those that the cache lacks, together. The result has only the times of compiling.
    pub fn prepare(&self, mut kernels: Vec<Kernel>) -> Result<Setup, EngineError> {
        kernels.sort_by(|a, b| a.name.cmp(&b.name));
        kernels.dedup_by(|a, b| a.name == b.name);
        let mut setup = Setup::default();
        let functions = self.functions.borrow();
        let reused = kernels.iter().filter_map(|kernel| functions.get(&kernel.name));
        setup.compile_reused = reused.map(|function| function.time.get()).sum();
        let start = Instant::now();
        self.cache.build(
            &self.cache.missing(kernels, &self.accelerator),
            &self.accelerator,
            drop,
        )?;
        setup.compile = start.elapsed() + setup.compile_reused;
        Ok(setup)
    }

    /// Its kernel has been prepared. The time that loading it takes, the first time, is added to `setup`.
    ///
    /// # Safety
    /// The buffers are those that the launch was written for.
    pub unsafe fn bind(
        &self,
        launch: &Launch,
        memory: Vec<Rc<Memory>>,
        setup: &mut Setup,
    ) -> Result<Bound, EngineError> {
        let start = Instant::now();
        let name = &launch.kernel.name;
        let known = self.functions.borrow().get(name).cloned();
        let function = match &known {
            Some(function) => Rc::clone(function),
            None => {
                let library = open_library(&self.cache.path(&launch.kernel, &self.accelerator))?;
                // SAFETY: `library_source` gives every kernel such a function.
                let launch =
                    *unsafe { library.get(format!("launch_{name}").as_bytes()) }.map_err(failed)?;
                Rc::new(Function { launch, loaded: Cell::new(0), time: Cell::default() })
            }
        };
        let bound = Bound {
            function,
            handles: memory.iter().map(|memory| memory.handle).collect(),
            numbers: launch.numbers.clone(),
            blocks: launch.blocks(),
            _memory: memory,
        };
        if known.is_none() {
            if self.accelerator.api != crate::Api::Cpu {
                // SAFETY: the context is open.
                unsafe { Bound { blocks: 0, ..bound.clone() }.enqueue(self.context.handle) }?;
            }
            bound.function.time.set(start.elapsed());
            setup.compile += bound.function.time.get();
            self.functions.borrow_mut().insert(name.clone(), Rc::clone(&bound.function));
        }
        Ok(bound)
    }
}

impl Bound {
    /// # Safety
    /// `stream` is the device's context, or one that records for it.
    pub unsafe fn enqueue(&self, stream: Handle) -> Result<(), EngineError> {
        let launch = |reply| {
            let arguments = Arguments {
                reply,
                context: stream,
                loaded: self.function.loaded.as_ptr(),
                buffers: self.handles.as_ptr(),
                words: self.numbers.as_ptr(),
                blocks: self.blocks,
            };
            // SAFETY: whoever bound it vouched for the buffers, and the numbers came with the kernel.
            unsafe { (self.function.launch)(&raw const arguments) }
        };
        checked("launching a kernel", launch).map(drop)
    }
}
