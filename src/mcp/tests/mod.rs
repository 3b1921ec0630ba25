mod catalogue;
mod file;
#[cfg(feature = "server")]
mod http;
mod results;
mod schemas;
mod serve;
#[cfg(unix)]
mod stdio;
mod supervision;

use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::Tool;
use crate::tool::{Arguments, Context, Output, ToolError, Toolset};

const EXACT: &str = r#"{"z":25000000000000000001,"a":0.123456789012345678}"#;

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
