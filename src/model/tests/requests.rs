//! What is sent.

use super::samples::{CALLS, SIGNATURE, THOUGHT, WORDS, server, streamed};
use super::*;
use crate::{Content, Media};

/// The request that follows the sample reply.
async fn second_request(api: Api, reasoning_from: usize) -> Seen {
    let server = server(api).await;
    let model = server.provider(api).api_key("key").model("m").unwrap();
    let messages = [vec![user("Go.")], turn(ask(&model, &()).await.unwrap().parts)].concat();
    let tools = [tool(json!({ "type": "object", "anyOf": [{ "required": ["a"] }, { "required": ["b"] }] }))];
    let request = Request { tools: &tools, reasoning_from, ..Request::new("Be brief.", &messages) };
    model.complete(request, &()).await.unwrap();
    server.last()
}

async fn sent(api: Api, profile: Profile, request: Request<'_>) -> Seen {
    let server = server(api).await;
    server.provider(api).model_with("m", profile).unwrap().complete(request, &()).await.unwrap();
    server.last()
}

fn flat() -> Value {
    json!({ "type": "object", "properties": {} })
}

#[tokio::test]
async fn a_chat_request_is_whole() {
    let seen = second_request(Api::OpenAiChat, 0).await;
    let call = |id, (name, arguments)| {
        let function = json!({ "name": name, "arguments": arguments });
        json!({ "id": id, "type": "function", "function": function })
    };
    let calls = [call("a", CALLS[0]), call("b", CALLS[1])];
    let function = json!({ "name": "look", "description": "Looks something up", "parameters": flat() });
    let expected = json!({
        "model": "m", "stream": true, "stream_options": { "include_usage": true },
        "tools": [{ "type": "function", "function": function }],
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": "Go." },
            { "role": "assistant", "content": WORDS, "reasoning_content": THOUGHT, "tool_calls": calls },
            { "role": "tool", "tool_call_id": "a", "content": "ok" },
            { "role": "tool", "tool_call_id": "b", "content": "ok" },
        ],
    });
    assert_eq!(seen.body, expected);
    assert_eq!((&*seen.path, &*seen.headers["authorization"]), ("/v1/chat/completions", "Bearer key"));
}

#[tokio::test]
async fn a_responses_request_is_whole() {
    let seen = second_request(Api::OpenAiResponses, 0).await;
    let output = &samples::reply(Api::OpenAiResponses)["output"];
    let expected = json!({
        "model": "m", "stream": true, "store": false,
        "tools": [
            {
                "type": "function", "strict": false,
                "name": "look", "description": "Looks something up", "parameters": flat(),
            },
        ],
        "input": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": "Go." },
            output[0],
            {
                "type": "message", "role": "assistant", "id": "msg_1", "status": "completed", "phase": "commentary",
                "content": [{ "type": "output_text", "annotations": [], "text": WORDS }],
            },
            output[2],
            output[3],
            { "type": "function_call_output", "call_id": "a", "output": "ok" },
            { "type": "function_call_output", "call_id": "b", "output": "ok" },
        ],
    });
    assert_eq!((&*seen.path, seen.body), ("/v1/responses", expected));
}

#[tokio::test]
async fn an_anthropic_request_is_whole() {
    let seen = second_request(Api::Anthropic, 0).await;
    let mark = json!({ "type": "ephemeral" });
    let result =
        |id| json!({ "type": "tool_result", "tool_use_id": id, "content": [{ "type": "text", "text": "ok" }] });
    let expected = json!({
        "model": "m", "stream": true, "max_tokens": 4096, "cache_control": mark,
        "tools": [
            { "name": "look", "description": "Looks something up", "input_schema": flat(), "cache_control": mark },
        ],
        "system": [{ "type": "text", "text": "Be brief.", "cache_control": mark }],
        "messages": [
            { "role": "user", "content": [{ "type": "text", "text": "Go." }] },
            { "role": "assistant", "content": samples::reply(Api::Anthropic)["content"] },
            { "role": "user", "content": [result("a"), result("b")] },
        ],
    });
    assert_eq!((&*seen.path, seen.body), ("/v1/messages", expected));
    assert_eq!((&*seen.headers["x-api-key"], &*seen.headers["anthropic-version"]), ("key", "2023-06-01"));
}

