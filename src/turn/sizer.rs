//! How large a request is, and how large it may be.

use crate::journal::PromptSize;
use crate::machine::ModelHistory;
use crate::text::estimate_tokens;
use crate::{Content, MediaSource, MediaType, Message, Part};

/// What a wire format adds to each message and call.
const FRAMING: u64 = 12;
const IMAGE_TOKENS: u64 = 1600;
/// Estimates of a history's size. Each message is counted once.
#[derive(Default)]
pub(super) struct Sizer {
    epoch: u32,
    /// At `n`, the estimate for the first `n + 1` messages.
    sums: Vec<u64>,
    /// How many of the provider's tokens one of ours is. Never below 1, since some servers silently cut a prompt
    /// and then report the size of what was left.
    scale: Option<f64>,
}

impl Sizer {
    /// The estimate for a request of `history`, in our own tokens.
    pub(super) fn measure(&mut self, history: &ModelHistory, fixed: u64) -> u64 {
        if self.epoch != history.epoch {
            self.epoch = history.epoch;
            self.sums.clear();
        }
        for message in history.messages.iter().skip(self.sums.len()) {
            self.sums.push(self.sums.last().unwrap_or(&0) + tokens_of(message));
        }
        if let Some(PromptSize { messages: count, tokens: theirs }) = history.measured
            && let Some(ours) = count.checked_sub(1).and_then(|last| self.sums.get(last))
        {
            // A short request is mostly the server's own template, which says little about the rest.
            let slack = 200.0;
            self.scale = Some(((theirs as f64 + slack) / ((ours + fixed) as f64 + slack)).clamp(1.0, 4.0));
        }
        fixed + self.sums.last().unwrap_or(&0)
    }

    pub(super) fn to_ours(&self, theirs: u64) -> u64 {
        (theirs as f64 / self.scale.unwrap_or(1.0)) as u64
    }

    pub(super) fn to_theirs(&self, ours: u64) -> u64 {
        (ours as f64 * self.scale.unwrap_or(1.0)) as u64
    }
}

pub(super) fn tokens_of(message: &Message) -> u64 {
    let of_part = |part: &Part| match part {
        Part::Text { text, .. } | Part::Reasoning { text, .. } => estimate_tokens(text),
        Part::Call(call) => FRAMING + estimate_tokens(&call.name) + estimate_tokens(&call.arguments),
    };
    FRAMING
        + match message {
            Message::User(content) => tokens_of_content(content),
            Message::Assistant(parts) => parts.iter().map(of_part).sum(),
            Message::Tool(result) => tokens_of_content(&result.content),
        }
}

fn tokens_of_content(content: &Content) -> u64 {
    let media = content.media.iter().map(|media| match (media.media_type(), media.source()) {
        (MediaType::Pdf, MediaSource::Base64(data)) => IMAGE_TOKENS.max(data.len() as u64 / 100),
        _ => IMAGE_TOKENS,
    });
    estimate_tokens(&content.text) + media.sum::<u64>()
}
