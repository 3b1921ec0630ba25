//! The session API.

mod approvers;
mod events;
mod list;
mod runs;
mod waits;

pub(super) use approvers::may_decide;
use axum::Json;
pub(super) use runs::{RunName, Submitted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::{OpenTo, Requester};
use super::api_error::{ApiResult, if_stored};
use super::chat;
use super::extract::{JsonBody, SessionIdInPath, SessionInPath};
use super::openapi::Routes;
use super::response::Confirmation;
use crate::{Report, SessionId};

pub(super) fn routes() -> Routes {
    Routes::new()
        .get(OpenTo::Approver, "/api/sessions", list::list, "Sessions, the newest first")
        .get(OpenTo::Approver, "/api/sessions/{id}", report, "The report on the latest run")
        .delete(OpenTo::Owner, "/api/sessions/{id}", delete, "Delete the session with its whole tree")
        .get(OpenTo::Owner, "/api/sessions/{id}/events", events::events, "The tree's events: the backlog, then live")
        .post(OpenTo::Owner, "/api/sessions/{id}/forks", fork, "Start a new session from this one's first replies")
        .merge(runs::routes())
        .merge(waits::routes())
}

async fn report(requester: Requester, SessionIdInPath(id): SessionIdInPath) -> ApiResult<Json<Report>> {
    approvers::report(&requester, id, None).await.map(Json)
}

async fn delete(requester: Requester, SessionInPath(session): SessionInPath) -> ApiResult<Json<Confirmation>> {
    match session.delete().await {
        // To a caller, it may be another's session, which is still there.
        deleted if requester.caller().is_some() => deleted?,
        deleted => drop(if_stored(deleted)?),
    }
    chat::forget_usage_reset(requester.own(), session.id()).await?;
    Ok(Json(Confirmation::new("The session is deleted.")))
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
