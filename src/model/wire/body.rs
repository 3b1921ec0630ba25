//! Builds request bodies. Each message is encoded once, into a buffer that the session keeps between turns.

use std::borrow::Cow;
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;

use super::json::JsonWriter;
use super::messages::{EMPTY_TEXT, Turn, attachments_of, is_visible};
use super::{PartialReply, Target};
use crate::journal::ToolSpec;
use crate::model::Request;
use crate::model::profile::overlay;
use crate::model::quirks::Quirks;
use crate::util::digest::short_hash;
use crate::{Content, Media, MediaSource, Message, Part, ToolCall};

const DEFAULT_MAX_ID_LENGTH: usize = 64;
const SHORT_ID_LENGTH: usize = 9;
/// How many models of a fallback chain have their bodies kept.
const MAX_KEPT: usize = 4;
/// What the assistant is made to say between results and a user's words, where roles must alternate.
const ACKNOWLEDGEMENT: &str = "OK.";

/// The body that asks for a reply, or for the rest of `so_far` if the provider paused it.
pub(in crate::model) fn body(target: &Target, request: &Request<'_>, quirks: Quirks, so_far: &PartialReply) -> Bytes {
    let demand = request.settings.tool_choice.demand().filter(|_| quirks.no_tool_choice);
    let messages = demand.map(|words| [request.messages, &[Message::User(words.into())]].concat());
    let request = &Request {
        settings: &target.settings(request.settings, quirks),
        messages: messages.as_deref().unwrap_or(request.messages),
        ..*request
    };
    let Some(scratch) = request.scratch else {
        return Encoded::new(target, request, quirks).finish(target, request, so_far);
    };
    scratch.with(|kept: &mut Vec<Encoded>| {
        let place = kept.iter().position(|encoded| encoded.serial == target.serial);
        let usable = place.map(|place| kept.remove(place)).filter(|encoded| encoded.is_start_of(request, quirks));
        let mut encoded = usable.unwrap_or_else(|| Encoded::new(target, request, quirks));
        let body = encoded.finish(target, request, so_far);
        kept.truncate(MAX_KEPT - 1);
        kept.reserve_exact(1);
        kept.insert(0, encoded);
        body
    })
}

/// The last body that a session sent to one model, and what it was made from.
struct Encoded {
    serial: u64,
    bytes: Bytes,
    /// Where its last message ends.
    end: usize,
    ids: HashSet<Arc<str>>,
    quirks: Quirks,
    system: Box<str>,
    tools: Box<[Arc<ToolSpec>]>,
    messages: Vec<Message>,
    reasoning_from: usize,
}

impl Encoded {
    /// A body with no messages yet.
    fn new(target: &Target, request: &Request<'_>, quirks: Quirks) -> Self {
        let mut out = JsonWriter(Vec::with_capacity(1024 + request.system.len()));
        let system = if quirks.no_system_role { "" } else { request.system };
        target.wire.open(&mut out, target, &Request { system, ..*request });
        Self {
            serial: target.serial,
            end: out.0.len(),
            bytes: out.0.into(),
            ids: HashSet::new(),
            quirks,
            system: request.system.into(),
            tools: request.tools.into(),
            messages: Vec::new(),
            reasoning_from: 0,
        }
    }

    /// Whether `request` only adds to this one. A model that wraps ours may have changed anything.
    fn is_start_of(&self, request: &Request<'_>, quirks: Quirks) -> bool {
        let Some((old, added)) = request.messages.split_at_checked(self.messages.len()) else { return false };
        self.quirks == quirks
            && self.reasoning_from == request.reasoning_from.min(old.len())
            // More input would have to join the last message.
            && added.first().is_none_or(is_reply)
            && *self.system == *request.system
            && are_same(&self.tools, request.tools, is_same)
            && are_same(&self.messages, old, is_same_message)
    }

    /// Adds the request's new messages, and gives the whole body.
    fn finish(&mut self, target: &Target, request: &Request<'_>, so_far: &PartialReply) -> Bytes {
        // The buffer is taken back without a copy, unless the last request still holds it.
        let mut out = JsonWriter(std::mem::take(&mut self.bytes).into());
        out.0.truncate(self.end);
        let (last_end, added) = (self.end, &request.messages[self.messages.len()..]);
        self.write_messages(&mut out, target, request);
        self.end = out.0.len();

        let mut options = target.wire.options(target, request).as_object_mut().map(std::mem::take).unwrap_or_default();
        if let Some(token) = &so_far.continuation {
            options.insert("continuationToken".into(), token.as_str().into());
        } else if !so_far.blocks.is_empty() {
            let parts = so_far.clone().into_parts(&target.id, false);
            target.wire.assistant(&mut out, target, &Turn { model_id: &target.id, ..Turn::of(&parts) });
        }
        overlay(&mut options, target.profile.body.clone());
        out.raw("]");
        for (name, value) in &options {
            out.optional(name, Some(value).filter(|value| !value.is_null()));
        }
        out.raw("}");
        self.bytes = out.0.into();
        // Reasoning that was refused stays out of the bytes, and later reasoning may go in.
        self.quirks = self.quirks.lasting();
        let marked = target.wire.mark_last_request(target, &self.bytes, last_end, added);
        marked.map_or_else(|| self.bytes.clone(), Bytes::from)
    }

