//! One set of device buffers, and the kernels that are bound to them.
#![allow(unsafe_code)]

use std::ops::Range;
use std::rc::Rc;

use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use overtake_array::EngineError;
use overtake_plan::BufferId;

use crate::compile::Compiled;
use crate::failed;
use crate::generate::{Kernel, Number};
use crate::launch_plan::LaunchPlan;
use crate::open_device::{OpenDevice, Queue};

/// By buffer; `None` where a chain keeps it in local memory, or where it is streamed.
pub(crate) type Buffers = Vec<Option<Rc<Buffer<u8>>>>;

pub(crate) struct BufferSet {
    buffers: Buffers,
    /// Those that streamed weights visit.
    pub slots: Vec<Buffer<u8>>,
    kernels: Vec<opencl3::kernel::Kernel>,
}

impl BufferSet {
    /// `buffers` are as large as the launch plan says.
    pub fn new(
        card: &OpenDevice,
        buffers: Buffers,
        launch_plan: &LaunchPlan,
        compiled: &[Compiled],
    ) -> Result<Self, EngineError> {
        let stream = &launch_plan.weight_stream;
        let slots = stream.slots.iter().map(|&bytes| card.buffer(CL_MEM_READ_WRITE, bytes));
        let slots = slots.collect::<Result<_, _>>()?;
        let kernels = compiled.iter().map(Compiled::kernel).collect::<Result<_, _>>()?;
        let set = Self { buffers, slots, kernels };
        for (at, (written, kernel)) in launch_plan.kernels.iter().zip(&set.kernels).enumerate() {
            let buffers = written.buffers.iter().map(|&id| match stream.slot(at, id) {
                Some(slot) => &set.slots[slot],
                None => set.buffer(id),
            });
            Self::bind(written, buffers, kernel).map_err(failed("binding a kernel's arguments"))?;
        }
        Ok(set)
    }

    pub fn buffer(&self, id: BufferId) -> &Buffer<u8> {
        self.buffers[id].as_ref().expect("it is neither local nor streamed")
    }

    fn bind<'a>(
        written: &Kernel,
        buffers: impl Iterator<Item = &'a Buffer<u8>>,
        kernel: &opencl3::kernel::Kernel,
    ) -> Result<(), ClError> {
        let last = written.last_argument();
        // SAFETY: a generated kernel takes these buffers and numbers, then two ulongs. The set
        // keeps the buffers alive for as long as the kernel.
        unsafe {
            for (index, buffer) in (0..).zip(buffers) {
                kernel.set_arg(index, &buffer.get())?;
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

    /// Queues every launch of `some` of the kernels that the set was made for.
    pub fn launch(
        &self,
        card: &OpenDevice,
        queue: &Queue,
        written: &[Kernel],
        some: Range<usize>,
        mut keep: impl FnMut(Option<Event>),
    ) -> Result<(), ClError> {
        for (written, kernel) in written[some.clone()].iter().zip(&self.kernels[some]) {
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
