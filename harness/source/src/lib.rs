//! Users' own programs as workloads. An error is one line for the user, with its file and place.
//!
//! Internal to Overtake: nothing here is a stable interface.
#![doc(hidden)]

mod declaration;
pub mod xetal;

pub use declaration::{Declared, Input, Resident};
