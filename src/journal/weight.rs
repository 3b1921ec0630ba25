//! About how many bytes things take, in a store or in memory, without encoding them.
//!
//! Checkpoints, records, batches and queues are all sized by this. So a weight counts every part that can be large.

use serde_json::Value;

use super::{
    AfterCalls, Awaited, CallPlan, CallResult, Carried, Decision, Event, InboxMessage, Manifest, Outgoing,
    OutgoingBody, Park, Replacement, RunOptions, RunRequest, Schedule, Signal, ToolSpec, any_event,
};
use crate::{Content, Message, Outcome, Part, Passage, Pending};

/// What an entry takes for its position, its time, its ids and its small fields.
const ENTRY: usize = 200;

impl Event {
    pub(crate) fn weight(&self) -> usize {
        let carried = match self {
            Self::RunQueued { request } | Self::RunStarted { request, .. } => request.weight(),
            Self::InputAccepted(accepted) => passages(&accepted.passages),
            Self::ManifestRecorded { manifest } => manifest.weight(),
            Self::Replied { parts, plans, .. } => Part::weight_of(parts) + sum(plans, CallPlan::weight),
            Self::ReplyDiscarded { text, .. } => text.len(),
            Self::Corrected { feedback } => feedback.len(),
            Self::Compacted(compaction) => sum(&compaction.summary, |summary| summary.text.len()),
            Self::Steered { input } => input.weight(),
            Self::StepOpened(step) => step.input.weight() + step.plan.weight(),
            Self::AttemptRecorded(attempt) => attempt.action.len() + attempt.reason.len(),
            Self::ApprovalRequested(request) => pending(request),
            Self::ApprovalDecided { decision, .. } => decision.weight(),
            Self::CallFinished { result, .. } | Self::CallWoken { result, .. } => result.weight(),
            Self::CallParked(park) => park.weight(),
            Self::RunFinished { outcome: end, unfinished_text, .. } => outcome(end) + unfinished_text.len(),
            Self::RetryScheduled { failure, .. } | Self::RunBlocked { failure } => failure.message.len(),
            Self::HistoryReplaced(replacement) => replacement.weight(),
            Self::SignalReceived(signal) => signal.weight(),
            Self::MessageSent(message) => message.weight(),
            Self::ScheduleChanged(state) => state.schedule.weight(),
            Self::RequestEdited(edits) => sum(&edits.splices, |splice| sum(&splice.messages, Message::weight)),
            any_event! {
                RunWithdrawn | TurnStarted | TurnRetried | StepReopened | CallStarted | Paused | Resumed | Restarted
                | RunReopened | HistoryCut | StepAbandoned | SignalTaken | RetryStarted | RunUnblocked | RunJoined
                | HandedOff | MessageDelivered | DeliveryFailed | ScheduleTicked | ScheduleRemoved | ModelUsed
                | Intervened
            } => 0,
        };
        ENTRY + carried
    }
}

impl InboxMessage {
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Start { request } => request.weight(),
            Self::Decide { decision, .. } => decision.weight(),
            Self::Resolve { result, .. } => result.weight(),
            Self::Signal(signal) => signal.weight(),
            Self::Answer { outcome: end, .. } => outcome(end),
            Self::Steer { input, .. } => input.weight(),
            Self::Schedule { schedule, .. } => sum(schedule, |schedule| schedule.weight()),
            Self::Replace { replacement } => replacement.weight(),
            Self::Cancel { .. }
            | Self::CancelWorker { .. }
            | Self::Reopen { .. }
            | Self::KeyOnly
            | Self::Unreadable => 0,
        }
    }
}

impl Outgoing {
    pub(crate) fn weight(&self) -> usize {
        match &self.body {
            OutgoingBody::Input { request, .. } => request.weight(),
            OutgoingBody::Answer { outcome: end, .. } => outcome(end),
            OutgoingBody::Webhook { body, .. } => body.len(),
            OutgoingBody::CancelJob(job) => job.request.weight() + json(&job.state),
            OutgoingBody::Cancel { .. } => 0,
        }
    }
}

impl RunRequest {
    pub(crate) fn weight(&self) -> usize {
        self.input.weight() + self.options.weight()
    }
}

