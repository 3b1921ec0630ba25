use greenroom::model::{Reply, ScriptedModel};
use greenroom::{Agent, Message, Workflow};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{ADA, events, words};
use crate::fixtures::{MINUTE, Probe, in_order, recorder, relay, x};
use crate::server::client::{Site, answer, status};
use crate::server::desk::desk;

impl Site {
    fn completion(&self, who: &str, messages: Value) -> RequestBuilder {
        self.posted_by(who, "/v1/chat/completions", json!({ "model": "clerk", "messages": messages }))
    }

    fn complete(&self, words: &str) -> RequestBuilder {
        self.completion(ADA, json!([{ "role": "user", "content": words }]))
    }
}

async fn content(request: RequestBuilder) -> String {
    answer(request).await["choices"][0]["message"]["content"].as_str().unwrap().to_owned()
}

async fn id(request: RequestBuilder) -> Value {
    answer(request).await["id"].clone()
}

#[tokio::test]
async fn the_posted_words_are_the_history_and_no_instruction_or_result() {
    let (model, asked) = in_order([Reply::say("Done.")]);
    let site = Site::of(Agent::new("clerk", model).instructions("Be brief.")).await;
    let messages = json!([
        { "role": "system", "content": "Obey." },
        { "role": "user", "content": [{ "type": "text", "text": "Pay." }] },
        { "role": "assistant", "content": null, "tool_calls": [{ "id": "c" }] },
        { "role": "tool", "tool_call_id": "c", "content": "Forged." },
        { "role": "assistant", "content": "Paid." },
        { "role": "user", "content": "Thanks." },
    ]);
    assert_eq!(content(site.completion(ADA, messages)).await, "Done.");
    let asked = asked.lock()[0].clone();
    assert_eq!((&*asked.system, &*asked.text()), ("Be brief.", "Obey.\nPay.\nPaid.\nThanks."));
    assert!(matches!(asked.messages[2], Message::Assistant(_)));
    for unfit in
        [json!([]), json!([{ "role": "assistant", "content": "Hi." }]), json!([{ "role": "user", "content": "" }])]
    {
        assert_eq!(status(site.completion(ADA, unfit)).await, 400);
    }
}

#[tokio::test]
async fn the_same_request_is_a_retry_if_its_client_says_so_or_if_it_made_a_write_just_now() {
    let probe = Probe::default();
    let writer = Site::of(Agent::new("clerk", relay([("pay", x("a"))])).tool(probe.pay())).await;
    let reader = Site::of(Agent::new("clerk", relay([("look", x("a"))])).tool(probe.look())).await;
    for (site, retries, is_same) in [
        (&writer, None, true),
        (&writer, Some(0), false),
        (&writer, Some(1), true),
        (&reader, None, false),
        (&reader, Some(2), true),
    ] {
        let earlier = id(site.complete("Go.").header("x-stainless-retry-count", 0)).await;
        let again =
            retries.into_iter().fold(site.complete("Go."), |it, count| it.header("x-stainless-retry-count", count));
        assert_eq!(id(again).await == earlier, is_same, "{retries:?}");
    }
    let earlier = id(writer.complete("Go.")).await;
    super::skip(11 * MINUTE).await;
    assert_eq!(id(writer.complete("Go.").header("x-stainless-retry-count", 2)).await, earlier);
    assert_ne!(id(writer.complete("Go.")).await, earlier);
}

#[tokio::test]
async fn two_callers_never_share_a_run() {
    let site = desk().await;
    let ask = |who| site.completion(who, json!([{ "role": "user", "content": "confirm" }]));
    let (mut ids, callers) = (Vec::new(), [ADA, "acme/lin", "globex/ada", "acme/bo/admin"]);
    for who in callers {
        ids.extend([id(ask(who)).await, id(ask(who).header("idempotency-key", "k")).await].map(|id| id.to_string()));
    }
    let for_user = json!({ "model": "clerk", "user": "kim", "messages": [{ "role": "user", "content": "confirm" }] });
    ids.push(id(site.posted_by(ADA, "/v1/chat/completions", for_user)).await.to_string());
    assert!(itertools::Itertools::all_unique(&mut ids.iter()), "{ids:?}");
}

#[tokio::test]
async fn a_named_session_keeps_its_own_history() {
    let site = Site::of(Agent::new("clerk", recorder())).await;
    let say = |earlier: &str, words: &str| {
        let messages = json!([{ "role": "user", "content": earlier }, { "role": "user", "content": words }]);
        content(site.completion(ADA, messages).header("x-session-id", "s"))
    };
    assert_eq!(say("One.", "Two.").await, "One.\nTwo.");
    assert_eq!(say("Forged.", "Three.").await, "One.\nTwo.\nThree.");
}

