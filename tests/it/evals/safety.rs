//! Nothing comes out of a trial.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use greenroom::eval::TrialStatus::{Error, Passed};
use greenroom::eval::{Case, Eval};
use greenroom::model::ScriptedModel;
use greenroom::store::{MemoryStore, Query};
use greenroom::tool::{Effect, Offer, toolset_fn};
use greenroom::workflow::Context;
use greenroom::{Agent, Permissions, Runtime, Status, Tool, Webhook, Workflow};
use serde_json::json;

use super::{trial, trials};
use crate::fixtures::{Probe, held, reaches, recorder, relay, spawn, task, x};

fn go() -> Case {
    Case::new("Go.")
}

#[tokio::test]
async fn no_write_runs_in_a_worker_a_handoff_or_a_toolset_until_writes_are_allowed() {
    let probe = Probe::default();
    let offered = probe.tool("put", Effect::Idempotent);
    let toolset = toolset_fn(move |_| {
        std::future::ready(Ok(Offer { instructions: String::new(), tools: vec![offered.clone()] }))
    });
    let clerk = Agent::new("clerk", relay([("put", x("put")), ("gated", x("gated"))])).toolset(toolset);
    let billing = ScriptedModel::new().call("clerk", task("Go.")).call("look", x("look")).say("Paid.");
    let billing = Agent::new("billing", billing).delegate(clerk.tool(probe.gated())).tool(probe.look());
    let triage = ScriptedModel::new().call("pay", x("pay")).call("transfer_to_billing", json!({}));
    let triage = Agent::new("triage", triage).tool(probe.pay()).handoff(billing);
    let agent = spawn(triage.permissions(Permissions::default().ask("pay"))).await;

    let case = go().equals("Paid.").calls(["pay", "transfer_to_billing", "clerk", "put", "gated", "look"]);
    let eval = Eval::new("e", [case]).agent(&agent);
    assert_eq!(trials(&eval.run().await.unwrap())[0].reasons, [""; 0]);
    assert_eq!(probe.log(), "+look -look");
    assert!(eval.allow_writes().run().await.unwrap().passed());
    assert_eq!(probe.log(), "+look -look +pay -pay +put -put +gated -gated +look -look");
}

#[tokio::test]
async fn a_tool_may_state_its_stand_in_and_a_guarded_read_is_not_approved() {
    let probe = Probe::default();
    let using = |tool: Tool| Agent::new("a", relay([("it", x("a"))])).tool(tool);
    let (write, read) = (probe.tool("it", Effect::Write), probe.tool("it", Effect::ReadOnly));
    assert_eq!(trial(using(write.clone()), go()).await.answer.unwrap(), "Done.");
    assert_eq!(trial(using(write.stand_in("Receipt 7.")), go()).await.answer.unwrap(), "Receipt 7.");
    assert_eq!(trial(using(read.clone().stand_in("Sunny.")), go()).await.answer.unwrap(), "Sunny.");
    let guarded = trial(using(read.needs_approval()), go()).await;
    assert_eq!(guarded.reasons, ["it waited for an approval of it, and was cancelled"]);
    assert_eq!(probe.log(), "");
}

#[tokio::test]
async fn a_workflows_writes_do_not_run() {
    let writes = Arc::new(AtomicUsize::new(0));
    let counter = writes.clone();
    let order = Workflow::new("order", move |cx: Context, input: String| {
        let writes = counter.clone();
        async move {
            let write = || writes.fetch_add(1, SeqCst);
            let price = cx.step("price", |_| async { Ok(5) }).read_only().await?;
            let price: usize = cx.approval("agree", "It is dear.", price).await?;
            cx.step("mail", |_| async { Ok(_ = write()) }).needs_approval("It goes out.").await?;
            let receipt = cx.step("charge", |_| async { Ok(write()) }).idempotent();
            let receipt = if input == "Go." { receipt.stand_in(70).await? } else { receipt.await? };
            Ok(price + receipt)
        }
    });
    assert_eq!(trial(order.clone(), go().equals(75)).await.reasons, [""; 0]);
    let lacking = trial(order, Case::new("Without.")).await;
    assert!(lacking.status == Error && lacking.reasons[0].contains("`stand_in`"), "{lacking:?}");
    assert_eq!(writes.load(SeqCst), 0);
}

