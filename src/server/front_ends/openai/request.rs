//! A request for a chat completion.

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::operation::ParamLocation::Header;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Agent;
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::extract::RunHeaders;
use crate::server::front_ends::input::PostedInput;
use crate::server::openapi::add_text_parameter;

/// Each of them costs a call of the input guardrails.
const MOST_MESSAGES: usize = 1000;

/// Settings such as `temperature` and `tools` are the agent's own, and are not read.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CompletionRequest {
    /// An agent's name.
    pub(super) model: String,
    /// The last must be the user's. Calls and their results are left out.
    messages: Vec<CompletionMessage>,
    stream: Option<bool>,
    #[serde(default)]
    stream_options: Value,
    #[serde(default)]
    response_format: Value,
    /// With `none` the agent calls no tool.
    #[serde(default)]
    tool_choice: Value,
    /// It must be 1.
    n: Option<u64>,
    /// It tells apart the requests of people who share credentials, and does nothing else.
    #[serde(default)]
    user: Value,
}

#[derive(Deserialize, JsonSchema)]
struct CompletionMessage {
    role: String,
    /// Text, or a list of parts.
    #[serde(default)]
    content: Value,
}

/// All of a request that bears on its run.
#[derive(Serialize)]
pub(super) struct PostedChat {
    /// The earlier messages, each with whether it is the assistant's.
    pub(super) history: Vec<(bool, PostedInput)>,
    pub(super) input: PostedInput,
    pub(super) schema: Option<Value>,
    pub(super) without_tools: bool,
    user: Value,
}

impl CompletionRequest {
    pub(super) fn is_streamed(&self) -> bool {
        self.stream == Some(true)
    }

    pub(super) fn wants_usage(&self) -> bool {
        self.stream_options["include_usage"] == true
    }

    pub(super) fn into_chat(mut self, agent: &Agent) -> ApiResult<PostedChat> {
        if self.n.is_some_and(|choices| choices != 1) {
            return Err(ApiError::bad_request("an agent gives one answer, so `n` must be 1"));
        }
        if self.messages.len() > MOST_MESSAGES {
            return Err(ApiError::bad_request(format!("a chat may have at most {MOST_MESSAGES} messages")));
        }
        let last = self.messages.pop().filter(|last| last.role == "user");
        let input = last.map(|last| last.read()).transpose()?.filter(|input| !input.is_empty());
        let input =
            input.ok_or_else(|| ApiError::bad_request("the last message must be the user's, and not be empty"))?;
        let mut history = Vec::new();
        // A system message counts as the user's, since it is not for a client to instruct the agent.
        for message in self.messages.iter().filter(|message| !["tool", "function"].contains(&&*message.role)) {
            history.extend(Some((message.role == "assistant", message.read()?)).filter(|(_, said)| !said.is_empty()));
        }
        let schema = match self.response_format["type"].as_str() {
            Some("json_schema") if agent.0.output_schema.is_some() => {
                return Err(ApiError::bad_request(
                    "this agent has an output schema of its own; leave `json_schema` out",
                ));
            }
            Some("json_schema") => self.response_format["json_schema"].get("schema").cloned(),
            Some("json_object") if agent.0.output_schema.is_none() => Some(json!({ "type": "object" })),
            _ => None,
        };
        // This is how Open WebUI asks for a chat's title and tags. The agent must not do what the chat asks again.
        let is_about_chat = input.text().starts_with("### Task:") && input.text().contains("<chat_history>");
        let without_tools = is_about_chat || self.tool_choice == "none";
        if without_tools && agent.model().is_none() {
            return Err(ApiError::bad_request(
                "this agent is a workflow, so it cannot answer without running its steps",
            ));
        }
        Ok(PostedChat { history, input, schema, without_tools, user: self.user })
    }
}

impl CompletionMessage {
    fn read(&self) -> ApiResult<PostedInput> {
        let mut input = PostedInput::default();
        self.content.as_str().into_iter().for_each(|text| input.add_text(text));
        for part in self.content.as_array().into_iter().flatten() {
            let file = part["image_url"]["url"].as_str().or(part["file"]["file_data"].as_str());
            match (part["text"].as_str().or(part["refusal"].as_str()), file) {
                (Some(text), _) => input.add_text(text),
                (None, Some(file)) => input.add_file(file.to_owned(), None),
                (None, None) => return Err(ApiError::bad_request("a part must be text, an image or a file's data")),
            }
        }
        Ok(input)
    }
}

pub(super) struct CompletionHeaders {
    pub(super) run: RunHeaders,
    pub(super) session: Option<String>,
    /// OpenAI's own clients say whether a request is a retry. Others do not.
    pub(super) is_retry: Option<bool>,
}

impl<S: Sync> FromRequestParts<S> for CompletionHeaders {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let run = RunHeaders::from_request_parts(parts, state).await?;
        let session = parts.headers.get("x-session-id").map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
        Ok(Self { run, session, is_retry: parts.headers.get("x-stainless-retry-count").map(|count| count != "0") })
    }
}

impl OperationInput for CompletionHeaders {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        RunHeaders::operation_input(context, operation);
        let description =
            "The session to carry on. Without it, each request starts one from the messages that it posts.";
        add_text_parameter(context, operation, Header, "X-Session-Id", description);
    }
}
