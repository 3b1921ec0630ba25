//! Findings, and the doctor.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use greenroom::doctor::{Diagnosis, Doctor};
use greenroom::journal::Entry;
use greenroom::model::{Listener, Model, ModelError, ModelErrorKind, ModelInfo, Reply, Request, ScriptedModel, Stop};
use greenroom::store::{MemoryStore, Store, StoreError, StoreWrapper};
use greenroom::tool::{Effect, Output, ToolError};
use greenroom::view::{FindingKind, StepKind};
use greenroom::{Agent, Error, FailureKind, Permissions, Runtime, SessionId, Tool, context};
use parking_lot::Mutex;
use serde_json::json;

use super::{record, trace_of};
use crate::fixtures::{Probe, in_order, task, x};

/// Says that it sent its request twice.
struct Stumbling(ScriptedModel);

#[greenroom::async_trait]
impl Model for Stumbling {
    fn info(&self) -> &ModelInfo {
        self.0.info()
    }

    async fn complete(&self, request: Request<'_>, listener: &dyn Listener) -> Result<Reply, ModelError> {
        listener.retry("overloaded");
        self.0.complete(request, listener).await
    }
}

fn tool(result: fn() -> Result<Output, ToolError>) -> Tool {
    Tool::raw("act", "Acts.", json!({ "type": "object" }), move |_, _| async move { result() })
}

fn worker(model: impl Model) -> Agent {
    Agent::new("worker", model)
}

fn acting(tool: Tool) -> Agent {
    worker(ScriptedModel::new().call("act", x("a")).say("Fine.")).tool(tool)
}

fn under_lead(worker: Agent) -> Agent {
    let lead = ScriptedModel::new().call("look", x("a")).call("worker", task("Work.")).say("Done.");
    Agent::new("lead", lead).tool(Probe::default().look()).delegate(worker)
}

fn down() -> ScriptedModel {
    ScriptedModel::new().fail(ModelError::new(ModelErrorKind::Permanent, "no credit"))
}

#[tokio::test(start_paused = true)]
async fn each_planted_fault_is_the_first_finding_at_its_own_step() {
    use FindingKind::*;
    use StepKind::{Call, Retrieval, Run, Turn};

    let act = || Probe::default().tool("act", Effect::Write);
    let fine = || ScriptedModel::new().say("Fine.");
    let has_crashed = AtomicBool::new(false);
    let crashing = ScriptedModel::from_fn(move |_| {
        assert!(has_crashed.swap(true, Ordering::SeqCst), "a planted crash");
        Reply::say("Fine.")
    });
    let faults = [
        (CallFailed, Call, acting(tool(|| Err(ToolError::new("disk full"))))),
        (OutcomeUnknown, Call, acting(tool(|| Err(ToolError::outcome_unknown("the line dropped"))))),
        (CallInvalid, Call, acting(Probe::default().look())),
        (CallBlocked, Call, acting(act()).permissions(Permissions::default().deny("act"))),
        (CallDenied, Call, acting(act().needs_approval())),
        (Loop, Call, worker(ScriptedModel::from_fn(|_| Reply::call("act", x("a")))).tool(act()).max_turns(6)),
        (Truncated, Turn, worker(ScriptedModel::new().reply(Reply { stop: Stop::Truncated, ..Reply::say("Th") }))),
        (AnswerRejected, Turn, worker(fine().say("{}")).output_schema(json!({ "type": "object" }))),
        (Retried, Turn, worker(Stumbling(fine()))),
        (Restarted, Run, worker(crashing)),
        (RunFailed, Turn, worker(down())),
        (EmptyRetrieval, Retrieval, worker(fine()).context(context::from_fn("docs", async |_| Ok(Vec::new())))),
        (EmptyRetrieval, Call, acting(tool(|| Ok(Output::text("Nothing.").details(json!({ "hits": 0 })))))),
        (RetrievalFailed, Retrieval, worker(fine()).context(context::from_fn("docs", async |_| Err("locked".into())))),
    ];
    for (kind, step_kind, worker) in faults {
        let trace = trace_of(&record(under_lead(worker), false).await).await;
        let first = trace.findings().first().unwrap_or_else(|| panic!("no finding for {kind}:\n{trace}"));
        let step = trace.step(first.step).unwrap();
        assert_eq!((first.kind, step.kind, &*step.agent), (kind, step_kind, "worker"), "{trace}");
        assert_eq!(trace.findings().iter().filter(|finding| finding.kind == kind).count(), 1, "{trace}");
    }
}

#[tokio::test]
async fn polling_and_sampling_are_not_loops() {
    let count = std::sync::atomic::AtomicU32::new(0);
    let poll = Tool::raw("poll", "Polls.", json!({ "type": "object" }), move |_, _| {
        std::future::ready(count.fetch_add(1, Ordering::SeqCst).to_string())
    });
    let model = (0..4).fold(ScriptedModel::new(), |model, _| model.call("poll", json!({})));
    let model = model.calls([0; 4].map(|_| ("look", x("a")))).say("Done.");
    let session = record(Agent::new("lead", model).tool(poll).tool(Probe::default().look()), true).await;
    assert_eq!(trace_of(&session).await.findings(), []);
}

