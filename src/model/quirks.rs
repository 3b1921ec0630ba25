//! What a server wants of a request beyond its format, as its profile says or as its refusals have shown.

use super::fault::{Fault, Remedy};
use super::{ModelErrorKind, Profile};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Quirks {
    /// A turn of the assistant goes between results and a user's words.
    pub(super) alternating_roles: bool,
    /// The system prompt goes in the first user message.
    pub(super) no_system_role: bool,
    pub(super) short_call_ids: bool,
    pub(super) reasoning_content: bool,
    /// No opaque state of the messages so far is sent. Unlike the others, this says nothing of other sessions.
    pub(super) without_reasoning: bool,
    /// A choice of tool is put in words, since the server takes none.
    pub(super) no_tool_choice: bool,
    /// The highest output limit that leaves a prompt room in the window.
    pub(super) max_output_tokens: Option<u64>,
}

impl Quirks {
    pub(super) fn of(profile: &Profile) -> Self {
        Self {
            alternating_roles: profile.alternating_roles == Some(true),
            short_call_ids: profile.short_call_ids == Some(true),
            reasoning_content: profile.needs_reasoning_content == Some(true),
            ..Self::default()
        }
    }

    /// The quirks to try after `fault`, unless they would be the same. `output_limit` is that of the request as given.
    pub(super) fn after(self, fault: &Fault, output_limit: Option<u64>) -> Option<Self> {
        let mut next = self;
        match (fault.remedy, fault.kind) {
            (Some(Remedy::AlternateRoles), _) => next.alternating_roles = true,
            (Some(Remedy::FoldSystemPrompt), _) => next.no_system_role = true,
            (Some(Remedy::ShortenCallIds), _) => next.short_call_ids = true,
            (Some(Remedy::SendReasoningContent), _) => next.reasoning_content = true,
            (Some(Remedy::DropReasoning), _) => next.without_reasoning = true,
            (Some(Remedy::DropToolChoice), _) => next.no_tool_choice = true,
            // Servers count the limit against the window, and a history is shortened to leave it only half.
            (None, ModelErrorKind::Overflow { window: Some(window) }) if output_limit > Some(window / 2) => {
                next.max_output_tokens = self.max_output_tokens.into_iter().chain([window.div_ceil(2)]).min();
            }
            (None, _) => {}
        }
        (next != self).then_some(next)
    }

    /// Those that hold for every session.
    pub(super) fn lasting(self) -> Self {
        Self { without_reasoning: false, ..self }
    }
}
