//! Stop reasons, and replies that take several requests.

use super::samples::{TOKENS, WORDS, reply};
use super::*;

fn ending_with(api: Api, reason: &str) -> Value {
    let mut reply = reply(api);
    match api {
        Api::OpenAiChat => reply["choices"][0]["finish_reason"] = reason.into(),
        Api::Anthropic => reply["stop_reason"] = reason.into(),
        Api::Gemini => reply["candidates"][0]["finishReason"] = reason.into(),
        Api::OpenAiResponses => {
            reply["status"] = "incomplete".into();
            reply["incomplete_details"] = json!({ "reason": reason });
        }
    }
    reply
}

#[tokio::test]
async fn a_reply_that_did_not_finish_keeps_its_usage_and_loses_its_calls() {
    let (refused, abnormal) = (|text: &str| Stop::Refused(text.into()), |text: &str| Stop::Abnormal(text.into()));
    for (api, reason, stop) in [
        (Api::OpenAiChat, "length", Stop::Truncated),
        (Api::OpenAiChat, "content_filter", refused("content_filter")),
        (Api::OpenAiChat, "brand_new", abnormal("brand_new")),
        (Api::OpenAiResponses, "max_output_tokens", Stop::Truncated),
        (Api::OpenAiResponses, "content_filter", refused("content_filter")),
        (Api::OpenAiResponses, "steered", abnormal("steered")),
        (Api::Anthropic, "max_tokens", Stop::Truncated),
        (Api::Anthropic, "model_context_window_exceeded", Stop::WindowFull),
        (Api::Anthropic, "refusal", refused("refusal")),
        (Api::Anthropic, "server_timeout", abnormal("server_timeout")),
        (Api::Gemini, "MAX_TOKENS", Stop::Truncated),
        (Api::Gemini, "RECITATION", refused("RECITATION")),
        (Api::Gemini, "TOO_MANY_TOOL_CALLS", abnormal("TOO_MANY_TOOL_CALLS")),
        (Api::Gemini, "CONTINUATION", abnormal("CONTINUATION")),
    ] {
        let reply = outcome(api, ending_with(api, reason).to_string()).await.unwrap();
        assert_eq!((&reply.stop, reply.tokens, calls(&reply)), (&stop, TOKENS, vec![]), "{api:?} {reason}");
    }
}

#[tokio::test]
async fn a_responses_stream_cut_inside_a_call_is_truncated() {
    let end = json!({ "incomplete_details": { "reason": "max_output_tokens" }, "usage": { "output_tokens": 16 } });
    let stream = sse(json!([
        { "type": "response.output_item.added", "item": { "type": "function_call", "name": "look", "call_id": "a" } },
        { "type": "response.function_call_arguments.delta", "delta": "{\"x\":\"ab" },
        { "type": "response.incomplete", "response": end },
    ]));
    let reply = outcome(Api::OpenAiResponses, stream).await.unwrap();
    assert_eq!((reply.stop, reply.tokens.output, reply.parts), (Stop::Truncated, 16, vec![]));
}

#[tokio::test]
async fn a_refusal_in_words_or_of_the_prompt_is_a_refusal() {
    let item = json!({ "type": "message", "content": [{ "type": "refusal", "refusal": "No." }] });
    let details = json!({ "category": "cyber", "explanation": null });
    for (api, body, reason) in [
        (Api::OpenAiChat, json!({ "choices": [{ "message": { "refusal": "No." }, "finish_reason": "stop" }] }), "No."),
        (Api::OpenAiResponses, json!({ "status": "completed", "output": [item] }), "No."),
        (Api::Anthropic, json!({ "content": [], "stop_reason": "refusal", "stop_details": details }), "refusal: cyber"),
        (Api::Gemini, json!({ "promptFeedback": { "blockReason": "SAFETY" } }), "the prompt was blocked: SAFETY"),
    ] {
        assert_eq!(outcome(api, body.to_string()).await.unwrap().stop, Stop::Refused(reason.into()));
    }
}

