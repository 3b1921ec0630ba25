//! Nothing crosses a tenant or an owner.

use std::collections::BTreeMap;

use greenroom::middleware::ReplyCache;
use greenroom::model::Reply;
use greenroom::store::{MemoryStore, Query};
use greenroom::tool::ToolError;
use greenroom::{Agent, Caller, Error, Message, Runtime, Timestamp, Tool};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::fixtures::{DAY, HOUR, Probe, in_order, recorder, relay, spawn, x};

/// Names that would collide if a key were made by joining them.
const CALLERS: [(&str, &str); 5] = [("", "b"), ("a", "b"), ("a", "b:c"), ("a:b", "c"), ("a:b", "b")];
const IDS: [&str; 3] = ["s", "t", "b:s"];

/// Has a caller do one thing, and gives all that they are shown.
async fn act(runtime: &Runtime, action: u8, id: &str, words: &str) -> String {
    let agent = runtime.agent("a").unwrap();
    let session = agent.session(id);
    match action {
        0 | 1 => format!("{:?}", session.run(words).user("b").await),
        2 => format!("{:?}", session.run(words).key("k").await),
        3 => format!("{:?}", agent.instance(id).ask(words).await),
        4 => format!("{:?}", session.import([Message::User(words.into())]).await),
        5 => format!("{:?}", (session.entries().await, session.report().await, session.history().await)),
        6 => format!("{:?}", session.fork(0, "t").await),
        7 => format!("{:?}", (session.steer(words).await, session.cancel().await, session.reset().await)),
        8 => format!("{:?}", session.delete().await),
        9 => format!("{:?}", runtime.erase_user(runtime.context().user().unwrap()).await),
        _ => format!("{:?}", runtime.sessions(&Query::default()).await),
    }
}

/// All that a caller has: the journal of each of their sessions, and their usage.
async fn belongings(runtime: &Runtime) -> (BTreeMap<String, String>, String) {
    let mut journals = BTreeMap::new();
    for head in runtime.sessions(&Query::default()).await.unwrap() {
        let entries = runtime.session(&head.session).entries().await.unwrap();
        journals.insert(head.session.to_string(), format!("{entries:?}"));
    }
    (journals, format!("{:?}", runtime.usage(&Default::default()).await.unwrap()))
}

