//! Builds request bodies. Each message is encoded once, into a buffer that the session keeps between turns.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;

use super::json::JsonWriter;
use super::messages::{Turn, is_visible};
use super::{PartialReply, Target};
use crate::model::Request;
use crate::model::profile::overlay;
use crate::{Message, Part, ToolCall};

const DEFAULT_MAX_ID_LENGTH: usize = 64;
/// How many models of a fallback chain have their bodies kept.
const MAX_KEPT: usize = 4;

/// A request, ready to send.
pub(in crate::model) struct RequestBody {
    pub(in crate::model) bytes: Bytes,
    /// How much of it is text that the model must read.
    pub(in crate::model) text_bytes: u64,
}

impl RequestBody {
    /// The body that asks for a reply, or for the rest of `so_far` if the provider paused it.
    ///
    /// With `without_reasoning`, no opaque state of these messages is sent, now or in the session's later requests.
    pub(in crate::model) fn of(
        target: &Target,
        request: &Request<'_>,
        without_reasoning: bool,
        so_far: &PartialReply,
    ) -> Self {
        let build = |kept: &mut Vec<Encoded>| {
            let place = kept.iter().position(|encoded| encoded.serial == target.serial);
            let usable = |encoded: &Encoded| !without_reasoning && encoded.messages <= request.messages.len();
            let mut encoded = place.map(|place| kept.remove(place)).filter(usable).unwrap_or_default();
            let body = encoded.extend(target, request, if without_reasoning { "" } else { &target.id }, so_far);
            kept.truncate(MAX_KEPT - 1);
            kept.reserve_exact(1);
            kept.insert(0, encoded);
            body
        };
        match request.scratch {
            Some(scratch) => scratch.with(build),
            None => build(&mut Vec::new()),
        }
    }
}

/// The last body that a session sent to one model.
#[derive(Default)]
struct Encoded {
    serial: u64,
    bytes: Bytes,
    /// Where its last message ends.
    end: usize,
    messages: usize,
    text_bytes: usize,
    ids: HashSet<Arc<str>>,
}

impl Encoded {
    /// Only the opaque state of `model_id` is sent.
    fn extend(&mut self, target: &Target, request: &Request<'_>, model_id: &str, so_far: &PartialReply) -> RequestBody {
        // The buffer is taken back without a copy, unless the last request still holds it.
        let mut out = JsonWriter(std::mem::take(&mut self.bytes).into());
        out.0.truncate(self.end);
        if out.0.is_empty() {
            (self.serial, self.text_bytes) = (target.serial, request.system.len());
            out.0.reserve(1024 + request.system.len());
            target.wire.open(&mut out, target, request);
        }
        let (last_end, added) = (self.end, &request.messages[self.messages..]);
        self.write_messages(&mut out, target, request, model_id);
        self.end = out.0.len();

        let mut options = target.wire.options(target, request).as_object_mut().map(std::mem::take).unwrap_or_default();
        if let Some(token) = &so_far.continuation {
            options.insert("continuationToken".into(), token.as_str().into());
        } else if !so_far.blocks.is_empty() {
            let parts = so_far.clone().into_parts(&target.id, false);
            let turn = Turn { parts: &parts, ids: &[], model_id: &target.id, stale: false };
            target.wire.assistant(&mut out, target, &turn);
        }
        overlay(&mut options, target.profile.body.clone());
        out.raw("]");
        for (name, value) in &options {
            out.optional(name, Some(value).filter(|value| !value.is_null()));
        }
        out.raw("}");
        self.bytes = out.0.into();
        let marked = target.wire.mark_last_request(target, &self.bytes, last_end, added);
        RequestBody {
            bytes: marked.map_or_else(|| self.bytes.clone(), Bytes::from),
            text_bytes: self.text_bytes as u64,
        }
    }

    /// A request never ends between a call and its result, so both are always written in the same pass.
    fn write_messages(&mut self, out: &mut JsonWriter, target: &Target, request: &Request<'_>, model_id: &str) {
        let (mut unanswered, mut results) = (VecDeque::new(), Vec::new());
        for (index, message) in request.messages.iter().enumerate().skip(self.messages) {
            match message {
                Message::User(content) => {
                    self.text_bytes += content.text.len();
                    target.wire.user(out, target, content);
                }
                Message::Assistant(parts) => {
                    let calls = Part::calls_of(parts).enumerate();
                    let ids: Vec<_> = calls.map(|(place, call)| self.wire_id(target, call, index, place)).collect();
                    let turn = Turn { parts, ids: &ids, model_id, stale: index < request.reasoning_from };
                    if parts.iter().any(is_visible) {
                        target.wire.assistant(out, target, &turn);
                    }
                    self.text_bytes += parts.iter().map(visible_bytes).sum::<usize>();
                    unanswered.clear();
                    unanswered.extend(Part::calls_of(parts).map(|call| &call.id).zip(ids));
                }
                Message::Tool(result) => {
                    self.text_bytes += result.content.text.len();
                    let call = unanswered.iter().position(|(id, _)| **id == result.id);
                    let id =
                        call.and_then(|call| unanswered.remove(call)).map_or_else(|| result.id.clone(), |call| call.1);
                    results.push((id, result));
                    if !matches!(request.messages.get(index + 1), Some(Message::Tool(_))) {
                        target.wire.results(out, target, &results);
                        results.clear();
                    }
                }
            }
        }
        self.messages = request.messages.len();
    }

    /// The call's own id if it is legal here and new, or else one made from its place in the history.
    fn wire_id(&mut self, target: &Target, call: &ToolCall, message: usize, place: usize) -> Arc<str> {
        let longest = target.profile.max_call_id_length.unwrap_or(DEFAULT_MAX_ID_LENGTH);
        let legal =
            (1..=longest).contains(&call.id.len()) && call.id.bytes().all(|byte| target.wire.allows_in_id(byte));
        if legal && self.ids.insert(call.id.clone()) {
            return call.id.clone();
        }
        let mut id: Arc<str> = format!("call_{message}_{place}").into();
        while !self.ids.insert(id.clone()) {
            id = format!("{id}x").into();
        }
        id
    }
}

fn visible_bytes(part: &Part) -> usize {
    match part {
        Part::Text { text, .. } => text.len(),
        Part::Reasoning { .. } => 0,
        Part::Call(call) => call.arguments.len(),
    }
}
