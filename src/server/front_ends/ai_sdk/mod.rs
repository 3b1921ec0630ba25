//! The AI SDK's UI message stream, which `useChat` reads. A chat is a session, and an assistant message is a run.

mod chunks;
mod request;

use std::time::Duration;

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::{self, Operation};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;

use self::chunks::Chunks;
use self::request::{PageState, UiRequest, UiTurn};
use super::feed::Feed;
use super::thread::{ServedAgent, Thread};
use crate::server::access::{OpenTo, Requester};
use crate::server::api_error::ApiResult;
use crate::server::extract::{JsonBody, PathParams, RunHeaders};
use crate::server::openapi::Responses;
use crate::server::route_table::Routes;
use crate::server::streams::{EventStream, StreamSlot};
use crate::store::Head;
use crate::{Run, Status, Timestamp};

/// For this long, a run that has ended is still streamed to a page that reconnects. Told that nothing runs, a page that
/// was cut off would take its half of the answer for the whole. One that has all of it only replaces its message.
const REPLAY_WINDOW: Duration = Duration::from_secs(3600);

pub(super) fn routes() -> Routes {
    Routes::new()
        .post(
            OpenTo::Caller,
            "/ai-sdk/{agent}",
            post,
            "Take a chat's new message or replies, and stream the AI SDK's chunks",
        )
        .get(OpenTo::Caller, "/ai-sdk/{agent}/{id}/stream", reconnect, "Stream a chat's latest run from its start")
}

async fn post(
    agent: ServedAgent,
    headers: RunHeaders,
    slot: StreamSlot,
    JsonBody(request): JsonBody<UiRequest>,
) -> ApiResult<UiStream> {
    let thread = agent.thread(&request.id).await?;
    let (run, page) = match request.into_turn()? {
        UiTurn::Input(input) => (thread.answer(input, |run| headers.apply(run)).await?, PageState::default()),
        UiTurn::Replies { run, replies, page } => {
            let run = thread.session.run_handle(run).await?;
            thread.settle(replies, None).await?;
            (run, page)
        }
    };
    Ok(UiStream::of(thread, run, page, slot))
}

#[derive(Deserialize, JsonSchema)]
struct ChatInPath {
    agent: String,
    /// The chat's id, which is its session's.
    id: String,
}

async fn reconnect(
    requester: Requester,
    PathParams(chat): PathParams<ChatInPath>,
    slot: StreamSlot,
) -> ApiResult<UiStream> {
    let thread = ServedAgent::named(requester, &chat.agent)?.thread(chat.id).await?;
    let may_be_unseen = |head: &Head| match head.summary.status {
        Status::Running | Status::Waiting | Status::Sleeping => true,
        Status::Completed | Status::Failed => Timestamp::now().since(head.updated) < REPLAY_WINDOW,
        Status::Cancelled => false,
    };
    let Some(run) = thread.head().await?.filter(may_be_unseen).and_then(|head| head.summary.run) else {
        return Ok(UiStream(None));
    };
    let run = thread.session.run_handle(run).await?;
    Ok(UiStream::of(thread, run, PageState::default(), slot))
}

/// The chunks of a run, or 204 where there is none.
struct UiStream(Option<EventStream>);

impl UiStream {
    fn of(thread: Thread, run: Run, page: PageState, slot: StreamSlot) -> Self {
        // The page got the journal in order, so it has all up to the reply that made the last call that it shows.
        let after = page.calls.iter().map(|call| call.position).max().unwrap_or(0);
        let (mut chunks, opening) = Chunks::open(run.id(), page);
        let feed = Feed::new(thread, run, after).dropping_earlier_run();
        Self(Some(feed.send(slot, opening, move |item| chunks.take(item), Some("[DONE]"))))
    }
}

impl IntoResponse for UiStream {
    fn into_response(self) -> Response {
        match self.0 {
            Some(events) => ([("x-vercel-ai-ui-message-stream", "v1")], events).into_response(),
            None => StatusCode::NO_CONTENT.into_response(),
        }
    }
}

impl OperationOutput for UiStream {
    type Inner = Self;

    fn inferred_responses(context: &mut GenContext, operation: &mut Operation) -> Responses {
        let none = openapi::Response {
            description: "The chat has no run that is unfinished or has just ended.".into(),
            ..Default::default()
        };
        let mut responses = EventStream::inferred_responses(context, operation);
        responses.push((Some(openapi::StatusCode::Code(204)), none));
        responses
    }
}
