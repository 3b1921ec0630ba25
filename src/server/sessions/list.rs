//! Pages of sessions, from the store's index.

use std::cell::LazyCell;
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
use crate::store::{Head, Query};
use crate::types::time::rfc3339;
use crate::view::SessionSummary;
use crate::{SessionId, Status, Timestamp};

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 500;
/// No index holds words, so a search reads the listing: this many sessions at a time, and this many for one request.
const SEARCH_PAGE: usize = 1000;
const SEARCHED: usize = 20_000;

/// The most to return. The default is 50.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[schemars(inline)]
#[serde(transparent)]
pub(super) struct PageSize(#[schemars(range(min = 1, max = LARGEST_PAGE))] Option<usize>);

impl PageSize {
    pub(super) fn get(&self) -> ApiResult<usize> {
        let size = Some(self.0.unwrap_or(DEFAULT_PAGE)).filter(|size| (1..=LARGEST_PAGE).contains(size));
        size.ok_or_else(|| ApiError::bad_request(format!("`limit` must be from 1 to {LARGEST_PAGE}")))
    }
}

#[derive(Default, Deserialize, JsonSchema)]
pub(in crate::server) struct Filter {
    /// Only sessions with all of these words in their title, id, agent or user. One request looks at 20,000 sessions, so
    /// a short page may have a `next`.
    q: Option<String>,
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

impl Filter {
    pub(super) fn pending(after: Option<String>, limit: PageSize) -> Self {
        Self { pending: true, after, limit, ..Self::default() }
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::server) struct SessionPage {
    sessions: Vec<SessionSummary>,
    /// Pass this as `after` for the next page. It is null on the last.
    next: Option<String>,
}

pub(super) async fn list(
    requester: Requester,
    QueryParams(filter): QueryParams<Filter>,
) -> ApiResult<Json<SessionPage>> {
    page(&requester, &filter).await.map(Json)
}

pub(in crate::server) async fn page(requester: &Requester, filter: &Filter) -> ApiResult<SessionPage> {
    let (heads, next) = heads_page(requester, filter).await?;
    Ok(SessionPage { sessions: requester.own().session_summaries(heads).await?, next })
}

pub(super) async fn heads_page(requester: &Requester, filter: &Filter) -> ApiResult<(Vec<Head>, Option<String>)> {
    let (limit, words) = (filter.limit.get()?, filter.q.as_deref().unwrap_or_default().to_lowercase());
    let mut query = Query {
        status: filter.status,
        pending: filter.pending,
        problem: filter.problem,
        agent: filter.agent.clone(),
        user: filter.user.clone(),
        instances: filter.instance,
        created_from: filter.from,
        created_before: filter.to,
        after: filter.after.as_deref().map(read_cursor).transpose()?,
        limit: if words.trim().is_empty() { limit + 1 } else { SEARCH_PAGE },
        ..Query::default()
    };
    let mut found = Vec::new();
    for _ in 0..SEARCHED / SEARCH_PAGE {
        let heads = approvers::sessions(requester, query.clone()).await?;
        query.after = heads.last().filter(|_| heads.len() >= query.limit).map(place_of);
        found.extend(heads.into_iter().filter(|head| has_words(head, &words)));
        if found.len() > limit {
            found.truncate(limit);
            query.after = found.last().map(place_of);
            break;
        } else if query.after.is_none() {
            break;
        }
    }
    Ok((found, query.after.map(|(created, session)| write_cursor(created, &session))))
}

fn has_words(head: &Head, words: &str) -> bool {
    let (summary, user) = (&head.summary, head.user.as_deref().unwrap_or_default());
    let text = LazyCell::new(|| format!("{} {} {} {user}", summary.title, head.session, summary.agent).to_lowercase());
    words.split_whitespace().all(|word| text.contains(word))
}

fn place_of(head: &Head) -> (Timestamp, SessionId) {
    (head.created, head.session.clone())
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
