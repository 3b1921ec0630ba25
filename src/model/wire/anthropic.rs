//! Anthropic Messages.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::json::{JsonWriter, Text, parse, parse_event};
use super::messages::{EMPTY_TEXT, Piece, Turn, pieces, safe_arguments, safe_name};
use super::partial_reply::{Block, BlockKind};
use super::usage::Counts;
use super::{Ending, PartialReply, Target, Wire, schema};
use crate::model::fault::Fault;
use crate::model::{Listener, Request, Stop};
use crate::{Content, Media, MediaSource, MediaType, Message, Part, Tokens, ToolResult};

const CACHE_MARK: &str = r#","cache_control":{"type":"ephemeral"}"#;
/// A mark finds an earlier cache entry only within about 20 blocks.
const CACHE_REACH: usize = 16;
const VERTEX_VERSION: &str = "vertex-2023-10-16";
const SMALLEST_THINKING_BUDGET: u64 = 1024;
const EVENTS: &[&str] =
    &["message_start", "content_block_start", "content_block_delta", "message_delta", "message_stop", "error"];

pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn path(&self, target: &Target) -> String {
        let method = if target.stream { "streamRawPredict" } else { "rawPredict" };
        if target.on_vertex {
            format!("publishers/anthropic/models/{}:{method}", target.name)
        } else {
            "messages".into()
        }
    }

    fn open(&self, out: &mut JsonWriter, target: &Target, request: &Request<'_>) {
        // These marks let all sessions of an agent share its tools and prompt. `options` marks the conversation.
        let mark = if caches(target) { CACHE_MARK } else { "" };
        out.raw("{").optional("model", (!target.on_vertex).then_some(&target.name));
        out.optional("stream", Some(&target.stream));
        out.list("tools", request.tools.iter().enumerate(), |out, (index, tool)| {
            out.item(r#"{"name":"#).value(&tool.name).raw(r#","description":"#).value(&tool.description);
            out.raw(r#","input_schema":"#).value(&schema::for_anthropic_tool(&tool.parameters));
            out.raw(if index + 1 == request.tools.len() { mark } else { "" }).raw("}");
        });
        if !request.system.trim().is_empty() {
            out.raw(r#","system":[{"type":"text","text":"#).value(request.system).raw(mark).raw("}]");
        }
        out.raw(r#","messages":["#);
    }

    fn user(&self, out: &mut JsonWriter, target: &Target, said: &[&Content]) {
        out.item(r#"{"role":"user","content":["#);
        write_blocks(out, target, said);
        out.raw("]}");
    }

    fn user_after_results(&self, out: &mut JsonWriter, target: &Target, said: &[&Content]) {
        // Results are a user message too, so that one is opened again.
        out.0.truncate(out.0.len() - "]}".len());
        write_blocks(out, target, said);
        out.raw("]}");
    }

    fn assistant(&self, out: &mut JsonWriter, _: &Target, turn: &Turn<'_>) {
        out.item(r#"{"role":"assistant","content":["#);
        let mut ids = turn.ids.iter();
        for part in turn.parts {
            match part {
                Part::Text { text, .. } if text.trim().is_empty() => {}
                Part::Text { text, .. } => write_text(out, text),
                Part::Reasoning { .. } if turn.stale => {}
                Part::Reasoning { text, echo } => {
                    if let Some(signature) = turn.echo(echo, "signature") {
                        out.item(r#"{"type":"thinking","thinking":"#).value(text);
                        out.raw(r#","signature":"#).value(signature).raw("}");
                    } else if let Some(block) = turn.echo(echo, "block") {
                        out.item("").value(block);
                    }
                }
                Part::Call(call) => {
                    out.item(r#"{"type":"tool_use","id":"#).value(&ids.next());
                    out.raw(r#","name":"#).value(&safe_name(&call.name));
                    out.raw(r#","input":"#).raw(safe_arguments(call)).raw("}");
                }
            }
        }
        out.raw("]}");
    }

    fn results(&self, out: &mut JsonWriter, target: &Target, results: &[(Arc<str>, &ToolResult)]) {
        out.item(r#"{"role":"user","content":["#);
        for (id, result) in results {
            out.item(r#"{"type":"tool_result","tool_use_id":"#).value(id).raw(r#","content":["#);
            write_blocks(out, target, &[&result.content]);
            out.raw(if result.is_error { r#"],"is_error":true}"# } else { "]}" });
        }
        out.raw("]}");
    }

    fn options(&self, target: &Target, request: &Request<'_>) -> Value {
        let (limit, mut output) = (request.settings.max_output_tokens, Map::new());
        let thinking = match (request.settings.reasoning_effort.as_deref(), &target.profile.thinking_budgets) {
            (None, _) => None,
            (Some("none"), _) => Some(json!({ "type": "disabled" })),
            (Some(effort), Some(budgets)) if budgets.contains_key(effort) => {
                // The budget is part of the output limit, and must leave room for the answer.
                let budget = budgets[effort].min(limit.unwrap_or(u64::MAX) / 4 * 3);
                (budget >= SMALLEST_THINKING_BUDGET).then(|| json!({ "type": "enabled", "budget_tokens": budget }))
            }
            (Some(effort), _) => {
                output.insert("effort".into(), effort.into());
                Some(json!({ "type": "adaptive", "display": "summarized" }))
            }
        };
        if let Some(schema) = target.schema(request).and_then(schema::for_anthropic) {
            output.insert("format".into(), json!({ "type": "json_schema", "schema": schema }));
        }
        let named = |name: &str| json!({ "type": "tool", "name": name });
        let choice = target.tool_choice(request, named, ["none", "any"], |kind| json!({ "type": kind }));
        json!({
            "anthropic_version": target.on_vertex.then_some(VERTEX_VERSION),
            "max_tokens": limit,
            "temperature": request.settings.temperature,
            "cache_control": caches(target).then(|| json!({ "type": "ephemeral" })),
            "thinking": thinking,
            "tool_choice": choice,
            "output_config": (!output.is_empty()).then_some(output),
        })
    }

    fn mark_last_request(&self, target: &Target, body: &[u8], end: usize, added: &[Message]) -> Option<Vec<u8>> {
        let blocks = added.iter().map(|message| match message {
            Message::Assistant(parts) => parts.len(),
            Message::User(content) => content.media.len() + 1,
            Message::Tool(_) => 1,
        });
        // The last request ended by closing a block, its list and its message.
        let head =
            body[..end].strip_suffix(b"}]}").filter(|_| caches(target) && blocks.sum::<usize>() > CACHE_REACH)?;
        Some([head, CACHE_MARK.as_bytes(), &body[head.len()..]].concat())
    }

    fn event(&self, data: &str, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault> {
        let Some(event) = parse_event::<AnthropicEvent<'_>>(data, EVENTS)? else { return Ok(()) };
        match (&*event.r#type, event.delta) {
            ("content_block_delta", Some(delta)) => {
                let block = reply.blocks.iter_mut().rfind(|block| block.index == Some(event.index));
                let block = block.ok_or_else(|| Fault::malformed("its block was never started", data))?;
                match &*delta.r#type {
                    "text_delta" => block.append(&delta.text, listener),
                    "thinking_delta" => block.append(&delta.thinking, listener),
                    "input_json_delta" => block.text.push_str(&delta.partial_json),
                    "signature_delta" => block.set_echo("signature", &delta.signature),
                    _ => {}
                }
            }
            ("content_block_start", _) => {
                let block = event.content_block.ok_or_else(|| Fault::malformed("it has no block", data))?;
                start_block(block, reply, listener)?.index = Some(event.index);
            }
            ("message_start", _) => {
                let message = event.message.map(|message| parse::<AnthropicMessage<'_>>(message.get())).transpose()?;
                count(message.and_then(|message| message.usage), &mut reply.tokens);
            }
            ("message_delta", delta) => {
                count(event.usage, &mut reply.tokens);
                if let Some(delta) = delta.filter(|delta| !delta.stop_reason.is_empty()) {
                    reply.announced = Some(ending(&delta.stop_reason, delta.stop_details.as_deref()));
                }
            }
            ("message_stop", _) => {
                reply.blocks.iter_mut().try_for_each(finish_block)?;
                (reply.ending, reply.closed) = (reply.announced.take(), true);
            }
            (kind, _) if kind == "error" || event.error.is_some() => return Err(Fault::of_body(data)),
            _ => {}
        }
        Ok(())
    }

    fn whole(&self, body: &str, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault> {
        let message: AnthropicMessage<'_> = parse(body)?;
        if message.error.is_some() {
            return Err(Fault::of_body(body));
        }
        for block in message.content.ok_or_else(|| Fault::malformed("it has no content", body))? {
            finish_block(start_block(block, reply, listener)?)?;
        }
        count(message.usage, &mut reply.tokens);
        reply.close(ending(&message.stop_reason, message.stop_details.as_deref()));
        Ok(())
    }
}

fn caches(target: &Target) -> bool {
    target.profile.prompt_caching != Some(false)
}

fn write_text(out: &mut JsonWriter, text: &str) {
    out.item(r#"{"type":"text","text":"#).value(text).raw("}");
}

/// Writes at least one block.
fn write_blocks(out: &mut JsonWriter, target: &Target, said: &[&Content]) {
    if pieces(&target.profile, said).next().is_none() {
        write_text(out, EMPTY_TEXT);
    }
    for piece in pieces(&target.profile, said) {
        match piece {
            Piece::Words(words) => write_text(out, words),
            Piece::Attachment(media) => write_attachment(out, media),
        }
    }
}

fn write_attachment(out: &mut JsonWriter, media: &Media) {
    out.item(if media.media_type() == MediaType::Pdf { r#"{"type":"document""# } else { r#"{"type":"image""# });
    match media.source() {
        MediaSource::Url(url) => out.raw(r#","source":{"type":"url","url":"#).value(url),
        MediaSource::Base64(data) => {
            out.raw(r#","source":{"type":"base64","media_type":"#).value(&media.media_type());
            out.raw(r#","data":"#).value(data)
        }
    };
    out.raw("}}");
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AnthropicEvent<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    index: u64,
    delta: Option<Fragment<'a>>,
    content_block: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
}

/// A block, or a delta that adds to a block or to the message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fragment<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    text: Text<'a>,
    partial_json: Text<'a>,
    thinking: Text<'a>,
    signature: Text<'a>,
    stop_reason: Text<'a>,
    stop_details: Option<Box<Value>>,
    id: Text<'a>,
    name: Text<'a>,
    input: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AnthropicMessage<'a> {
    #[serde(borrow)]
    content: Option<Vec<&'a RawValue>>,
    stop_reason: Text<'a>,
    stop_details: Option<Box<Value>>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
}

fn start_block<'d>(
    json: &RawValue,
    reply: &'d mut PartialReply,
    listener: &dyn Listener,
) -> Result<&'d mut Block, Fault> {
    let opening: Fragment<'_> = parse(json.get())?;
    let mut block = Block::new(BlockKind::Reasoning);
    match &*opening.r#type {
        "text" => {
            block.kind = BlockKind::Text;
            block.append(&opening.text, listener);
        }
        "thinking" => {
            block.append(&opening.thinking, listener);
            block.set_echo("signature", &opening.signature);
        }
        "tool_use" => {
            // A streamed call opens with an empty input, which its deltas replace.
            let input = opening.input.map(RawValue::get).filter(|input| *input != "{}");
            block = Block::call(&opening.id, &opening.name, input.unwrap_or_default());
        }
        // Redacted thinking, the provider's own tools and whatever is new must all go back as they came.
        _ => block.echo.extend([("block".into(), parse(json.get())?)]),
    }
    Ok(reply.push(block))
}

/// Puts the streamed input of one of the provider's own tools into its block.
fn finish_block(block: &mut Block) -> Result<(), Fault> {
    if let Some(Value::Object(opaque)) = block.echo.get_mut("block").filter(|_| !block.text.is_empty()) {
        opaque.insert("input".into(), parse(&std::mem::take(&mut block.text))?);
    }
    Ok(())
}

fn ending(reason: &str, details: Option<&Value>) -> Ending {
    Ending::Stop(match reason {
        "end_turn" | "stop_sequence" | "tool_use" | "" => Stop::Finished,
        "max_tokens" => Stop::Truncated,
        "model_context_window_exceeded" => Stop::WindowFull,
        "refusal" => {
            let said = ["category", "explanation"].into_iter().filter_map(|field| details?[field].as_str());
            Stop::Refused([reason].into_iter().chain(said).collect::<Vec<_>>().join(": "))
        }
        "pause_turn" => return Ending::Paused,
        "schema_enforcement_failed" => return Ending::Invalid(format!("the reply ended with `{reason}`")),
        _ => Stop::Abnormal(reason.into()),
    })
}

/// Counts are running totals, so the last one that is stated holds. `input_tokens` leaves out the cache.
fn count(usage: Option<Counts>, tokens: &mut Tokens) {
    let Some(usage) = usage else { return };
    let fresh =
        usage.input_tokens.unwrap_or(tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.cache_write));
    tokens.cached = usage.cache_read_input_tokens.unwrap_or(tokens.cached);
    tokens.cache_write = usage.cache_creation_input_tokens.unwrap_or(tokens.cache_write);
    tokens.input = fresh.saturating_add(tokens.cached).saturating_add(tokens.cache_write);
    tokens.output = usage.output_tokens.unwrap_or(tokens.output);
    tokens.reasoning =
        usage.output_tokens_details.and_then(|details| details.thinking_tokens).unwrap_or(tokens.reasoning);
}
