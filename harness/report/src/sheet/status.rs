//! How a line's measurement ended.

use overtake_measure::GapKind;
use serde::{Deserialize, Serialize};

/// Tables, exports and stored imports spell each as its name in lower case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    /// It has a time to trust.
    Complete,
    /// Its run was cut off. It may have a time.
    Incomplete,
    #[default]
    Skipped,
    Refused,
    Unchecked,
    Wrong,
    Failed,
}

impl Status {
    pub const ALL: [Self; 7] = [
        Self::Complete,
        Self::Incomplete,
        Self::Skipped,
        Self::Refused,
        Self::Unchecked,
        Self::Wrong,
        Self::Failed,
    ];

    pub fn may_have_time(self) -> bool {
        matches!(self, Self::Complete | Self::Incomplete)
    }
}

impl From<GapKind> for Status {
    fn from(kind: GapKind) -> Self {
        match kind {
            GapKind::OverBudget | GapKind::FewInputs | GapKind::Unsupported => Self::Skipped,
            GapKind::TooLarge | GapKind::Refused => Self::Refused,
            GapKind::Unverifiable => Self::Unchecked,
            GapKind::WrongAnswer => Self::Wrong,
            GapKind::Failed => Self::Failed,
        }
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
