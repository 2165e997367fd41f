//! The two ways in which there is no number: a gap costs one cell, and a refusal the whole job.

use overtake_array::WorkloadError;
use serde::{Deserialize, Serialize};

/// Why an engine has no time at a point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Gap {
    pub kind: GapKind,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapKind {
    OverBudget,
    FewInputs,
    /// The engine does not do what the point asks, such as streaming.
    Unsupported,
    /// Beyond host or device memory.
    TooLarge,
    /// The inputs or weights cannot be computed with.
    Refused,
    /// Rounding in this format could hide a wrong answer.
    Unverifiable,
    WrongAnswer,
    /// The worker crashed, hung, or reported an error.
    Failed,
}

impl GapKind {
    pub fn because(self, reason: impl std::fmt::Display) -> Gap {
        Gap { kind: self, reason: reason.to_string() }
    }

    /// Whether the engine is at fault, and not the job.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::WrongAnswer | Self::Failed)
    }
}

impl From<WorkloadError> for Gap {
    fn from(error: WorkloadError) -> Self {
        GapKind::Refused.because(error)
    }
}

/// Bad usage or bad input. The message names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl From<WorkloadError> for Refusal {
    fn from(error: WorkloadError) -> Self {
        Self(error.to_string())
    }
}
