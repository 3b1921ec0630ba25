mod catalogue;
mod file;
#[cfg(feature = "server")]
mod http;
mod serve;
#[cfg(unix)]
mod stdio;
mod supervision;

use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::Tool;
use crate::tool::{Context, Output, ToolError, Toolset};

async fn names(server: &McpServer) -> Vec<String> {
    server.offer(&()).await.unwrap().tools.iter().map(|tool| tool.name().to_owned()).collect()
}

async fn tool(server: &McpServer, name: &str) -> Tool {
    let name = format!("{}__{name}", server.name());
    server.offer(&()).await.unwrap().tools.iter().find(|tool| tool.name() == name).unwrap().clone()
}

async fn call(server: &McpServer, name: &str) -> Result<Output, ToolError> {
    tool(server, name).await.call(json!({}), Context::default()).await
}

async fn text(server: &McpServer, name: &str) -> String {
    call(server, name).await.unwrap().content.text.to_string()
}

fn plain_schema() -> Value {
    json!({ "type": "object", "properties": {} })
}

/// Polls for what happens in another process or task, with no event to await.
async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let polling = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    assert!(tokio::time::timeout(Duration::from_secs(20), polling).await.is_ok(), "never saw {what}");
}

#[tokio::test]
async fn an_agent_uses_a_servers_tool_and_is_told_of_a_lost_write() {
    use crate::model::ScriptedModel;

    struct Dying;

    #[async_trait::async_trait]
    impl McpClient for Dying {
        async fn list_tools(&self, _: Option<String>) -> Result<ToolPage, crate::BoxError> {
            Ok(ToolPage {
                tools: ["die", "echo"].map(|name| McpTool::new(name, "", plain_schema())).into(),
                next_cursor: None,
            })
        }

        async fn call_tool(&self, name: &str, _: Value, _: &Context) -> Result<Output, CallError> {
            if name == "die" { Err(CallError::Lost("it died".to_owned())) } else { Ok(Output::text("echoed")) }
        }
    }

    let server = McpServer::custom("own", async || Ok(Dying));
    let model = || ScriptedModel::new().call("own__die", json!({})).call("own__echo", json!({})).say("Done.");
    let waiting = crate::Agent::new("lead", model()).toolset(server.clone()).run("Go.").await.unwrap_err();
    assert_eq!(&*waiting.report().unwrap().pending[0].tool, "own__die");

    let report = crate::Agent::new("lead", model()).toolset(server.trusted()).run("Go.").await.unwrap();
    let history = serde_json::to_string(&report.messages).unwrap();
    assert!(history.contains("unknown") && history.contains("it died") && history.contains("echoed"), "{history}");
}
