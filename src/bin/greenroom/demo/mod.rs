//! `serve --demo`: scripted agents of a shop. Only their models, their outside services and last week's usage are pretend.

mod desk;
mod model;
mod team;
mod watch;

use std::time::Duration;

use anyhow::Result;
use greenroom::server::Server;
use greenroom::skill::{Skill, Skills};
use greenroom::store::{MemoryStore, NodeId, UsageKey, Write};
use greenroom::toolbox::Workspace;
use greenroom::{Budget, Cost, Every, Runtime, Timestamp, Usage};
use tempfile::TempDir;

const DAY: Duration = Duration::from_secs(86_400);

/// Sets the agents up in a temporary folder, and starts some work so that there is something to see.
pub(crate) async fn start() -> Result<(Server, TempDir)> {
    let folder = tempfile::tempdir()?;
    team::write_files(folder.path())?;
    let workspace = Workspace::open(folder.path())?;
    let skills = Skills::new();
    skills.add(Skill::new("postmortem", "Writes up an incident.", "End with a timeline and what would prevent it."))?;
    skills.add(Skill::new("tests-first", "Starts a fix with a test.", "Show the fault in a test, then fix it."))?;

    let runtime = Runtime::builder(MemoryStore::new())
        .budget(Budget::per_tenant(30 * DAY).cost(Cost::usd(100.0)))
        .budget(Budget::per_user(7 * DAY).cost(Cost::usd(10.0)))
        .build();
    let lead = runtime.spawn(team::lead(&workspace).toolset(skills.clone())).await?;
    let (triage, auditor) = (runtime.spawn(desk::triage()).await?, runtime.spawn(desk::auditor()).await?);
    let watcher = runtime.spawn(watch::watcher()).await?;
    add_past_usage(&runtime).await?;

    lead.session("demo").run("Customers are being charged twice. Find out why, and fix it.").start().await?;
    let complaint = "I was charged twice for order 8841. Write to me at ada@example.com.";
    triage.session("refund").run(complaint).user("ada").start().await?;
    auditor.instance("payouts").tell(desk::RECONCILE).await?;
    watcher.instance("main").schedule("gateway-check", Every::minutes(1), "Check the payment gateway.").await?;
    watcher.instance("main").tell("Check the payment gateway.").await?;
    Ok((Server::new(runtime, lead).workspace(workspace).skills(skills).doctor(team::doctor()), folder))
}

/// Fills the ledger's last two weeks, so that the usage page has something to draw.
async fn add_past_usage(runtime: &Runtime) -> Result<()> {
    let spenders = [("", "lead", "large", 9), ("ada", "billing", "large", 4), ("lin", "triage", "small", 2)];
    let rows = (1..14).flat_map(|days| {
        spenders.map(|(user, agent, size, share)| {
            let calls = share * u64::from(6 + days * 5 % 7);
            let (input, output) = (calls * 3000, calls * 250);
            let usage = Usage::from_counts([calls, 0, input, 0, 0, output, input * 3000 + output * 15_000, 0]);
            let (at, model) = (Timestamp::now() - days * DAY, format!("demo:{size}-model"));
            Write::Spend(UsageKey::new("".into(), at, user.into(), agent.into(), model.into()), usage)
        })
    });
    runtime.store().write(NodeId(0), rows.collect()).await?;
    Ok(())
}
