//! The demo's support desk: a handoff, a question, a refund to approve, and a job in the background.

use std::time::Duration;

use greenroom::middleware::Redact;
use greenroom::model::Reply;
use greenroom::tool::{ask_user, wait_for_signal};
use greenroom::{Agent, Author, Message, Tool};
use serde_json::{Value, json};

use super::model::{DemoModel, say_and_call};
use super::team::service;

/// The task for which the auditor waits on a signal.
pub(super) const RECONCILE: &str = "Reconcile today's payouts once the bank has settled them.";
const REFUND_EXPIRES: Duration = Duration::from_secs(24 * 3600);

pub(super) fn triage() -> Agent {
    let model = DemoModel::new("small", |_, _| {
        say_and_call("That is a matter for billing. I'll pass you on.", [("transfer_to_billing", json!({}))])
    });
    Agent::new("triage", model)
        .description("This desk is scripted: whatever you write, it hands you to billing, which refunds an order.")
        .middleware(Redact::new().emails())
        .handoff(billing())
}

fn billing() -> Agent {
    let model = DemoModel::answering("large", |last| match last {
        Message::User(said) if matches!(said.author, Author::Agent(_)) => {
            Reply::say("The audit is back: none of your other orders was charged twice.")
        }
        Message::Tool(result) if &*result.name == "send_message" => say_and_call(
            "Your other orders are being checked in the background.",
            [(
                "refund",
                json!({ "order": "8841", "account": 1_234_567_890_123_456_789_u64, "euros": 129, "notify": true }),
            )],
        ),
        Message::Tool(result) if &*result.name == "refund" && result.is_error => {
            Reply::say("The refund was not approved, so nothing has been paid.")
        }
        Message::Tool(result) if &*result.name == "refund" => Reply::call(
            "ask_user",
            json!({ "question": "The refund is on its way. How would you like the receipt?", "choices": ["Email", "Post"] }),
        ),
        Message::Tool(result) if &*result.name == "ask_user" => Reply::say("Thank you. The receipt will be sent."),
        _ => Reply::call(
            "send_message",
            json!({ "to": "auditor", "message": "Look for other double charges to this customer.", "reply": true }),
        ),
    });
    Agent::new("billing", model).description("Refunds orders").contact("auditor").tools([refund(), ask_user()])
}

fn refund() -> Tool {
    let properties = json!({
        "order": { "type": "string" },
        "account": { "type": "integer" },
        "euros": { "type": "number", "maximum": 500 },
        "notify": { "type": "boolean" },
    });
    let schema = json!({ "type": "object", "properties": properties, "required": ["order", "account", "euros"] });
    let pay =
        |arguments: Value, _| async move { format!("Paid {} euros to {}.", arguments["euros"], arguments["account"]) };
    Tool::raw("refund", "A stand-in for a payment.", schema, pay).needs_approval().approval_timeout(REFUND_EXPIRES)
}

pub(super) fn auditor() -> Agent {
    let model = DemoModel::answering("small", |last| match last {
        Message::User(said) if &*said.text == RECONCILE => Reply::call("wait_for_signal", json!({ "name": "settled" })),
        Message::Tool(result) if &*result.name == "wait_for_signal" => Reply::say("The payouts agree with the bank."),
        Message::Tool(_) => Reply::say("No other order of this customer was charged twice."),
        _ => Reply::call("search_ledger", json!({ "query": "duplicate charges" })),
    });
    let ledger = service("search_ledger", "query", 1500, |_| Ok("1 duplicate: order 8841"));
    Agent::new("auditor", model)
        .description("Checks the books in the background")
        .tools([ledger.read_only(), wait_for_signal()])
}
