//! The bounds on a program's size and on the host's work. `docs/xetal.md` states them.

use overtake_array::text;

use super::fault::{Fault, Kind, Tried};

pub(super) const SOURCE_BYTES: u64 = 16 << 20;
pub(super) const DATA_BYTES: u64 = 256 << 20;
pub(super) const FILES: usize = 64;

/// Of brackets in the text, and of tuples and functions within each other.
pub(super) const NESTING: usize = 64;

/// Of brackets and calls that are open at once while a program runs.
pub(super) const DEPTH: usize = 200;

pub(super) const RANK: usize = 16;
pub(super) const TUPLE_PARTS: usize = 1024;

/// Of an array that is only described, as a range or a spread is.
const ITEMS: usize = 1 << 48;

/// Of an array that the host holds.
const HELD_ITEMS: usize = 1 << 27;

const PRINTED_ITEMS: usize = 1 << 22;

/// Of a measured function's array program.
pub(super) const OPERATIONS: usize = 10_000;

/// The rest of a longer script stays on the host, since compiling it would take minutes.
pub(super) const SCRIPT_OPERATIONS: usize = 2_000;

/// `things` is a plural.
pub(super) fn exceeded(most: usize, things: &str) -> Fault {
    Kind::Limit.because(format!("the limit is {} {things}", text::count(most as u64)))
}

/// Counts an empty axis as 1, so that no loop over the others is unbounded.
fn reach(shape: &[usize]) -> usize {
    shape.iter().fold(1usize, |count, &extent| count.saturating_mul(extent.max(1)))
}

pub(super) fn require_shape(shape: &[usize]) -> Tried<()> {
    match () {
        () if shape.len() > RANK => Err(exceeded(RANK, "axes")),
        () if reach(shape) > ITEMS => Err(exceeded(ITEMS, "items in an array")),
        () => Ok(()),
    }
}

pub(super) fn require_holdable(shape: &[usize]) -> Tried<()> {
    if reach(shape) > HELD_ITEMS {
        Err(exceeded(HELD_ITEMS, "items in an array on the host"))
    } else {
        Ok(())
    }
}

pub(super) fn require_printable(items: usize) -> Tried<()> {
    if items > PRINTED_ITEMS { Err(exceeded(PRINTED_ITEMS, "printed items")) } else { Ok(()) }
}

/// An allowance of the host's work. It is spent before the work is done.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    steps: Allowance,
    items: Allowance,
}

#[derive(Clone, Copy)]
struct Allowance {
    all: usize,
    used: usize,
}

impl Allowance {
    fn spend(&mut self, amount: usize, things: &str) -> Tried<()> {
        self.used = self.used.saturating_add(amount);
        if self.used > self.all { Err(exceeded(self.all, things)) } else { Ok(()) }
    }
}

impl Budget {
    /// A few seconds.
    pub const FULL: Self = Self::new(5_000_000, 1 << 31);

    /// A fraction of a second, for work that may be left unfinished.
    pub const BRIEF: Self = Self::new(200_000, 1 << 25);

    pub const fn new(steps: usize, items: usize) -> Self {
        Self { steps: Allowance { all: steps, used: 0 }, items: Allowance { all: items, used: 0 } }
    }

    /// Each term that is evaluated is one, and so is each call.
    pub fn step(&mut self, count: usize) -> Tried<()> {
        self.steps.spend(count, "steps on the host")
    }

    /// Work on this many items, which need not be held.
    pub fn visit(&mut self, count: usize) -> Tried<()> {
        self.items.spend(count, "items computed on the host")
    }

    /// An array of this shape in the host's memory.
    pub fn hold(&mut self, shape: &[usize]) -> Tried<()> {
        require_holdable(shape)?;
        let count = reach(shape);
        self.visit(count)?;
        overtake_files::require_room(shape, 8 * count as u64).map_err(|e| Kind::Limit.because(e))
    }
}
