//! A feed as a task's updates. The root's words stream into one artifact, which each new turn replaces.

use serde_json::{Value, json};

use super::rpc::{self, RpcAnswer, RpcFault, RpcResult, code};
use super::task::{ServedTask, answer_artifact, answer_part};
use crate::a2a::wire::{A2aPart, TaskState, TaskStatus};
use crate::server::front_ends::feed::Feed;
use crate::server::front_ends::items::{FeedEnd, FeedItem};
use crate::server::streams::StreamSlot;
use crate::{Run, Timestamp};

pub(super) async fn subscribe(task: ServedTask, slot: StreamSlot, id: Value) -> RpcResult<RpcAnswer> {
    let session = &task.thread.session;
    let (run, after) = (session.run_handle(task.run).await?, session.head().await?.position);
    let opening = task.snapshot(None).await?;
    if !matches!(opening.task.status.state, TaskState::Working | TaskState::InputRequired) {
        return Err(RpcFault::new(code::UNSUPPORTED, "the task has ended; `GetTask` has its outcome"));
    }
    Ok(follow(task, run, after, json!(opening), slot, id))
}

/// Streams `opening`, which is the task, and then what its journal says after the position `after`.
pub(super) fn follow(task: ServedTask, run: Run, after: u64, opening: Value, slot: StreamSlot, id: Value) -> RpcAnswer {
    let (feed, opening) = (Feed::new(task.thread.clone(), run, after), rpc::result(&id, json!({ "task": opening })));
    let mut updates = TaskUpdates { task, id, turn: None, text: String::new() };
    RpcAnswer::Events(feed.send(slot, vec![opening], move |item| updates.take(item), None))
}

struct TaskUpdates {
    task: ServedTask,
    /// The request's.
    id: Value,
    /// The turn whose text the artifact holds, and that text.
    turn: Option<u64>,
    text: String,
}

impl TaskUpdates {
    fn take(&mut self, item: FeedItem) -> Vec<Value> {
        match item {
            FeedItem::Text(turn, text) if turn.is_root() => {
                let append = self.turn.replace(turn.position) == Some(turn.position);
                self.text.truncate(if append { self.text.len() } else { 0 });
                self.text.push_str(&text);
                vec![self.artifact(A2aPart::text(text), append, false)]
            }
            FeedItem::Discard(turn) if self.turn == Some(turn.position) => {
                self.turn = None;
                vec![self.artifact(A2aPart::text(""), false, false)]
            }
            FeedItem::Held(pending) => vec![self.status(self.task.held(&pending))],
            FeedItem::End(FeedEnd::Finished(report)) => {
                let last = report.output.as_ref().map(|answer| match self.turn.is_some() && *answer == *self.text {
                    true => self.artifact(A2aPart::text(""), true, true),
                    false => self.artifact(answer_part(answer), false, true),
                });
                last.into_iter().chain([self.status(self.task.status_of(&report))]).collect()
            }
            FeedItem::End(FeedEnd::Asks(asks)) => {
                vec![self.status(self.task.asking(&Vec::from_iter(asks.iter().map(|(_, pending)| pending))))]
            }
            FeedItem::End(FeedEnd::Lost(cause)) => vec![rpc::error(&self.id, code::INTERNAL, &cause.error)],
            _ => Vec::new(),
        }
    }

    fn artifact(&self, part: A2aPart, append: bool, is_last: bool) -> Value {
        self.update(
            "artifactUpdate",
            json!({ "artifact": answer_artifact(part), "append": append, "lastChunk": is_last }),
        )
    }

    fn status(&self, status: TaskStatus) -> Value {
        let timestamp = Some(Timestamp::now().to_string());
        self.update("statusUpdate", json!({ "status": TaskStatus { timestamp, ..status } }))
    }

    fn update(&self, kind: &str, mut update: Value) -> Value {
        update["taskId"] = self.task.id().into();
        update["contextId"] = self.task.context().into();
        rpc::result(&self.id, json!({ kind: update }))
    }
}
