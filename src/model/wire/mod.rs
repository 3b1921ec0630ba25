//! The wire formats. Nothing here does I/O: requests become bytes, and bytes become replies.

mod anthropic;
mod body;
mod chat;
mod decoder;
mod format;
mod gemini;
mod json;
mod mend;
mod messages;
mod partial_reply;
mod responses;
mod schema;
mod sse;
mod think_tags;
mod usage;

pub(super) use body::body;
pub(super) use decoder::Decoder;
pub(super) use format::{Target, Wire};
pub(super) use messages::safe_arguments;
pub(super) use partial_reply::{Ending, PartialReply};

use super::Api;

pub(super) fn of(api: Api) -> &'static dyn Wire {
    match api {
        Api::OpenAiChat => &chat::Chat,
        Api::OpenAiResponses => &responses::Responses,
        Api::Anthropic => &anthropic::Anthropic,
        Api::Gemini => &gemini::Gemini,
    }
}
