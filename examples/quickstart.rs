//! One agent and one tool, on a scripted model.

use greenroom::model::ScriptedModel;
use greenroom::{Agent, BoxError, tool};
use serde_json::json;

/// Today's weather for a city.
#[tool(read_only)]
async fn get_weather(
    /** The city's name. */
    city: String,
) -> String {
    format!("{city}: sunny, 24C")
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // For a live model, use `greenroom::model::from_env("anthropic")?`.
    let model = ScriptedModel::new()
        .call("get_weather", json!({ "city": "Copenhagen" }))
        .say("It's sunny and 24C in Copenhagen today.");

    let reply = Agent::new("assistant", model).tool(get_weather).run("What's the weather in Copenhagen?").await?;
    println!("{reply}");
    Ok(())
}
