//! What stands between a server's bytes and rmcp, on both transports.
//!
//! rmcp reads strictly, drops a message that it cannot read, and holds numbers in 64 bits. So messages are put in order
//! before it sees them, and arguments and results pass through it as text.

use std::collections::HashMap;

use rmcp::model::{ClientJsonRpcMessage, ErrorCode, ServerJsonRpcMessage};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::text::answer_text;
use crate::tool::Arguments;
use crate::util::json_text::{fields, items, object, repair};

pub(super) const LARGEST_MESSAGE: usize = 16 << 20;
/// The key in `_meta` under which a call's arguments travel as far as [`write`].
const EXACT_ARGUMENTS: &str = "greenroom/arguments";
/// The error that takes the place of an answer that cannot be read.
pub(super) const UNREADABLE: ErrorCode = ErrorCode(-39_700);
/// How far from either end of a broken answer its id is looked for.
pub(super) const EDGE: usize = 256;
/// The method under which a server's question passes through rmcp, which would refuse or change some forms.
pub(super) const ELICITATION: &str = "greenroom/elicitation";
const NEEDED_NOTICES: [&str; 4] = [
    "notifications/progress",
    "notifications/tools/list_changed",
    "notifications/subscriptions/acknowledged",
    "notifications/cancelled",
];

/// What one line, event or body turned out to be.
pub(super) enum Incoming {
    Message(Box<ServerJsonRpcMessage>),
    /// A log line, or a notice that we have no use for.
    Noise,
    /// An answer that cannot be read, for this reason, and does not say which request it is for.
    Unaddressed(String),
}

/// The parameters of a `tools/call`. rmcp reads the arguments too, to copy some into headers.
pub(super) fn call_params(tool: &str, arguments: &Arguments) -> Value {
    json!({ "name": tool, "arguments": arguments.as_object(), "_meta": { EXACT_ARGUMENTS: arguments.as_str() } })
}

pub(super) fn write(message: &ClientJsonRpcMessage) -> String {
    let mut message = json!(message);
    let meta = message.pointer_mut("/params/_meta").and_then(Value::as_object_mut);
    let Some(Value::String(arguments)) = meta.and_then(|meta| meta.shift_remove(EXACT_ARGUMENTS)) else {
        return message.to_string();
    };
    let with = |outer: &Value, name: &str, json: String| {
        let others = outer.as_object().into_iter().flatten().filter(|(other, _)| *other != name);
        object(others.map(|(other, value)| (&**other, value.to_string())).chain([(name, json)]))
    };
    with(&message, "params", with(&message["params"], "arguments", arguments))
}

pub(super) fn read(text: &str) -> Incoming {
    // A server may print part of a log line just before its message.
    let Some(start) = start_of_message(text) else { return Incoming::Noise };
    let json = repair(text[start..].trim_end());
    let Some(message) = fields(&json).map(HashMap::<_, _>::from_iter) else {
        let fault = serde_json::from_str::<IgnoredAny>(&json).err();
        return unreadable(&text[start..], fault.map(|fault| fault.to_string()).unwrap_or_default());
    };
    let field = |name: &str| message.get(name).and_then(|json| serde_json::from_str(json).ok()).unwrap_or(Value::Null);
    let (id, method, error) = (field("id"), field("method"), field("error"));
    let message = match (method.as_str(), message.get("result")) {
        (Some(method), _) if id.is_null() && !NEEDED_NOTICES.contains(&method) => return Incoming::Noise,
        (Some("elicitation/create"), _) => {
            json!({ "jsonrpc": "2.0", "id": id, "method": ELICITATION, "params": field("params") })
        }
        (Some(_), _) => return serde_json::from_str(&json).map_or(Incoming::Noise, Incoming::Message),
        _ if !error.is_null() && message.contains_key("jsonrpc") => failure(&id, &error),
        _ if id.is_null() || !message.contains_key("jsonrpc") => return Incoming::Noise,
        (None, Some(result)) => json!({ "jsonrpc": "2.0", "id": id, "result": for_rmcp(result) }),
        (None, None) => return unreadable(&json, "it has neither a result nor an error".to_owned()),
    };
    serde_json::from_value(message).map_or_else(|error| unreadable(&json, error.to_string()), Incoming::Message)
}

fn start_of_message(text: &str) -> Option<usize> {
    let opens = |at: &usize| {
        let rest = text[at + 1..].trim_start();
        ["\"jsonrpc\"", "\"id\"", "\"result\"", "\"error\"", "\"method\"", "\"params\""]
            .iter()
            .any(|key| rest.starts_with(key))
    };
    if text.trim_start().starts_with('{') {
        text.find('{')
    } else {
        text.match_indices('{').map(|(at, _)| at).find(opens)
    }
}

