//! Turning a server's result into what the model reads.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::text::{answer_text, shorten};
use crate::tool::{Output, ToolError};
use crate::util::json_text::{fields, items, repair};
use crate::{Media, Secret};

const LONGEST_RESULT: usize = 1 << 20;
const MOST_ATTACHMENTS: usize = 8;

/// At most `limit` bytes of `text`, without control characters other than line ends and tabs. Secrets are masked
/// first, since half of one would not be recognised later.
pub(super) fn plain_text(text: &str, limit: usize) -> String {
    let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\r' | '\t'), "");
    shorten(&Secret::mask(&text), limit).into_owned()
}

/// `result` within the limits, whichever client it came from.
pub(super) fn bounded(result: Result<Output, ToolError>) -> Result<Output, ToolError> {
    let mut output = result.map_err(|error| {
        let message = plain_text(error.message(), LONGEST_RESULT);
        if error.is_outcome_unknown() { ToolError::outcome_unknown(message) } else { ToolError::new(message) }
    })?;
    let mut text = plain_text(&output.content.text, LONGEST_RESULT);
    if output.content.text.len() > LONGEST_RESULT {
        text.push_str("\n[The result was cut at 1 MiB. Ask for less.]");
    }
    if output.content.media.len() > MOST_ATTACHMENTS {
        output.content.media.truncate(MOST_ATTACHMENTS);
        text.push_str(&format!("\n[Only the first {MOST_ATTACHMENTS} attachments are shown.]"));
    }
    output.content.text = text.into();
    Ok(output)
}

/// What the model is to read of a result's JSON. Whatever is not passed on is named.
pub(super) fn output_of(json: &str) -> Result<Output, ToolError> {
    let result = fields(json).unwrap_or_default();
    let field =
        |wanted: &str| result.iter().find(|(name, json)| name == wanted && *json != "null").map(|(_, json)| *json);
    let blocks = field("content").map(|content| items(content).unwrap_or_else(|| vec![content])).unwrap_or_default();
    let mut output = Output::default();
    let mut texts: Vec<_> = blocks.iter().filter_map(|block| describe(block, &mut output.content.media)).collect();
    texts.retain(|text| !text.trim().is_empty());

    let structured = field("structuredContent").filter(|json| !is_repeat(json, &blocks, &texts));
    texts.extend(structured.map(str::to_owned));
    let is_known = |name: &str| ["content", "structuredContent", "isError", "_meta", "resultType"].contains(&name);
    // Some servers answer with their data alone, as the protocol's first drafts did.
    if texts.is_empty()
        && blocks.is_empty()
        && json != "null"
        && !(json.starts_with('{') && result.iter().all(|(name, _)| is_known(name)))
    {
        texts.push(json.to_owned());
    }
    if matches!(field("isError"), Some("true" | "\"true\"")) {
        let attached = output.content.media.len();
        texts.extend((attached > 0).then(|| format!("[{attached} attachments were left out, since the call failed.]")));
        return Err(ToolError::new(if texts.is_empty() {
            "The tool failed and gave no reason.".to_owned()
        } else {
            texts.join("\n")
        }));
    }
    let is_empty = texts.is_empty() && output.content.media.is_empty();
    output.content.text = if is_empty { "The tool returned nothing.".into() } else { texts.join("\n").into() };
    Ok(output)
}

/// Whether structured content says nothing that the blocks do not. The SDKs wrap a plain result in one field.
fn is_repeat(json: &str, blocks: &[&str], texts: &[String]) -> bool {
    let parse = |json: &str| serde_json::from_str::<Value>(json).ok();
    let says = |text: &String, json: &str| {
        let value = parse(json);
        let spelled = value.as_ref().and_then(Value::as_str).is_some_and(|words| words == text);
        spelled || (value.is_some() && parse(&repair(text)) == value)
    };
    let is_said = |json: &str| {
        let is_listed = |list: Vec<&str>| {
            list == blocks || (list.len() == texts.len() && texts.iter().zip(list).all(|(text, item)| says(text, item)))
        };
        texts.iter().take(4).any(|text| says(text, json))
            || items(json).is_some_and(|list| !list.is_empty() && is_listed(list))
    };
    let is_wrapper = |name: &str| ["result", "content", "text", "value"].contains(&name);
    json == "{}"
        || is_said(json)
        || matches!(fields(json).as_deref(), Some([(name, inner)]) if is_wrapper(name) && is_said(inner))
}

/// The text for one block, unless it could be attached instead.
fn describe(json: &str, media: &mut Vec<Media>) -> Option<String> {
    let block: Value = serde_json::from_str(json).unwrap_or_default();
    let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut attach = |what: &str, base64: &str| {
        let attached = Media::from_base64(base64.rsplit(";base64,").next().unwrap_or_default());
        attached.map(|attachment| media.push(attachment)).err().map(|why| format!("[{what} was left out: {why}]"))
    };
    let (resource, uri) = (&block["resource"], word(&block["resource"]["uri"]));
    match (block["type"].as_str(), &block) {
        (_, Value::String(text)) => Some(text.clone()),
        (Some("text") | None, _) if block["text"].is_string() => Some(word(&block["text"])),
        (Some("image"), _) if let Some(data) = block["data"].as_str() => attach("An image", data),
        (Some("audio"), _) => {
            Some(format!("[Audio ({}) was left out: the model cannot hear it.]", word(&block["mimeType"])))
        }
        (Some("resource_link"), _) => {
            let about = ["title", "mimeType", "description"]
                .iter()
                .filter_map(|key| block.get(key).filter(|about| !about.is_null()));
            let about: String = about.map(|about| format!(", {}", answer_text(about))).collect();
            Some(format!("[Resource {}: {}{about}]", word(&block["name"]), word(&block["uri"])))
        }
        (Some("resource"), _) if let Some(text) = resource["text"].as_str() => {
            Some(format!("[Resource {uri}]\n{text}"))
        }
        (Some("resource"), _) if let Some(blob) = resource["blob"].as_str() => {
            let refusal = attach(&format!("The resource {uri}"), blob)?;
            let text = BASE64_STANDARD.decode(blob).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            Some(text.filter(|text| !text.contains('\0')).map_or(refusal, |text| format!("[Resource {uri}]\n{text}")))
        }
        _ => Some(json.to_owned()),
    }
}
