//! A coding agent: the built-in tools, the project's notes, a test command and a reviewer.
//!
//! It works on a small project of its own. Set `GREENROOM_MODEL=provider:model` for a live model.

use std::sync::Arc;

use greenroom::model::{self, Model, ScriptedModel};
use greenroom::process::Command;
use greenroom::text::printable;
use greenroom::toolbox::{CODING_PROMPT, Workspace};
use greenroom::{Agent, BoxError, Permissions, pattern};
use serde_json::json;

const FILES: [(&str, &str); 3] = [
    ("AGENTS.md", "Fix the code, never the tests.\n"),
    ("calc.sh", "add() { echo $(($1 - $2)); }\n"),
    ("test.sh", ". ./calc.sh\n[ \"$(add 40 2)\" = 42 ] || { echo \"add 40 2 gave $(add 40 2)\"; exit 1; }\n"),
];

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let project = tempfile::tempdir()?;
    for (name, text) in FILES {
        std::fs::write(project.path().join(name), text)?;
    }
    let workspace = Workspace::open(project.path())?;
    let [coder_model, reviewer_model] = models()?;

    let coder = Agent::new("coder", coder_model)
        .instructions(CODING_PROMPT)
        .tools(workspace.tools())
        .toolset(workspace.notes())
        .permissions(Permissions::default().deny("bash"));
    let reviewer = Agent::new("reviewer", reviewer_model).tools(workspace.tool("read_file"));
    let tests = workspace.sandboxed(Command::new(["sh", "test.sh"]).dir(project.path()));

    let agent = Agent::from(pattern::verify(coder).command(tests).reviewer(reviewer));
    let report = agent.run("add in calc.sh gives the wrong sum.").await?;
    for attempt in &report.attempts {
        println!("{}. {}\n   {}", attempt.attempt, printable(&attempt.action), printable(attempt.reason.trim()));
    }
    print!("\n{}", printable(&std::fs::read_to_string(project.path().join("calc.sh"))?));
    Ok(())
}

fn models() -> Result<[Arc<dyn Model>; 2], BoxError> {
    if let Ok(name) = std::env::var("GREENROOM_MODEL") {
        let live = model::from_env(&name)?;
        return Ok([live.clone(), live]);
    }
    let coder = ScriptedModel::new()
        .call("read_file", json!({ "path": "calc.sh" }))
        .say("It looks right to me.")
        .call("edit_file", json!({ "path": "calc.sh", "old_content": "$1 - $2", "new_content": "$1 + $2" }))
        .say("It subtracted, and now it adds.");
    Ok([Arc::new(coder), Arc::new(ScriptedModel::new().say(r#"{"passed": true}"#))])
}
