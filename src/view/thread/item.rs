//! The things that a chat shows.

use std::sync::Arc;

use serde::Serialize;

use crate::view::{HeldCall, StepStatus};
use crate::{Author, Content, Failure, Media, MediaSource, MediaType, RunId, SessionId, Status, Timestamp, Usage};

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum ThreadItem {
    Input(ThreadInput),
    Reply { agent: Arc<str>, text: String, state: ReplyState },
    Call(Box<Call>),
    Held { run: Option<RunId>, held: Box<HeldCall> },
    Note { text: String },
    Fork { session: SessionId },
    End { run: RunId, status: Status, failure: Option<Failure>, can_resume: bool, usage: Usage },
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct ThreadInput {
    pub(super) text: Arc<str>,
    pub(super) attachments: Vec<StoredMedia>,
    /// The agent or schedule that sent it, unless a person did.
    pub(super) sender: Option<Arc<str>>,
    pub(super) state: InputState,
    pub(super) run: Option<RunId>,
    pub(super) not_before: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InputState {
    Sent,
    Steering,
    Queued,
    Withdrawn,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReplyState {
    Writing,
    Whole,
    /// An answer that is JSON rather than prose.
    Data,
    Truncated,
    Refused,
    Stopped,
    Discarded,
}

/// Where an attachment is. Its bytes are fetched only when it is shown.
#[derive(Debug, Clone, Serialize)]
pub(super) struct StoredMedia {
    media_type: MediaType,
    /// The entry that holds it, and its number among that entry's attachments.
    position: u64,
    index: usize,
    url: Option<Arc<str>>,
}

impl StoredMedia {
    /// `media` follow `before` others in the entry at `position`.
    pub(super) fn list(media: &[Media], position: u64, before: usize) -> Vec<Self> {
        let describe = |(index, media): (usize, &Media)| {
            let url = if let MediaSource::Url(url) = media.source() { Some(url.clone()) } else { None };
            Self { media_type: media.media_type(), position, index, url }
        };
        (before..).zip(media).map(describe).collect()
    }
}

impl ThreadInput {
    pub(super) fn new(content: &Content, position: u64, state: InputState) -> Self {
        let sender = if let Author::Agent(address) = &content.author { Some(address.clone()) } else { None };
        let attachments = StoredMedia::list(&content.media, position, 0);
        Self { text: content.text.clone(), attachments, sender, state, run: None, not_before: None }
    }
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Call {
    /// The place of the call whose worker made this one.
    pub(super) parent: Option<usize>,
    pub(super) tool: Arc<str>,
    /// As they were written, by the model or by the person who changed them.
    pub(super) arguments: Arc<str>,
    pub(super) status: StepStatus,
    pub(super) start: Option<Timestamp>,
    pub(super) end: Option<Timestamp>,
    /// What a running tool last said of itself.
    pub(super) progress: Option<String>,
    pub(super) result: Option<String>,
    pub(super) diff: Option<String>,
    pub(super) attachments: Vec<StoredMedia>,
}