#[tokio::test]
async fn a_gemini_request_is_whole() {
    let seen = second_request(Api::Gemini, 0).await;
    let result = |id, name| json!({ "functionResponse": { "id": id, "name": name, "response": { "output": "ok" } } });
    let declared = json!({ "name": "look", "description": "Looks something up", "parametersJsonSchema": flat() });
    let expected = json!({
        "systemInstruction": { "parts": [{ "text": "Be brief." }] },
        "tools": [{ "functionDeclarations": [declared] }],
        "contents": [
            { "role": "user", "parts": [{ "text": "Go." }] },
            { "role": "model", "parts": [
                { "text": WORDS },
                { "functionCall": { "id": "a", "name": "look", "args": { "x": "内" } }, "thoughtSignature": SIGNATURE },
                { "functionCall": { "id": "b", "name": "now", "args": {} } },
            ] },
            { "role": "user", "parts": [result("a", "look"), result("b", "now")] },
        ],
    });
    assert_eq!(seen.body, expected);
    assert_eq!(
        (&*seen.path, &*seen.headers["x-goog-api-key"]),
        ("/v1beta/models/m:streamGenerateContent?alt=sse", "key")
    );
}

#[tokio::test]
async fn only_thinking_that_is_bound_to_its_prefix_is_dropped_when_that_changes() {
    for api in APIS {
        let text = second_request(api, 4).await.text;
        assert_eq!(text.contains(SIGNATURE) || text.contains(THOUGHT), api != Api::Anthropic, "{api:?}");
    }
}

#[tokio::test]
async fn no_model_is_sent_anothers_reasoning() {
    for maker in APIS {
        let messages = [vec![user("Go.")], turn(outcome(maker, streamed(maker)).await.unwrap().parts)].concat();
        for api in APIS {
            let text = sent(api, Profile::default(), Request::new("", &messages)).await.text;
            assert!(![SIGNATURE, THOUGHT, "fc_1", "msg_1"].iter().any(|own| text.contains(own)), "{text}");
            assert_eq!(text.matches("thoughtSignature").count(), usize::from(api == Api::Gemini));
        }
    }
}

#[tokio::test]
async fn reasoning_is_never_sent_without_what_followed_it() {
    for api in APIS {
        let server = server(api).await;
        let model = server.model(api);
        let thought = ask(&model, &()).await.unwrap().parts.swap_remove(0);
        let messages = [user("Go."), Message::Assistant([thought].into()), user("Again.")];
        model.complete(Request::new("", &messages), &()).await.unwrap();
        assert_eq!(history(&server.last().body).len(), 1, "{api:?}");
    }
}

#[tokio::test]
async fn illegal_ids_names_and_arguments_are_made_harmless() {
    let messages = [
        vec![user("Go.")],
        turn(vec![call("functions.Bash:0", "a b", "{\"x\": oops"), call("call_4_0", "", "[1]")]),
        turn(vec![call("functions.Bash:0", "look", "{}"), call("", "look", "{}")]),
    ]
    .concat();
    let body = sent(Api::Anthropic, Profile::default(), Request::new("", &messages)).await.body;
    let fields = |field: &str| {
        let blocks = history(&body).iter().flat_map(|message| message["content"].as_array().unwrap());
        blocks.filter_map(|block| block.get(field)).cloned().collect::<Value>()
    };
    assert_eq!(fields("id"), json!(["call_1_0", "call_4_0", "call_4_0x", "call_4_1"]));
    assert_eq!(fields("tool_use_id"), fields("id"));
    assert_eq!((fields("name"), fields("input")), (json!(["a_b", "_", "look", "look"]), json!([{}, {}, {}, {}])));
    let chat = sent(Api::OpenAiChat, Profile::default(), Request::new("", &messages)).await;
    assert_eq!((chat.text.matches("functions.Bash:0").count(), chat.text.contains("oops")), (2, false));
}

#[tokio::test]
async fn a_kept_body_is_byte_for_byte_the_one_built_after_a_restart() {
    let mut routes = Vec::new();
    for api in APIS {
        let server = server(api).await;
        routes.push((server.model(api), server));
    }
    let (scratch, tools, mut messages) = (Scratch::default(), [tool(flat())], vec![user("Go.")]);
    for (model, server) in routes.iter().flat_map(|route| [route; 2]).chain(&routes[..2]) {
        let request = Request { tools: &tools, ..Request::new("Be brief.", &messages) };
        model.complete(Request { scratch: Some(&scratch), ..request }, &()).await.unwrap();
        let reply = model.complete(request, &()).await.unwrap();
        let seen = server.seen();

        assert_eq!(seen[seen.len() - 2].text, seen[seen.len() - 1].text);
        assert!(history(&seen[seen.len() - 1].body).starts_with(history(&seen[0].body)));
        messages.extend(turn(reply.parts));
    }
}

#[tokio::test]
async fn the_cache_is_pointed_back_past_a_wide_turn() {
    let server = server(Api::Anthropic).await;
    let (model, scratch, mut messages) = (server.model(Api::Anthropic), Scratch::default(), vec![user("Go.")]);
    for width in [12, 1, 1] {
        model.complete(Request { scratch: Some(&scratch), ..Request::new("", &messages) }, &()).await.unwrap();
        messages.extend(turn(vec![call("", "look", "{}"); width]));
    }
    let marked = |seen: &Seen| seen.body["messages"][0]["content"][0]["cache_control"].is_object();
    assert_eq!(server.seen().iter().map(marked).collect::<Vec<_>>(), [false, true, false]);
}

