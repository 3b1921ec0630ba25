//! Pages of sessions, from the store's index.

use std::sync::Arc;

use axum::Json;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::approvers;
use crate::server::access::Requester;
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::extract::QueryParams;
use crate::store::Query;
use crate::types::time::rfc3339;
use crate::view::SessionSummary;
use crate::{SessionId, Status, Timestamp};

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 500;

/// The most to return. The default is 50.
#[derive(Default, Deserialize, JsonSchema)]
#[schemars(inline)]
#[serde(transparent)]
pub(super) struct PageSize(#[schemars(range(min = 1, max = LARGEST_PAGE))] Option<usize>);

impl PageSize {
    pub(super) fn get(&self) -> ApiResult<usize> {
        let size = Some(self.0.unwrap_or(DEFAULT_PAGE)).filter(|size| (1..=LARGEST_PAGE).contains(size));
        size.ok_or_else(|| ApiError::bad_request(format!("`limit` must be from 1 to {LARGEST_PAGE}")))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Filter {
    /// Only sessions whose latest run has this status.
    status: Option<Status>,
    /// Only sessions with a call that waits for a person. Others' calls that the caller may decide count too.
    #[serde(default)]
    pending: bool,
    /// Only sessions that cannot go on until an operator acts.
    #[serde(default)]
    problem: bool,
    /// Only sessions of this agent.
    agent: Option<Arc<str>>,
    /// Only sessions of this user.
    user: Option<Arc<str>>,
    /// Only instances, or only other sessions.
    instance: Option<bool>,
    /// Only sessions made at this time or later, in RFC 3339 or as a date in UTC.
    #[serde(default, deserialize_with = "rfc3339::deserialize_bound")]
    #[schemars(with = "Option<String>")]
    from: Option<Timestamp>,
    /// Only sessions made before this time.
    #[serde(default, deserialize_with = "rfc3339::deserialize_bound")]
    #[schemars(with = "Option<String>")]
    to: Option<Timestamp>,
    /// The `next` of the page before.
    after: Option<String>,
    #[serde(default)]
    limit: PageSize,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct SessionPage {
    sessions: Vec<SessionSummary>,
    /// Pass this as `after` for the next page. It is null on the last.
    next: Option<String>,
}

pub(super) async fn list(
    requester: Requester,
    QueryParams(filter): QueryParams<Filter>,
) -> ApiResult<Json<SessionPage>> {
    let limit = filter.limit.get()?;
    let query = Query {
        status: filter.status,
        pending: filter.pending,
        problem: filter.problem,
        agent: filter.agent,
        user: filter.user,
        instances: filter.instance,
        created_from: filter.from,
        created_before: filter.to,
        after: filter.after.as_deref().map(read_cursor).transpose()?,
        limit: limit + 1,
        ..Query::default()
    };
    let mut heads = approvers::sessions(&requester, query).await?;
    let has_more = heads.len() > limit;
    heads.truncate(limit);
    let next = heads.last().filter(|_| has_more).map(|last| write_cursor(last.created, &last.session));
    Ok(Json(SessionPage { sessions: heads.into_iter().map(Into::into).collect(), next }))
}

/// The tenant is part of a session's place in the listing.
fn write_cursor(created: Timestamp, session: &SessionId) -> String {
    format!("{}-{}", created.0, URL_SAFE_NO_PAD.encode(session.key()))
}

fn read_cursor(cursor: &str) -> ApiResult<(Timestamp, SessionId)> {
    let place = cursor.split_once('-').and_then(|(created, key)| {
        let key = String::from_utf8(URL_SAFE_NO_PAD.decode(key).ok()?).ok()?;
        Some((Timestamp(created.parse().ok()?), SessionId::from_key(key)))
    });
    let place = place.filter(|(_, session)| session.check().is_ok());
    place.ok_or_else(|| ApiError::bad_request("`after` must be the `next` of an earlier page"))
}
