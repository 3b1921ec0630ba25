//! Pages of sessions, from the store's index.

use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::server::App;
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::extract::QueryParams;
use crate::store::{Head, Query};
use crate::{Pending, SessionId, Status, Timestamp, Usage};

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Filter {
    /// Only sessions whose latest run has this status.
    status: Option<Status>,
    /// Only sessions with a call that waits for a decision.
    #[serde(default)]
    pending: bool,
    /// The `next` of the page before.
    after: Option<String>,
    /// The default is 50.
    #[schemars(range(min = 1, max = LARGEST_PAGE))]
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct SessionPage {
    sessions: Vec<SessionSummary>,
    /// Pass this as `after` for the next page. It is null on the last.
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct SessionSummary {
    session: SessionId,
    agent: Arc<str>,
    status: Status,
    /// The start of the first input.
    title: String,
    created: Timestamp,
    updated: Timestamp,
    /// What the latest run had used when it last paused or ended.
    usage: Usage,
    pending: Vec<Pending>,
}

impl From<Head> for SessionSummary {
    fn from(Head { session, created, updated, summary, .. }: Head) -> Self {
        let (agent, status, title) = (summary.agent, summary.status, summary.title);
        Self { session, agent, status, title, created, updated, usage: summary.usage, pending: summary.pending }
    }
}

pub(super) async fn list(server: App, QueryParams(filter): QueryParams<Filter>) -> ApiResult<Json<SessionPage>> {
    let limit = filter.limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=LARGEST_PAGE).contains(&limit) {
        return Err(ApiError::bad_request(format!("`limit` must be from 1 to {LARGEST_PAGE}")));
    }
    let after = filter.after.as_deref().map(read_cursor).transpose()?;
    let query = Query { status: filter.status, pending: filter.pending, after, limit: limit + 1, ..Query::default() };
    let mut heads = server.runtime.sessions(&query).await?;
    let has_more = heads.len() > limit;
    heads.truncate(limit);
    let next = heads.last().filter(|_| has_more).map(|last| format!("{}-{}", last.created.0, last.session));
    Ok(Json(SessionPage { sessions: heads.into_iter().map(Into::into).collect(), next }))
}

fn read_cursor(cursor: &str) -> ApiResult<(Timestamp, SessionId)> {
    let parts = cursor.split_once('-');
    let place = parts.and_then(|(created, session)| Some((Timestamp(created.parse().ok()?), SessionId::from(session))));
    let place = place.filter(|(_, session)| session.check().is_ok());
    place.ok_or_else(|| ApiError::bad_request("`after` must be the `next` of an earlier page"))
}
