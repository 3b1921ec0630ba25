//! A durable workflow: research several topics side by side, merge the notes, and publish once.

use futures::future::try_join_all;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::workflow::Context;
use greenroom::{Agent, BoxError, Message, Workflow};

fn scripted(name: &str, answer: fn(String) -> String) -> Agent {
    Agent::new(
        name,
        ScriptedModel::from_fn(move |request| Reply::say(answer(request.messages.iter().map(Message::text).collect()))),
    )
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let survey = Workflow::new("survey", |cx: Context, topics: Vec<String>| async move {
        let parts = topics.iter().enumerate().map(|(i, topic)| cx.run(("part", i), "researcher", topic));
        let notes = try_join_all(parts).await?;
        let article = cx.run("merge", "writer", notes.join("\n")).await?;

        // A side effect belongs in a step, which is never run twice.
        cx.step("publish", |_| async {
            println!("{article}");
            Ok(format!("Published {} words.", article.split_whitespace().count()))
        })
        .await
    })
    .agent(scripted("researcher", |topic| format!("- Notes on {topic}.")))
    .agent(scripted("writer", |notes| format!("# Storing energy\n{notes}")));

    println!("{}", survey.run(r#"["batteries", "pumped hydro", "hydrogen"]"#).await?);
    Ok(())
}
