//! Traces an orchestrator and its workers, one of which hits a failing tool.
//!
//! It prints the tree and its findings. Set `OTEL_EXPORTER_OTLP_ENDPOINT` to send the same trace to a collector.

use std::time::Duration;

use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::MemoryStore;
use greenroom::telemetry::Telemetry;
use greenroom::{Agent, BoxError, Message, Runtime};
use serde_json::json;
use tracing_subscriber::layer::SubscriberExt;

/// A battery chemistry's energy density.
#[greenroom::tool(read_only)]
async fn density(
    /** The chemistry. */
    chemistry: String,
) -> Result<String, String> {
    // In the exported trace, this span lies under the call.
    tracing::info_span!("read datasheet").in_scope(|| match chemistry.as_str() {
        "LFP" => Ok("160 Wh/kg".to_owned()),
        "NMC" => Ok("250 Wh/kg".to_owned()),
        other => Err(format!("there is no datasheet for {other}")),
    })
}

fn team() -> Agent {
    let researcher = ScriptedModel::from_fn(|request| match request.messages.last() {
        Some(Message::Tool(result)) => Reply::say(&*result.content.text),
        task => Reply::call("density", json!({ "chemistry": task.map(Message::text) })),
    });
    let lead = ScriptedModel::new()
        .calls(["LFP", "NMC", "Na-ion"].map(|chemistry| ("researcher", json!({ "task": chemistry }))))
        .say("NMC is the densest of those that have a datasheet.");
    let researcher = Agent::new("researcher", researcher.delay(Duration::from_millis(40))).tool(density);
    Agent::new("lead", lead.delay(Duration::from_millis(60))).delegate(researcher)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let telemetry = Telemetry::from_env()?;
    let layer = telemetry.as_ref().map(Telemetry::layer);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))?;
    let runtime = Runtime::builder(MemoryStore::new()).hook(telemetry).build();
    let session = runtime.spawn(team()).await?.session("batteries");
    session.run("Which chemistry is the densest?").await?;
    print!("{}", session.trace().await?);

    runtime.shutdown().await;
    Ok(())
}
