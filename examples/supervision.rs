//! An agent's actor panics in mid-run, is restarted from the journal, and finishes without paying twice.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use greenroom::journal::Event;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::MemoryStore;
use greenroom::{Agent, BoxError, RestartPolicy, Runtime, tool};
use serde_json::json;

/// Pays an invoice.
#[tool]
async fn pay(invoice: u32) {
    println!("paying invoice {invoice}");
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let has_crashed = AtomicBool::new(false);
    let model = ScriptedModel::from_fn(move |request| {
        if request.messages.len() == 1 {
            return Reply::call("pay", json!({ "invoice": 17 }));
        }
        assert!(has_crashed.swap(true, Ordering::SeqCst), "a bug, planted on purpose");
        Reply::say("Invoice 17 is paid.")
    });

    let policy = RestartPolicy::default().max_crashes(3).backoff(Duration::from_millis(200), Duration::from_secs(5));
    let runtime = Runtime::builder(MemoryStore::new()).restart_policy(policy).build();
    let clerk = runtime.spawn(Agent::new("clerk", model).tool(pay)).await?;

    let run = clerk.run("Pay invoice 17.").start().await?;
    let mut updates = run.updates();
    while let Some(update) = updates.next().await {
        if let Some(Event::Restarted { reason, .. }) = update.event() {
            println!("restarted: {reason}");
        }
    }
    println!("{}", run.finish().await?);
    Ok(())
}
