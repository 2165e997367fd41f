//! Users' files of inputs and outputs.

mod destination;
mod inputs;

pub use destination::Destination;
pub use inputs::Inputs;
