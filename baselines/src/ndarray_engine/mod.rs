//! The library baseline: a program as a competent user of ndarray would write it. Each product is one
//! call of the BLAS library, on that library's threads. Elementwise steps are vectorised and work in
//! place, reshapes and transposes are views, and a call allocates nothing. Nothing is fused into a product.

mod chain;
mod elementwise;
mod lower;
mod product;
mod reduce;
mod session;
mod step;
mod view;

use overtake_array::DType::{self, Double, Half};
use overtake_array::{
    Engine, EngineError, EngineRole, Identity, Precision, Program, Schedule, Session,
};

use crate::library::{self, Threads};
use crate::narrow_weights::{are_large, stay_packed};

/// The setting under which narrow weights stay as they are, and are widened a panel at a time in each call.
const IN_PANELS: &str = "in_panels";

/// The plain CPU engine: ndarray on OpenBLAS, or on Accelerate on macOS.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Ndarray {
    threads: Threads,
}

impl Ndarray {
    /// With a `cap`, it offers no schedule on more threads than that.
    #[doc(hidden)]
    pub fn capped(cap: Option<usize>) -> Self {
        Self { threads: Threads { cap } }
    }
}

impl Engine for Ndarray {
    fn identity(&self) -> Identity {
        let mut identity = library::identity();
        identity.role = Some(EngineRole::Library);
        identity.take_narrow_ints();
        identity.formats.insert(Double.to_string(), "f64".to_owned());
        for dtype in DType::PACKED.into_iter().chain([Half]) {
            identity.formats.insert(dtype.to_string(), format!("{dtype} widened for arithmetic"));
        }
        identity
    }

    fn host_bytes(&self, program: &Program) -> Result<u64, EngineError> {
        let buffers = lower::lower(program, are_large(program)).buffers;
        Ok(buffers.iter().map(|buffer| buffer.dtype.bytes(buffer.elements) as u64).sum())
    }

    fn schedules(&self, program: &Program) -> Vec<Schedule> {
        let products =
            lower::lower(program, false).call.into_iter().map(|step| step.multiply_adds());
        let threaded =
            self.threads.library_schedules(&self.threads.ladder(), products.max().unwrap_or(0));
        let widened = [vec![library::schedule(Some(1))], threaded].concat();
        let mut in_panels = if stay_packed(program) { widened.clone() } else { Vec::new() };
        in_panels.iter_mut().for_each(|each| _ = each.settings.insert(IN_PANELS.to_owned(), 1));
        if are_large(program) { in_panels } else { [widened, in_panels].concat() }
    }

    fn burst_schedules(&self, program: &Program, batches: usize) -> Vec<Schedule> {
        let mut schedules = self.schedules(program);
        schedules.retain(|_| program.updates().is_empty());
        schedules.iter_mut().for_each(|schedule| schedule.burst = Some(batches));
        schedules
    }

    fn open(
        &mut self,
        program: &Program,
        residents: &[&[u8]],
        schedule: &Schedule,
    ) -> Result<Box<dyn Session>, EngineError> {
        let burst = schedule.burst.unwrap_or(1);
        let lowered = lower::lower(program, schedule.settings.contains_key(IN_PANELS));
        Ok(match program.precision() {
            Precision::F64 => {
                Box::new(session::Steps::<f64>::open(program, lowered, residents, burst))
            }
            _ => Box::new(session::Steps::<f32>::open(program, lowered, residents, burst)),
        })
    }
}
