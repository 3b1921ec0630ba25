//! Rebuilding what a turn was sent.

use std::borrow::Borrow;
use std::sync::Arc;

use serde::Serialize;

use crate::Message;
use crate::journal::{Entry, Event, Manifest};
use crate::machine::TreeState;
use crate::types::settings::Settings;

/// What a model was sent in one turn.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SentRequest {
    /// The agent that asked.
    pub agent: Arc<str>,
    /// The model, system prompt and tools. A turn that is under way or was cancelled has not recorded them.
    pub manifest: Option<Arc<Manifest>>,
    /// The conversation, after any earlier compaction and as middleware left it.
    pub messages: Vec<Message>,
    /// The settings, if middleware or a choice of tool made them differ from the agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
}

/// The request of the turn that was [opened](super::Step::opened) at `position`, given all of a tree's entries.
/// It is `None` if no turn began there.
pub fn request(entries: &[impl Borrow<Entry>], position: u64) -> Option<SentRequest> {
    let entries = || entries.iter().map(Borrow::borrow);
    let turn = entries().find(|entry| entry.position == position).filter(|entry| entry.event == Event::TurnStarted)?;
    let mut state = TreeState::new("".into(), 0);
    entries().take_while(|entry| entry.position <= position).for_each(|entry| state.apply(entry));

    let own = || entries().filter(|entry| entry.span == turn.span);
    own().filter(|entry| matches!(entry.event, Event::RequestEdited(_))).for_each(|entry| state.apply(entry));
    let for_model = &state.history(turn.member)?.for_model;
    let edits = for_model.edits.as_deref().cloned().unwrap_or_default();
    let recorded = own().filter_map(|Entry { event, .. }| {
        event.record().map(|record| &record.manifest).or(event.manifest().map(|m| &m.hash))
    });
    let hash = edits.manifest.as_ref().or(recorded.last());
    let manifest =
        entries().filter_map(|entry| entry.event.manifest()).find(|known| Some(&known.hash) == hash).cloned();
    let messages = edits.apply(&for_model.messages);
    Some(SentRequest { agent: state.speaker(turn.member)?.clone(), manifest, messages, settings: edits.settings })
}