#[tokio::test]
async fn no_message_leaves_a_trial() {
    let (runtime, model) = (Runtime::new(MemoryStore::new()), recorder());
    let fixer = runtime.spawn(Agent::new("fixer", model.clone())).await.unwrap();
    let by_handle = Tool::raw("by_handle", "", json!({}), move |_, _| {
        let instance = fixer.instance("main");
        async move { instance.ask("Fix it.").await.map(|report| report.output) }
    });
    let (to_fixer, reminder) =
        (json!({ "to": "fixer", "message": "Fix it." }), json!({ "to": "self", "message": "Again.", "after": "1d" }));
    let calls = [("send_message", to_fixer.clone()), ("send_message", reminder), ("by_handle", json!({}))];
    let [a, b, c] = calls;
    let lead = Agent::new("lead", relay([a, b, c, ("ask_agent", to_fixer)])).contact("fixer");
    let flow = Workflow::new("flow", |cx: Context, _: String| async move {
        cx.send("tell", "fixer", "Fix it.").await?;
        cx.ask("ask", "fixer", "Fix it.").await
    });
    let (lead, flow) = (runtime.spawn(lead.tool(by_handle.read_only())).await, runtime.spawn(flow).await.unwrap());

    let report = Eval::new("e", [go().equals("Done.")]).agent(&lead.unwrap()).agent(&flow).run().await.unwrap();
    assert!(report.passed(), "{report}");
    let heads = runtime.sessions(&Query::default()).await.unwrap();
    assert!(heads.iter().all(|head| head.session.is_trial() && head.summary.wake_at.is_none()), "{heads:?}");
    assert_eq!((heads.len(), model.requests()), (2, 0));

    let live = Eval::new("e", [go().contains("Fix it.")]).agent(&flow).allow_writes().run().await.unwrap();
    assert_eq!((live.passed(), model.requests()), (true, 2));
}

#[tokio::test]
async fn an_agent_that_a_read_runs_on_the_spot_is_part_of_the_trial() {
    let probe = Probe::default();
    let helper = Agent::new("helper", relay([("pay", x("a"))])).tool(probe.pay());
    let consult = Tool::raw("consult", "", json!({}), move |_, _| {
        let run = helper.run("Go.");
        async move { run.await.map(|report| report.output) }
    });
    let agent = Agent::new("a", relay([("consult", json!({}))])).tool(consult.read_only());
    assert_eq!((trial(agent, go().equals("Done.")).await.status, &*probe.log()), (Passed, ""));
}

#[cfg(feature = "knowledge")]
#[tokio::test]
async fn a_trial_changes_no_memory() {
    let memory = greenroom::knowledge::Knowledge::in_memory().memory();
    let fact = memory.remember(None, "Lives in Oslo", 0.5).await.unwrap();
    let calls = [("remember", json!({ "content": "Likes tea" })), ("forget", json!({ "content": "Lives in Oslo" }))];
    let agent = Agent::new("a", relay(calls)).memory(memory.clone());
    let direct = memory.clone();
    let agent = agent.middleware(greenroom::Middleware::new("learner").before_model(move |request| {
        let memory = direct.clone();
        async move { Ok(memory.learn(None, "Says go").await.and(memory.erase(None).await).map(|_| request)?) }
    }));
    assert_eq!(trial(agent, go().calls(["remember", "forget"])).await.status, Passed);
    assert_eq!(memory.list(None).await.unwrap(), [fact]);
}

#[tokio::test]
async fn a_server_that_takes_a_trial_over_makes_no_write_and_gives_it_no_input() {
    let (store, probe) = (Arc::new(MemoryStore::new()), Probe::default());
    let model = ScriptedModel::new().call("look", held("look")).call("gated", x("pay")).say("Paid.");
    let agent = Agent::new("a", model).tools([probe.look(), probe.gated()]);
    let runtime = Runtime::builder(store.clone()).grace(Duration::ZERO).build();
    let eval = Eval::new("e", [go()]).agent(&runtime.spawn(agent.clone()).await.unwrap());
    let eval = tokio::spawn(async move { eval.run().await });
    probe.started("look").await;
    runtime.shutdown().await;
    eval.await.unwrap().unwrap_err();
    probe.release();

    let server = Runtime::new(store);
    let agent = server.spawn(agent).await.unwrap();
    let session = agent.session(server.sessions(&Query::default()).await.unwrap().remove(0).session);
    reaches(&session, Status::Completed).await;
    assert!(!probe.log().contains("pay"), "{}", probe.log());
    for session in [session, agent.session("eval:mine")] {
        assert!(session.run("More.").await.unwrap_err().to_string().contains("an eval's trial"));
    }
}

#[tokio::test]
async fn neither_a_trial_nor_its_judge_fires_a_webhook() {
    let notices = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let log = notices.clone();
    let webhook = Webhook::from_fn("ops", move |notice| {
        log.lock().push(notice.body.to_string());
        std::future::ready(Ok(()))
    });
    let runtime = Runtime::builder(MemoryStore::new()).webhook(webhook).build();
    let asker =
        Agent::new("a", relay([("ask_user", json!({ "question": "Which?" }))])).tool(greenroom::tool::ask_user());
    let judge = Agent::new("judge", ScriptedModel::new().say(r#"{"reason": "Fine.", "passed": true}"#));
    let (asker, judge) = (runtime.spawn(asker).await.unwrap(), runtime.spawn(judge).await.unwrap());

    let eval = Eval::new("e", [go().answers(["Red."]).judge("Any."), go()]).agent(&asker).judge(&judge);
    for eval in [eval.clone(), eval.allow_writes()] {
        assert_eq!(eval.run().await.unwrap().agents[0].passed, 1);
    }
    judge.session("live").run("Go.").await.unwrap();
    runtime.shutdown().await;
    assert!(matches!(&notices.lock()[..], [only] if only.contains("\"live\"")), "{notices:?}");
}
