//! Agents that write to each other.

use std::sync::Arc;

use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::MemoryStore;
use greenroom::workflow::Context;
use greenroom::{Agent, AgentHandle, Author, Limits, Message, Runtime, Status, Workflow};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::fixtures::{DAY, HOUR, MINUTE, Probe, audit_all, held, in_order, reaches, recorder, relay, results, x};

fn to(address: &str) -> Value {
    json!({ "to": address, "message": "Hello." })
}

fn asker(name: &str, address: &str) -> Agent {
    Agent::new(name, relay([("ask_agent", to(address))])).contact(address.split('/').next().unwrap())
}

async fn spawn_all<const N: usize>(runtime: &Runtime, agents: [Agent; N]) -> [AgentHandle; N] {
    futures::future::try_join_all(agents.map(|agent| runtime.spawn(agent))).await.unwrap().try_into().unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_ask_carries_the_trace_and_the_user_but_no_waiver() {
    let (runtime, probe) = (Runtime::new(MemoryStore::new()), Probe::default());
    let fixer = Agent::new("fixer", relay([("gated", x("a"))])).tool(probe.gated());
    let [lead, fixer] = spawn_all(&runtime, [asker("lead", "fixer/db"), fixer]).await;
    let run = lead.run("Go.").user("ada").approve_all().start().await.unwrap();
    let db = fixer.instance("db").for_user("ada").session();
    let waiting = reaches(&db, Status::Waiting).await;
    assert_eq!((run.until_parked().await.unwrap().status, runtime.active_sessions()), (Status::Sleeping, 0));
    db.approve(waiting.pending[0].call).await.unwrap();
    let report = run.finish().await.unwrap();
    assert_eq!((&*report.output, report.trace_id), ("<a>", waiting.trace_id));
    let Message::User(input) = &db.history().await.unwrap()[0] else { panic!("there is no input") };
    assert!(input.author == Author::Agent("lead".into()) && input.text.contains("lead"));
    audit_all(&runtime).await;
}

#[tokio::test(start_paused = true)]
async fn an_ask_that_would_close_a_circle_is_refused_at_once() {
    let runtime = Runtime::new(MemoryStore::new());
    let agents = [asker("a", "b"), asker("b", "c"), asker("c", "a"), asker("d", "self")];
    let [a, b, _, d] = spawn_all(&runtime, agents).await;
    for instance in [a.instance("main"), d.instance("main")] {
        assert!(instance.ask("Go.").await.unwrap().output.contains("would never end"));
    }
    // Two exchanges close it together.
    let (one, other) = tokio::join!(a.instance("main").ask("Go."), b.instance("main").ask("Go."));
    assert!(one.is_ok() && other.is_ok());
    audit_all(&runtime).await;
}

#[tokio::test(start_paused = true)]
async fn an_agent_may_ask_one_that_it_has_just_answered() {
    let runtime = Runtime::new(MemoryStore::new());
    let flow = |name: &'static str, other: &'static str| {
        Workflow::new(name, move |cx: Context, input: String| async move {
            match input.ends_with("Ask.") {
                true => cx.ask("ask", other, "Answer.").await,
                false => cx.sleep("think", MINUTE).await.map(|()| "Answered.".to_owned()),
            }
        })
    };
    let [a, b] = spawn_all(&runtime, [flow("a", "b").into(), flow("b", "a").into()]).await;
    let first = a.instance("main").tell("Ask.").await.unwrap();
    sleep(MINUTE / 2).await;
    assert_eq!(b.instance("main").ask("Ask.").await.unwrap().output, "Answered.");
    assert_eq!(first.finish().await.unwrap().output, "Answered.");
}

#[tokio::test(start_paused = true)]
async fn cancel_a_timeout_and_a_delete_each_reach_the_other_side_of_an_ask() {
    let (runtime, probe) = (Runtime::new(MemoryStore::new()), Probe::default());
    let lead = Agent::new("lead", relay([("ask_agent", json!({ "to": "fixer", "message": "Go.", "timeout": "1h" }))]))
        .contact("fixer");
    let [lead, fixer] =
        spawn_all(&runtime, [lead, Agent::new("fixer", relay([("gated", x("a"))])).tool(probe.gated())]).await;
    let fixer = fixer.instance("main").session();
    for end in ["cancel", "timeout", "delete the asker", "delete the asked"] {
        let run = lead.run("Go.").start().await.unwrap();
        reaches(&fixer, Status::Waiting).await;
        match end {
            "cancel" => run.cancel().await.unwrap(),
            "timeout" => assert!(run.finish().await.unwrap().output.contains("timed out")),
            "delete the asker" => run.session().delete().await.unwrap(),
            _ => {
                fixer.delete().await.unwrap();
                return assert!(run.finish().await.unwrap().output.contains("stopped"));
            }
        }
        reaches(&fixer, Status::Cancelled).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_storm_is_bounded_however_it_branches() {
    let runtime = Runtime::new(MemoryStore::new());
    let model = relay([("send_message", to("storm/a")), ("send_message", to("storm/b"))]);
    let [storm] = spawn_all(&runtime, [Agent::new("storm", model.clone()).contact("storm").history_window(0)]).await;
    storm.run("Go.").limits(Limits::default().messages(30)).await.unwrap();
    audit_all(&runtime).await;
    assert_eq!(model.requests(), 2 * 31);
    assert!(storm.instance("a").session().report().await.unwrap().text().unwrap().contains("limits.messages"));
}

#[tokio::test(start_paused = true)]
async fn a_reminder_can_renew_itself_for_ever_but_a_delayed_storm_cannot() {
    let later = || ("send_message", json!({ "to": "self", "message": "Again.", "after": "1d" }));
    for (model, days, most) in [(relay([later()]), 30, 31), (relay([later(), later()]), 30, 31 * 5)] {
        let runtime = Runtime::new(MemoryStore::new());
        let agent = Agent::new("a", model.clone()).contact("a").history_window(0).limits(Limits::default().messages(4));
        let [agent] = spawn_all(&runtime, [agent]).await;
        let first = agent.session("s").run("Go.").await.unwrap();
        sleep(DAY * days + HOUR).await;
        assert!((2 * 31..=2 * most).contains(&model.requests()), "{}", model.requests());
        assert_ne!(agent.session("s").report().await.unwrap().trace_id, first.trace_id);
    }
}

#[tokio::test(start_paused = true)]
async fn the_sender_sees_a_full_inbox_and_an_unknown_address() {
    let (runtime, probe) = (Runtime::builder(MemoryStore::new()).max_queued(1).build(), Probe::default());
    let sends = ["busy", "busy", "busy", "nobody", "stranger"].map(|address| ("send_message", to(address)));
    let lead = Agent::new("lead", relay(sends)).contact("busy").contact("nobody");
    let [lead, _] =
        spawn_all(&runtime, [lead, Agent::new("busy", relay([("look", held("a"))])).tool(probe.look())]).await;
    lead.session("s").run("Go.").await.unwrap();
    let told = results(&lead.session("s")).await;
    for ((_, text), expected) in
        told.iter().zip(["Sent.", "Sent.", "inbox is full", "no running process", "You can write to: busy, nobody"])
    {
        assert!(text.contains(expected), "{told:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_background_job_reports_once_whether_its_sender_is_idle_or_running() {
    for is_running in [false, true] {
        let (runtime, probe) = (Runtime::new(MemoryStore::new()), Probe::default());
        let start = Reply::call("send_message", json!({ "to": "job", "message": "Export.", "reply": true }));
        let work = Reply::call("look", json!({ "x": "a", "sleep": if is_running { 600 } else { 0 } }));
        let (model, asked) = in_order([start, work, Reply::say("Heard.")]);
        let job = Agent::new("job", ScriptedModel::new().say("412 rows.").delay(MINUTE));
        let [lead, _] = spawn_all(&runtime, [Agent::new("lead", model).contact("job").tool(probe.look()), job]).await;
        lead.session("s").run("Go.").await.unwrap();
        sleep(HOUR).await;
        let asked = asked.lock().clone();
        assert_eq!(
            (asked.len(), asked.last().unwrap().text().matches("412 rows.").count()),
            (if is_running { 3 } else { 4 }, 1)
        );
        audit_all(&runtime).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_lists_and_stops_only_the_work_that_it_gave() {
    let (runtime, probe) = (Runtime::new(MemoryStore::new()), Probe::default());
    let lead = ScriptedModel::new()
        .call("send_message", to("job/1"))
        .call("list_agents", json!({}))
        .call("stop_agent", to("job/1"))
        .say("Done.");
    let job = Agent::new("job", relay([("gated", x("a"))])).tool(probe.gated());
    let [lead, job] = spawn_all(&runtime, [Agent::new("lead", lead.delay(MINUTE)).contact("job"), job]).await;
    let others =
        [job.instance("1").tell("The host's.").await.unwrap(), job.instance("2").tell("The host's.").await.unwrap()];
    lead.session("s").run("Go.").await.unwrap();
    assert_eq!(
        results(&lead.session("s")).await[1].1.parse::<Value>().unwrap(),
        json!([{ "address": "job/1", "status": "waiting", "queued": 1 }])
    );
    let statuses = others[0].session().runs(9, None).await.unwrap().runs.into_iter().map(|report| report.status);
    assert_eq!(Vec::from_iter(statuses), [Status::Cancelled, Status::Waiting]);
}

#[tokio::test(start_paused = true)]
async fn a_message_reaches_an_agent_that_only_another_node_has() {
    let store = Arc::new(MemoryStore::shared());
    let (here, there) = (Runtime::new(store.clone()), Runtime::new(store));
    there.spawn(Agent::new("fixer", recorder()).shared()).await.unwrap();
    let [lead] = spawn_all(&here, [asker("lead", "fixer")]).await;
    lead.run("Go.").user("ada").await.unwrap();
    assert_eq!(lead.run("Go.").user("lin").await.unwrap().output, "Hello.\nHello.");
    assert_eq!(here.nodes().await.unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_background_job_never_starts_a_workflow_again() {
    let runtime = Runtime::new(MemoryStore::new());
    let job = json!({ "to": "fixer", "message": "Hello.", "reply": true });
    let worker = Agent::new("worker", relay([("send_message", job)])).contact("fixer");
    let flow = Workflow::new("flow", |cx: Context, task: String| async move { cx.run("work", "worker", task).await });
    let [flow, _] = spawn_all(&runtime, [flow.agent(worker).into(), Agent::new("fixer", recorder())]).await;
    assert!(flow.session("s").run("Go.").await.unwrap().output.contains("No message was sent"));
    sleep(HOUR).await;
    assert_eq!(flow.session("s").runs(10, None).await.unwrap().runs.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_workflows_question_names_who_may_answer_and_a_sleep_takes_no_timeout() {
    let flow = Workflow::new("flow", |cx: Context, _: String| async move {
        let refusal = cx.sleep("nap", DAY).timeout(HOUR).await.unwrap_err();
        cx.ask_user::<String>("which", &refusal.to_string()).approvers(["manager"]).await
    });
    let [flow] = spawn_all(&Runtime::new(MemoryStore::new()), [flow.into()]).await;
    let pending = flow.run("Go.").start().await.unwrap().until_waiting().await.unwrap().pending;
    assert!(pending[0].reason.contains("no timeout") && pending[0].approvers == ["manager".into()]);
}
