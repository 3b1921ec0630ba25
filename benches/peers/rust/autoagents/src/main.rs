//! AutoAgents: a shared provider and a direct ReAct agent per run, since an agent owns its memory.

use std::sync::Arc;

use autoagents::async_trait;
use autoagents::core::tool::ToolCallError;
use autoagents::llm::backends::openai::{OpenAI, OpenAIApiMode};
use autoagents::prelude::*;
use contract::{API_KEY, Args, MAX_TURNS};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value};

#[derive(Debug, Deserialize, Serialize, ToolInput)]
struct AddArgs {
    #[input(description = "a")]
    a: i64,
    #[input(description = "b")]
    b: i64,
}

#[tool(name = "add", description = "Add two integers.", input = AddArgs)]
struct Add {}

#[async_trait]
impl ToolRuntime for Add {
    async fn execute(&self, args: Value) -> Result<Value, ToolCallError> {
        let AddArgs { a, b } = from_value(args)?;
        Ok((a + b).into())
    }
}

#[derive(Debug, Deserialize, Serialize, ToolInput)]
struct BlobArgs {
    #[input(description = "seed")]
    seed: i64,
}

#[tool(name = "blob", description = "Return 2 KB of text.", input = BlobArgs)]
struct Blob {}

#[async_trait]
impl ToolRuntime for Blob {
    async fn execute(&self, args: Value) -> Result<Value, ToolCallError> {
        Ok(contract::blob(from_value::<BlobArgs>(args)?.seed).into())
    }
}

#[derive(Debug, Deserialize, Serialize, ToolInput)]
struct WaitArgs {
    #[input(description = "ms")]
    ms: i64,
}

#[tool(name = "wait", description = "Sleep for ms milliseconds.", input = WaitArgs)]
struct Wait {}

#[async_trait]
impl ToolRuntime for Wait {
    async fn execute(&self, args: Value) -> Result<Value, ToolCallError> {
        Ok(contract::wait(from_value::<WaitArgs>(args)?.ms).await.into())
    }
}

#[agent(name = "bench", description = "Use the tools.", tools = [Add, Blob, Wait])]
#[derive(AgentHooks, Clone, Default)]
struct Bench {}

async fn run(llm: Arc<OpenAI>, prompt: String, streaming: bool) -> contract::Result<usize> {
    let handle = AgentBuilder::<_, DirectAgent>::new(ReActAgent::with_max_turns(Bench {}, MAX_TURNS))
        .llm(llm)
        .memory(Box::new(SlidingWindowMemory::new(2 * MAX_TURNS)))
        .stream(streaming)
        .build()
        .await?;
    drop(handle.rx); // The event channel is bounded: left open and unread, it stalls the run.
    if !streaming {
        return Ok(handle.agent.run(Task::new(prompt)).await?.len());
    }
    let mut stream = handle.agent.run_stream(Task::new(prompt)).await?;
    let (mut bytes, mut last) = (0, 0);
    while let Some(text) = stream.try_next().await? {
        last = text.len();
        bytes += last;
    }
    Ok(bytes - last) // The last item repeats the whole answer.
}

#[tokio::main]
async fn main() -> contract::Result<()> {
    let args = Args::parse()?;
    let llm = LLMBuilder::<OpenAI>::new()
        .api_key(API_KEY)
        .base_url(format!("{}/", args.url))
        .api_mode(OpenAIApiMode::ChatCompletions)
        .model(&args.model)
        .build()?;
    let streaming = args.streaming();
    args.drive(move |prompt| run(Arc::clone(&llm), prompt, streaming)).await
}
