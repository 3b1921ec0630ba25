//! The messages that an AG-UI client has. The protocol takes one back only by sending all the others again.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::request::origin;
use crate::server::front_ends::items::{FeedCall, FeedTurn};
use crate::server::front_ends::replies::CallRef;
use crate::server::front_ends::response::without_nulls;
use crate::{CallId, RunId};

/// How much of a posted history is kept for as long as its stream lasts, in bytes.
const MOST_KEPT: usize = 1 << 20;

pub(super) struct ClientMessages {
    pub(super) run: RunId,
    /// The client got the journal in order, so it has all up to this position.
    pub(super) after: u64,
    pub(super) calls: HashSet<CallId>,
    /// The results that the client gave itself.
    pub(super) results: HashMap<CallId, Value>,
    /// The turns that it has text of, which may be a part.
    pub(super) turns: HashSet<u64>,
    /// All of them, unless the history is too large to keep.
    messages: Option<Vec<Value>>,
}

impl ClientMessages {
    pub(super) fn new(run: RunId, posted: Vec<Value>, interrupts: &[CallRef]) -> Self {
        let own = |id: &Value| id.as_str()?.parse::<CallRef>().ok().filter(|it| it.run == run).map(|it| it.call);
        let mut calls: HashSet<_> = interrupts.iter().filter(|it| it.run == run).map(|it| it.call).collect();
        let (mut after, mut results, mut turns) = (0, HashMap::new(), HashSet::new());
        for message in &posted {
            let made = message["toolCalls"].as_array().into_iter().flatten();
            calls.extend(made.filter(|call| call["function"]["arguments"] != "").filter_map(|call| own(&call["id"])));
            match (message["role"].as_str(), origin(message).filter(|(other, _)| *other == run)) {
                (Some("assistant"), Some((_, turn))) => {
                    turns.insert(turn);
                    after = after.max(turn.saturating_sub(1));
                }
                (Some("tool"), Some((_, position))) => after = after.max(position),
                (Some("tool"), None) => {
                    let text = message.get("error").unwrap_or(&message["content"]);
                    results.extend(own(&message["toolCallId"]).map(|call| (call, text.clone())));
                }
                _ => {}
            }
        }
        let after = calls.iter().map(|call| call.position).fold(after, u64::max);
        let size: usize = posted.iter().map(|message| message.to_string().len()).sum();
        Self { run, after, calls, results, turns, messages: (size <= MOST_KEPT).then_some(posted) }
    }

    /// The id of the message or worker that the entry at `position` opened.
    pub(super) fn id(&self, position: u64) -> String {
        format!("{}-{position}", self.run)
    }

    pub(super) fn worker_id(&self, turn: &FeedTurn) -> Option<String> {
        turn.worker.as_ref().map(|worker| self.id(worker.position))
    }

    pub(super) fn add_text(&mut self, turn: &FeedTurn, delta: &str) {
        self.turns.insert(turn.position);
        match self.assistant(turn).map(|message| message.entry("content").or_insert(Value::Null)) {
            Some(Value::String(text)) => text.push_str(delta),
            Some(content) => *content = delta.into(),
            None => {}
        }
    }

    pub(super) fn add_call(&mut self, call: &FeedCall, id: &str, arguments: &str) {
        let Some(message) = self.assistant(&call.turn) else { return };
        if let Value::Array(calls) = message.entry("toolCalls").or_insert(json!([])) {
            calls.retain(|other| other["id"] != id);
            calls.push(
                json!({ "id": id, "type": "function", "function": { "name": call.tool, "arguments": arguments } }),
            );
        }
    }

    pub(super) fn add(&mut self, message: Value) {
        self.messages.iter_mut().zip([message]).for_each(|(messages, message)| messages.push(without_nulls(message)));
    }

    /// The message of `turn`, which is added if it is new.
    fn assistant(&mut self, turn: &FeedTurn) -> Option<&mut Map<String, Value>> {
        let id = self.id(turn.position);
        if self.messages.as_ref()?.iter().rev().all(|message| message["id"] != id) {
            self.add(json!({ "id": id, "role": "assistant", "subagentRunId": self.worker_id(turn) }));
        }
        self.messages.as_mut()?.iter_mut().rfind(|message| message["id"] == id)?.as_object_mut()
    }

    /// The event that takes back the message of `turn`, if there can be one.
    pub(super) fn remove(&mut self, turn: u64) -> Option<Value> {
        let id = self.id(turn);
        let messages = self.messages.as_mut()?;
        messages.retain(|message| message["id"] != id);
        Some(json!({ "type": "MESSAGES_SNAPSHOT", "messages": messages }))
    }
}
