//! The session API.

mod approvers;
mod attachments;
mod events;
mod inbox;
mod list;
mod runs;
mod waits;

pub(super) use approvers::may_decide;
use axum::Json;
use axum::http::StatusCode;
pub(super) use inbox::{InboxFilter, inbox};
pub(super) use list::{Filter, page};
pub(super) use runs::{RunName, Submitted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::{OpenTo, Requester};
use super::api_error::{ApiError, ApiResult, if_stored};
use super::chat;
use super::extract::{JsonBody, QueryParams, SessionIdInPath, SessionInPath};
use super::response::Confirmation;
use super::route_table::Routes;
use crate::{Report, SessionId};

pub(super) fn routes() -> Routes {
    Routes::new()
        .get(OpenTo::Approver, "/api/sessions", list::list, "Sessions, the newest first")
        .get(OpenTo::Approver, "/api/sessions/{id}", report, "The report on the latest run")
        .delete(OpenTo::Owner, "/api/sessions/{id}", delete, "Delete the session with its whole tree")
        .get(OpenTo::Owner, "/api/sessions/{id}/events", events::events, "The tree's events: the backlog, then live")
        .post(OpenTo::Owner, "/api/sessions/{id}/forks", fork, "Start a new session from this one's first replies")
        .get(
            OpenTo::Owner,
            "/api/sessions/{id}/attachments/{position}/{index}",
            attachments::read,
            "An image or PDF from the journal",
        )
        .merge(inbox::routes())
        .merge(runs::routes())
        .merge(waits::routes())
}

async fn report(requester: Requester, SessionIdInPath(id): SessionIdInPath) -> ApiResult<Json<Report>> {
    approvers::report(&requester, id, None).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
struct DeleteCondition {
    /// Refuses with 409 if the session has a run, queued input or a schedule.
    #[serde(default)]
    if_idle: bool,
}

async fn delete(
    requester: Requester,
    SessionInPath(session): SessionInPath,
    QueryParams(condition): QueryParams<DeleteCondition>,
) -> ApiResult<Json<Confirmation>> {
    let deleted =
        if condition.if_idle { session.delete_if_idle().await } else { session.delete().await.map(|()| true) };
    match deleted {
        Ok(false) => {
            return Err(ApiError::new(StatusCode::CONFLICT, "the session has work again, and was not deleted"));
        }
        // To a caller, it may be another's session, which is still there.
        deleted if requester.caller().is_some() => _ = deleted?,
        deleted => _ = if_stored(deleted)?,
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
