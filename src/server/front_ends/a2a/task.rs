//! A run as a task.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::rpc::{RpcFault, RpcResult, code};
use crate::a2a::wire::{A2aMessage, A2aPart, Artifact, Role, Task, TaskState, TaskStatus};
use crate::server::front_ends::items::failure_of;
use crate::server::front_ends::replies::{CallRef, describe, reply_schema};
use crate::server::front_ends::response::without_nulls;
use crate::server::front_ends::thread::{ServedAgent, Thread};
use crate::store::Head;
use crate::{Message, Pending, PendingKind, Report, RunId, SessionId, Status};

#[derive(Clone)]
pub(super) struct ServedTask {
    pub(super) thread: Thread,
    pub(super) run: RunId,
}

#[derive(Serialize)]
pub(super) struct TaskSnapshot {
    #[serde(flatten)]
    pub(super) task: Task,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    history: Vec<A2aMessage>,
}

impl ServedTask {
    /// The task of this id, which has yet to be looked up in the store.
    pub(super) async fn find(agent: &ServedAgent, id: &str) -> RpcResult<Self> {
        let parts = id.split_once('-').and_then(|(run, context)| Some((run.parse().ok()?, SessionId::from(context))));
        let parts = parts.filter(|(_, context)| context.check().is_ok());
        let (run, context) = parts.ok_or_else(|| RpcFault::new(code::NO_TASK, "there is no such task"))?;
        Ok(Self { thread: agent.thread(context).await?, run })
    }

    /// It holds the context's id, since a request for a task names nothing else.
    pub(super) fn id(&self) -> String {
        format!("{}-{}", self.run, self.context())
    }

    pub(super) fn context(&self) -> &str {
        self.thread.session.id().as_str()
    }

    pub(super) fn with_status(&self, status: TaskStatus) -> Task {
        Task { id: self.id(), context_id: self.context().to_owned(), status, artifacts: Vec::new() }
    }

    pub(super) async fn snapshot(&self, history_length: Option<usize>) -> RpcResult<TaskSnapshot> {
        let report = self.thread.session.run_report(self.run).await?;
        Ok(self.snapshot_of(&self.thread.session.head().await?, &report, history_length))
    }

    pub(super) fn snapshot_of(&self, head: &Head, report: &Report, history_length: Option<usize>) -> TaskSnapshot {
        let own = self.thread.own_calls(head, &report.pending);
        let status = match report.status {
            Status::Waiting if !own.is_empty() => self.asking(&own),
            Status::Waiting => self.held(&report.pending),
            _ => self.status_of(report),
        };
        // The index has a time only for a session's latest run.
        let timestamp = (head.summary.run == Some(self.run)).then(|| head.updated.to_string());
        let artifacts = Vec::from_iter(report.output.as_ref().map(|answer| answer_artifact(answer_part(answer))));
        let task = Task { artifacts, ..self.with_status(TaskStatus { timestamp, ..status }) };
        let said = report.messages.iter().enumerate().filter_map(|(index, message)| {
            let role = match message {
                Message::User(content) if content.author.is_person() => Role::User,
                Message::Assistant(_) => Role::Agent,
                Message::User(_) | Message::Tool(_) => return None,
            };
            let text = Some(message.text()).filter(|text| !text.is_empty())?;
            Some(self.message(&index.to_string(), role, vec![A2aPart::text(text)]))
        });
        let mut history: Vec<_> = said.collect();
        history.drain(..history.len().saturating_sub(history_length.unwrap_or(usize::MAX)));
        TaskSnapshot { task, history }
    }

    /// The status of a run that waits for no person.
    pub(super) fn status_of(&self, report: &Report) -> TaskStatus {
        let state = match report.status {
            Status::Running | Status::Sleeping | Status::Waiting => TaskState::Working,
            Status::Completed => TaskState::Completed,
            Status::Failed => TaskState::Failed,
            Status::Cancelled => TaskState::Canceled,
        };
        self.status(state, "end", Vec::from_iter(failure_of(report).map(|(_, why)| A2aPart::text(why))))
    }

    /// Says in words what each call waits for, and gives programs the same as data.
    pub(super) fn asking(&self, calls: &[&Pending]) -> TaskStatus {
        let id = |pending: &Pending| CallRef::of_wait(self.run, pending).to_string();
        let mut text = calls.iter().map(|pending| describe(pending)).join("\n");
        let (which, first) = (if calls.len() > 1 { " to the first" } else { "" }, calls.first());
        let is_approval = first.is_some_and(|pending| pending.kind == PendingKind::Approval);
        text += &format!(
            "\nReply {}{which}. To name the call, send the data {{\"id\", \"reply\"}}.",
            if is_approval { r#""yes" or "no""# } else { "with the answer" }
        );
        let data = calls.iter().map(|pending| {
            A2aPart::data(without_nulls(
                json!({ "id": id(pending), "pending": pending, "replySchema": reply_schema(pending) }),
            ))
        });
        let name = first.map(|pending| id(pending)).unwrap_or_default();
        self.status(TaskState::InputRequired, &name, [A2aPart::text(text)].into_iter().chain(data).collect())
    }

    /// The status of a run that waits for other people.
    pub(super) fn held(&self, calls: &[Pending]) -> TaskStatus {
        let text = calls.iter().map(describe).join("\n") + "\nThe task goes on once that is settled.";
        self.status(TaskState::Working, "held", vec![A2aPart::text(text.trim_start())])
    }

    fn status(&self, state: TaskState, name: &str, parts: Vec<A2aPart>) -> TaskStatus {
        let message = (!parts.is_empty()).then(|| self.message(name, Role::Agent, parts));
        TaskStatus { state, message, timestamp: None }
    }

    fn message(&self, name: &str, role: Role, parts: Vec<A2aPart>) -> A2aMessage {
        let (message_id, context_id) = (format!("{}-{name}", self.run), self.context().to_owned());
        A2aMessage { message_id, context_id, task_id: self.id(), role, parts }
    }
}

pub(super) fn answer_part(answer: &Value) -> A2aPart {
    answer.as_str().map_or_else(|| A2aPart::data(answer.clone()), A2aPart::text)
}

pub(super) fn answer_artifact(part: A2aPart) -> Artifact {
    Artifact { artifact_id: "answer".to_owned(), parts: vec![part] }
}
