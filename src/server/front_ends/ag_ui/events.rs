//! A feed as the events of one AG-UI run. Workers are sub-agents, and what waits for the requester is an interrupt.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::messages::ClientMessages;
use crate::journal::{CallOutcome, CallResult};
use crate::server::front_ends::items::{FeedCall, FeedEnd, FeedItem, FeedTurn, FeedWorker, failure_of};
use crate::server::front_ends::replies::{CallRef, reply_schema};
use crate::server::front_ends::response::{STARTS_AGAIN, without_nulls};
use crate::tool::ToolSpec;
use crate::{Outcome, Pending, PendingKind, Report, Status};

pub(super) struct AgUiEvents {
    /// The `threadId` and `runId` that the client chose.
    ids: Value,
    client: ClientMessages,
    client_tools: HashSet<Arc<str>>,
    /// The turns that this stream has sent text of.
    sent: HashSet<u64>,
    streaming: BTreeMap<u64, (FeedTurn, Streaming)>,
    /// Those that this stream has started and not finished, each after its parent.
    workers: Vec<Arc<FeedWorker>>,
    out: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Streaming {
    Text,
    Reasoning,
}

impl AgUiEvents {
    /// The translator, and the events that open its stream.
    pub(super) fn open(ids: Value, client: ClientMessages, tools: Vec<ToolSpec>) -> (Self, Vec<Value>) {
        let (client_tools, (sent, streaming, workers, out)) =
            (tools.into_iter().map(|it| it.name).collect(), Default::default());
        let mut events = Self { ids, client, client_tools, sent, streaming, workers, out };
        events.emit_on_run("RUN_STARTED", json!({}));
        let opening = std::mem::take(&mut events.out);
        (events, opening)
    }

    pub(super) fn take(&mut self, item: FeedItem) -> Vec<Value> {
        match item {
            FeedItem::Text(turn, text) => {
                // The client has some of it from a stream that was cut.
                if self.sent.insert(turn.position) {
                    self.take_back(&turn);
                }
                self.stream(&turn, Streaming::Text, &text);
            }
            FeedItem::Reasoning(turn, text) => self.stream(&turn, Streaming::Reasoning, &text),
            FeedItem::Discard(turn) => self.take_back(&turn),
            FeedItem::Replied(turn) => self.end_message(turn.position),
            FeedItem::CallStarted(call) => self.show(&call),
            FeedItem::Progress(call, text) => {
                let value = json!({ "toolCallId": self.id_of(&call), "text": text });
                self.emit(&call.turn, json!({ "type": "CUSTOM", "name": "progress", "value": value }));
            }
            FeedItem::CallFinished { call, position, result } => self.finish_call(&call, position, &result),
            FeedItem::WorkerStarted(worker) => self.start_worker(&worker),
            FeedItem::WorkerFinished(worker, outcome) => self.finish_worker(
                &worker,
                match outcome {
                    Outcome::Completed(answer) => json!({ "type": "SUBAGENT_FINISHED", "result": answer }),
                    Outcome::Failed(it) => json!({ "type": "SUBAGENT_ERROR", "code": it.kind, "message": it.message }),
                    Outcome::Cancelled => {
                        json!({ "type": "SUBAGENT_ERROR", "code": "cancelled", "message": "It was stopped." })
                    }
                },
            ),
            FeedItem::Held(pending) => self.out.push(json!({ "type": "CUSTOM", "name": "pending", "value": pending })),
            FeedItem::End(end) => self.end(end),
        }
        std::mem::take(&mut self.out)
    }

    fn id_of(&self, call: &FeedCall) -> String {
        CallRef::of_call(self.client.run, call.id).to_string()
    }

    fn emit(&mut self, turn: &FeedTurn, mut event: Value) {
        turn.worker.iter().for_each(|worker| self.start_worker(worker));
        event["subagentRunId"] = json!(self.client.worker_id(turn));
        self.out.push(without_nulls(event));
    }

    fn emit_on_run(&mut self, kind: &str, mut event: Value) {
        event["type"] = kind.into();
        ["threadId", "runId"].into_iter().for_each(|name| event[name] = self.ids[name].clone());
        self.out.push(without_nulls(event));
    }

    /// A worker that an interrupt suspended is started again, under the same id, when it next has news.
    fn start_worker(&mut self, worker: &Arc<FeedWorker>) {
        if self.workers.iter().any(|open| open.position == worker.position) {
            return;
        }
        worker.call.turn.worker.iter().for_each(|parent| self.start_worker(parent));
        self.workers.push(worker.clone());
        self.out.push(without_nulls(json!({
            "type": "SUBAGENT_STARTED",
            "subagentRunId": self.client.id(worker.position),
            "name": worker.name,
            "parentSubagentRunId": self.client.worker_id(&worker.call.turn),
            "parentToolCallId": self.id_of(&worker.call),
        })));
    }

    fn finish_worker(&mut self, worker: &Arc<FeedWorker>, event: Value) {
        let is_its = |turn: &FeedTurn| turn.worker.as_ref().is_some_and(|it| it.position == worker.position);
        let open = self.streaming.iter().find(|(_, (turn, _))| is_its(turn)).map(|(position, _)| *position);
        open.into_iter().for_each(|turn| self.end_message(turn));
        self.emit(&FeedTurn { position: worker.position, worker: Some(worker.clone()) }, event);
        self.workers.retain(|open| open.position != worker.position);
    }

    fn message_id(&self, turn: u64, kind: Streaming) -> String {
        self.client.id(turn) + if kind == Streaming::Text { "" } else { "-reasoning" }
    }

