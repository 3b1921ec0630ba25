//! Decisions and results that clients post. One counts only while its call waits for just that, from this requester.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use serde_json::{Value, json};

use super::thread::Thread;
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::sessions::may_decide;
use crate::{AnswerBuilder, CallId, DecisionBuilder, Error, Pending, PendingKind, RunId, Timestamp};

/// How clients name a call, or one of its waits. A call can wait several times, and a reply that is posted again must
/// not end a later wait.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct CallRef {
    pub(super) run: RunId,
    pub(super) call: CallId,
    requested_at: Option<Timestamp>,
}

impl CallRef {
    pub(super) fn of_call(run: RunId, call: CallId) -> Self {
        Self { run, call, requested_at: None }
    }

    pub(super) fn of_wait(run: RunId, pending: &Pending) -> Self {
        Self { run, call: pending.call, requested_at: Some(pending.requested_at) }
    }

    fn names(self, run: Option<RunId>, pending: &Pending) -> bool {
        (Some(self.run), self.call) == (run, pending.call)
            && self.requested_at.is_none_or(|time| time == pending.requested_at)
    }
}

impl fmt::Display for CallRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.run, self.call)?;
        self.requested_at.iter().try_for_each(|time| write!(f, "-{}", time.0))
    }
}

impl FromStr for CallRef {
    type Err = ApiError;

    fn from_str(text: &str) -> ApiResult<Self> {
        let read = || {
            let mut parts = text.splitn(3, '-');
            let (run, call) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
            Some(Self { run, call, requested_at: parts.next().map(str::parse).transpose().ok()?.map(Timestamp) })
        };
        read().ok_or_else(|| ApiError::bad_request(format!("{text:?} is not an id that this server gave")))
    }
}

pub(super) enum CallReply {
    /// Only for a call that needs approval.
    Decision(Value),
    /// Only for a call that needs its result.
    Result(Result<Value, String>),
    /// A decision or a result, whichever the call needs.
    Either(Value),
    /// The person will not reply.
    Dismissed,
}

#[derive(Default, Deserialize)]
struct PostedDecision {
    approved: bool,
    reason: Option<String>,
    arguments: Option<Value>,
}

impl PostedDecision {
    fn read(reply: Value) -> ApiResult<Self> {
        let word = reply.as_str().map(|text| text.trim().trim_end_matches(['.', '!']).to_lowercase());
        let approved = match word.as_deref() {
            Some("yes" | "approve") => Some(true),
            Some("no" | "deny") => Some(false),
            _ => reply.as_bool(),
        };
        let plain = approved.map(|approved| Self { approved, ..Self::default() });
        let advice =
            r#"this call needs a decision: "yes", "no", or {"approved": true or false, "reason", "arguments"}"#;
        plain.or_else(|| serde_json::from_value(reply).ok()).ok_or_else(|| ApiError::bad_request(advice))
    }
}

/// The JSON Schema of a reply to `pending`, if it has one.
pub(super) fn reply_schema(pending: &Pending) -> Option<Value> {
    let decision = json!({
        "type": "object",
        "properties": {
            "approved": { "type": "boolean" },
            "reason": { "type": "string" },
            "arguments": { "type": "object", "description": "What the call runs with, in place of its own." },
        },
        "required": ["approved"],
    });
    match pending.kind {
        PendingKind::Approval => Some(decision),
        PendingKind::Result => pending.schema.as_deref().cloned(),
    }
}

/// What `pending` waits for, in a sentence or two.
pub(super) fn describe(pending: &Pending) -> String {
    let Pending { tool, reason, .. } = pending;
    let arguments = crate::text::excerpt(pending.arguments.as_str(), 2000);
    match pending.kind {
        PendingKind::Approval => format!("The call {tool} {arguments} needs approval. {reason}"),
        PendingKind::Result => format!("The call {tool} {arguments} needs an answer. {reason}"),
    }
}

impl Thread {
    /// Stores the replies whose calls still wait for them. The rest are history, which clients post again and again, or
    /// have lost a race. Either way the run's stream shows what became of the call.
    ///
    /// Gives the waits that it has ended. The first reply is stored under `key`, if there is one.
    pub(super) async fn settle(
        &self,
        replies: Vec<(CallRef, CallReply)>,
        key: Option<&str>,
    ) -> ApiResult<Vec<CallRef>> {
        if replies.is_empty() {
            return Ok(Vec::new());
        }
        let Some(head) = self.head().await? else { return Ok(Vec::new()) };
        let (session, by) = (&self.session, self.requester.name_or(None)?);
        let (mut open, mut words) = (Vec::from_iter(&head.summary.pending), Vec::new());
        for (named, reply) in replies {
            let Some(index) = open.iter().position(|pending| named.names(head.summary.run, pending)) else { continue };
            let (CallRef { run, call, .. }, pending) = (named, open[index]);
            // With a key, the store drops a copy that comes only once the call has begun to wait again.
            let wait = CallRef::of_wait(run, pending);
            let key = key.filter(|_| words.is_empty()).map_or_else(|| wait.to_string(), str::to_owned);
            let decide = |PostedDecision { approved, reason, arguments }| {
                let reason = reason.unwrap_or_default();
                let word = if approved { session.approve(call).reason(reason) } else { session.deny(call, reason) };
                let word = arguments
                    .into_iter()
                    .fold(word.in_run(run).requested_at(pending.requested_at).key(&key), DecisionBuilder::arguments);
                by.clone().into_iter().fold(word, DecisionBuilder::by).into_future()
            };
            let answer = |word: AnswerBuilder| {
                by.clone()
                    .into_iter()
                    .fold(word.in_run(run).requested_at(pending.requested_at).key(&key), AnswerBuilder::by)
                    .into_future()
            };
            let word = match (pending.kind, reply) {
                (PendingKind::Approval, CallReply::Decision(reply) | CallReply::Either(reply)) => {
                    decide(PostedDecision::read(reply)?)
                }
                (PendingKind::Approval, CallReply::Dismissed) => decide(PostedDecision::default()),
                (PendingKind::Result, CallReply::Result(Ok(output)) | CallReply::Either(output)) => {
                    answer(session.answer(call, output))
                }
                (PendingKind::Result, CallReply::Result(Err(error))) => answer(session.answer_error(call, error)),
                (PendingKind::Result, CallReply::Dismissed) => {
                    answer(session.answer_error(call, "The person declined to answer."))
                }
                (PendingKind::Approval, CallReply::Result(_)) | (PendingKind::Result, CallReply::Decision(_)) => {
                    continue;
                }
            };
            words.push((wait, word));
            if !may_decide(&self.requester, &head, open.swap_remove(index)) {
                let roles = pending.deciding_roles().join("`, `");
                return Err(ApiError::forbidden(format!("the call {} is for `{roles}` to settle", pending.tool)));
            }
        }
        let mut ended = Vec::new();
        for (wait, word) in words {
            match word.await {
                Ok(()) => ended.push(wait),
                Err(Error::NotPending { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(ended)
    }
}
