//! The providers, tested through the public API against a server on loopback, and their decoders alone.

mod clouds;
mod endings;
mod habits;
mod live;
mod quirks;
mod requests;
mod retries;
mod samples;
mod server;
mod streams;

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use server::{Answer, Seen, Server};

use super::*;
use crate::journal::ToolSpec;
use crate::{Message, Part, Tokens, ToolCall, ToolResult};

const APIS: [Api; 4] = [Api::OpenAiChat, Api::OpenAiResponses, Api::Anthropic, Api::Gemini];

/// Keeps what a listener would show.
#[derive(Default)]
struct Heard {
    text: Mutex<String>,
    reasoning: Mutex<String>,
    retries: Mutex<Vec<String>>,
}

impl Listener for Heard {
    fn text(&self, delta: &str) {
        self.text.lock().push_str(delta);
    }

    fn reasoning(&self, delta: &str) {
        self.reasoning.lock().push_str(delta);
    }

    fn retry(&self, reason: &str) {
        self.text.lock().clear();
        self.retries.lock().push(reason.into());
    }
}

fn user(text: &str) -> Message {
    Message::User(text.into())
}

fn call(id: &str, name: &str, arguments: &str) -> Part {
    Part::Call(ToolCall { id: id.into(), name: name.into(), arguments: arguments.into(), echo: None })
}

/// A reply and a result for each of its calls, as they are after being stored and loaded.
fn turn(parts: Vec<Part>) -> Vec<Message> {
    let result = |ToolCall { id, name, .. }: &ToolCall| {
        Message::Tool(ToolResult { id: id.clone(), name: name.clone(), content: "ok".into(), is_error: false })
    };
    let mut messages: Vec<_> = Part::calls_of(&parts).map(result).collect();
    messages.insert(0, Message::Assistant(parts.into()));
    serde_json::from_str(&serde_json::to_string(&messages).unwrap()).unwrap()
}

fn tool(parameters: Value) -> Arc<ToolSpec> {
    Arc::new(ToolSpec { name: "look".into(), description: "Looks something up".into(), parameters })
}

fn calls(reply: &Reply) -> Vec<(&str, &str)> {
    Part::calls_of(&reply.parts).map(|call| (&*call.name, &*call.arguments)).collect()
}

/// A stream of the items of a JSON list. A string goes as it is.
fn sse(events: Value) -> String {
    let data = |event: &Value| event.as_str().map_or_else(|| event.to_string(), str::to_owned);
    events.as_array().unwrap().iter().map(|event| format!("data: {}\n\n", data(event))).collect()
}

/// The messages of a request, in any format.
fn history(body: &Value) -> &[Value] {
    ["messages", "input", "contents"].iter().find_map(|field| body[field].as_array()).unwrap()
}

fn chat_delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

async fn ask(model: &impl Model, listener: &dyn Listener) -> Result<Reply, ModelError> {
    model.complete(Request::new("", &[user("Go.")]), listener).await
}

/// What comes of one response with this body, without retries.
async fn outcome(api: Api, body: impl Into<String>) -> Result<Reply, ModelError> {
    let server = Server::start([Answer::ok(body)]).await;
    ask(&server.provider(api).max_retries(0).model("m").unwrap(), &()).await
}
