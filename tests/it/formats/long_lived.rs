//! What the samples hold from format 2 on: one tenant's sessions, each stopped in a state that can last for days.

use std::sync::Arc;
use std::time::{Duration, Instant};

use greenroom::journal::{Event, Origin};
use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::{Head, Query, Store, UsageBy, UsageQuery};
use greenroom::{
    Agent, Caller, Every, Message, Notice, RunEvent, Runtime, Session, Status, Timestamp, Webhook, testing, tool,
};
use serde_json::{Value, json};

use crate::fixtures::{DAY, Probe, reaches, recorder, relay, x};

fn written_at() -> Timestamp {
    "2026-01-01T09:00:00Z".parse().unwrap()
}

/// A runtime whose clock starts at `start`, and whose webhook hears of cancelled runs.
fn runtime(store: Arc<dyn Store>, start: Timestamp, webhook: Webhook) -> Runtime {
    let began = Instant::now();
    Runtime::builder(store)
        .clock(move || start + began.elapsed())
        .webhook(webhook.events([RunEvent::Cancelled]))
        .build()
}

fn as_ada(runtime: &Runtime) -> Runtime {
    runtime.for_caller(Caller::new("ada").tenant("acme").role("clerk").data_named("plan", "gold"))
}

async fn spawn_agents(runtime: &Runtime) {
    let waits = ScriptedModel::from_fn(|request| {
        let last = request.messages.last().unwrap();
        match last.text().lines().last().unwrap() {
            result if matches!(last, Message::Tool(_)) => Reply::say(result),
            "Sleep." => Reply::call("sleep", json!({ "duration": "1d" })),
            "Wait." => Reply::call("wait_for_signal", json!({ "name": "paid" })),
            "Ask." => Reply::call("ask_user", json!({ "question": "Which colour?" })),
            _ => Reply::call("gated", x("rent")),
        }
    });
    let tools = [tool::sleep(), tool::wait_for_signal(), tool::ask_user(), Probe::default().gated()];
    let says = |text: &'static str| ScriptedModel::from_fn(move |_| Reply::say(text));
    for agent in [
        Agent::new("waiter", waits).tools(tools),
        Agent::new("front", relay([("ask_agent", json!({ "to": "waiter/desk", "message": "Wait." }))]))
            .contact("waiter"),
        Agent::new("triage", relay([("transfer_to_billing", json!({}))]))
            .handoff(Agent::new("billing", says("Billed."))),
        Agent::new("talker", says("Noted.")).context_window(2000),
        Agent::new("ticker", recorder()),
    ] {
        runtime.spawn(agent).await.unwrap();
    }
}

