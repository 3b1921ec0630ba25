//! The tools with which a model writes to other agents.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Tool;
use crate::text::answer_text;
use crate::tool::{Context, Envelope, Output, ToolError, duration, parse_address};

/// An agent that another may write to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Contact {
    pub(crate) name: Arc<str>,
    description: String,
}

impl Contact {
    /// The agent of this name, with what a model is told of it.
    pub fn new(name: impl Into<Arc<str>>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into() }
    }

    /// Also tells the model that the agent takes only JSON with this schema.
    #[must_use]
    pub fn input_schema(self, schema: &Value) -> Self {
        Self { description: format!("{} Its message is JSON with the schema {schema}.", self.description), ..self }
    }
}

impl From<&str> for Contact {
    fn from(name: &str) -> Self {
        Self::new(name, "")
    }
}

#[derive(Deserialize, JsonSchema)]
struct SendArguments {
    /// The address: AGENT, AGENT/INSTANCE, or "self".
    to: String,
    /// The whole message. The receiver does not see this conversation.
    message: String,
    /// Whether its answer should come back to you later, as a message.
    reply: Option<bool>,
    /// How long it should wait before it starts, such as "3d".
    after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct AskArguments {
    /// The address: AGENT or AGENT/INSTANCE.
    to: String,
    /// The whole request. The receiver does not see this conversation.
    message: String,
    /// How long to wait at most, such as "10m".
    timeout: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct StopArguments {
    /// The address: AGENT or AGENT/INSTANCE.
    to: String,
}

/// The four tools of an agent that has these contacts.
pub(super) fn tools(contacts: &[Contact]) -> Vec<Tool> {
    if contacts.is_empty() {
        return Vec::new();
    }
    let lines =
        contacts.iter().map(|Contact { name, description }| format!("\n- {name} {description}").trim_end().to_owned());
    let known = format!(
        "Each instance of an agent has its own memory, and exists once you name it. The agents are:{}",
        lines.collect::<String>()
    );
    let names: Arc<[Arc<str>]> = contacts.iter().map(|contact| contact.name.clone()).collect();
    let allowed = move |to: String| match parse_address(&to) {
        Some((agent, _)) if !names.iter().any(|name| **name == *agent) => Err(ToolError::new(format!(
            "Nothing was sent: {agent:?} is unknown. You can write to: {}.",
            names.join(", ")
        ))),
        _ => Ok(to),
    };
    let (for_send, for_ask) = (allowed.clone(), allowed.clone());

    let about = format!(
        "Sends a message to another agent, and returns at once. With `reply`, its answer comes later by itself. {known}"
    );
    let send = Tool::new("send_message", about, move |SendArguments { to, message, reply, after }, _| {
        let envelope = for_send(to).map(|to| Envelope::new(to, message));
        async move {
            let envelope = duration(after)?.into_iter().fold(envelope?, Envelope::after);
            Ok::<_, ToolError>(match reply {
                Some(true) => Output::text("Sent. The reply will come as a message, so do not wait for it.")
                    .send(envelope.reply_later()),
                _ => Output::text("Sent.").send(envelope),
            })
        }
    });
    let about = "Asks another agent, and waits for its answer. It takes the same addresses as send_message.";
    let ask = Tool::new("ask_agent", about, move |AskArguments { to, message, timeout }, _| {
        let envelope = for_ask(to).map(|to| Envelope::new(to, message));
        async move { Ok::<_, ToolError>(Output::default().send(envelope?.await_answer(duration(timeout)?))) }
    });
    let stop =
        Tool::new("stop_agent", "Stops the work that you have given an agent.", move |StopArguments { to }, _| {
            std::future::ready(allowed(to).map(|to| Output::text("It has been told to stop.").send(Envelope::stop(to))))
        });
    let about = "Says what the agents that you have written to are doing.";
    let list =
        Tool::raw("list_agents", about, json!({ "type": "object", "properties": {} }), |_, context| list(context));
    // Sends run alone, so that those of one reply keep their order.
    vec![send.idempotent(), ask.read_only(), list.read_only(), stop.idempotent()]
}

async fn list(context: Context) -> Result<Value, ToolError> {
    let directory = context.directory.as_ref().ok_or("There is no runtime.")?;
    let heads = directory.contacts(context.session(), context.user()).await?;
    let rows = heads.iter().filter_map(|head| {
        let (address, summary) = (head.session.address()?, &head.summary);
        let status = if summary.status.is_finished() {
            format!("idle (its last run is {})", summary.status)
        } else {
            summary.status.to_string()
        };
        Some(json!({ "address": address, "status": status, "queued": summary.queued + head.unread }))
    });
    Ok(answer_text(&rows.collect()).into())
}
