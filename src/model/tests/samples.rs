//! One reply in every format: it thinks, says [`WORDS`], and makes two calls, the second without arguments.

use super::*;

pub(super) const WORDS: &str = "Looking \"内\" up.";
pub(super) const THOUGHT: &str = "private thought";
pub(super) const SIGNATURE: &str = "c2lnbmF0dXJl";
pub(super) const CALLS: [(&str, &str); 2] = [("look", r#"{"x":"内"}"#), ("now", "{}")];
pub(super) const TOKENS: Tokens = Tokens { input: 900, cached: 880, cache_write: 0, output: 29, reasoning: 20 };

pub(super) fn streamed(api: Api) -> String {
    let (start, end) = WORDS.split_at(8);
    sse(match api {
        Api::OpenAiChat => json!([
            chat_delta(json!({ "role": "assistant", "content": "" })),
            chat_delta(json!({ "reasoning_content": THOUGHT, "content": null })),
            chat_delta(json!({ "content": start })),
            chat_delta(json!({ "content": end })),
            chat_delta(json!({ "tool_calls": [{ "index": 0, "id": "a", "function": { "name": "look" } }] })),
            chat_delta(json!({ "tool_calls": [{ "index": 0, "function": { "arguments": "{\"x\":" } }] })),
            chat_delta(json!({ "tool_calls": [{ "index": 1, "id": "b", "function": { "name": "now" } }] })),
            chat_delta(json!({ "tool_calls": [{ "index": 0, "function": { "arguments": "\"内\"}" } }] })),
            { "choices": [{ "delta": {}, "finish_reason": "tool_calls" }] },
            { "choices": [], "usage": reply(api)["usage"] },
            "[DONE]",
        ]),
        Api::OpenAiResponses => json!([
            { "type": "response.created", "response": { "status": "in_progress", "output": [] } },
            { "type": "response.output_item.added", "item": { "type": "reasoning", "encrypted_content": "c2" } },
            { "type": "response.reasoning_summary_text.delta", "delta": THOUGHT },
            { "type": "response.output_item.done", "item": reply(api)["output"][0] },
            { "type": "response.output_text.delta", "delta": start },
            { "type": "response.something_new", "delta": true },
            { "type": "response.output_text.delta", "delta": end },
            { "type": "response.output_item.done", "item": reply(api)["output"][1] },
            { "type": "response.function_call_arguments.delta", "delta": "{" },
            { "type": "response.output_item.done", "item": reply(api)["output"][2] },
            { "type": "response.output_item.done", "item": reply(api)["output"][3] },
            { "type": "response.completed", "response": reply(api) },
        ]),
        Api::Anthropic => {
            let open = |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
            let add = |index, delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
            json!([
                { "type": "message_start", "message": { "usage": { "input_tokens": 900, "output_tokens": 1 } } },
                open(0, json!({ "type": "thinking", "thinking": "", "signature": "" })),
                add(0, json!({ "type": "thinking_delta", "thinking": THOUGHT })),
                add(0, json!({ "type": "signature_delta", "signature": SIGNATURE })),
                { "type": "ping" },
                open(1, json!({ "type": "text", "text": "" })),
                add(1, json!({ "type": "text_delta", "text": start })),
                { "type": "something_new", "delta": 7, "index": "x" },
                add(1, json!({ "type": "text_delta", "text": end })),
                open(2, json!({ "type": "tool_use", "id": "a", "name": "look", "input": {} })),
                add(2, json!({ "type": "input_json_delta", "partial_json": "{\"x\":" })),
                add(2, json!({ "type": "input_json_delta", "partial_json": "\"内\"}" })),
                open(3, json!({ "type": "tool_use", "id": "b", "name": "now" })),
                { "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": reply(api)["usage"] },
                { "type": "message_stop" },
            ])
        }
        Api::Gemini => {
            let whole = reply(api);
            let parts = whole["candidates"][0]["content"]["parts"].as_array().unwrap();
            let chunk = |part| {
                let usage = json!({ "promptTokenCount": 900, "candidatesTokenCount": 5 });
                json!({ "candidates": [{ "content": { "parts": [part] } }], "usageMetadata": usage })
            };
            let last = json!({ "content": { "parts": parts[2..] }, "finishReason": "STOP" });
            json!([
                chunk(parts[0].clone()),
                chunk(json!({ "text": start })),
                chunk(json!({ "text": end })),
                { "candidates": [last], "usageMetadata": whole["usageMetadata"] },
            ])
        }
    })
}

pub(super) fn reply(api: Api) -> Value {
    match api {
        Api::OpenAiChat => json!({
            "choices": [{ "finish_reason": "tool_calls", "message": {
                "reasoning_content": THOUGHT,
                "content": WORDS,
                "tool_calls": [
                    { "id": "a", "function": { "name": "look", "arguments": CALLS[0].1 } },
                    { "id": "b", "function": { "name": "now", "arguments": "" } },
                ],
            } }],
            "usage": {
                "prompt_tokens": 900, "prompt_tokens_details": { "cached_tokens": 880 },
                "completion_tokens": 29, "completion_tokens_details": { "reasoning_tokens": 20 },
            },
        }),
        Api::OpenAiResponses => json!({
            "status": "completed",
            "error": null,
            "output": [
                {
                    "type": "reasoning", "id": "rs_1", "encrypted_content": SIGNATURE,
                    "summary": [{ "type": "summary_text", "text": THOUGHT }],
                },
                { "type": "message", "id": "msg_1", "phase": "commentary", "content": [{ "text": WORDS }] },
                { "type": "function_call", "id": "fc_1", "call_id": "a", "name": "look", "arguments": CALLS[0].1 },
                { "type": "function_call", "id": "fc_2", "call_id": "b", "name": "now", "arguments": "{}" },
            ],
            "usage": {
                "input_tokens": 900, "input_tokens_details": { "cached_tokens": 880 },
                "output_tokens": 29, "output_tokens_details": { "reasoning_tokens": 20 },
            },
        }),
        Api::Anthropic => json!({
            "stop_reason": "tool_use",
            "content": [
                { "type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE },
                { "type": "text", "text": WORDS },
                { "type": "tool_use", "id": "a", "name": "look", "input": { "x": "内" } },
                { "type": "tool_use", "id": "b", "name": "now", "input": {} },
            ],
            "usage": {
                "input_tokens": 20, "cache_read_input_tokens": 880,
                "output_tokens": 29, "output_tokens_details": { "thinking_tokens": 20 },
            },
        }),
        Api::Gemini => json!({
            "candidates": [{ "finishReason": "STOP", "content": { "parts": [
                { "text": THOUGHT, "thought": true },
                { "text": WORDS },
                { "functionCall": { "id": "a", "name": "look", "args": { "x": "内" } }, "thoughtSignature": SIGNATURE },
                { "functionCall": { "id": "b", "name": "now" } },
            ] } }],
            "usageMetadata": {
                "promptTokenCount": 900, "cachedContentTokenCount": 880,
                "candidatesTokenCount": 9, "thoughtsTokenCount": 20,
            },
        }),
    }
}

/// A server that gives this reply to every request.
pub(super) async fn server(api: Api) -> Server {
    Server::start([Answer::ok(streamed(api))]).await
}
