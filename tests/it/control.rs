//! Approvals, permissions, steering, guardrails, hooks and typed output.

use std::sync::Arc;

use greenroom::context::ToolSelector;
use greenroom::journal::CallOutcome::{Blocked, Denied, Succeeded};
use greenroom::journal::{Entry, Event, ToolSpec};
use greenroom::model::{Api, Model, Provider, Reply, ScriptedModel, Stop};
use greenroom::store::MemoryStore;
use greenroom::{
    Agent, BoxError, Cost, Error, FailureKind, Limits, Permissions, Runtime, SessionId, Status, guardrail,
};
use parking_lot::Mutex;
use serde_json::json;

use crate::fixtures::{Probe, failure_kind, held, in_order, outcomes, results, spawn, task, x};

fn delegating_to(worker: Agent) -> Agent {
    let name = format!("{}_lead", worker.name());
    Agent::new(name, ScriptedModel::new().call(worker.name(), task("Go.")).say("Done.")).delegate(worker)
}

#[tokio::test]
async fn each_pending_call_is_decided_once_from_any_runtime() {
    let (probe, store) = (Probe::default(), MemoryStore::new());
    let model = ScriptedModel::new().calls([("pay", x("a")), ("gated", x("b")), ("gated", x("c"))]).say("Paid.");
    let agent = delegating_to(Agent::new("clerk", model).tools([probe.pay(), probe.gated()]));
    let first = Runtime::new(store.clone());
    let waiting = first.spawn(agent.clone()).await.unwrap().session("s").run("Go.").await.unwrap_err();
    let [b, c] = &waiting.report().unwrap().pending[..] else { panic!("{waiting}") };
    assert_eq!((b.path.join("/"), &*b.arguments), ("clerk_lead/clerk".to_owned(), &x("b")));
    first.shutdown().await;

    let session = Runtime::new(store).spawn(agent).await.unwrap().session("s");
    session.deny(c.call, "Too dear.").await.unwrap();
    assert_eq!(session.resume().await.unwrap().until_waiting().await.unwrap().pending, std::slice::from_ref(b));
    assert!(matches!(session.approve(c.call).await, Err(Error::NotPending { .. })));
    let _ = tokio::join!(session.approve(b.call), session.approve(b.call));
    assert_eq!(session.resume().await.unwrap().finish().await.unwrap().output, "Done.");
    assert_eq!(probe.log(), "+a -a +b -b");
    assert!(matches!(&results(&session).await[1], (Denied, text) if text.contains("Too dear.")));
}

#[tokio::test]
async fn updates_go_on_if_an_approval_is_answered_and_end_if_not() {
    let probe = Probe::default();
    let big = probe.pay().needs_approval_if(|arguments| (arguments["x"] != "small").then(|| "It is big.".to_owned()));
    let model = ScriptedModel::new().call("pay", x("small")).call("pay", x("big")).call("pay", x("huge"));
    let agent = Runtime::new(MemoryStore::new()).spawn(Agent::new("a", model).tool(big)).await.unwrap();
    let run = agent.run("Go.").start().await.unwrap();
    let mut updates = run.updates();
    while let Some(update) = updates.next().await {
        if let Some(pending) = update.approval().filter(|pending| pending.arguments == x("big")) {
            run.session().approve(pending.call).await.unwrap();
        }
    }
    assert_eq!(probe.log(), "+small -small +big -big");
    assert!(matches!(run.finish().await, Err(Error::Waiting(report)) if report.pending[0].reason == "It is big."));
}

#[tokio::test]
async fn a_program_that_starts_again_is_asked_only_what_is_still_undecided() {
    let (probe, store) = (Probe::default(), MemoryStore::new());
    let model = ScriptedModel::new().call("gated", x("a")).call("gated", x("b")).say("Done.");
    let agent = delegating_to(Agent::new("clerk", model).tool(probe.gated()));
    let mut asked_at_each_start = Vec::new();
    for _ in 0..3 {
        let runtime = Runtime::new(store.clone());
        let run = runtime.spawn(agent.clone()).await.unwrap().session("s").run("Go.").key("k").start().await.unwrap();
        let (mut updates, mut asked) = (run.updates(), Vec::new());
        while let Some(update) = updates.next().await {
            let Some(pending) = update.approval() else { continue };
            asked.push(pending.arguments.clone());
            if asked.len() == 1 {
                run.session().approve(pending.call).await.unwrap();
            }
        }
        asked_at_each_start.push(asked);
        runtime.shutdown().await;
    }
    assert_eq!(asked_at_each_start, [vec![x("a"), x("b")], vec![x("b")], vec![]]);
    assert_eq!(probe.log(), "+a -a +b -b");
}

