//! A feed as the chunks of one assistant message. It shows the root's words and calls, and any call that asks.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::request::PageState;
use crate::journal::{CallOutcome, CallResult};
use crate::server::front_ends::items::{FeedCall, FeedEnd, FeedItem, failure_of, json_or_text};
use crate::server::front_ends::replies::CallRef;
use crate::server::front_ends::response::without_nulls;
use crate::{CallId, Pending, PendingKind, RunId, Source};

/// Stands for the turn of a step that only holds requests for a reply.
const ASKING_STEP: u64 = u64::MAX;

pub(super) struct Chunks {
    run: RunId,
    page: PageState,
    /// The turn that the open step shows.
    step: Option<u64>,
    is_step_empty: bool,
    /// The open step's calls that have no result.
    running: HashSet<CallId>,
    /// The kind of the part that is streaming: `text` or `reasoning`.
    streaming: Option<&'static str>,
    out: Vec<Value>,
}

impl Chunks {
    /// The translator, and the chunks that open its stream.
    pub(super) fn open(run: RunId, page: PageState) -> (Self, Vec<Value>) {
        let mut opening = vec![json!({ "type": "start", "messageId": run })];
        opening.extend(page.unsure_parts.filter(|parts| *parts > 0).map(|_| json!({ "type": "reset-step" })));
        let (is_step_empty, (step, running, streaming, out)) = (page.unsure_parts.is_some(), Default::default());
        (Self { run, page, step, is_step_empty, running, streaming, out }, opening)
    }

    pub(super) fn take(&mut self, item: FeedItem) -> Vec<Value> {
        match item {
            FeedItem::Text(turn, text) if turn.is_root() => self.stream("text", turn.position, text),
            FeedItem::Reasoning(turn, text) if turn.is_root() => self.stream("reasoning", turn.position, text),
            FeedItem::Replied(turn) if turn.is_root() => self.end_part(),
            FeedItem::Discard(turn) if self.step == Some(turn.position) && !self.is_step_empty => {
                (self.streaming, self.is_step_empty) = (None, true);
                self.out.push(json!({ "type": "reset-step" }));
            }
            FeedItem::CallStarted(call) if call.turn.is_root() => self.show(&call, call.turn.position),
            FeedItem::CallFinished { call, result, .. }
                if call.turn.is_root() || self.page.calls.contains(&call.id) =>
            {
                self.finish_call(&call, &result);
            }
            FeedItem::Progress(call, text) => {
                self.notify("data-progress", json!({ "toolCallId": self.id_of(&call), "text": text }));
            }
            FeedItem::Held(pending) => self.notify("data-pending", json!(pending)),
            FeedItem::End(end) => self.end(end),
            _ => {}
        }
        std::mem::take(&mut self.out)
    }

    fn id_of(&self, call: &FeedCall) -> String {
        CallRef::of_call(self.run, call.id).to_string()
    }

    fn notify(&mut self, kind: &str, data: Value) {
        self.out.push(json!({ "type": kind, "data": data, "transient": true }));
    }

    fn enter_step(&mut self, turn: u64) {
        if self.step != Some(turn) && !self.is_step_empty {
            self.end_step();
            self.out.push(json!({ "type": "start-step" }));
        }
        (self.step, self.is_step_empty) = (Some(turn), false);
    }

    fn end_step(&mut self) {
        self.end_part();
        self.running.clear();
        self.out.extend(self.step.take().map(|_| json!({ "type": "finish-step" })));
    }

    fn stream(&mut self, kind: &'static str, turn: u64, delta: String) {
        self.enter_step(turn);
        if self.streaming != Some(kind) {
            self.end_part();
            self.streaming = Some(kind);
            self.out.push(json!({ "type": format!("{kind}-start"), "id": turn.to_string() }));
        }
        self.out.push(json!({ "type": format!("{kind}-delta"), "id": turn.to_string(), "delta": delta }));
    }

    fn end_part(&mut self) {
        if let Some((kind, turn)) = self.streaming.take().zip(self.step) {
            self.out.push(json!({ "type": format!("{kind}-end"), "id": turn.to_string() }));
        }
    }

