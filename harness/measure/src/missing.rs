//! The two ways in which there is no number: one cell is missing, or the whole job is refused.

use overtake_array::{EngineError, WorkloadError};
use serde::{Deserialize, Serialize};

/// Why an engine has no time at a point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct MissingCell {
    pub kind: MissingKind,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MissingKind {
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

impl MissingKind {
    pub fn because(self, reason: impl std::fmt::Display) -> MissingCell {
        MissingCell { kind: self, reason: reason.to_string() }
    }

    /// Whether the engine is at fault, and not the job.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::WrongAnswer | Self::Failed)
    }
}

impl From<WorkloadError> for MissingCell {
    fn from(error: WorkloadError) -> Self {
        MissingKind::Refused.because(error)
    }
}

/// Bad usage or bad input. The message names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl From<EngineError> for Refusal {
    fn from(error: EngineError) -> Self {
        Self(error.to_string())
    }
}

impl From<WorkloadError> for Refusal {
    fn from(error: WorkloadError) -> Self {
        Self(error.to_string())
    }
}
