//! The parts of `bench suite`: its list, its clock, and its memory of what is done.

pub mod checkpoint;
pub mod clock;
pub mod cold_setups;
pub mod list;
pub mod suspects;
