//! Any other CPU, which uses its BLAS library and the portable loops.

use super::Routine;

#[derive(Clone, Copy, Debug)]
pub(crate) enum InstructionSet {}

impl InstructionSet {
    pub fn available() -> impl Iterator<Item = Self> {
        std::iter::empty()
    }

    pub fn run<R: Routine>(self, _routine: R) -> R::Output {
        match self {}
    }
}

pub(crate) fn prefetch<T>(_cell: *const T) {}

pub(crate) fn prefetch_to_l2<T>(_cell: *const T) {}
