//! Apple's Accelerate.

use overtake_array::{Environment, Identity};

pub const NAME: &str = "Accelerate";

/// Accelerate left to choose its own threads is also tried: its matrix unit is not a core.
pub const CHOOSES_THREADS: bool = true;

pub fn identity() -> Identity {
    let mut identity = Identity::default();
    identity.library = NAME.to_owned();
    identity
}

pub fn thread_limit() -> usize {
    usize::MAX
}

pub fn is_threaded() -> bool {
    true
}

/// Accelerate has no call that sets a thread count. `None` leaves the choice to it.
pub fn environment(threads: Option<usize>) -> Environment {
    [("VECLIB_MAXIMUM_THREADS".to_owned(), threads.map(|n| n.to_string()))].into()
}
