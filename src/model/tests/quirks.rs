//! What single servers want of a request, from their presets or their refusals.

use super::samples::{server, streamed};
use super::*;
use crate::{Content, Media};

const CHAT: Api = Api::OpenAiChat;

fn said(text: &str) -> Message {
    Message::Assistant([Part::text(text)].into())
}

/// The first letter of each role.
fn roles(seen: &Seen) -> String {
    history(&seen.body).iter().map(|message| &message["role"].as_str().unwrap_or("-")[..1]).collect()
}

/// Words after results, as a run that was cancelled leaves them.
fn interrupted() -> Vec<Message> {
    [vec![user("Go.")], turn(vec![call("functions.look:0", "look", "{}")]), vec![user("Stop.")]].concat()
}

/// The requests for two replies from a server that refuses the first in these words.
async fn after_refusal(status: u16, words: &str, request: Request<'_>) -> Vec<Seen> {
    let server =
        Server::start([Answer::error(status, "invalid_request_error", words), Answer::ok(streamed(CHAT))]).await;
    let model = server.provider(CHAT).max_retries(0).model("m").unwrap();
    for _ in 0..2 {
        model.complete(request, &()).await.unwrap();
    }
    let seen = server.seen();
    assert_eq!((seen.len(), &seen[1].text), (3, &seen[2].text), "what worked is remembered");
    seen
}

#[tokio::test]
async fn neighbours_are_always_merged_and_no_turn_is_added_unasked() {
    let messages = [vec![user("One."), user("Two."), said("Three."), said("Four.")], interrupted()].concat();
    for (api, expected) in APIS.into_iter().zip(["uauatu", "uau--u", "uauau", "umumuu"]) {
        let server = server(api).await;
        server.model(api).complete(Request::new("", &messages), &()).await.unwrap();
        let seen = server.last();
        // Responses has an item for each piece of a reply.
        assert_eq!(roles(&seen).replace("aa", "a"), expected, "{}", seen.text);
        let places = ["One.", "Two.", "Three.", "Four.", "Go.", "Stop."].map(|word| seen.text.find(word).unwrap());
        assert!(places.is_sorted(), "{}", seen.text);
    }
}

#[tokio::test]
async fn any_history_alternates_where_the_profile_says_so() {
    let mut pictured = turn(vec![call("a", "look", "{}")]);
    if let Message::Tool(result) = &mut pictured[1] {
        result.content = Content::from("").attach(Media::from_url("https://example.com/a.png").unwrap());
    }
    let pieces = [vec![user("Go.")], vec![said("So.")], turn(vec![call("", "look", "{}"); 2]), pictured];
    let server = server(CHAT).await;
    let model =
        server.provider(CHAT).model_with("m", Profile { alternating_roles: Some(true), ..Profile::default() }).unwrap();
    for choice in 0..pieces.len().pow(3) {
        let messages = [choice % 4, choice / 4 % 4, choice / 16, 0].map(|piece| &pieces[piece][..]).concat();
        model.complete(Request::new("", &messages), &()).await.unwrap();
        let roles = roles(&server.last());
        assert!(roles.starts_with('u') && !["uu", "aa", "tu"].iter().any(|pair| roles.contains(pair)), "{roles}");
    }
}

#[tokio::test]
async fn a_refusal_of_the_order_of_roles_is_mended_in_any_words() {
    for (status, words) in
        [(400, "Unexpected role 'user' after role 'tool'"), (500, "roles must alternate"), (400, "No.")]
    {
        let seen = after_refusal(status, words, Request::new("", &interrupted())).await;
        assert_eq!([roles(&seen[0]), roles(&seen[1])], ["uatu", "uatau"]);
    }
}

#[tokio::test]
async fn a_change_that_did_not_help_is_tried_once_and_not_kept() {
    let server = Server::start([Answer::error(400, "invalid_request_error", "No.")]).await;
    let model = server.model(CHAT);
    for _ in 0..2 {
        assert!(model.complete(Request::new("", &interrupted()), &()).await.unwrap_err().unexplained);
    }
    assert_eq!(server.seen().iter().map(roles).collect::<Vec<_>>(), ["uatu", "uatau", "uatu", "uatau"]);
}

