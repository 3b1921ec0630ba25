//! Faults on the way to a reply.

use std::time::Duration;

use super::samples::{WORDS, streamed};
use super::*;
use crate::Media;

const CHAT: Api = Api::OpenAiChat;

#[tokio::test]
async fn an_error_inside_a_stream_voids_the_text_and_is_retried() {
    let checks = APIS.map(async |api| {
        let error = json!({ "code": 503, "type": "overloaded_error", "message": "Overloaded" });
        let failure = match api {
            Api::OpenAiChat => sse(json!([{ "error": error }])),
            Api::OpenAiResponses => sse(json!([{ "type": "response.failed", "response": { "error": error } }])),
            Api::Anthropic => sse(json!([{ "type": "error", "error": error }])),
            Api::Gemini => format!("{:#}\n", json!({ "error": error })),
        };
        let whole = streamed(api);
        let start = whole.find("Looking").and_then(|word| Some(word + whole[word..].find("\n\n")? + 2)).unwrap();
        let server = Server::start([whole[..start].to_owned() + &failure, whole].map(Answer::ok)).await;
        let heard = Heard::default();
        let reply = ask(&server.model(api), &heard).await.unwrap();
        assert_eq!((&*Part::text_of(&reply.parts), &**heard.text.lock()), (WORDS, WORDS), "{api:?}");
        assert_eq!(*heard.retries.lock(), ["overloaded_error: Overloaded"], "{api:?}");
        assert_eq!(server.seen()[0].text, server.last().text);
    });
    futures::future::join_all(checks).await;
}

#[tokio::test]
async fn retries_are_bounded_and_lasting_faults_get_none() {
    let far_off = Answer { headers: "retry-after: 3600\r\n".into(), ..Answer::error(429, "rate_limit", "Later") };
    for (answer, requests, kind, ending) in [
        (Answer::error(503, "busy", "Busy"), 4, ModelErrorKind::Transient, ":m: HTTP 503 busy: Busy (tried 4 times)"),
        (Answer::error(429, "insufficient_quota", "No credit"), 1, ModelErrorKind::Permanent, "No credit"),
        (far_off, 1, ModelErrorKind::Transient, "Later (it asks for a wait of 3600 s)"),
    ] {
        let server = Server::start([answer]).await;
        let error = ask(&server.model(CHAT), &()).await.unwrap_err();
        assert_eq!((server.seen().len(), error.kind), (requests, kind));
        assert!(error.message.ends_with(ending), "{error}");
    }
}

#[tokio::test]
async fn one_rate_limit_holds_back_every_model_of_the_provider() {
    let limited = Answer { headers: "retry-after: 0.3\r\n".into(), ..Answer::error(429, "rate_limit", "Slow down") };
    let server = Server::start([limited, Answer::ok(streamed(CHAT))]).await;
    let (first, second) = (server.provider(CHAT).max_retries(0).model("a").unwrap(), server.model(CHAT));
    ask(&first, &()).await.unwrap_err();
    ask(&second, &()).await.unwrap();
    assert!(server.last().at - server.seen()[0].at >= Duration::from_millis(300));
}

#[tokio::test]
async fn silence_times_out_but_a_slow_answer_does_not() {
    let stalled = Answer { stalls: true, ..Answer::ok(sse(json!([chat_delta(json!({ "content": "Hel" }))]))) };
    let slow = Answer { pace: Some(Duration::from_millis(60)), ..Answer::ok(streamed(CHAT)) };
    let server = Server::start([stalled, slow]).await;
    let (model, heard) = (server.provider(CHAT).timeout(Duration::from_secs(1)).model("m").unwrap(), Heard::default());
    assert_eq!(Part::text_of(&ask(&model, &heard).await.unwrap().parts), WORDS);
    assert_eq!(*heard.retries.lock(), ["timed out: nothing was heard for 1s"]);
}

#[tokio::test]
async fn a_connection_is_used_again_and_one_left_open_does_not_hold_the_reply() {
    let server = Server::start([false, true].map(|stalls| Answer { stalls, ..Answer::ok(streamed(CHAT)) })).await;
    let model = server.model(CHAT);
    ask(&model, &()).await.unwrap();
    tokio::task::yield_now().await;
    ask(&model, &()).await.unwrap();
    assert_eq!(server.seen().iter().map(|seen| seen.connection).collect::<Vec<_>>(), [0, 0]);
}

#[tokio::test]
async fn a_pooled_connection_found_dead_costs_no_retry() {
    let (good, dead) = (Answer::ok(streamed(CHAT)), Answer { hangs_up: true, ..Answer::default() });
    let server = Server::start([dead.clone(), good.clone(), dead.clone(), good, dead]).await;
    let model = server.provider(CHAT).max_retries(0).model("m").unwrap();
    for (succeeds, requests) in [(false, 1), (true, 2), (true, 4), (false, 6)] {
        assert_eq!((ask(&model, &()).await.is_ok(), server.seen().len()), (succeeds, requests));
    }
}

