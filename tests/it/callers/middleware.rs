//! The phases of middleware, and what the journal says of them.

use std::sync::Arc;

use greenroom::journal::{CallOutcome, Entry, Event};
use greenroom::model::{Model, Reply, Request, ScriptedModel};
use greenroom::replay::Recording;
use greenroom::store::MemoryStore;
use greenroom::testing::CrashTest;
use greenroom::tool::Output;
use greenroom::view::{self, Trace};
use greenroom::{Agent, FailureKind, Message, Middleware, Part, Runtime, Tool, doctor::Doctor};
use parking_lot::Mutex;
use serde_json::json;

use crate::fixtures::{Probe, failure_kind, in_order, outcomes, recorder, relay, results, spawn, task, x};

/// What the trace says that middleware did.
pub(super) fn acts(entries: &[Arc<Entry>]) -> Vec<String> {
    Trace::of(entries).steps().iter().flat_map(|step| &step.interventions).map(ToString::to_string).collect()
}

fn signing(name: &'static str) -> Middleware {
    Middleware::new(name).before_model(move |mut request| async move {
        request.system.push_str(name);
        Ok(request)
    })
}

/// Adds a mark to whatever passes each phase, so that a phase that is applied twice shows.
fn marking() -> Middleware {
    Middleware::new("mark")
        .before_model(async |mut request| {
            request.messages[0] = Message::User(format!("{}!", request.messages[0].text()).into());
            Ok(request)
        })
        .before_call(async |mut call| {
            call.arguments["x"] = format!("{}+", call.arguments["x"].as_str().unwrap_or("none")).into();
            Ok(call)
        })
        .after_call(async |mut result, _| {
            result.content.text = format!("{}#", result.content.text).into();
            Ok(result)
        })
        .after_model(async |mut reply, _| {
            if Part::calls_of(&reply.parts).next().is_none() {
                reply.parts = vec![Part::text(format!("{}.", Part::text_of(&reply.parts)))];
            }
            Ok(reply)
        })
}

/// Calls `gated`, and then repeats its input and the result.
fn marked_agent(probe: &Probe) -> Agent {
    let model =
        ScriptedModel::from_fn(|request| Reply::say(request.messages.iter().map(Message::text).collect::<String>()));
    Agent::new("a", model.call("gated", x("a"))).tool(probe.gated())
}

#[tokio::test(start_paused = true)]
async fn the_approver_the_journal_and_the_trace_show_what_really_ran() {
    let probe = Probe::default();
    let agent = marked_agent(&probe).middleware(marking());
    let session = spawn(agent.clone()).await.session("s");
    let run = session.run("Go").start().await.unwrap();
    let pending = run.until_parked().await.unwrap().pending.remove(0);
    assert_eq!(*pending.arguments, x("a+"));
    session.approve(pending.call).await.unwrap();
    assert_eq!(run.finish().await.unwrap().output, "Go!<a+>#.");

    let entries = session.entries().await.unwrap();
    let expected =
        ["request's messages", "call's arguments", "result's content", "request's messages", "reply's parts"];
    assert_eq!(acts(&entries), expected.map(|what| format!("mark changed the {what}")));
    assert!(session.trace().await.unwrap().to_string().contains("mark changed the call's arguments"));
    for turn in entries.iter().filter(|entry| matches!(entry.event, Event::TurnStarted)) {
        assert_eq!(view::request(&entries, turn.position).unwrap().messages[0].text(), "Go!");
    }
    assert_eq!(session.history().await.unwrap()[0].text(), "Go");
    let edits = entries.iter().filter(|entry| matches!(entry.event, Event::RequestEdited(_)));
    assert_eq!(edits.count(), 1, "the same edit is stored once");

    let recording = Recording::of(&session).await.unwrap();
    recording.replay(agent).await.unwrap();
    assert!(recording.replay(marked_agent(&probe)).await.unwrap_err().to_string().contains("no such middleware"));
}