#[tokio::test]
async fn other_refusals_that_name_their_remedy_are_mended() {
    let messages = interrupted();
    let request = Request::new("Be brief.", &messages);
    let folded = after_refusal(500, "System role not supported", request).await;
    assert_eq!(folded[1].body["messages"][0], json!({ "role": "user", "content": "Be brief.\n\nGo." }));
    let filled = after_refusal(400, "thinking is enabled but reasoning_content is missing", request).await;
    assert_eq!(filled[1].body["messages"][2]["reasoning_content"], "");
    let short = after_refusal(400, "Tool call id must be a-z, A-Z, 0-9, with a length of 9.", request).await;
    let id = short[1].body["messages"][2]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(
        id.len() == 9 && id.chars().all(char::is_alphanumeric) && short[1].body["messages"][3]["tool_call_id"] == id
    );
}

#[tokio::test]
async fn an_output_limit_that_leaves_no_room_for_a_prompt_is_lowered() {
    let (settings, messages) = (Settings { max_output_tokens: Some(32_000), ..Settings::default() }, [user("Go.")]);
    let request = Request { settings: &settings, ..Request::new("", &messages) };
    let seen = after_refusal(400, "This model's maximum context length is 8192 tokens.", request).await;
    assert_eq!(seen[1].body["max_tokens"], 4096);
}

#[tokio::test]
async fn each_preset_sends_what_its_vendor_wants() {
    let settings = Settings { reasoning_effort: Some("none".into()), ..Settings::default() };
    let mut messages = interrupted();
    messages[0] = Message::User(Content::from("See.").attach(Media::from_url("https://example.com/a.png").unwrap()));
    for (preset, name, pointer, expected) in [
        ("openrouter", "anthropic/claude-sonnet-5.6", "/cache_control/type", json!("ephemeral")),
        ("openrouter", "qwen/qwen3", "/cache_control", json!(null)),
        ("moonshot", "", "/messages/1/reasoning_content", json!("")),
        ("deepseek", "deepseek-flash", "/messages/0/content/0/type", json!("image_url")),
        ("deepseek", "deepseek-v4-pro", "/messages/0/content/0/type", json!(null)),
        ("anthropic", "", "/thinking/type", json!("adaptive")),
        ("anthropic", "", "/output_config/effort", json!("low")),
        ("anthropic", "claude-haiku-4-5", "/thinking/type", json!("disabled")),
        ("openai", "", "/reasoning/effort", json!("low")),
        ("gemini", "", "/generationConfig/thinkingConfig/thinkingLevel", json!("LOW")),
        ("mistral", "", "/stream_options", json!(null)),
        ("groq", "", "/model", json!("openai/gpt-oss-120b")),
        ("xai", "", "/model", json!("grok-4.7")),
        ("lmstudio", "qwen3", "/stream_options/include_usage", json!(true)),
    ] {
        let api = Catalog::default().providers().find(|(known, _)| *known == preset).unwrap().1.api.unwrap();
        let server = server(api).await;
        let request = Request { settings: &settings, ..Request::new("", &messages) };
        server.preset(preset).model(name).unwrap().complete(request, &()).await.unwrap();
        assert_eq!(server.last().body.pointer(pointer).unwrap_or(&Value::Null), &expected, "{preset}:{name} {pointer}");
    }
}

#[tokio::test]
async fn a_server_that_takes_no_choice_of_tool_is_told_in_words() {
    let (tools, messages) = ([tool(json!({ "type": "object" }))], [user("Go.")]);
    let settings = Settings { tool_choice: crate::model::ToolChoice::Required, ..Settings::default() };
    let request = Request { tools: &tools, settings: &settings, ..Request::new("", &messages) };
    let seen = after_refusal(400, "tool_choice is not supported", request).await;
    assert!(seen[1].body.get("tool_choice").is_none() && seen[1].text.contains("Call one of your tools now."));
}