    /// A page runs any call that is not `providerExecuted`.
    fn input_of(&self, call: &FeedCall, is_ours: bool) -> Value {
        json!({
            "type": "tool-input-available",
            "toolCallId": self.id_of(call),
            "toolName": call.tool,
            "input": json_or_text(&call.arguments),
            "providerExecuted": is_ours,
        })
    }

    fn show(&mut self, call: &FeedCall, step: u64) {
        if self.page.calls.insert(call.id) {
            // The page's last step stays the last while it has a call that waits for the page.
            if self.step.is_some() || self.page.asks.is_empty() {
                self.enter_step(step);
            }
            self.running.insert(call.id);
            self.out.push(self.input_of(call, true));
        }
    }

    /// A result that the page gave is sent back as ours, so that the page does not post it without end.
    fn finish_call(&mut self, call: &FeedCall, result: &CallResult) {
        self.show(call, call.turn.position);
        self.running.remove(&call.id);
        let (id, text) = (self.id_of(call), &result.content.text);
        self.out.push(match result.outcome {
            CallOutcome::Succeeded => json!({
                "type": "tool-output-available", "toolCallId": id, "output": json_or_text(text), "providerExecuted": true,
            }),
            CallOutcome::Denied => json!({ "type": "tool-output-denied", "toolCallId": id }),
            _ => json!({ "type": "tool-output-error", "toolCallId": id, "errorText": text, "providerExecuted": true }),
        });
    }

    fn ask(&mut self, mut asks: Vec<(Arc<FeedCall>, Pending)>) {
        self.running.retain(|running| asks.iter().all(|(call, _)| call.id != *running));
        // A page posts its decisions once every call of the last step has a result or a decision. A worker's parent
        // call has neither, so the requests then get a step of their own.
        let own_turn = asks.first().map(|(call, _)| call.turn.position).filter(|_| self.running.is_empty());
        // It looks at no earlier step, so a call that it shows already must be settled before there is a new one.
        let is_shown = |call: &FeedCall| self.page.calls.contains(&call.id);
        if (own_turn.is_none() || own_turn != self.step) && asks.iter().any(|(call, _)| is_shown(call)) {
            asks.retain(|(call, _)| is_shown(call));
        }
        for (call, pending) in asks {
            let id = CallRef::of_wait(self.run, &pending);
            if self.page.asks.contains(&id) {
                continue;
            }
            self.show(&call, own_turn.unwrap_or(ASKING_STEP));
            self.out.push(match pending.kind {
                PendingKind::Approval => json!({
                    "type": "tool-approval-request",
                    "approvalId": id.to_string(),
                    "toolCallId": self.id_of(&call),
                    "reason": pending.reason,
                    "approvalDescriptor": pending,
                }),
                PendingKind::Result => {
                    let mut input = self.input_of(&call, false);
                    let question =
                        json!({ "id": id.to_string(), "question": pending.reason, "schema": pending.schema });
                    input["toolMetadata"] = without_nulls(question);
                    input
                }
            });
        }
    }

    fn end(&mut self, end: FeedEnd) {
        self.end_part();
        let finish = |reason: &str| json!({ "type": "finish", "finishReason": reason });
        let error = |text: String| json!({ "type": "error", "errorText": text });
        let last = match end {
            FeedEnd::Finished(report) => {
                self.out.extend(report.sources.iter().map(source));
                failure_of(&report).map_or_else(|| finish("stop"), |(_, message)| error(message))
            }
            FeedEnd::Asks(asks) => {
                self.ask(asks);
                finish("tool-calls")
            }
            FeedEnd::Lost(cause) => error(cause.error),
        };
        self.end_step();
        self.out.push(last);
    }
}

fn source(Source { n, source, place, .. }: &Source) -> Value {
    let (id, title) =
        (n.to_string(), place.as_ref().map_or_else(|| source.clone(), |place| format!("{source}, {place}")));
    match ["http://", "https://"].iter().any(|scheme| source.starts_with(scheme)) {
        true => json!({ "type": "source-url", "sourceId": id, "url": source, "title": title }),
        false => json!({ "type": "source-document", "sourceId": id, "mediaType": "text/plain", "title": title }),
    }
}
