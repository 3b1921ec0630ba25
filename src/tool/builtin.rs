//! Tools with which a model waits: for a time, a signal, or a person's answer. Each parks its call.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolError, Wait};

#[derive(Deserialize, JsonSchema)]
struct SleepArguments {
    /// How long, such as "90s", "2h 30m" or "3d".
    duration: Option<String>,
    /// Or until when, in RFC 3339, such as "2030-01-31T09:00:00Z".
    until: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct SignalArguments {
    /// The signal's name.
    name: String,
    /// How long to wait at most, such as "3d".
    timeout: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct QuestionArguments {
    /// The question, with all that the user needs to answer it.
    question: String,
    /// Answers to offer.
    #[allow(dead_code, reason = "whoever answers reads it from the call's arguments")]
    choices: Option<Vec<String>>,
}

/// A duration as a model writes it.
pub(crate) fn duration(text: Option<String>) -> Result<Option<Duration>, ToolError> {
    let parse = |text: String| {
        humantime::parse_duration(text.trim()).map_err(|error| {
            ToolError::new(format!("Invalid duration: {error}. Write one like \"90s\", \"2h\" or \"3d\"."))
        })
    };
    text.filter(|text| !text.trim().is_empty()).map(parse).transpose()
}

/// `sleep`, which waits for a duration or until a time.
pub fn sleep() -> Tool {
    let description =
        "Waits for a duration, or until a time, and then returns. Waiting costs nothing, however long it is.";
    let tool = Tool::new("sleep", description, async |arguments: SleepArguments, _| {
        match (duration(arguments.duration)?, arguments.until.filter(|until| !until.trim().is_empty())) {
            (Some(duration), None) => Ok(Wait::sleep(duration)),
            (None, Some(until)) => Ok(Wait::until(until.parse()?)),
            _ => Err(ToolError::new("Give either \"duration\" or \"until\".")),
        }
    });
    tool.read_only()
}

/// `wait_for_signal`, which waits for the session's next [signal](crate::Session::signal) of a name.
pub fn wait_for_signal() -> Tool {
    let description =
        "Waits for an outside event of this name, and returns its data. One that has already come counts.";
    let tool = Tool::new("wait_for_signal", description, async |arguments: SignalArguments, _| {
        let wait = Wait::signal(arguments.name);
        Ok::<_, ToolError>(duration(arguments.timeout)?.into_iter().fold(wait, Wait::timeout))
    });
    tool.read_only()
}

/// `ask_user`, which puts a question to the person and waits for their [answer](crate::Session::answer).
pub fn ask_user() -> Tool {
    let description = "Asks the user a question, and returns their answer. Use it when you cannot go on without one.";
    Tool::new("ask_user", description, async |arguments: QuestionArguments, _| Wait::result(arguments.question))
        .read_only()
}
