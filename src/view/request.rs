//! Rebuilding what a turn was sent.

use std::borrow::Borrow;
use std::sync::Arc;

use serde::Serialize;

use crate::Message;
use crate::journal::{Entry, Event, Manifest};
use crate::machine::Machine;

/// What a model was sent in one turn.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SentRequest {
    /// The agent that asked.
    pub agent: Arc<str>,
    /// The model, system prompt and tools. A turn that is under way or was cancelled has not recorded them.
    pub manifest: Option<Arc<Manifest>>,
    /// The conversation, after any earlier compaction.
    pub messages: Vec<Message>,
}

/// The request of the turn that was [opened](super::Step::opened) at `position`, given all of a tree's entries.
/// It is `None` if no turn began there.
pub fn request(entries: &[impl Borrow<Entry>], position: u64) -> Option<SentRequest> {
    let entries = || entries.iter().map(Borrow::borrow);
    let turn = entries().find(|entry| entry.position == position).filter(|entry| entry.event == Event::TurnStarted)?;
    let mut machine = Machine::new("".into(), 0);
    entries().take_while(|entry| entry.position <= position).for_each(|entry| machine.apply(entry));

    let hash = entries().filter(|entry| entry.span == turn.span).find_map(|entry| match &entry.event {
        Event::Replied { record, .. } | Event::ReplyDiscarded { record, .. } => Some(&record.manifest),
        Event::ManifestRecorded { manifest } => Some(&manifest.hash),
        _ => None,
    });
    let manifest = entries().find_map(|entry| match &entry.event {
        Event::ManifestRecorded { manifest } if Some(&manifest.hash) == hash => Some(manifest.clone()),
        _ => None,
    });
    let messages = machine.history(turn.member)?.transcript.messages.to_vec();
    Some(SentRequest { agent: machine.request(turn.member)?.agent.clone(), manifest, messages })
}
