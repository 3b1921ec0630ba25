//! Any program as a tool.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Command, ProcessError};
use crate::RunContext;
use crate::tool::{Arguments, Output, Tool, ToolError};

impl Command {
    /// A tool that runs this program once for each call.
    ///
    /// The arguments, which match the JSON Schema `parameters`, arrive as one line of JSON on its standard input, and
    /// `GREENROOM_IDEMPOTENCY_KEY`, `GREENROOM_USER` and `GREENROOM_TENANT` are set. Its standard output is the result. A
    /// non-zero exit is an error that shows what it printed. After a timeout or a fatal signal, the outcome is unknown.
    /// If the command has no timeout of its own, only the [tool's](Tool::timeout) applies.
    pub fn into_tool(self, name: impl Into<Arc<str>>, description: impl Into<String>, parameters: Value) -> Tool {
        let timeout = self.timeout;
        let command = self.timeout(timeout.unwrap_or(Duration::MAX));
        let tool = Tool::exact(name, description, parameters, move |arguments, context| {
            call(command.for_run(&context).env("GREENROOM_IDEMPOTENCY_KEY", context.idempotency_key()), arguments)
        });
        match timeout {
            // The command's own timeout must come first, because it keeps the output so far.
            Some(timeout) => tool.timeout(timeout.saturating_add(Duration::from_secs(5))),
            None => tool,
        }
    }

    /// The same command, told whom it works for.
    pub(crate) fn for_run(&self, run: &RunContext) -> Self {
        self.clone().env("GREENROOM_USER", run.user().unwrap_or_default()).env("GREENROOM_TENANT", run.tenant())
    }
}

async fn call(command: Command, arguments: Arguments) -> Result<Output, ToolError> {
    let finished = match command.run(format!("{arguments}\n").as_bytes()).await {
        Ok(finished) => finished,
        Err(error @ ProcessError::Lost { .. }) => return Err(ToolError::outcome_unknown(error.to_string())),
        Err(error) => return Err(error.into()),
    };
    if finished.success() {
        return Ok(Output::text(finished.stdout.trim_end_matches(['\r', '\n'])));
    }
    let with_output = |what: String| format!("{what}\n{}", finished.output()).trim_end().to_owned();
    Err(match (finished.why_cut_short(command.timeout.unwrap_or_default()), finished.status.code()) {
        (Some(why), _) => ToolError::outcome_unknown(with_output(format!("the program {why}"))),
        (_, None) => ToolError::outcome_unknown(with_output(format!("the program was ended by {}", finished.status))),
        (_, Some(code)) => ToolError::new(with_output(format!("The program exited with code {code}."))),
    })
}
