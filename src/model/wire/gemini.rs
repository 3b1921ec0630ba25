//! Gemini `generateContent`.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::json::{JsonWriter, ShortList, Text, parse};
use super::messages::{EMPTY_TEXT, Piece, Turn, pieces, safe_arguments, safe_name};
use super::partial_reply::{Block, BlockKind};
use super::{Ending, PartialReply, Target, Wire, schema};
use crate::model::fault::Fault;
use crate::model::{Listener, Request, Stop};
use crate::{Content, MediaSource, Part, Tokens, ToolResult};

const SIGNATURE: &str = "thoughtSignature";
/// `skip_thought_signature_validator` in base64: the signature of a call that another model made.
const UNSIGNED: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

pub(super) struct Gemini;

impl Wire for Gemini {
    fn path(&self, target: &Target) -> String {
        let folders = ["models/", "tunedModels/", "publishers/", "endpoints/"];
        let is_qualified = folders.iter().any(|folder| target.name.starts_with(folder));
        let folder = if target.on_vertex { "publishers/google/models/" } else { "models/" };
        let method = if target.stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        format!("{}{}:{method}", if is_qualified { "" } else { folder }, target.name)
    }

    fn open(&self, out: &mut JsonWriter, _: &Target, request: &Request<'_>) {
        out.raw("{");
        if !request.system.trim().is_empty() {
            out.item(r#""systemInstruction":{"parts":[{"text":"#).value(request.system).raw("}]}");
        }
        if !request.tools.is_empty() {
            out.item(r#""tools":[{"functionDeclarations":["#);
            for tool in request.tools {
                out.item(r#"{"name":"#).value(&tool.name).raw(r#","description":"#).value(&tool.description);
                let parameters = schema::for_gemini(&schema::for_tool(&tool.parameters));
                out.raw(r#","parametersJsonSchema":"#).value(&parameters).raw("}");
            }
            out.raw("]}]");
        }
        out.item(r#""contents":["#);
    }

    fn user(&self, out: &mut JsonWriter, target: &Target, said: &[&Content]) {
        out.item(r#"{"role":"user","parts":["#);
        let is_blank = pieces(&target.profile, said).next().is_none();
        for piece in pieces(&target.profile, said).chain(is_blank.then_some(Piece::Words(EMPTY_TEXT))) {
            match piece {
                Piece::Words(words) => out.item(r#"{"text":"#).value(words).raw("}"),
                Piece::Attachment(media) => {
                    let (opening, field, value) = match media.source() {
                        MediaSource::Base64(data) => (r#"{"inlineData":{"mimeType":"#, "data", data),
                        MediaSource::Url(url) => (r#"{"fileData":{"mimeType":"#, "fileUri", url),
                    };
                    out.item(opening).value(&media.media_type()).optional(field, Some(value)).raw("}}")
                }
            };
        }
        out.raw("]}");
    }

    fn assistant(&self, out: &mut JsonWriter, _: &Target, turn: &Turn<'_>) {
        out.item(r#"{"role":"model","parts":["#);
        let mut ids = turn.ids.iter().enumerate();
        for part in turn.parts {
            match part {
                Part::Text { text, echo } | Part::Reasoning { text, echo } => {
                    let (signature, is_thought) = (turn.echo(echo, SIGNATURE), matches!(part, Part::Reasoning { .. }));
                    if signature.is_some() || !(is_thought || text.is_empty()) {
                        out.item(r#"{"text":"#).value(text).optional("thought", is_thought.then_some(&true));
                        out.optional(SIGNATURE, signature).raw("}");
                    }
                }
                Part::Call(call) => {
                    let Some((place, id)) = ids.next() else { continue };
                    out.item(r#"{"functionCall":{"id":"#).value(id).raw(r#","name":"#).value(&safe_name(&call.name));
                    out.raw(r#","args":"#).raw(safe_arguments(call)).raw("}");
                    // Of several calls, only the first is signed.
                    let signature = turn.echo(&call.echo, SIGNATURE).and_then(Value::as_str);
                    out.optional(SIGNATURE, signature.or((place == 0).then_some(UNSIGNED))).raw("}");
                }
            }
        }
        out.raw("]}");
    }

    fn results(&self, out: &mut JsonWriter, _: &Target, results: &[(Arc<str>, &ToolResult)]) {
        out.item(r#"{"role":"user","parts":["#);
        for (id, result) in results {
            out.item(r#"{"functionResponse":{"id":"#).value(id).raw(r#","name":"#).value(&safe_name(&result.name));
            out.raw(if result.is_error { r#","response":{"error":"# } else { r#","response":{"output":"# });
            out.value(&result.content.text).raw("}}}");
        }
        out.raw("]}");
    }

    fn has_media_in_results(&self) -> bool {
        false
    }

    fn options(&self, target: &Target, request: &Request<'_>) -> Value {
        let mut config = Map::new();
        let mut set = |name: &str, value: Option<Value>| config.extend(value.map(|value| (name.into(), value)));
        set("maxOutputTokens", request.settings.max_output_tokens.map(Value::from));
        set("temperature", request.settings.temperature.map(Value::from));
        let level = request.settings.reasoning_effort.as_deref().map(str::to_uppercase);
        set("thinkingConfig", level.map(|level| json!({ "thinkingLevel": level, "includeThoughts": true })));
        set("responseMimeType", target.schema(request).map(|_| "application/json".into()));
        set("responseJsonSchema", target.schema(request).map(schema::for_gemini));
        let named = |name: &str| json!({ "mode": "ANY", "allowedFunctionNames": [name] });
        let choice = target.tool_choice(request, named, ["NONE", "ANY"], |mode| json!({ "mode": mode }));
        json!({
            "generationConfig": (!config.is_empty()).then_some(config),
            "toolConfig": choice.map(|choice| json!({ "functionCallingConfig": choice })),
        })
    }

    fn event(&self, data: &str, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault> {
        let response: GeminiResponse<'_> = parse(data)?;
        if response.error.is_some() {
            return Err(Fault::of_body(data));
        }
        if let Some(usage) = response.usage_metadata {
            count(&usage, &mut reply.tokens);
        }
        if let Some(reason) = response.prompt_feedback.as_ref().and_then(|feedback| feedback["blockReason"].as_str()) {
            let refusal = format!("the prompt was blocked: {reason}");
            // A block for no stated reason often passes on another attempt.
            reply.close(if reason == "OTHER" {
                Ending::Invalid(refusal)
            } else {
                Ending::Stop(Stop::Refused(refusal))
            });
            return Ok(());
        }
        let Some(candidate) = response.candidates.as_ref().and_then(|list| list.first()) else { return Ok(()) };
        for part in candidate.content.iter().flat_map(|content| content.parts.iter().flatten()) {
            add_part(part, reply, listener);
        }
        // The token may come before the chunk that says to continue. One that was used already would repeat a hop.
        let token = &*candidate.continuation_token;
        if !token.is_empty() && reply.continuation.as_deref() != Some(token) {
            (reply.continuation, reply.announced) = (Some(token.into()), Some(Ending::Paused));
        }
        if !candidate.finish_reason.is_empty() {
            reply.ending = Some(ending(candidate, reply.announced.is_some()));
        }
        Ok(())
    }

    fn whole(&self, body: &str, reply: &mut PartialReply, listener: &dyn Listener) -> Result<(), Fault> {
        if !body.starts_with('[') {
            return self.event(body, reply, listener);
        }
        // A gateway that drops `alt=sse` turns the stream into one list.
        parse::<Vec<&RawValue>>(body)?.into_iter().try_for_each(|event| self.event(event.get(), reply, listener))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GeminiResponse<'a> {
    #[serde(borrow)]
    candidates: ShortList<Candidate<'a>>,
    usage_metadata: Option<GeminiUsage>,
    prompt_feedback: Option<Value>,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Candidate<'a> {
    #[serde(borrow)]
    content: Option<GeminiContent<'a>>,
    finish_reason: Text<'a>,
    finish_message: Text<'a>,
    continuation_token: Text<'a>,
}

#[derive(Deserialize)]
struct GeminiContent<'a> {
    #[serde(borrow)]
    parts: Option<Vec<GeminiPart<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GeminiPart<'a> {
    #[serde(borrow)]
    text: Text<'a>,
    thought: Option<bool>,
    thought_signature: Text<'a>,
    function_call: Option<GeminiCall<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GeminiCall<'a> {
    #[serde(borrow)]
    id: Text<'a>,
    name: Text<'a>,
    args: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GeminiUsage {
    prompt_token_count: Option<u64>,
    tool_use_prompt_token_count: Option<u64>,
    cached_content_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
}

fn add_part(part: &GeminiPart<'_>, reply: &mut PartialReply, listener: &dyn Listener) {
    let kind = if part.thought == Some(true) { BlockKind::Reasoning } else { BlockKind::Text };
    let block = match &part.function_call {
        Some(call) => reply.push(Block::call(&call.id, &call.name, call.args.map_or("", RawValue::get))),
        None if part.text.is_empty() && part.thought_signature.is_empty() => return,
        // A signature closes the part that it is on.
        None if reply.blocks.last().is_some_and(|last| !last.echo.is_empty()) => reply.push(Block::new(kind)),
        None => reply.last(kind),
    };
    if block.kind != BlockKind::Call {
        block.append(&part.text, listener);
    }
    block.set_echo(SIGNATURE, &part.thought_signature);
}

fn ending(candidate: &Candidate<'_>, can_continue: bool) -> Ending {
    let (reason, message) = (&*candidate.finish_reason, &*candidate.finish_message);
    let told = if message.is_empty() { reason.to_owned() } else { format!("{reason}: {message}") };
    Ending::Stop(match reason {
        "STOP" => Stop::Finished,
        "MAX_TOKENS" => Stop::Truncated,
        "CONTINUATION" if can_continue => return Ending::Paused,
        "MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" | "UNEXPECTED_TOOL_CALL" => return Ending::Invalid(told),
        "SAFETY"
        | "RECITATION"
        | "BLOCKLIST"
        | "PROHIBITED_CONTENT"
        | "SPII"
        | "MODEL_ARMOR"
        | "ESCALATION"
        | "PUP_LIMITED_DISABLED"
        | "IMAGE_SAFETY"
        | "IMAGE_PROHIBITED_CONTENT"
        | "IMAGE_RECITATION" => Stop::Refused(told),
        _ => Stop::Abnormal(told),
    })
}

/// Counts are running totals, so the last one that is stated holds. The candidates' count leaves out thoughts.
fn count(usage: &GeminiUsage, tokens: &mut Tokens) {
    let spoken = usage.candidates_token_count.unwrap_or(tokens.output.saturating_sub(tokens.reasoning));
    let prompt =
        usage.prompt_token_count.map(|count| count.saturating_add(usage.tool_use_prompt_token_count.unwrap_or(0)));
    tokens.input = prompt.unwrap_or(tokens.input);
    tokens.cached = usage.cached_content_token_count.unwrap_or(tokens.cached);
    tokens.reasoning = usage.thoughts_token_count.unwrap_or(tokens.reasoning);
    tokens.output = spoken.saturating_add(tokens.reasoning);
}
