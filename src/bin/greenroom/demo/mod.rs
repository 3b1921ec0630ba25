//! `serve --demo`: a scripted team that looks into an incident. Only its models and outside services are pretend.

mod model;
mod team;

use anyhow::Result;
use greenroom::Runtime;
use greenroom::server::Server;
use greenroom::skill::{Skill, Skills};
use greenroom::store::MemoryStore;
use greenroom::toolbox::Workspace;
use tempfile::TempDir;

/// Sets the team up in a temporary folder, and starts one run so that there is something to see.
pub(crate) async fn start() -> Result<(Server, TempDir)> {
    let folder = tempfile::tempdir()?;
    team::write_files(folder.path())?;
    let workspace = Workspace::open(folder.path())?;
    let skills = Skills::new();
    skills.add(Skill::new("postmortem", "Writes up an incident.", "End with a timeline and what would prevent it."))?;
    skills.add(Skill::new("tests-first", "Starts a fix with a test.", "Show the fault in a test, then fix it."))?;

    let runtime = Runtime::new(MemoryStore::new());
    let lead = runtime.spawn(team::lead(&workspace).toolset(skills.clone())).await?;
    lead.session("demo").run("Customers are being charged twice. Find out why, and fix it.").start().await?;
    Ok((Server::new(runtime, lead).workspace(workspace).skills(skills).doctor(team::doctor()), folder))
}
