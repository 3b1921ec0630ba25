//! Faults that the simulation has found, each on its own.

use std::sync::Arc;
use std::time::Duration;

use greenroom::journal::{Entry, InboxMessage};
use greenroom::model::ScriptedModel;
use greenroom::store::{
    Commit, Lease, MemoryStore, NodeId, Post, Receipt, Refusal, Store, StoreError, StoreWrapper, Write,
};
use greenroom::workflow::Context;
use greenroom::{Agent, Error, Runtime, RuntimeEvent, SessionId, Status, Timestamp, Workflow, async_trait};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::fixtures::{HOUR, MINUTE, audit_all, reaches, relay};

type IsWanted = fn(&Post) -> bool;

/// Fails the next batch with a post that is wanted, and lets it land later. It can fail a read too.
#[derive(Default)]
struct Late {
    store: MemoryStore,
    wanted: Mutex<Option<IsWanted>>,
    fails_read: Mutex<bool>,
    held: Mutex<Option<(NodeId, Arc<[Write]>)>>,
}

impl Late {
    fn holding(wanted: IsWanted) -> Arc<Self> {
        Arc::new(Self { wanted: Mutex::new(Some(wanted)), ..Self::default() })
    }

    async fn land(&self) {
        let (node, batch) = self.held.lock().take().unwrap();
        self.store.write(node, batch).await.unwrap();
    }
}

#[async_trait]
impl StoreWrapper for Late {
    type Inner = MemoryStore;

    fn inner(&self) -> &MemoryStore {
        &self.store
    }

    async fn pass_write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        if self.wanted.lock().take_if(|wanted| batch.iter().filter_map(Write::post).any(*wanted)).is_some() {
            *self.held.lock() = Some((node, batch));
            return Err(StoreError::Unavailable("it timed out".to_owned()));
        }
        self.store.write(node, batch).await
    }

    async fn pass_read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        let fails = std::mem::take(&mut *self.fails_read.lock());
        if fails {
            Err(StoreError::Unavailable("it timed out".to_owned()))
        } else {
            self.store.read(session, after, limit).await
        }
    }
}

fn slow(name: &str) -> Agent {
    Agent::new(name, ScriptedModel::from_fn(|_| greenroom::model::Reply::say("Done.")).delay(MINUTE))
}

fn sender(tool: &'static str, arguments: serde_json::Value) -> Agent {
    Agent::new("lead", relay([(tool, arguments)])).contact("fixer")
}

#[tokio::test(start_paused = true)]
async fn input_that_lands_long_after_its_error_is_run() {
    let store = Late::holding(|_| true);
    let session = Runtime::new(store.clone()).spawn(slow("lead")).await.unwrap().session("s");
    assert!(matches!(session.run("Go.").start().await, Err(Error::Store(_))));
    sleep(Duration::from_secs(20)).await;
    store.land().await;
    sleep(MINUTE * 2).await;
    assert_eq!(session.report().await.unwrap().status, Status::Completed);
}

#[tokio::test(start_paused = true)]
async fn a_message_whose_sender_was_told_of_a_full_inbox_never_arrives() {
    let store =
        Late::holding(|post| matches!(&post.message, InboxMessage::Start { request } if request.cause.is_some()));
    let runtime = Runtime::builder(store.clone()).max_queued(1).build();
    let fixer = runtime.spawn(slow("fixer")).await.unwrap().instance("main");
    for input in ["One.", "Two."] {
        fixer.tell(input).await.unwrap();
        sleep(Duration::from_secs(1)).await;
    }
    let lead = runtime.spawn(sender("send_message", json!({ "to": "fixer", "message": "Three." }))).await.unwrap();
    assert!(lead.run("Go.").await.unwrap().output.contains("inbox is full"));
    sleep(HOUR).await;
    store.land().await;
    sleep(HOUR).await;
    assert_eq!(fixer.session().history().await.unwrap().len(), 4);
    audit_all(&runtime).await;
}

