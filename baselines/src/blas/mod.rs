//! The opponent: f32 on the system's BLAS, with fused, vectorised elementwise work between
//! products, and no allocation in a call.

mod attention;
mod direct;
mod evaluation;
mod library;
mod math;
mod memory;
mod packed;
mod part;
mod pool;
mod product;
mod rank;
mod registers;
mod schedule;
mod session;
mod stage;
mod strip;

use overtake_array::{Engine, EngineError, Identity, Program, Schedule, Session};
use overtake_plan::Plan;

/// The tuned CPU engine: OpenBLAS, or Accelerate on macOS.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Blas {}

impl Engine for Blas {
    fn identity(&self) -> Identity {
        library::identity()
    }

    fn host_bytes(&self, program: &Program) -> Result<u64, EngineError> {
        let cost = program.cost();
        let plan = Plan::new(program);
        // Tiles never hold more scratch than the whole batch does, but for the last, short one.
        let own = 2 * plan.scratch_bytes() + packed::bytes(&plan);
        Ok(cost.fresh_bytes + cost.output_bytes + cost.resident_bytes + own)
    }

    fn schedules(&self, program: &Program) -> Vec<Schedule> {
        schedule::candidates(program, usable_threads(), None)
    }

    fn burst_schedules(&self, program: &Program, batches: usize) -> Vec<Schedule> {
        if !program.updates().is_empty() {
            return Vec::new();
        }
        schedule::candidates(program, usable_threads(), Some(batches))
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

/// This counts the affinity mask and the cgroup's quota, which BLAS libraries may not.
fn usable_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(library::thread_limit())
}
