//! The workspace, guarded against an agent that would change its own rules.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::ConfigError;
use super::mcp::Servers;
use super::scripts::scripts;
use super::tables::RootTable;
use crate::knowledge::index_file;
use crate::store::Spec;
use crate::toolbox::Workspace;
use crate::util::fs::path::resolve;

pub(super) fn open(
    tables: &RootTable,
    folder: &Path,
    config_file: Option<&Path>,
    store: &Spec,
    servers: &Servers,
) -> Result<Workspace, ConfigError> {
    let opened = Workspace::open(resolve(folder, &tables.workspace));
    let mut workspace = opened.map_err(|error| ConfigError::invalid("workspace", error))?;
    let from_folder = |paths: &[PathBuf]| paths.iter().map(|path| resolve(folder, path)).collect::<Vec<_>>();

    let mut protected = from_folder(&tables.files.protect);
    protected.extend(config_file.map(Path::to_owned));
    let steering = steering(tables, folder, workspace.root(), servers);

    workspace = hidden(tables, folder, store).into_iter().fold(workspace, Workspace::hide);
    workspace = protected.into_iter().fold(workspace, Workspace::protect);
    workspace = steering.into_iter().fold(workspace, Workspace::steering);
    workspace = from_folder(&tables.files.reveal).into_iter().fold(workspace, Workspace::reveal);
    workspace = from_folder(&tables.files.readable).into_iter().fold(workspace, Workspace::readable);
    workspace = from_folder(&tables.sandbox.writable).into_iter().fold(workspace, Workspace::writable);
    workspace = tables.sandbox.kind.into_iter().fold(workspace, Workspace::sandbox);
    Ok(workspace.network(tables.sandbox.network))
}

/// What neither a tool nor an ingest may read: the paths in `files.hide`, the store and its index.
pub(super) fn hidden(tables: &RootTable, folder: &Path, store: &Spec) -> Vec<PathBuf> {
    let named = tables.files.hide.iter().map(|path| resolve(folder, path));
    named.chain(store.path().map(Path::to_owned)).chain(index_file(store)).collect()
}

/// Skills, and the scripts of programs that run outside the sandbox.
fn steering(tables: &RootTable, folder: &Path, root: &Path, servers: &Servers) -> BTreeSet<PathBuf> {
    let guardrails = tables.agents.values().map(|agent| &agent.guardrails);
    let guardrails = guardrails.flat_map(|all| [&all.input, &all.output, &all.call]).flatten();
    let argvs = tables.tools.values().flat_map(|tool| &tool.command).chain(guardrails);
    let commands = argvs.map(|argv| argv.command(folder, root)).chain(servers.commands().cloned());
    let files = tables.agents.values().flat_map(|agent| &agent.skills).chain(&tables.mcp_servers);
    commands
        .flat_map(|command| scripts(command.argv(), command.get_dir().unwrap_or(root)))
        .chain(files.map(|path| resolve(folder, path)))
        .collect()
}