fn blames(step: Option<usize>) -> Reply {
    let diagnosis = json!({
        "first_bad_step": step, "what_went_wrong": "It broke.", "root_cause": "No credit.", "suggested_fix": "Pay.",
        "confidence": "high",
    });
    Reply::say(diagnosis.to_string())
}

#[tokio::test]
async fn a_diagnosis_that_names_no_step_of_the_run_is_sent_back() {
    let session = record(Agent::new("lead", down()).instructions("Be brief."), true).await;
    session.run("Again.").await.unwrap_err();
    let entries = session.entries().await.unwrap();

    // Steps 1 and 2 are the first run's, and there are four in all.
    let (model, asked) =
        in_order([Reply::call("read_step", json!({ "step": 4 })), blames(Some(5)), blames(Some(2)), blames(Some(4))]);
    let diagnosis = Doctor::new(model).diagnose(&entries, None).await.unwrap();
    assert_eq!((diagnosis.first_bad_step, &*diagnosis.root_cause), (Some(4), "No credit."));
    let told = asked.lock().last().unwrap().text();
    assert!(told.contains("error at step 4 (run_failed)") && told.contains("── user\nAgain."), "{told}");
    assert!(told.contains("── system\nBe brief."), "a request that got no reply is shown too: {told}");
    assert_eq!(told.matches("does not match the schema").count(), 2, "{told}");

    let calls_it_healthy = Doctor::new(in_order([blames(None)]).0).diagnose(&entries, None).await;
    assert!(
        matches!(calls_it_healthy, Err(Error::Failed { failure, .. }) if failure.kind == FailureKind::InvalidOutput)
    );
}

#[tokio::test]
async fn a_long_run_is_shown_by_its_ends_and_its_findings() {
    let calls = (0..400)
        .map(|n| if n == 200 { Reply::call("nonesuch", x("a")) } else { Reply::call("look", x(&n.to_string())) });
    let agent = Agent::new("lead", calls.fold(ScriptedModel::new(), ScriptedModel::reply).say("Done."));
    let entries = record(agent.tool(Probe::default().look()).max_turns(500), true).await.entries().await.unwrap();
    let (model, asked) = in_order([blames(None)]);
    assert_eq!(Doctor::new(model).diagnose(&entries, None).await.unwrap().first_bad_step, None);
    let told = asked.lock()[0].text();
    assert!(told.len() < 20_000 && told.contains("call nonesuch") && told.contains("Done."), "{told}");
}

#[tokio::test]
async fn the_hook_speaks_on_a_failed_run_and_not_on_a_healthy_one() {
    let (store, (model, asked)) = (Arc::new(MemoryStore::new()), in_order([blames(Some(2))]));
    let heard = Arc::<Mutex<Vec<(String, Diagnosis)>>>::default();
    let log = heard.clone();
    let hook =
        Doctor::new(model).hook(store.clone(), move |id, found| log.lock().push((id.to_string(), found.unwrap())));
    let runtime = Runtime::builder(store).hook(hook.clone()).build();

    // A worker that fails under a lead that copes is not a failed run.
    runtime.spawn(under_lead(worker(down()))).await.unwrap().session("healthy").run("Go.").await.unwrap();
    let failed =
        runtime.spawn(Agent::new("broke", down())).await.unwrap().session("failed").run("Go.").await.unwrap_err();
    runtime.shutdown().await;
    hook.finished().await;
    let heard: Vec<_> = heard.lock().iter().map(|(id, diagnosis)| (id.clone(), diagnosis.first_bad_step)).collect();
    assert_eq!(heard, [("failed".to_owned(), Some(2))]);
    assert_eq!((asked.lock().len(), failed.report().unwrap().usage.llm_calls), (1, 0));
}

/// Notes the position of each entry that is read through it.
struct ReadLog(Arc<MemoryStore>, Arc<Mutex<Vec<u64>>>);

#[greenroom::async_trait]
impl StoreWrapper for ReadLog {
    type Inner = MemoryStore;

    fn inner(&self) -> &MemoryStore {
        &self.0
    }

    async fn pass_read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        let page = self.0.read(session, after, limit).await?;
        self.1.lock().extend(page.iter().map(|entry| entry.position));
        Ok(page)
    }
}

#[tokio::test]
async fn the_hook_reads_a_journal_that_was_cut_only_once() {
    let (store, read) = (Arc::new(MemoryStore::new()), Arc::<Mutex<Vec<u64>>>::default());
    let hook = Doctor::new(down()).hook(ReadLog(store.clone(), read.clone()), |_, _| {});
    let runtime = Runtime::builder(store).hook(hook.clone()).build();
    let session = runtime.spawn(Agent::new("a", crate::fixtures::recorder())).await.unwrap().session("s");
    for _ in 0..10 {
        session.run("Go.").await.unwrap();
    }
    session.reset().await.unwrap();
    runtime.until_idle().await;
    assert_eq!(runtime.cut_journals(Duration::ZERO).await.unwrap(), 1);

    runtime.replace(Agent::new("a", down())).await.unwrap();
    session.run("Go.").await.unwrap_err();
    let kept = Vec::from_iter(session.entries().await.unwrap().iter().map(|entry| entry.position));
    runtime.shutdown().await;
    hook.finished().await;
    assert!(kept[0] > 10 && *read.lock() == kept, "{read:?}");
}
