//! A template from `kernels/`, and the constants that fit it to one stage on one device.

use overtake_device::Facts;
use overtake_device::Settings;

/// Groups are never larger than this, which every card in use allows.
const PREFERRED_GROUP: usize = 256;

/// A template, fitted to one stage.
pub(super) struct Template {
    pub text: &'static str,
    pub schedule: String,
    pub constants: Vec<(&'static str, String)>,
    pub size: usize,
    pub group: usize,
    pub groups: usize,
    pub cells_per_group: usize,
    /// Reals of local memory.
    pub shared: usize,
}

impl Template {
    /// Whether some of a kernel's groups may branch around it. PoCL's loops go wrong where they
    /// branch around a barrier.
    pub fn may_be_skipped(&self, facts: &Facts) -> bool {
        self.shared == 0 || !facts.emulates_groups
    }
}

/// What kernels are fitted to.
#[derive(Clone, Copy)]
pub(crate) struct Fitting<'a> {
    pub facts: &'a Facts,
    pub settings: &'a Settings,
}

impl Fitting<'_> {
    pub(super) fn group(&self) -> usize {
        let wanted = self.settings.group.unwrap_or(PREFERRED_GROUP);
        floor_power_of_two(self.facts.group_limit.min(wanted))
    }

    /// The floats in a vector of a CPU's kernels, or the most in a card's loads.
    pub(super) fn vector_width(&self) -> usize {
        let most = if self.facts.local_bytes == 0 { 16 } else { 4 };
        let usual = if self.facts.local_bytes == 0 { self.facts.vector_width } else { most };
        floor_power_of_two(self.settings.vector_width.unwrap_or(usual).min(most))
    }

    /// The most groups that a launch may have, if each takes this many steps.
    pub(super) fn groups_per_launch(&self, group: usize, steps: u64) -> usize {
        // Some drivers count a launch's items in 32 bits.
        (self.facts.launch_limit() / steps).min((i32::MAX as usize / group) as u64) as usize
    }
}

pub(super) fn floor_power_of_two(n: usize) -> usize {
    1 << n.max(1).ilog2()
}

pub(super) fn numbers<const N: usize>(
    named: [(&'static str, usize); N],
) -> Vec<(&'static str, String)> {
    named.map(|(name, value)| (name, value.to_string())).into()
}
