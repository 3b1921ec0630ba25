//! Tests against a real server, such as llama.cpp, that speaks three formats at `GREENROOM_TEST_SERVER`.

use super::*;

fn models() -> Vec<RemoteModel> {
    let url =
        std::env::var("GREENROOM_TEST_SERVER").expect("GREENROOM_TEST_SERVER is set, as in http://127.0.0.1:8080");
    let providers = [Api::OpenAiChat, Api::OpenAiResponses, Api::Anthropic].map(|api| Provider::new("live", api, &url));
    let both_ways =
        providers.into_iter().flat_map(|provider| [true, false].map(|stream| provider.clone().stream(stream)));
    both_ways.map(|provider| provider.max_retries(0).model("local").unwrap()).collect()
}

#[tokio::test]
#[ignore = "needs a model server at GREENROOM_TEST_SERVER"]
async fn a_real_model_calls_a_tool_and_reports_its_result() {
    let parameters = json!({ "type": "object", "properties": { "path": { "type": "string" } }, "required": ["path"] });
    let tools = [Arc::new(ToolSpec { name: "read_file".into(), description: "Read a text file".into(), parameters })];
    let settings = Settings { max_output_tokens: Some(60), temperature: Some(0.0), ..Settings::default() };
    for (route, model) in models().into_iter().enumerate() {
        let (code, scratch) = (rand::random_range(1000..10_000).to_string(), Scratch::default());
        let next = async |messages: &[Message]| {
            let request =
                Request { tools: &tools, settings: &settings, scratch: Some(&scratch), ..Request::new("", messages) };
            model.complete(request, &()).await.unwrap()
        };
        let mut messages = vec![user("Hello."), Message::Assistant([Part::text("Hello!")].into())];
        messages.push(user("Read the file notes.txt and tell me the door code."));
        let reply = next(&messages).await;
        assert_eq!(calls(&reply).first().map(|call| call.0), Some("read_file"), "route {route}: {reply:?}");
        messages.extend(turn(reply.parts));
        if let Some(Message::Tool(result)) = messages.last_mut() {
            result.content = format!("The door code is {code}.").into();
        }
        let reply = next(&messages).await;
        assert!(Part::text_of(&reply.parts).contains(&code) && reply.tokens.input > 50, "route {route}: {reply:?}");
    }
}

#[tokio::test]
#[ignore = "needs a model server at GREENROOM_TEST_SERVER, with a window under 100,000 tokens"]
async fn a_real_server_reports_overflow_and_truncation() {
    let (long, short) = ([user(&"word ".repeat(100_000))], [user("Count from one to fifty.")]);
    let settings = Settings { max_output_tokens: Some(3), ..Settings::default() };
    for (route, model) in models().into_iter().enumerate() {
        let error = model.complete(Request::new("", &long), &()).await.unwrap_err();
        assert!(matches!(error.kind, ModelErrorKind::Overflow { window: Some(_) }), "route {route}: {error}");
        let reply = model.complete(Request { settings: &settings, ..Request::new("", &short) }, &()).await.unwrap();
        assert_eq!(reply.stop, Stop::Truncated, "route {route}");
    }
}
