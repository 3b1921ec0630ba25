//! The agents, and the processes that run them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use greenroom::model::{Reply, Request, ScriptedModel};
use greenroom::store::PostgresStore;
use greenroom::{Agent, BoxError, Message, Runtime, Tool};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::messaging::{self, Record};
use crate::unfenced::Unfenced;

pub(crate) const LEASE: Duration = Duration::from_secs(2);
pub(crate) const READER_TURNS: usize = 10;

fn turn(request: &Request<'_>) -> usize {
    request.messages.iter().filter(|message| matches!(message, Message::Assistant(_))).count()
}

/// A lead that pays and then delegates to a clerk, which pays and then pays with approval. Each payment is a line
/// in `ledger`.
pub(crate) fn office(ledger: &Path) -> Agent {
    let writer = |name: &str| {
        let ledger = PathBuf::from(ledger);
        Tool::raw(name, "Pays.", json!({ "type": "object" }), move |arguments: Value, _| {
            let file = std::fs::File::options().create(true).append(true).open(&ledger);
            let written = file.and_then(|mut file| file.write_all(format!("{arguments}\n").as_bytes()));
            async {
                tokio::time::sleep(Duration::from_millis(50)).await;
                written
            }
        })
    };
    let model = ScriptedModel::from_fn(|request| {
        let job = request.messages.first().map(Message::text);
        let payment = |what: &str| json!({ "job": job, "what": what });
        match (request.system, turn(request)) {
            ("lead", 0) => Reply::call("pay", payment("fee")),
            ("lead", 1) => Reply::call("clerk", json!({ "task": job })),
            ("clerk", 0) => Reply::calls([("pay", payment("bill")), ("gated", payment("bonus"))]),
            _ => Reply::say("Done."),
        }
    });
    let agent = |name: &str| {
        let model = model.clone().delay(Duration::from_millis(300));
        Agent::new(name, model).instructions(name).tools([writer("pay"), writer("gated").needs_approval()])
    };
    agent("lead").delegate(agent("clerk"))
}

/// Takes its turns as fast as the store allows.
pub(crate) fn reader() -> Agent {
    let model = ScriptedModel::from_fn(|request| {
        if turn(request) + 1 < READER_TURNS { Reply::call("look", json!({})) } else { Reply::say("Done.") }
    });
    Agent::new("reader", model)
        .tool(Tool::raw("look", "Looks.", json!({ "type": "object" }), |_, _| async { "Seen." }).read_only())
}

/// Answers once its input's handover is long over.
pub(crate) fn greeter() -> Agent {
    Agent::new("greeter", ScriptedModel::new().say("Hello.").delay(Duration::from_millis(130)))
}

/// Never answers.
pub(crate) fn sleeper() -> Agent {
    Agent::new("sleeper", ScriptedModel::new().say("Too late.").delay(Duration::from_secs(3600)))
}

/// A runtime that posts input and decisions, and runs nothing.
pub(crate) async fn front_desk(url: &Url) -> Result<Runtime, BoxError> {
    Ok(Runtime::builder(PostgresStore::connect(url.as_str()).await?).capacity(0).adopt(false).build())
}

pub(crate) fn start(url: &Url, ledger: &Path, fenced: bool) -> Result<Child, BoxError> {
    let mut command = Command::new(std::env::current_exe()?);
    Ok(command.arg("node").arg(url.as_str()).arg(ledger).arg(fenced.to_string()).kill_on_drop(true).spawn()?)
}

pub(crate) async fn serve(url: &str, ledger: &Path, fenced: bool) -> Result<(), BoxError> {
    // As a service manager would, it starts again for as long as the database is away.
    loop {
        if let Ok(_running) = join(url, ledger, fenced).await {
            return std::future::pending().await;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn join(url: &str, ledger: &Path, fenced: bool) -> Result<Runtime, BoxError> {
    let store = PostgresStore::connect(url).await?;
    let builder = if fenced { Runtime::builder(store) } else { Runtime::builder(Unfenced(store)) };
    // A receiver whose node is frozen must not refuse messages meanwhile.
    let runtime = builder.lease(LEASE).capacity(100).max_queued(10_000).build();
    for agent in
        [office(ledger), reader(), greeter(), sleeper()].into_iter().chain(messaging::agents(&Record::beside(ledger)))
    {
        runtime.spawn(agent).await?;
    }
    Ok(runtime)
}
