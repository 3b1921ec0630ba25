//! The protocols of other front ends. `.ci/interop` runs their official clients; here is what those cannot show.

mod a2a;
mod ag_ui;
mod ai_sdk;
mod openai;
mod shared;

use greenroom::model::{Listener, Model, ModelError, ModelInfo, Reply, Request};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::client::Site;

const PROTOCOLS: [&str; 4] = ["ai-sdk", "ag-ui", "openai", "a2a"];
const ADA: &str = "acme/ada";

/// The path and body that have the agent `clerk` stream its answer to `words`, in `session`. OpenAI's body names none.
pub(super) fn request_for(protocol: &str, session: &str, words: &str) -> (String, Value) {
    let body = match protocol {
        "ai-sdk" => {
            json!({ "id": session, "messages": [{ "id": "m", "role": "user", "parts": [{ "type": "text", "text": words }] }] })
        }
        "ag-ui" => {
            json!({ "threadId": session, "runId": "r", "messages": [{ "id": "m", "role": "user", "content": words }] })
        }
        "a2a" => {
            let message =
                json!({ "messageId": "m", "contextId": session, "role": "ROLE_USER", "parts": [{ "text": words }] });
            json!({ "jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": { "message": message } })
        }
        _ => json!({ "model": "clerk", "stream": true, "messages": [{ "role": "user", "content": words }] }),
    };
    (if protocol == "openai" { "/v1/chat/completions".to_owned() } else { format!("/{protocol}/clerk") }, body)
}

impl Site {
    fn posted_by(&self, who: &str, path: &str, body: Value) -> RequestBuilder {
        self.sent_by(who, &format!("POST {path}"), body).header("a2a-version", "1.0")
    }

    fn chat(&self, who: &str, protocol: &str, session: &str, words: &str) -> RequestBuilder {
        let (path, body) = request_for(protocol, session, words);
        self.posted_by(who, &path, body).header("x-session-id", session)
    }
}

/// The events of a stream that ends by itself.
async fn events(request: RequestBuilder) -> Vec<Value> {
    let response = request.send().await.unwrap();
    let (kind, text) = (response.headers()["content-type"].clone(), response.text().await.unwrap());
    assert_eq!(kind, "text/event-stream", "{text}");
    parse_events(&text)
}

fn parse_events(text: &str) -> Vec<Value> {
    let lines = text.lines().filter_map(|line| line.strip_prefix("data: ")).filter(|line| *line != "[DONE]");
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The events' types, with repeats left out.
fn kinds(events: &[Value]) -> String {
    itertools::Itertools::dedup(events.iter().map(|event| event["type"].as_str().unwrap()))
        .collect::<Vec<_>>()
        .join(" ")
}

fn first<'a>(events: &'a [Value], kind: &str) -> &'a Value {
    events.iter().find(|event| event["type"] == kind).unwrap_or_else(|| panic!("no {kind} in {events:#?}"))
}

/// All the words of the root agent that a stream of any protocol carries.
fn words(events: &[Value]) -> String {
    let pieces = events.iter().filter(|event| event["subagentRunId"].is_null()).filter_map(|event| {
        let is_text = event["type"] == "text-delta" || event["type"] == "TEXT_MESSAGE_CONTENT";
        let others = ["/choices/0/delta/content", "/result/artifactUpdate/artifact/parts/0/text"];
        if is_text { event["delta"].as_str() } else { others.iter().find_map(|path| event.pointer(path)?.as_str()) }
    });
    pieces.collect()
}

/// Streams `False start`, and once that is released, takes it back and answers `Done.`.
#[derive(Clone)]
struct Stumbling {
    info: ModelInfo,
    released: tokio::sync::watch::Sender<bool>,
}

impl Stumbling {
    fn new() -> Self {
        Self { info: ModelInfo::new("stumbling"), released: Default::default() }
    }
}

#[greenroom::async_trait]
impl Model for Stumbling {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn complete(&self, _: Request<'_>, listener: &dyn Listener) -> Result<Reply, ModelError> {
        listener.text("False start");
        self.released.subscribe().wait_for(|released| *released).await.unwrap();
        listener.retry("the connection broke");
        listener.text("Done.");
        Ok(Reply::say("Done."))
    }
}

/// Reads a stream until it has held `text`, and adds that to `read`.
async fn read_until(response: &mut reqwest::Response, read: &mut String, text: &str) {
    while !read.contains(text) {
        let chunk = response.chunk().await.unwrap().unwrap_or_else(|| panic!("no {text} in {read}"));
        read.push_str(std::str::from_utf8(&chunk).unwrap());
    }
}

async fn skip(time: std::time::Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

/// Blocks any text that holds `swordfish`.
fn no_secrets() -> impl greenroom::guardrail::Guardrail {
    greenroom::guardrail::from_async(async |text: String| if text.contains("swordfish") { Err("no") } else { Ok(()) })
}
