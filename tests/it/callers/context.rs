//! Data, state and provided values, and all that can depend on them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use greenroom::journal::CallOutcome;
use greenroom::middleware::{ModelRequest, Route};
use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::MemoryStore;
use greenroom::testing::CrashTest;
use greenroom::tool::{Context, Data, Offer, State, toolset_fn};
use greenroom::{
    Agent, Caller, Error, FailureKind, RunContext, Runtime, Secret, Status, Tool, Workflow, guardrail, tool, workflow,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::fixtures::{Probe, failure_kind, in_order, relay, results, spawn, task, x};

#[derive(Serialize, Deserialize)]
struct Customer {
    plan: String,
}

fn customer(plan: &str) -> Customer {
    Customer { plan: plan.to_owned() }
}

#[derive(Clone)]
struct Pool(&'static str);

/// Lists invoices.
#[tool(read_only)]
async fn invoices(month: u32, db: State<Pool>, customer: Data<Customer>, run: RunContext) -> String {
    format!("{month} {} {} {}/{}", db.0.0, customer.plan, run.tenant(), run.user().unwrap_or("nobody"))
}

/// Names the plan.
#[tool(read_only)]
fn plan(customer: Option<Data<Customer>>, context: Context) -> String {
    format!("{} for {}", customer.map_or("none".to_owned(), |customer| customer.0.plan), context.agent())
}

fn clerk() -> Agent {
    Agent::new("clerk", relay([("invoices", json!({ "month": 3 }))])).tool(invoices)
}

fn with_pool() -> Runtime {
    Runtime::builder(MemoryStore::new()).state(Pool("pool")).build()
}

#[tokio::test(start_paused = true)]
async fn a_workers_tool_gets_the_data_and_state_and_the_model_sees_neither() {
    assert_eq!(Vec::from_iter(invoices().spec().parameters["properties"].as_object().unwrap().keys()), ["month"]);
    let lead = Agent::new("lead", relay([("clerk", task("Look."))])).delegate(clerk());
    let lead = with_pool().for_tenant("acme").spawn(lead).await.unwrap();
    let report = lead.run("Go.").user("ada").data(&customer("gold")).await.unwrap();
    assert_eq!(report.output, "3 pool gold acme/ada");
}

#[tokio::test(start_paused = true)]
async fn each_queued_run_has_its_own_caller_and_data() {
    let session = with_pool().spawn(clerk()).await.unwrap().session("s");
    let (ada, lin, bare) = tokio::join!(
        session.run("Go.").user("ada").data(&customer("gold")),
        session.run("Go.").user("lin").data(&customer("free")),
        session.run("Go."),
    );
    assert_eq!([ada.unwrap().output, lin.unwrap().output], ["3 pool gold /ada", "3 pool free /lin"]);
    assert!(bare.unwrap().output.contains("no data named Customer"));
}

#[tokio::test]
async fn a_blocking_tool_can_do_without_data_and_a_tool_can_be_called_in_a_unit_test() {
    let agent = Agent::new("a", relay([("plan", json!({}))])).tool(plan);
    assert_eq!(agent.run("Go.").await.unwrap().output, "none for a");
    assert_eq!(agent.run("Go.").data(&customer("gold")).await.unwrap().output, "gold for a");

    let run = RunContext::default().with_state(Pool("fake")).for_caller(Caller::new("ada").data(&customer("free")));
    let output = invoices().call(json!({ "month": 1 }), run.clone().into()).await.unwrap();
    assert_eq!(&*output.content.text, "1 fake free /ada");
    assert_eq!(run.scope(clerk().run("Go.")).await.unwrap().output, "3 fake free /ada");
}

#[tokio::test(start_paused = true)]
async fn missing_state_and_oversized_data_are_refused_before_anything_runs() {
    let lead = Agent::new("lead", ScriptedModel::new()).delegate(clerk());
    let error = Runtime::new(MemoryStore::new()).spawn(lead).await.unwrap_err().to_string();
    assert!(error.contains("State<Pool>") && error.contains("RuntimeBuilder::state"), "{error}");

    let clerk = with_pool().spawn(clerk()).await.unwrap();
    let refused = clerk.run("Go.").data(&customer(&"x".repeat(70_000))).await;
    assert!(matches!(refused, Err(Error::InvalidInput(why)) if why.contains("store an id")));
}

#[tokio::test(start_paused = true)]
async fn no_crash_loses_the_caller() {
    let caller = Caller::new("ada").data(&customer("gold"));
    let mut test = CrashTest::new("Go.").caller(caller).runtime(|builder| builder.state(Pool("pool")));
    while !test.is_done() {
        let lead = Agent::new("lead", relay([("clerk", task("Look."))])).delegate(clerk());
        let answer = test.run_next(lead).await.unwrap().report.text().unwrap();
        assert!(answer.starts_with("3 pool gold ") && answer.ends_with("/ada"), "{answer}");
    }
    assert!(test.trials() > 8);
}

#[tokio::test(start_paused = true)]
async fn a_provided_token_is_made_once_for_each_activation_and_never_stored() {
    /// Calls another service, which repeats the token.
    #[tool(read_only)]
    async fn fetch(token: State<Secret>) -> String {
        format!("Welcome, {}.", token.expose())
    }
    let (store, made) = (Arc::new(MemoryStore::new()), Arc::new(AtomicU32::new(0)));
    let start = async || {
        let made = made.clone();
        let runtime = Runtime::builder(store.clone()).provide(move |run| {
            let number = made.fetch_add(1, Ordering::SeqCst);
            async move { Ok(Secret::new(format!("tok-93Jd72kQ-{}-{number}", run.user().unwrap()))) }
        });
        let model = ScriptedModel::new().call("fetch", json!({})).call("fetch", json!({})).call("gated", x("a"));
        let agent = Agent::new("a", model.call("fetch", json!({})).say("Done.")).tool(fetch);
        let runtime = runtime.build();
        (runtime.spawn(agent.tool(Probe::default().gated())).await.unwrap().session("s"), runtime)
    };
    let (session, first) = start().await;
    let parked = session.run("Go.").user("ada").start().await.unwrap().until_parked().await.unwrap();
    first.shutdown().await;
    assert_eq!(made.load(Ordering::SeqCst), 1);

    let (session, _second) = start().await;
    session.approve(parked.pending[0].call).await.unwrap();
    session.run_handle(parked.run_id).await.unwrap().finish().await.unwrap();
    assert_eq!(made.load(Ordering::SeqCst), 2);
    let journal = json!(session.entries().await.unwrap()).to_string();
    assert!(journal.contains("Welcome, ") && !journal.contains("93Jd72kQ"), "{journal}");
}

#[tokio::test(start_paused = true)]
async fn instructions_tools_and_the_model_follow_the_caller() {
    let (probe, (small, asked)) = (Probe::default(), in_order([Reply::say("Small.")]));
    let (large, asked_large) = in_order([Reply::say("Large.")]);
    let is_gold = |request: &ModelRequest| request.run().data::<Customer>().is_ok_and(|them| them.plan == "gold");
    let agent = Agent::new("a", small)
        .instructions("Help.")
        .instructions_fn(async |run| Ok(format!("Their plan is {}.", run.data::<Customer>()?.plan)))
        .toolset(toolset_fn(move |run| {
            let tools = Vec::from_iter(run.has_role("manager").then(|| probe.pay()));
            async { Ok(Offer { tools, ..Offer::default() }) }
        }))
        .middleware(Route::new().when(is_gold, large));
    let runtime = Runtime::new(MemoryStore::new());
    let agent = runtime.spawn(agent).await.unwrap();

    agent.run("Hi.").data(&customer("free")).await.unwrap();
    let maria = runtime.for_caller(Caller::new("maria").role("manager").data(&customer("gold")));
    assert_eq!(maria.agent("a").unwrap().run("Hi.").await.unwrap().output, "Large.");
    let [free, gold] = [asked, asked_large].map(|asked| asked.lock()[0].clone());
    assert_eq!((&*free.system, free.tools), ("Help.\n\nTheir plan is free.", vec![]));
    assert_eq!((&*gold.system, gold.tools), ("Help.\n\nTheir plan is gold.", vec!["pay".to_owned()]));
    assert_eq!(failure_kind(agent.run("Hi.").await), FailureKind::Definition);
}

#[tokio::test(start_paused = true)]
async fn an_offer_that_holds_its_run_is_freed_with_it() {
    let marker = Arc::new(());
    let weak = Arc::downgrade(&marker);
    let toolset = toolset_fn(move |run| {
        let held = (run, weak.upgrade());
        let tool = Tool::raw("who", "Says who.", json!({ "type": "object" }), move |_, _| {
            std::future::ready(held.0.agent().to_owned())
        });
        async { Ok(Offer { tools: vec![tool], ..Offer::default() }) }
    });
    let agent = spawn(Agent::new("a", relay([("who", json!({}))])).toolset(toolset)).await;
    assert_eq!(agent.run("Go.").await.unwrap().output, "a");
    tokio::time::sleep(crate::fixtures::MINUTE).await;
    assert_eq!(Arc::strong_count(&marker), 1);
}

#[tokio::test(start_paused = true)]
async fn guardrails_and_approval_rules_follow_the_caller() {
    let staff_only = guardrail::from_fn(async |text, run| {
        if text.contains("internal") && !run.has_role("staff") { Err("that is for staff") } else { Ok(()) }
    });
    let pay = Probe::default().pay().needs_approval_fn(async |_, run| {
        Ok((run.data::<Customer>()?.plan != "gold").then(|| "Only gold customers are trusted.".to_owned()))
    });
    let agent = spawn(Agent::new("a", relay([("pay", x("a"))])).tool(pay).input_guardrail(staff_only)).await;
    assert_eq!(failure_kind(agent.run("An internal matter.").await), FailureKind::Guardrail);
    assert_eq!(agent.run("An internal matter.").role("staff").data(&customer("gold")).await.unwrap().output, "<a>");

    for (run, reason) in [(agent.run("Pay.").data(&customer("free")), "Only gold"), (agent.run("Pay."), "rule failed")]
    {
        let run = run.start().await.unwrap();
        let parked = run.until_parked().await.unwrap();
        assert!(parked.status == Status::Waiting && json!(parked.pending).to_string().contains(reason), "{parked:?}");
        assert!(matches!(run.session().steer("An internal matter.").await, Err(Error::Blocked(_))));
    }
    let staff = agent.run("Pay.").role("staff").start().await.unwrap();
    staff.until_parked().await.unwrap();
    staff.session().steer("An internal matter.").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn data_travels_with_a_message_to_another_agent() {
    let runtime = with_pool();
    runtime.spawn(clerk()).await.unwrap();
    let flow = Workflow::new("flow", |cx: workflow::Context, _: String| async move {
        let answer: String = cx.ask("ask", "clerk", "Look.").await?;
        Ok::<_, workflow::Error>(format!("{}: {answer}", cx.data::<Customer>().unwrap().plan))
    });
    let flow = runtime.for_tenant("acme").spawn(flow).await.unwrap();
    assert_eq!(flow.run("Go.").user("ada").data(&customer("gold")).await.unwrap().output, "gold: 3 pool gold acme/ada");
}

#[cfg(unix)]
#[tokio::test]
async fn a_program_is_told_the_user_and_the_tenant() {
    let command = greenroom::process::Command::new(["sh", "-c", "printf %s \"$GREENROOM_USER@$GREENROOM_TENANT\""]);
    let agent = Agent::new("a", relay([("who", json!({}))]));
    let agent = agent.tool(command.into_tool("who", "Says who.", json!({ "type": "object" })));
    let session = with_pool().for_tenant("acme").spawn(agent).await.unwrap().session("s");
    session.run("Go.").user("ada").await.unwrap();
    assert_eq!(results(&session).await, [(CallOutcome::Succeeded, "ada@acme".to_owned())]);
}
