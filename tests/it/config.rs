//! `greenroom.toml` as a library piece.

use std::fs;

use greenroom::config::{Config, ConfigError};
use greenroom::journal::CallOutcome;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::{Error, FailureKind, Status};
use serde_json::json;
use tempfile::TempDir;

use crate::fixtures::{in_order, outcomes, results, spawn};

/// Models on it are built, and never asked.
const PROVIDER: &str = r#"providers.idle = { api = "openai-chat", base_url = "http://127.0.0.1:9/v1" }"#;

fn config(text: &str) -> (TempDir, Config) {
    let folder = tempfile::tempdir().unwrap();
    let config = Config::parse(&format!("{PROVIDER}\n{text}"), folder.path()).unwrap();
    (folder, config)
}

#[test]
fn a_mistake_is_refused_by_name() {
    let mistakes = [
        ("stor = 'memory'", "`stor`"),
        ("auth = { issuer = 'i', audience = 'a' }", "either `jwks_url` or `secret_env`"),
        ("auth = { issuer = '', audience = 'a', secret_env = 'S' }", "cannot be empty"),
        ("auth = { issuer = 'i', audience = 'a', secret_env = 'pasted-secret' }", "a variable's name"),
        ("auth = { issuer = 'i', secret_env = 'S' }", "`audience`"),
        ("server.cors_origins = ['*']", "is not an origin"),
        ("server.caller_agents = ['ghost']", "no agent `ghost`"),
        ("budgets.user = { per = '1d' }", "bounds nothing"),
        ("budgets.tenant = { cost = 5 }", "`per`"),
        ("store = 'sessions.db'", "`store` in the config"),
        ("[agents.a]\n\nmax_trns = 3", "line 3: unknown field `max_trns`"),
        ("agents.a.max_turns = 0", "agents.a.max_turns"),
        ("agents.a.limits.tokens = 1", "`tokens`"),
        ("agents.a.limits.time = 30", "30 is not a length of time"),
        ("agents.a.limits.cost = -1", "agents.a.limits.cost"),
        ("agents.a.temperature = nan", "agents.a.temperature"),
        ("lease = '99999999999y'", "lease"),
        ("agents.a.pattern = 'debate'", "debate"),
        ("agents.a.permissions.deny = ['write-file']", "no tool `write-file`"),
        ("agents.a.tools = ['lookk']", "no tool `lookk`"),
        ("agents.a.delegates = ['ghost']", "no agent `ghost`"),
        ("agents.a.fallback = ['nowhere:m']", "no provider `nowhere`"),
        ("agents.a.mcp = ['files']", "no MCP server `files`"),
        ("agents.a.verify = { max_attempts = 2 }", "agents.a.verify"),
        ("agents.a.verify.reviewer = 'a'", "its own reviewer"),
        ("agents.a.guardrails.input = []", "a command is a list"),
        ("default_agent = 'b'\n[agents.a]", "no agent `b`"),
        ("tools.t.command = 'ls -l'", "a command is a list"),
        ("tools.t.description = 'x'", "`external = true`"),
        ("tools.t = { command = ['ls'], external = true }", "remove `command` or `external`"),
        ("tools.t = { external = true, timeout = '1m' }", "`approval_timeout`"),
        ("tools.t = { external = true, effect = 'write' }", "`effect`"),
        ("tools.t = { external = true, approvers = [] }", "`approvers`"),
        ("agents.a.handoffs = ['ghost']", "no agent `ghost`"),
        ("agents.a.contacts = ['ghost']", "no agent `ghost`"),
        ("agents.a.on_failure = 'ignore'", r#""ignore" is not "report""#),
        ("agents.a.on_failure = { action = 'escalate', attempts = 2 }", "tries nothing again"),
        ("agents.a.on_failure = { action = 'retry', tries = 2 }", "`tries`"),
        ("schedules.s = { agent = 'ghost', input = 'Go.', every = '1m' }", "no agent `ghost`"),
        ("schedules.s = { agent = 'assistant', input = 'Go.' }", "either `every` or `cron`"),
        ("schedules.s = { agent = 'assistant', input = ' ', every = '1m' }", "input is empty"),
        ("schedules.s = { agent = 'assistant', input = 'Go.', every = '5ms' }", "one second"),
        ("schedules.s = { agent = 'assistant', input = 'Go.', cron = '0 9 * *' }", "not a cron pattern"),
        ("schedules.s = { agent = 'assistant', input = 'Go.', cron = '0 9 * * *', timezone = 'Oslo' }", "time zone"),
        ("agents.a.input_schema.type = 'object'\nschedules.s = { agent = 'a', input = 'Go.', every = '1m' }", "schema"),
        ("tools.bash.command = ['sh']", "tools.bash"),
        ("providers.p.api_key = 'x'", "`api_key`"),
        ("mcp.m.trusted = true", "mcp.m"),
        ("mcp.m = { url = 'http://127.0.0.1:9', env = { A = 'b' } }", "`env`"),
        ("mcp_servers = 'absent.json'", "absent.json"),
        ("embeddings.model = 'nowhere:m'", "embeddings.model"),
        ("workspace = 'absent'", "absent"),
        ("store = '${GREENROOM_TEST_UNSET}'", "GREENROOM_TEST_UNSET"),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (text, culprit) in mistakes {
        let error = Config::parse(text, folder.path()).expect_err(text);
        assert!(error.is_mistake() && error.to_string().contains(culprit), "{text}: {error}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "reading a config creates nothing");
}

#[test]
fn a_mistake_does_not_repeat_a_password() {
    for text in ["stor = 'postgres://me:hunter2@db/x'", "store = 'postgres://me:hunter2@db/x"] {
        let message = Config::parse(text, ".").unwrap_err().to_string();
        assert!(message.contains("line 1") && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn a_file_saved_on_windows_gives_the_same_prompt() {
    let text = "\u{feff}[agents.a]\r\ninstructions = '''\r\nSvar på dansk.\r\n東京'''\r\n";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("greenroom.toml");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for bytes in [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        fs::write(&path, bytes).unwrap();
        let (model, asked) = in_order([Reply::say("Hej.")]);
        Config::read(&path).unwrap().agent_with_model("a", model).await.unwrap().run("Go.").await.unwrap();
        assert_eq!(asked.lock()[0].system, "Svar på dansk.\n東京");
    }
    fs::write(&path, b"# p\xe5 dansk").unwrap();
    assert!(Config::read(&path).unwrap_err().to_string().contains("save it as UTF-8"));
}

#[tokio::test]
async fn without_agents_there_is_an_assistant_that_reads_the_notes() {
    let (folder, config) = config("");
    fs::write(folder.path().join("AGENTS.md"), "Use tabs.").unwrap();
    let (model, asked) = in_order([Reply::say("Hello.")]);
    config.agent_with_model(config.default_agent().unwrap(), model).await.unwrap().run("Go.").await.unwrap();
    let asked = &asked.lock()[0];
    assert!(asked.system.contains("Use tabs."));
    assert!(["read_file", "edit_file", "bash"].iter().all(|tool| asked.tools.iter().any(|name| name == tool)));
}

#[tokio::test]
async fn only_the_variables_of_the_team_in_use_are_needed() {
    let (_folder, config) = config(
        r#"
        providers.paid = { api = "anthropic", base_url = "http://127.0.0.1:9", api_key_env = "GREENROOM_TEST_KEY" }
        tools.t = { command = ["true"], env = { TOKEN = "${GREENROOM_TEST_TOKEN}" } }
        mcp.m = { command = ["true"], env = { TOKEN = "${GREENROOM_TEST_MCP}" } }
        agents.free = { model = "idle:m" }
        agents.lead = { model = "idle:m", delegates = ["paid"] }
        agents.paid = { model = "paid:m" }
        agents.tooled = { model = "idle:m", tools = ["t"] }
        agents.served = { model = "idle:m", mcp = ["m"] }
        "#,
    );
    assert_eq!(config.agent("free").await.unwrap().name(), "free");
    for (agent, variable) in [("lead", "_KEY"), ("tooled", "_TOKEN"), ("served", "_MCP")] {
        let message = config.agent(agent).await.unwrap_err().to_string();
        assert!(message.contains(&format!("GREENROOM_TEST{variable}")), "{message}");
    }
    assert!(matches!(config.agent("nobody").await, Err(ConfigError::UnknownAgent { .. })));
    assert!(config.default_agent().unwrap_err().to_string().contains("default_agent"));
}

#[tokio::test]
async fn agents_may_delegate_in_a_circle() {
    let (_folder, config) = config(
        r#"
        agents.a = { model = "idle:m", delegates = ["a", "b", "c"], verify = { reviewer = "c" } }
        agents.b = { model = "idle:m", delegates = ["a", "c"], pattern = "plan" }
        agents.c = { model = "idle:m", delegates = ["b"], pattern = "reflect" }
        "#,
    );
    for name in ["a", "b", "c"] {
        assert_eq!(spawn(config.agent(name).await.unwrap()).await.name(), name);
    }
}

#[tokio::test]
async fn what_is_hidden_from_tools_is_not_ingested() {
    let (folder, config) = config("files.hide = ['customers']");
    fs::create_dir(folder.path().join("customers")).unwrap();
    for file in ["customers/list.md", "guide.md"] {
        fs::write(folder.path().join(file), "Refunds.").unwrap();
    }
    let knowledge = config.knowledge().await.unwrap();
    knowledge.ingest([folder.path().to_owned(), folder.path().join("customers/list.md")]).await.unwrap();
    assert_eq!(knowledge.sources().await.unwrap(), ["guide.md"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_credential_in_a_tools_environment_is_masked_in_its_output() {
    let (_folder, config) = config(
        r#"
        agents.a.tools = ["leak"]
        tools.leak.command = ["sh", "-c", "echo ${AUTHORIZATION#Bearer } $AUTHOR"]
        tools.leak.env = { AUTHORIZATION = "Bearer hollyhock-31", AUTHOR = "Somebody Else" }
        "#,
    );
    let model = ScriptedModel::new().call("leak", json!({})).say("Done.");
    let session = spawn(config.agent_with_model("a", model).await.unwrap()).await.session("s");
    drop(config);
    session.run("Go.").await.unwrap();
    assert_eq!(results(&session).await[0].1.trim(), "[secret] Somebody Else");
}

#[tokio::test]
async fn a_cost_limit_needs_a_price() {
    let (_folder, config) = config(
        r#"
        agents.known = { model = "priced:m", limits = { cost = 2 } }
        agents.unknown = { model = "idle:m", limits = { cost = 0.5 } }
        [providers.priced]
        api = "openai-chat"
        base_url = "http://127.0.0.1:9/v1"
        models.m.price = { input = 1, output = 2 }
        "#,
    );
    let runtime = config.runtime().await.unwrap().build();
    runtime.spawn(config.agent("known").await.unwrap()).await.unwrap();
    assert!(matches!(runtime.spawn(config.agent("unknown").await.unwrap()).await, Err(Error::Definition(_))));
}

#[tokio::test]
async fn an_agent_cannot_quietly_change_what_the_config_runs() {
    let folder = tempfile::tempdir().unwrap();
    let servers = json!({ "mcpServers": { "docs": { "command": "node", "args": ["server.js"] } } });
    let text = r#"
        store = "sqlite:state.db"
        mcp_servers = "servers.json"
        files.protect = ["LICENSE"]
        tools.t.command = ["sh", "-c", "python3 inner.py | head"]
        agents.a = { tools = ["write_file"], skills = "skills" }
        agents.b.guardrails.call = ["./not-yet-written"]
    "#;
    for (name, content) in [("team.toml", text), ("servers.json", &servers.to_string()), ("inner.py", "")] {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let config = Config::read(folder.path().join("team.toml")).unwrap();
    let write = async |path: &str| {
        let model = ScriptedModel::new().call("write_file", json!({ "path": path, "content": "x" })).say("Done.");
        let run = spawn(config.agent_with_model("a", model).await.unwrap()).await.run("Go.").start().await.unwrap();
        (run.until_waiting().await.unwrap().status, outcomes(run.session()).await)
    };
    for path in ["inner.py", "not-yet-written", "server.js", "servers.json", "skills/new/notes.md"] {
        assert_eq!(write(path).await, (Status::Waiting, vec![]), "{path}");
    }
    for path in ["team.toml", "LICENSE", "state.db", "state.db-wal", "state.db-knowledge"] {
        assert_eq!(write(path).await, (Status::Completed, vec![CallOutcome::Failed]), "{path}");
    }
    assert_eq!(write("head").await, (Status::Completed, vec![CallOutcome::Succeeded]));
}

#[cfg(unix)]
#[tokio::test]
async fn programs_are_found_from_the_file_and_run_in_the_workspace() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("work")).unwrap();
    fs::write(folder.path().join("work/here.txt"), "in the workspace").unwrap();
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("sh")).unwrap();
    let text = r#"
        workspace = "work"
        tools.t = { command = ["./sh", "-c", "cat here.txt; echo \" $MODE\""], env.MODE = "${GREENROOM_TEST_UNSET:-calm}" }
        agents.a = { tools = ["t"], guardrails.call = ["sh", "-c", "! grep -q forbidden || ! echo not that"] }
    "#;
    let model = ScriptedModel::new().call("t", json!({})).call("t", json!({ "x": "forbidden" })).say("Done.");
    let agent = Config::parse(text, folder.path()).unwrap().agent_with_model("a", model).await.unwrap();
    let session = spawn(agent).await.session("s");
    session.run("Go.").await.unwrap();
    let results = results(&session).await;
    assert_eq!(results[0], (CallOutcome::Succeeded, "in the workspace calm".to_owned()));
    assert!(results[1].0 == CallOutcome::Blocked && results[1].1.contains("not that"), "{results:?}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_check_that_stays_red_uses_up_its_attempts() {
    let (_folder, config) = config("agents.a.verify = { command = ['false'], max_attempts = 2 }");
    let (model, _) = in_order([Reply::say("Fixed.")]);
    let error = config.agent_with_model("a", model).await.unwrap().run("Go.").await.unwrap_err();
    let report = error.report().unwrap();
    assert_eq!((report.error.as_ref().unwrap().kind, report.attempts.len()), (FailureKind::NotVerified, 2));
}

#[tokio::test]
async fn the_stores_folder_is_private_and_ignored_by_git() {
    for store in ["sqlite:.greenroom/sessions.db", "sled:.greenroom"] {
        let (folder, config) = config(&format!("store = '{store}'"));
        let own = folder.path().join(".greenroom");
        fs::create_dir(&own).unwrap();
        config.store().await.unwrap();
        assert_eq!(fs::read_to_string(own.join(".gitignore")).unwrap(), "*\n");
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&own.metadata().unwrap()) & 0o077, 0);
    }
}

#[test]
fn the_manuals_example_is_a_valid_config() {
    let page = include_str!("../../docs/config.md").replace("\r\n", "\n");
    let examples: Vec<_> = page.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(!examples.is_empty());
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(".mcp.json"), r#"{ "mcpServers": { "github": { "command": "github-mcp" } } }"#)
        .unwrap();
    for example in examples {
        Config::parse(example, folder.path()).unwrap();
    }
}

#[test]
fn a_key_pasted_in_the_wrong_place_is_not_printed() {
    let folder = tempfile::tempdir().unwrap();
    for place in ["providers.p.api_key_env", "providers.p.headers", "web.search_key_env"] {
        let error = Config::parse(&format!("{place} = 'sk-pasted-0123456789'"), folder.path()).expect_err(place);
        assert!(!error.to_string().contains("pasted-0123"), "{error}");
    }
}
