//! Tests that need more than the public API, such as killing each kind of actor in mid-run.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::protocol::TreeMessage;
use super::{Run, Runtime};
use crate::journal::{CallOutcome, Event};
use crate::machine::{ActorKind, TreeState};
use crate::model::ScriptedModel;
use crate::store::{MemoryStore, UNINDEXED, UserTokens};
use crate::testing::audit;
use crate::tool::Output;
use crate::{Agent, MemberId, Passage, Tool};

const TICK: Duration = Duration::from_secs(10);

/// Two sessions, each with two workers that ask the model from 10 to 20 seconds in, and write from 20 to 30.
struct Office {
    runtime: Runtime,
    victim: Run,
    bystander: Run,
    writes: Arc<AtomicUsize>,
}

impl Office {
    async fn open() -> Self {
        let writes = Arc::new(AtomicUsize::new(0));
        let counter = writes.clone();
        let pay = Tool::raw("pay", "Pays.", json!({ "type": "object" }), move |_, _| {
            counter.fetch_add(1, SeqCst);
            sleep(TICK)
        });
        let worker =
            Agent::new("worker", ScriptedModel::new().call("pay", json!({})).say("Paid.").delay(TICK)).tool(pay);
        let lead =
            ScriptedModel::new().calls([1, 2].map(|_| ("worker", json!({ "task": "Pay." })))).say("Done.").delay(TICK);
        let runtime = Runtime::new(MemoryStore::new());
        let lead = runtime.spawn(Agent::new("lead", lead).delegate(worker)).await.unwrap();
        let (victim, bystander) = (lead.run("Go.").start().await.unwrap(), lead.run("Go.").start().await.unwrap());
        Self { runtime, victim, bystander, writes }
    }

    fn tree(&self) -> kameo::actor::Recipient<TreeMessage> {
        self.runtime.node.trees.get(self.victim.session().id()).unwrap().1
    }

    async fn kill_in_first_worker(&self, lost: ActorKind) {
        let worker = MemberId("4.0".parse().unwrap());
        assert!(self.tree().tell(TreeMessage::Kill(worker, lost)).try_send().is_ok());
    }

    /// The victim's restarts and writes of unknown outcome, once both runs have finished soundly.
    async fn damage(self) -> (usize, usize) {
        let mut damage = Vec::new();
        for run in [&self.victim, &self.bystander] {
            assert_eq!(run.finish().await.unwrap().output, "Done.");
            let entries = run.session().entries().await.unwrap();
            audit(&entries).unwrap();
            let count = |test: fn(&Event) -> bool| entries.iter().filter(|entry| test(&entry.event)).count();
            damage.push((
                count(|event| matches!(event, Event::Restarted { .. })),
                count(|event| matches!(event, Event::CallFinished { result, .. } if result.outcome == CallOutcome::Unknown)),
            ));
        }
        assert_eq!((damage[1], self.writes.load(SeqCst)), ((0, 0), 4));
        sleep(TICK).await;
        assert_eq!(self.runtime.active_sessions(), 0);
        drop((self.victim, self.bystander));
        assert!(self.runtime.node.watchers.all().is_empty(), "an idle session holds nothing");
        damage[0]
    }
}

#[tokio::test(start_paused = true)]
async fn a_killed_agent_asks_again() {
    let office = Office::open().await;
    sleep(TICK * 3 / 2).await;
    office.kill_in_first_worker(ActorKind::Agent).await;
    assert_eq!(office.damage().await, (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_killed_agent_leaves_its_running_write_alone() {
    let office = Office::open().await;
    sleep(TICK * 5 / 2).await;
    office.kill_in_first_worker(ActorKind::Agent).await;
    assert_eq!(office.damage().await, (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_killed_executor_loses_only_its_own_write() {
    let office = Office::open().await;
    sleep(TICK * 5 / 2).await;
    office.kill_in_first_worker(ActorKind::Executor).await;
    assert_eq!(office.damage().await, (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_killed_tree_carries_on_from_its_journal() {
    let office = Office::open().await;
    sleep(TICK * 5 / 2).await;
    office.tree().kill();
    assert_eq!(office.damage().await, (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_killed_store_actor_costs_only_time() {
    let office = Office::open().await;
    sleep(TICK * 2 - Duration::from_millis(1)).await;
    office.runtime.node.writer.read().as_ref().unwrap().kill();
    assert_eq!(office.damage().await, (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_tree_that_keeps_crashing_fails_alone() {
    let office = Office::open().await;
    for _ in 0..3 {
        sleep(Duration::from_secs(1)).await;
        office.tree().kill();
    }
    assert!(office.victim.finish().await.unwrap_err().to_string().contains("crashed 3 times"));
    assert_eq!(office.bystander.finish().await.unwrap().output, "Done.");
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_lease_is_running_out_starts_nothing_until_it_is_renewed() {
    let model = ScriptedModel::new().say("Done.");
    let runtime = Runtime::new(MemoryStore::shared());
    let agent = runtime.spawn(Agent::new("a", model.clone())).await.unwrap();
    runtime.node.loops.lock().clear();
    sleep(Duration::from_secs(13)).await;

    let run = agent.run("Go.").start().await.unwrap();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(model.requests(), 0);
    runtime.node.renew().await.unwrap();
    assert_eq!(run.finish().await.unwrap().output, "Done.");
}

#[tokio::test]
async fn a_journal_that_records_no_sources_cites_what_it_did_in_format_1() {
    let passages = ["refunds", "chairs"].map(|file| Passage::new(file, "Words."));
    let found = Output::default().passages(passages.into());
    let look = Tool::raw("look", "", json!({}), move |_, _| std::future::ready(found.clone()));
    let model = ScriptedModel::new().call("look", json!({})).say("So [1], with items[2].");
    let runtime = Runtime::new(MemoryStore::new());
    let session = runtime.spawn(Agent::new("lead", model).tool(look)).await.unwrap().session("s");
    let report = session.run("Go.").await.unwrap();

    let mut state = TreeState::new(session.id().clone(), 0);
    for mut entry in session.entries().await.unwrap() {
        if let Event::RunFinished { sources, .. } = &mut Arc::make_mut(&mut entry).event {
            assert_eq!(sources.take().map(|recorded| recorded.len()), Some(1));
        }
        state.apply(&entry);
    }
    assert_eq!((report.sources.len(), state.report(report.run_id, Default::default()).unwrap().sources.len()), (1, 2));
}

#[tokio::test]
async fn no_tenant_can_name_a_setting_of_the_runtime() {
    let runtime = Runtime::new(MemoryStore::new());
    let tokens = UserTokens::of(runtime.store().clone(), "acme", Some("ada"));
    tokens.update(|servers| servers.insert("crm".into(), "a token".into())).await.unwrap();
    let (key, value) = runtime.store().settings().await.unwrap().pop_first().unwrap();
    for (key, stored) in [(&*key, Some(value)), (UNINDEXED, None)] {
        assert_eq!(runtime.setting(key).await.unwrap(), None);
        runtime.set_setting(key, Some("mine".into())).await.unwrap();
        assert_eq!(runtime.store().setting(key).await.unwrap(), stored);
    }
}