#[tokio::test]
async fn a_decision_that_is_still_in_the_inbox_is_not_asked_for_again() {
    let (probe, store) = (Probe::default(), MemoryStore::new());
    let agent = Agent::new("a", ScriptedModel::new().call("gated", x("a")).say("Done.")).tool(probe.gated());
    let first = Runtime::new(store.clone());
    let waiting = first.spawn(agent.clone()).await.unwrap().session("s").run("Go.").await.unwrap_err();
    first.shutdown().await;
    let idle = Runtime::builder(store.clone()).capacity(0).build();
    idle.session("s").approve(waiting.report().unwrap().pending[0].call).await.unwrap();

    let session = Runtime::new(store).spawn(agent).await.unwrap().session("s");
    let mut updates = session.updates_after(0);
    while let Some(update) =
        updates.next().await.filter(|update| !matches!(update.event(), Some(Event::RunFinished { .. })))
    {
        assert_eq!(update.approval(), None);
    }
    assert_eq!(probe.log(), "+a -a");
}

#[tokio::test]
async fn a_model_without_a_price_is_refused_under_a_cost_limit_through_any_handle() {
    let idle = Provider::new("idle", Api::OpenAiChat, "http://127.0.0.1:9/v1");
    let unpriced = move |name: &str| Ok(Arc::new(idle.model(name)?) as Arc<dyn Model>);
    let runtime = Runtime::builder(MemoryStore::new()).models(unpriced).build();
    let priced = ScriptedModel::new().say("Done.");
    let agent = runtime.spawn(Agent::new("a", priced).limits(Limits::default().cost(Cost::usd(1.0)))).await.unwrap();
    agent.session("s").run("Go.").await.unwrap();
    for session in [agent.session("s"), runtime.session("s")] {
        let refusal = session.run("Again.").model("other").await.unwrap_err();
        assert!(matches!(&refusal, Error::InvalidInput(why) if why.contains("price")), "{refusal}");
    }
}

#[tokio::test]
async fn repeating_a_write_of_unknown_outcome_asks_even_under_approve_all() {
    let probe = Probe::default();
    let model = ScriptedModel::new().call("pay", held("a")).call("pay", json!({ "hold": true, "x": "a" })).say("Done.");
    let session = spawn(Agent::new("a", model).tool(probe.pay())).await.session("s");
    let run = session.run("Go.").start().await.unwrap();
    probe.started("a").await;
    run.cancel().await.unwrap();
    let again = session.run("Again.").approve_all().start().await.unwrap().until_waiting().await.unwrap();
    assert_eq!((again.status, &*probe.log()), (Status::Waiting, "+a"));
}

#[tokio::test]
async fn a_parents_permissions_and_call_guardrails_bind_its_workers() {
    let probe = Probe::default();
    let calls = [("pay", x("a")), ("look", x("forbidden")), ("gated", x("free")), ("look", x("b"))];
    let (model, asked) = in_order([Reply::calls(calls), Reply::say("Tried.")]);
    let worker = Agent::new("worker", model).tools([probe.pay(), probe.look(), probe.gated()]);
    let lead = delegating_to(worker.permissions(Permissions::default().allow("*")))
        .permissions(Permissions::default().deny("pa*").ask("look"))
        .call_guardrail(guardrail::on_call(
            |_, arguments| if arguments["x"] == "forbidden" { Err("not that") } else { Ok(()) },
        ));
    let session = spawn(lead).await.session("s");
    let waiting = session.run("Go.").start().await.unwrap().until_waiting().await.unwrap();
    assert_eq!(waiting.pending.iter().map(|pending| &pending.arguments).collect::<Vec<_>>(), [&x("b")]);
    assert_eq!(outcomes(&session).await, [Blocked, Blocked, Succeeded]);
    assert_eq!(asked.lock()[0].tools, ["look", "gated"]);
}