impl Schedule {
    pub(crate) fn weight(&self) -> usize {
        self.input.weight() + self.options.weight()
    }
}

impl Signal {
    pub(crate) fn weight(&self) -> usize {
        self.payload.len()
    }
}

impl RunOptions {
    fn weight(&self) -> usize {
        sum(self.data.iter().flat_map(|data| data.values()).chain(self.output_schema.as_deref()), json)
    }
}

impl Manifest {
    fn weight(&self) -> usize {
        let tool = |tool: &ToolSpec| tool.description.len() + json(&tool.parameters);
        self.system.len() + sum(self.tools.iter().map(AsRef::as_ref), tool)
    }
}

impl CallPlan {
    fn weight(&self) -> usize {
        if let Self::Delegate(task) = self { sum(task.output_schema.as_deref(), json) } else { 0 }
    }
}

impl CallResult {
    fn weight(&self) -> usize {
        let answer = if let Some(AfterCalls::Finish(answer)) = &self.then { json(answer) } else { 0 };
        let text = self.content.weight() + sum(self.rest.as_deref(), str::len);
        text + passages(&self.passages) + sum(&self.details, json) + answer
    }
}

impl Decision {
    fn weight(&self) -> usize {
        sum(&self.reason, String::len) + sum(self.arguments.as_deref(), str::len)
    }
}

impl Park {
    fn weight(&self) -> usize {
        let awaited = match &self.on {
            Awaited::Result(request) => pending(request),
            Awaited::Delivery(result) => result.weight(),
            Awaited::Time | Awaited::Signal(_) | Awaited::Answer { .. } => 0,
        };
        awaited + sum(self.state.as_deref(), json)
    }
}

impl Replacement {
    fn weight(&self) -> usize {
        let messages = self.messages.iter().chain(self.named.iter().flat_map(|named| &named.messages));
        sum(messages, Message::weight)
            + sum(&self.unknown_writes, |(_, arguments)| json(arguments))
            + sum(self.carried.as_deref(), Carried::weight)
    }
}

impl Carried {
    fn weight(&self) -> usize {
        sum(&self.queue, |request| request.weight())
            + sum(&self.steers, Content::weight)
            + sum(&self.signals, Signal::weight)
            + sum(&self.schedules, |state| state.schedule.weight())
            + sum(&self.outbox, |message| message.weight())
            + sum(&self.overflows, |overflow| overflow.rest.len())
    }
}

fn pending(pending: &Pending) -> usize {
    let words = pending.reason.len() + sum(&pending.preview, String::len);
    words + json(&pending.arguments) + sum(pending.schema.as_deref(), json)
}

fn outcome(outcome: &Outcome) -> usize {
    match outcome {
        Outcome::Completed(answer) => json(answer),
        Outcome::Failed(failure) => failure.message.len(),
        Outcome::Cancelled => 0,
    }
}

fn passages(passages: &[Passage]) -> usize {
    sum(passages, |passage| passage.text.len())
}

pub(crate) fn json(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => sum(items, |item| 1 + json(item)),
        Value::Object(fields) => sum(fields, |(name, field)| name.len() + json(field)),
        Value::Null | Value::Bool(_) | Value::Number(_) => 8,
    }
}

