//! Reading, replaying, forking and diagnosing recorded runs.

#[cfg(all(feature = "cli", unix))]
mod commands;
mod diagnosis;
mod fork;
mod replay;
mod trace;

use greenroom::model::ScriptedModel;
use greenroom::view::Trace;
use greenroom::{Agent, Session, Status, Tool};

use crate::fixtures::{spawn, task, x};

/// A lead with three workers at once, each of which calls `tool`.
fn team(tool: Tool, change_worker: impl FnOnce(Agent) -> Agent) -> Agent {
    let worker = ScriptedModel::new().call(tool.name(), x("a")).say("Worked.");
    let lead = ScriptedModel::new().calls(["one", "two", "three"].map(|text| ("worker", task(text)))).say("Done.");
    Agent::new("lead", lead).delegate(change_worker(Agent::new("worker", worker).instructions("Work once.").tool(tool)))
}

/// The session of one run of `agent`, which has ended in any way. Calls that ask are all approved, or all denied.
async fn record(agent: impl Into<Agent>, approve: bool) -> Session {
    let session = spawn(agent).await.session("s");
    let run = session.run("Go.").start().await.unwrap();
    while let report = run.until_waiting().await.unwrap()
        && report.status == Status::Waiting
    {
        let call = report.pending[0].call;
        if approve { session.approve(call).await } else { session.deny(call, "No.").await }.unwrap();
    }
    session
}

async fn trace_of(session: &Session) -> Trace {
    Trace::of(&session.entries().await.unwrap())
}
