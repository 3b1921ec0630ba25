//! Tools and models that the tests share.

use std::sync::Arc;
use std::time::Duration;

use greenroom::journal::{CallOutcome, Event};
use greenroom::model::{Reply, Request, ScriptedModel};
use greenroom::store::MemoryStore;
use greenroom::tool::Effect;
use greenroom::{Agent, AgentHandle, Message, Runtime, Session, Tool};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

/// Makes tools that log their `x` when they start and end, and can be held or slowed by their arguments.
#[derive(Clone, Default)]
pub(crate) struct Probe {
    log: watch::Sender<Vec<String>>,
    released: watch::Sender<bool>,
}

impl Probe {
    pub(crate) fn tool(&self, name: &str, effect: Effect) -> Tool {
        let schema = json!({ "type": "object", "properties": { "x": { "type": "string" } }, "required": ["x"] });
        let probe = self.clone();
        let body = move |arguments: Value, _| {
            let probe = probe.clone();
            async move {
                let x = arguments["x"].as_str().unwrap();
                probe.log.send_modify(|log| log.push(format!("+{x}")));
                tokio::time::sleep(Duration::from_secs(arguments["sleep"].as_u64().unwrap_or(0))).await;
                if arguments["hold"] == true {
                    probe.released.subscribe().wait_for(|released| *released).await.unwrap();
                }
                probe.log.send_modify(|log| log.push(format!("-{x}")));
                format!("<{x}>").repeat(arguments["repeat"].as_u64().unwrap_or(1) as usize)
            }
        };
        Tool::raw(name, "A probe.", schema, body).effect(effect).timeout(Duration::from_secs(3600))
    }

    pub(crate) fn look(&self) -> Tool {
        self.tool("look", Effect::ReadOnly)
    }

    pub(crate) fn pay(&self) -> Tool {
        self.tool("pay", Effect::Write)
    }

    pub(crate) fn gated(&self) -> Tool {
        self.tool("gated", Effect::Write).needs_approval()
    }

    /// Starts and ends so far, as in `+a +b -a -b`.
    pub(crate) fn log(&self) -> String {
        self.log.borrow().join(" ")
    }

    pub(crate) async fn started(&self, x: &str) {
        self.log.subscribe().wait_for(|log| log.contains(&format!("+{x}"))).await.unwrap();
    }

    pub(crate) fn release(&self) {
        self.released.send_replace(true);
    }
}

pub(crate) fn x(label: &str) -> Value {
    json!({ "x": label })
}

pub(crate) fn held(label: &str) -> Value {
    json!({ "x": label, "hold": true })
}

pub(crate) fn task(text: &str) -> Value {
    json!({ "task": text })
}

/// What a model was asked.
#[derive(Clone)]
pub(crate) struct Asked {
    pub(crate) system: String,
    pub(crate) tools: Vec<String>,
    pub(crate) messages: Vec<Message>,
}

impl Asked {
    pub(crate) fn text(&self) -> String {
        self.messages.iter().map(Message::text).collect::<Vec<_>>().join("\n")
    }
}

/// A model that gives `replies` in the order that it is asked, repeating the last, and keeps each request.
pub(crate) fn in_order(replies: impl IntoIterator<Item = Reply>) -> (ScriptedModel, Arc<Mutex<Vec<Asked>>>) {
    let (replies, asked) = (Vec::from_iter(replies), Arc::<Mutex<Vec<Asked>>>::default());
    let log = asked.clone();
    let model = ScriptedModel::from_fn(move |request| {
        let tools = request.tools.iter().map(|tool| tool.name.to_string()).collect();
        let mut log = log.lock();
        log.push(Asked { system: request.system.to_owned(), tools, messages: request.messages.to_vec() });
        replies[(log.len() - 1).min(replies.len() - 1)].clone()
    });
    (model, asked)
}

/// How many replies the request's history holds.
pub(crate) fn turn(request: &Request<'_>) -> usize {
    request.messages.iter().filter(|message| matches!(message, Message::Assistant(_))).count()
}

pub(crate) async fn spawn(agent: impl Into<Agent>) -> AgentHandle {
    Runtime::new(MemoryStore::new()).spawn(agent).await.unwrap()
}

