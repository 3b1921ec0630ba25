//! AG-UI. A thread is a session. One run of ours spans several of theirs, since theirs end at each interrupt.

mod events;
mod messages;
mod request;

use serde_json::json;

use self::events::AgUiEvents;
use self::messages::ClientMessages;
use self::request::RunAgentInput;
use super::feed::Feed;
use super::replies::{CallRef, CallReply};
use super::thread::ServedAgent;
use crate::RunBuilder;
use crate::server::access::OpenTo;
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::extract::{JsonBody, RunHeaders};
use crate::server::route_table::Routes;
use crate::server::streams::{EventStream, StreamSlot};
use crate::tool::CLIENT_TOOLS;

pub(super) fn routes() -> Routes {
    Routes::new().post(
        OpenTo::Caller,
        "/ag-ui/{agent}",
        post,
        "Take a thread's new message or replies, and stream AG-UI's events",
    )
}

async fn post(
    agent: ServedAgent,
    headers: RunHeaders,
    slot: StreamSlot,
    JsonBody(request): JsonBody<RunAgentInput>,
) -> ApiResult<EventStream> {
    let (thread, resumed, tools) = (agent.thread(&request.thread_id).await?, request.resumed()?, request.tools());
    let interrupts: Vec<CallRef> = resumed.iter().map(|(interrupt, _)| *interrupt).collect();
    let (mut dismissed, replies): (Vec<_>, _) =
        resumed.into_iter().chain(request.results()).partition(|(_, reply)| matches!(reply, CallReply::Dismissed));
    thread.settle(replies, None).await?;

    let run = match (request.run_under_way(), request.last_input()?, interrupts.first()) {
        (Some(run), ..) | (None, None, Some(&CallRef { run, .. })) => {
            let head = thread.head().await?;
            thread.retried(thread.session.run_handle(run).await?, head.as_ref()).await?
        }
        (None, Some(input), _) => {
            let is_offered = !tools.is_empty() && agent.handle.team.definitions().any(|it| it.takes_client_tools);
            if is_offered {
                thread.guard_definition(json!(tools)).await?;
            }
            let offer = |run: RunBuilder| if is_offered { run.data_named(CLIENT_TOOLS, &tools) } else { run };
            thread.answer(input, |run| offer(headers.apply(run))).await?
        }
        (None, None, None) => return Err(ApiError::bad_request("the request has no message of the user's")),
    };
    // The client must dismiss its interrupts to send a new message, which then cancels their run instead.
    dismissed.retain(|(interrupt, _)| interrupt.run == run.id());
    thread.settle(dismissed, None).await?;

    let ids = json!({ "threadId": request.thread_id, "runId": request.run_id });
    let messages = ClientMessages::new(run.id(), request.messages, &interrupts);
    let (after, (mut events, opening)) = (messages.after, AgUiEvents::open(ids, messages, tools));
    Ok(Feed::new(thread, run, after).dropping_earlier_run().send(slot, opening, move |item| events.take(item), None))
}
