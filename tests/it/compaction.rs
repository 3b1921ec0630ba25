//! Conversations that outgrow the window. The scripted model refuses any history that a provider would.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use greenroom::journal::Event;
use greenroom::model::{ModelError, ModelErrorKind, Reply, Request, ScriptedModel};
use greenroom::{Agent, FailureKind, Media, Message, Session};
use serde_json::json;

use crate::fixtures::{Probe, failure_kind, in_order, spawn};

fn text_of(request: &Request<'_>) -> String {
    request.messages.iter().map(Message::text).collect::<Vec<_>>().join("\n")
}

fn is_summary(request: &Request<'_>) -> bool {
    request.system.starts_with("You summarise")
}

fn gif() -> Media {
    Media::from_bytes(b"GIF89a\x01\x00\x01\x00\x00\x00\x00,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x00;").unwrap()
}

fn unexplained() -> ModelError {
    let mut error = ModelError::new(ModelErrorKind::Permanent, "No.");
    error.unexplained = true;
    error
}

/// Reads `turns` pairs of 1,500-byte results against a window of 16,000 bytes, and counts overflows.
fn reader(turns: usize, summary: &'static str) -> (Agent, Arc<AtomicUsize>) {
    let (done, overflows) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let counter = overflows.clone();
    let model = ScriptedModel::try_from_fn(move |request| {
        let text = text_of(request);
        if text.len() + 60 * request.messages.len() > 16_000 {
            counter.fetch_add(1, SeqCst);
            return Err(ModelError::new(ModelErrorKind::Overflow { window: None }, "too long"));
        }
        if is_summary(request) {
            assert!(request.tools.is_empty());
            return Ok(Reply::say(summary));
        }
        assert!(text.contains("Do B, and leave x alone.") && request.system == "House rules.");
        let read = ("look", json!({ "x": "abc", "repeat": 300 }));
        Ok(if done.fetch_add(1, SeqCst) < turns { Reply::calls([read.clone(), read]) } else { Reply::say("Finished.") })
    });
    (Agent::new("a", model).instructions("House rules.").tool(Probe::default().look()).max_turns(1100), overflows)
}

async fn compactions(session: &Session) -> (usize, usize) {
    let entries = session.entries().await.unwrap();
    let all = entries
        .iter()
        .filter_map(|entry| if let Event::Compacted(compaction) = &entry.event { Some(compaction) } else { None });
    all.fold(
        (0, 0),
        |(short, summaries), one| if one.summary.is_some() { (short, summaries + 1) } else { (short + 1, summaries) },
    )
}

#[tokio::test]
async fn a_thousand_turns_stay_inside_a_stated_window_and_keep_the_request() {
    let (agent, overflows) = reader(1000, "Only A was asked for.");
    let limits = greenroom::Limits::default().model_calls(2000);
    let session = spawn(agent.context_window(4000).limits(limits)).await.session("s");
    let report = session.run("Do B, and leave x alone.").await.unwrap();
    let (shortenings, summaries) = compactions(&session).await;
    assert!(shortenings > 0 && summaries > 0 && overflows.load(SeqCst) == 0, "{shortenings} {summaries}");
    assert_eq!(report.usage.llm_calls as usize, 1001 + summaries);
    assert_eq!(report.messages.len(), 3002, "the report and the journal keep the full history");
}

#[tokio::test]
async fn an_unstated_window_is_learned_from_the_first_overflow() {
    let (agent, overflows) = reader(100, "Much was read.");
    assert_eq!(agent.run("Do B, and leave x alone.").await.unwrap().output, "Finished.");
    assert!((1..=3).contains(&overflows.load(SeqCst)), "{overflows:?}");
}

#[tokio::test]
async fn an_empty_summary_never_replaces_history() {
    let session = spawn(reader(100, " ").0.context_window(4000)).await.session("s");
    assert_eq!(failure_kind(session.run("Do B, and leave x alone.").await), FailureKind::Context);
    assert_eq!(compactions(&session).await.1, 0);
}

#[tokio::test]
async fn an_input_that_cannot_fit_fails_without_poisoning_the_session() {
    let session = spawn(reader(0, "Something huge was said.").0).await.session("s");
    assert_eq!(failure_kind(session.run("word ".repeat(8000)).await), FailureKind::Context);
    assert_eq!(session.run("Do B, and leave x alone.").await.unwrap().output, "Finished.");
}

