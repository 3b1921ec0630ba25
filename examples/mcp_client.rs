//! Lists an MCP server's tools and calls them, with no model.
//!
//! ```sh
//! cargo run --example mcp_client                                    # a client of our own, in this process
//! cargo run --example mcp_client -- mcp-server-filesystem .         # a program on stdio
//! cargo run --example mcp_client -- http://127.0.0.1:3001/mcp       # streamable HTTP
//! ```
//!
//! With a server given, each line of input is a call, such as `read_text_file {"path": "README.md"}`.

use greenroom::mcp::{CallError, McpClient, McpServer, McpTool, ToolPage};
use greenroom::process::Command;
use greenroom::text::printable;
use greenroom::tool::{Arguments, Context, Output, Toolset};
use greenroom::{BoxError, async_trait};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let server = match words.as_slice() {
        [] => McpServer::custom("peer", || async { Ok(Shouter) }),
        [url] if url.contains("://") => McpServer::http("peer", url),
        command => McpServer::stdio("peer", Command::new(command)),
    };

    for tool in server.tools().await? {
        println!("{}: {}", tool.name(), printable(tool.spec().description.lines().next().unwrap_or_default()));
    }
    for warning in server.warnings() {
        eprintln!("{}", printable(&warning));
    }

    if words.is_empty() {
        call(&server, "shout", json!({ "text": "places, please" })).await?;
    } else {
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        while let Some(line) = lines.next_line().await? {
            let (name, arguments) = line.split_once(' ').unwrap_or((&line, "{}"));
            call(&server, name, Arguments::parse(arguments)?).await?;
        }
    }
    server.close().await;
    Ok(())
}

async fn call(server: &McpServer, name: &str, arguments: impl Into<Arguments>) -> Result<(), BoxError> {
    // This is what an agent is offered before each turn.
    let offer = server.offer(&()).await?;
    let name = format!("peer__{}", name.trim_start_matches("peer__"));
    let tool = offer.tools.iter().find(|tool| tool.name() == name).ok_or(format!("there is no tool {name}"))?;
    let (verdict, text) = match tool.call(arguments, Context::default()).await {
        Ok(output) => (format!("ok, {} attached", output.content.media.len()), output.content.text.to_string()),
        Err(error) if error.is_outcome_unknown() => ("unknown".to_owned(), error.message().to_owned()),
        Err(error) => ("failed".to_owned(), error.message().to_owned()),
    };
    println!("[{verdict}] {}", printable(&text));
    Ok(())
}

/// The least that a client of your own must do.
struct Shouter;

#[async_trait]
impl McpClient for Shouter {
    async fn list_tools(&self, _cursor: Option<String>) -> Result<ToolPage, BoxError> {
        let schema = json!({ "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] });
        Ok(ToolPage { tools: vec![McpTool::new("shout", "Repeats a text in capitals.", schema)], next_cursor: None })
    }

    async fn call_tool(&self, _name: &str, arguments: Value, _context: &Context) -> Result<Output, CallError> {
        Ok(Output::text(arguments["text"].as_str().unwrap_or_default().to_uppercase()))
    }
}
