//! Taking a message: as a new task, as the reply that a task waits for, or as more input for one at work.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::rpc::{RpcAnswer, RpcFault, RpcResult, code};
use super::stream;
use super::task::ServedTask;
use crate::a2a::wire::{A2aMessage, A2aPart, TaskState, TaskStatus};
use crate::journal::Event;
use crate::server::api_error::ApiResult;
use crate::server::extract::RunHeaders;
use crate::server::front_ends::feed::Feed;
use crate::server::front_ends::input::{PostedInput, fingerprint};
use crate::server::front_ends::items::{FeedEnd, FeedItem};
use crate::server::front_ends::replies::{CallRef, CallReply};
use crate::server::front_ends::thread::{ServedAgent, Thread};
use crate::server::streams::StreamSlot;
use crate::store::Head;
use crate::{Pending, Run, Status};

#[derive(Deserialize)]
pub(super) struct SendParams {
    message: A2aMessage,
    configuration: Option<SendOptions>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SendOptions {
    return_immediately: bool,
    history_length: Option<usize>,
    task_push_notification_config: Option<Value>,
}

/// A task that has been given a message, and the position after which its journal has news for the sender.
type Taken = (ServedTask, Run, u64);

pub(super) async fn blocking(
    agent: &ServedAgent,
    params: SendParams,
    headers: RunHeaders,
    slot: ApiResult<StreamSlot>,
) -> RpcResult<Value> {
    let slot = (!params.configuration.as_ref().is_some_and(|it| it.return_immediately)).then_some(slot).transpose()?;
    let history_length = params.configuration.as_ref().and_then(|options| options.history_length);
    let (task, run, _) = take(agent, params, headers).await?;
    if let Some(slot) = slot
        && let Some(FeedItem::End(FeedEnd::Lost(error))) =
            Feed::new(task.thread.clone(), run, u64::MAX).last(slot).await
    {
        return Err(RpcFault::Http(error));
    }
    Ok(json!({ "task": task.snapshot(history_length).await? }))
}

pub(super) async fn streaming(
    agent: &ServedAgent,
    params: SendParams,
    headers: RunHeaders,
    slot: StreamSlot,
    id: Value,
) -> RpcResult<RpcAnswer> {
    let (task, run, after) = take(agent, params, headers).await?;
    let opening = json!(task.with_status(TaskStatus { state: TaskState::Working, ..TaskStatus::default() }));
    Ok(stream::follow(task, run, after, opening, slot, id))
}

async fn take(agent: &ServedAgent, params: SendParams, headers: RunHeaders) -> RpcResult<Taken> {
    let SendParams { message, configuration } = params;
    if configuration.is_some_and(|options| options.task_push_notification_config.is_some()) {
        return Err(RpcFault::no_push());
    }
    if message.message_id.is_empty() || message.parts.is_empty() {
        return Err(RpcFault::new(code::INVALID_PARAMS, "a message needs a `messageId` and `parts`"));
    }
    if message.task_id.is_empty() { start(agent, message, headers).await } else { carry_on(agent, message).await }
}

async fn start(agent: &ServedAgent, message: A2aMessage, headers: RunHeaders) -> RpcResult<Taken> {
    let input = input_of(&message);
    let key = headers.key.clone().unwrap_or_else(|| input.key());
    // A message that is sent again must find the same context.
    let own_context = || format!("a2a-{}", fingerprint((agent.requester.user(), agent.handle.name(), &key)));
    let thread = agent.thread(Some(message.context_id).filter(|id| !id.is_empty()).unwrap_or_else(own_context)).await?;
    let head = thread.head().await?;
    if let Some(run) = head.as_ref().and_then(|head| thread.run_awaiting_reply(head))
        && !thread.session.has_key(&key).await?
    {
        let waiting = ServedTask { thread, run }.id();
        let advice =
            format!("the task {waiting} of this context waits for you; reply with that `taskId`, or cancel it");
        return Err(RpcFault::new(code::INVALID_PARAMS, advice));
    }
    let run = headers.apply(thread.run_on(input, head.as_ref()).await?).key(key).start().await?;
    Ok((ServedTask { thread, run: run.id() }, run, 0))
}

async fn carry_on(agent: &ServedAgent, message: A2aMessage) -> RpcResult<Taken> {
    let task = ServedTask::find(agent, &message.task_id).await?;
    let (thread, session, input) = (&task.thread, &task.thread.session, input_of(&message));
    let (run, head, key) = (session.run_handle(task.run).await?, session.head().await?, input.key());
    if !message.context_id.is_empty() && message.context_id != task.context() {
        return Err(RpcFault::new(code::INVALID_PARAMS, "the task belongs to another context"));
    }
    let (named, report) = (named_replies(&message.parts)?, session.run_report(task.run).await?);
    let is_repeat = session.has_key(&key).await?;
    let first =
        thread.own_calls(&head, &report.pending).into_iter().next().filter(|_| report.status == Status::Waiting);
    let replies = match first {
        // Each names its wait, so a repeat settles only what a crash kept the first try from settling.
        _ if !named.is_empty() && (is_repeat || !report.status.is_finished()) => named,
        _ if is_repeat => Vec::new(),
        Some(pending) => {
            check_unambiguous(thread, &run, &head, &report.pending).await?;
            let data = message.parts.iter().filter_map(|part| part.data.clone()).exactly_one();
            vec![(CallRef::of_wait(task.run, pending), CallReply::Either(data.unwrap_or_else(|_| input.text().into())))]
        }
        None => {
            // A task that has ended refuses this.
            session.steer(input.content().await?).in_run(task.run).key(key.clone()).await?;
            Vec::new()
        }
    };
    for wait in thread.settle(replies, Some(&*key).filter(|_| !is_repeat)).await? {
        session.add_key(&ended_by_message(wait)).await?;
    }
    Ok((task, run, head.position))
}

/// The key which says that a message ended this wait.
fn ended_by_message(wait: CallRef) -> String {
    format!("a2a {wait}")
}

/// Refuses a reply that names no wait, if it may be meant for one that has expired or been settled elsewhere.
async fn check_unambiguous(thread: &Thread, run: &Run, head: &Head, open: &[Pending]) -> RpcResult<()> {
    let (mut ended, name) = (Vec::new(), |pending: &Pending| CallRef::of_wait(run.id(), pending));
    let visited = thread.session.visit_entries(run.watch.starts_after, |entry| {
        if matches!(&entry.event, Event::RunStarted { request, parent_call: None } if request.continues.is_none()) {
            ended.clear();
        }
        ended.extend(entry.event.pending().filter(|past| open.iter().all(|it| name(it) != name(past))).cloned());
    });
    visited.await?;
    for pending in thread.own_calls(head, &ended) {
        if !thread.session.has_key(&ended_by_message(name(pending))).await? {
            let advice = r#"an earlier call of this task has been settled in another way; reply with {"id", "reply"}"#;
            return Err(RpcFault::new(code::INVALID_PARAMS, advice));
        }
    }
    Ok(())
}

/// The data parts that have the form `{"id", "reply"}`.
fn named_replies(parts: &[A2aPart]) -> ApiResult<Vec<(CallRef, CallReply)>> {
    let data = parts.iter().filter_map(|part| part.data.as_ref());
    let named = data.filter_map(|data| data["id"].as_str().zip(data.get("reply")));
    named.map(|(id, reply)| Ok((id.parse()?, CallReply::Either(reply.clone())))).collect()
}

fn input_of(message: &A2aMessage) -> PostedInput {
    let mut input = PostedInput::named(&message.message_id);
    for part in &message.parts {
        part.text.iter().for_each(|text| input.add_text(text));
        part.data.iter().for_each(|data| input.add_text(&data.to_string()));
        part.raw.iter().chain(&part.url).for_each(|file| input.add_file(file.clone(), part.media_type.clone()));
    }
    input
}
