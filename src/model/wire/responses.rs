//! OpenAI Responses. Nothing is stored on the server, so every request carries the whole conversation.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::json::{JsonWriter, Text, parse, parse_event, string_or_json};
use super::messages::{Piece, Turn, is_visible, pieces, plain_text, safe_arguments, safe_name};
use super::partial_reply::{Block, BlockKind};
use super::usage::Counts;
use super::{Ending, PartialReply, Target, Wire, chat, schema};
use crate::model::fault::Fault;
use crate::model::{Listener, Request, Stop};
use crate::{Content, MediaSource, MediaType, Part, Tokens, ToolResult};

const EVENTS: &[&str] = &[
    "response.output_text.delta",
    "response.output_item.done",
    "response.completed",
    "response.incomplete",
    "response.failed",
    "error",
];

pub(super) struct Responses;

impl Wire for Responses {
    fn path(&self, _: &Target) -> String {
        "responses".into()
    }

    fn open(&self, out: &mut JsonWriter, target: &Target, request: &Request<'_>) {
        // The prompt does not go in `instructions`, which newer models place after the input, where it is never cached.
        chat::open(out, target, request, "input", (r#"{"type":"function","strict":false,"name":"#, "}"));
    }

    fn user(&self, out: &mut JsonWriter, target: &Target, said: &[&Content]) {
        out.item(r#"{"role":"user","content":"#);
        write_content(out, target, said);
        out.raw("}");
    }

    fn assistant(&self, out: &mut JsonWriter, _: &Target, turn: &Turn<'_>) {
        // A reasoning item is refused without the item that followed it, and that item's id without the reasoning.
        let end = turn.parts.iter().rposition(is_visible).map_or(0, |last| last + 1);
        let (mut ids, mut after_reasoning) = (turn.ids.iter(), false);
        for part in &turn.parts[..end] {
            match part {
                Part::Reasoning { echo, .. } => {
                    if let Some(item) = turn.echo(echo, "item") {
                        out.item("").value(item);
                        after_reasoning = true;
                    }
                }
                Part::Text { text, echo } => {
                    out.item(r#"{"type":"message","role":"assistant""#).optional("phase", turn.echo(echo, "phase"));
                    if let Some(id) = turn.echo(echo, "item_id").filter(|_| after_reasoning) {
                        out.raw(r#","status":"completed","id":"#).value(id);
                        out.raw(r#","content":[{"type":"output_text","annotations":[],"text":"#).value(text).raw("}]}");
                    } else {
                        out.raw(r#","content":"#).value(text).raw("}");
                    }
                }
                Part::Call(call) => {
                    out.item(r#"{"type":"function_call","call_id":"#).value(&ids.next());
                    out.optional("id", turn.echo(&call.echo, "item_id").filter(|_| after_reasoning));
                    out.optional("namespace", turn.echo(&call.echo, "namespace"));
                    out.raw(r#","name":"#).value(&safe_name(&call.name));
                    out.raw(r#","arguments":"#).value(safe_arguments(call)).raw("}");
                }
            }
        }
    }

    fn results(&self, out: &mut JsonWriter, target: &Target, results: &[(Arc<str>, &ToolResult)]) {
        for (id, result) in results {
            out.item(r#"{"type":"function_call_output","call_id":"#).value(id).raw(r#","output":"#);
            write_content(out, target, &[&result.content]);
            out.raw("}");
        }
    }

    fn options(&self, target: &Target, request: &Request<'_>) -> Value {
        let text = target.schema(request).and_then(schema::for_openai).map(|mut format| {
            format["type"] = "json_schema".into();
            json!({ "format": format })
        });
        let named = |name: &str| json!({ "type": "function", "name": name });
        json!({
            "store": false,
            "max_output_tokens": request.settings.max_output_tokens,
            "temperature": request.settings.temperature,
            "reasoning": request.settings.reasoning_effort.as_ref().map(|effort| json!({ "effort": effort })),
            "text": text,
            "tool_choice": target.tool_choice(request, named, ["none", "required"], |mode| mode.into()),
        })
    }

    fn event(&self, data: &str, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault> {
        let Some(event) = parse_event::<ResponsesEvent<'_>>(data, EVENTS)? else { return Ok(()) };
        // Deltas are only for listeners. The reply is made of finished items, which all servers send alike.
        match (&*event.r#type, event.item, event.response) {
            ("response.output_text.delta", ..) => {
                reply.pending.push_str(&event.delta);
                listener.text(&event.delta);
            }
            ("response.reasoning_summary_text.delta" | "response.reasoning_text.delta", ..) => {
                reply.other_bytes += event.delta.len();
                listener.reasoning(&event.delta);
            }
            ("response.function_call_arguments.delta", ..) => reply.other_bytes += event.delta.len(),
            ("response.output_item.done", Some(item), _) => {
                reply.other_bytes = 0;
                add_item(item, reply, &())?;
            }
            (kind @ ("response.completed" | "response.incomplete" | "response.failed"), _, Some(response)) => {
                end(response.get(), kind.trim_start_matches("response."), reply, &())?;
                let heard = std::mem::take(&mut reply.pending);
                if !heard.is_empty() && !reply.blocks.iter().any(|block| block.kind == BlockKind::Text) {
                    reply.push(Block { text: heard, ..Block::new(BlockKind::Text) });
                }
            }
            (kind, ..) if kind == "error" || event.error.is_some() => return Err(Fault::of_body(data)),
            _ => {}
        }
        Ok(())
    }

    fn whole(&self, body: &str, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault> {
        end(body, "", reply, listener)
    }

    fn hides_truncation(&self) -> bool {
        true
    }
}

fn write_content(out: &mut JsonWriter, target: &Target, said: &[&Content]) {
    if let Some(text) = plain_text(&target.profile, said) {
        out.value(&text);
        return;
    }
    out.raw("[");
    for piece in pieces(&target.profile, said) {
        match piece {
            Piece::Words(words) => out.item(r#"{"type":"input_text","text":"#).value(words),
            Piece::Attachment(media) => match (media.media_type(), media.source()) {
                (MediaType::Pdf, MediaSource::Url(url)) => out.item(r#"{"type":"input_file","file_url":"#).value(url),
                (MediaType::Pdf, _) => {
                    out.item(r#"{"type":"input_file","filename":"document.pdf","file_data":"#).url_of(media)
                }
                _ => out.item(r#"{"type":"input_image","detail":"auto","image_url":"#).url_of(media),
            },
        };
        out.raw("}");
    }
    out.raw("]");
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponsesEvent<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    delta: Text<'a>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response<'a> {
    #[serde(borrow)]
    status: Text<'a>,
    output: Option<Vec<&'a RawValue>>,
    incomplete_details: Option<Value>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    id: Text<'a>,
    content: Option<Vec<ResponsesPart<'a>>>,
    phase: Text<'a>,
    call_id: Text<'a>,
    name: Text<'a>,
    namespace: Text<'a>,
    /// JSON text in a string, or on some servers the object itself.
    arguments: Option<&'a RawValue>,
    summary: Option<Vec<ResponsesPart<'a>>>,
    encrypted_content: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponsesPart<'a> {
    #[serde(borrow)]
    text: Text<'a>,
    refusal: Text<'a>,
}

fn add_item(json: &RawValue, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault> {
    let Some(item) = parse_event::<Item<'_>>(json.get(), &["message", "function_call", "reasoning"])? else {
        return Ok(());
    };
    let mut block = Block::new(BlockKind::Text);
    match &*item.r#type {
        "message" => {
            for piece in item.content.iter().flatten() {
                block.append(&piece.text, listener);
                reply.refusal.push_str(&piece.refusal);
            }
            block.set_echo("item_id", &item.id);
            block.set_echo("phase", &item.phase);
        }
        "function_call" => {
            block = Block::call(&item.call_id, &item.name, &string_or_json(item.arguments)?);
            block.set_echo("item_id", &item.id);
            block.set_echo("namespace", &item.namespace);
        }
        "reasoning" => {
            block.kind = BlockKind::Reasoning;
            for piece in item.summary.iter().chain(&item.content).flatten() {
                block.append(if block.text.is_empty() { "" } else { "\n\n" }, listener);
                block.append(&piece.text, listener);
            }
            // An item that is only an id refers to storage, which is off, and would be refused.
            if !item.encrypted_content.is_empty() || item.content.is_some_and(|content| !content.is_empty()) {
                let mut whole: Map<String, Value> = parse(json.get())?;
                whole.retain(|field, value| field != "status" && !value.is_null());
                block.echo.insert("item".into(), whole.into());
            }
        }
        _ => return Ok(()),
    }
    reply.push(block);
    Ok(())
}

/// Takes in a finished response, whose status is `implied` if it states none.
fn end(json: &str, implied: &str, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault> {
    let response: Response<'_> = parse(json)?;
    if let Some(error) = response.error {
        return Err(Fault::of_body(error.get()));
    }
    let output = response.output.unwrap_or_default();
    if output.len() > reply.blocks.len() {
        reply.blocks.clear();
        reply.refusal.clear();
        output.into_iter().try_for_each(|item| add_item(item, reply, listener))?;
    }
    if let Some(usage) = response.usage {
        let (input, output) = (usage.input_tokens_details.unwrap_or_default(), usage.output_tokens_details);
        reply.tokens = Tokens {
            input: usage.input_tokens.unwrap_or(0),
            cached: input.cached_tokens.unwrap_or(0),
            cache_write: input.cache_write_tokens.unwrap_or(0),
            output: usage.output_tokens.unwrap_or(0),
            reasoning: output.and_then(|output| output.reasoning_tokens).unwrap_or(0),
        };
    }
    let status = if response.status.is_empty() { implied } else { &response.status };
    let reason = response.incomplete_details.as_ref().and_then(|details| details["reason"].as_str());
    reply.close(match (status, reason) {
        ("", _) => return Err(Fault::malformed("it has no status", json)),
        ("completed", _) => Ending::Stop(Stop::Finished),
        ("failed", _) => Ending::Invalid("the response failed, and gave no reason".into()),
        (_, Some("max_output_tokens")) => Ending::Stop(Stop::Truncated),
        (_, Some(reason @ "content_filter")) => Ending::Stop(Stop::Refused(reason.into())),
        (_, reason) => Ending::Stop(Stop::Abnormal(reason.unwrap_or(status).into())),
    });
    Ok(())
}