async fn until(session: &Session, is_so: impl Fn(&Head) -> bool) -> Head {
    for _ in 0..6000 {
        if let Some(head) = session.head().await.ok().filter(&is_so) {
            return head;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never got there: {:?}", session.head().await);
}

fn has_ticked_since(head: &Head, time: Timestamp) -> bool {
    head.summary.status == Status::Completed && head.summary.schedules[0].last.is_some_and(|tick| tick.at >= time)
}

pub(super) async fn write(store: Arc<dyn Store>) {
    let runtime = runtime(store, written_at(), Webhook::from_fn("ops", |_| async { Err("down".into()) }));
    spawn_agents(&runtime).await;
    let ada = as_ada(&runtime);
    let session = |agent, name| ada.agent(agent).unwrap().session(name);
    for (agent, name, input) in [
        ("waiter", "asleep", "Sleep."),
        ("waiter", "signalled", "Wait."),
        ("waiter", "questioned", "Ask."),
        ("waiter", "approved", "Pay."),
        ("waiter", "cancelled", "Wait."),
        ("front", "asking", "Go."),
        ("triage", "handed-off", "Invoice."),
    ] {
        session(agent, name).run(input).key("first").start().await.unwrap().until_parked().await.unwrap();
    }
    reaches(&ada.agent("waiter").unwrap().instance("desk").session(), Status::Sleeping).await;

    let approved = ada.session("approved");
    approved.approve(approved.report().await.unwrap().pending[0].call).by("lin").await.unwrap();
    reaches(&approved, Status::Completed).await;
    ada.session("cancelled").cancel().await.unwrap();
    until(&ada.session("cancelled"), |head| head.summary.notify_at.is_some()).await;

    // A history that has been summarised is written out as a checkpoint by the next run.
    let long = session("talker", "cut");
    while long.head().await.map_or(true, |head| head.summary.fold_after == 0) {
        long.run("word ".repeat(400)).await.unwrap();
    }
    assert_eq!(runtime.cut_journals(Duration::ZERO).await.unwrap(), 1);

    let ticker = ada.agent("ticker").unwrap().instance("main");
    ticker.schedule("often", Every::seconds(1), "Tick.").await.unwrap();
    until(&ticker.session(), |head| has_ticked_since(head, written_at())).await;
    runtime.shutdown().await;
}

pub(super) async fn assert_carries_on(store: Arc<dyn Store>) {
    let (later, (sender, mut notices)) = (written_at() + DAY * 2, tokio::sync::mpsc::unbounded_channel::<Notice>());
    let webhook = Webhook::from_fn("ops", move |notice| {
        sender.send(notice).unwrap();
        async { Ok(()) }
    });
    let runtime = runtime(store, later, webhook);
    let ada = as_ada(&runtime);
    assert_as_written(&runtime).await;
    spawn_agents(&runtime).await;
    let answer = async |name: &str| reaches(&ada.session(name), Status::Completed).await.text().unwrap().to_owned();

    answer("asleep").await;
    ada.session("signalled").signal("paid", 12).await.unwrap();
    assert_eq!(answer("signalled").await, "12");
    let question = ada.session("questioned").report().await.unwrap().pending.remove(0);
    assert_eq!(question.reason, "Which colour?");
    ada.session("questioned").answer(question.call, "Green.").await.unwrap();
    assert_eq!(answer("questioned").await, "Green.");
    ada.agent("waiter").unwrap().instance("desk").session().signal("paid", 34).await.unwrap();
    assert_eq!(answer("asking").await, "34");
    assert_eq!(ada.session("approved").run("Again.").key("first").await.unwrap().output, "<rent>");
    assert_eq!(&*ada.session("handed-off").run("More.").await.unwrap().agent, "billing");
    assert_eq!(ada.session("cut").run("More.").await.unwrap().output, "Noted.");

    let notice = tokio::time::timeout(Duration::from_secs(60), notices.recv()).await.unwrap().unwrap();
    let notice: Value = notice.body.parse().unwrap();
    assert_eq!([&notice["type"], &notice["tenant"], &notice["user"]], ["run.cancelled", "acme", "ada"]);

    let ticker = ada.agent("ticker").unwrap().instance("main");
    until(&ticker.session(), |head| has_ticked_since(head, later)).await;
    assert!(ticker.unschedule("often").await.unwrap());
    let entries = ticker.session().entries().await.unwrap();
    let caller = entries.iter().rev().find_map(|entry| match &entry.event {
        Event::RunStarted { request, .. } => Some(json!([request.options.roles, request.options.data])),
        _ => None,
    });
    assert_eq!(caller, Some(json!([["clerk"], { "plan": "gold" }])));

    runtime.until_idle().await;
    for head in ada.sessions(&Query::default()).await.unwrap() {
        testing::audit(&ada.session(head.session).entries().await.unwrap()).unwrap();
    }
    runtime.shutdown().await;
}

/// What the indexes, the labels and the ledger say before any session has woken.
async fn assert_as_written(runtime: &Runtime) {
    let acme = runtime.for_tenant("acme");
    for (user, count) in [("ada", 10), ("lin", 0)] {
        assert_eq!(acme.for_user(user).sessions(&Query::default()).await.unwrap().len(), count);
    }
    assert_eq!(acme.session("asleep").report().await.unwrap().status, Status::Sleeping);
    assert_eq!(acme.session("asking").asked_sessions().await.unwrap()[0].summary.signals, ["paid".into()]);
    assert_eq!(&*acme.schedules(Some("often")).await.unwrap()[0].1.schedule.input.text, "Tick.");

    let settled = acme.settled_calls(written_at() + DAY, 9).await.unwrap();
    assert_eq!(Vec::from_iter(settled.iter().map(|call| call.head.session.as_str())), ["approved"]);
    assert!(json!(settled[0].held).to_string().contains(r#""by":"lin""#));

    let query = UsageQuery { by: vec![UsageBy::User, UsageBy::Agent], ..UsageQuery::default() };
    let ledger = acme.usage(&query).await.unwrap();
    let (key, usage) = ledger.iter().find(|(key, _)| &*key.agent == "waiter").unwrap();
    assert_eq!((&*key.user, usage.llm_calls, usage.tool_calls), ("ada", 7, 6));

    let cut = acme.session("cut");
    let first = cut.entries().await.unwrap().remove(0);
    assert!(matches!(&first.event, Event::HistoryReplaced(history) if history.origin == Origin::Checkpoint));
    assert!(first.position > 1 && cut.head().await.unwrap().cut == first.position - 1);
    assert!(cut.history().await.unwrap()[0].text().contains("summarised"));
    assert!(cut.request_tally().await.unwrap().count > 2);
}
