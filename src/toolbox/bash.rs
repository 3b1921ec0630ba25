//! The `bash` tool.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Workspace;
use crate::process::{Command, Finished};
use crate::tool::{Output, Tool, ToolError};

const DEFAULT_SECONDS: f64 = 120.0;
const MOST_SECONDS: f64 = 3600.0;
const KEPT_OF_EACH_STREAM: usize = 1 << 20;
/// Linux takes no longer argument.
const LONGEST_COMMAND: usize = (128 << 10) - 1;

/// Nobody is there to page, edit or type a password. An editor that fails makes git say what to pass instead.
const NON_INTERACTIVE_ENV: [(&str, &str); 10] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PYTHONUNBUFFERED", "1"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
];

#[derive(Deserialize, JsonSchema)]
struct BashArguments {
    command: String,
    /// Seconds, 120 by default
    timeout: Option<f64>,
    working_dir: Option<String>,
}

pub(super) fn tool(workspace: Workspace) -> Tool {
    let description = "Run a command in a fresh shell, without stdin. Background jobs and /tmp do not outlast it.";
    let shown = workspace.clone();
    Tool::new("bash", description, move |arguments, _| run(workspace.clone(), arguments))
        .timeout(Duration::from_secs_f64(MOST_SECONDS + 30.0))
        .needs_approval_if(|_| Some("It runs a shell command.".to_owned()))
        .preview(move |arguments| {
            let BashArguments { command, working_dir, .. } = BashArguments::deserialize(arguments).ok()?;
            let place = working_dir.map(|dir| format!("In {dir}:\n")).unwrap_or_default();
            Some(format!("{place}$ {command}\n\n{}", describe_sandbox(&shown)))
        })
}

async fn run(workspace: Workspace, arguments: BashArguments) -> Result<Output, ToolError> {
    let seconds = arguments.timeout.filter(|seconds| *seconds > 0.0).unwrap_or(DEFAULT_SECONDS).min(MOST_SECONDS);
    if arguments.command.trim().is_empty() {
        return Err("The command is empty.".into());
    }
    if arguments.command.len() > LONGEST_COMMAND {
        return Err("The command is longer than 128 KiB. Write it to a file and run that.".into());
    }
    let dir = workspace.rule().readable(arguments.working_dir.as_deref().unwrap_or("."))?;
    let command = Command::new(["bash", "-c", "--", &arguments.command])
        .dir(dir.relative)
        .env("GIT_CEILING_DIRECTORIES", workspace.root().parent().unwrap_or(workspace.root()))
        .timeout(Duration::from_secs_f64(seconds))
        .output_limit(KEPT_OF_EACH_STREAM);
    let command = NON_INTERACTIVE_ENV.into_iter().fold(command, |command, (name, value)| command.env(name, value));
    let finished = workspace.sandboxed(command).run(b"").await?;
    if let Some(why) = finished.why_cut_short(Duration::from_secs_f64(seconds)) {
        return Err(ToolError::outcome_unknown(format!(
            "the command {why}. Its output so far:\n{}",
            streams(&finished)
        )));
    }
    let ending = match finished.status.code() {
        Some(0) => String::new(),
        Some(code) => format!("\n[exit code {code}]{}", sandbox_hint(&workspace, &finished)),
        None => format!("\n[ended by {}]", finished.status),
    };
    Ok(Output::text(streams(&finished) + &ending).details(json!({ "exit_code": finished.status.code() })))
}

fn describe_sandbox(workspace: &Workspace) -> String {
    workspace.sandbox_in_use().describe(&workspace.sandbox_policy())
}

fn streams(finished: &Finished) -> String {
    match (finished.stdout.trim_end(), finished.stderr.trim_end()) {
        ("", "") => "[no output]".to_owned(),
        (out, "") => out.to_owned(),
        ("", err) => format!("[stderr]\n{err}"),
        (out, err) => format!("{out}\n[stderr]\n{err}"),
    }
}

/// A model that does not know of the sandbox keeps retrying what it forbids.
fn sandbox_hint(workspace: &Workspace, finished: &Finished) -> String {
    let signs = ["read-only file system", "permission denied", "resource busy", "unreachable", "resol", "connect"];
    let said = finished.stderr.to_ascii_lowercase();
    // Under bubblewrap, what may not be read is not there.
    let misses_outside =
        said.contains("no such file") && [" /", "'/", "`/", "../"].iter().any(|path| said.contains(path));
    let relevant = (misses_outside || signs.iter().any(|sign| said.contains(sign)))
        && workspace.sandbox_in_use() != super::Sandbox::None;
    if relevant { format!("\n[{}]", describe_sandbox(workspace)) } else { String::new() }
}
