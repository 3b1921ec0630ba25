//! What servers that imitate Chat Completions really send.

use super::*;

async fn after(deltas: Value) -> Reply {
    let events = deltas.as_array().unwrap().iter().cloned().map(chat_delta).chain(["[DONE]".into()]);
    outcome(Api::OpenAiChat, sse(events.collect())).await.unwrap()
}

fn piece(index: Value, id: &str, name: &str, arguments: Value) -> Value {
    json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] })
}

#[tokio::test]
async fn calls_are_told_apart_however_they_are_numbered() {
    let (a, b) = (r#"{"x":1}"#, r#"{"x":2}"#);
    for deltas in [
        json!([piece(json!(0), "a", "look", json!(a)), piece(json!(0), "b", "look", json!(b))]),
        json!([piece(json!(0), "", "look", json!(a)), piece(json!(0), "", "look", json!(b))]),
        json!([piece(json!(null), "", "look", json!({ "x": 1 })), piece(json!(null), "", "look", json!({ "x": 2 }))]),
        json!([piece(json!(1), "same", "look", json!(a)), piece(json!(2), "same", "look", json!(b))]),
        json!([
            piece(json!(0), "a", "look", json!("{\"x\"")),
            piece(json!(0), "a", "look", json!(":1}")),
            piece(json!(1), "b", "lo", json!("")),
            piece(json!(1), "", "ok", json!(b)),
            piece(json!(2), "", "", json!("")),
        ]),
    ] {
        assert_eq!(calls(&after(deltas.clone()).await), [("look", a), ("look", b)], "{deltas}");
    }
    let legacy = after(json!([{ "function_call": { "name": "look" } }, { "function_call": { "arguments": a } }])).await;
    assert_eq!(calls(&legacy), [("look", a)]);
}

#[tokio::test]
async fn odd_shapes_of_text_are_read() {
    let reply = after(json!([null, { "content": [{ "type": "text", "text": "4" }] }, { "content": 2 }])).await;
    assert_eq!((reply.parts, reply.stop), (vec![Part::text("42")], Stop::Finished));
    let beside = after(json!([{ "content": "\n\n" }, piece(json!(0), "a", "look", json!("{}"))])).await;
    assert_eq!(beside.parts, [call("a", "look", "{}")]);
}

#[tokio::test]
async fn what_is_no_answer_is_never_taken_for_one() {
    let partial = sse(json!([chat_delta(json!({ "content": "The total is 4" }))]));
    for api in APIS {
        for body in [&partial, "", r#"{"id": "cut"#] {
            assert_eq!(outcome(api, body).await.unwrap_err().kind, ModelErrorKind::Transient, "{api:?} {body}");
        }
        for body in [&sse(json!(["[DONE]"])), "{}"] {
            outcome(api, body).await.unwrap_err();
        }
    }
}

#[tokio::test]
async fn an_unreadable_answer_fails_at_once_with_the_reason() {
    let page = format!("<html>Sign in{}</html>", " ".repeat(100_000));
    let odd_shape = sse(json!([chat_delta(json!({})), chat_delta(json!({ "tool_calls": "x".repeat(100_000) }))]));
    for (api, body, shown) in
        APIS.map(|api| (api, &page, "<html>Sign in")).into_iter().chain([(APIS[0], &odd_shape, "invalid type")])
    {
        let server = Server::start([Answer::ok(body)]).await;
        let error = ask(&server.model(api), &()).await.unwrap_err();
        assert_eq!((error.kind, server.seen().len()), (ModelErrorKind::Permanent, 1), "{api:?}");
        assert!(error.message.contains(shown) && error.message.len() < 500, "{error}");
    }
    let garbled = sse(json!([chat_delta(json!({ "content": "So" })), "{\"choi}ces"]));
    assert_eq!(outcome(Api::OpenAiChat, garbled).await.unwrap_err().kind, ModelErrorKind::Transient);
}

#[tokio::test]
async fn reasoning_is_never_the_answer_in_any_format() {
    for (text, answer) in [
        ("Like {\"total\": 0}.\n</think>\n\n{\"total\": 120}", "{\"total\": 120}"),
        ("They greet me.</think>Hello.", "Hello."),
        ("They greet me. </think>\nHello.", "Hello."),
        ("</think>Hello.", "Hello."),
        ("<think>Hm.</think>Hello.", "Hello."),
        ("[THINK]Hm.[/THINK]Hello.", "Hello."),
        ("[THINK]Hm, and then", ""),
    ]
    .into_iter()
    .chain(
        [
            "End it with </think> and go on.",
            "End it with `</think>`.",
            "So:\n```\n</think>\n```",
            "Use <think>\nand\n</think>\naround it.",
            r#"{"tag": "a</think>b"}"#,
        ]
        .map(|mention| (mention, mention)),
    ) {
        for api in APIS {
            let body = match api {
                Api::OpenAiChat => json!({ "choices": [{ "message": { "content": text } }] }),
                Api::OpenAiResponses => {
                    json!({ "status": "completed", "output": [{ "type": "message", "content": [{ "text": text }] }] })
                }
                Api::Anthropic => json!({ "content": [{ "type": "text", "text": text }] }),
                Api::Gemini => {
                    json!({ "candidates": [{ "finishReason": "STOP", "content": { "parts": [{ "text": text }] } }] })
                }
            };
            let (server, heard) = (Server::start([Answer::ok(body.to_string())]).await, Heard::default());
            let reply = ask(&server.model(api), &heard).await.unwrap();
            assert_eq!((&*Part::text_of(&reply.parts), &**heard.text.lock()), (answer, answer), "{api:?} {text}");
        }
    }
}

#[tokio::test]
async fn reasoning_among_the_parts_of_the_content_is_reasoning() {
    let words = json!([{ "type": "text", "text": "Hm." }]);
    for part in [
        json!({ "type": "thinking", "thinking": words }),
        json!({ "type": "reasoning", "summary": words }),
        json!({ "type": "reasoning_text", "text": "Hm." }),
    ] {
        let reply =
            after(json!([{ "content": [part, { "type": "text", "text": "Hel" }] }, { "content": "lo." }])).await;
        assert_eq!(reply.parts, [Part::Reasoning { text: "Hm.".into(), echo: None }, Part::text("Hello.")]);
    }
}

#[tokio::test]
async fn usage_is_the_last_stated_and_is_estimated_if_none_is() {
    let chunk = |usage| json!({ "choices": [{ "delta": { "content": "word" } }], "usage": usage });
    let running = sse(json!([
        chunk(json!({ "prompt_tokens": 50, "completion_tokens": 1, "prompt_cache_hit_tokens": 40 })),
        chunk(json!({ "prompt_tokens": 50, "completion_tokens": 2, "total_tokens": 59 })),
        { "choices": null, "usage": null },
        "[DONE]",
    ]));
    let tokens = outcome(Api::OpenAiChat, running).await.unwrap().tokens;
    assert_eq!(tokens, Tokens { input: 50, cached: 40, output: 9, ..Tokens::default() });
    let tokens = after(json!([{ "content": "twelve bytes" }])).await.tokens;
    assert_eq!(tokens, Tokens { input: 1, output: 3, ..Tokens::default() });
}

#[tokio::test]
async fn a_prompt_that_was_silently_cut_is_no_answer() {
    let answer = |read: u64| {
        let usage = json!({ "prompt_tokens": read, "completion_tokens": 1 });
        Answer::ok(json!({ "choices": [{ "message": { "content": "Hi" } }], "usage": usage }).to_string())
    };
    let server = Server::start([answer(17_000), answer(2051)]).await;
    let (model, messages) = (server.model(Api::OpenAiChat), [user(&"word ".repeat(16_000))]);
    for stop in [Stop::Finished, Stop::PromptCut { window: 2048 }] {
        assert_eq!(model.complete(Request::new("", &messages), &()).await.unwrap().stop, stop);
    }
}

#[tokio::test]
async fn reasoning_goes_back_the_way_it_came() {
    let detail = |text, signature| {
        let format = "anthropic-claude-v1";
        json!({ "type": "reasoning.text", "index": 0, "format": format, "text": text, "signature": signature })
    };
    let extra = json!({ "google": { "thought_signature": "c2ln" } });
    let mut signed = piece(json!(0), "a", "look", json!("{}"));
    signed["tool_calls"][0]["extra_content"] = extra.clone();
    let routed = json!([
        { "reasoning": "Hm", "reasoning_details": [detail("Hm", "")] },
        { "reasoning": "m.", "reasoning_details": [detail("m.", "c2ln")] },
    ]);
    for (deltas, reasoning_from, pointer, expected) in [
        (routed.clone(), 0, "/reasoning", json!("Hmm.")),
        (routed.clone(), 0, "/reasoning_details", json!([detail("Hmm.", "c2ln")])),
        (routed, 3, "/reasoning_details", json!(null)),
        (json!([{ "content": "<think>Hmm.</think>So." }]), 0, "/content", json!("<think>Hmm.</think>So.")),
        (json!([]), 0, "/tool_calls/0/extra_content", extra),
        (json!([]), 0, "/reasoning_content", json!("")),
    ] {
        let events = deltas.as_array().unwrap().iter().chain([&signed]).cloned().map(chat_delta);
        let server = Server::start([Answer::ok(sse(events.chain(["[DONE]".into()]).collect()))]).await;
        let profile = Profile { needs_reasoning_content: Some(true), ..Profile::default() };
        let model = server.provider(Api::OpenAiChat).model_with("m", profile).unwrap();
        let messages = [vec![user("Go.")], turn(ask(&model, &()).await.unwrap().parts)].concat();
        model.complete(Request { reasoning_from, ..Request::new("", &messages) }, &()).await.unwrap();
        assert_eq!(server.last().body["messages"][1].pointer(pointer).unwrap_or(&Value::Null), &expected, "{pointer}");
    }
}