#[tokio::test]
async fn settings_and_schemas_go_under_each_formats_names() {
    let schema = json!({ "type": "object", "properties": { "a": { "type": "string" } }, "required": ["a"] });
    let mut closed = schema.clone();
    closed["additionalProperties"] = false.into();
    let settings = Settings {
        max_output_tokens: Some(8000),
        temperature: Some(0.5),
        reasoning_effort: Some("low".into()),
        ..Settings::default()
    };
    let messages = [user("Go.")];
    let request = Request { settings: &settings, output_schema: Some(&schema), ..Request::new("", &messages) };
    let format = json!({ "name": "answer", "schema": closed, "strict": true });
    let expected = [
        json!({
            "max_tokens": 8000, "temperature": 0.5, "reasoning_effort": "low",
            "response_format": { "type": "json_schema", "json_schema": format },
        }),
        json!({
            "max_output_tokens": 8000, "temperature": 0.5, "reasoning": { "effort": "low" },
            "text": { "format": { "type": "json_schema", "name": "answer", "schema": closed, "strict": true } },
        }),
        json!({
            "max_tokens": 8000, "temperature": 0.5, "thinking": { "type": "adaptive", "display": "summarized" },
            "output_config": { "effort": "low", "format": { "type": "json_schema", "schema": closed } },
        }),
        json!({ "generationConfig": {
            "maxOutputTokens": 8000, "temperature": 0.5,
            "thinkingConfig": { "thinkingLevel": "LOW", "includeThoughts": true },
            "responseMimeType": "application/json", "responseJsonSchema": schema,
        } }),
    ];
    for (api, expected) in APIS.into_iter().zip(expected) {
        let body = sent(api, Profile::default(), request).await.body;
        expected.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&body[name], value, "{api:?} {name}"));
    }

    let tools = [tool(flat())];
    let with_tools = sent(Api::OpenAiChat, Profile::default(), Request { tools: &tools, ..request }).await.body;
    assert!(with_tools.get("response_format").is_none());
    let budgets = Profile { thinking_budgets: Some([("low".into(), 9000)].into()), ..Profile::default() };
    let thinking = &sent(Api::Anthropic, budgets, request).await.body["thinking"];
    assert_eq!(*thinking, json!({ "type": "enabled", "budget_tokens": 6000 }));
}

#[tokio::test]
async fn a_choice_of_tool_goes_under_each_formats_names_and_only_with_tools() {
    let (tools, messages) = ([tool(flat())], [user("Go.")]);
    let name = &*tools[0].name;
    let gemini = |config| json!({ "functionCallingConfig": config });
    for (tool_choice, expected) in [
        (
            crate::model::ToolChoice::tool(name),
            [
                json!({ "type": "function", "function": { "name": name } }),
                json!({ "type": "function", "name": name }),
                json!({ "type": "tool", "name": name }),
                gemini(json!({ "mode": "ANY", "allowedFunctionNames": [name] })),
            ],
        ),
        (
            crate::model::ToolChoice::Required,
            [json!("required"), json!("required"), json!({ "type": "any" }), gemini(json!({ "mode": "ANY" }))],
        ),
    ] {
        let settings = Settings { tool_choice, ..Settings::default() };
        let bare = Request { settings: &settings, ..Request::new("", &messages) };
        for (api, expected) in APIS.into_iter().zip(expected) {
            for (request, expected) in [(Request { tools: &tools, ..bare }, Some(&expected)), (bare, None)] {
                let body = sent(api, Profile::default(), request).await.body;
                assert_eq!(body.get("tool_choice").or(body.get("toolConfig")), expected, "{api:?}");
            }
        }
    }
}

#[tokio::test]
async fn extra_fields_and_headers_are_merged_in() {
    let server = server(Api::OpenAiChat).await;
    let provider = Provider::new("extra", Api::OpenAiChat, format!("{}/openai/?api-version=1", server.url))
        .header("X-Team", "blue")
        .body_field("stream_options", json!({ "more": true }))
        .body_field("max_tokens", Value::Null);
    let model = provider.model_with("m", Profile { max_output_tokens: Some(99), ..Profile::default() }).unwrap();
    ask(&model, &()).await.unwrap();
    let Seen { path, headers, body, .. } = server.last();
    assert_eq!((&*path, &*headers["x-team"]), ("/openai/chat/completions?api-version=1", "blue"));
    assert_eq!(
        (&body["stream_options"], body.get("max_tokens")),
        (&json!({ "include_usage": true, "more": true }), None)
    );
    assert!(!headers.contains_key("authorization"));
}

