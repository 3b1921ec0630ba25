//! A server that knows its callers, who name themselves in a header.

use axum::http::request::Parts;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::server::{AuthError, Server, Token};
use greenroom::store::MemoryStore;
use greenroom::{Agent, Caller, Message, Runtime, RuntimeBuilder, Tool};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::client::{Site, status};
use crate::fixtures::{Probe, x};

/// Stands for the holder of the server's token.
pub(super) const OPERATOR: &str = "the-token-of-the-operator";

/// Reads `TENANT/USER` or `TENANT/USER/ROLE`.
pub(super) fn caller(who: &str) -> Caller {
    let mut parts = who.split('/');
    let tenant = parts.next().unwrap();
    let caller = Caller::new(parts.next().unwrap()).tenant(tenant);
    parts.fold(caller, Caller::role)
}

pub(super) async fn by_header(request: Parts) -> Result<Caller, AuthError> {
    let who = request.headers.get("x-caller").ok_or(AuthError::unauthorized("sign in"))?;
    Ok(caller(who.to_str().unwrap()))
}

/// Calls the tool that the input's first word names, with the input. Otherwise it repeats all that it has been told.
pub(super) fn clerk() -> Agent {
    let model = ScriptedModel::from_fn(|request| {
        let last = request.messages.last().unwrap();
        let tool = request.tools.iter().find(|tool| last.text().starts_with(&*tool.name));
        match tool.filter(|_| matches!(last, Message::User(_))) {
            Some(tool) => Reply::call(&tool.name, x(&last.text())),
            None => {
                let said = request.messages.iter().filter(|said| !matches!(said, Message::Assistant(_)));
                Reply::say(said.map(Message::text).collect::<Vec<_>>().join(" "))
            }
        }
    });
    let probe = Probe::default();
    let gated = |name| probe.tool(name, Default::default()).needs_approval();
    let deferred = |name| Tool::deferred(name, "Waits for its result.", json!({ "type": "object" }));
    Agent::new("clerk", model).tools([
        gated("gated"),
        gated("refund").approvers(["manager"]),
        gated("confirm").approvers(["owner"]),
        deferred("question"),
        deferred("credit").approvers(["bank"]),
    ])
}

pub(super) async fn desk() -> Site {
    desk_with(|runtime| runtime, |server| server).await
}

pub(super) async fn desk_with(
    build: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder,
    set: impl FnOnce(Server) -> Server,
) -> Site {
    let runtime = build(Runtime::builder(MemoryStore::new())).build();
    let server = Server::new(runtime.clone(), runtime.spawn(clerk()).await.unwrap());
    Site::serving(runtime, set(server.authenticate(by_header).token(Token::new(OPERATOR).unwrap())).router()).await
}

impl Site {
    /// A request such as `GET /api/sessions`, from `who`. A null body is left out.
    pub(super) fn sent_by(&self, who: &str, line: &str, body: Value) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let request = self.request(method.parse().unwrap(), path);
        let request = if body.is_null() { request } else { request.json(&body) };
        if who == OPERATOR { request.bearer_auth(who) } else { request.header("x-caller", who) }
    }

    /// Has `who` start a run, and waits until it has ended or parked.
    pub(super) async fn say(&self, who: &str, session: &str, input: &str) {
        let request = self.sent_by(who, &format!("POST /api/sessions/{session}/runs"), json!({ "input": input }));
        assert_eq!(status(request).await, 202);
        self.settled().await;
    }

    /// Every tenant's sessions, once none has anything to do.
    pub(super) async fn settled(&self) -> Vec<greenroom::store::Head> {
        loop {
            self.runtime.until_idle().await;
            let all = greenroom::store::Query { limit: 10_000, ..Default::default() };
            let heads = self.runtime.sessions(&all).await.unwrap();
            if !heads.iter().any(|head| head.has_work()) {
                return heads;
            }
            tokio::task::yield_now().await;
        }
    }

    /// Each operation of the spec, such as `GET /api/sessions/{id}`, with who may use it.
    pub(super) async fn operations(&self) -> Vec<(String, String)> {
        let (spec, mut operations) = (super::client::answer(self.get("/openapi.json")).await, Vec::new());
        for (path, methods) in spec["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                let access = operation["x-access"].as_str().unwrap_or_else(|| panic!("{path} names no access"));
                operations.push((format!("{} {path}", method.to_uppercase()), access.to_owned()));
            }
        }
        operations
    }
}

/// A body that `operation` accepts, which holds `words` if it holds any text.
pub(super) fn body_for(operation: &str, words: &str) -> Value {
    match operation.split_once(' ').unwrap() {
        ("GET" | "DELETE", _) => Value::Null,
        ("PUT", _) => json!({ "input": words, "every": "100d" }),
        (_, "/ai-sdk/{agent}") => super::front_ends::request_for("ai-sdk", "s1", words).1,
        (_, "/ag-ui/{agent}") => super::front_ends::request_for("ag-ui", "s2", words).1,
        (_, "/a2a/{agent}") => super::front_ends::request_for("a2a", "s3", words).1,
        (_, "/v1/chat/completions") => super::front_ends::request_for("openai", "", words).1,
        (_, path) => match path.rsplit('/').find(|part| !part.starts_with('{')).unwrap() {
            "runs" | "steer" | "messages" => json!({ "input": words }),
            "approvals" => json!({ "approved": true }),
            "results" => json!({ "output": words }),
            "signals" => json!(words),
            "forks" => json!({ "turn": 1 }),
            "stream" => json!({ "message": words }),
            "live" => {
                let of_sessions =
                    (0..6).flat_map(|n| ["thread", "trace", "session"].map(|topic| (topic, format!("s{n}"))));
                let of_sessions = of_sessions.map(|(topic, session)| json!({ "topic": topic, "session": session }));
                let lists = ["sessions", "inbox", "agents"].map(|topic| json!({ "topic": topic }));
                json!({ "topics": Vec::from_iter(of_sessions.chain(lists)) })
            }
            _ => Value::Null,
        },
    }
}

/// `operation` with each parameter of its path filled in.
pub(super) fn filled(operation: &str, mut value: impl FnMut(&str) -> String) -> String {
    let parts = operation.split('/').map(|part| match part.strip_prefix('{') {
        Some(name) => value(name.trim_end_matches('}')),
        None => part.to_owned(),
    });
    parts.collect::<Vec<_>>().join("/")
}
