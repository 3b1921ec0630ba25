//! An operations team. A watcher wakes each second and asks a fixer about any alert, and the fixer has logs archived
//! in the background. The process is killed during that job, and the next one carries everything on.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::SqliteStore;
use greenroom::{Agent, BoxError, Every, Message, Runtime, tool};
use serde_json::json;

/// Takes the next alert, if there is one.
#[tool]
async fn take_alert() -> &'static str {
    if std::fs::remove_file("alert").is_ok() { "The disk of db-1 is full." } else { "None." }
}

/// Moves old logs to cold storage.
#[tool(idempotent)]
async fn archive() -> &'static str {
    println!("archiving");
    tokio::time::sleep(Duration::from_secs(1)).await;
    "Moved 40 GB."
}

fn team() -> [Agent; 3] {
    let archiver = Agent::new("archiver", ScriptedModel::new().call("archive", json!({})).say("40 GB are free."));
    let job = json!({ "to": "archiver/db-1", "message": "Archive the logs.", "reply": true });
    let fixer = ScriptedModel::from_fn(|request| match request.messages.last() {
        Some(Message::User(_)) => Reply::say("The disk is clear again."),
        _ => Reply::say("I am on it."),
    });
    let watcher = ScriptedModel::from_fn(|request| match request.messages.last() {
        Some(Message::Tool(alert)) if alert.content.text.contains("full") => {
            Reply::call("ask_agent", json!({ "to": "fixer/db-1", "message": alert.content.text }))
        }
        Some(Message::Tool(_)) => Reply::say("Nothing more to do."),
        _ => Reply::call("take_alert", json!({})),
    });
    [
        Agent::new("watcher", watcher).tool(take_alert).contact("fixer").history_window(10),
        Agent::new("fixer", fixer.call("send_message", job)).contact("archiver"),
        archiver.tool(archive),
    ]
}

/// The same code runs at each start. It stops once the fixer has heard from its job.
async fn serve() -> Result<(), BoxError> {
    let (runtime, [watcher, fixer, archiver]) = (Runtime::new(SqliteStore::open("team.db")?), team());
    let mut events = runtime.events();
    runtime.spawn(archiver).await?;
    let fixer = runtime.spawn(fixer).await?.instance("db-1").session();
    runtime.spawn(watcher).await?.instance("main").schedule("watch", Every::seconds(1), "Any alerts?").await?;

    while let Some(event) = events.next().await {
        println!("{}", json!(event));
        if let Ok(report) = fixer.report().await
            && report.text().is_some_and(|answer| answer.contains("clear"))
        {
            print!("\nAll that one tick set off, over both processes:\n{}", fixer.exchange(report.run_id).await?);
            break;
        }
    }
    runtime.shutdown().await;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    if std::env::args().nth(1).is_some() {
        return serve().await;
    }
    let (folder, mut server) = (tempfile::tempdir()?, Command::new(std::env::current_exe()?));
    std::fs::write(folder.path().join("alert"), "")?;
    let mut first = server.arg("serve").current_dir(&folder).stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(first.stdout.take().ok_or("it has no output")?).lines().map_while(Result::ok);
    lines.by_ref().inspect(|line| println!("{line}")).find(|line| line == "archiving").ok_or("it ended early")?;
    first.kill()?;
    println!("-- killed ({}), and started again", first.wait()?);
    Ok(server.stdout(Stdio::inherit()).status()?.success().then_some(()).ok_or("the second process failed")?)
}
