//! Measures a device's limits by the host's clock, and proves that it does what it is given.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use overtake_array::{DType, EngineError, HostMemory, SplitMix64};

use crate::host::{HostBuffer, write_now};
use crate::{OpenCl, failed};
use overtake_device::{Facts, Measured, Proof};

/// Each figure is the best or the median of what fits in this time, and of at least `FEWEST` tries.
const PATIENCE: Duration = Duration::from_millis(250);
const FEWEST: usize = 5;

/// Long enough that a transfer's fixed cost is lost in it.
const LINK_BYTES: u64 = 64 << 20;

/// Several times any cache.
const MEMORY_BYTES: u64 = 1 << 30;

/// A timed launch lasts about this long: far more than launching, and far less than a watchdog allows.
const LAUNCH_TIME: Duration = Duration::from_millis(10);

const CHAINS: usize = 12;
const REPEATS: usize = 32;

pub struct Probed {
    /// As the driver declares them and the machine file amends them, but for the group's width, which a compiled kernel gives.
    pub facts: Facts,
    /// All but the timer's scale.
    pub measured: Measured,
    pub proof: Proof,
}

struct Probe<'a> {
    engine: &'a OpenCl,
    program: Program,
    /// What its arithmetic is in, and how many of those make a vector.
    real: DType,
    width: usize,
    /// The loads of one item of the reading kernel.
    turns: usize,
}

impl OpenCl {
    /// `step` hears what is measured next.
    #[doc(hidden)]
    pub fn probe(&self, mut step: impl FnMut(&str)) -> Result<Probed, EngineError> {
        let probe = Probe::new(self, DType::Float)?;
        let mut facts = self.facts.clone();
        let mut measured = Measured::default();
        step("the proof");
        let proof = probe.proof()?;
        let multiple = probe
            .kernel("arithmetic")?
            .get_work_group_size_multiple(self.card.context.default_device());
        facts.group_width = multiple.map_err(failed("asking a kernel's width"))?.max(1);
        // This also raises the clocks for what follows.
        step("arithmetic");
        measured.arithmetic_gflop_s = Some(rounded(probe.arithmetic()? / 1e9));
        if self.facts.f64 {
            measured.f64_gflop_s =
                Some(rounded(Probe::new(self, DType::Double)?.arithmetic()? / 1e9));
        }
        if self.facts.matrix_instruction {
            measured.matrix_gflop_s = Some(rounded(probe.matrices()? / 1e9));
        }
        step("memory");
        measured.memory_gb_s = Some(rounded(probe.memory()? / 1e9));
        step("launches");
        measured.launch_us = Some(rounded(probe.launch()? * 1e6));
        step("the link");
        let link = |kind| probe.link(kind).map(|rates| rates.map(|rate| Some(rounded(rate / 1e9))));
        [measured.pinned_upload_gb_s, measured.pinned_readback_gb_s] = link(HostMemory::Pinned)?;
        [measured.pageable_upload_gb_s, measured.pageable_readback_gb_s] =
            link(HostMemory::Pageable)?;
        Ok(Probed { facts, measured, proof })
    }
}

impl<'a> Probe<'a> {
    fn new(engine: &'a OpenCl, real: DType) -> Result<Self, EngineError> {
        let facts = &engine.facts;
        let width = 1 << facts.vector_width.min(16).ilog2();
        let turns = if facts.local_bytes == 0 { 4096 } else { 16 };
        let (name, width) = match real {
            DType::Double => ("double", usize::max(width / 2, 1)),
            _ => ("float", width),
        };
        let source = format!(
            "{}typedef {name} real;\ntypedef {name}{} vector_t;\ntypedef float{} load_t;\n\
             #define TURNS {turns}\n#define CHAINS {CHAINS}\n#define REPEATS {REPEATS}\n{}{}",
            if real == DType::Double {
                "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
            } else {
                ""
            },
            if width == 1 { String::new() } else { width.to_string() },
            width.max(4),
            if facts.matrix_instruction {
                concat!("#define MATRICES\n", include_str!("kernels/matrix.cl"))
            } else {
                ""
            },
            include_str!("kernels/probe.cl"),
        );
        Ok(Self { engine, program: engine.card.build(&source)?, real, width, turns })
    }

