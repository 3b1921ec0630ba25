//! Middleware that keeps a tool to its caller's orders, hides addresses from the provider, and caches replies.
//!
//! The model is scripted. For a live one, use `greenroom::model::from_env`.

use std::time::Duration;

use greenroom::middleware::{Redact, ReplyCache};
use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::MemoryStore;
use greenroom::{Agent, BoxError, Caller, Message, Middleware, Runtime, tool};
use serde_json::json;

/// Lists a customer's orders.
#[tool(read_only)]
async fn orders(customer: String) -> String {
    format!("One chair, confirmed to {customer}@example.com.")
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // This model asks for the wrong customer's orders, and repeats what it is shown.
    let model = ScriptedModel::from_fn(|request| match request.messages.last() {
        Some(result @ Message::Tool(_)) => Reply::say(result.text()),
        _ => Reply::call("orders", json!({ "customer": "lin" })),
    });
    let own_orders = Middleware::new("own orders").before_call(async |mut call| {
        call.arguments = json!({ "customer": call.run().user().ok_or("nobody is signed in")? });
        Ok(call)
    });
    let runtime = Runtime::builder(MemoryStore::new())
        .middleware(Redact::new().emails())
        .middleware(ReplyCache::new(Duration::from_secs(600)))
        .build();
    let ada = runtime.for_caller(Caller::new("ada").tenant("acme"));
    let support = ada.spawn(Agent::new("support", model).tool(orders).middleware(own_orders)).await?;

    for id in ["first", "again"] {
        let session = support.session(id);
        let report = session.run("What have I ordered?").await?;
        println!("{report} ({} model calls)\n{}", report.usage.llm_calls, session.trace().await?);
    }
    println!("Erased: {:?}", ada.erase_user("ada").await?.removed);
    Ok(())
}
