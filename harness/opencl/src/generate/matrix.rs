//! The source of the matrix instruction, and of what goes with it.

use overtake_device::Facts;

/// The items of a wave.
pub(super) const WAVE: usize = 32;

/// A template that uses the instruction, after the source that provides it. A driver that runs its
/// groups as loops has a stand-in, by which the tests reach such templates without a card.
macro_rules! with_instruction {
    ($facts:expr, $template:literal) => {
        match $facts.emulates_groups {
            true => concat!(
                include_str!(concat!(
                    env!("CARGO_MANIFEST_DIR"),
                    "/src/kernels/matrix_emulated.cl"
                )),
                "\n",
                include_str!($template)
            ),
            false => concat!(
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/kernels/matrix.cl")),
                "\n",
                include_str!($template)
            ),
        }
    };
}
pub(super) use with_instruction;

/// The floats of local memory in which the stand-in's items exchange their registers.
pub(super) fn spare(facts: &Facts, group: usize) -> usize {
    if facts.emulates_groups { 6 * group } else { 0 }
}
