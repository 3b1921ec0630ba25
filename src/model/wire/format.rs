//! What every wire format implements.

use std::sync::Arc;

use serde_json::Value;

use super::PartialReply;
use super::json::JsonWriter;
use super::messages::{Turn, is_plain};
use crate::model::fault::Fault;
use crate::model::quirks::Quirks;
use crate::model::{Listener, Profile, Request, Settings, StructuredOutput, ToolChoice};
use crate::{Content, Message, ToolResult};

/// One wire format.
///
/// A body is written as `open`, then the messages, then the closing bracket, then `options`. All before the bracket
/// depends only on the system prompt, the tools and the messages so far, so it is kept and added to.
pub(in crate::model) trait Wire: Sync {
    /// Where requests go, below the API's version.
    fn path(&self, target: &Target) -> String;

    /// Writes the body up to its first message, leaving the list of messages open.
    fn open(&self, out: &mut JsonWriter, target: &Target, request: &Request<'_>);

    /// Writes one user message of all that was `said` in a row.
    fn user(&self, out: &mut JsonWriter, target: &Target, said: &[&Content]);

    /// The same, straight after [`results`](Self::results).
    fn user_after_results(&self, out: &mut JsonWriter, target: &Target, said: &[&Content]) {
        self.user(out, target, said);
    }

    fn assistant(&self, out: &mut JsonWriter, target: &Target, turn: &Turn<'_>);

    /// Writes all results of one turn, each with the id that its call was sent under.
    fn results(&self, out: &mut JsonWriter, target: &Target, results: &[(Arc<str>, &ToolResult)]);

    /// Whether results can hold attachments. If not, those follow in a user message.
    fn has_media_in_results(&self) -> bool {
        true
    }

    /// The fields that may differ between requests. Those that are null are left out.
    fn options(&self, target: &Target, request: &Request<'_>) -> Value;

    /// Takes in the data of one streamed event.
    fn event(&self, data: &str, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault>;

    /// Takes in a reply that was not streamed.
    fn whole(&self, body: &str, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault>;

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

/// The model that a body is written for.
pub(in crate::model) struct Target {
    /// Tells this model's kept bodies from those of any other in the process.
    pub(in crate::model) serial: u64,
    /// `provider:model`, with which its opaque state is tagged.
    pub(in crate::model) id: Arc<str>,
    /// The provider's name for it.
    pub(in crate::model) name: String,
    pub(in crate::model) wire: &'static dyn Wire,
    pub(in crate::model) stream: bool,
    /// Whether Vertex AI serves it, under paths of its own.
    pub(in crate::model) on_vertex: bool,
    pub(in crate::model) profile: Profile,
}

impl Target {
    pub(in crate::model) fn output_limit(&self, settings: &Settings) -> Option<u64> {
        settings.max_output_tokens.or(self.profile.max_output_tokens)
    }

    /// A request's settings as they are sent.
    pub(in crate::model) fn settings(&self, given: &Settings, quirks: Quirks) -> Settings {
        let lowest = self.profile.lowest_effort.as_ref().filter(|_| given.reasoning_effort.as_deref() == Some("none"));
        let limit = self.output_limit(given);
        Settings {
            max_output_tokens: limit.map(|limit| limit.min(quirks.max_output_tokens.unwrap_or(limit))),
            reasoning_effort: lowest.or(given.reasoning_effort.as_ref()).cloned(),
            temperature: given.temperature,
            tool_choice: if quirks.no_tool_choice { ToolChoice::Auto } else { given.tool_choice.clone() },
        }
    }

    /// The request's choice of tool, where it has one to state. Providers refuse any in a request without tools.
    pub(super) fn tool_choice(
        &self,
        request: &Request<'_>,
        named: impl Fn(&str) -> Value,
        [none, required]: [&str; 2],
        mode: impl Fn(&str) -> Value,
    ) -> Option<Value> {
        match &request.settings.tool_choice {
            _ if request.tools.is_empty() => None,
            ToolChoice::Auto => None,
            ToolChoice::None => Some(mode(none)),
            ToolChoice::Required => Some(mode(required)),
            ToolChoice::Tool(name) => Some(named(name)),
        }
    }

    /// The request's output schema, if the provider can be given it.
    pub(super) fn schema<'a>(&self, request: &Request<'a>) -> Option<&'a Value> {
        request.output_schema.filter(|_| match self.profile.structured_output.unwrap_or_default() {
            StructuredOutput::Schema => true,
            StructuredOutput::SchemaWithoutTools => request.tools.is_empty(),
            StructuredOutput::JsonObject | StructuredOutput::Prompt => false,
        })
    }
}