#[tokio::test]
async fn steering_is_heard_and_input_queues_up_to_a_bound() {
    let probe = Probe::default();
    let (model, asked) = in_order([Reply::call("look", held("a")), Reply::say("One."), Reply::say("Two.")]);
    let runtime = Runtime::builder(MemoryStore::new()).max_queued(3).build();
    let session = runtime.spawn(Agent::new("a", model).tool(probe.look())).await.unwrap().session("s");
    let first = session.run("First.").start().await.unwrap();
    probe.started("a").await;
    session.steer("Use euros.").await.unwrap();
    let (second, third) = (session.run("Second.").start().await.unwrap(), session.run("Third.").start().await.unwrap());
    assert!(matches!(session.run("Fourth.").start().await, Err(Error::QueueFull(_))));
    third.cancel().await.unwrap();
    assert_eq!(third.until_waiting().await.unwrap().status, Status::Cancelled);

    probe.release();
    assert_eq!([second.finish().await.unwrap().output, first.finish().await.unwrap().output], ["Two.", "One."]);
    assert_eq!(asked.lock().last().unwrap().text(), "First.\n\n<a>\nUse euros.\nOne.\nSecond.");
    assert!(matches!(session.steer("Late.").await, Err(Error::NotRunning(_))));
}

#[tokio::test(start_paused = true)]
async fn steering_during_the_last_request_earns_another_turn() {
    let model = ScriptedModel::new().say("Dollars.").say("Euros.").delay(std::time::Duration::from_secs(5));
    let run = spawn(Agent::new("a", model)).await.run("Price?").start().await.unwrap();
    let mut updates = run.updates();
    while updates.next().await.unwrap().event() != Some(&Event::TurnStarted) {}
    run.session().steer("Use euros.").await.unwrap();
    assert_eq!(run.finish().await.unwrap().output, "Euros.");
}

#[tokio::test]
async fn blocked_text_reaches_no_model_listener_or_history() {
    let check = |text: &str| if text.contains("forbidden") { Err("not that word") } else { Ok(()) };
    let (model, asked) = in_order([Reply::say("The forbidden answer.")]);
    let session = spawn(Agent::new("a", model).input_guardrail(check).output_guardrail(check)).await.session("s");
    assert!(session.run("A forbidden question.").await.unwrap_err().to_string().contains("not that word"));

    let run = session.run("A fair question.").start().await.unwrap();
    let mut updates = run.updates();
    while let Some(update) = updates.next().await {
        assert!(!format!("{update:?}").contains("forbidden"), "{update:?}");
    }
    assert_eq!(failure_kind(run.finish().await), FailureKind::Guardrail);
    assert_eq!(asked.lock().iter().map(|asked| asked.text()).collect::<Vec<_>>(), ["A fair question."]);
}

#[tokio::test]
async fn an_output_guardrail_judges_all_that_is_shown() {
    let check = |text: &str| if text.contains("forbidden") { Err("not that word") } else { Ok(()) };
    let aside =
        |text| Reply { parts: [Reply::say(text).parts, Reply::call("look", x("a")).parts].concat(), ..Reply::say("") };
    let ended = |stop, text| Reply { stop, ..Reply::say(text) };
    for (first, completes, shown) in [
        (aside("The forbidden aside."), true, "withheld"),
        (aside("A fair aside."), true, "A fair aside."),
        (Reply::call("worker", task("Go.")), true, "not that word"),
        (ended(Stop::Truncated, "The forbidden start"), false, "withheld"),
        (ended(Stop::Truncated, "A fair start"), false, "A fair start"),
        (ended(Stop::Refused("It is forbidden.".into()), ""), false, "refused"),
    ] {
        let worker = Agent::new("worker", ScriptedModel::new().say("The forbidden detail."));
        let lead = Agent::new("lead", in_order([first, Reply::say("Fine.")]).0).tool(Probe::default().look());
        let run = spawn(lead.delegate(worker).output_guardrail(check)).await.run("Go.").start().await.unwrap();
        let (mut updates, mut seen) = (run.updates(), String::new());
        while let Some(update) = updates.next().await {
            seen += &format!("{update:?}");
        }
        assert!(!seen.contains("forbidden") && seen.contains(shown), "{seen}");
        assert_eq!(run.finish().await.is_ok(), completes, "{seen}");
    }
}

#[tokio::test]
async fn a_guardrail_that_cannot_run_blocks() {
    let agent = Agent::new("a", ScriptedModel::new().say("Hello."));
    let missing = agent.clone().input_guardrail(greenroom::process::Command::new(["no-such-program-anywhere"]));
    let panicking = agent.output_guardrail(|_: &str| -> Result<(), String> { panic!("broken") });
    for agent in [missing, panicking] {
        assert_eq!(failure_kind(agent.run("Go.").await), FailureKind::Guardrail);
    }
}

