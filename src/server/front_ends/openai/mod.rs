//! OpenAI's Chat Completions, with an agent's name as the model. The agent's own calls are never shown, since the client
//! would try to run them.

mod completion;
mod request;
mod retries;

use axum::Json;
use axum::http::StatusCode;
use axum::response::AppendHeaders;
use schemars::JsonSchema;
use serde::Serialize;

use self::completion::ChatCompletion;
use self::request::{CompletionHeaders, CompletionRequest};
use super::feed::Feed;
use super::items::{FeedEnd, FeedItem, failure_of};
use super::response::JsonOrEvents;
use super::thread::ServedAgent;
use crate::AgentHandle;
use crate::server::access::{OpenTo, Requester};
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::extract::JsonBody;
use crate::server::route_table::Routes;
use crate::server::streams::StreamSlot;

pub(super) fn routes() -> Routes {
    Routes::new()
        .get(OpenTo::Caller, "/v1/models", models, "The agents, as OpenAI's models")
        .get(OpenTo::Caller, "/v1/models/{agent}", model, "One agent, as an OpenAI model")
        .post(OpenTo::Caller, "/v1/chat/completions", complete, "Have an agent answer a chat, as OpenAI's API would")
}

#[derive(Serialize, JsonSchema)]
struct AgentAsModel {
    /// The agent's name.
    id: String,
    object: &'static str,
    created: u64,
    for_user: &'static str,
}

impl From<&AgentHandle> for AgentAsModel {
    fn from(agent: &AgentHandle) -> Self {
        Self { id: agent.name().to_owned(), object: "model", created: 0, for_user: "greenroom" }
    }
}

#[derive(Serialize, JsonSchema)]
struct AgentsAsModels {
    object: &'static str,
    data: Vec<AgentAsModel>,
}

async fn models(requester: Requester) -> Json<AgentsAsModels> {
    let agents = requester.own().agents();
    let data = agents.iter().filter(|agent| requester.may_use(agent.name())).map(Into::into).collect();
    Json(AgentsAsModels { object: "list", data })
}

async fn model(agent: ServedAgent) -> Json<AgentAsModel> {
    Json((&agent.handle).into())
}

async fn complete(
    requester: Requester,
    headers: CompletionHeaders,
    slot: StreamSlot,
    JsonBody(request): JsonBody<CompletionRequest>,
) -> ApiResult<JsonOrEvents> {
    let agent = ServedAgent::named(requester, &request.model)?;
    let (is_streamed, with_usage, chat) =
        (request.is_streamed(), request.wants_usage(), request.into_chat(agent.handle.definition())?);
    // JSON would not survive a preamble, or a second try.
    let holds_text = chat.schema.is_some() || agent.handle.definition().0.output_schema.is_some();
    let (thread, run) = retries::find_or_start(&agent, chat, headers).await?;
    let mut completion = ChatCompletion::new(&agent.handle, &run, holds_text, with_usage);
    let session = [("x-session-id", thread.session.id().to_string())].into_iter().filter(|(_, id)| id.is_ascii());
    let (session, feed) = (AppendHeaders(Vec::from_iter(session)), Feed::new(thread, run, 0).ending_when_held());
    if is_streamed {
        let events = feed.send(slot, vec![completion.opening()], move |item| completion.take(item), Some("[DONE]"));
        return Ok(JsonOrEvents::of((session, events)));
    }
    match feed.last(slot).await {
        Some(FeedItem::End(FeedEnd::Finished(report))) if let Some((kind, message)) = failure_of(&report) => {
            // The runtime has done all the retrying that can help.
            let error = ApiError::new(StatusCode::BAD_GATEWAY, format!("the run ended ({kind}): {message}"));
            Ok(JsonOrEvents::of((session, [("x-should-retry", "false")], error)))
        }
        Some(FeedItem::End(FeedEnd::Lost(error))) => Err(error),
        Some(last) => Ok(JsonOrEvents::of((session, Json(completion.whole(&last))))),
        None => Err(ApiError::internal("the run could not be followed")),
    }
}
