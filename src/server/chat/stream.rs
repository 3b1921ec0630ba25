//! One run, as the events that chat clients know.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use aide::OperationIo;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::stream;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::cookie::Cookie;
use crate::journal::{CallOutcome, CallResult, Entry, Event, any_event};
use crate::server::api_error::{ApiResult, blocking};
use crate::server::extract::{JsonBody, RunHeaders};
use crate::server::streams::{EventStream, SseEvent, StreamSlot};
use crate::server::upload::{Attachment, content};
use crate::server::{App, Server};
use crate::text::answer_text;
use crate::toolbox::Workspace;
use crate::{CallId, Error, FailureKind, Outcome, Part, PendingKind, Run, Update, Updates};

#[derive(Deserialize, JsonSchema)]
pub(super) struct ChatRequest {
    message: String,
    attachments: Option<Vec<Attachment>>,
}

#[derive(OperationIo)]
#[aide(output_with = "EventStream")]
pub(super) struct ChatStream {
    cookie: String,
    events: EventStream,
}

impl IntoResponse for ChatStream {
    fn into_response(self) -> Response {
        ([(header::SET_COOKIE, self.cookie)], self.events).into_response()
    }
}

pub(super) async fn stream(
    server: App,
    cookie: Cookie,
    headers: RunHeaders,
    slot: StreamSlot,
    JsonBody(request): JsonBody<ChatRequest>,
) -> ApiResult<ChatStream> {
    let (session, cookie) = cookie.renew(&server);
    let started = match content(request.message, request.attachments.unwrap_or_default()).await {
        // Where there is no caller, each browser is a user, so that what is remembered of one never reaches another.
        Ok(input) => headers.apply(session.run(input).user(session.id().as_str())).start().await,
        Err(refusal) => Err(Error::InvalidInput(refusal.error)),
    };
    let events = match started {
        Ok(run) => {
            let stream = ChatEvents::new(run, &server);
            slot.send(stream::unfold(stream, async |mut stream| Some((stream.next().await?, stream))))
        }
        // Clients look for these in the stream.
        Err(Error::InvalidInput(message)) => slot.send(stream::iter([error("invalid_input", &message)])),
        Err(other) => return Err(other.into()),
    };
    Ok(ChatStream { cookie, events })
}

fn error(kind: &str, message: &str) -> SseEvent {
    SseEvent::new("error", json!({ "type": kind, "message": message }))
}

struct ChatEvents {
    run: Run,
    updates: Updates,
    workspace: Option<Workspace>,
    /// Whether the agent has output guardrails, which do not judge a summary.
    hides_summaries: bool,
    ready: VecDeque<SseEvent>,
    /// The root's calls whose outcomes have not been told. One that ends early waits for those before it.
    calls: BTreeMap<CallId, Option<SseEvent>>,
    /// How many replies the root has had. A workflow has none.
    replies: u32,
    is_over: bool,
}

impl ChatEvents {
    fn new(run: Run, server: &Server) -> Self {
        let updates = run.updates().through_approvals();
        let (workspace, hides_summaries) = (server.workspace.clone(), !server.agent.0.output_guardrails.is_empty());
        Self {
            run,
            updates,
            workspace,
            hides_summaries,
            ready: VecDeque::new(),
            calls: BTreeMap::new(),
            replies: 0,
            is_over: false,
        }
    }

    async fn next(&mut self) -> Option<SseEvent> {
        while self.ready.is_empty() && !self.is_over {
            match self.updates.next().await {
                Some(Update::Text { member, text, .. }) if member.is_root() => self.emit("token", text),
                Some(Update::Discard { member }) if member.is_root() => self.emit("retry", json!({})),
                Some(Update::Entry(entry)) => self.take(&entry).await,
                Some(_) => {}
                // The run never began, or the runtime has stopped.
                None => match self.run.until_ended().await {
                    Ok(report) => self.end(error(report.status.as_str(), "the run ended before this stream did")),
                    Err(cause) => self.end(error("interrupted", &cause.to_string())),
                },
            }
        }
        self.ready.pop_front()
    }

