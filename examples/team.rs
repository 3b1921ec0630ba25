//! An orchestrator and its workers on a sled store.
//!
//! Kill it part-way and start it again: it picks up the same run, and repeats nothing that had finished.
//! Set `GREENROOM_MODEL=provider:model` for a live model.

use std::sync::Arc;
use std::time::Duration;

use greenroom::journal::Event;
use greenroom::model::{self, Model, Reply, ScriptedModel};
use greenroom::store::SledStore;
use greenroom::text::printable;
use greenroom::{Agent, BoxError, Limits, Message, Runtime, tool};
use serde_json::json;

/// Looks up the data sheet of a battery chemistry.
#[tool(read_only)]
async fn data_sheet(
    /** LFP, NMC or sodium-ion. */
    chemistry: String,
) -> Result<&'static str, String> {
    match chemistry.to_lowercase().as_str() {
        "lfp" => Ok("160 Wh/kg, 4,000 cycles"),
        "nmc" => Ok("250 Wh/kg, 1,500 cycles"),
        "sodium-ion" => Ok("140 Wh/kg, 3,000 cycles"),
        other => Err(format!("there is no sheet for {other}; try LFP, NMC or sodium-ion")),
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [lead_model, worker_model] = models()?;
    let researcher = Agent::new("researcher", worker_model)
        .description("Reports on one battery chemistry.")
        .instructions("Look the chemistry up, and answer in one line.")
        .tool(data_sheet);
    let lead = Agent::new("lead", lead_model)
        .instructions("Ask the researcher about each chemistry, all at once. Then recommend one.")
        .delegate(researcher)
        .limits(Limits::default().total_tokens(200_000));

    let runtime = Runtime::new(SledStore::open(".greenroom/team-example")?);
    let session = runtime.spawn(lead).await?.session("battery-report");
    // The key makes this the same run each time that the program starts.
    let run = session.run("Which of LFP, NMC and sodium-ion suits a home battery?").key("v1").start().await?;

    let mut updates = run.updates();
    while let Some(update) = updates.next().await {
        match update.event() {
            Some(Event::RunStarted { request, .. }) => {
                println!("{} <- {}", request.agent, printable(&request.input.text))
            }
            Some(Event::CallFinished { tool, result, .. }) => {
                println!("  {tool} -> {}", printable(&result.content.text))
            }
            Some(Event::Restarted { .. }) => println!("(picked up from the journal)"),
            _ => {}
        }
    }
    let report = run.finish().await;
    // So that the next start shows a new run.
    session.delete().await?;
    runtime.shutdown().await;

    let report = report?;
    println!(
        "\n{}\n{} model calls, {} tokens",
        printable(&report.output),
        report.usage.llm_calls,
        report.usage.total_tokens
    );
    Ok(())
}

fn models() -> Result<[Arc<dyn Model>; 2], BoxError> {
    if let Ok(name) = std::env::var("GREENROOM_MODEL") {
        let live = model::from_env(&name)?;
        return Ok([live.clone(), live]);
    }
    let lead = ScriptedModel::new()
        .calls(["LFP", "NMC", "sodium-ion"].map(|chemistry| ("researcher", json!({ "task": chemistry }))))
        .say("LFP: weight matters little at home, and it lasts the longest.");
    let worker = ScriptedModel::from_fn(|request| match request.messages {
        [task, .., Message::Tool(sheet)] => Reply::say(format!("{} gives {}.", task.text(), sheet.content.text)),
        messages => Reply::call("data_sheet", json!({ "chemistry": messages.first().map(Message::text) })),
    });
    let thinking = Duration::from_millis(500);
    Ok([Arc::new(lead.delay(thinking)), Arc::new(worker.delay(thinking))])
}
