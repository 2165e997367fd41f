//! One set of device buffers, and the kernels that are bound to them.
#![allow(unsafe_code)]

use std::rc::Rc;

use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::memory::{Buffer, ClMem};
use overtake_array::EngineError;
use overtake_plan::BufferId;

use crate::compile::Compiled;
use crate::failed;
use crate::generate::{Kernel, Number};
use crate::open_device::{OpenDevice, Queue};

/// By buffer; `None` where a chain keeps it in local memory.
pub(crate) type Buffers = Vec<Option<Rc<Buffer<u8>>>>;

pub(crate) struct BufferSet {
    buffers: Buffers,
    kernels: Vec<opencl3::kernel::Kernel>,
}

impl BufferSet {
    /// `buffers` are as large as the launch plan of the `written` kernels says.
    pub fn new(
        buffers: Buffers,
        written: &[Kernel],
        compiled: &[Compiled],
    ) -> Result<Self, EngineError> {
        let kernels = compiled.iter().map(Compiled::kernel).collect::<Result<_, _>>()?;
        let buffer_set = Self { buffers, kernels };
        for (written, kernel) in written.iter().zip(&buffer_set.kernels) {
            buffer_set.bind(written, kernel).map_err(failed("binding a kernel's arguments"))?;
        }
        Ok(buffer_set)
    }

    pub fn buffer(&self, id: BufferId) -> &Buffer<u8> {
        self.buffers[id].as_ref().expect("only a chain's scratch is local")
    }

    fn bind(&self, written: &Kernel, kernel: &opencl3::kernel::Kernel) -> Result<(), ClError> {
        let last = written.last_argument();
        // SAFETY: a generated kernel takes these buffers and numbers, then two ulongs. The set
        // keeps the buffers alive for as long as the kernel.
        unsafe {
            for (index, &buffer) in (0..).zip(&written.buffers) {
                kernel.set_arg(index, &self.buffer(buffer).get())?;
            }
            for (index, number) in (written.buffers.len() as u32..).zip(&written.numbers) {
                match number {
                    Number::Float(x) => kernel.set_arg(index, x),
                    Number::Double(x) => kernel.set_arg(index, x),
                    Number::Long(n) => kernel.set_arg(index, n),
                    Number::Index(n) => kernel.set_arg(index, n),
                    Number::WideIndex(n) => kernel.set_arg(index, n),
                }?;
            }
            kernel.set_arg(last - 1, &written.size)?;
            kernel.set_arg(last, &0u64)
        }
    }

    /// Queues every launch of the kernels that the set was made for.
    pub fn launch(
        &self,
        card: &OpenDevice,
        queue: &Queue,
        written: &[Kernel],
        mut keep: impl FnMut(Option<Event>),
    ) -> Result<(), ClError> {
        for (written, kernel) in written.iter().zip(&self.kernels) {
            for groups in written.launches() {
                // SAFETY: the arguments are bound, and the kernels were written for these buffers.
                unsafe {
                    if groups.len() < written.groups {
                        kernel.set_arg(written.last_argument(), &(groups.start as u64))?;
                    }
                    let items = groups.len() * written.group;
                    let group = written.group;
                    keep(card.launch(queue, kernel, items, Some(&group))?);
                }
            }
        }
        Ok(())
    }
}