    fn proof(&self) -> Result<Proof, EngineError> {
        let card = &self.engine.card;
        let kernel = self.kernel("proof")?;
        let bytes = Proof::BYTES;
        let group = self.group(&kernel, 256)?;
        let mut host = HostBuffer::new(card, HostMemory::Pageable, DType::Float, bytes)?;
        let buffer = card.buffer(CL_MEM_READ_WRITE, bytes)?;
        host.upload_now(&buffer)?;
        let groups = Proof::ELEMENTS.div_ceil(group);
        // SAFETY: the kernel writes sixteen bytes for each of its count, and no more.
        unsafe { self.run(&kernel, &buffer, Proof::ELEMENTS as u32, [groups, group], 1) }?;
        host.download_now(&buffer)?;
        Proof::verify(host.bytes(), group)
    }

    /// Seconds: the median, since every call pays it.
    fn launch(&self) -> Result<f64, EngineError> {
        let kernel = self.kernel("nothing")?;
        let buffer = self.engine.card.buffer(CL_MEM_READ_WRITE, 4)?;
        // SAFETY: the kernel touches nothing.
        let times = times(|| unsafe { self.run(&kernel, &buffer, 0, [1, 1], 1) })?;
        Ok(times[times.len() / 2])
    }

    /// Bytes a second, up and back.
    fn link(&self, kind: HostMemory) -> Result<[f64; 2], EngineError> {
        let card = &self.engine.card;
        let bytes = self.affordable(LINK_BYTES);
        let mut host = HostBuffer::new(card, kind, DType::Float, bytes)?;
        scramble(host.bytes());
        let sent = host.bytes().to_vec();
        let buffer = card.buffer(CL_MEM_READ_WRITE, bytes)?;
        let up = times(|| host.upload_now(&buffer))?[0];
        host.bytes().fill(0);
        let back = times(|| host.download_now(&buffer))?[0];
        if host.bytes() != sent {
            return Err(EngineError::Failed(format!(
                "what went up from {kind} memory came back changed"
            )));
        }
        Ok([up, back].map(|seconds| bytes as f64 / seconds))
    }

    /// Bytes a second that kernels read.
    fn memory(&self) -> Result<f64, EngineError> {
        let card = &self.engine.card;
        let kernel = self.kernel("reading")?;
        let group =
            self.group(&kernel, if self.engine.facts.local_bytes == 0 { 1 } else { 256 })?;
        let stretch = group * self.turns * self.width.max(4) * size_of::<f32>();
        let groups = (self.affordable(MEMORY_BYTES) / stretch).max(1);
        // Some devices compress what repeats, or never fetch pages that were not written.
        let mut contents = vec![0; groups * stretch];
        scramble(&mut contents);
        let buffer = card.buffer(CL_MEM_READ_WRITE, contents.len())?;
        write_now(card, &buffer, &contents)?;
        // SAFETY: each group reads one stretch, and the buffer holds that many.
        let read = |launches| unsafe { self.run(&kernel, &buffer, 0, [groups, group], launches) };
        let launches = enough(read)?;
        Ok((launches * contents.len()) as f64 / times(|| read(launches))?[0])
    }

    /// Operations a second.
    fn arithmetic(&self) -> Result<f64, EngineError> {
        self.rate("arithmetic", self.real.bytes(self.width), 2 * self.width)
    }

    /// Each item has a 32nd of an instruction's 16 × 8 × 16 multiply-adds.
    fn matrices(&self) -> Result<f64, EngineError> {
        self.rate("matrices", 16, 128)
    }

