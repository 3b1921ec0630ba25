//! The session API.

mod events;
mod list;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::api_error::{ApiError, ApiResult, if_stored};
use super::extract::{JsonBody, PathParams, RunHeaders, SessionInPath};
use super::openapi::Routes;
use super::response::{AcceptedJson, Confirmation};
use super::{App, attachment, chat};
use crate::{CallId, Report, Run, RunId, SessionId};

pub(super) fn routes() -> Routes {
    Routes::new()
        .get("/api/sessions", list::list, "Sessions, the newest first")
        .get("/api/sessions/{id}", report, "The report on the latest run")
        .delete("/api/sessions/{id}", delete, "Delete the session with its whole tree")
        .post("/api/sessions/{id}/runs", submit, "Start a run, or queue it if the session is busy")
        .get("/api/sessions/{id}/events", events::events, "The tree's events: the backlog, then live")
        .post("/api/sessions/{id}/approvals/{call}", decide, "Approve or deny a pending call")
        .post("/api/sessions/{id}/steer", steer, "Add input to the run in progress")
        .post("/api/sessions/{id}/cancel", cancel, "Stop the run, and drop queued input")
        .post("/api/sessions/{id}/resume", resume, "Carry on a run that an outside fault ended")
        .post("/api/sessions/{id}/forks", fork, "Start a new session from this one's first replies")
}

async fn report(SessionInPath(session): SessionInPath) -> ApiResult<Json<Report>> {
    Ok(Json(session.report().await?))
}

async fn delete(server: App, SessionInPath(session): SessionInPath) -> ApiResult<Json<Confirmation>> {
    if_stored(session.delete().await)?;
    chat::forget_usage_reset(&server.runtime, session.id()).await?;
    Ok(Json(Confirmation::new("The session is deleted.")))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewRun {
    /// What the agent is asked.
    input: String,
    /// The default is the session's last agent, or else the server's default.
    agent: Option<String>,
    /// The person that the run works for.
    user: Option<String>,
    #[serde(default)]
    attachments: Vec<attachment::Attachment>,
}

#[derive(Serialize, JsonSchema)]
struct Submitted {
    session: SessionId,
    run_id: RunId,
}

impl From<Run> for Submitted {
    fn from(run: Run) -> Self {
        Self { session: run.session().id().clone(), run_id: run.id() }
    }
}

async fn submit(
    server: App,
    SessionInPath(session): SessionInPath,
    headers: RunHeaders,
    JsonBody(asked): JsonBody<NewRun>,
) -> ApiResult<AcceptedJson<Submitted>> {
    let session = match &asked.agent {
        Some(name) => {
            let unknown = || ApiError::bad_request(format!("there is no agent {name:.80?}; /api/agents lists them"));
            server.runtime.agent(name).ok_or_else(unknown)?.session(session.id())
        }
        None if if_stored(session.head().await)?.is_some() => session,
        None => server.agent.session(session.id()),
    };
    let mut run = session.run(attachment::content(asked.input, asked.attachments).await?);
    if let Some(user) = asked.user {
        run = run.user(user);
    }
    Ok(AcceptedJson(headers.apply(run).start().await?.into()))
}

async fn resume(SessionInPath(session): SessionInPath) -> ApiResult<AcceptedJson<Submitted>> {
    Ok(AcceptedJson(session.resume().await?.into()))
}

#[derive(Deserialize, JsonSchema)]
struct CallName {
    /// As in the report's `pending`.
    call: CallId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DecisionBody {
    approved: bool,
    /// What the model is told of a denial.
    reason: Option<String>,
}

async fn decide(
    SessionInPath(session): SessionInPath,
    PathParams(CallName { call }): PathParams<CallName>,
    JsonBody(decision): JsonBody<DecisionBody>,
) -> ApiResult<AcceptedJson<Confirmation>> {
    if decision.approved {
        session.approve(call).await?;
    } else {
        session.deny(call, decision.reason.unwrap_or_default()).await?;
    }
    Ok(AcceptedJson(Confirmation::new("The decision is stored.")))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Steering {
    /// The agent sees it before its next model request.
    input: String,
}

async fn steer(
    SessionInPath(session): SessionInPath,
    JsonBody(steering): JsonBody<Steering>,
) -> ApiResult<AcceptedJson<Confirmation>> {
    session.steer(steering.input).await?;
    Ok(AcceptedJson(Confirmation::new("The input is stored.")))
}

async fn cancel(SessionInPath(session): SessionInPath) -> ApiResult<AcceptedJson<Confirmation>> {
    session.cancel().await?;
    Ok(AcceptedJson(Confirmation::new("The request to stop is stored.")))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewFork {
    /// How many replies to keep, with their results: a step's `turn`.
    turn: usize,
    /// The new session's id. The default is a random one.
    session: Option<SessionId>,
}

#[derive(Serialize, JsonSchema)]
struct Forked {
    session: SessionId,
}

async fn fork(SessionInPath(session): SessionInPath, JsonBody(asked): JsonBody<NewFork>) -> ApiResult<Json<Forked>> {
    let fork = session.fork(asked.turn, asked.session.unwrap_or_else(SessionId::random)).await?;
    Ok(Json(Forked { session: fork.id().clone() }))
}