#[tokio::test]
async fn a_slip_is_asked_again_and_both_attempts_are_billed() {
    let slips = [
        (Api::Anthropic, "schema_enforcement_failed"),
        (Api::Gemini, "MALFORMED_FUNCTION_CALL"),
        (Api::OpenAiChat, "insufficient_system_resource"),
    ];
    let checks = slips.map(async |(api, reason)| {
        let server =
            Server::start([ending_with(api, reason), reply(api)].map(|body| Answer::ok(body.to_string()))).await;
        let price = Some(Price { cached: Some(0.5), ..Price::new(2.0, 10.0) });
        let model = server.provider(api).model_with("m", Profile { price, ..Profile::default() }).unwrap();
        let reply = ask(&model, &()).await.unwrap();
        // Twice 20 tokens at $2, 880 at $0.50 and 29 at $10 a million.
        assert_eq!((calls(&reply).len(), reply.tokens.input, reply.cost), (2, 1800, Some(crate::Cost::usd(0.00154))));
    });
    futures::future::join_all(checks).await;
}

#[tokio::test]
async fn a_paused_turn_is_sent_back_unchanged_and_only_so_often() {
    let search = json!({ "type": "server_tool_use", "id": "s", "name": "web_search", "input": { "q": "a" } });
    let content =
        json!([{ "type": "redacted_thinking", "data": "opaque" }, search, { "type": "text", "text": "So: " }]);
    let paused = Answer::ok(json!({ "content": content, "stop_reason": "pause_turn" }).to_string());
    let server = Server::start([paused.clone(), Answer::ok(samples::streamed(Api::Anthropic)), paused]).await;
    let reply = ask(&server.model(Api::Anthropic), &()).await.unwrap();
    assert_eq!((Part::text_of(&reply.parts), reply.stop), (format!("So: {WORDS}"), Stop::Finished));
    assert_eq!(server.last().body["messages"][1], json!({ "role": "assistant", "content": content }));
    assert!(matches!(ask(&server.model(Api::Anthropic), &()).await.unwrap().stop, Stop::Abnormal(_)));
    assert_eq!(server.seen().len(), 2 + 9);
}

#[tokio::test]
async fn a_gemini_continuation_is_followed_and_joined() {
    let usage = json!({ "promptTokenCount": 10, "candidatesTokenCount": 2 });
    let first = sse(json!([
        { "candidates": [{ "content": { "parts": [{ "text": "One " }] }, "continuationToken": "dG9r" }] },
        { "candidates": [{ "finishReason": "CONTINUATION" }], "usageMetadata": usage },
    ]));
    let rest = json!({ "content": { "parts": [{ "text": "two." }] }, "finishReason": "STOP" });
    let second = sse(json!([{ "candidates": [rest], "usageMetadata": usage }]));
    let server = Server::start([first, second].map(Answer::ok)).await;
    let reply = ask(&server.model(Api::Gemini), &()).await.unwrap();
    assert_eq!((reply.parts, reply.tokens.input), (vec![Part::text("One two.")], 20));
    assert_eq!(
        server.last().body,
        json!({ "contents": server.seen()[0].body["contents"], "continuationToken": "dG9r" })
    );
}

#[tokio::test]
async fn counts_correct_a_local_servers_stop_reason() {
    let server = samples::server(Api::OpenAiResponses).await;
    let profile = Profile { max_output_tokens: Some(TOKENS.output), ..Profile::default() };
    let capped = server.provider(Api::OpenAiResponses).model_with("m", profile).unwrap();
    assert_eq!(ask(&capped, &()).await.unwrap().stop, Stop::Truncated);

    let mut full = ending_with(Api::OpenAiChat, "length");
    full["usage"] = json!({ "prompt_tokens": 4000, "completion_tokens": 96 });
    assert_eq!(outcome(Api::OpenAiChat, full.to_string()).await.unwrap().stop, Stop::WindowFull);
}
