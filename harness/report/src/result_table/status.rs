//! How a line's measurement ended.

use overtake_measure::MissingKind;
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

impl From<MissingKind> for Status {
    fn from(kind: MissingKind) -> Self {
        match kind {
            MissingKind::OverBudget | MissingKind::FewInputs | MissingKind::Unsupported => {
                Self::Skipped
            }
            MissingKind::TooLarge | MissingKind::Refused => Self::Refused,
            MissingKind::Unverifiable => Self::Unchecked,
            MissingKind::WrongAnswer => Self::Wrong,
            MissingKind::Failed => Self::Failed,
        }
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
