//! The processes on the store, and what happens in this one.

use axum::Json;
use futures::StreamExt;
use schemars::JsonSchema;
use serde::Serialize;

use super::access::{OpenTo, Requester};
use super::api_error::ApiResult;
use super::route_table::Routes;
use super::streams::{EventStream, SseEvent, StreamSlot};
use crate::{NodeInfo, RuntimeEvent, SessionId};

pub(super) fn routes() -> Routes {
    Routes::new().get(OpenTo::Operator, "/api/nodes", list, "The live processes on the store, with their agents").get(
        OpenTo::Caller,
        "/api/events",
        events,
        "What happens to this process's actors from now on",
    )
}

#[derive(Serialize, JsonSchema)]
struct Nodes {
    nodes: Vec<LiveNode>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct LiveNode {
    /// It is new each time that a process starts.
    id: String,
    /// Whether it is the one that answers.
    is_this: bool,
    #[serde(flatten)]
    about: NodeInfo,
}

async fn list(requester: Requester) -> ApiResult<Json<Nodes>> {
    Ok(Json(Nodes { nodes: live(&requester).await? }))
}

pub(super) async fn live(requester: &Requester) -> ApiResult<Vec<LiveNode>> {
    let (nodes, this) = (requester.own().nodes().await?.into_iter(), requester.own().node.id);
    Ok(nodes.map(|(id, about)| LiveNode { id: format!("{:016x}", id.0), is_this: id == this, about }).collect())
}

#[derive(Serialize)]
struct TenantEvent<'a> {
    #[serde(flatten)]
    event: &'a RuntimeEvent,
    #[serde(skip_serializing_if = "str::is_empty")]
    tenant: &'a str,
}

async fn events(requester: Requester, slot: StreamSlot) -> EventStream {
    slot.send(requester.visible().events().map(|event| {
        SseEvent::new("runtime", TenantEvent { tenant: event.session().map_or("", SessionId::tenant), event: &event })
    }))
}
