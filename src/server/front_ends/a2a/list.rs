//! Listing tasks. The store indexes sessions and not runs, so a list covers only the newest.

use std::cmp::Reverse;

use serde::Deserialize;
use serde_json::{Value, json};

use super::rpc::{RpcFault, RpcResult, code};
use super::task::ServedTask;
use crate::Timestamp;
use crate::a2a::wire::TaskState;
use crate::server::api_error::{ApiError, if_stored};
use crate::server::front_ends::thread::ServedAgent;
use crate::store::Query;

const MOST_CONTEXTS: usize = 200;
const MOST_TASKS: usize = 1000;
const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ListParams {
    context_id: String,
    status: TaskState,
    page_size: Option<usize>,
    /// The id of the last task of the page before.
    page_token: String,
    history_length: Option<usize>,
    status_timestamp_after: Option<String>,
    include_artifacts: bool,
}

pub(super) async fn list(agent: &ServedAgent, params: ListParams) -> RpcResult<Value> {
    let page_size = params.page_size.unwrap_or(USUAL_PAGE);
    if !(1..=LARGEST_PAGE).contains(&page_size) {
        return Err(RpcFault::new(code::INVALID_PARAMS, format!("`pageSize` must be 1 to {LARGEST_PAGE}")));
    }
    let since = params.status_timestamp_after.map(|time| time.parse::<Timestamp>()).transpose();
    let since = since.map_err(ApiError::bad_request)?.unwrap_or_default();
    let mut heads = if params.context_id.is_empty() {
        let (name, tenant) = (agent.handle.name().into(), agent.handle.session("any").id().tenant().into());
        let query = Query { agent: Some(name), tenant: Some(tenant), limit: MOST_CONTEXTS, ..Query::default() };
        agent.requester.visible().sessions(&query).await?
    } else {
        Vec::from_iter(agent.thread(params.context_id).await?.head().await?)
    };
    heads.retain(|head| head.updated >= since && head.summary.damage().is_none());
    heads.sort_by_key(|head| Reverse(head.updated));

    let (mut page, mut next, mut total, mut room) = (Vec::new(), String::new(), 0, MOST_TASKS);
    let (mut has_begun, mut last) = (params.page_token.is_empty(), String::new());
    for head in heads {
        let thread = agent.thread(&head.session).await?;
        for report in if_stored(thread.session.runs(room, None).await)?.into_iter().flat_map(|page| page.runs) {
            room = room.saturating_sub(1);
            let task = ServedTask { thread: thread.clone(), run: report.run_id };
            let mut snapshot = task.snapshot_of(&head, &report, params.history_length.or(Some(0)));
            snapshot.task.artifacts.retain(|_| params.include_artifacts);
            let is_wanted = [TaskState::Unspecified, snapshot.task.status.state].contains(&params.status);
            total += usize::from(is_wanted);
            if is_wanted && has_begun && page.len() < page_size {
                page.push(snapshot);
                last = task.id();
            } else if is_wanted && has_begun {
                next.clone_from(&last);
            }
            has_begun |= task.id() == params.page_token;
        }
        if room == 0 {
            break;
        }
    }
    if !has_begun {
        return Err(RpcFault::new(code::INVALID_PARAMS, "that `pageToken` is not, or is no longer, in the list"));
    }
    Ok(json!({ "tasks": page, "nextPageToken": next, "pageSize": page_size, "totalSize": total }))
}