fn sum<T>(parts: impl IntoIterator<Item = T>, weight: impl Fn(T) -> usize) -> usize {
    parts.into_iter().map(weight).sum()
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::json;

    use super::*;

    const ID: &str = "0000000000000001";

    /// Makes each text `"…"` of a sample large in turn, and expects the weight to be near the JSON's length.
    fn assert_counts_each_part<T: DeserializeOwned + serde::Serialize>(sample: &Value, weight: fn(&T) -> usize) {
        let sample = sample.to_string();
        assert!(sample.contains('…'), "{sample}");
        for (at, mark) in sample.match_indices('…') {
            let (before, after) = (&sample[..at], &sample[at + mark.len()..]);
            let read: T = serde_json::from_str(&format!("{before}{}{after}", "x".repeat(50_000))).expect(&sample);
            let length = serde_json::to_string(&read).unwrap().len();
            assert!(length > 50_000 && weight(&read).abs_diff(length) < 5_000, "the part after {before}");
        }
    }

    #[test]
    fn every_part_that_can_be_large_is_counted() {
        let (text, options) = (json!({ "text": "…" }), json!({ "data": { "plan": "…" }, "output_schema": ["…"] }));
        let request = json!({ "run": ID, "agent": "a", "input": text, "rules": {}, "trace": ID.repeat(2),
            "data": options["data"], "output_schema": options["output_schema"] });
        let result = json!({ "text": "…", "rest": "…", "details": { "diff": "…" }, "then": { "finish": "…" },
            "passages": [Passage::new("a", "…")] });
        let pending = json!({ "call": "3.0", "agent": "a", "path": [], "tool": "t", "arguments": { "x": "…" },
            "reason": "…", "preview": "…", "schema": ["…"] });
        let schedule =
            json!({ "name": "s", "every": crate::Every::hours(1), "agent": "a", "input": text, "options": options });
        let (signal, messages) = (json!({ "name": "s", "payload": "…" }), json!([{ "user": text }]));
        let outbox = [
            json!({ "input": { "to": "s", "request": request } }),
            json!({ "answer": { "to": "s", "run": ID, "outcome": { "completed": "…" } } }),
            json!({ "webhook": { "name": "w", "body": "…" } }),
            json!({ "cancel_job": { "request": request, "path": [], "call": "3.0", "tool": "t", "state": "…" } }),
        ]
        .map(|body| json!({ "id": ID, "body": body }));
        let mut replacement = json!({ "origin": "checkpoint", "agent": "a", "messages": messages,
            "doubtful": [["t", "…"]], "named": [{ "path": [], "messages": messages }],
            "carried": { "queue": [request], "steers": [text], "signals": [signal], "outbox": outbox,
                "schedules": [{ "schedule": schedule }], "overflows": [{ "call": "3.0", "rest": "…" }] } });

        for message in [
            json!({ "type": "start", "request": request }),
            json!({ "type": "decide", "call": "3.0", "approved": true, "reason": "…", "arguments": "…" }),
            json!({ "type": "resolve", "call": "3.0", "result": result }),
            json!({ "type": "signal", "name": "s", "payload": "…" }),
            json!({ "type": "answer", "run": ID, "outcome": { "failed": { "kind": "provider", "message": "…" } } }),
            json!({ "type": "steer", "input": text }),
            json!({ "type": "schedule", "name": "s", "schedule": schedule }),
            json!({ "type": "replace", "replacement": replacement }),
        ] {
            assert_counts_each_part(&message, InboxMessage::weight);
        }
        replacement["type"] = json!("history_replaced");
        let tool = json!({ "name": "t", "description": "…", "parameters": ["…"] });
        let plan = json!({ "do": "delegate", "agent": "a", "rules": {}, "output_schema": ["…"] });
        for event in [
            replacement,
            json!({ "type": "run_started", "request": request }),
            json!({ "type": "manifest_recorded", "manifest": { "hash": "", "model": "", "system": "…", "tools": [tool] } }),
            json!({ "type": "corrected", "feedback": "…" }),
            json!({ "type": "compacted", "summary": { "text": "…", "before": 1 } }),
            json!({ "type": "step_opened", "key": "k", "input": text, "plan": plan }),
            json!({ "type": "attempt_recorded", "attempt": 1, "action": "…", "passed": false, "reason": "…" }),
            json!({ "type": "approval_decided", "call": "3.0", "approved": true, "arguments": "…" }),
            json!({ "type": "call_finished", "call": "3.0", "tool": "t", "result": result }),
            json!({ "type": "call_parked", "call": "3.0", "on": { "result": pending }, "state": "…" }),
            json!({ "type": "call_parked", "call": "3.0", "on": { "delivery": result } }),
            json!({ "type": "run_finished", "run": ID, "outcome": { "completed": "…" }, "unfinished_text": "…",
                "usage": crate::Usage::default() }),
            json!({ "type": "schedule_changed", "schedule": schedule }),
        ] {
            assert_counts_each_part(&event, Event::weight);
        }
    }
}