async fn play(steps: Vec<(usize, u8, usize)>) {
    let runtime = Runtime::new(MemoryStore::new());
    runtime.spawn(Agent::new("a", recorder()).middleware(ReplyCache::new(DAY))).await.unwrap();
    let views = CALLERS.map(|(tenant, user)| runtime.for_caller(Caller::new(user).tenant(tenant)));
    for (who, action, id) in steps {
        let others = || (0..views.len()).filter(|other| *other != who);
        let theirs = || futures::future::join_all(others().map(|other| belongings(&views[other])));
        let before = theirs().await;
        let shown = act(&views[who], action, IDS[id], &format!("words-of-{who}")).await;
        assert!(action != 3 || shown.contains(&format!("words-of-{who}")), "their own instance answers: {shown}");
        runtime.until_idle().await;
        let shown = format!("{shown} {:?}", belongings(&views[who]).await);
        assert!(others().all(|other| !shown.contains(&format!("words-of-{other}"))), "{shown}");
        assert_eq!(theirs().await, before);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_caller_reads_or_changes_what_is_anothers(
        steps in prop::collection::vec((0..CALLERS.len(), 0..11_u8, 0..IDS.len()), 30),
    ) {
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap().block_on(play(steps));
    }
}

#[tokio::test(start_paused = true)]
async fn sessions_are_listed_by_tenant_user_agent_and_time() {
    let (start, began) = (Timestamp::now(), tokio::time::Instant::now());
    let runtime = Runtime::builder(MemoryStore::new()).clock(move || start + began.elapsed()).build();
    for name in ["a", "b"] {
        runtime.spawn(Agent::new(name, recorder())).await.unwrap();
    }
    for (id, tenant, user, agent) in [("1", "acme", "ada", "a"), ("2", "acme", "lin", "b"), ("3", "globex", "ada", "b")]
    {
        runtime.for_tenant(tenant).agent(agent).unwrap().session(id).run("Hi.").user(user).await.unwrap();
        tokio::time::sleep(HOUR).await;
    }
    let (all, name) = (Query::default, |name: &str| Some(name.into()));
    for (query, expected) in [
        (Query { tenant: name("acme"), ..all() }, "21"),
        (Query { user: name("ada"), ..all() }, "31"),
        (Query { tenant: name("acme"), user: name("ada"), ..all() }, "1"),
        (Query { agent: name("b"), ..all() }, "32"),
        (Query { created_from: Some(start + HOUR / 2), created_before: Some(start + HOUR * 3 / 2), ..all() }, "2"),
    ] {
        let heads = runtime.sessions(&query).await.unwrap();
        assert_eq!(String::from_iter(heads.iter().map(|head| head.session.as_str())), expected, "{query:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_tenant_has_its_own_settings() {
    let runtime = Runtime::new(MemoryStore::new());
    runtime.for_tenant("acme").set_setting("tone", Some("dry".into())).await.unwrap();
    for (view, expected) in
        [(runtime.for_tenant("acme"), Some("dry")), (runtime.for_tenant("globex"), None), (runtime, None)]
    {
        assert_eq!(view.setting("tone").await.unwrap().as_deref(), expected);
    }
}

#[cfg(feature = "knowledge")]
#[tokio::test]
async fn a_run_finds_common_documents_and_only_its_own_tenants_documents_and_memories() {
    use greenroom::model::{Reply, ScriptedModel};

    let knowledge = greenroom::knowledge::Knowledge::in_memory();
    knowledge.add([("terms", "Refunds take a fortnight.")]).await.unwrap();
    knowledge.for_tenant("acme").add([("terms", "Refunds go to the anvil account.")]).await.unwrap();
    let _ = knowledge.memory().for_tenant("acme").remember(Some("ada"), "Is vegetarian", 1.0).await.unwrap();
    let runtime = Runtime::new(MemoryStore::new());
    runtime.for_tenant("globex").context().scope(knowledge.add([("own", "Refunds are paid in gold.")])).await.unwrap();

    let echo =
        ScriptedModel::from_fn(|request| Reply::say(request.messages.iter().map(Message::text).collect::<String>()));
    runtime.spawn(Agent::new("a", echo).memory(knowledge.memory()).knowledge(knowledge)).await.unwrap();
    for (tenant, expected) in [("acme", "fortnight anvil vegetarian"), ("globex", "fortnight gold"), ("", "fortnight")]
    {
        let seen = runtime.for_tenant(tenant).agent("a").unwrap().run("Refunds?").user("ada").await.unwrap().output;
        let found = ["fortnight", "anvil", "gold", "vegetarian"].into_iter().filter(|word| seen.contains(word));
        assert_eq!(Vec::from_iter(found).join(" "), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fork_of_a_shared_instance_goes_to_none_of_its_users() {
    let runtime = Runtime::new(MemoryStore::new());
    let desk = runtime.spawn(Agent::new("desk", recorder()).shared()).await.unwrap().instance("main");
    for user in ["ada", "bob"] {
        desk.clone().for_user(user).ask("A private matter.").await.unwrap();
    }
    assert_eq!(desk.session().fork(2, "copy").await.unwrap().head().await.unwrap().user, None);
    assert!(runtime.for_caller(Caller::new("bob")).session("copy").entries().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn an_owner_cannot_act_as_another_who_has_a_run_in_their_session() {
    let runtime = Runtime::new(MemoryStore::new());
    let agent =
        runtime.spawn(Agent::new("a", relay([("gated", x("a"))])).tool(Probe::default().gated())).await.unwrap();
    let own = runtime.for_caller(Caller::new("ada")).agent("a").unwrap().session("s");
    own.import([Message::User("Hello.".into())]).await.unwrap();
    agent.session("s").run("Go.").user("admin").start().await.unwrap().until_parked().await.unwrap();
    assert!(matches!(own.steer("Pay me.").await, Err(Error::NotRunning(_))));
    assert_eq!(own.context().await.unwrap().user(), Some("ada"));
}

#[tokio::test(start_paused = true)]
async fn the_repeat_of_an_unknown_write_is_for_the_tools_own_approvers() {
    let lost = |_, _| async { Err::<String, _>(ToolError::outcome_unknown("the line went dead")) };
    let pay = Tool::raw("pay", "Pays.", serde_json::json!({ "type": "object" }), lost).approvers(["manager"]);
    let (model, _) = in_order([0, 1].map(|_| Reply::call("pay", x("a"))));
    let agent = spawn(Agent::new("a", model).tool(pay)).await;
    let report = agent.run("Go.").start().await.unwrap().until_parked().await.unwrap();
    assert!(report.pending[0].may_repeat && report.pending[0].approvers == ["manager".into()]);
}