#[tokio::test(start_paused = true)]
async fn a_reply_to_a_deleted_session_does_not_reach_the_next_of_its_name() {
    let runtime = Runtime::new(MemoryStore::new());
    runtime.spawn(slow("fixer")).await.unwrap();
    let lead = sender("send_message", json!({ "to": "fixer", "message": "Fix it.", "reply": true }));
    let session = runtime.spawn(lead).await.unwrap().session("s");
    session.run("Go.").user("ada").await.unwrap();
    session.delete().await.unwrap();
    sleep(Duration::from_secs(1)).await;
    let next = runtime.spawn(Agent::new("other", ScriptedModel::new().say("Hello."))).await.unwrap().session("s");
    next.run("Hi.").user("lin").await.unwrap();
    sleep(HOUR).await;
    assert_eq!(next.history().await.unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_instance_is_not_deleted_before_its_askers_are_told() {
    let runtime = Runtime::new(Late::holding(|post| matches!(post.message, InboxMessage::Cancel { .. })));
    let fixer = runtime.spawn(slow("fixer")).await.unwrap().instance("main").session();
    let lead = runtime.spawn(sender("ask_agent", json!({ "to": "fixer", "message": "Fix it." }))).await.unwrap();
    let run = lead.run("Go.").start().await.unwrap();
    reaches(run.session(), Status::Sleeping).await;
    assert!(matches!(fixer.delete().await, Err(Error::Store(_))));
    fixer.delete().await.unwrap();
    assert_eq!(timeout(HOUR, run.until_ended()).await.unwrap().unwrap().status, Status::Completed);
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_if_another_node_deletes_the_session_before_the_first_poll() {
    let store = Arc::new(MemoryStore::shared());
    let desk = Runtime::builder(store.clone()).capacity(0).build();
    let run = desk.spawn(slow("lead")).await.unwrap().session("s").run("Go.").start().await.unwrap();
    let delete = async {
        sleep(Duration::from_millis(1)).await;
        store.write(NodeId(0), [Write::Delete { session: "s".into() }].into()).await.unwrap();
    };
    let (ended, ()) = tokio::join!(timeout(MINUTE, run.until_ended()), delete);
    assert!(matches!(ended.unwrap(), Err(Error::UnknownSession(_))));
}

#[tokio::test(start_paused = true)]
async fn the_updates_of_a_run_end_if_its_session_has_been_made_again() {
    let session = Runtime::new(MemoryStore::new()).spawn(slow("lead")).await.unwrap().session("s");
    let run = session.run("Go.").start().await.unwrap();
    session.delete().await.unwrap();
    session.run("Again.").await.unwrap();
    assert!(timeout(HOUR, run.updates().next()).await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_wait_outlasts_a_failed_read_of_its_report() {
    let store = Arc::new(Late::default());
    let session = Runtime::new(store.clone()).spawn(slow("lead")).await.unwrap().session("s");
    let first = session.run("One.").await.unwrap();
    session.run("Two.").await.unwrap();
    let run = session.run_handle(first.run_id).await.unwrap();
    *store.fails_read.lock() = true;
    assert_eq!(timeout(HOUR, run.until_ended()).await.unwrap().unwrap().status, Status::Completed);
    assert!(!*store.fails_read.lock());
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_when_its_run_leaves_a_queue_that_keeps_its_length() {
    let store = Arc::new(MemoryStore::shared());
    let desk = Runtime::builder(store.clone()).capacity(0).build().spawn(slow("lead")).await.unwrap().session("s");
    let worker = Runtime::new(store).spawn(slow("lead")).await.unwrap().session("s");
    let first = worker.run("One.").after(HOUR).start().await.unwrap();
    let seen = desk.run_handle(first.id()).await.unwrap();
    let swap = async {
        sleep(MINUTE + Duration::from_millis(1)).await;
        first.cancel().await.unwrap();
        worker.run("Two.").after(HOUR).start().await.unwrap();
    };
    let (ended, ()) = tokio::join!(timeout(MINUTE * 2, seen.until_ended()), swap);
    assert_eq!(ended.unwrap().unwrap().status, Status::Cancelled);
}

/// Takes two seconds over each write.
struct Slow(MemoryStore);

#[async_trait]
impl StoreWrapper for Slow {
    type Inner = MemoryStore;

    fn inner(&self) -> &MemoryStore {
        &self.0
    }

    async fn pass_write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        sleep(Duration::from_secs(2)).await;
        self.0.write(node, batch).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_tree_that_a_shutdown_has_stopped_gets_no_second_actor() {
    let runtime = Runtime::builder(Slow(MemoryStore::new())).grace(Duration::ZERO).build();
    let session = runtime.spawn(slow("lead")).await.unwrap().session("s");
    session.run("One.").start().await.unwrap();
    sleep(Duration::from_secs(10)).await;
    let mut events = runtime.events();
    let stop = async {
        sleep(Duration::from_millis(100)).await;
        runtime.shutdown().await;
    };
    let (second, ()) = tokio::join!(session.run("Two.").start(), stop);
    second.unwrap();
    while let Ok(Some(event)) = timeout(MINUTE, events.next()).await {
        assert!(!matches!(event, RuntimeEvent::Activated { .. }));
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_a_cancelled_body_reaches_is_not_recorded_in_the_next_run() {
    let flow = Workflow::new("flow", |cx: Context, input: String| async move {
        sleep(Duration::from_millis(9500)).await;
        cx.step(("write", input), |_| async { Ok(()) }).await
    });
    let session = Runtime::new(Slow(MemoryStore::new())).spawn(flow).await.unwrap().session("s");
    let first = session.run("One.").start().await.unwrap();
    sleep(Duration::from_secs(8)).await;
    // The signal's commit is under way when the first body reaches its step, and its receipt brings the other two.
    let replace = async {
        sleep(Duration::from_secs(1)).await;
        tokio::try_join!(first.cancel(), session.run("Two.").start()).unwrap().1
    };
    let (signalled, second) = tokio::join!(session.signal("any", ()), replace);
    signalled.unwrap();
    assert_eq!(second.until_waiting().await.unwrap().status, Status::Completed);
    assert!(!json!(session.entries().await.unwrap()).to_string().contains("write/One."));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_carries_a_run_on_after_other_code_has_inserted_a_read() {
    let order = |is_new: bool| {
        Workflow::new("order", move |cx: Context, input: String| async move {
            if is_new {
                cx.step("look", |_| async { Ok(()) }).read_only().await?;
            }
            cx.signal::<()>("wake").await?;
            cx.sleep("rest", HOUR).await?;
            // A step that borrows can be joined.
            let input = &input;
            let (shipped, slept) =
                tokio::join!(cx.step("ship", move |_| async move { Ok(input.len()) }), cx.sleep("nap", HOUR));
            slept.and(shipped)
        })
    };
    let runtime = Runtime::new(MemoryStore::new());
    let run = runtime.spawn(order(false)).await.unwrap().run("Go.").start().await.unwrap();
    run.until_parked().await.unwrap();
    runtime.replace(order(true)).await.unwrap();
    run.session().signal("wake", ()).await.unwrap();
    sleep(MINUTE).await;
    assert!(json!(run.session().entries().await.unwrap()).to_string().contains("look"));
    runtime.replace(order(false)).await.unwrap();
    assert_eq!(run.until_waiting().await.unwrap().status, Status::Completed);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_saw_a_message_which_came_and_went_between_two_polls_looks_again() {
    let store = Arc::new(MemoryStore::shared());
    let runtime = Runtime::new(store.clone());
    let session = runtime.spawn(slow("a")).await.unwrap().session("s");
    let run = session.run_handle(session.run("Go.").await.unwrap().run_id).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    let as_other_node = async |write: Write| store.write(NodeId(1), [write].into()).await.unwrap().remove(0).unwrap();
    let (id, lease, at) = (session.id().clone(), Lease(1), Timestamp::now());

    // The cancel comes too late, so taking it from the inbox leaves the session as it was.
    let cancel = Post::new(id.clone(), InboxMessage::Cancel { run: None, sender: None }, at);
    as_other_node(cancel.into()).await;
    let mut ended = Box::pin(run.until_ended());
    assert!(futures::poll!(&mut ended).is_pending());
    let taken = as_other_node(Write::Claim { session: id.clone(), lease, at }).await;
    let mut commit = Commit::new(id, lease, taken.position, Vec::new(), at);
    (commit.consumed, commit.release) = (taken.inbox[0].number, true);
    as_other_node(commit.into()).await;
    assert_eq!(timeout(MINUTE, ended).await.unwrap().unwrap().status, Status::Completed);
}