#[tokio::test]
async fn attachments_reach_the_model_or_leave_a_note() {
    let pdf = Media::from_bytes(b"%PDF-1.7 %%EOF").unwrap();
    let image = Media::from_url("https://example.com/a.png").unwrap();
    let mut messages = [
        vec![Message::User(Content::from("Read this.").attach(pdf))],
        turn(vec![call("a", "look", "{}"), call("b", "look", "{}")]),
    ]
    .concat();
    if let Message::Tool(result) = &mut messages[2] {
        result.content = Content::from("").attach(image);
    }
    for api in APIS {
        let Seen { text, body, .. } = sent(api, Profile::default(), Request::new("", &messages)).await;
        assert!(text.find("JVBERi0xLjcgJSVFT0Y=").unwrap() < text.find("Read this.").unwrap(), "{text}");
        assert!(text.contains("application/pdf") && text.contains("https://example.com/a.png"), "{text}");
        if api == Api::OpenAiChat {
            let roles: Value = history(&body).iter().map(|message| message["role"].clone()).collect();
            assert_eq!(roles, json!(["user", "assistant", "tool", "tool", "user"]));
        }
        let blind = Profile { images: Some(false), pdfs: Some(false), ..Profile::default() };
        let text = sent(api, blind, Request::new("", &messages)).await.text;
        assert!(!text.contains("JVBER") && !text.contains("example.com") && text.matches("left out").count() == 2);
    }
}

#[tokio::test]
async fn whatever_a_wrapper_changes_reaches_the_wire() {
    let old = [vec![user("Go.")], turn(vec![call("a", "look", "{}")])].concat();
    let grown = [old.clone(), turn(vec![call("b", "look", "{}")])].concat();
    let mut redacted = grown.clone();
    if let Message::Tool(result) = &mut redacted[2] {
        result.content = "no".into();
    }
    let (slid, joined) = ([&grown[..1], &grown[3..]].concat(), [old.clone(), vec![user("And?")]].concat());
    let (tools, other_tools) = ([tool(flat())], [tool(json!({ "properties": { "x": {} } }))]);
    for api in APIS {
        let server = server(api).await;
        let model = server.model(api);
        let first = Request { tools: &tools, ..Request::new("Be brief.", &old) };
        let next = Request { messages: &grown, ..first };
        let edits = [&redacted[..], &slid, &joined, &old[..1]].map(|messages| Request { messages, ..next });
        for edited in
            edits.into_iter().chain([Request { system: "Be kind..", ..next }, Request { tools: &other_tools, ..next }])
        {
            let scratch = Scratch::default();
            for request in [first, edited] {
                model.complete(Request { scratch: Some(&scratch), ..request }, &()).await.unwrap();
            }
            let kept = server.last().text;
            model.complete(edited, &()).await.unwrap();
            assert_eq!(kept, server.last().text);
        }
    }
}

#[tokio::test]
async fn digits_and_the_order_of_arguments_are_kept_both_ways() {
    const ARGUMENTS: &str = r#"{"z":25000000000000000001,"a":0.123456789012345678}"#;
    for api in APIS {
        // Each format is sent the object itself, which some servers do in place of a string.
        let whole = samples::reply(api).to_string().replace(&json!(CALLS[0].1).to_string(), CALLS[0].1);
        let reply = outcome(api, whole.replace(CALLS[0].1, ARGUMENTS)).await.unwrap();
        assert_eq!(calls(&reply)[0].1, ARGUMENTS, "{api:?}");
        let messages = [vec![user("Go.")], turn(reply.parts)].concat();
        let text = sent(api, Profile::default(), Request::new("", &messages)).await.text;
        assert!(text.replace('\\', "").contains(ARGUMENTS), "{text}");
    }
}

#[tokio::test]
async fn schemas_keep_the_order_of_their_fields_and_their_digits() {
    let written = r#"{"type":"object","required":["why","answer"],"properties":{
        "why":{"type":"array","title":"Why","items":{"type":"string"}},"answer":{"type":"integer","const":1234567890123456789}}}"#;
    let schema: Value = serde_json::from_str(written).unwrap();
    let (tools, messages) = ([tool(json!({ "anyOf": [schema] }))], [user("Go.")]);
    let request = Request { tools: &tools, output_schema: Some(&schema), ..Request::new("", &messages) };
    for api in APIS {
        let profile = Profile { structured_output: Some(StructuredOutput::Schema), ..Profile::default() };
        let text = sent(api, profile, request).await.text;
        assert_eq!(text.matches(r#""properties":{"why""#).count(), 2, "{text}");
        assert_eq!(text.matches("1234567890123456789").count(), 2, "{text}");
    }
}
