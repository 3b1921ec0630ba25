//! A support desk. Triage hands the customer to billing, which has a refund paid in the background. The refund waits
//! for a manager while the chat goes on, and its outcome comes back into the chat by itself.

use greenroom::model::ScriptedModel;
use greenroom::store::{MemoryStore, Query};
use greenroom::{Agent, BoxError, Runtime, Session, tool};
use serde_json::json;

/// Refunds an order.
#[tool(needs_approval)]
async fn refund(order: u32, euros: u32) -> String {
    format!("Refunded {euros} euros on order {order}.")
}

fn cashier() -> Agent {
    let model = ScriptedModel::new()
        .call("refund", json!({ "order": 17, "euros": 900 }))
        .say("The manager agreed to 600 euros, which are paid.");
    Agent::new("cashier", model).description("Pays refunds, once a manager agrees.").tool(refund)
}

fn billing() -> Agent {
    let job = json!({ "to": "cashier/order-17", "message": "Refund order 17.", "reply": true });
    let model = ScriptedModel::new()
        .call("send_message", job)
        .say("I have asked for your refund. Is there anything else meanwhile?")
        .say("Yes, the courier collects it on Friday.")
        .say("Good news: 600 euros are on their way to you.");
    Agent::new("billing", model).description("Handles invoices and refunds.").contact(&cashier())
}

fn triage() -> Agent {
    let technician = Agent::new("technician", ScriptedModel::new()).description("Solves technical problems.");
    Agent::new("triage", ScriptedModel::new().call("transfer_to_billing", json!({})))
        .instructions("Find out who can help the customer, and hand over.")
        .handoff(billing())
        .handoff(technician)
}

async fn write(chat: &Session, message: &str) -> Result<greenroom::RunId, BoxError> {
    println!("ada: {message}");
    let report = chat.run(message).user("ada").await?;
    println!("{}: {report}", report.agent);
    Ok(report.run_id)
}

/// The manager's list holds every call that waits, whichever session made it.
async fn review(runtime: &Runtime) -> Result<(), BoxError> {
    for head in runtime.sessions(&Query { pending: true, ..Query::default() }).await? {
        for pending in &head.summary.pending {
            println!("    maria lowers and approves {} {}", pending.tool, pending.arguments);
            let approval = runtime.session(&head.session).approve(pending.call).by("maria");
            approval.arguments(json!({ "order": 17, "euros": 600 })).reason("The chair was used.").await?;
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let runtime = Runtime::new(MemoryStore::new());
    runtime.spawn(cashier()).await?;
    let chat = runtime.spawn(triage()).await?.session("ticket-17");

    let first = write(&chat, "My chair broke, and I want my money back.").await?;
    write(&chat, "Will someone collect it?").await?;

    // Every session has now ended or parked. The refund could wait for days, with no process running.
    runtime.until_idle().await;
    review(&runtime).await?;
    runtime.until_idle().await;

    let news = chat.resume().await?.finish().await?;
    println!("{}: {news}", news.agent);
    println!("\nAll that the first message set off:\n{}", chat.exchange(first).await?);
    Ok(())
}
