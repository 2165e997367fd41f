//! The tuned baseline: f32 or f64 on the system's BLAS or on kernels of its own, with fused,
//! vectorised elementwise work between products, and no allocation in a call.
//!
//! Each folder uses only those below it in this list.
//!
//! - `session`: schedules, threads, and a program's memory.
//! - `stage`: runs one part of one stage.
//! - `elementwise` and `gemm`: the inner loops.
//! - `grid`: how a stage's cells are addressed.

mod elementwise;
mod gemm;
mod grid;
mod session;
mod stage;

use overtake_array::DType::{self, Double, Half};
use overtake_array::{Engine, EngineError, EngineRole, Identity, Program, Schedule, Session};

use crate::library::{self, Threads};
use gemm::packed;
pub use session::schedule::by_stages;
use session::{schedule, target};

/// The tuned CPU engine: OpenBLAS or Accelerate, and kernels and threads of its own where those
/// are faster.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Blas {
    threads: Threads,
}

impl Blas {
    /// With a `cap`, it offers no schedule on more threads than that.
    #[doc(hidden)]
    pub fn capped(cap: Option<usize>) -> Self {
        Self { threads: Threads { cap } }
    }
}

impl Engine for Blas {
    fn identity(&self) -> Identity {
        let mut identity = library::identity();
        identity.role = Some(EngineRole::Tuned);
        identity.take_narrow_ints();
        let mut formats =
            vec![(Half, "f16 computed in f32".to_owned()), (Double, "f64".to_owned())];
        formats
            .extend(DType::PACKED.map(|dtype| (dtype, format!("{dtype} unpacked as it is read"))));
        identity
            .formats
            .extend(formats.into_iter().map(|(dtype, words)| (dtype.to_string(), words)));
        identity
    }

    fn host_bytes(&self, program: &Program) -> Result<u64, EngineError> {
        let cost = program.cost();
        let plan = target::plan(program, 1);
        // Tiles never hold more scratch than the whole batch does, but for the last, short one.
        let widened = plan.buffers.iter().filter(|buffer| buffer.is_widened);
        let widened: usize = widened.map(|buffer| buffer.bytes()).sum();
        let working = 2 * plan.scratch_bytes() + packed::bytes(&plan) + widened as u64;
        Ok(cost.fresh_bytes + cost.output_bytes + cost.resident_bytes + working)
    }

    fn schedules(&self, program: &Program) -> Vec<Schedule> {
        schedule::candidates(program, self.threads, &self.threads.ladder(), None)
    }

    fn burst_schedules(&self, program: &Program, batches: usize) -> Vec<Schedule> {
        if !program.updates().is_empty() {
            return Vec::new();
        }
        schedule::candidates(program, self.threads, &self.threads.ladder(), Some(batches))
    }

    fn open(
        &mut self,
        program: &Program,
        residents: &[&[u8]],
        schedule: &Schedule,
    ) -> Result<Box<dyn Session>, EngineError> {
        Ok(Box::new(session::OnCpu::open(program, residents, schedule)?))
    }
}
