//! Rebuilding what a turn was sent.

use std::borrow::Borrow;
use std::sync::Arc;

use serde::Serialize;

use crate::Message;
use crate::journal::{Entry, Event, Manifest};
use crate::machine::TreeState;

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
    let mut state = TreeState::new("".into(), 0);
    entries().take_while(|entry| entry.position <= position).for_each(|entry| state.apply(entry));

    let mut events = entries().filter(|entry| entry.span == turn.span).map(|entry| &entry.event);
    let hash =
        events.find_map(|event| event.record().map(|record| &record.manifest).or(event.manifest().map(|m| &m.hash)));
    let manifest =
        entries().filter_map(|entry| entry.event.manifest()).find(|known| Some(&known.hash) == hash).cloned();
    let messages = state.history(turn.member)?.transcript.messages.to_vec();
    Some(SentRequest { agent: state.speaker(turn.member)?.clone(), manifest, messages })
}
