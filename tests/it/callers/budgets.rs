//! The ledger, and budgets that rest on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use greenroom::model::{Model, Reply, Request, ScriptedModel};
use greenroom::store::{MemoryStore, Store, UsageBy, UsageQuery};
use greenroom::{Agent, Budget, Caller, Cost, Error, FailureKind, Message, Runtime, Timestamp};

use crate::fixtures::{DAY, HOUR, Probe, failure_kind, recorder, relay, task, x};

/// A clock that a test moves by whole hours.
#[derive(Clone, Default)]
struct Hours(Arc<AtomicU32>);

impl Hours {
    fn clock(&self) -> impl Fn() -> Timestamp + use<> {
        let hours = self.0.clone();
        move || Timestamp::now() + HOUR * hours.load(Ordering::SeqCst)
    }

    fn pass(&self, hours: u32) {
        self.0.fetch_add(hours, Ordering::SeqCst);
    }
}

#[tokio::test(start_paused = true)]
async fn the_ledger_is_kept_by_tenant_user_agent_model_and_day_and_outlives_sessions() {
    let hours = Hours::default();
    let runtime = Runtime::builder(MemoryStore::new()).clock(hours.clock()).build();
    let lead = Agent::new("lead", relay([("worker", task("Go."))]).named("large"));
    runtime.spawn(lead.delegate(Agent::new("worker", recorder().named("small")))).await.unwrap();
    for (tenant, user) in [("acme", "ada"), ("acme", "lin"), ("globex", "ada")] {
        let session = runtime.for_caller(Caller::new(user).tenant(tenant)).agent("lead").unwrap().session("s");
        session.run("Go.").await.unwrap();
        session.delete().await.unwrap();
        hours.pass(24);
    }
    let calls = async |view: &Runtime, by| {
        let rows = view.usage(&UsageQuery { by: vec![by], ..UsageQuery::default() }).await.unwrap();
        let rows = rows.iter().filter(|(_, usage)| usage.llm_calls > 0);
        let row = |(key, usage): (&greenroom::store::UsageKey, &greenroom::Usage)| {
            format!("{}{}{}{}{}", key.tenant, key.user, key.agent, key.model, usage.llm_calls)
        };
        Vec::from_iter(rows.map(row)).join(" ")
    };
    assert_eq!(calls(&runtime, UsageBy::Tenant).await, "acme6 globex3");
    assert_eq!(calls(&runtime, UsageBy::Agent).await, "lead6 worker3");
    assert_eq!(calls(&runtime, UsageBy::Model).await, "large6 small3");
    assert_eq!(calls(&runtime, UsageBy::Day).await, "3 3 3");
    assert_eq!(calls(&runtime.for_tenant("acme"), UsageBy::User).await, "ada3 lin3");
    assert_eq!(calls(&runtime.for_tenant("acme").for_user("lin"), UsageBy::User).await, "lin3");
}

