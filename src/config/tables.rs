//! The file as it is written. `docs/config.md` explains each key.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::oauth::OAuthSetting;
use super::values::{Amount, Argv, FailurePolicy, Time};
use crate::Secret;
use crate::model::ProviderConfig;
use crate::tool::Effect;
use crate::toolbox::{CODING_PROMPT, Sandbox};
use crate::types::secret::expand::expand;

pub(super) const LARGEST_FILE_MIB: u64 = 4;
const ASSISTANT_TOOLS: [&str; 6] = ["read_file", "edit_file", "write_file", "list_files", "grep_search", "bash"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RootTable {
    pub(super) default_agent: Option<String>,
    #[serde(default = "default_store")]
    pub(super) store: String,
    pub(super) workspace: PathBuf,
    pub(super) lease: Option<Time>,
    pub(super) grace: Option<Time>,
    pub(super) retention: Option<Time>,
    pub(super) instance_retention: Option<Time>,
    pub(super) journal_retention: Option<Time>,
    pub(super) capacity: Option<usize>,
    pub(super) max_queued: Option<NonZeroU64>,
    pub(super) mcp_servers: Option<PathBuf>,
    pub(super) providers: BTreeMap<String, ProviderConfig>,
    pub(super) agents: BTreeMap<String, AgentTable>,
    pub(super) tools: BTreeMap<String, OwnToolTable>,
    pub(super) schedules: BTreeMap<String, ScheduleTable>,
    pub(super) mcp: BTreeMap<String, McpTable>,
    pub(super) remote_agents: BTreeMap<String, RemoteAgentTable>,
    pub(super) webhooks: BTreeMap<String, WebhookTable>,
    pub(super) embeddings: Option<EmbeddingsTable>,
    pub(super) knowledge: KnowledgeTable,
    pub(super) files: FilesTable,
    pub(super) sandbox: SandboxTable,
    pub(super) web: WebTable,
    pub(super) auth: Option<AuthTable>,
    pub(super) server: ServerTable,
    pub(super) budgets: BudgetsTable,
}

fn default_store() -> String {
    "sqlite:.greenroom/sessions.db".to_owned()
}

impl RootTable {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        // A prompt is then the same whichever system saved the file.
        let text = text.replace("\r\n", "\n");
        let mut tables: Self = toml::from_str(&text).map_err(|error| explain(error, &text))?;
        if tables.agents.is_empty() {
            let assistant = AgentTable {
                description: "Works on the files of a project.".to_owned(),
                instructions: CODING_PROMPT.to_owned(),
                tools: ASSISTANT_TOOLS.map(str::to_owned).into(),
                ..AgentTable::default()
            };
            tables.agents.insert("assistant".to_owned(), assistant);
        }
        Ok(tables)
    }

    /// The credentials in all tables, also those that are not in use, since any agent may read the file.
    pub(super) fn secrets(&self) -> impl Iterator<Item = Secret> {
        let of_servers = self.mcp.values().flat_map(|server| server.env.iter().chain(&server.headers));
        let of_tools = self.tools.values().flat_map(|tool| &tool.env);
        let of_agents = self.remote_agents.values().flat_map(|agent| &agent.headers);
        let named = of_servers
            .chain(of_tools)
            .chain(of_agents)
            .chain(self.providers.values().flat_map(|provider| &provider.headers));
        let urls = self.providers.values().flat_map(|provider| &provider.base_url);
        let urls = urls.chain(self.remote_agents.values().map(|agent| &agent.url));
        let urls = urls.chain(self.webhooks.values().map(|webhook| &webhook.url));
        let urls = urls.chain(self.mcp.values().flat_map(|server| &server.url)).map(|url| ("", url));
        let settings = named.map(|(name, value)| (name.as_str(), value)).chain(urls);
        settings.filter_map(|(name, value)| Some(expand(value).ok()?.into_setting(name)))
    }
}

