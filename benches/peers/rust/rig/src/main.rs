//! Rig: one shared agent, with concurrent tool calls switched on.

use std::sync::Arc;

use contract::{API_KEY, Args, MAX_TURNS, SYSTEM};
use futures::TryStreamExt;
use rig::prelude::*;
use rig::providers::openai::OpenAIConfig;
use rig::rig_tool;
use rig::streaming::{Item, StreamEvent};
use rig::tool::ToolExecutionError;

#[rig_tool(description = "Add two integers.")]
async fn add(a: i64, b: i64) -> Result<i64, ToolExecutionError> {
    Ok(a + b)
}

#[rig_tool(description = "Return 2 KB of text.")]
async fn blob(seed: i64) -> Result<String, ToolExecutionError> {
    Ok(contract::blob(seed))
}

#[rig_tool(description = "Sleep for ms milliseconds.")]
async fn wait(ms: i64) -> Result<i64, ToolExecutionError> {
    Ok(contract::wait(ms).await)
}

async fn run(agent: Arc<Agent>, prompt: String, streaming: bool) -> contract::Result<usize> {
    let runner = agent.prompt(prompt).max_turns(MAX_TURNS).tool_concurrency(4);
    if !streaming {
        return Ok(runner.await?.output().len());
    }
    let (mut stream, mut bytes) = (runner.stream(), 0);
    while let Some(item) = stream.try_next().await? {
        if let MultiTurnStreamItem::StreamAssistantItem(Item::Event(event)) = item
            && let StreamEvent::Text { text, .. } = event
        {
            bytes += text.len();
        }
    }
    Ok(bytes)
}

#[tokio::main]
async fn main() -> contract::Result<()> {
    let args = Args::parse()?;
    let client = OpenAIConfig::new(API_KEY).with_base_url(&args.url).client();
    let builder = AgentBuilder::new(client.chat(&args.model)).preamble(SYSTEM);
    let agent = Arc::new(builder.tool(Add).tool(Blob).tool(Wait).build());
    let streaming = args.streaming();
    args.drive(move |prompt| run(Arc::clone(&agent), prompt, streaming)).await
}