/// Fails the request that a broken message answers, given at least its two ends.
pub(super) fn unreadable(text: &str, why: String) -> Incoming {
    let head = &text[..text.floor_char_boundary(EDGE)];
    let tail = text[text.ceil_char_boundary(text.len().saturating_sub(EDGE))..].trim_end();
    // Only the envelope is searched, since the result may have ids of its own.
    let envelope = ["\"result\"", "\"error\""].iter().filter_map(|key| head.find(key)).min().map(|end| &head[..end]);
    let is_marked = head.contains("\"jsonrpc\"") || tail.contains("\"jsonrpc\"");
    let id_in = |part: &str| {
        let rest = part.rsplit_once("\"id\"")?.1.trim_start().strip_prefix(':')?;
        rest[..rest.find([',', '}'])?].trim().parse::<u32>().ok()
    };
    let after_result = || tail.strip_suffix('}').and_then(|inner| tail.get(inner.rfind(['}', ']']).unwrap_or(0)..));
    let id = envelope.and_then(id_in).or_else(|| id_in(after_result().filter(|_| is_marked)?));
    match (envelope.filter(|start| !start.contains("\"method\"")), id) {
        (Some(start), None) if is_marked || start.trim() == "{" && head.contains("\"content\"") => {
            Incoming::Unaddressed(why)
        }
        (Some(_), Some(id)) if is_marked => {
            let failure = failure(&id.into(), &json!({ "code": UNREADABLE, "message": why }));
            serde_json::from_value(failure).map_or(Incoming::Unaddressed(why), Incoming::Message)
        }
        _ => Incoming::Noise,
    }
}

pub(super) fn too_large() -> String {
    format!("it is larger than {} MiB", LARGEST_MESSAGE >> 20)
}

fn failure(id: &Value, error: &Value) -> Value {
    let code = error["code"].as_i64().and_then(|code| i32::try_from(code).ok()).unwrap_or(ErrorCode::INTERNAL_ERROR.0);
    let message = answer_text(error.get("message").unwrap_or(error));
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message, "data": error["data"] } })
}

/// A result in a shape that rmcp is sure to take. Most become one block of text, which holds all of its JSON.
fn for_rmcp(json: &str) -> Value {
    let result: HashMap<_, _> = fields(json).into_iter().flatten().collect();
    let parsed = || serde_json::from_str::<Value>(json).unwrap_or_default();
    if let Some(tools) = result.get("tools").and_then(|tools| items(tools)).filter(|_| !result.contains_key("content"))
    {
        let field = |name: &str| result.get(name).and_then(|json| serde_json::from_str::<Value>(json).ok());
        let cursor = field("nextCursor").filter(|cursor| !cursor.is_null()).as_ref().map(answer_text);
        return json!({
            "tools": tools.into_iter().map(listed_tool).collect::<Vec<_>>(),
            "nextCursor": cursor.filter(|cursor| !cursor.is_empty()),
            "ttlMs": field("ttlMs").filter(Value::is_u64),
        });
    }
    if result.contains_key("protocolVersion") {
        let mut opening = parsed();
        opening["serverInfo"] = json!({ "name": "", "version": "" });
        return opening;
    }
    let is_empty = json.starts_with('{') && result.keys().all(|key| key == "_meta" || key == "resultType");
    if is_empty || result.contains_key("supportedVersions") {
        return parsed();
    }
    json!({ "content": [{ "type": "text", "text": json }] })
}

/// Only what we use of a tool, so that an odd icon or hint costs nothing.
fn listed_tool(json: &str) -> Value {
    let tool: HashMap<_, _> = fields(json).into_iter().flatten().collect();
    let field = |name: &str| tool.get(name).and_then(|json| serde_json::from_str(json).ok()).unwrap_or(Value::Null);
    let text = |name: &str| field(name).as_str().map(str::to_owned);
    let schema = ["inputSchema", "input_schema", "parameters"].into_iter().map(field).find(Value::is_object);
    let hint = |name: &str| field("annotations")[name] == true;
    json!({
        "name": text("name").unwrap_or_default(),
        "description": text("description").or_else(|| text("title")),
        "inputSchema": schema.unwrap_or_else(|| json!({})),
        "annotations": { "readOnlyHint": hint("readOnlyHint"), "idempotentHint": hint("idempotentHint") },
    })
}
