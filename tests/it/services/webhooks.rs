//! Webhooks.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use greenroom::model::ScriptedModel;
use greenroom::store::{MemoryStore, Store};
use greenroom::{Agent, EndpointError, Notice, RunEvent, Runtime, Status, Timestamp, Webhook};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::serve;
use crate::fixtures::{DAY, HOUR, MINUTE, Probe, audit_all, recorder, x};
use crate::project::{Done, Project, say};

const KEY: &[u8] = b"twenty-four bytes or more of key";

fn secret() -> String {
    format!("whsec_{}", BASE64_STANDARD.encode(KEY))
}

/// Every try, with whether it was taken. None is until the receiver has been `down_for` that long.
#[derive(Clone, Default)]
struct Tries(Arc<Mutex<Vec<(Notice, bool)>>>);

impl Tries {
    fn webhook(&self, down_for: Duration) -> Webhook {
        let (tries, up_at) = (self.clone(), Instant::now() + down_for);
        Webhook::from_fn("ops", move |notice| {
            let is_up = Instant::now() >= up_at;
            tries.0.lock().push((notice, is_up));
            async move { if is_up { Ok(()) } else { Err("down".into()) } }
        })
    }

    fn taken(&self) -> Vec<Value> {
        self.0.lock().iter().filter(|(_, taken)| *taken).map(|(notice, _)| notice.body.parse().unwrap()).collect()
    }
}

fn runtime(store: impl Store, webhook: Webhook) -> Runtime {
    Runtime::builder(store).webhook(webhook).build()
}

#[tokio::test(start_paused = true)]
async fn it_is_told_once_of_each_wait_and_each_end_of_a_root_run() {
    let (tries, probe) = (Tries::default(), Probe::default());
    let runtime = runtime(MemoryStore::new(), tries.webhook(Duration::ZERO)).for_tenant("acme");
    let model =
        ScriptedModel::new().call("worker", json!({ "task": "Look." })).calls([("gated", x("a")), ("gated", x("b"))]);
    let lead = Agent::new("lead", model.say("Paid.")).tool(probe.gated()).delegate(Agent::new("worker", recorder()));
    let session = runtime.spawn(lead).await.unwrap().session("s");
    let run = session.run("Pay.").user("ada").start().await.unwrap();
    let pending = run.until_parked().await.unwrap().pending;
    session.run("Later.").start().await.unwrap().cancel().await.unwrap();
    for pending in pending {
        session.approve(pending.call).await.unwrap();
    }
    run.until_ended().await.unwrap();
    audit_all(&runtime).await;

    let taken = tries.taken();
    assert_eq!(Vec::from_iter(taken.iter().map(|it| &it["type"])), ["run.waiting", "run.cancelled", "run.completed"]);
    assert_eq!(taken[0]["data"]["pending"].as_array().unwrap().len(), 2);
    assert_eq!([&taken[2]["tenant"], &taken[2]["user"], &taken[2]["data"]["output"]], ["acme", "ada", "Paid."]);
}

