//! `greenroom.toml`: agents, their tools and their store, from a file.
//!
//! Reading a [`Config`] checks every key and name in it, but starts nothing, connects to nothing and needs no key.
//! What it builds are ordinary agents and runtimes, which a program can go on to change.
//!
//! A config names programs to start and addresses to send keys to. Whether to obey one is the host's decision, and
//! [`Power::from_config`] lists what it rests on.
//!
//! ```
//! use greenroom::config::Config;
//!
//! # #[tokio::main] async fn main() -> Result<(), greenroom::BoxError> {
//! let text = r#"
//!     store = "memory"
//!     providers.local = { api = "openai-chat", base_url = "http://127.0.0.1:8080/v1" }
//!     agents.lead = { model = "local:qwen3", tools = ["read_file"] }
//! "#;
//! let config = Config::parse(text, ".")?;
//! let runtime = config.runtime().await?.build();
//! let lead = runtime.spawn(config.agent("lead").await?.max_turns(10)).await?;
//! # Ok(()) }
//! ```

mod agents;
mod budgets;
mod check;
mod error;
mod knowledge;
mod mcp;
mod models;
mod names;
mod oauth;
mod powers;
mod runtime;
mod schedules;
mod scripts;
#[cfg(feature = "server")]
mod server;
mod services;
mod storage;
mod tables;
mod tools;
mod values;
mod workspace;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use error::ConfigError;
use parking_lot::Mutex;
pub use powers::Power;
use tokio::sync::OnceCell;

use self::mcp::Servers;
use self::tables::{AgentTable, LARGEST_FILE_MIB, RootTable};
use crate::knowledge::Knowledge;
use crate::skill::Skills;
use crate::store::{Spec, Store};
use crate::toolbox::Workspace;
use crate::util::fs::path::resolve;
use crate::{Secret, text};

/// A checked `greenroom.toml`. It is cheap to clone, and clones share one store, index and set of MCP connections.
#[derive(Clone, derive_more::Debug)]
// The tables may hold passwords.
#[debug("Config {{ folder: {:?}, agents: {:?}, .. }}", loaded.folder, loaded.tables.agents.keys())]
pub struct Config {
    loaded: Arc<LoadedConfig>,
    purpose: LoadPurpose,
}

/// What a config's agents are built for.
#[derive(Clone)]
enum LoadPurpose {
    Work,
    /// No key is needed, and an agent that names no model has the recorded one.
    Replay {
        model: Option<Arc<str>>,
    },
    /// No key is needed, nor any variable of an MCP server that is not asked for its tools.
    Inspection,
}

struct LoadedConfig {
    path: Option<PathBuf>,
    folder: PathBuf,
    tables: RootTable,
    workspace: Workspace,
    /// By folder, so that agents with the same skills also agree on which are active.
    skills: BTreeMap<PathBuf, Skills>,
    servers: Servers,
    store_spec: Spec,
    store: OnceCell<Arc<dyn Store>>,
    knowledge: OnceCell<Knowledge>,
    /// They are masked for as long as they are kept here.
    secrets: Mutex<Vec<Secret>>,
}

impl Config {
    /// The file's usual name.
    pub const FILE_NAME: &str = "greenroom.toml";

