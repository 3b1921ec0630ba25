//! The session API.

mod events;
mod list;
mod runs;
mod waits;

use axum::Json;
pub(super) use runs::{RunName, Submitted};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::api_error::{ApiResult, if_stored};
use super::chat;
use super::extract::{CallerRuntime, JsonBody, SessionInPath};
use super::openapi::Routes;
use super::response::Confirmation;
use crate::{Report, SessionId};

pub(super) fn routes() -> Routes {
    Routes::new()
        .get("/api/sessions", list::list, "Sessions, the newest first")
        .get("/api/sessions/{id}", report, "The report on the latest run")
        .delete("/api/sessions/{id}", delete, "Delete the session with its whole tree")
        .get("/api/sessions/{id}/events", events::events, "The tree's events: the backlog, then live")
        .post("/api/sessions/{id}/forks", fork, "Start a new session from this one's first replies")
        .merge(runs::routes())
        .merge(waits::routes())
}

async fn report(SessionInPath(session): SessionInPath) -> ApiResult<Json<Report>> {
    Ok(Json(session.report().await?))
}

async fn delete(
    CallerRuntime(runtime): CallerRuntime,
    SessionInPath(session): SessionInPath,
) -> ApiResult<Json<Confirmation>> {
    if_stored(session.delete().await)?;
    chat::forget_usage_reset(&runtime, session.id()).await?;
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
