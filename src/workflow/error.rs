//! Why a step or a workflow did not succeed.

use std::fmt;

use crate::journal::CallOutcome;
use crate::{Change, Failure, FailureKind};

/// A failed step, or a workflow's own reason to give up. Returned from the body, it fails the run.
///
/// Any standard error, boxed or not, converts into one, so `?` works throughout a body.
#[derive(Debug, Clone, PartialEq)]
pub struct Error {
    pub(super) failure: Box<Failure>,
    /// It is no failure: the workflow continues as new on this.
    pub(super) next_input: Option<Box<crate::Content>>,
    pub(super) step: Option<CallOutcome>,
    pub(super) changes: Vec<Change>,
}

impl Error {
    /// Gives up for this reason.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::of_kind(FailureKind::Workflow, message)
    }

    /// Gives up with a particular kind of failure.
    pub fn of_kind(kind: FailureKind, message: impl fmt::Display) -> Self {
        Self { failure: Box::new(Failure::new(kind, message)), next_input: None, step: None, changes: Vec::new() }
    }

    /// The kind that the run fails with. An agent's step has that of the agent's own failure.
    pub fn kind(&self) -> FailureKind {
        self.failure.kind
    }

    /// How the step ended, if this came from one: for instance denied, or with an unknown outcome.
    pub fn step_outcome(&self) -> Option<CallOutcome> {
        self.step
    }

    /// Whether a step's time ran out while it waited for a signal, an answer or an approval.
    pub fn is_expired(&self) -> bool {
        self.step == Some(CallOutcome::Expired)
    }

    /// The same error with `words` in front. Resuming the run still tries its step again.
    #[must_use]
    pub fn context(mut self, words: impl fmt::Display) -> Self {
        self.failure.message = Failure::new(self.kind(), format_args!("{words}: {}", self.failure)).message;
        self
    }

    /// What the step's agent had changed before it failed.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failure.fmt(f)
    }
}

impl<E: Into<crate::BoxError>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error.into())
    }
}
