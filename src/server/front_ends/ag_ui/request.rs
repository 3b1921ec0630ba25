//! What is new in the history that an AG-UI client posts.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::RunId;
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::front_ends::input::PostedInput;
use crate::server::front_ends::replies::{CallRef, CallReply};
use crate::tool::ToolSpec;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunAgentInput {
    /// The session's id.
    pub(super) thread_id: String,
    pub(super) run_id: String,
    /// The user's last message is input, and a tool message is the result of a call that waits for one.
    #[serde(default)]
    pub(super) messages: Vec<Value>,
    /// Tools that the client runs. An agent gets them only if it takes client tools.
    tools: Option<Vec<ClientTool>>,
    resume: Option<Vec<ResumeEntry>>,
}

#[derive(Deserialize, JsonSchema)]
struct ClientTool {
    name: String,
    #[serde(default)]
    description: String,
    parameters: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ResumeEntry {
    interrupt_id: String,
    status: ResumeStatus,
    #[serde(default)]
    payload: Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum ResumeStatus {
    Resolved,
    Cancelled,
}

impl RunAgentInput {
    pub(super) fn tools(&self) -> Vec<ToolSpec> {
        let spec = |tool: &ClientTool| ToolSpec {
            name: tool.name.as_str().into(),
            description: tool.description.clone(),
            parameters: tool.parameters.clone().unwrap_or_else(|| json!({ "type": "object", "properties": {} })),
        };
        self.tools.iter().flatten().map(spec).collect()
    }

    pub(super) fn resumed(&self) -> ApiResult<Vec<(CallRef, CallReply)>> {
        let reply = |entry: &ResumeEntry| match entry.status {
            ResumeStatus::Resolved => CallReply::Either(entry.payload.clone()),
            ResumeStatus::Cancelled => CallReply::Dismissed,
        };
        self.resume.iter().flatten().map(|entry| Ok((entry.interrupt_id.parse()?, reply(entry)))).collect()
    }

    /// The results that the client gave, as opposed to those that it was sent.
    pub(super) fn results(&self) -> impl Iterator<Item = (CallRef, CallReply)> {
        self.messages.iter().filter(|message| message["role"] == "tool").filter_map(|message| {
            let call = message["toolCallId"].as_str()?.parse().ok().filter(|_| origin(message).is_none())?;
            let result = match message["error"].as_str() {
                Some(error) => Err(error.to_owned()),
                None => Ok(input_of(message).ok()?.text().into()),
            };
            Some((call, CallReply::Result(result)))
        })
    }

    /// The run that has begun to answer the user's last message.
    pub(super) fn run_under_way(&self) -> Option<RunId> {
        let mut since_input = self.messages.iter().rev().take_while(|message| message["role"] != "user");
        since_input.find_map(|message| match message["toolCallId"].as_str() {
            Some(call) => call.parse::<CallRef>().ok().map(|call| call.run),
            None => origin(message).map(|(run, _)| run),
        })
    }

    pub(super) fn last_input(&self) -> ApiResult<Option<PostedInput>> {
        self.messages.iter().rfind(|message| message["role"] == "user").map(input_of).transpose()
    }
}

/// The run that a message is from, and the position in its id.
pub(super) fn origin(message: &Value) -> Option<(RunId, u64)> {
    let mut parts = message["id"].as_str()?.split('-');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

fn input_of(message: &Value) -> ApiResult<PostedInput> {
    let (content, mut input) = (&message["content"], PostedInput::named(message["id"].as_str().unwrap_or_default()));
    content.as_str().into_iter().for_each(|text| input.add_text(text));
    for part in content.as_array().into_iter().flatten() {
        let field = |name| part["source"][name].as_str().map(str::to_owned);
        match (part["text"].as_str(), field("value")) {
            (Some(text), _) => input.add_text(text),
            (None, Some(file)) => input.add_file(file, field("mimeType")),
            (None, None) => return Err(ApiError::bad_request("a part of a message needs `text` or a `source`")),
        }
    }
    Ok(input)
}
