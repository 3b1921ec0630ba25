//! Ready-made workflows that wrap an agent.
//!
//! - [`plan`] has the agent split a task into steps, and then carries them out.
//! - [`reflect`] has a critic review the agent's draft, and the agent revise it.
//! - [`verify`] has the agent try again until a command or a reviewer accepts its work.
//!
//! Each takes the name of the agent that it wraps, so you spawn it and delegate to it as you would that agent. One pattern
//! can wrap another. They use only the public [`workflow`](crate::workflow) API, and so survive crashes and approvals as
//! any workflow does.

mod plan;
mod reflect;
mod verify;

pub use plan::{Plan, plan};
pub use reflect::{Reflect, reflect};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use verify::{Verify, verify};

use crate::text::excerpt;
use crate::workflow::{AgentStep, Context, Error, StepKey, Work};
use crate::{Attempt, Message};

const ACTION_BYTES: usize = 400;
const HISTORY_BYTES: usize = 8000;

/// Takes a step whose answer may become the workflow's, and so must have its shape.
async fn answer(cx: &Context, step: AgentStep) -> Result<Work<Value>, Error> {
    let step = step.rewordable();
    match cx.output_schema() {
        Some(schema) => step.output_schema(schema.clone()).with_changes().await,
        None => step.with_changes().await.map(|work| work.map(Value::String)),
    }
}

/// Asks for a critic's verdict. A model that gives it before its reasons passes anything, and some servers put required
/// fields first. So at first nothing is required, and a critic that leaves its verdict out is asked again.
async fn verdict<T: DeserializeOwned + JsonSchema>(
    name: &str,
    round: u32,
    ask: impl Fn(StepKey) -> AgentStep,
) -> Result<T, Error> {
    let mut schema = schemars::schema_for!(T);
    ["$schema", "title", "required"].into_iter().for_each(|keyword| drop(schema.remove(keyword)));
    match serde_json::from_value(ask((name, round).into()).rewordable().output_schema(schema.to_value()).await?) {
        Ok(verdict) => Ok(verdict),
        Err(_) => ask((name, round, "again").into()).rewordable().output().await,
    }
}

fn record_attempt(cx: &Context, attempt: u32, answer: &str, passed: bool, reason: String) {
    cx.record_attempt(Attempt { attempt, action: excerpt(answer, ACTION_BYTES), passed, reason });
}

/// The faults that a critic listed, or else its review, as bullets.
fn faults(review: String, listed: Vec<String>) -> String {
    let items = if listed.is_empty() && !review.is_empty() { vec![review] } else { listed };
    items.iter().map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
}

/// The task, after the conversation that it is part of, for an agent in a fresh session.
fn brief(history: &[Message], task: &str) -> String {
    let speaker = |message: &Message| match message {
        Message::User(_) => "User",
        Message::Assistant(_) => "Assistant",
        Message::Tool(_) => "Tool result",
    };
    let earlier: String = history.iter().map(|message| format!("{}: {}\n", speaker(message), message.text())).collect();
    match &*excerpt(&earlier, HISTORY_BYTES) {
        "" => format!("<task>\n{task}\n</task>"),
        earlier => format!("<earlier>\n{earlier}</earlier>\n\n<task>\n{task}\n</task>"),
    }
}
