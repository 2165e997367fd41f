//! What generation gives.

use std::ops::Range;

use overtake_plan::BufferId;

use super::expression::Number;

/// The name of every generated kernel, unless the build defines `KERNEL`.
pub(crate) const KERNEL_NAME: &str = "stage";

/// A kernel and how to launch it. Its arguments are `buffers`, `numbers`, `size` and a launch's
/// first group.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub source: String,
    /// The template and its parameters, in words.
    pub schedule: String,
    /// Those of the plan that it runs.
    pub stages: Vec<usize>,
    pub buffers: Vec<BufferId>,
    pub(crate) numbers: Vec<Number>,
    pub size: u64,
    pub group: usize,
    pub groups: usize,
    /// The most groups that keep a launch clear of a display watchdog; 0 if one is too many.
    pub groups_per_launch: usize,
}

impl Kernel {
    /// The first words of its `schedule`, such as "tiled product".
    pub fn template(&self) -> &str {
        let name = [",", " of ", " in "].iter().filter_map(|end| self.schedule.find(end)).min();
        &self.schedule[..name.unwrap_or(self.schedule.len())]
    }

    /// The arguments between `buffers` and `size`, as text.
    pub fn numbers(&self) -> impl Iterator<Item = String> {
        self.numbers.iter().map(|number| match number {
            Number::Float(x) => format!("{x:?}"),
            Number::Double(x) => format!("{x:?}"),
            Number::Long(n) => n.to_string(),
            Number::Index(n) => n.to_string(),
            Number::WideIndex(n) => n.to_string(),
        })
    }

    pub(crate) fn last_argument(&self) -> u32 {
        (self.buffers.len() + self.numbers.len() + 1) as u32
    }

    /// The groups of each launch.
    pub fn launches(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let groups = self.groups;
        let step = self.groups_per_launch.max(1);
        (0..groups).step_by(step).map(move |first| first..groups.min(first + step))
    }
}