#[tokio::test(start_paused = true)]
async fn no_crash_applies_a_change_twice_or_skips_one() {
    let mut test = CrashTest::new("Go").runtime(|builder| builder.middleware(marking()));
    let mut whole = 0;
    while !test.is_done() {
        let probe = Probe::default();
        let recovered = test.run_next(marked_agent(&probe)).await.unwrap();
        let (answer, acts) = (recovered.report.text().unwrap(), acts(&recovered.entries));
        assert!(["", "+a+", "+a+ -a+"].contains(&&*probe.log()), "{}", probe.log());
        assert_eq!(acts.iter().filter(|act| act.contains("arguments")).count(), 1, "{acts:?}");
        assert!(answer == "Go!<a+>#." || (answer.starts_with("Go!") && answer.contains("unknown")), "{answer}");
        whole += usize::from(answer == "Go!<a+>#.");
    }
    assert!(whole > 8, "{whole} of {}", test.trials());
}

#[tokio::test(start_paused = true)]
async fn what_is_above_binds_workers_handoffs_and_a_chosen_model_and_has_the_last_word() {
    let echo = || ScriptedModel::from_fn(|request| Reply::say(request.system.lines().last().unwrap()));
    let runtime = Runtime::builder(MemoryStore::new()).middleware(signing("R")).models(move |_| Ok(Arc::new(echo())));
    let (runtime, other) = (runtime.build(), Agent::new("other", echo()).middleware(signing("W")));
    let lead = |name, call| Agent::new(name, relay([call])).middleware(signing("L"));
    let delegating = runtime.spawn(lead("a", ("other", task("Go."))).delegate(other.clone())).await.unwrap();
    let handing = runtime.spawn(lead("b", ("transfer_to_other", json!({}))).handoff(other)).await.unwrap();
    for (run, end) in
        [(delegating.run("Go."), "WLR"), (handing.run("Go."), "WLR"), (delegating.run("Go.").model("m"), "LR")]
    {
        let output = run.await.unwrap().output;
        assert!(output.ends_with(end), "{output}");
    }
}

#[tokio::test(start_paused = true)]
async fn summaries_the_doctor_and_a_tools_own_requests_pass_through_and_are_counted() {
    let purposes = Arc::<Mutex<Vec<String>>>::default();
    let log = purposes.clone();
    let watch = Middleware::new("watch").before_model(move |request| {
        log.lock().push(format!("{} {} {}", request.run().user().unwrap(), request.run().agent(), request.purpose()));
        async { Ok(request) }
    });
    let consult = Tool::raw("consult", "Asks others.", json!({ "type": "object" }), async |_, context| {
        let model: Arc<dyn Model> = Arc::new(recorder());
        context.complete("opinion", &model, Request::new("", &[Message::User("Hi.".into())])).await.unwrap();
        Agent::new("expert", recorder()).run("Hi.").await.unwrap().output
    });
    let (model, _) = in_order([Reply::call("consult", json!({})), Reply::say("Fine.")]);
    let runtime = Runtime::builder(MemoryStore::new()).middleware(watch).build();
    let session = runtime.spawn(Agent::new("a", model.context_window(3000)).tool(consult)).await.unwrap().session("s");
    assert_eq!(session.run("Go.").user("ada").await.unwrap().usage.llm_calls, 4);
    assert_eq!(*purposes.lock(), ["ada a turn", "ada a opinion", "ada expert turn", "ada a turn"]);
    for _ in 0..6 {
        session.run("word ".repeat(500)).await.unwrap();
    }
    assert!(purposes.lock().contains(&"ada a summary".to_owned()));

    Doctor::new(recorder()).diagnose_session(&session, None).await.unwrap_err();
    assert_eq!(purposes.lock().last().unwrap(), "ada doctor turn");
    let ledger = runtime.for_user("ada").usage(&Default::default()).await.unwrap();
    assert_eq!(ledger.values().next().unwrap().llm_calls, purposes.lock().len() as u64);
}