/// Two nodes share a tenant's budget of five requests a day, and each run makes two.
async fn two_nodes_share_a_budget(first: impl Store, second: impl Store) {
    let (hours, model) = (Hours::default(), relay([("look", x("a"))]));
    let budget = Budget::per_tenant(DAY).model_calls(5);
    let nodes = [Runtime::builder(first), Runtime::builder(second)];
    let nodes = nodes.map(|node| node.budget(budget).clock(hours.clock()).build());
    for node in &nodes {
        node.spawn(Agent::new("a", model.clone()).tool(Probe::default().look())).await.unwrap();
    }
    let session = |node: usize, tenant, id| nodes[node].for_tenant(tenant).agent("a").unwrap().session(id);
    let done = session(0, "acme", "1").run("Go.").key("k").await.unwrap();
    hours.pass(5);
    session(1, "acme", "2").run("Go.").await.unwrap();
    session(1, "acme", "2").delete().await.unwrap();
    assert_eq!(failure_kind(session(0, "acme", "3").run("Go.").await), FailureKind::Limit);
    for node in 0..2 {
        assert!(matches!(session(node, "acme", "4").run("Go.").await, Err(Error::OverBudget(_))));
    }
    assert!(matches!(session(0, "acme", "4").head().await, Err(Error::UnknownSession(_))));
    assert_eq!(session(1, "acme", "1").run("Go.").key("k").await.unwrap().run_id, done.run_id);
    assert_eq!(model.requests(), 5);

    session(1, "globex", "1").run("Go.").await.unwrap();
    hours.pass(21);
    session(1, "acme", "4").run("Go.").await.unwrap();
    assert!(matches!(session(0, "acme", "5").run("Go.").await, Err(Error::OverBudget(_))));
    futures::future::join_all(nodes.iter().map(Runtime::shutdown)).await;
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_budget_holds_across_nodes_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let open = || greenroom::store::SqliteStore::open(folder.path().join("s.db")).unwrap();
    two_nodes_share_a_budget(open(), open()).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_budget_holds_across_nodes_on_postgres() {
    let schema = crate::fixtures::Schema::new().await;
    let open = async || greenroom::store::PostgresStore::connect(&schema.url).await.unwrap();
    two_nodes_share_a_budget(open().await, open().await).await;
}

#[tokio::test]
async fn a_budget_holds_across_runtimes_in_memory() {
    let store = Arc::new(MemoryStore::new());
    two_nodes_share_a_budget(store.clone(), store).await;
}

#[tokio::test(start_paused = true)]
async fn each_user_has_the_budget_of_their_plan_whichever_way_input_comes() {
    let dollars = |caller: &Caller| Cost::usd(if caller.has_role("gold") { 10.0 } else { 1.0 });
    let runtime = Runtime::builder(MemoryStore::new());
    let runtime = runtime.budgets_fn(move |caller| vec![Budget::per_user(DAY).cost(dollars(caller))]).build();
    let costly = |reply| ScriptedModel::from_fn(move |_| Reply { cost: Some(Cost::usd(1.0)), ..Reply::clone(&reply) });
    let plain = runtime.spawn(Agent::new("plain", costly(Reply::say("Hi.")))).await.unwrap();
    let asking = Agent::new("asking", costly(Reply::call("gated", x("a")))).tool(Probe::default().gated());
    let run = runtime.spawn(asking).await.unwrap().run("Go.").user("ada").start().await.unwrap();
    run.until_parked().await.unwrap();

    let refusals = [
        run.session().steer("More.").await.err(),
        run.session().run("As the session's user.").start().await.err(),
        plain.instance("main").tell("Hi.").user("ada").await.err(),
    ];
    assert!(refusals.iter().all(|error| matches!(error, Some(Error::OverBudget(_)))), "{refusals:?}");
    plain.run("Hi.").user("ada").role("gold").await.unwrap();
    plain.run("Hi.").user("lin").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_schedule_cannot_spend_past_a_budget() {
    let (model, start) = (recorder(), (Timestamp::now(), tokio::time::Instant::now()));
    let runtime = Runtime::builder(MemoryStore::new()).clock(move || start.0 + start.1.elapsed());
    let runtime = runtime.budget(Budget::per_tenant(DAY).model_calls(2)).build();
    let instance = runtime.spawn(Agent::new("a", model.clone())).await.unwrap().instance("main");
    instance.schedule("tick", greenroom::Every::hours(1), "Go.").await.unwrap();
    tokio::time::sleep(HOUR * 6).await;
    assert_eq!(model.requests(), 2);
    assert_eq!(instance.session().report().await.unwrap().error.unwrap().kind, FailureKind::Limit);
}

#[tokio::test(start_paused = true)]
async fn a_request_after_a_runs_end_is_counted_under_its_agent() {
    let runtime = Runtime::new(MemoryStore::new());
    let session = runtime.spawn(Agent::new("support", recorder())).await.unwrap().session("s");
    session.run("Go.").await.unwrap();
    let (model, messages): (Arc<dyn Model>, _) = (Arc::new(recorder()), [Message::User("Sum up.".into())]);
    for context in [session.context().await.unwrap(), runtime.context()] {
        context.complete("digest", &model, Request::new("", &messages)).await.unwrap();
    }
    tokio::time::sleep(HOUR).await;
    let rows = runtime.usage(&UsageQuery { by: vec![UsageBy::Agent], ..UsageQuery::default() }).await.unwrap();
    let calls = Vec::from_iter(rows.iter().map(|(key, usage)| (&*key.agent, usage.llm_calls)));
    assert_eq!(calls, [("digest", 1), ("support", 2)]);
}
