//! Messages that a tool or a workflow sends to another agent.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use crate::journal::ReplyMode;
use crate::machine::Dispatch;
use crate::store::Head;
use crate::{Content, SessionId};

/// A message and its address. A tool [returns](super::Output::send) it, and it is stored with the tool's result and
/// then delivered once.
///
/// An address is `AGENT/INSTANCE`, `AGENT` for that agent's instance `main`, or `self` for the sender's own session.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Envelope {
    pub(crate) to: String,
    pub(crate) input: Option<Content>,
    pub(crate) after: Option<Duration>,
    pub(crate) reply: Option<ReplyMode>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) output_schema: Option<Arc<Value>>,
}

impl Envelope {
    /// A message that wants no answer.
    pub fn new(to: impl Into<String>, input: impl Into<Content>) -> Self {
        Self { input: Some(input.into()), ..Self::stop(to) }
    }

    /// A request to stop all the work that this session has given the receiver.
    pub fn stop(to: impl Into<String>) -> Self {
        Self { to: to.into(), input: None, after: None, reply: None, timeout: None, output_schema: None }
    }

    /// Has the receiver start on it only after this long.
    pub fn after(self, delay: Duration) -> Self {
        Self { after: Some(delay), ..self }
    }

    /// Has the answer, or the failure, come back later as a message. The sender goes on meanwhile.
    pub fn reply_later(self) -> Self {
        Self { reply: Some(ReplyMode::Message), ..self }
    }

    /// Parks the call until the answer comes, which is then its result. When the timeout passes or the sender is
    /// cancelled, so is the work that it asked for.
    pub fn await_answer(self, timeout: Option<Duration>) -> Self {
        Self { reply: Some(ReplyMode::Result), timeout, ..self }
    }
}

/// An address, as its agent and instance. `self` has neither.
pub(crate) fn parse_address(address: &str) -> Option<(&str, &str)> {
    let (agent, instance) = address.split_once('/').unwrap_or((address, "main"));
    (address.trim() != "self").then_some((agent.trim(), instance.trim()))
}

/// What a runtime knows of the agents that a session can reach.
#[async_trait]
pub(crate) trait Directory: Send + Sync {
    /// Looks up the address of a message from a run of `user`, or says why the message cannot be sent.
    async fn resolve(&self, envelope: Envelope, from: &SessionId, user: Option<&str>) -> Result<Dispatch, String>;

    /// The instances that `from` has sent to for `user`.
    async fn contacts(&self, from: &SessionId, user: Option<&str>) -> Result<Vec<Head>, String>;
}
