//! The one result of a run.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::{Attempt, Failure, Message, Pending, RunId, SessionId, Source, Status, Timestamp, TraceId, Usage};

/// Where a run stands, and what it has to show.
///
/// A plain `Report` may be of a run in any state. [`Run::finish`](crate::Run::finish) gives one whose output is
/// certain to be there, and has the type that was asked for.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Report<T = Option<Value>> {
    /// The session.
    pub session: SessionId,
    /// The run.
    pub run_id: RunId,
    /// The agent or workflow.
    pub agent: Arc<str>,
    /// Where the run stands.
    pub status: Status,
    /// The answer: text, or JSON where there is an output schema.
    pub output: T,
    /// What the whole tree has used in this run.
    pub usage: Usage,
    /// Calls that wait for a person, at any depth.
    pub pending: Vec<Pending>,
    /// The passages that the answer cites.
    pub sources: Vec<Source>,
    /// A workflow's tries at its task.
    pub attempts: Vec<Attempt>,
    /// Why it failed.
    pub error: Option<Failure>,
    /// Its trace, once it has been taken from the inbox.
    pub trace_id: Option<TraceId>,
    /// When the run next wakes by itself: the end of a sleep, a timeout or a retry.
    #[serde(with = "super::time::rfc3339")]
    #[schemars(with = "Option<String>")]
    pub wake_at: Option<Timestamp>,
    /// What it added to the session's history.
    #[serde(skip)]
    pub messages: Vec<Message>,
}

impl Report {
    /// The report of a run that has done nothing yet.
    pub(crate) fn blank(session: SessionId, run_id: RunId, agent: Arc<str>, status: Status) -> Self {
        Self {
            session,
            run_id,
            agent,
            status,
            output: None,
            usage: Usage::default(),
            pending: Vec::new(),
            sources: Vec::new(),
            attempts: Vec::new(),
            error: None,
            trace_id: None,
            wake_at: None,
            messages: Vec::new(),
        }
    }

    /// The answer as text, with JSON written out.
    pub fn text(&self) -> Option<String> {
        self.output.as_ref().map(crate::text::answer_text)
    }

    pub(crate) fn with_output<T>(self, output: T) -> Report<T> {
        let Self {
            session,
            run_id,
            agent,
            status,
            usage,
            pending,
            sources,
            attempts,
            error,
            trace_id,
            wake_at,
            messages,
            ..
        } = self;
        Report {
            session,
            run_id,
            agent,
            status,
            output,
            usage,
            pending,
            sources,
            attempts,
            error,
            trace_id,
            wake_at,
            messages,
        }
    }
}

/// A finished run prints as its answer.
impl<T: fmt::Display> fmt::Display for Report<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.output.fmt(f)
    }
}