/// How each call in the tree ended, and what its model was told, in the order that they ended.
pub(crate) async fn results(session: &Session) -> Vec<(CallOutcome, String)> {
    let entries = session.entries().await.unwrap();
    let ended = entries.iter().filter_map(|entry| match &entry.event {
        Event::CallFinished { result, .. } => Some((result.outcome, result.content.text.to_string())),
        _ => None,
    });
    ended.collect()
}

pub(crate) async fn outcomes(session: &Session) -> Vec<CallOutcome> {
    results(session).await.into_iter().map(|(outcome, _)| outcome).collect()
}

pub(crate) fn failure_kind<T: std::fmt::Debug>(result: Result<T, greenroom::Error>) -> greenroom::FailureKind {
    result.unwrap_err().report().unwrap().error.as_ref().unwrap().kind
}

pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);

/// A model that makes these calls for each input, and then answers with the last result.
pub(crate) fn relay<const N: usize>(calls: [(&'static str, Value); N]) -> ScriptedModel {
    ScriptedModel::from_fn(move |request| match request.messages.last().unwrap() {
        result @ Message::Tool(_) => Reply::say(result.text()),
        _ => Reply::calls(calls.clone()),
    })
}

/// A model that answers with all the input that it has had, a line for each.
pub(crate) fn recorder() -> ScriptedModel {
    ScriptedModel::from_fn(|request| {
        let inputs = request.messages.iter().filter(|message| matches!(message, Message::User(_)));
        Reply::say(inputs.map(|input| input.text().lines().last().unwrap().to_owned()).collect::<Vec<_>>().join("\n"))
    })
}

/// The session's report, once it has this status.
pub(crate) async fn reaches(session: &Session, status: greenroom::Status) -> greenroom::Report {
    for _ in 0..6000 {
        if let Some(report) = session.report().await.ok().filter(|report| report.status == status) {
            return report;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never became {status}: {:?}", session.report().await);
}

/// Audits all of a runtime's journals together, once it has nothing to do.
pub(crate) async fn audit_all(runtime: &Runtime) {
    runtime.until_idle().await;
    let mut trees = std::collections::BTreeMap::new();
    for head in runtime.sessions(&greenroom::store::Query { limit: 1000, ..Default::default() }).await.unwrap() {
        trees.insert(head.session.clone(), runtime.session(head.session).entries().await.unwrap());
    }
    greenroom::testing::audit_trees(&trees).unwrap();
}

/// Copies all that is in `folder` into `to`.
pub(crate) fn copy_folder(folder: &std::path::Path, to: &std::path::Path) {
    std::fs::create_dir_all(to).unwrap();
    for file in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        match to.join(file.file_name()) {
            copy if file.path().is_dir() => copy_folder(&file.path(), &copy),
            copy => drop(std::fs::copy(file.path(), copy).unwrap()),
        }
    }
}

/// A schema of its own in the test server's database.
#[cfg(feature = "postgres")]
pub(crate) struct Schema {
    pub(crate) name: String,
    pub(crate) url: String,
    pub(crate) client: tokio_postgres::Client,
}

#[cfg(feature = "postgres")]
impl Schema {
    pub(crate) async fn new() -> Self {
        let (server, name) =
            (std::env::var("GREENROOM_TEST_POSTGRES").unwrap(), format!("test_{}", greenroom::SessionId::random()));
        let url = format!("{server}{}options=-csearch_path%3D{name}", if server.contains('?') { '&' } else { '?' });
        let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        client.batch_execute(&format!("CREATE SCHEMA {name}")).await.unwrap();
        Self { name, url, client }
    }

    /// The statements that rebuild it in any schema, from `pg_dump`.
    #[cfg(feature = "config")]
    pub(crate) fn dump(&self) -> String {
        let server = std::env::var("GREENROOM_TEST_POSTGRES").unwrap();
        let arguments = ["--inserts", "--no-owner", "--schema", &self.name, &server];
        let dump = std::process::Command::new("pg_dump").args(arguments).output().unwrap();
        assert!(dump.status.success(), "{dump:?}");
        let dump = String::from_utf8(dump.stdout).unwrap().replace(&format!("{}.", self.name), "");
        let is_setup =
            |line: &&str| ["--", "\\", "SET ", "SELECT ", "CREATE SCHEMA"].iter().any(|start| line.starts_with(start));
        dump.lines().filter(|line| !line.is_empty() && !is_setup(line)).flat_map(|line| [line, "\n"]).collect()
    }
}