#[tokio::test]
async fn waking_a_long_chat_reads_only_its_recent_journal() {
    let model =
        ScriptedModel::from_fn(|request| Reply::say(if is_summary(request) { "They chatted." } else { "Noted." }));
    let session = spawn(Agent::new("a", model).context_window(2000)).await.session("s");
    let say = |n: usize| session.run(format!("Message {n}: {}", "lorem ipsum ".repeat(100))).key(n.to_string());
    let first = say(0).await.unwrap();
    for n in 1..60 {
        say(n).await.unwrap();
    }
    let head = session.head().await.unwrap();
    assert!(head.position - head.summary.fold_after < 40, "{head:?}");
    assert!(session.history().await.unwrap()[0].text().contains("They chatted."));
    assert_eq!(say(0).await.unwrap(), first);
}

#[tokio::test]
async fn a_huge_result_is_cut_and_can_be_read_on() {
    let replies = [
        Reply::call("look", json!({ "x": "内", "repeat": 8000 })),
        Reply::call("read_more", json!({ "id": "4.0", "offset": 0 })),
        Reply::say("Done."),
    ];
    let (model, asked) = in_order(replies);
    let report = Agent::new("a", model).tool(Probe::default().look()).run("Go.").await.unwrap();
    let (first, rest) = (report.messages[2].text(), report.messages[4].text());
    assert!(first.len() < 30_200 && first.contains(r#"read_more with {"id": "4.0", "offset": 0}"#));
    assert_eq!(first.matches('内').count() + rest.matches('内').count(), 8000);
    assert_eq!((&asked.lock()[0].tools.join(" ")), "look");
    assert_eq!((&asked.lock()[1].tools.join(" ")), "look read_more");
}

#[tokio::test]
async fn an_attachment_that_the_provider_refuses_is_dropped() {
    let model = ScriptedModel::try_from_fn(|request| match &request.messages[0] {
        Message::User(content) if !content.media.is_empty() => Err(ModelError::new(ModelErrorKind::Media, "bad image")),
        message => Ok(Reply::say(message.text())),
    });
    let report = Agent::new("a", model).run("What is this?").attach(gif()).await.unwrap();
    assert_eq!(report.output, "[An attachment was removed.]\nWhat is this?");
}

#[tokio::test]
async fn reasoning_is_marked_stale_when_the_prefix_changes() {
    let model = ScriptedModel::from_fn(|request| Reply::say(request.reasoning_from.to_string()));
    let runtime = greenroom::Runtime::new(greenroom::store::MemoryStore::new());
    let mut answers = Vec::new();
    for instructions in ["Old.", "Old.", "New.", "New."] {
        let agent = runtime.replace(Agent::new("a", model.clone()).instructions(instructions)).await.unwrap();
        answers.push(agent.session("s").run("Go.").await.unwrap().output);
    }
    assert_eq!(answers, ["1", "1", "5", "5"]);
}

#[tokio::test]
async fn a_reply_that_fills_the_window_by_itself_is_not_asked_for_again() {
    let (model, asked) = in_order([Reply { stop: greenroom::model::Stop::WindowFull, ..Reply::say("On and on") }]);
    assert_eq!(failure_kind(Agent::new("a", model).run("Go.").await), FailureKind::Context);
    assert_eq!(asked.lock().len(), 1);
}

#[tokio::test]
async fn a_prompt_that_was_billed_twice_is_not_taken_for_twice_as_long() {
    let tokens = greenroom::Tokens { input: 3600, output: 10, ..Default::default() };
    let model = ScriptedModel::from_fn(move |_| Reply { tokens, prompt_tokens: Some(1800), ..Reply::say("Noted.") });
    let session = spawn(Agent::new("a", model).context_window(4000)).await.session("s");
    session.run("word ".repeat(1400)).await.unwrap();
    session.run("More.").await.unwrap();
    assert_eq!(compactions(&session).await, (0, 0));
}

#[tokio::test]
async fn usage_adds_up_over_three_levels_with_a_failed_child_and_a_summary() {
    let reads = AtomicUsize::new(0);
    let model = ScriptedModel::from_fn(move |request| {
        let reply = match (request.system, request.messages.len()) {
            ("lead", 1) => Reply::call("manager", json!({ "task": "Go." })),
            ("manager", 1) => Reply::calls(["fail", "read"].map(|task| ("clerk", json!({ "task": task })))),
            ("clerk", _) if text_of(request) == "fail" => {
                Reply { stop: greenroom::model::Stop::Truncated, ..Reply::say("I") }
            }
            ("clerk", _) if reads.fetch_add(1, SeqCst) < 20 => Reply::call("look", json!({ "x": "a".repeat(300) })),
            _ => Reply::say("Done."),
        };
        let tokens = greenroom::Tokens { input: 100, output: 10, ..Default::default() };
        Reply { tokens, cost: Some(greenroom::Cost::usd(0.25)), ..reply }
    });
    let agent = |name: &str| Agent::new(name, model.clone()).instructions(name);
    let clerk = agent("clerk").tool(Probe::default().look()).context_window(2000);
    let session = spawn(agent("lead").delegate(agent("manager").delegate(clerk))).await.session("s");
    let usage = session.run("Go.").await.unwrap().usage;
    let requests = 26 + compactions(&session).await.1 as u64;
    assert!(requests > 26 && model.requests() as u64 == requests);
    assert_eq!((usage.total_tokens, usage.cost), (110 * requests, Some(greenroom::Cost::usd(0.25 * requests as f64))));
}

#[tokio::test]
async fn too_many_pictures_cost_the_old_ones_and_not_the_new() {
    let model = ScriptedModel::try_from_fn(|request| {
        let count = |message: &Message| if let Message::User(content) = message { content.media.len() } else { 0 };
        match request.messages.iter().map(count).sum::<usize>() {
            3.. => Err(ModelError::new(ModelErrorKind::Media, "too many bytes")),
            pictures => Ok(Reply::say(pictures.to_string())),
        }
    });
    let session = spawn(Agent::new("a", model)).await.session("s");
    for seen in ["1", "2", "1", "2"] {
        assert_eq!(session.run("Look.").attach(gif()).await.unwrap().output, seen);
    }
}

#[tokio::test]
async fn a_large_request_that_is_refused_in_unknown_words_is_made_smaller() {
    let model = ScriptedModel::try_from_fn(|request| match text_of(request).len() {
        9000.. => Err(unexplained()),
        _ => Ok(Reply::say("Noted.")),
    });
    let session = spawn(Agent::new("a", model)).await.session("s");
    for _ in 0..8 {
        session.run("word ".repeat(700)).await.unwrap();
    }
    assert!(compactions(&session).await.1 > 0);
}

#[tokio::test]
async fn a_refusal_that_is_not_about_size_leaves_the_history_whole() {
    let refused = Arc::new(AtomicUsize::new(0));
    let counter = refused.clone();
    let model = ScriptedModel::try_from_fn(move |request| match request.messages.last().unwrap().text().as_str() {
        "Refuse." => Err(unexplained()).inspect_err(|_| _ = counter.fetch_add(1, SeqCst)),
        _ => Ok(Reply::say("Noted.")),
    });
    let session = spawn(Agent::new("a", model)).await.session("s");
    assert_eq!((failure_kind(session.run("Refuse.").await), refused.load(SeqCst)), (FailureKind::Provider, 1));
    session.run("word ".repeat(2000)).await.unwrap();
    assert_eq!((failure_kind(session.run("Refuse.").await), refused.load(SeqCst)), (FailureKind::Provider, 3));
    assert_eq!(compactions(&session).await, (0, 0));
}

#[tokio::test]
async fn a_reply_to_a_prompt_that_was_cut_is_paid_for_and_asked_again() {
    let model = ScriptedModel::from_fn(|request| match text_of(request).len() {
        8000.. => Reply { stop: greenroom::model::Stop::PromptCut { window: 2048 }, ..Reply::say("What?") },
        _ => Reply::say("Noted."),
    });
    let session = spawn(Agent::new("a", model)).await.session("s");
    session.run("word ".repeat(1500)).await.unwrap();
    let report = session.run("word ".repeat(200)).await.unwrap();
    assert_eq!((&*report.output, report.usage.llm_calls), ("Noted.", 3));
}

#[tokio::test]
async fn a_summary_is_asked_for_with_the_agents_settings() {
    let model = ScriptedModel::from_fn(|request| {
        assert_eq!(
            (request.settings.temperature, request.settings.reasoning_effort.as_deref()),
            (Some(0.5), Some("none"))
        );
        Reply::say("Noted.")
    });
    let session =
        spawn(Agent::new("a", model).temperature(0.5).reasoning_effort("none").context_window(2000)).await.session("s");
    for _ in 0..2 {
        session.run("word ".repeat(700)).await.unwrap();
    }
    assert_eq!(compactions(&session).await.1, 1);
}

#[tokio::test]
async fn a_providers_reason_is_cut_short() {
    let model = ScriptedModel::new()
        .reply(Reply { stop: greenroom::model::Stop::Refused("no ".repeat(1 << 18)), ..Reply::say("") });
    assert!(Agent::new("a", model).run("Go.").await.unwrap_err().to_string().len() < 3000);
    assert!(ModelError::new(ModelErrorKind::Permanent, "no ".repeat(1 << 18)).message.len() < 9000);
}