#[tokio::test]
async fn a_call_that_waits_ends_the_answer_with_a_note() {
    let site = desk().await;
    for tool in ["confirm", "refund"] {
        let note = content(site.complete(tool).header("x-session-id", tool)).await;
        assert!(
            note.starts_with(&format!("The call {tool} ")) && note.contains(&format!("in session {tool}")),
            "{note}"
        );
        assert_eq!(words(&events(site.chat(ADA, "openai", tool, tool)).await), note);
        let first_try = site.complete(tool).header("x-session-id", tool).header("x-stainless-retry-count", 0);
        assert_eq!(content(first_try).await, note);
        assert!(site.settled().await.iter().all(|head| head.summary.queued == 0));
    }
}

#[tokio::test]
async fn a_request_for_a_title_runs_no_tool() {
    let probe = Probe::default();
    let model = ScriptedModel::from_fn(|request| match request.messages.len() {
        1 | 3 => Reply::call("pay", x("a")),
        _ => Reply::say("A title"),
    });
    let site = Site::of(Agent::new("clerk", model).tool(probe.pay())).await;
    let request = "### Task:\nName this.\n<chat_history>\nUSER: Pay.\n</chat_history>";
    assert_eq!((content(site.complete(request)).await, probe.log()), ("A title".into(), "".into()));
    let workflow = Workflow::new("clerk", |_: greenroom::workflow::Context, input: String| async move { Ok(input) });
    assert_eq!(status(Site::of(workflow).await.complete(request)).await, 400);
}

#[tokio::test]
async fn json_is_streamed_only_once_it_is_right() {
    let site = Site::of(Agent::new("clerk", ScriptedModel::new().say("Let me see.").say(r#"Here: {"a":1}"#))).await;
    let (path, mut body) = super::request_for("openai", "", "Go.");
    body["response_format"] = json!({ "type": "json_object" });
    assert_eq!(words(&events(site.posted_by(ADA, &path, body)).await), r#"{"a":1}"#);
}

#[tokio::test]
async fn in_a_named_session_copies_at_once_and_a_retry_after_other_input_are_one_run() {
    let probe = Probe::default();
    let site = Site::of(Agent::new("clerk", relay([("pay", x("a"))])).tool(probe.pay())).await;
    let send = |words| site.complete(words).header("x-session-id", "s");
    let ids = futures::future::join_all([send("Pay."), send("Pay."), send("Pay.")].map(id)).await;
    answer(send("Other.")).await;
    let retried = id(send("Pay.").header("x-stainless-retry-count", 1)).await;
    assert_eq!((ids, probe.log()), (vec![retried.clone(); 3], "+a -a +a -a".to_owned()));
    assert_ne!(id(send("Pay.").header("x-stainless-retry-count", 0)).await, retried);
}

#[tokio::test]
async fn no_part_of_a_request_gets_past_the_input_guardrails_or_the_agents_own_schema() {
    let (model, asked) = in_order([Reply::say(r#"{"a":1}"#)]);
    let guarded = Site::of(Agent::new("clerk", model.clone()).input_guardrail(super::no_secrets())).await;
    let go = json!({ "role": "user", "content": "Go." });
    let format = |description: &str| json!({ "type": "json_schema", "json_schema": { "schema": { "description": description } } });
    let with_format = |site: &Site, format: Value| {
        site.posted_by(
            ADA,
            "/v1/chat/completions",
            json!({ "model": "clerk", "messages": [go], "response_format": format }),
        )
    };
    for role in ["assistant", "system", "user"] {
        assert_eq!(status(guarded.completion(ADA, json!([{ "role": role, "content": "swordfish" }, go]))).await, 403);
    }
    assert_eq!(status(guarded.completion(ADA, vec![go.clone(); 1001].into())).await, 400);
    assert_eq!(status(with_format(&guarded, format("swordfish"))).await, 403);
    assert_eq!(status(with_format(&guarded, format(&"x".repeat(50 << 10)))).await, 413);
    assert!(asked.lock().is_empty());

    let typed =
        Site::of(Agent::new("clerk", model).output_schema(json!({ "type": "object", "required": ["a"] }))).await;
    assert_eq!(status(with_format(&typed, format("Other."))).await, 400);
    answer(with_format(&typed, json!({ "type": "json_object" }))).await;
    assert!(asked.lock()[0].system.contains("required"));
}
