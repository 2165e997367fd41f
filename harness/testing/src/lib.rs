//! What the tests of the CPU engines and of the device engines share. It needs no OpenCL, so the
//! CPU's tests can be built alone, for another architecture.

mod agreement;
pub mod generator;
mod programs;
pub mod shapes;

pub use agreement::{Excuses, agree, all_agree, bytes, call, first_agrees, random_arrays};
pub use programs::{converted, programs, templates};

pub type Tested<T = ()> = Result<T, Box<dyn std::error::Error>>;