    /// Reads a file in UTF-8, or in UTF-16 with a byte order mark. Its relative paths start at its folder. This blocks.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let unreadable = |reason: String| ConfigError::File { path: path.as_ref().to_owned(), reason };
        let text = File::open(&path).and_then(|file| text::read(file, LARGEST_FILE_MIB));
        let tables = RootTable::parse(&text.map_err(|error| unreadable(error.to_string()))?).map_err(unreadable)?;
        let path = std::path::absolute(&path).map_err(|error| unreadable(error.to_string()))?;
        Self::assemble(tables, path.parent().unwrap_or(&path), Some(path.clone()))
    }

    /// Reads the text of a file that would lie in `folder`. This blocks.
    ///
    /// Text that defines no agent, such as `""`, gives one: `assistant`, with the file tools and `bash`.
    pub fn parse(text: &str, folder: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let unreadable = |reason: String| ConfigError::File { path: folder.as_ref().join(Self::FILE_NAME), reason };
        let folder = std::path::absolute(&folder).map_err(|error| unreadable(error.to_string()))?;
        Self::assemble(RootTable::parse(text).map_err(unreadable)?, &folder, None)
    }

    fn assemble(tables: RootTable, folder: &Path, path: Option<PathBuf>) -> Result<Self, ConfigError> {
        let root = resolve(folder, &tables.workspace);
        let servers = Servers::new(&tables, folder, &root)?;
        let store = crate::types::secret::expand::expand(&tables.store)
            .map_err(|error| ConfigError::invalid("store", error))?;
        let store_spec = Spec::parse(&store.text, folder).map_err(|error| ConfigError::invalid("store", error))?;
        check::check(&tables, &servers)?;
        let skills = tables.agents.values().filter_map(|agent| agent.skills.clone());
        let skills: BTreeMap<_, _> = skills.map(|it| (it.clone(), Skills::from_folder(resolve(folder, it)))).collect();
        let workspace = workspace::open(&tables, folder, path.as_deref(), &store_spec, &servers)?;
        let secrets = Mutex::new(tables.secrets().chain(store.secrets).collect());
        let loaded = LoadedConfig {
            workspace: skills.values().flat_map(Skills::folders).fold(workspace, Workspace::readable),
            skills,
            path,
            folder: folder.to_owned(),
            tables,
            servers,
            store_spec,
            store: OnceCell::new(),
            knowledge: OnceCell::new(),
            secrets,
        };
        Ok(Self { loaded: Arc::new(loaded), purpose: LoadPurpose::Work })
    }

    /// The file, if one was [read](Self::read).
    pub fn path(&self) -> Option<&Path> {
        self.loaded.path.as_deref()
    }

    /// The folder at which relative paths start.
    pub fn folder(&self) -> &Path {
        &self.loaded.folder
    }

    /// The names of the agents, in order.
    pub fn agent_names(&self) -> impl Iterator<Item = &str> {
        self.loaded.tables.agents.keys().map(String::as_str)
    }

    /// The name of the agent to use when none is asked for: `default_agent`, or else the only one.
    pub fn default_agent(&self) -> Result<&str, ConfigError> {
        let only = self.agent_names().next().filter(|_| self.loaded.tables.agents.len() == 1);
        self.loaded.tables.default_agent.as_deref().or(only).ok_or_else(|| {
            let names = self.agent_names().collect::<Vec<_>>().join(", ");
            ConfigError::invalid("default_agent", format_args!("there are several agents, so set it to one of {names}"))
        })
    }

    /// The folder of the built-in tools, with the store hidden, the config protected and its scripts guarded.
    pub fn workspace(&self) -> &Workspace {
        &self.loaded.workspace
    }

    /// The skills of that agent, if it has any. Activating one takes effect on the built agent.
    pub fn skills(&self, agent: &str) -> Option<&Skills> {
        self.loaded.skills.get(self.loaded.tables.agents.get(agent)?.skills.as_ref()?)
    }

    /// The MCP server of this name, which shares its connections with the agents that use it.
    pub fn mcp_server(&self, name: &str) -> Result<crate::mcp::McpServer, ConfigError> {
        self.loaded.servers.get(name)
    }

    /// What was left out without being an error, such as a skill that cannot be read.
    pub fn warnings(&self) -> Vec<String> {
        self.loaded.skills.values().flat_map(Skills::warnings).collect()
    }

    fn agent_table(&self, name: &str) -> Result<&AgentTable, ConfigError> {
        self.loaded.tables.agents.get(name).ok_or_else(|| ConfigError::UnknownAgent {
            name: name.to_owned(),
            known: self.agent_names().map(str::to_owned).collect(),
        })
    }
}
