//! What needs a person, and the record of what people have decided.

use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::approvers::{may_decide, may_read};
use super::list::{Filter, PageSize, heads_page};
use crate::server::access::{OpenTo, Requester};
use crate::server::api_error::ApiResult;
use crate::server::extract::QueryParams;
use crate::server::route_table::Routes;
use crate::store::{Head, Query};
use crate::view::{HeldCall, SessionSummary};
use crate::{RunId, SessionId, Status, Timestamp};

/// The most stopped sessions that are given, and the most running ones that are checked for a missing agent.
const MOST_STOPPED: usize = 200;
/// How many pages of others' decisions one request passes over.
const MOST_PAGES: usize = 10;

pub(super) fn routes() -> Routes {
    Routes::new()
        .get(OpenTo::Approver, "/api/inbox", read_inbox, "Calls that wait for a person, and sessions that are stopped")
        .get(OpenTo::Approver, "/api/decisions", decisions, "Who decided or answered what, the latest first")
}

/// A request to a person, with where it comes from.
#[derive(Serialize, JsonSchema)]
struct InboxCall {
    session: SessionId,
    /// The start of the session's first input. It is null for one who may decide the call but not read the session.
    title: Option<String>,
    /// The user that the session belongs to.
    user: Option<Arc<str>>,
    /// The run to name in a decision, while the call waits.
    run_id: Option<RunId>,
    may_decide: bool,
    held: HeldCall,
}

impl InboxCall {
    /// There is none if the call is not the requester's to see.
    fn new(requester: &Requester, head: &Head, held: HeldCall) -> Option<Self> {
        let (may_read, may_decide) = (may_read(requester, head), may_decide(requester, head, &held.request));
        (may_read || may_decide).then(|| Self {
            session: head.session.clone(),
            title: may_read.then(|| head.summary.title.clone()),
            user: head.user.clone(),
            run_id: head.summary.run.filter(|_| held.settled.is_none()),
            may_decide,
            held,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::server) struct InboxFilter {
    /// The `next` of the page before.
    after: Option<String>,
    #[serde(default)]
    limit: PageSize,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::server) struct Inbox {
    /// The calls of up to `limit` sessions, the newest session first.
    calls: Vec<InboxCall>,
    /// On the first page, the newest 200 sessions that cannot go on until an operator acts.
    stopped: Vec<SessionSummary>,
    /// Pass this as `after` for the next page. It is null on the last.
    next: Option<String>,
}

async fn read_inbox(requester: Requester, QueryParams(filter): QueryParams<InboxFilter>) -> ApiResult<Json<Inbox>> {
    inbox(&requester, &filter).await.map(Json)
}

pub(in crate::server) async fn inbox(requester: &Requester, filter: &InboxFilter) -> ApiResult<Inbox> {
    let waiting = Filter::pending(filter.after.clone(), filter.limit);
    let (heads, next) = heads_page(requester, &waiting).await?;
    let mut calls = Vec::new();
    for head in &heads {
        let held = head.summary.pending.iter().cloned().map(HeldCall::from);
        calls.extend(held.filter_map(|held| InboxCall::new(requester, head, held)));
    }
    let stopped = if filter.after.is_none() { stopped(requester).await? } else { Vec::new() };
    Ok(Inbox { calls, stopped, next })
}

async fn stopped(requester: &Requester) -> ApiResult<Vec<SessionSummary>> {
    let (runtime, query) = (requester.visible(), Query { limit: MOST_STOPPED, ..Query::default() });
    let mut heads = runtime.sessions(&Query { problem: true, ..query.clone() }).await?;
    // No process marks a run whose agent it lacks, so such a run is still among the running ones.
    let running = runtime.sessions(&Query { status: Some(Status::Running), ..query }).await?;
    heads.extend(running.into_iter().filter(|head| head.summary.problem.is_none()));
    let summaries = runtime.session_summaries(heads).await?;
    Ok(summaries.into_iter().filter(|summary| summary.problem.is_some()).take(MOST_STOPPED).collect())
}

#[derive(Deserialize, JsonSchema)]
struct DecisionFilter {
    /// The `next` of the page before.
    after: Option<Timestamp>,
    #[serde(default)]
    limit: PageSize,
}

#[derive(Serialize, JsonSchema)]
struct DecisionPage {
    /// Requests that expired, or whose run was stopped, are here too.
    calls: Vec<InboxCall>,
    /// Pass this as `after` for the next page. It is null on the last.
    next: Option<Timestamp>,
}

async fn decisions(
    requester: Requester,
    QueryParams(filter): QueryParams<DecisionFilter>,
) -> ApiResult<Json<DecisionPage>> {
    let (runtime, limit) = (requester.for_approvals()?, filter.limit.get()?);
    let mut page = DecisionPage { calls: Vec::new(), next: Some(filter.after.unwrap_or(Timestamp::LATEST)) };
    for _ in 0..MOST_PAGES {
        let Some(before) = page.next.filter(|_| page.calls.len() < limit) else { break };
        let settled = runtime.settled_calls(before, limit).await?;
        page.next = settled.last().filter(|_| settled.len() >= limit).map(|last| last.recorded);
        page.calls.extend(settled.into_iter().filter_map(|call| InboxCall::new(&requester, &call.head, call.held)));
    }
    Ok(Json(page))
}
