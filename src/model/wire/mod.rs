//! The wire formats. Nothing here does I/O: requests become bytes, and bytes become replies.

mod anthropic;
mod body;
mod chat;
mod decoder;
mod draft;
mod gemini;
mod json;
mod responses;
mod schema;
mod sse;
mod think_tags;

use std::sync::Arc;

pub(super) use body::Body;
use body::Turn;
pub(super) use decoder::Decoder;
pub(super) use draft::{Draft, Ending};
use json::Writer;
use serde_json::{Map, Value};

use super::fault::Fault;
use super::{Api, Listener, Profile, Request, StructuredOutput};
use crate::{Content, Media, MediaType, Message, ToolResult};

/// One wire format.
///
/// A body is written as `open`, then the messages, then the closing bracket, then `options`. All before the bracket
/// depends only on the system prompt, the tools and the messages so far, so it is kept and added to.
pub(super) trait Wire: Sync {
    /// Where requests go, below the API's version.
    fn path(&self, target: &Target) -> String;

    /// Writes the body up to its first message, leaving the list of messages open.
    fn open(&self, out: &mut Writer, target: &Target, request: &Request<'_>);

    fn user(&self, out: &mut Writer, target: &Target, content: &Content);

    fn assistant(&self, out: &mut Writer, target: &Target, turn: &Turn<'_>);

    /// Writes all results of one turn, each with the id that its call was sent under.
    fn results(&self, out: &mut Writer, target: &Target, results: &[(Arc<str>, &ToolResult)]);

    /// The fields that may differ between requests.
    fn options(&self, target: &Target, request: &Request<'_>) -> Map<String, Value>;

    /// Takes in the data of one streamed event.
    fn event(&self, data: &str, draft: &mut Draft, listener: &dyn Listener) -> Result<(), Fault>;

    /// Takes in a reply that was not streamed.
    fn whole(&self, body: &str, draft: &mut Draft, listener: &dyn Listener) -> Result<(), Fault>;

    /// A copy of `body` that points the cache to `end`, where the last request's messages ended, if so much was
    /// `added` since that the provider would not find that place by itself.
    fn mark_last_request(&self, _: &Target, _body: &[u8], _end: usize, _added: &[Message]) -> Option<Vec<u8>> {
        None
    }

    /// Whether a call id may hold this byte.
    fn allows_in_id(&self, byte: u8) -> bool {
        is_plain(byte)
    }

    /// Whether a server may call a reply complete that its output limit cut short.
    fn hides_truncation(&self) -> bool {
        false
    }
}

pub(super) fn of(api: Api) -> &'static dyn Wire {
    match api {
        Api::OpenAiChat => &chat::Chat,
        Api::OpenAiResponses => &responses::Responses,
        Api::Anthropic => &anthropic::Anthropic,
        Api::Gemini => &gemini::Gemini,
    }
}

/// Whether every provider allows this byte in names and ids.
fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// Stands in for text that is blank, which some providers refuse.
const NOTHING: &str = "(empty)";

/// The model that a body is written for.
pub(super) struct Target {
    /// Tells this model's kept bodies from those of any other in the process.
    pub(super) serial: u64,
    /// `provider:model`, with which its opaque state is tagged.
    pub(super) id: Arc<str>,
    /// The provider's name for it.
    pub(super) name: String,
    pub(super) wire: &'static dyn Wire,
    pub(super) stream: bool,
    pub(super) profile: Profile,
}

impl Target {
    pub(super) fn output_limit(&self, request: &Request<'_>) -> Option<u64> {
        request.settings.max_output_tokens.or(self.profile.max_output_tokens)
    }

    /// The request's output schema, if the provider can be given it.
    fn schema<'a>(&self, request: &Request<'a>) -> Option<&'a Value> {
        request.output_schema.filter(|_| match self.profile.structured_output.unwrap_or_default() {
            StructuredOutput::Schema => true,
            StructuredOutput::SchemaWithoutTools => request.tools.is_empty(),
            StructuredOutput::JsonObject | StructuredOutput::Prompt => false,
        })
    }

    /// What to say in place of an attachment that the model cannot read.
    fn note_for(&self, media: &Media) -> Option<&'static str> {
        match media.media_type() {
            MediaType::Pdf => {
                (self.profile.pdfs == Some(false)).then_some("[A PDF was left out: you cannot read PDFs.]")
            }
            _ => (self.profile.images == Some(false)).then_some("[An image was left out: you cannot read images.]"),
        }
    }
}

/// The attachments of some results as a message of their own, for formats whose results hold only text.
fn attachments_of(results: &[(Arc<str>, &ToolResult)]) -> Option<Content> {
    let owners = || results.iter().filter(|(_, result)| !result.content.media.is_empty());
    let media: Vec<Media> = owners().flat_map(|(_, result)| result.content.media.iter().cloned()).collect();
    if media.is_empty() {
        return None;
    }
    let calls: Vec<String> = owners().map(|(id, result)| format!("{} (call {id})", result.name)).collect();
    Some(Content::new(format!("These attachments belong to the results of {}.", calls.join(", ")), media))
}