    /// Writes each run of messages from one side as one turn, since many servers take no two of a role in a row.
    ///
    /// A request never ends between a call and its result, so both are always written in the same pass.
    fn write_messages(&mut self, out: &mut JsonWriter, target: &Target, request: &Request<'_>) {
        let (mut index, mut unanswered) = (self.messages.len(), VecDeque::new());
        let added = &request.messages[index..];
        let is_folded = index == 0 && self.quirks.no_system_role && !request.system.is_empty();
        let mut opening = is_folded.then(|| Content::from(request.system));
        for run in added.chunk_by(|one, next| is_reply(one) == is_reply(next)) {
            if !is_reply(&run[0]) {
                self.write_input(out, target, opening.take().as_ref(), run, &mut unanswered);
                index += run.len();
                continue;
            }
            if index == 0 && (is_folded || self.quirks.alternating_roles) {
                target.wire.user(out, target, &[&opening.take().unwrap_or_else(|| EMPTY_TEXT.into())]);
            }
            let parts = parts_of(run);
            let calls = Part::calls_of(&parts).enumerate();
            let ids: Vec<_> = calls.map(|(place, call)| self.wire_id(target, call, index, place)).collect();
            let turn = Turn {
                parts: &parts,
                ids: &ids,
                model_id: if self.quirks.without_reasoning { "" } else { &target.id },
                stale: index < request.reasoning_from,
                needs_reasoning_content: self.quirks.reasoning_content,
            };
            target.wire.assistant(out, target, &turn);
            unanswered.clear();
            unanswered.extend(Part::calls_of(&parts).map(|call| call.id.clone()).zip(ids));
            index += run.len();
        }
        self.messages.extend_from_slice(added);
        self.reasoning_from = request.reasoning_from.min(index);
    }

    /// Writes the results and words between two replies. `unanswered` holds each open call's own id and wire id.
    fn write_input(
        &self,
        out: &mut JsonWriter,
        target: &Target,
        opening: Option<&Content>,
        run: &[Message],
        unanswered: &mut VecDeque<(Arc<str>, Arc<str>)>,
    ) {
        let (mut results, mut said) = (Vec::new(), Vec::from_iter(opening));
        for message in run {
            match message {
                Message::User(content) => said.push(content),
                Message::Tool(result) => {
                    let call = unanswered.iter().position(|(id, _)| *id == result.id);
                    let call = call.and_then(|call| unanswered.remove(call));
                    results.push((call.map_or_else(|| result.id.clone(), |call| call.1), result));
                }
                Message::Assistant(_) => {}
            }
        }
        let attachments = if target.wire.has_media_in_results() { None } else { attachments_of(&results) };
        said.splice(..0, &attachments);
        if !results.is_empty() {
            target.wire.results(out, target, &results);
        }
        if said.is_empty() {
            return;
        }
        if results.is_empty() {
            target.wire.user(out, target, &said);
        } else if self.quirks.alternating_roles {
            target.wire.assistant(out, target, &Turn::of(&[Part::text(ACKNOWLEDGEMENT)]));
            target.wire.user(out, target, &said);
        } else {
            target.wire.user_after_results(out, target, &said);
        }
    }

    /// The call's own id if it is legal here and new, or else one made from its place in the history.
    fn wire_id(&mut self, target: &Target, call: &ToolCall, message: usize, place: usize) -> Arc<str> {
        let is_short = self.quirks.short_call_ids;
        let legal = if is_short {
            call.id.len() == SHORT_ID_LENGTH && call.id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        } else {
            let longest = target.profile.max_call_id_length.unwrap_or(DEFAULT_MAX_ID_LENGTH);
            (1..=longest).contains(&call.id.len()) && call.id.bytes().all(|byte| target.wire.allows_in_id(byte))
        };
        if legal && self.ids.insert(call.id.clone()) {
            return call.id.clone();
        }
        let mut name = format!("call_{message}_{place}");
        loop {
            let id: Arc<str> =
                if is_short { short_hash(name.as_bytes(), 5)[..SHORT_ID_LENGTH].into() } else { name.as_str().into() };
            if self.ids.insert(id.clone()) {
                return id;
            }
            name.push('x');
        }
    }
}

/// Whether a message is the assistant's and has something to show. Reasoning alone is never sent.
fn is_reply(message: &Message) -> bool {
    matches!(message, Message::Assistant(parts) if parts.iter().any(is_visible))
}

/// The parts of replies that follow each other, with a blank line between the words of one and the next.
fn parts_of(replies: &[Message]) -> Cow<'_, [Part]> {
    if let [Message::Assistant(parts)] = replies {
        return Cow::Borrowed(parts);
    }
    let mut all = Vec::new();
    for reply in replies {
        if let Some(Part::Text { text, .. }) = all.last_mut() {
            text.push_str("\n\n");
        }
        if let Message::Assistant(parts) = reply {
            all.extend_from_slice(parts);
        }
    }
    all.into()
}

fn are_same<T>(old: &[T], new: &[T], is_same: impl Fn(&T, &T) -> bool) -> bool {
    old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_same(old, new))
}

/// Equality that reads nothing where the two are shared, as they are unless a wrapper has built them anew.
fn is_same<T: PartialEq + ?Sized>(old: &Arc<T>, new: &Arc<T>) -> bool {
    Arc::ptr_eq(old, new) || old == new
}

fn is_same_message(old: &Message, new: &Message) -> bool {
    let is_same_media = |old: &Media, new: &Media| match (old.source(), new.source()) {
        (MediaSource::Base64(old), MediaSource::Base64(new)) => is_same(old, new),
        _ => old == new,
    };
    let is_same_content =
        |old: &Content, new: &Content| is_same(&old.text, &new.text) && are_same(&old.media, &new.media, is_same_media);
    match (old, new) {
        (Message::User(old), Message::User(new)) => is_same_content(old, new),
        (Message::Assistant(old), Message::Assistant(new)) => is_same(old, new),
        (Message::Tool(old), Message::Tool(new)) => {
            is_same(&old.id, &new.id)
                && is_same(&old.name, &new.name)
                && old.is_error == new.is_error
                && is_same_content(&old.content, &new.content)
        }
        _ => false,
    }
}
