//! No framework: reqwest and serde, each message serialised once.

use std::borrow::Cow;
use std::sync::Arc;

use contract::{API_KEY, Args, Result, SYSTEM};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    messages: &'a [Box<RawValue>],
    tools: &'a RawValue,
    stream: bool,
}

#[derive(Deserialize)]
struct Reply<T> {
    choices: Vec<Choice<T>>,
}

#[derive(Deserialize)]
struct Choice<T> {
    #[serde(alias = "delta")]
    message: T,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Message<'a> {
    role: Cow<'a, str>,
    content: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
}

#[derive(Deserialize, Serialize)]
struct Call {
    id: String,
    r#type: String,
    function: Function,
}

#[derive(Deserialize, Serialize)]
struct Function {
    name: String,
    arguments: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    a: i64,
    b: i64,
    seed: i64,
    ms: i64,
}

fn encode(role: &str, content: &str, call_id: Option<&str>) -> Result<Box<RawValue>> {
    Ok(to_raw_value(&Message {
        role: role.into(),
        content: Some(content.into()),
        tool_calls: Vec::new(),
        tool_call_id: call_id.map(Cow::from),
    })?)
}

fn declare(name: &str, description: &str, params: &[&str]) -> Value {
    let integer = |param: &&str| (param.to_string(), json!({"type": "integer"}));
    let properties: Map<_, _> = params.iter().map(integer).collect();
    json!({"type": "function", "function": {"name": name, "description": description,
        "parameters": {"type": "object", "properties": properties, "required": params}}})
}

async fn execute(call: &Call) -> Result<Box<RawValue>> {
    let args: Arguments = serde_json::from_str(&call.function.arguments)?;
    let result = match call.function.name.as_str() {
        "add" => (args.a + args.b).to_string(),
        "blob" => contract::blob(args.seed),
        "wait" => contract::wait(args.ms).await.to_string(),
        other => return Err(format!("unknown tool {other}").into()),
    };
    encode("tool", &result, Some(&call.id))
}

/// Sums the lengths of the text deltas of a server-sent event stream.
async fn consume(mut response: reqwest::Response) -> Result<usize> {
    let (mut buffer, mut bytes) = (Vec::new(), 0);
    while let Some(chunk) = response.chunk().await? {
        buffer.extend_from_slice(&chunk);
        let end = buffer.iter().rposition(|&b| b == b'\n').unwrap_or(0);
        for line in str::from_utf8(&buffer[..end])?.lines() {
            if let Some(data) = line.strip_prefix("data: ").filter(|&d| d != "[DONE]") {
                for choice in serde_json::from_str::<Reply<Message>>(data)?.choices {
                    bytes += choice.message.content.map_or(0, |text| text.len());
                }
            }
        }
        buffer.drain(..end);
    }
    Ok(bytes)
}

struct Agent {
    client: reqwest::Client,
    url: reqwest::Url,
    model: String,
    tools: Box<RawValue>,
    stream: bool,
}

impl Agent {
    async fn run(self: Arc<Self>, prompt: String) -> Result<usize> {
        let mut messages = vec![encode("system", SYSTEM, None)?, encode("user", &prompt, None)?];
        loop {
            let request = Request { model: &self.model, messages: &messages, tools: &self.tools, stream: self.stream };
            let post = self.client.post(self.url.clone()).bearer_auth(API_KEY);
            let response = post.json(&request).send().await?.error_for_status()?;
            if self.stream {
                return consume(response).await;
            }
            let mut reply: Reply<Message> = response.json().await?;
            let message = reply.choices.pop().ok_or("no choices")?.message;
            if message.tool_calls.is_empty() {
                return Ok(message.content.map_or(0, |text| text.len()));
            }
            messages.push(to_raw_value(&message)?);
            messages.extend(try_join_all(message.tool_calls.iter().map(execute)).await?);
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse()?;
    let agent = Arc::new(Agent {
        client: reqwest::Client::new(),
        url: format!("{}/chat/completions", args.url).parse()?,
        model: args.model.clone(),
        tools: to_raw_value(&[
            declare("add", "Add two integers.", &["a", "b"]),
            declare("blob", "Return 2 KB of text.", &["seed"]),
            declare("wait", "Sleep for ms milliseconds.", &["ms"]),
        ])?,
        stream: args.streaming(),
    });
    args.drive(move |prompt| Arc::clone(&agent).run(prompt)).await
}