    /// For a kernel whose vectors have these `bytes`, and each of whose steps these `operations`.
    fn rate(&self, name: &str, bytes: usize, operations: usize) -> Result<f64, EngineError> {
        let facts = &self.engine.facts;
        let kernel = self.kernel(name)?;
        let group = self.group(&kernel, if facts.local_bytes == 0 { 1 } else { 256 })?;
        let groups = 32 * facts.compute_units;
        let mut contents = vec![0; (CHAINS + groups * group) * bytes];
        scramble(&mut contents);
        let buffer = self.engine.card.buffer(CL_MEM_READ_WRITE, contents.len())?;
        write_now(&self.engine.card, &buffer, &contents)?;
        // SAFETY: the buffer holds a vector for each chain, and then one for each item.
        let compute =
            |turns: usize| unsafe { self.run(&kernel, &buffer, turns as u32, [groups, group], 1) };
        let turns = enough(compute)?;
        let operations = (operations * CHAINS * REPEATS * groups * group) as f64 * turns as f64;
        Ok(operations / times(|| compute(turns))?[0])
    }

    fn affordable(&self, bytes: u64) -> usize {
        let facts = &self.engine.facts;
        (bytes.min(facts.allocation_limit).min(facts.memory_bytes / 4) / 4 * 4) as usize
    }

    fn kernel(&self, name: &str) -> Result<Kernel, EngineError> {
        Kernel::create(&self.program, name).map_err(failed("creating a kernel"))
    }

    fn group(&self, kernel: &Kernel, wanted: usize) -> Result<usize, EngineError> {
        let limit = kernel.get_work_group_size(self.engine.card.context.default_device());
        Ok(wanted
            .min(self.engine.facts.group_limit)
            .min(limit.map_err(failed("asking a kernel's group limit"))?))
    }

    /// Returns once the launches have ended.
    ///
    /// # Safety
    /// These groups of the kernel, given this number, stay inside the buffer.
    unsafe fn run(
        &self,
        kernel: &Kernel,
        buffer: &Buffer<u8>,
        number: u32,
        [groups, group]: [usize; 2],
        launches: usize,
    ) -> Result<(), EngineError> {
        let card = &self.engine.card;
        // SAFETY: every kernel of `probe.cl` takes a buffer and a uint, and the caller vouches for them.
        let queued = unsafe {
            kernel.set_arg(0, &buffer.get()).and(kernel.set_arg(1, &number)).and_then(|()| {
                (0..launches).try_for_each(|_| {
                    card.launch(card.first(), kernel, groups * group, Some(&group)).map(drop)
                })
            })
        };
        queued.and(card.first().raw.finish()).map_err(failed("probing"))
    }
}

/// Seconds for each try after a first, from the shortest.
fn times(mut work: impl FnMut() -> Result<(), EngineError>) -> Result<Vec<f64>, EngineError> {
    work()?;
    let start = Instant::now();
    let mut times = Vec::new();
    while times.len() < FEWEST || start.elapsed() < PATIENCE {
        let before = Instant::now();
        work()?;
        times.push(before.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok(times)
}

/// The amount of work that takes `LAUNCH_TIME`.
fn enough(work: impl Fn(usize) -> Result<(), EngineError>) -> Result<usize, EngineError> {
    work(1)?;
    for amount in (0..20).map(|power| 1 << power) {
        let long = || {
            let start = Instant::now();
            work(amount).map(|()| start.elapsed() >= LAUNCH_TIME)
        };
        // One stall must not pass for enough.
        if long()? && long()? {
            return Ok(amount);
        }
    }
    Err(EngineError::Failed(
        "the device takes no longer for more work, so it cannot be doing it".to_owned(),
    ))
}

/// Fills with floats from 0.5 to 1.
fn scramble(bytes: &mut [u8]) {
    let mut random = SplitMix64::new(1);
    bytes
        .as_chunks_mut::<4>()
        .0
        .fill_with(|| (random.next_u64() as u32 >> 9 | 0x3f00_0000).to_ne_bytes());
}

/// To three digits, which is more than a second probe would repeat.
fn rounded(figure: f64) -> f64 {
    format!("{figure:.2e}").parse().unwrap_or(figure)
}