#[tokio::test(start_paused = true)]
async fn middleware_can_answer_for_a_model_or_a_tool() {
    let stub = Middleware::new("stub")
        .instead_of_model(async |request| Ok((request.turn() == Some(0)).then(|| Reply::call("pay", x("a")))))
        .instead_of_call(async |call| Ok(Some(Output::text(format!("No {} today.", call.tool())))));
    let (probe, model) = (Probe::default(), relay([("look", x("b"))]));
    let session = spawn(Agent::new("a", model.clone()).tool(probe.pay()).middleware(stub)).await.session("s");
    let report = session.run("Go.").await.unwrap();
    assert_eq!((&*report.output, report.usage.llm_calls, model.requests(), &*probe.log()), ("No pay today.", 1, 1, ""));
    assert_eq!(acts(&session.entries().await.unwrap()), ["stub answered the request", "stub answered the call"]);
}

#[tokio::test(start_paused = true)]
async fn a_phase_that_fails_panics_or_hangs_blocks() {
    let broken = || Middleware::new("broken");
    for (middleware, requests) in [
        (broken().before_model(async |_| panic!("planted")), 0),
        (broken().instead_of_model(async |_| std::future::pending().await), 0),
        (broken().after_model(async |_, _| Err("no".into())), 1),
    ] {
        let model = ScriptedModel::new().say("A secret.");
        let session = spawn(Agent::new("a", model.clone()).middleware(middleware)).await.session("s");
        assert_eq!(failure_kind(session.run("Go.").await), FailureKind::Guardrail);
        let (entries, usage) = (session.entries().await.unwrap(), session.report().await.unwrap().usage);
        assert_eq!((model.requests(), usage.llm_calls), (requests, requests as u64));
        assert!(acts(&entries)[0].starts_with("broken blocked") && !json!(entries).to_string().contains("A secret"));
    }
    for (middleware, outcome, log) in [
        (broken().before_call(async |_| panic!("planted")), CallOutcome::Blocked, ""),
        (broken().after_call(async |_, _| Err("no".into())), CallOutcome::Succeeded, "+a -a"),
    ] {
        let probe = Probe::default();
        let agent = Agent::new("a", relay([("pay", x("a"))])).tool(probe.pay()).middleware(middleware);
        let session = spawn(agent).await.session("s");
        let told = session.run("Go.").await.unwrap().output;
        assert!(told.contains("the middleware broken blocked") && !told.contains("<a>"), "{told}");
        assert_eq!((outcomes(&session).await, &*probe.log()), (vec![outcome], log));
    }
}

#[tokio::test(start_paused = true)]
async fn changed_arguments_meet_the_schema_and_a_hidden_tool_cannot_be_called() {
    let middleware = Middleware::new("m")
        .before_model(async |mut request| {
            request.tools.retain(|tool| &*tool.name != "pay");
            Ok(request)
        })
        .before_call(async |mut call| {
            call.arguments = if call.arguments == x("spoil") { json!({}) } else { x("mended") };
            Ok(call)
        });
    let (probe, model) = (Probe::default(), relay([("pay", x("a")), ("look", x("spoil")), ("look", json!({}))]));
    let session =
        spawn(Agent::new("a", model).tools([probe.pay(), probe.look()]).middleware(middleware)).await.session("s");
    session.run("Go.").await.unwrap();
    assert_eq!(outcomes(&session).await, [CallOutcome::Blocked, CallOutcome::Invalid, CallOutcome::Succeeded]);
    assert_eq!(results(&session).await[2].1, "<mended>");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_no_provider_would_take_is_not_sent() {
    let careless = Middleware::new("careless").before_model(async |mut request| {
        request.messages.retain(|message| !matches!(message, Message::Assistant(_)));
        Ok(request)
    });
    let model = relay([("look", x("a"))]);
    let agent = Agent::new("a", model.clone()).tool(Probe::default().look()).middleware(careless);
    let error = agent.run("Go.").await.unwrap_err().to_string();
    assert!(error.contains("careless made a request that cannot be sent") && model.requests() == 1, "{error}");
}
