//! OpenAI Chat Completions, with the habits of the servers that imitate it.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::json::{JsonWriter, ShortList, Text, parse, string_or_json};
use super::messages::{Piece, Turn, pieces, plain_text, safe_arguments, safe_name};
use super::partial_reply::{Block, BlockKind};
use super::usage::CountDetails;
use super::{Ending, PartialReply, Target, Wire, schema, think_tags};
use crate::model::fault::Fault;
use crate::model::{Listener, Request, Stop, StructuredOutput};
use crate::{Content, MediaSource, MediaType, Part, Tokens, ToolResult};

pub(super) struct Chat;

impl Wire for Chat {
    fn path(&self, _: &Target) -> String {
        "chat/completions".into()
    }

    fn open(&self, out: &mut JsonWriter, target: &Target, request: &Request<'_>) {
        open(out, target, request, "messages", (r#"{"type":"function","function":{"name":"#, "}}"));
    }

    fn user(&self, out: &mut JsonWriter, target: &Target, said: &[&Content]) {
        out.item(r#"{"role":"user","content":"#);
        if let Some(text) = plain_text(&target.profile, said) {
            out.value(&text).raw("}");
            return;
        }
        out.raw("[");
        for piece in pieces(&target.profile, said) {
            match piece {
                Piece::Words(words) => out.item(r#"{"type":"text","text":"#).value(words).raw("}"),
                Piece::Attachment(media) => match (media.media_type(), media.source()) {
                    (MediaType::Pdf, MediaSource::Url(url)) => {
                        let note = format!("[The PDF at {url} was left out: this API cannot fetch files.]");
                        out.item(r#"{"type":"text","text":"#).value(&note).raw("}")
                    }
                    (MediaType::Pdf, _) => {
                        out.item(r#"{"type":"file","file":{"filename":"document.pdf","file_data":"#);
                        out.url_of(media).raw("}}")
                    }
                    _ => out.item(r#"{"type":"image_url","image_url":{"url":"#).url_of(media).raw("}}"),
                },
            };
        }
        out.raw("]}");
    }

    fn assistant(&self, out: &mut JsonWriter, _: &Target, turn: &Turn<'_>) {
        let (mut field, mut thought, mut details) = (None, String::new(), Vec::new());
        for part in turn.parts {
            let Part::Reasoning { text, echo } = part else { continue };
            if let Some(name) = turn.echo(echo, "field").and_then(Value::as_str) {
                field = Some(name);
                thought.push_str(text);
            }
            details.extend(turn.echo(echo, "reasoning_details").and_then(Value::as_array).into_iter().flatten());
        }
        // Claude's thinking is bound to its prefix, also when it comes through a router.
        let is_bound =
            |detail: &&Value| detail["format"].as_str().is_some_and(|format| format.starts_with("anthropic"));
        if turn.stale && details.iter().any(is_bound) {
            (field, details) = (None, Vec::new());
        }
        let mut words = Part::text_of(turn.parts);
        if field.take_if(|field| *field == think_tags::INLINE).is_some() {
            words = format!("{}{}{}{words}", think_tags::OPEN, std::mem::take(&mut thought), think_tags::CLOSE);
        }
        if field.is_none() && !turn.ids.is_empty() && turn.needs_reasoning_content {
            field = Some("reasoning_content");
        }
        out.item(r#"{"role":"assistant","content":"#).value(&Some(words).filter(|words| !words.is_empty()));
        out.optional(field.unwrap_or_default(), field.map(|_| &thought));
        out.optional("reasoning_details", Some(&details).filter(|details| !details.is_empty()));
        out.list("tool_calls", Part::calls_of(turn.parts).zip(turn.ids), |out, (call, id)| {
            out.item(r#"{"id":"#).value(id).raw(r#","type":"function","function":{"name":"#);
            out.value(&safe_name(&call.name)).raw(r#","arguments":"#).value(safe_arguments(call)).raw("}");
            out.optional("extra_content", turn.echo(&call.echo, "extra_content")).raw("}");
        });
        out.raw("}");
    }

    fn results(&self, out: &mut JsonWriter, _: &Target, results: &[(Arc<str>, &ToolResult)]) {
        for (id, result) in results {
            out.item(r#"{"role":"tool","tool_call_id":"#).value(id);
            out.raw(r#","content":"#).value(&result.content.text).raw("}");
        }
    }

    fn has_media_in_results(&self) -> bool {
        false
    }

    fn options(&self, target: &Target, request: &Request<'_>) -> Value {
        let format = target.schema(request).and_then(schema::for_openai);
        let format = format.map(|format| json!({ "type": "json_schema", "json_schema": format }));
        // This mode gives only objects, and is refused unless the prompt speaks of JSON.
        let wants_object = target.profile.structured_output == Some(StructuredOutput::JsonObject)
            && request.tools.is_empty()
            && request.output_schema.is_some_and(|schema| schema["type"] == "object")
            && request.system.to_lowercase().contains("json");
        let asks_for_usage = target.stream && target.profile.stream_options != Some(false);
        // Claude caches only when it is asked to, also behind a router.
        let caches = target.profile.prompt_caching == Some(true) && target.name.contains("claude");
        let named = |name: &str| json!({ "type": "function", "function": { "name": name } });
        let max_tokens = target.profile.max_tokens_field.as_deref().unwrap_or("max_tokens");
        let options = [
            ("cache_control", json!(caches.then(|| json!({ "type": "ephemeral" })))),
            (max_tokens, json!(request.settings.max_output_tokens)),
            ("temperature", json!(request.settings.temperature)),
            ("reasoning_effort", json!(request.settings.reasoning_effort)),
            ("tool_choice", json!(target.tool_choice(request, named, ["none", "required"], |mode| mode.into()))),
            ("stream_options", json!(asks_for_usage.then(|| json!({ "include_usage": true })))),
            ("response_format", json!(format.or_else(|| wants_object.then(|| json!({ "type": "json_object" }))))),
        ];
        options.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }

    fn event(&self, data: &str, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault> {
        if data.starts_with("[DONE]") {
            // Some servers never give a reason, but one that gave nothing at all has not answered.
            reply.ending = reply.ending.take().or(reply.announced.take());
            reply.closed = true;
            return Ok(());
        }
        read(data, reply, listener)
    }

    fn whole(&self, body: &str, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault> {
        read(body, reply, listener)?;
        reply.ending = reply.ending.take().or(reply.announced.take());
        if reply.ending.is_none() { Err(Fault::malformed("it has no choices", body)) } else { Ok(()) }
    }

    fn allows_in_id(&self, byte: u8) -> bool {
        byte.is_ascii_graphic()
    }
}

/// Starts a body in either of OpenAI's formats. They differ in the name of the `list`, and in what is `around` a tool.
pub(super) fn open(out: &mut JsonWriter, target: &Target, request: &Request<'_>, list: &str, around: (&str, &str)) {
    out.raw(r#"{"model":"#).value(&target.name).raw(r#","stream":"#).value(&target.stream);
    out.list("tools", request.tools, |out, tool| {
        out.item(around.0).value(&tool.name).raw(r#","description":"#).value(&tool.description);
        out.raw(r#","parameters":"#).value(&schema::for_tool(&tool.parameters)).raw(around.1);
    });
    out.item("").value(list).raw(":[");
    if !request.system.is_empty() {
        out.raw(r#"{"role":"system","content":"#).value(request.system).raw("}");
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Completion<'a> {
    #[serde(borrow)]
    choices: ShortList<Choice<'a>>,
    usage: Option<Box<CompletionUsage>>,
    x_groq: Option<Box<GroqFields>>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct GroqFields {
    usage: Option<Box<CompletionUsage>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<ChatDelta<'a>>,
    message: Option<Box<ChatDelta<'a>>>,
    finish_reason: Text<'a>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChatDelta<'a> {
    /// Text, or a list of parts.
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Text<'a>,
    reasoning_content: Text<'a>,
    reasoning: Text<'a>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<ChatCall<'a>>>,
    function_call: Option<Box<Function<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChatCall<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Text<'a>,
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Function<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    /// JSON text in a string, or on some servers the object itself.
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct CompletionUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_cache_hit_tokens: Option<u64>,
    prompt_tokens_details: Option<CountDetails>,
    completion_tokens_details: Option<CountDetails>,
}

/// Reads a chunk or a whole completion, which differ only in calling their content `delta` or `message`.
fn read(json: &str, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault> {
    let completion: Completion<'_> = parse(json)?;
    if completion.error.is_some() {
        return Err(Fault::of_body(json));
    }
    if let Some(usage) = completion.usage.or_else(|| completion.x_groq?.usage) {
        count(*usage, &mut reply.tokens);
    }
    let Some(choice) = completion.choices.and_then(|mut choices| choices.first_mut().map(std::mem::take)) else {
        return Ok(());
    };
    if let Some(error) = choice.error {
        return Err(Fault::of_body(error.get()));
    }
    match (choice.delta, choice.message) {
        (Some(delta), _) => add_delta(delta, true, reply, listener)?,
        (None, Some(message)) => add_delta(*message, false, reply, listener)?,
        (None, None) => {}
    }
    reply.announced.get_or_insert(Ending::Stop(Stop::Finished));
    reply.ending = Some(match &*choice.finish_reason {
        "" => return Ok(()),
        "stop" | "tool_calls" | "function_call" | "eos" | "eos_token" | "end_turn" => Ending::Stop(Stop::Finished),
        "length" => Ending::Stop(Stop::Truncated),
        "model_length" | "model_context_window_exceeded" => Ending::Stop(Stop::WindowFull),
        reason @ ("content_filter" | "sensitive") => Ending::Stop(Stop::Refused(reason.into())),
        reason @ ("error" | "network_error" | "insufficient_system_resource") => {
            Ending::Invalid(format!("the reply ended with `{reason}`"))
        }
        reason => Ending::Stop(Stop::Abnormal(reason.into())),
    });
    Ok(())
}

fn add_delta(
    said: ChatDelta<'_>,
    in_pieces: bool,
    reply: &mut PartialReply,
    listener: &dyn Listener,
) -> Result<(), Fault> {
    // Some servers send the same text in both fields.
    let fields = [("reasoning_content", &said.reasoning_content), ("reasoning", &said.reasoning)];
    if let Some((field, thought)) = fields.into_iter().find(|(_, thought)| !thought.is_empty()) {
        let block = reply.last(BlockKind::Reasoning);
        block.set_echo("field", field);
        block.append(thought, listener);
    }
    for detail in said.reasoning_details.into_iter().flatten() {
        reply.other_bytes += detail.to_string().len();
        keep_detail(reply.last(BlockKind::Reasoning), detail);
    }
    if let Some(content) = said.content {
        add_content(content, reply, listener)?;
    }
    reply.refusal.push_str(&said.refusal);
    let legacy = said.function_call.filter(|function| !function.name.is_empty() || function.arguments.is_some());
    let legacy = legacy.map(|function| ChatCall { function: Some(*function), ..ChatCall::default() });
    said.tool_calls.into_iter().flatten().chain(legacy).try_for_each(|call| add_call(call, in_pieces, reply))
}

fn add_content(content: &RawValue, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault> {
    let parts: Vec<Value> = match content.get().as_bytes().first() {
        Some(b'[') => parse(content.get())?,
        Some(b'{') => vec![parse(content.get())?],
        _ => return string_or_json(Some(content)).map(|words| think_tags::feed(reply, &words, listener)),
    };
    for part in &parts {
        let text_of = |value| Text::deserialize(value).unwrap_or_default();
        // Mistral and Databricks send reasoning as parts of the content.
        if part["type"].as_str().is_some_and(|kind| kind.contains("thinking") || kind.contains("reasoning")) {
            let block = reply.last(BlockKind::Reasoning);
            ["thinking", "summary", "text"].iter().for_each(|field| block.append(&text_of(&part[field]), listener));
        } else {
            think_tags::feed(reply, &text_of(part), listener);
        }
    }
    Ok(())
}

fn add_call(call: ChatCall<'_>, in_pieces: bool, reply: &mut PartialReply) -> Result<(), Fault> {
    let Function { name, arguments } = call.function.unwrap_or_default();
    let arguments = &*string_or_json(arguments)?;
    if in_pieces && call.id.is_empty() && name.is_empty() && arguments.is_empty() && call.extra_content.is_none() {
        return Ok(());
    }
    let index = call.index.map(i64::cast_unsigned);
    // An index alone does not tell calls apart: some servers send every call at 0, with or without ids.
    let is_another = |open: &Block| {
        let follows_whole_call = || {
            (arguments.is_empty() && call.id.is_empty() && *name != open.name || arguments.starts_with('{'))
                && open.text.trim_end().ends_with('}')
                && serde_json::from_str::<IgnoredAny>(&open.text).is_ok()
        };
        !name.is_empty()
            && !open.name.is_empty()
            && (!call.id.is_empty() && *call.id != open.id || follows_whole_call())
    };
    let is_addressed = |block: &Block| block.kind == BlockKind::Call && (index.is_none() || block.index == index);
    let open = if in_pieces { reply.blocks.iter().rposition(is_addressed) } else { None };
    let block = match open.filter(|open| !is_another(&reply.blocks[*open])) {
        Some(open) => &mut reply.blocks[open],
        None => reply.push(Block { index, ..Block::new(BlockKind::Call) }),
    };
    if block.id.is_empty() {
        block.id.push_str(&call.id);
    }
    // A name may come in pieces, or whole with every piece of the arguments.
    if block.name != *name {
        block.name.push_str(&name);
    }
    block.text.push_str(arguments);
    block.echo.extend(call.extra_content.map(|extra| ("extra_content".into(), extra)));
    Ok(())
}

/// Keeps one of OpenRouter's `reasoning_details`, whose texts are streamed in pieces with the signature last.
fn keep_detail(block: &mut Block, detail: Value) {
    let Value::Array(details) = block.echo.entry("reasoning_details").or_insert_with(|| json!([])) else { return };
    let continues = |last: &&mut Value| {
        let is_signed = last["signature"].as_str().is_some_and(|signature| !signature.is_empty());
        last["type"] == detail["type"] && last["index"] == detail["index"] && last.get("data").is_none() && !is_signed
    };
    match (details.last_mut().filter(continues), detail) {
        (Some(Value::Object(last)), Value::Object(piece)) => {
            for (name, value) in piece.into_iter().filter(|(_, value)| !value.is_null()) {
                let is_text = name == "text" || name == "summary";
                match (last.entry(name).or_insert(Value::Null), value) {
                    (Value::String(text), Value::String(more)) if is_text => text.push_str(&more),
                    (old, new) => *old = new,
                }
            }
        }
        (_, detail) => details.push(detail),
    }
}

/// Counts are running totals, so the last one that is stated holds.
fn count(usage: CompletionUsage, tokens: &mut Tokens) {
    let prompt = usage.prompt_tokens_details.unwrap_or_default();
    let completion = usage.completion_tokens_details.unwrap_or_default();
    let input = usage.prompt_tokens.filter(|count| *count > 0).unwrap_or(tokens.input);
    // Gemini's imitation leaves reasoning out of `completion_tokens`, but not out of the total.
    let output = usage.completion_tokens.max(usage.total_tokens.map(|total| total.saturating_sub(input)));
    *tokens = Tokens {
        input,
        cached: prompt.cached_tokens.or(usage.prompt_cache_hit_tokens).unwrap_or(tokens.cached),
        cache_write: prompt.cache_write_tokens.unwrap_or(tokens.cache_write),
        output: output.filter(|count| *count > 0).unwrap_or(tokens.output),
        reasoning: completion.reasoning_tokens.unwrap_or(tokens.reasoning),
    };
}