#[tokio::test]
async fn a_key_follows_no_redirect_and_shows_in_no_error() {
    let elsewhere = samples::server(Api::Anthropic).await;
    let redirect = Answer { status: 307, headers: format!("location: {}\r\n", elsewhere.url), ..Answer::default() };
    let server = Server::start([redirect, Answer::error(401, "auth", "Bad key sk-retries-4711")]).await;
    let model = server.provider(Api::Anthropic).api_key("sk-retries-4711\n").model("m").unwrap();
    assert!(ask(&model, &()).await.unwrap_err().message.contains("redirects are not followed"));
    assert!(elsewhere.seen().is_empty());
    assert!(ask(&model, &()).await.unwrap_err().message.ends_with("Bad key [secret]"));
}

#[tokio::test]
async fn an_attachment_is_blamed_only_if_there_is_one() {
    let image = Media::from_url("https://example.com/a.png").unwrap();
    let with_image = [Message::User(crate::Content::from("See").attach(image))];
    for (answer, otherwise) in [
        (Answer::error(400, "invalid_request_error", "image dimensions exceed 2000 pixels"), ModelErrorKind::Permanent),
        (Answer::error(500, "server_error", "image input is not supported"), ModelErrorKind::Permanent),
        (Answer::error(413, "request_too_large", "Too big"), ModelErrorKind::Overflow { window: None }),
    ] {
        let server = Server::start([answer]).await;
        let model = server.model(Api::Anthropic);
        assert_eq!(model.complete(Request::new("", &with_image), &()).await.unwrap_err().kind, ModelErrorKind::Media);
        assert_eq!(ask(&model, &()).await.unwrap_err().kind, otherwise);
    }
}

#[tokio::test]
async fn refused_reasoning_is_left_out_from_then_on() {
    let (good, stale) = (Answer::ok(streamed(Api::Anthropic)), "block is bound to a different conversation");
    let server = Server::start([good.clone(), Answer::error(400, "invalid_request_error", stale), good]).await;
    let (model, scratch) = (server.provider(Api::Anthropic).max_retries(0).model("m").unwrap(), Scratch::default());
    let mut messages = vec![user("Go.")];
    for _ in 0..3 {
        let reply = model.complete(Request { scratch: Some(&scratch), ..Request::new("", &messages) }, &()).await;
        messages.extend(turn(reply.unwrap().parts));
    }
    let signatures: Vec<_> = server.seen().iter().map(|seen| seen.text.matches(samples::SIGNATURE).count()).collect();
    assert_eq!(signatures, [0, 1, 0, 1]);
}

#[tokio::test]
async fn other_endpoints_get_the_same_key_and_retries() {
    let server = Server::start([Answer::error(503, "busy", "Busy"), Answer::ok("[1]")]).await;
    let reply = server.provider(CHAT).api_key("k").post_json("embeddings", &json!({ "input": "a" })).await.unwrap();
    let Seen { path, headers, .. } = server.last();
    assert_eq!((&*reply, &*path, &*headers["authorization"]), (&b"[1]"[..], "/v1/embeddings", "Bearer k"));
}

#[tokio::test]
async fn a_request_in_flight_is_small() {
    let (server, messages) = (samples::server(CHAT).await, [user("Go.")]);
    let model = server.model(CHAT);
    let size = size_of_val(&*model.complete(Request::new("", &messages), &()));
    assert!(size <= 2048, "{size} bytes");
}

#[tokio::test]
async fn a_stream_that_is_only_kept_alive_is_given_up() {
    let idle = Answer { pace: Some(Duration::from_millis(5)), ..Answer::ok(": alive\n".repeat(100_000)) };
    let server = Server::start([idle]).await;
    let model = server.provider(CHAT).timeout(Duration::from_millis(400)).max_retries(0).model("m").unwrap();
    let error = ask(&model, &()).await.unwrap_err();
    assert!(error.kind == ModelErrorKind::Transient && error.message.contains("timed out"), "{error}");
}

#[tokio::test]
async fn a_burst_waits_its_turn_but_fails_if_nothing_gets_through() {
    let (busy, good) = (Answer::error(429, "rate_limit", "Slow down"), Answer::ok(streamed(CHAT)));
    let slow = Answer { pace: Some(Duration::from_millis(20)), ..good.clone() };
    for (answers, succeeds) in [([vec![slow], vec![busy.clone(); 4], vec![good]].concat(), true), (vec![busy], false)] {
        let server = Server::start(answers).await;
        let model = server.provider(CHAT).max_retries(0).model("m").unwrap();
        let outcomes = futures::future::join_all((0..5).map(|_| ask(&model, &()))).await;
        assert!(outcomes.iter().all(|outcome| outcome.is_ok() == succeeds), "{outcomes:?}");
    }
}

#[tokio::test]
async fn a_limit_that_refuses_with_all_its_tokens_left_is_an_overflow_for_a_larger_request() {
    let headers =
        "x-ratelimit-limit-tokens-minute: 500\r\nx-ratelimit-remaining-tokens-minute: 500\r\nretry-after: 0\r\n";
    let server =
        Server::start([Answer { headers: headers.into(), ..Answer::error(429, "1300", "Rate limit exceeded") }]).await;
    let model = server.provider(CHAT).max_retries(0).model("m").unwrap();
    for (words, kind) in [(1000, ModelErrorKind::Overflow { window: Some(500) }), (10, ModelErrorKind::Transient)] {
        let error = model.complete(Request::new("", &[user(&"word ".repeat(words))]), &()).await.unwrap_err();
        assert_eq!((error.kind, error.retry_after), (kind, Some(Duration::ZERO)));
    }
}
