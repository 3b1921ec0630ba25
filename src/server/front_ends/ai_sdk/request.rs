//! What is new in the history that `useChat` posts.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::server::api_error::{ApiError, ApiResult};
use crate::server::front_ends::input::PostedInput;
use crate::server::front_ends::replies::{CallRef, CallReply};
use crate::{CallId, RunId};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct UiRequest {
    /// The chat's id, which is its session's.
    pub(super) id: String,
    /// Only the last is read: a user's message is input, and an assistant's holds decisions and results.
    messages: Vec<UiMessage>,
    /// An earlier assistant message to read in place of the last.
    message_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct UiMessage {
    id: String,
    role: String,
    parts: Vec<UiPart>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct UiPart {
    r#type: String,
    text: Option<String>,
    url: Option<String>,
    media_type: Option<String>,
    tool_call_id: Option<String>,
    state: Option<String>,
    output: Value,
    error_text: Option<String>,
    approval: Value,
    tool_metadata: Value,
}

pub(super) enum UiTurn {
    Input(PostedInput),
    Replies { run: RunId, replies: Vec<(CallRef, CallReply)>, page: PageState },
}

/// What the page has of the message that a stream carries on.
#[derive(Default)]
pub(super) struct PageState {
    pub(super) calls: HashSet<CallId>,
    /// The waits that it knows of and has yet to reply to.
    pub(super) asks: HashSet<CallRef>,
    /// How many parts its last step has, if none of them is a call. A stream may have been cut in the middle of those.
    pub(super) unsure_parts: Option<usize>,
}

impl UiRequest {
    pub(super) fn into_turn(mut self) -> ApiResult<UiTurn> {
        let is_named = |it: &UiMessage| it.role == "assistant" && Some(&it.id) == self.message_id.as_ref();
        let named = self.messages.iter().rposition(is_named).map(|index| self.messages.swap_remove(index));
        match named.or_else(|| self.messages.pop()) {
            Some(message) if message.role == "user" => Ok(UiTurn::Input(message.into_input())),
            Some(message) if message.role == "assistant" => message.into_replies(),
            _ => Err(ApiError::bad_request("the last message must be the user's or the assistant's")),
        }
    }
}

impl UiMessage {
    fn into_input(self) -> PostedInput {
        let mut input = PostedInput::named(&self.id);
        for part in self.parts {
            match (part.r#type.as_str(), part.text, part.url) {
                ("text", Some(text), _) => input.add_text(&text),
                ("file", _, Some(url)) => input.add_file(url, part.media_type),
                _ => {}
            }
        }
        input
    }

    fn into_replies(self) -> ApiResult<UiTurn> {
        let foreign =
            |_| ApiError::bad_request("the assistant's message is not from this server; send a user's message");
        let (run, mut replies, mut page) = (self.id.parse().map_err(foreign)?, Vec::new(), PageState::default());
        for part in self.parts {
            let read = |id: Option<&str>| id?.parse::<CallRef>().ok().filter(|named| named.run == run);
            let Some(call) = read(part.tool_call_id.as_deref()) else {
                let is_step = part.r#type == "step-start";
                page.unsure_parts = if is_step { Some(0) } else { page.unsure_parts.map(|parts| parts + 1) };
                continue;
            };
            page.calls.insert(call.call);
            page.unsure_parts = None;
            let (approval, question) = (read(part.approval["id"].as_str()), read(part.tool_metadata["id"].as_str()));
            let result = |result| (question.unwrap_or(call), CallReply::Result(result));
            match part.state.as_deref().unwrap_or_default() {
                "approval-requested" => page.asks.extend(approval),
                "input-available" => page.asks.extend(question),
                "approval-responded" => replies.extend(approval.zip(Some(CallReply::Decision(part.approval)))),
                "output-available" => replies.push(result(Ok(part.output))),
                "output-error" => replies.push(result(Err(part.error_text.unwrap_or_default()))),
                _ => {}
            }
        }
        Ok(UiTurn::Replies { run, replies, page })
    }
}
