//! Remembering each user from one session to the next, and retiring what is no longer true.
//!
//! Both models are scripted. For live ones, use `greenroom::model::from_env`.

use greenroom::knowledge::Knowledge;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::{Agent, BoxError};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // The writer is asked for the facts in a text, and then what each one changes.
    let writer = ScriptedModel::from_fn(|request| match &*request.messages[0].text() {
        "I moved to Lisbon" => Reply::say(r#"["Lives in Lisbon"]"#),
        _ => Reply::say(r#"{"op": "UPDATE", "index": 1}"#),
    });
    let memory = Knowledge::in_memory().memory().writer(writer);
    memory.remember(Some("ada"), "Lives in Oslo", 0.5).await?;

    let listener = ScriptedModel::new().call("remember", json!({ "content": "I moved to Lisbon" })).say("Noted.");
    Agent::new("assistant", listener).memory(memory.clone()).run("I moved to Lisbon!").user("ada").await?;
    for fact in memory.list(Some("ada")).await? {
        println!("{}{}", fact.content, if fact.retired_at.is_some() { " (retired)" } else { "" });
    }

    // A new session is shown its own user's memories, and nobody else's.
    let planner = ScriptedModel::from_fn(|request| {
        let knows = request.messages.iter().any(|message| message.text().contains("Lives in Lisbon"));
        Reply::say(if knows { "Take the train to Sintra." } else { "Where do you live?" })
    });
    let planner = Agent::new("planner", planner).memory(memory);
    for user in ["ada", "lin"] {
        println!("To {user}: {}", planner.run("Plan a day trip.").user(user).await?);
    }
    Ok(())
}
