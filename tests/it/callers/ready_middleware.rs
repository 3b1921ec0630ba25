//! Redaction, routing and the cache of replies.

use greenroom::journal::Event;
use greenroom::middleware::{Redact, ReplyCache, Route};
use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::{MemoryStore, UsageBy, UsageQuery};
use greenroom::{Agent, Caller, Runtime, view};
use serde_json::json;

use super::middleware::acts;
use crate::fixtures::{HOUR, Probe, in_order, relay, spawn, x};

#[tokio::test(start_paused = true)]
async fn redacted_words_reach_no_model_but_stay_in_the_history() {
    let (model, asked) = in_order([Reply::call("look", x("lin@example.com")), Reply::say("Done.")]);
    let redact = Redact::new().emails().card_numbers().pattern(r"ACC-\d+", "[ACCOUNT]").unwrap();
    let agent = Agent::new("a", model).instructions("Copy boss@example.com.").tool(Probe::default().look());
    let session = spawn(agent.middleware(redact)).await.session("s");
    let input = "I am ada@example.com, ACC-17, with 4111 1111 1111 1111.";
    session.run(input).await.unwrap();

    let last = asked.lock()[1].clone();
    assert_eq!((&*last.system, &*last.text()), ("Copy [EMAIL].", "I am [EMAIL], [ACCOUNT], with [CARD].\n\n<[EMAIL]>"));
    assert!(!json!(last.messages).to_string().contains('@'));
    assert_eq!(session.history().await.unwrap()[0].text(), input);
    let entries = session.entries().await.unwrap();
    let turn = entries.iter().rfind(|entry| matches!(entry.event, Event::TurnStarted)).unwrap();
    let shown = view::request(&entries, turn.position).unwrap();
    assert_eq!((&shown.manifest.unwrap().system, shown.messages), (&last.system, last.messages));
}

#[tokio::test(start_paused = true)]
async fn redacted_replies_and_results_are_neither_streamed_nor_stored() {
    let leak = greenroom::Tool::raw("leak", "Leaks.", json!({ "type": "object" }), async |_, _| "lin@example.com");
    let model = ScriptedModel::new().call("leak", json!({})).say("Write to ada@example.com today.");
    let agent = Agent::new("a", model).tool(leak).middleware(Redact::new().emails().replies().results());
    let run = spawn(agent).await.run("Go.").start().await.unwrap();
    let (mut updates, mut shown) = (run.updates(), String::new());
    while let Some(update) = updates.next().await {
        shown += &format!("{update:?}");
    }
    assert_eq!(run.finish().await.unwrap().output, "Write to [EMAIL] today.");
    shown += &json!(run.session().entries().await.unwrap()).to_string();
    assert!(shown.contains("[EMAIL]") && !shown.contains("example.com"), "{shown}");
}

#[tokio::test(start_paused = true)]
async fn the_ledger_names_the_model_that_a_request_was_routed_to() {
    let model = |name: &str| relay([("look", x("a"))]).named(name);
    let route = Route::new().when(|request| request.turn() == Some(1), model("large")).when(|_| false, model("never"));
    let runtime = Runtime::new(MemoryStore::new());
    let agent = Agent::new("a", model("small")).tool(Probe::default().look()).middleware(route);
    let session = runtime.spawn(agent).await.unwrap().session("s");
    session.run("Go.").await.unwrap();
    let rows = runtime.usage(&UsageQuery { by: vec![UsageBy::Model], ..UsageQuery::default() }).await.unwrap();
    let calls = Vec::from_iter(rows.iter().map(|(key, usage)| (&*key.model, usage.llm_calls)));
    assert_eq!(calls, [("", 0), ("large", 1), ("small", 1)]);
    assert_eq!(acts(&session.entries().await.unwrap()), ["route changed the request's model"]);
}

#[tokio::test(start_paused = true)]
async fn a_cached_reply_is_free_and_is_kept_for_one_user_and_a_while() {
    let hour = || ReplyCache::new(HOUR);
    for (cache, paid) in
        [(hour(), [1, 0, 1, 1]), (hour().shared_in_tenant(), [1, 0, 0, 1]), (hour().capacity(10), [1; 4])]
    {
        let (model, runtime) = (ScriptedModel::new().say("Hello."), Runtime::new(MemoryStore::new()));
        runtime.spawn(Agent::new("a", model.clone()).middleware(cache)).await.unwrap();
        let cost = async |tenant, user, input| {
            let agent = runtime.for_caller(Caller::new(user).tenant(tenant)).agent("a").unwrap();
            let (before, report) = (model.requests(), agent.run(input).await.unwrap());
            assert_eq!((&*report.output, report.usage.llm_calls), ("Hello.", (model.requests() - before) as u64));
            report.usage.llm_calls
        };
        for ((tenant, user), paid) in
            [("acme", "ada"), ("acme", "ada"), ("acme", "lin"), ("globex", "ada")].into_iter().zip(paid)
        {
            assert_eq!(cost(tenant, user, "Hi.").await, paid, "{user} of {tenant}");
        }
        assert_eq!(cost("acme", "ada", "Hello?").await, 1);
        tokio::time::sleep(HOUR).await;
        assert_eq!(cost("acme", "ada", "Hi.").await, 1);
    }
}

#[cfg(feature = "knowledge")]
#[tokio::test]
async fn the_memory_writer_and_the_rewriter_are_sent_no_redacted_words() {
    let (helper, asked) = in_order([Reply::say("[]")]);
    let knowledge = greenroom::knowledge::Knowledge::in_memory().rewrite_with(helper.clone());
    let agent = Agent::new("a", relay([("remember", json!({ "content": "Writes from ada@example.com" }))]));
    let agent = agent.memory(knowledge.memory().writer(helper)).knowledge(knowledge);
    let report = agent.middleware(Redact::new().emails()).run("I am ada@example.com.").await.unwrap();
    assert_eq!(Vec::from_iter(asked.lock().iter().map(|asked| asked.text())), ["I am [EMAIL].", "Writes from [EMAIL]"]);
    assert_eq!(report.usage.llm_calls, 4);
}
