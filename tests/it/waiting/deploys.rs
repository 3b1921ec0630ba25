//! Code that changes while its runs wait.

use std::sync::Arc;

use greenroom::store::{MemoryStore, Query};
use greenroom::workflow::Context;
use greenroom::{Agent, Error, FailureKind, Report, Runtime, Session, Status, Workflow};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::fixtures::{Probe, reaches, relay, task, x};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Version {
    First,
    ChangedInput,
    NewField,
    Renamed,
    NewWrite,
    Patched,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    cents: u32,
}

#[derive(Serialize, Deserialize)]
struct LongerReceipt {
    cents: u32,
    currency: String,
}

#[derive(Clone, Default)]
struct Shop {
    store: Arc<MemoryStore>,
    writes: Arc<Mutex<Vec<&'static str>>>,
}

impl Shop {
    /// Charges, and ships once a person approves.
    fn workflow(&self, version: Version) -> Workflow {
        let writes = self.writes.clone();
        Workflow::new("order", move |cx: Context, _: String| {
            let writes = writes.clone();
            async move {
                let write = |name| {
                    writes.lock().push(name);
                    Ok(())
                };
                if version == Version::NewWrite || (version == Version::Patched && cx.patched("reserve")) {
                    cx.step("reserve", |_| async { write("reserve") }).await?;
                }
                let (key, cents) = (
                    if version == Version::Renamed { "bill" } else { "charge" },
                    if version == Version::ChangedInput { 6 } else { 5 },
                );
                if version == Version::NewField {
                    cx.step(key, |_| async { Ok(LongerReceipt { cents, currency: "EUR".into() }) })
                        .input(cents)
                        .await?;
                } else {
                    cx.step(key, |_| async { write("charge").map(|()| Receipt { cents }) }).input(cents).await?;
                }
                cx.step("ship", |_| async { write("ship") }).needs_approval("Ship?").await
            }
        })
    }

    async fn deploy(&self, version: Version) -> (Runtime, Session) {
        let runtime = Runtime::new(self.store.clone());
        let session = runtime.spawn(self.workflow(version)).await.unwrap().session("s");
        (runtime, session)
    }

    async fn park(&self) -> Report {
        let (runtime, session) = self.deploy(Version::First).await;
        let report = session.run("Go.").start().await.unwrap().until_waiting().await.unwrap();
        runtime.shutdown().await;
        report
    }
}

#[tokio::test(start_paused = true)]
async fn a_disagreement_stops_the_run_before_any_harm_and_a_rollback_carries_it_on() {
    use Version::*;
    for (version, step) in [(ChangedInput, "charge"), (NewField, "charge"), (Renamed, "bill"), (NewWrite, "reserve")] {
        let shop = Shop::default();
        let call = shop.park().await.pending[0].call;
        let checker = Runtime::new(shop.store.clone());
        let stranded = checker.check([shop.workflow(version)]).await.unwrap();
        assert_eq!(stranded[0].problem.step.as_deref(), Some(step), "{version:?}");

        let (runtime, session) = shop.deploy(version).await;
        session.approve(call).await.unwrap();
        let Err(Error::Failed { failure, report }) = session.resume().await.unwrap().finish().await else {
            panic!("{version:?} ran")
        };
        assert_eq!((&failure, report.status), (&stranded[0].problem, Status::Waiting));
        assert_eq!(runtime.sessions(&Query { problem: true, ..Query::default() }).await.unwrap().len(), 1);
        assert_eq!(*shop.writes.lock(), ["charge"], "{version:?}");
        runtime.shutdown().await;

        let (_runtime, session) = shop.deploy(First).await;
        reaches(&session, Status::Completed).await;
        assert_eq!(*shop.writes.lock(), ["charge", "ship"], "{version:?}");
        greenroom::testing::audit(&session.entries().await.unwrap()).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_patch_applies_only_to_runs_that_have_not_passed_it() {
    let shop = Shop::default();
    let call = shop.park().await.pending[0].call;
    let (runtime, session) = shop.deploy(Version::Patched).await;
    assert_eq!(runtime.check([shop.workflow(Version::Patched)]).await.unwrap(), []);
    session.approve(call).await.unwrap();
    session.resume().await.unwrap().finish().await.unwrap();
    let run = session.run("Again.").start().await.unwrap();
    session.approve(run.until_waiting().await.unwrap().pending[0].call).await.unwrap();
    run.finish().await.unwrap();
    assert_eq!(*shop.writes.lock(), ["charge", "ship", "reserve", "charge", "ship"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_worker_tool_or_agent_is_gone_says_so_and_loses_nothing() {
    let probe = Probe::default();
    let (lead, clerk) =
        (Agent::new("lead", relay([("clerk", task("Pay."))])), Agent::new("clerk", relay([("gated", x("a"))])));
    let whole = lead.clone().delegate(clerk.clone().tool(probe.gated()));
    let runtime = Runtime::new(MemoryStore::new());
    let run = runtime.spawn(whole.clone()).await.unwrap().run("Go.").start().await.unwrap();
    let call = run.until_waiting().await.unwrap().pending[0].call;
    for (agent, missing) in
        [(lead.clone(), "lead/clerk"), (lead.clone().delegate(clerk.clone()), "\"gated\""), (clerk.clone(), "\"lead\"")]
    {
        let stranded = runtime.check([agent]).await.unwrap();
        assert!(stranded[0].problem.message.contains(missing), "{stranded:?}");
    }

    runtime.spawn(clerk).await.unwrap();
    assert!(runtime.despawn("lead").await);
    assert!(run.session().report().await.unwrap().error.unwrap().message.contains("no running process has the agent"));
    runtime.spawn(lead).await.unwrap();
    run.session().approve(call).await.unwrap();
    assert_eq!(run.until_waiting().await.unwrap().error.unwrap().kind, FailureKind::Definition);
    runtime.replace(whole).await.unwrap();
    assert_eq!((&*run.finish_through_approvals().await.unwrap().output, &*probe.log()), ("<a>", "+a -a"));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waited_its_turn_over_a_deploy_meets_the_new_approval_rule() {
    let (probe, runtime) = (Probe::default(), Runtime::new(MemoryStore::new()));
    let clerk = Agent::new("clerk", relay([("gated", x("a")), ("pay", x("b"))])).tool(probe.gated());
    let run = runtime.spawn(clerk.clone().tool(probe.pay())).await.unwrap().run("Go.").start().await.unwrap();
    let call = run.until_waiting().await.unwrap().pending[0].call;
    runtime.replace(clerk.tool(probe.pay().needs_approval())).await.unwrap();
    run.session().approve(call).await.unwrap();
    assert_eq!((&*run.until_waiting().await.unwrap().pending[0].tool, &*probe.log()), ("pay", "+a -a"));
}