/// Gives the line's number and key, but not the line itself, which may hold a password.
pub(super) fn explain(mut error: toml::de::Error, text: &str) -> String {
    let line = error.span().and_then(|span| text.get(..span.start)).map(|before| before.split('\n').count());
    error.set_input(None);
    let reason = error.to_string().trim().replace('\n', ", ");
    let reason = match reason.strip_prefix("invalid type: string \"").and_then(|rest| rest.rsplit_once("\", expected"))
    {
        Some((_, expected)) => format!("invalid type: string, expected{expected}"),
        None => reason,
    };
    line.map_or_else(|| reason.clone(), |line| format!("line {line}: {reason}"))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AgentTable {
    pub(super) model: Option<String>,
    pub(super) fallback: Vec<String>,
    pub(super) description: String,
    pub(super) instructions: String,
    pub(super) tools: Vec<String>,
    pub(super) delegates: Vec<String>,
    pub(super) handoffs: Vec<String>,
    pub(super) contacts: Vec<String>,
    pub(super) shared: bool,
    pub(super) input_schema: Option<Map<String, Value>>,
    pub(super) takes_attachments: bool,
    pub(super) client_tools: bool,
    pub(super) history_window: Option<u32>,
    pub(super) retry_for: Option<Time>,
    pub(super) on_failure: Option<FailurePolicy>,
    pub(super) approval_timeout: Option<Time>,
    pub(super) mcp: Vec<String>,
    pub(super) skills: Option<PathBuf>,
    pub(super) max_turns: Option<NonZeroU32>,
    pub(super) max_output_tokens: Option<NonZeroU64>,
    pub(super) context_window: Option<NonZeroU64>,
    pub(super) context_budget: Option<NonZeroU64>,
    pub(super) temperature: Option<Amount>,
    pub(super) reasoning_effort: Option<String>,
    pub(super) output_schema: Option<Map<String, Value>>,
    pub(super) permissions: PermissionsTable,
    pub(super) limits: LimitsTable,
    pub(super) guardrails: GuardrailsTable,
    pub(super) verify: Option<VerifyTable>,
    pub(super) pattern: Option<Pattern>,
    pub(super) knowledge: bool,
    pub(super) memory: bool,
    pub(super) max_tools: Option<NonZeroUsize>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PermissionsTable {
    pub(super) allow: Vec<String>,
    pub(super) ask: Vec<String>,
    pub(super) deny: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LimitsTable {
    pub(super) total_tokens: Option<u64>,
    pub(super) model_calls: Option<u64>,
    pub(super) tool_calls: Option<u64>,
    pub(super) cost: Option<Amount>,
    pub(super) time: Option<Time>,
    pub(super) depth: Option<u32>,
    pub(super) parallel_children: Option<NonZeroU32>,
    pub(super) messages: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GuardrailsTable {
    pub(super) input: Option<Argv>,
    pub(super) output: Option<Argv>,
    pub(super) call: Option<Argv>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct VerifyTable {
    pub(super) command: Option<Argv>,
    pub(super) timeout: Option<Time>,
    pub(super) reviewer: Option<String>,
    pub(super) max_attempts: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Pattern {
    Plan,
    Reflect,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OwnToolTable {
    #[serde(default)]
    pub(super) description: String,
    pub(super) command: Option<Argv>,
    #[serde(default)]
    pub(super) external: bool,
    pub(super) parameters: Option<Map<String, Value>>,
    pub(super) effect: Option<Effect>,
    #[serde(default)]
    pub(super) approval: bool,
    pub(super) approval_timeout: Option<Time>,
    pub(super) approvers: Option<Vec<String>>,
    pub(super) timeout: Option<Time>,
    pub(super) stand_in: Option<String>,
    #[serde(default)]
    pub(super) env: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScheduleTable {
    pub(super) agent: String,
    pub(super) instance: Option<String>,
    pub(super) user: Option<String>,
    pub(super) input: Value,
    pub(super) every: Option<Time>,
    pub(super) cron: Option<String>,
    pub(super) timezone: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct McpTable {
    pub(super) command: Option<Argv>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) url: Option<String>,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) allow_http: bool,
    pub(super) oauth: OAuthSetting,
    pub(super) trusted: bool,
    pub(super) resources: bool,
    pub(super) timeout: Option<Time>,
    pub(super) startup_timeout: Option<Time>,
    pub(super) max_tools: Option<NonZeroUsize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RemoteAgentTable {
    pub(super) url: String,
    pub(super) description: Option<String>,
    #[serde(default)]
    pub(super) headers: BTreeMap<String, String>,
    #[serde(default)]
    pub(super) allow_http: bool,
    pub(super) timeout: Option<Time>,
    pub(super) effect: Option<Effect>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WebhookTable {
    pub(super) url: String,
    pub(super) secret_env: String,
    pub(super) events: Option<Vec<crate::RunEvent>>,
    #[serde(default)]
    pub(super) allow_http: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EmbeddingsTable {
    pub(super) model: String,
    pub(super) min_similarity: Option<Amount>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KnowledgeTable {
    pub(super) top: Option<NonZeroUsize>,
    pub(super) rewrite_model: Option<String>,
    pub(super) rerank_model: Option<String>,
    pub(super) memory_model: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FilesTable {
    pub(super) hide: Vec<PathBuf>,
    pub(super) protect: Vec<PathBuf>,
    pub(super) reveal: Vec<PathBuf>,
    pub(super) readable: Vec<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SandboxTable {
    pub(super) kind: Option<Sandbox>,
    pub(super) network: bool,
    pub(super) writable: Vec<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WebTable {
    pub(super) allow: Vec<String>,
    pub(super) search_key_env: Option<String>,
    pub(super) search_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AuthTable {
    pub(super) issuer: String,
    pub(super) audience: String,
    pub(super) jwks_url: Option<String>,
    pub(super) secret_env: Option<String>,
    pub(super) tenant_claim: Option<String>,
    pub(super) roles_claim: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ServerTable {
    pub(super) caller_agents: Option<Vec<String>>,
    pub(super) cors_origins: Vec<String>,
    #[cfg_attr(not(feature = "server"), allow(dead_code, reason = "the file is the same without a server"))]
    pub(super) owner_signals: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BudgetsTable {
    pub(super) tenant: Option<BudgetTable>,
    pub(super) user: Option<BudgetTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BudgetTable {
    pub(super) per: Time,
    pub(super) cost: Option<Amount>,
    pub(super) total_tokens: Option<u64>,
    pub(super) model_calls: Option<u64>,
}
