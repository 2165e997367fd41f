//! What all routes onto a device share: its facts, its machine file, the choice of a device, and the
//! settings that a tuner may change. Nothing here loads a driver.
//!
//! Internal to Overtake: only `Facts` is stable, as `overtake-opencl` exports it.

mod choice;
mod facts;
mod folder;
mod identity;
mod machine;
mod proof;
mod search_space;
mod settings;
mod transfers;

pub use facts::Facts;
#[doc(hidden)]
pub use {
    choice::{Chosen, DeviceChoice, capable},
    facts::{FEWEST_REGISTERS, USUAL_GROUP_WIDTH, USUAL_REGISTERS, usable_bytes},
    folder::{MachineFolder, read_machine},
    identity::route_identity,
    machine::{Machine, MachineFile, Measured},
    proof::Proof,
    search_space::{Knob, SearchSpace},
    settings::{Fallback, Settings, Shape, Tile},
    transfers::{MOST_QUEUES, gains_over_link, likely_chunks},
};
