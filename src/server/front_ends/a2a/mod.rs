//! Serving agents by A2A, over JSON-RPC. A context is a session, and a task is a run.

mod card;
mod list;
mod rpc;
mod send;
mod stream;
mod task;

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};

use self::rpc::{RpcAnswer, RpcFault, RpcRequest, RpcResult, VersionHeader, code};
use self::task::ServedTask;
use super::response::JsonOrEvents;
use super::thread::ServedAgent;
use crate::Status;
use crate::server::access::OpenTo;
use crate::server::api_error::ApiResult;
use crate::server::extract::{JsonBody, RunHeaders};
use crate::server::route_table::Routes;
use crate::server::streams::StreamSlot;

pub(super) fn routes() -> Routes {
    Routes::new()
        .post(OpenTo::Caller, "/a2a/{agent}", post, "One of A2A's methods, as JSON-RPC")
        .get(OpenTo::Caller, "/a2a/{agent}/.well-known/agent-card.json", card::of_agent, "An agent's A2A card")
        .get(OpenTo::Caller, "/.well-known/agent-card.json", card::of_default_agent, "The default agent's A2A card")
}

async fn post(
    agent: ServedAgent,
    version: VersionHeader,
    headers: RunHeaders,
    slot: ApiResult<StreamSlot>,
    request: ApiResult<JsonBody<RpcRequest>>,
) -> ApiResult<JsonOrEvents> {
    let (id, answer) = match RpcRequest::read(request) {
        Ok(request) => (request.id.clone(), call(&agent, request, version, headers, slot).await),
        Err(fault) => (Value::Null, Err(fault)),
    };
    match answer {
        Ok(RpcAnswer::Result(result)) => Ok(JsonOrEvents::of(Json(rpc::result(&id, result)))),
        Ok(RpcAnswer::Events(events)) => Ok(JsonOrEvents::of(events)),
        Err(RpcFault::Rpc(code, message)) => Ok(JsonOrEvents::of(Json(rpc::error(&id, code, &message)))),
        Err(RpcFault::Http(error)) => Err(error),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskParams {
    id: String,
    history_length: Option<usize>,
}

/// Only a method that waits for a run needs `slot`.
async fn call(
    agent: &ServedAgent,
    request: RpcRequest,
    version: VersionHeader,
    headers: RunHeaders,
    slot: ApiResult<StreamSlot>,
) -> RpcResult<RpcAnswer> {
    version.check()?;
    let RpcRequest { id, method, params, .. } = request;
    let named = async |params: Value| {
        let TaskParams { id, history_length } = rpc::params(params)?;
        RpcResult::Ok((ServedTask::find(agent, &id).await?, history_length))
    };
    match method.as_str() {
        "SendMessage" => send::blocking(agent, rpc::params(params)?, headers, slot).await.map(RpcAnswer::Result),
        "SendStreamingMessage" => send::streaming(agent, rpc::params(params)?, headers, slot?, id).await,
        "GetTask" => {
            let (task, history_length) = named(params).await?;
            Ok(RpcAnswer::Result(json!(task.snapshot(history_length).await?)))
        }
        "SubscribeToTask" => stream::subscribe(named(params).await?.0, slot?, id).await,
        "CancelTask" => cancel(named(params).await?.0).await.map(RpcAnswer::Result),
        "ListTasks" => list::list(agent, rpc::params(params)?).await.map(RpcAnswer::Result),
        "GetExtendedAgentCard" => Err(RpcFault::new(code::UNSUPPORTED, "this agent has no extended card")),
        name if name.contains("TaskPushNotificationConfig") => Err(RpcFault::no_push()),
        _ => Err(RpcFault::new(code::NO_METHOD, "A2A 1.0 has no such method")),
    }
}

async fn cancel(task: ServedTask) -> RpcResult<Value> {
    let run = task.thread.session.run_handle(task.run).await?;
    run.cancel().await?;
    match run.until_ended().await?.status {
        Status::Cancelled => Ok(json!(task.snapshot(None).await?)),
        _ => Err(RpcFault::new(code::NOT_CANCELABLE, "the task has ended")),
    }
}
