//! The session behind a client's chat, thread or context.

use aide::OperationIo;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::input::PostedInput;
use crate::server::access::Requester;
use crate::server::api_error::{ApiError, ApiResult, if_stored};
use crate::server::extract::PathParams;
use crate::server::sessions::may_decide;
use crate::store::Head;
use crate::{AgentHandle, Error, Pending, PendingKind, Run, RunBuilder, RunId, Session, SessionId, Status};

const LARGEST_DEFINITION: usize = 48 << 10;

/// An agent that the requester may use.
#[derive(OperationIo)]
#[aide(input_with = "Path<AgentName>")]
pub(super) struct ServedAgent {
    pub(super) requester: Requester,
    pub(super) handle: AgentHandle,
}

#[derive(Deserialize, JsonSchema)]
struct AgentName {
    agent: String,
}

impl<S: Send + Sync> FromRequestParts<S> for ServedAgent {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let PathParams(AgentName { agent }) = PathParams::from_request_parts(parts, state).await?;
        Self::named(Requester::from_request_parts(parts, state).await?, &agent)
    }
}

impl ServedAgent {
    pub(super) fn named(requester: Requester, name: &str) -> ApiResult<Self> {
        Ok(Self { handle: requester.agent(requester.own(), name)?, requester })
    }

    /// The session of this id, which need not exist. One that is somebody else's counts as unknown.
    pub(super) async fn thread(&self, id: impl Into<SessionId>) -> ApiResult<Thread> {
        let id = id.into();
        id.check()?;
        let session = Session { agent: Some(self.handle.name().into()), ..self.requester.session(id).await? };
        Ok(Thread { requester: self.requester.clone(), session })
    }
}

#[derive(Clone)]
pub(super) struct Thread {
    pub(super) requester: Requester,
    pub(super) session: Session,
}

impl Thread {
    pub(super) async fn head(&self) -> ApiResult<Option<Head>> {
        Ok(if_stored(self.session.head().await)?)
    }

    /// Those of `pending` to ask the requester about. An admin may settle any, but is not asked for a result that another
    /// system is to give.
    pub(super) fn own_calls<'a>(&self, head: &Head, pending: &'a [Pending]) -> Vec<&'a Pending> {
        let is_for_others = |pending: &Pending| {
            pending.kind == PendingKind::Result
                && !pending.deciding_roles().contains(&"owner")
                && !self.requester.caller().is_some_and(|caller| pending.is_for(caller, None))
        };
        pending.iter().filter(|pending| may_decide(&self.requester, head, pending) && !is_for_others(pending)).collect()
    }

    /// The requester's own run, if it can do nothing until they reply, and waits for nobody else.
    pub(super) fn run_awaiting_reply(&self, head: &Head) -> Option<RunId> {
        let pending = &head.summary.pending;
        let is_waiting = head.summary.status == Status::Waiting && head.unread == 0 && !pending.is_empty();
        let is_own = self.requester.user().is_none_or(|user| head.user.as_ref() == Some(user));
        head.summary.run.filter(|_| is_own && is_waiting && self.own_calls(head, pending).len() == pending.len())
    }

    pub(super) async fn run_on(&self, input: PostedInput, head: Option<&Head>) -> ApiResult<RunBuilder> {
        // Otherwise the operator's run would work for the last run's user, who may be an admin.
        let owner = head.and_then(|head| head.user.clone());
        Ok(owner.into_iter().fold(self.session.run(input.content().await?), RunBuilder::user))
    }

    /// `run`, which is carried on if an outside fault had ended it before this request came, as `before` shows.
    pub(super) async fn retried(&self, run: Run, before: Option<&Head>) -> ApiResult<Run> {
        if before.is_none_or(|head| (head.summary.run, head.summary.status) != (Some(run.id()), Status::Failed)) {
            return Ok(run);
        }
        let resumed = self.session.resume().await?;
        Ok(if resumed.id() == run.id() { resumed } else { run })
    }

    /// The run that answers a chat's latest message, which is started unless that message has been posted before.
    pub(super) async fn answer(
        &self,
        input: PostedInput,
        set: impl FnOnce(RunBuilder) -> RunBuilder,
    ) -> ApiResult<Run> {
        let (head, key) = (self.head().await?, input.key());
        let run = set(self.run_on(input, head.as_ref()).await?.key(key)).start().await?;
        self.retried(run, head.as_ref()).await
    }

    /// Checks a client's schema or tools, whose words reach the model as the agent's own would.
    pub(super) async fn guard_definition(&self, definition: Value) -> ApiResult<()> {
        let text = definition.to_string();
        if text.len() > LARGEST_DEFINITION {
            return Err(Error::InputTooLarge { size: text.len(), limit: LARGEST_DEFINITION }.into());
        }
        Ok(self.session.guard(&[text]).await?)
    }
}
