//! Three orders: each gets a quote that must be retried, waits up to three days for its payment, and ships once a
//! manager agrees. Tokio's clock is paused, so the days pass at once.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use greenroom::store::MemoryStore;
use greenroom::tool::ToolError;
use greenroom::workflow::{Context, Error};
use greenroom::{BoxError, Retry, Runtime, Workflow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Serialize, Deserialize, JsonSchema)]
struct Order {
    item: String,
    count: u32,
}

/// A supplier whose service answers only every third request.
async fn quote(count: u32) -> Result<u32, ToolError> {
    static REQUESTS: AtomicU32 = AtomicU32::new(1);
    let answers = REQUESTS.fetch_add(1, Ordering::Relaxed).is_multiple_of(3);
    if answers { Ok(count * 40) } else { Err("the supplier is busy".into()) }
}

async fn handle(cx: Context, Order { item, count }: Order) -> Result<String, Error> {
    let euros = cx.step("quote", |_| quote(count)).read_only().retry(Retry::attempts(4)).await?;
    let payment: String = tokio::select! {
        payment = cx.signal("paid") => payment?,
        _ = cx.sleep("give-up", DAY * 3) => return Ok(format!("Dropped: {euros} euros were not paid in three days.")),
    };
    let ship = cx.step("ship", async |_| Ok(format!("Shipped {count} × {item}, paid by {payment}.")));
    match ship.needs_approval(format!("It is worth {euros} euros.")).approval_timeout(DAY).await {
        Err(error) if error.is_expired() => Ok("Not shipped: nobody approved it in a day.".to_owned()),
        shipped => shipped,
    }
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), BoxError> {
    let runtime = Runtime::new(MemoryStore::new());
    let orders = runtime.spawn(Workflow::new("order", handle).input::<Order>()).await?;

    for (item, is_paid, is_approved) in [("lamp", true, true), ("chair", false, false), ("desk", true, false)] {
        let run = orders.instance(item).tell(Order { item: item.to_owned(), count: 2 }).await?;
        if is_paid {
            tokio::time::sleep(DAY * 2).await;
            run.session().signal("paid", "card 4242").key("webhook-1").await?;
        }
        for pending in run.until_waiting().await?.pending.iter().filter(|_| is_approved) {
            run.session().approve(pending.call).by("maria").reason("It is in stock.").await?;
        }
        println!("{}\n{}", run.finish_through_approvals().await?, run.session().trace().await?);
    }
    Ok(())
}