#[tokio::test]
async fn hooks_fire_in_order_through_a_worker_and_cannot_fail_the_run() {
    let recorder = || {
        let seen = Arc::<Mutex<Vec<String>>>::default();
        let log = seen.clone();
        (seen, move |_: &SessionId, entry: &Entry| {
            let depth = if entry.member.is_root() { "" } else { ">" };
            log.lock().push(format!("{depth}{}", json!(entry)["type"].as_str().unwrap()));
        })
    };
    let ((at_lead, lead_hook), (at_worker, worker_hook)) = (recorder(), recorder());
    let worker =
        Agent::new("worker", ScriptedModel::new().call("look", x("a")).say("Seen.")).tool(Probe::default().look());
    let lead =
        delegating_to(worker.hook(worker_hook)).hook(|_: &SessionId, _: &Entry| panic!("broken hook")).hook(lead_hook);
    lead.run("Go.").await.unwrap();

    let inside = ">run_started >turn_started >manifest_recorded >replied >call_started >call_finished >turn_started >replied >run_finished";
    assert_eq!(at_worker.lock().join(" "), inside);
    let whole = format!(
        "run_started turn_started manifest_recorded replied call_started {inside} call_finished turn_started replied run_finished"
    );
    assert_eq!(at_lead.lock().join(" "), whole);
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Total {
    euros: u32,
}

#[tokio::test]
async fn typed_output_works_with_tools_and_is_retried_with_the_reason() {
    // Like some servers, this one calls no tool once it is given a schema.
    let model = ScriptedModel::from_fn(|request| match (request.output_schema, request.messages.len()) {
        (None, 1) => Reply::call("look", x("a")),
        (None, _) => Reply::say(r#"{"euros": "many"}"#),
        (Some(_), _) => {
            assert!(request.messages.last().unwrap().text().contains("/euros"));
            Reply::say("```json\n{\"euros\": 7}\n```")
        }
    });
    let probe = Probe::default();
    let report = Agent::new("a", model).tool(probe.look()).run("Total?").output::<Total>().await.unwrap();
    assert_eq!((report.output, &*probe.log()), (Total { euros: 7 }, "+a -a"));

    let (stubborn, asked) = in_order([Reply::say("No JSON here.")]);
    assert_eq!(
        failure_kind(Agent::new("a", stubborn).output::<Total>().run("Total?").await),
        FailureKind::InvalidOutput
    );
    assert!(asked.lock().len() == 3 && asked.lock()[0].system.contains("euros"));
}

#[tokio::test]
async fn steering_that_a_run_never_heard_reaches_the_next() {
    let probe = Probe::default();
    let (model, asked) = in_order([Reply::call("look", held("a")), Reply::say("Done.")]);
    let session = spawn(Agent::new("a", model).tool(probe.look())).await.session("s");
    session.run("First.").start().await.unwrap();
    probe.started("a").await;
    session.steer("Use euros.").await.unwrap();
    session.cancel().await.unwrap();
    session.run("Second.").await.unwrap();
    assert!(asked.lock()[1].text().ends_with("Use euros.\nSecond."));
}

#[tokio::test]
async fn an_async_guardrail_blocks_as_any_other() {
    let polite = guardrail::from_async(async |text: String| if text.contains("please") { Ok(()) } else { Err("rude") });
    let agent = Agent::new("a", ScriptedModel::new().say("Done.")).input_guardrail(polite);
    assert_eq!(agent.run("Go, please.").await.unwrap().output, "Done.");
    assert!(agent.run("Go.").await.unwrap_err().to_string().contains("rude"));
}

#[tokio::test(start_paused = true)]
async fn a_tool_selector_that_hangs_fails_the_run() {
    struct Stuck;
    #[greenroom::async_trait]
    impl ToolSelector for Stuck {
        async fn select(&self, _: &str, _: &[Arc<ToolSpec>], _: usize) -> Result<Vec<Arc<str>>, BoxError> {
            std::future::pending().await
        }
    }
    let probe = Probe::default();
    let agent = Agent::new("a", ScriptedModel::new()).tools([probe.look(), probe.pay()]).select_tools(Stuck, 1);
    assert!(agent.run("Go.").await.unwrap_err().to_string().contains("choosing tools failed: it timed out"));
}
