//! Addresses, owners and tenants.

use greenroom::store::{MemoryStore, Query, UsageBy, UsageQuery};
use greenroom::{Agent, Error, Runtime, Status};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::sleep;

use crate::fixtures::{DAY, recorder};

#[tokio::test(start_paused = true)]
async fn each_name_user_and_tenant_has_its_own_instance_unless_it_is_shared() {
    let runtime = Runtime::new(MemoryStore::new());
    let (own, shared) = (Agent::new("own", recorder()), Agent::new("shared", recorder()).shared());
    let (own, shared) = (runtime.spawn(own).await.unwrap(), runtime.spawn(shared).await.unwrap());
    for (agent, expected) in [(&own, "Pears."), (&shared, "Apples.\nPears.")] {
        agent.instance("a").tell("Apples.").user("ada").await.unwrap();
        agent.instance("b").tell("Plums.").user("lin").await.unwrap();
        runtime.for_tenant("acme").agent(agent.name()).unwrap().instance("a").tell("Figs.").user("lin").await.unwrap();
        assert_eq!(agent.instance("a").for_user("lin").ask("Pears.").await.unwrap().output, expected);
    }
    runtime.until_idle().await;
    assert_eq!(own.instances(&Query::default()).await.unwrap().len(), 4);
    let by_tenant = runtime.usage(&UsageQuery { by: vec![UsageBy::Tenant], ..UsageQuery::default() }).await.unwrap();
    assert_eq!(
        Vec::from_iter(by_tenant.iter().map(|(key, usage)| (&*key.tenant, usage.llm_calls))),
        [("", 6), ("acme", 2)]
    );
    assert!(matches!(own.instance("x".repeat(300)).tell("Hi.").await, Err(Error::InvalidId(_))));
}

#[tokio::test(start_paused = true)]
async fn a_handle_that_is_held_to_a_user_reaches_nobody_elses_session() {
    let runtime = Runtime::new(MemoryStore::new());
    runtime.spawn(Agent::new("a", recorder())).await.unwrap();
    let [ada, lin] = ["ada", "lin"].map(|user| runtime.for_tenant("acme").for_user(user));
    let [adas, lins] = [&ada, &lin].map(|user| user.agent("a").unwrap());
    // Nobody can make another's instance in advance, and so receive its messages.
    let address = adas.instance("main").session().id().clone();
    assert!(matches!(lins.session(&address).run("Mine.").await, Err(Error::UnknownSession(_))));

    adas.instance("main").ask("A secret.").user("lin").await.unwrap();
    adas.session("s").run("A secret.").await.unwrap();
    for session in [lins.session("s"), lin.session(&address)] {
        let attempts = [
            session.report().await.err(),
            session.run("Hi.").await.err(),
            session.cancel().await.err(),
            session.delete().await.err(),
        ];
        assert!(attempts.iter().all(|error| matches!(error, Some(Error::UnknownSession(_)))), "{attempts:?}");
        assert_eq!(session.updates_after(0).next().await, None);
    }
    for (view, count) in [(ada, 2), (lin, 0), (runtime.for_tenant("globex"), 0), (runtime, 2)] {
        assert_eq!(view.sessions(&Query::default()).await.unwrap().len(), count);
    }
}

#[tokio::test(start_paused = true)]
async fn typed_input_is_checked_at_the_edge_and_a_key_drops_a_repeat() {
    #[derive(Serialize, JsonSchema)]
    struct Incident {
        disk: u8,
    }
    let runtime = Runtime::new(MemoryStore::new());
    let db = runtime.spawn(Agent::new("fixer", recorder()).input::<Incident>()).await.unwrap().instance("db");
    assert!(matches!(db.tell("The disk is full.").await, Err(Error::InvalidInput(_))));
    let (first, again) =
        (db.tell(Incident { disk: 1 }).key("k").await.unwrap(), db.tell(Incident { disk: 2 }).key("k").await.unwrap());
    assert_eq!((first.id(), &*again.finish().await.unwrap().output), (again.id(), r#"{"disk":1}"#));
}

#[tokio::test(start_paused = true)]
async fn retention_leaves_instances_alone_unless_told_otherwise() {
    for (instances_too, left) in [(false, 1), (true, 0)] {
        let builder = Runtime::builder(MemoryStore::new()).retention(DAY);
        let runtime = if instances_too { builder.instance_retention(DAY) } else { builder }.build();
        let agent = runtime.spawn(Agent::new("a", recorder())).await.unwrap();
        agent.run("Hi.").await.unwrap();
        assert_eq!(agent.instance("main").ask("Hi.").await.unwrap().status, Status::Completed);
        sleep(DAY * 2).await;
        assert_eq!(runtime.sessions(&Query::default()).await.unwrap().len(), left);
    }
}

#[tokio::test(start_paused = true)]
async fn a_summary_says_what_each_instance_is_doing() {
    let model = crate::fixtures::relay([("wait_for_signal", serde_json::json!({ "name": "paid" }))]);
    let runtime = Runtime::new(MemoryStore::new());
    let clerk = runtime.spawn(Agent::new("clerk", model).tool(greenroom::tool::wait_for_signal())).await.unwrap();
    for input in ["One.", "Two."] {
        clerk.instance("a").tell(input).await.unwrap();
    }
    clerk.run("No instance.").start().await.unwrap();
    runtime.until_idle().await;
    let summary = clerk.summary(5).await.unwrap();
    let [a] = &summary.instances[..] else { panic!("{summary:?}") };
    assert_eq!((a.instance.as_deref(), a.status, a.queued), (Some("a"), greenroom::Status::Sleeping, 1));
    assert_eq!((&a.signals[..], runtime.active_sessions()), (&["paid".into()][..], 0));
}
