//! A run waits for approval, its process exits, and a second process approves it and gets the answer.

use std::path::Path;
use std::process::Command;

use greenroom::model::ScriptedModel;
use greenroom::store::SqliteStore;
use greenroom::{Agent, BoxError, Error, Runtime, Session, tool};
use serde_json::json;

/// Refunds an order.
#[tool]
async fn refund(order: u32, euros: u32) -> String {
    println!("[{}] refunding {euros} euros on order {order}", std::process::id());
    "Refunded.".to_owned()
}

async fn open(database: &Path) -> Result<Session, BoxError> {
    let model = ScriptedModel::new().call("refund", json!({ "order": 7, "euros": 900 })).say("Order 7 is refunded.");
    let large_refunds_ask = refund().needs_approval_if(|arguments| {
        (arguments["euros"].as_u64() > Some(100)).then(|| "It is over 100 euros.".into())
    });
    let runtime = Runtime::new(SqliteStore::open(database)?);
    Ok(runtime.spawn(Agent::new("support", model).tool(large_refunds_ask)).await?.session("ticket-42"))
}

async fn ask(session: Session) -> Result<(), BoxError> {
    let Err(Error::Waiting(report)) = session.run("Refund order 7.").await else {
        return Err("the run did not wait".into());
    };
    for pending in report.pending {
        println!("[{}] {} {} waits: {}", std::process::id(), pending.tool, pending.arguments, pending.reason);
    }
    Ok(())
}

async fn approve(session: Session) -> Result<(), BoxError> {
    for pending in session.report().await?.pending {
        session.approve(pending.call).await?;
    }
    println!("[{}] {}", std::process::id(), session.resume().await?.finish().await?);
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [part, database] if part == "ask" => ask(open(database.as_ref()).await?).await,
        [_, database] => approve(open(database.as_ref()).await?).await,
        _ => {
            let folder = tempfile::tempdir()?;
            for part in ["ask", "approve"] {
                let status =
                    Command::new(std::env::current_exe()?).arg(part).arg(folder.path().join("sessions.db")).status()?;
                status.success().then_some(()).ok_or(format!("the process that should {part} failed"))?;
            }
            Ok(())
        }
    }
}
