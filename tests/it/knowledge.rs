//! Agents with documents, memory and many tools.

use greenroom::knowledge::Knowledge;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::Spec;
use greenroom::{Agent, Message, Tool};
use serde_json::json;

#[tokio::test]
async fn passages_from_the_input_and_from_a_search_are_cited_and_no_others() {
    let folder = tempfile::tempdir().unwrap();
    let knowledge = Knowledge::for_store(&Spec::parse("sqlite:state/sessions.db", &folder).unwrap()).await.unwrap();
    knowledge.add([("refunds", "Refunds take 14 days."), ("post", "Parcels leave on weekdays.")]).await.unwrap();
    assert!(folder.path().join("state/sessions.db-knowledge").exists());

    let model = ScriptedModel::new().call("search_knowledge", json!({ "query": "parcel" })).say("A year [3].");
    let agent = Agent::new("support", model.say("14 days [1], on weekdays [2].")).knowledge(knowledge);
    let report = agent.run("When is my refund?").await.unwrap();
    let cited: Vec<_> = report.sources.iter().map(|cited| (cited.n, &*cited.source)).collect();
    assert_eq!(cited, [(1, "refunds"), (2, "post")]);
}

#[tokio::test]
async fn what_one_user_said_is_shown_only_in_their_later_runs() {
    let memory = Knowledge::in_memory().memory();
    let listener = ScriptedModel::new().call("remember", json!({ "content": "Is vegetarian" })).say("Noted.");
    Agent::new("listener", listener).memory(memory.clone()).run("I eat no meat.").user("ada").await.unwrap();

    let echo =
        ScriptedModel::from_fn(|request| Reply::say(request.messages.iter().map(Message::text).collect::<String>()));
    let planner = Agent::new("planner", echo).memory(memory);
    for (user, knows) in [("ada", true), ("lin", false)] {
        assert_eq!(planner.run("Plan dinner.").user(user).await.unwrap().output.contains("vegetarian"), knows);
    }
}

#[tokio::test]
async fn only_fitting_tools_are_offered_and_a_search_adds_more() {
    let tool = |name: &str, about: &str| Tool::raw(name, about, json!({ "type": "object" }), async |_, _| ());
    let offered = ScriptedModel::from_fn(|request| {
        let mut names: Vec<_> = request.tools.iter().map(|tool| &*tool.name).collect();
        names.sort_unstable();
        Reply::say(names.join(" "))
    });
    let agent = Agent::new("assistant", offered.call("search_tools", json!({ "query": "language" })))
        .tools((0..50).map(|n| tool(&format!("ledger_{n}"), "Reads the ledger.")))
        .tools([tool("forecast", "Gives the weather."), tool("translate", "Puts text in another language.")])
        .max_tools(5);
    assert_eq!(agent.run("Weather in Oslo?").await.unwrap().output, "forecast search_tools translate");
}
