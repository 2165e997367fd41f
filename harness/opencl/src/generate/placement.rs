//! The memory in which a chain keeps each buffer.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Placement {
    Local,
    /// Global memory, in which each tile's part is this many elements after the last's. All tiles
    /// share a resident, so its pitch is 0.
    Global {
        pitch: usize,
    },
}

impl Placement {
    pub fn space(self) -> &'static str {
        if self == Self::Local { "__local" } else { "__global" }
    }

    pub fn pitch(self) -> usize {
        if let Self::Global { pitch } = self { pitch } else { 0 }
    }
}
