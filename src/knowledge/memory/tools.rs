//! The tools with which a model keeps memories. The user is always the run's, never an argument.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::fact::DEFAULT_IMPORTANCE;
use super::{Fact, Memory, MemoryChange, SHOWN};
use crate::Tool;
use crate::tool::{Context, ToolError};

#[derive(Deserialize, JsonSchema)]
struct Remember {
    /// One short fact that stands alone, such as "Is allergic to peanuts".
    content: String,
    /// From 0 (trivia) to 1 (vital).
    importance: Option<f32>,
}

#[derive(Deserialize, JsonSchema)]
struct Recall {
    /// The subject.
    query: String,
}

#[derive(Deserialize, JsonSchema)]
struct Forget {
    /// The memory, word for word.
    content: String,
}

impl Memory {
    /// `remember`, `recall` and `forget`. Forgetting cannot be undone, so it needs approval.
    pub fn tools(&self) -> [Tool; 3] {
        [
            self.tool("remember", "Saves a lasting fact about the user for later conversations.", remember)
                .idempotent(),
            self.tool("recall", "Searches what is remembered about the user.", recall).read_only(),
            self.tool("forget", "Deletes one memory about the user.", forget)
                .idempotent()
                .needs_approval_if(|_| Some("This deletes a memory for good.".to_owned())),
        ]
    }

    fn tool<A, F>(&self, name: &str, description: &str, body: fn(Self, A, Context) -> F) -> Tool
    where
        A: DeserializeOwned + JsonSchema + 'static,
        F: Future<Output = Result<String, ToolError>> + Send + 'static,
    {
        let memory = self.clone();
        Tool::new(name, description, move |arguments, context: Context| {
            body(memory.for_tenant(context.tenant()), arguments, context)
        })
    }
}

async fn remember(memory: Memory, arguments: Remember, context: Context) -> Result<String, ToolError> {
    let importance = arguments.importance.unwrap_or(DEFAULT_IMPORTANCE);
    let changes =
        memory.learn_as(context.user(), &arguments.content, importance, Some(&context.idempotency_key())).await?;
    let mut lines = changes.iter().map(|change| match change {
        MemoryChange::Added(fact) => format!("Remembered: {}", fact.content),
        MemoryChange::Replaced { old, new } => format!("Remembered: {} (in place of: {})", new.content, old.content),
        MemoryChange::Retired(fact) => format!("No longer believed: {}", fact.content),
        MemoryChange::Known(content) => format!("Already known: {content}"),
    });
    Ok(if changes.is_empty() { "Nothing was saved: it holds no lasting fact.".to_owned() } else { lines.join("\n") })
}

async fn recall(memory: Memory, arguments: Recall, context: Context) -> Result<String, ToolError> {
    let (relevant, others) = memory.rank(context.user(), &arguments.query, SHOWN).await?;
    Ok(match (relevant.is_empty(), others.is_empty()) {
        (false, _) => bullets(&relevant),
        (true, false) => format!("No memory matches. Others:\n{}", bullets(&others)),
        (true, true) => "Nothing is remembered about this user.".to_owned(),
    })
}

async fn forget(memory: Memory, arguments: Forget, context: Context) -> Result<String, ToolError> {
    if memory.forget(context.user(), &Fact::id_of(&arguments.content)).await? {
        return Ok("Forgotten.".to_owned());
    }
    let nearest = memory.to_show(context.user(), &arguments.content).await?;
    Err(ToolError::new(format!(
        "No memory has those words. Quote one exactly. The nearest are:\n{}",
        bullets(&nearest)
    )))
}

fn bullets(facts: &[Fact]) -> String {
    facts.iter().take(SHOWN).map(|fact| format!("- {}\n", fact.content)).collect()
}
