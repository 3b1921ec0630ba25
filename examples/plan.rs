//! Plan, do the steps side by side, plan again when one fails, and answer.

use greenroom::journal::Event;
use greenroom::model::{Reply, Request, ScriptedModel};
use greenroom::{Agent, BoxError, Message, pattern};
use serde_json::json;

/// Stands in for a model, going by the last line of each prompt.
fn travel_agent(request: &Request<'_>) -> Reply {
    let prompt = request.messages.last().map(Message::text).unwrap_or_default();
    let step = |task: &str| json!({ "task": task, "after": [] });
    let answer = match prompt.lines().last().unwrap_or_default() {
        "Find a train." => json!({ "succeeded": false, "result": "The line is closed." }),
        "Find a hotel." => json!({ "succeeded": true, "result": "The Harbour Inn has a room." }),
        "Find a ferry." => json!({ "succeeded": true, "result": "One leaves at 9:00." }),
        order if order.starts_with("Plan the task") => {
            json!({ "steps": [step("Find a train."), step("Find a hotel.")] })
        }
        order if order.starts_with("A step failed") => json!({ "steps": [step("Find a ferry.")] }),
        _ => return Reply::say("Take the 9:00 ferry, and stay at the Harbour Inn."),
    };
    Reply::say(answer.to_string())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let agent = Agent::from(pattern::plan(Agent::new("travel", ScriptedModel::from_fn(travel_agent))));
    let run = agent.run("Get me to Bergen for the weekend.").start().await?;
    let mut updates = run.updates();
    while let Some(update) = updates.next().await {
        if let Some(Event::CallFinished { tool: step, result, .. }) = update.event() {
            println!("{step:10} {}", result.content.text);
        }
    }
    println!("\n{}", run.finish().await?);
    Ok(())
}
