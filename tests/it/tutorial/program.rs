use std::sync::Arc;
use std::time::Duration;

use greenroom::model::{self, Model, ScriptedModel};
use greenroom::{Agent, BoxError, tool};
use serde_json::json;

/// Pays back the price of an order.
#[tool]
async fn refund(order: u32) -> String {
    println!("Refunding order {order}.");
    "Paid 40 euros.".to_owned()
}

/// Finds the next day on which the carrier can collect an order.
#[tool(read_only)]
async fn find_pickup(order: u32) -> String {
    println!("Asking the carrier about order {order}...");
    tokio::time::sleep(Duration::from_secs(5)).await;
    "Friday".to_owned()
}

/// The live model that `GREENROOM_MODEL` names, or else the script.
fn live_or(script: ScriptedModel) -> Result<Arc<dyn Model>, BoxError> {
    match std::env::var("GREENROOM_MODEL") {
        Ok(name) => Ok(model::from_env(&name)?),
        Err(_) => Ok(Arc::new(script)),
    }
}

fn team() -> Result<Agent, BoxError> {
    let script = ScriptedModel::new().call("refund", json!({ "order": 17 })).say("Refunded.");
    let cashier = Agent::new("cashier", live_or(script)?).description("Refunds an order.").tool(refund);

    let script = ScriptedModel::new().call("find_pickup", json!({ "order": 17 })).say("Friday.");
    let courier = Agent::new("courier", live_or(script)?).description("Finds a pickup day.").tool(find_pickup);

    let script = ScriptedModel::new()
        .call("cashier", json!({ "task": "Refund order 17." }))
        .call("courier", json!({ "task": "Collect order 17." }))
        .say("You are refunded, and we can collect it on Friday.");
    Ok(Agent::new("lead", live_or(script)?)
        .instructions("If an order is broken, have it refunded. Then find a day to collect it.")
        .delegate(cashier)
        .delegate(courier))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    use greenroom::{Runtime, store::SqliteStore, telemetry::Telemetry};

    let store = SqliteStore::open(".greenroom/sessions.db")?;
    let runtime = Runtime::builder(store).hook(Telemetry::from_env()?).build();
    let session = runtime.spawn(team()?).await?.session("ticket-1");

    let report = session.run("Order 17 is broken.").key("message-1").await?;
    println!("{}\n", report.output);
    print!("{}", session.trace().await?);

    runtime.shutdown().await;
    Ok(())
}
