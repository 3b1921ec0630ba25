//! Draft, critique with a typed verdict, revise.

use greenroom::model::{Reply, ScriptedModel};
use greenroom::{Agent, BoxError, pattern};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let author = ScriptedModel::new().say("Fixed stuff.").say("Fix a crash when the config file is empty.");
    let critic = ScriptedModel::from_fn(|request| {
        let is_vague = request.messages.iter().any(|message| message.text().contains("stuff"));
        let problems = if is_vague { vec!["It does not say what was fixed."] } else { vec![] };
        Reply::say(json!({ "good_enough": !is_vague, "problems": problems }).to_string())
    });

    let agent = Agent::from(pattern::reflect(Agent::new("author", author)).critic(Agent::new("critic", critic)));
    let report = agent.run("Write the commit message.").await?;
    for attempt in &report.attempts {
        println!("{}. {}\n   {}", attempt.attempt, attempt.action, attempt.reason);
    }
    println!("\n{report}");
    Ok(())
}
