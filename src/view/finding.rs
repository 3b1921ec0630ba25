//! Signs of trouble that can be read from a journal without a model.

use std::fmt;

use serde::Serialize;

use crate::RunId;

/// Something that went wrong in one step.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// The [number](super::Step::number) of the step.
    pub step: usize,
    /// The root run that the step is part of.
    pub run: RunId,
    /// What went wrong, for programs.
    pub kind: FindingKind,
    /// How much it matters.
    pub severity: Severity,
    /// What went wrong, for people. It may quote a model or tool.
    pub message: String,
}

/// The kinds of [`Finding`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A tool or a workflow's code reported an error.
    CallFailed,
    /// The model called a tool that does not exist, or gave wrong arguments.
    CallInvalid,
    /// A permission, guardrail or limit forbade a call.
    CallBlocked,
    /// A person denied a call.
    CallDenied,
    /// The time ran out for an approval, a signal or an answer.
    Expired,
    /// A run was stopped because its code no longer agreed with its journal.
    Stopped,
    /// A write began, and nobody knows whether it took effect.
    OutcomeUnknown,
    /// An agent keeps making the same call and getting the same result.
    Loop,
    /// A reply was cut off by the output limit.
    Truncated,
    /// An answer was sent back for being empty, off its schema or wrongly cited.
    AnswerRejected,
    /// A workflow's try at its task did not pass.
    AttemptFailed,
    /// A model request was sent again, or a run was tried again.
    Retried,
    /// Work in flight was lost and picked up from the journal.
    Restarted,
    /// A source of context had nothing for the input, or a tool's details say `"hits": 0`.
    EmptyRetrieval,
    /// A source of context could not be asked.
    RetrievalFailed,
    /// A request was paid for that left the history no shorter.
    CompactionFailed,
    /// A run ended without an answer.
    RunFailed,
}

impl FindingKind {
    pub(super) fn severity(self) -> Severity {
        match self {
            Self::CallFailed
            | Self::OutcomeUnknown
            | Self::Loop
            | Self::Truncated
            | Self::RunFailed
            | Self::Stopped => Severity::Error,
            Self::CallInvalid
            | Self::CallBlocked
            | Self::CallDenied
            | Self::Expired
            | Self::AnswerRejected
            | Self::AttemptFailed
            | Self::Retried
            | Self::Restarted
            | Self::EmptyRetrieval
            | Self::RetrievalFailed
            | Self::CompactionFailed => Severity::Warning,
        }
    }
}

/// How much a [`Finding`] matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Runs often recover from this.
    Warning,
    /// Work was not done, or may not have been.
    Error,
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One line that is safe to print on a terminal.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at step {} ({}): {}", self.severity, self.step, self.kind, crate::text::printable(&self.message))
    }
}