    fn stream(&mut self, turn: &FeedTurn, kind: Streaming, delta: &str) {
        let id = self.message_id(turn.position, kind);
        if self.streaming.get(&turn.position).is_none_or(|(_, open)| *open != kind) {
            self.end_message(turn.position);
            self.streaming.insert(turn.position, (turn.clone(), kind));
            if kind == Streaming::Text {
                self.emit(turn, json!({ "type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant" }));
            } else {
                self.emit(turn, json!({ "type": "REASONING_START", "messageId": id }));
                self.emit(turn, json!({ "type": "REASONING_MESSAGE_START", "messageId": id, "role": "reasoning" }));
            }
        }
        let content = if kind == Streaming::Text { "TEXT_MESSAGE_CONTENT" } else { "REASONING_MESSAGE_CONTENT" };
        self.emit(turn, json!({ "type": content, "messageId": id, "delta": delta }));
        if kind == Streaming::Text {
            self.client.add_text(turn, delta);
        }
    }

    fn end_message(&mut self, turn: u64) {
        let Some((turn, kind)) = self.streaming.remove(&turn) else { return };
        let ends: &[_] = match kind {
            Streaming::Text => &["TEXT_MESSAGE_END"],
            Streaming::Reasoning => &["REASONING_MESSAGE_END", "REASONING_END"],
        };
        let id = self.message_id(turn.position, kind);
        ends.iter().for_each(|end| self.emit(&turn, json!({ "type": end, "messageId": id })));
    }

    fn take_back(&mut self, turn: &FeedTurn) {
        if self.client.turns.contains(&turn.position) {
            match self.client.remove(turn.position) {
                Some(snapshot) => {
                    self.end_message(turn.position);
                    self.out.push(snapshot);
                }
                None => self.stream(turn, Streaming::Text, STARTS_AGAIN),
            }
            self.client.turns.remove(&turn.position);
        }
        self.end_message(turn.position);
    }

    fn show(&mut self, call: &FeedCall) {
        if !self.client.calls.insert(call.id) {
            return;
        }
        let (id, parent) = (self.id_of(call), self.client.id(call.turn.position));
        let arguments = Some(&*call.arguments).filter(|text| !text.is_empty()).unwrap_or("{}");
        for event in [
            json!({ "type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": call.tool, "parentMessageId": parent }),
            json!({ "type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": arguments }),
            json!({ "type": "TOOL_CALL_END", "toolCallId": id }),
        ] {
            self.emit(&call.turn, event);
        }
        self.client.add_call(call, &id, arguments);
    }

    fn finish_call(&mut self, call: &FeedCall, position: u64, result: &CallResult) {
        self.show(call);
        let text = &*result.content.text;
        if self.client.results.get(&call.id).is_some_and(|given| given == text) {
            return;
        }
        let (id, call_id, worker) = (self.client.id(position), self.id_of(call), self.client.worker_id(&call.turn));
        let metadata = (result.outcome != CallOutcome::Succeeded).then(|| json!({ "outcome": result.outcome }));
        self.emit(
            &call.turn,
            json!({ "type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": call_id, "content": text, "metadata": metadata }),
        );
        self.client.add(json!({
            "id": id, "role": "tool", "toolCallId": call_id, "content": text, "metadata": metadata, "subagentRunId": worker,
        }));
    }

    /// The outcome of a run that needs the client. Its own tools it runs without an interrupt.
    fn ask(&mut self, asks: &[(Arc<FeedCall>, Pending)]) -> Value {
        let (mut interrupts, mut to_run) = (Vec::new(), Vec::new());
        for (call, pending) in asks {
            self.show(call);
            if pending.kind == PendingKind::Result && self.client_tools.contains(&pending.tool) {
                to_run.push(self.id_of(call));
                continue;
            }
            interrupts.push(without_nulls(json!({
                "id": CallRef::of_wait(self.client.run, pending).to_string(),
                "reason": if pending.kind == PendingKind::Approval { "tool_call" } else { "input_required" },
                "message": pending.reason,
                "toolCallId": self.id_of(call),
                "subagentRunId": self.client.worker_id(&call.turn),
                "responseSchema": reply_schema(pending).filter(Value::is_object),
                "expiresAt": pending.expires_at.map(|time| time.to_string()),
                "metadata": pending,
            })));
        }
        match interrupts.is_empty() {
            true => json!({ "type": "success", "pendingToolCallIds": to_run }),
            false => json!({ "type": "interrupt", "interrupts": interrupts }),
        }
    }

    fn end(&mut self, end: FeedEnd) {
        let error = |code: &str, message: String| Err(json!({ "type": "RUN_ERROR", "code": code, "message": message }));
        let last = match end {
            FeedEnd::Finished(report) if report.status == Status::Cancelled => {
                Ok(json!({ "outcome": { "type": "cancelled" } }))
            }
            FeedEnd::Finished(report) => {
                failure_of(&report).map_or_else(|| Ok(success(&report)), |(code, why)| error(&code, why))
            }
            FeedEnd::Asks(asks) => Ok(json!({ "outcome": self.ask(&asks) })),
            FeedEnd::Lost(cause) => error("interrupted", cause.error),
        };
        while let Some(&turn) = self.streaming.keys().next() {
            self.end_message(turn);
        }
        while let Some(worker) = self.workers.last().cloned() {
            self.finish_worker(&worker, json!({ "type": "SUBAGENT_FINISHED", "outcome": { "type": "suspended" } }));
        }
        match last {
            Ok(finished) => self.emit_on_run("RUN_FINISHED", finished),
            Err(error) => self.out.push(error),
        }
    }
}

fn success(Report { output, usage, sources, .. }: &Report) -> Value {
    json!({
        "outcome": { "type": "success" },
        "result": output,
        "usage": [{ "inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens, "totalTokens": usage.total_tokens }],
        "metadata": (!sources.is_empty()).then(|| json!({ "sources": sources })),
    })
}
