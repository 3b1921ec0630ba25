//! Messages in the shapes that every provider takes.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::model::Profile;
use crate::{Content, Echo, Media, MediaType, Part, ToolCall, ToolResult};

const MAX_NAME_LENGTH: usize = 64;

/// Whether every provider allows this byte in names and ids.
pub(super) fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// Stands in for text that is blank, which some providers refuse.
pub(super) const EMPTY_TEXT: &str = "(empty)";

/// An assistant message on its way back to a provider.
pub(in crate::model) struct Turn<'a> {
    pub(super) parts: &'a [Part],
    /// The wire id of each call, in order.
    pub(super) ids: &'a [Arc<str>],
    /// The model whose opaque state may be sent.
    pub(super) model_id: &'a str,
    /// Whether what came before this message has changed since it was made.
    pub(super) stale: bool,
    /// Whether calls must come with `reasoning_content`.
    pub(super) needs_reasoning_content: bool,
}

impl<'a> Turn<'a> {
    /// A turn with no calls, whose opaque state is not sent.
    pub(super) fn of(parts: &'a [Part]) -> Self {
        Self { parts, ids: &[], model_id: "", stale: false, needs_reasoning_content: false }
    }

    /// A field of some opaque state, if that was made by the model that it would go to.
    pub(super) fn echo(&self, echo: &'a Option<Box<Echo>>, field: &str) -> Option<&'a Value> {
        echo.as_ref().filter(|echo| *echo.provider == *self.model_id)?.data.get(field)
    }
}

/// Whether a part is a call, or words that are not blank.
pub(super) fn is_visible(part: &Part) -> bool {
    match part {
        Part::Text { text, .. } => !text.trim().is_empty(),
        Part::Reasoning { .. } => false,
        Part::Call(_) => true,
    }
}

/// A call's arguments if they are a JSON object, or else an empty one. Anything else fails every later request on
/// most servers, and the call's result already tells the model what was wrong.
pub(in crate::model) fn safe_arguments(call: &ToolCall) -> &str {
    if serde_json::from_str::<Map<String, Value>>(&call.arguments).is_ok() { &call.arguments } else { "{}" }
}

/// A tool name that every provider takes back, even if a model made it up.
pub(super) fn safe_name(name: &str) -> Cow<'_, str> {
    if name.is_empty() {
        return "_".into();
    }
    if name.len() <= MAX_NAME_LENGTH && name.bytes().all(is_plain) {
        return name.into();
    }
    name.bytes().take(MAX_NAME_LENGTH).map(|byte| if is_plain(byte) { char::from(byte) } else { '_' }).collect()
}

/// One piece of a user's turn.
pub(super) enum Piece<'a> {
    /// Words that are not blank, or a note in place of an attachment that the model cannot read.
    Words(&'a str),
    Attachment(&'a Media),
}

/// The pieces of messages that are sent as one, each message's attachments ahead of its words.
pub(super) fn pieces<'a>(profile: &Profile, said: &[&'a Content]) -> impl Iterator<Item = Piece<'a>> {
    said.iter().flat_map(move |content| {
        let media =
            content.media.iter().map(|media| note_for(profile, media).map_or(Piece::Attachment(media), Piece::Words));
        media.chain(Some(&*content.text).filter(|text| !text.trim().is_empty()).map(Piece::Words))
    })
}

/// Those messages as one text, unless they hold an attachment. A server that reads none often takes no list either.
pub(super) fn plain_text<'a>(profile: &Profile, said: &[&'a Content]) -> Option<Cow<'a, str>> {
    if let [Content { text, media, .. }] = said
        && media.is_empty()
    {
        return Some(Cow::Borrowed(text));
    }
    let words = pieces(profile, said).map(|piece| if let Piece::Words(words) = piece { Some(words) } else { None });
    Some(words.collect::<Option<Vec<_>>>()?.join("\n\n").into())
}

/// What to say in place of an attachment that the model cannot read.
fn note_for(profile: &Profile, media: &Media) -> Option<&'static str> {
    match media.media_type() {
        MediaType::Pdf => (profile.pdfs == Some(false)).then_some("[A PDF was left out: you cannot read PDFs.]"),
        _ => (profile.images == Some(false)).then_some("[An image was left out: you cannot read images.]"),
    }
}

/// The attachments of some results as a message of their own, for formats whose results hold only text.
pub(super) fn attachments_of(results: &[(Arc<str>, &ToolResult)]) -> Option<Content> {
    let owners = || results.iter().filter(|(_, result)| !result.content.media.is_empty());
    let media: Vec<Media> = owners().flat_map(|(_, result)| result.content.media.iter().cloned()).collect();
    if media.is_empty() {
        return None;
    }
    let calls: Vec<String> = owners().map(|(id, result)| format!("{} (call {id})", result.name)).collect();
    Some(Content::new(format!("These attachments belong to the results of {}.", calls.join(", ")), media))
}