    fn emit(&mut self, name: &'static str, data: impl serde::Serialize) {
        self.ready.push_back(SseEvent::new(name, data));
    }

    fn end(&mut self, last: SseEvent) {
        self.ready.push_back(last);
        self.is_over = true;
    }

    async fn take(&mut self, entry: &Entry) {
        match &entry.event {
            event if let Some(pending) = event.pending() => {
                let mut call = json!(pending);
                call["session"] = json!(self.run.session().id());
                self.emit(if pending.kind == PendingKind::Result { "question" } else { "approval" }, call);
            }
            Event::CallFinished { call, tool, result } => {
                self.end_call(*call, tool, result);
                self.show_file(tool, result).await;
            }
            _ if !entry.member.is_root() => {}
            Event::Replied { parts, .. } => self.start_calls(entry.position, parts),
            Event::Compacted(compaction) => {
                let summary = compaction.summary.as_ref().map(|summary| &summary.text);
                let (truncated, summarized) = (compaction.shortened, summary.is_some());
                let summary = summary.filter(|_| !self.hides_summaries);
                self.emit("compact", json!({ "truncated": truncated, "summarized": summarized, "summary": summary }));
            }
            Event::RunFinished { outcome, .. } => self.end_run(outcome),
            any_event! {
                RunQueued | RunWithdrawn | RunStarted | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried
                | ReplyDiscarded | Corrected | Steered | StepOpened | StepReopened | AttemptRecorded | ApprovalDecided
                | CallStarted | Paused | Resumed | Restarted | RunReopened | HistoryReplaced | HistoryCut | CallParked
                | CallWoken | StepAbandoned | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked
                | RunUnblocked | RunJoined | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked
                | ScheduleRemoved | ModelUsed | Intervened | RequestEdited | ApprovalRequested
            } => {}
        }
    }

    fn start_calls(&mut self, position: u64, parts: &[Part]) {
        self.replies += 1;
        if Part::calls_of(parts).next().is_some() && !Part::text_of(parts).is_empty() {
            self.emit("preamble_end", json!({}));
        }
        for (index, call) in (0..).zip(Part::calls_of(parts)) {
            self.calls.insert(CallId { position, index }, None);
            self.emit("tool_call", json!({ "name": call.name, "status": "started" }));
        }
    }

    fn end_call(&mut self, call: CallId, tool: &str, result: &CallResult) {
        let Some(slot) = self.calls.get_mut(&call) else { return };
        let outcome = match result.outcome {
            CallOutcome::Succeeded => json!({ "name": tool, "status": "completed" }),
            _ => json!({ "name": tool, "status": "failed", "error": result.content.text }),
        };
        *slot = Some(SseEvent::new("tool_call", outcome));
        while let Some(first) = self.calls.first_entry().filter(|first| first.get().is_some()) {
            self.ready.extend(first.remove());
        }
    }

    async fn show_file(&mut self, tool: &str, result: &CallResult) {
        let Some(details) = &result.details else { return };
        let Some(path) = details["path"].as_str() else { return };
        if details["diff"].is_string() {
            self.emit("file_change", json!({ "path": path, "diff": details["diff"] }));
        } else if tool == "read_file" {
            // The result has line numbers and may be a part, so it stands in only for a file that cannot be shown.
            let (workspace, name) = (self.workspace.clone(), path.to_owned());
            let whole = blocking(move || workspace?.file(&name).ok()).await.ok().flatten();
            let content = whole.map_or_else(|| result.content.text.clone(), |file| Arc::from(file.content));
            self.emit("file_open", json!({ "path": path, "content": content, "language": details["language"] }));
        }
    }

    fn end_run(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Completed(answer) => {
                if self.replies == 0 {
                    self.emit("token", answer_text(answer));
                }
                self.end(SseEvent::new("done", ""));
            }
            Outcome::Failed(failure) => {
                if failure.kind == FailureKind::MaxTurns {
                    self.emit("max_iterations", json!({ "iterations": self.replies }));
                }
                self.end(error(&failure.kind.to_string(), &failure.message));
            }
            Outcome::Cancelled => self.end(error("cancelled", "the run was cancelled")),
        }
    }
}
