//! MCP beyond plain calls, against a server and its authorization server on loopback.

mod approvals;
#[cfg(all(feature = "cli", unix))]
mod commands;
mod logins;
mod peer;
mod waits;

use greenroom::journal::CallOutcome;
use greenroom::mcp::McpServer;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::Store;
use greenroom::{Agent, Message, Runtime, Session};
use serde_json::json;

use crate::fixtures::results;

/// A node whose agent `user` calls the tool that its input names, and answers with the result.
async fn node(store: impl Store, server: McpServer) -> Runtime {
    let model = ScriptedModel::from_fn(|request| match request.messages.last().unwrap() {
        input @ Message::User(_) => {
            let input = input.text();
            let (tool, arguments) = input.split_once(' ').unwrap_or((&input, "{}"));
            Reply::call(format!("peer__{tool}"), serde_json::from_str(arguments).unwrap_or(json!({})))
        }
        result => Reply::say(result.text()),
    });
    let runtime = Runtime::new(store);
    runtime.spawn(Agent::new("user", model).toolset(server.trusted())).await.unwrap();
    runtime
}

fn session(runtime: &Runtime, id: &str) -> Session {
    runtime.agent("user").unwrap().session(id)
}

/// What the agent says after calling `tool`.
async fn said(runtime: &Runtime, tool: &str) -> String {
    runtime.agent("user").unwrap().run(tool).await.unwrap().output
}

/// Carries the session on to its end, and gives the result of its last call.
async fn last_result(session: &Session) -> (CallOutcome, String) {
    session.resume().await.unwrap().finish_through_approvals().await.unwrap();
    results(session).await.pop().unwrap()
}