#[tokio::test(start_paused = true)]
async fn a_notice_outlasts_days_of_outage_a_restart_a_reset_and_retention_with_no_actor() {
    let (tries, store) = (Tries::default(), Arc::new(MemoryStore::new()));
    let webhook = tries.webhook(DAY * 3).events([RunEvent::Completed]);
    let first = runtime(store.clone(), webhook.clone());
    let session = first.spawn(Agent::new("a", recorder())).await.unwrap().session("s");
    session.run("One.").await.unwrap();
    session.reset().await.unwrap();
    sleep(HOUR).await;
    assert_eq!(first.active_sessions(), 0);
    first.shutdown().await;

    let second = Runtime::builder(store).webhook(webhook).retention(HOUR).build();
    second.spawn(Agent::new("a", recorder())).await.unwrap();
    sleep(DAY * 4).await;
    assert_eq!(Vec::from_iter(tries.taken().iter().map(|it| &it["data"]["output"])), ["One."]);
    let tries = tries.0.lock();
    assert!((72..170).contains(&tries.len()) && tries.iter().all(|(notice, _)| notice.id == tries[0].0.id));
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_hangs_holds_up_no_run_and_no_other_webhook() {
    let (tries, probe, began) = (Tries::default(), Probe::default(), Instant::now());
    let hung = Webhook::from_fn("hung", |_| std::future::pending());
    let runtime = Runtime::builder(MemoryStore::new()).webhook(hung).webhook(tries.webhook(Duration::ZERO)).build();
    let agent = Agent::new("a", ScriptedModel::new().call("gated", x("a")).say("Paid.")).tool(probe.gated());
    let run = runtime.spawn(agent).await.unwrap().run("Pay.").start().await.unwrap();
    let mut updates = run.updates();
    while updates.next().await.is_some() {}
    run.session().approve(run.until_parked().await.unwrap().pending[0].call).await.unwrap();
    assert_eq!(run.until_ended().await.unwrap().status, Status::Completed);
    sleep(Duration::from_millis(10)).await;
    assert!(began.elapsed() < Duration::from_secs(1) && tries.taken().len() == 2);
}

#[tokio::test(start_paused = true)]
async fn a_notice_is_given_up_after_thirty_days() {
    let runtime = runtime(MemoryStore::new(), Tries::default().webhook(DAY * 365));
    let run = runtime.spawn(Agent::new("a", recorder())).await.unwrap().run("Go.").start().await.unwrap();
    sleep(DAY * 29).await;
    assert!(run.session().head().await.unwrap().summary.notify_at.is_some());
    sleep(DAY + MINUTE).await;
    assert_eq!(run.session().head().await.unwrap().summary.notify_at, None);
}

#[tokio::test(start_paused = true)]
async fn an_outage_costs_few_tries_however_many_notices_wait_and_does_not_stand_in_the_way_of_an_erasure() {
    let tries = Tries::default();
    let runtime = runtime(MemoryStore::new(), tries.webhook(DAY));
    let agent = runtime
        .spawn(Agent::new("a", ScriptedModel::from_fn(|_| greenroom::model::Reply::say("Seen."))))
        .await
        .unwrap();
    for _ in 0..100 {
        agent.session("s").run("Go.").await.unwrap();
        sleep(MINUTE).await;
    }
    let of_ada = runtime.for_caller(greenroom::Caller::new("ada")).agent("a").unwrap().instance("main");
    of_ada.ask("Go.").await.unwrap();
    sleep(MINUTE).await;
    runtime.erase_user("ada").await.unwrap();
    sleep(DAY + HOUR).await;
    assert!(tries.taken().len() == 100 && tries.0.lock().len() < 280, "{}", tries.0.lock().len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_posts_a_signed_notice_before_it_exits_and_gone_ends_the_tries() {
    let got = Arc::<Mutex<Vec<(HeaderMap, String)>>>::default();
    let log = got.clone();
    let receiver = async move |headers: HeaderMap, body: String| {
        sleep(Duration::from_millis(300)).await;
        log.lock().push((headers, body));
        StatusCode::GONE
    };
    let url = serve(axum::Router::new().route("/", axum::routing::post(receiver))).await;
    let config = format!("agents.a.model = 'mock:m'\nwebhooks.ops = {{ url = '{url}', secret_env = 'HOOK' }}");
    let project = Project::new(&config, [say("Done.")]);
    let unset = project.run(&["run", "Go."]);
    assert!(unset.code == 2 && unset.err.contains("set HOOK"), "{}", unset.err);
    let done = Done::of(project.command(&["run", "Go."]).env("HOOK", secret()).spawn().unwrap());
    assert!(done.code == 0 && !done.err.contains("queued"), "{}", done.err);

    let [(headers, body)] = &got.lock().clone()[..] else { panic!("not one notice") };
    let header = |name: &str| headers[name].to_str().unwrap();
    let signed = format!("{}.{}.{body}", header("webhook-id"), header("webhook-timestamp"));
    let signature = BASE64_STANDARD.decode(header("webhook-signature").strip_prefix("v1,").unwrap()).unwrap();
    ring::hmac::verify(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, KEY), signed.as_bytes(), &signature).unwrap();
    let sent_at = Timestamp::default() + Duration::from_secs(header("webhook-timestamp").parse().unwrap());
    assert!(Timestamp::now().since(sent_at) < MINUTE * 5 && sent_at <= Timestamp::now());
    let store = greenroom::store::SqliteStore::open(project.path(".greenroom/sessions.db")).unwrap();
    assert_eq!(store.list(&Default::default()).await.unwrap()[0].summary.due_at(), None);
}

#[test]
fn a_weak_secret_or_an_address_in_the_clear_is_refused() {
    assert_eq!(Webhook::new("a", "https://example.com", "whsec_c2hvcnQ=").unwrap_err(), EndpointError::InvalidSecret);
    assert_eq!(Webhook::new("a", "http://example.com", secret()).unwrap_err(), EndpointError::Unencrypted);
    assert_eq!(Webhook::allowing_http("a", "example.com", secret()).unwrap_err(), EndpointError::InvalidUrl);
}
