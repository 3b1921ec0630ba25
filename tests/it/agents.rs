//! The loop of one agent, and its tools.

use std::time::Duration;

use greenroom::journal::CallOutcome::{Failed, Invalid, Succeeded, Unknown};
use greenroom::model::{ModelError, ModelErrorKind, Reply, ScriptedModel, Stop};
use greenroom::tool::{Context, Json};
use greenroom::{Agent, Error, FailureKind, Message, Secret, Status, Tool, Update};
use serde_json::json;

use crate::fixtures::{Probe, in_order, outcomes, results, spawn, x};

/// Today's weather for a city.
#[greenroom::tool(read_only)]
async fn get_weather(
    /** The city's name. */
    city: String,
    days: Option<u8>,
) -> String {
    format!("{city}: sunny for {} days", days.unwrap_or(1))
}

/// Divides.
#[greenroom::tool(idempotent, name = "divide")]
fn checked_divide(a: i64, b: i64, context: Context) -> Result<Json<(i64, Option<String>)>, &'static str> {
    Ok(Json((a.checked_div(b).ok_or("b must not be zero")?, context.user().map(str::to_owned))))
}

#[tokio::test]
async fn an_agent_answers_after_using_a_tool() {
    let model = ScriptedModel::new().call("get_weather", json!({ "city": "Oslo" })).say("Sunny.");
    let report = Agent::new("assistant", model).tool(get_weather).run("Weather?").await.unwrap();
    assert_eq!((&*report.output, report.usage.llm_calls, report.usage.tool_calls), ("Sunny.", 2, 1));
    let said: Vec<_> = report.messages.iter().map(Message::text).collect();
    assert_eq!(said, ["Weather?", "", "Oslo: sunny for 1 days", "Sunny."]);
}

#[test]
fn a_run_can_block_outside_tokio() {
    let report = Agent::new("assistant", ScriptedModel::new().say("Hello.")).run("Hi.").blocking().unwrap();
    assert_eq!(report.to_string(), "Hello.");
}

#[tokio::test]
async fn a_tool_takes_its_schema_from_its_signature_and_stays_callable() {
    let tool = get_weather();
    assert_eq!(tool.spec().description, "Today's weather for a city.");
    assert_eq!(
        tool.spec().parameters["properties"]["city"],
        json!({ "type": "string", "description": "The city's name." })
    );
    assert_eq!(tool.spec().parameters["required"], json!(["city"]));
    assert_eq!(get_weather::call("Rome".into(), Some(2)).await, "Rome: sunny for 2 days");
}

#[tokio::test]
async fn a_sync_tool_gets_its_context_and_its_error_goes_to_the_model() {
    let model = ScriptedModel::new().calls([6, 0].map(|b| ("divide", json!({ "a": 12, "b": b })))).say("Done.");
    let session = spawn(Agent::new("a", model).tool(checked_divide)).await.session("s");
    session.run("Go.").user("u1").await.unwrap();
    assert_eq!(results(&session).await, [(Succeeded, "[2,\"u1\"]".into()), (Failed, "b must not be zero".into())]);
}

#[tokio::test(start_paused = true)]
async fn reads_overlap_and_writes_run_alone() {
    let probe = Probe::default();
    let plan = [("look", "a", 2), ("look", "b", 1), ("pay", "c", 1), ("pay", "d", 1), ("look", "e", 0)];
    let model =
        ScriptedModel::new().calls(plan.map(|(tool, x, sleep)| (tool, json!({ "x": x, "sleep": sleep })))).say("Done.");
    let report = Agent::new("a", model).tools([probe.look(), probe.pay()]).run("Go.").await.unwrap();
    assert_eq!(probe.log(), "+a +b -b -a +c -c +d -d +e -e");
    assert_eq!(report.messages[2..7].iter().map(Message::text).collect::<String>(), "<a><b><c><d><e>");
}

#[tokio::test(start_paused = true)]
async fn slips_timeouts_and_panics_are_results() {
    let probe = Probe::default();
    let boom =
        |name| Tool::raw(name, "Panics.", json!({ "type": "object" }), |_, _| async { "boom".parse::<u8>().unwrap() });
    let slow = json!({ "x": "slow", "sleep": 10 });
    let calls = [
        ("lok", x("a")),
        ("look", json!({ "x": 7 })),
        ("look", slow.clone()),
        ("pay", slow),
        ("safe_boom", json!({})),
        ("boom", json!({})),
    ];
    let hasty = [probe.look(), probe.pay()].map(|tool| tool.timeout(Duration::from_secs(1)));
    let agent = Agent::new("a", ScriptedModel::new().calls(calls).say("Coped."));
    let session = spawn(agent.tools(hasty).tools([boom("safe_boom").read_only(), boom("boom")])).await.session("s");
    assert_eq!(session.run("Go.").await.unwrap().output, "Coped.");
    assert_eq!(outcomes(&session).await, [Invalid, Invalid, Failed, Unknown, Failed, Unknown]);
    assert!(results(&session).await[0].1.contains("look, pay"));
}

#[tokio::test]
async fn a_run_without_a_whole_answer_fails_and_leaves_the_session_usable() {
    let probe = Probe::default();
    let cases = [
        (Reply::call("look", x("a")), FailureKind::MaxTurns),
        (Reply { stop: Stop::Truncated, ..Reply::call("pay", x("cut")) }, FailureKind::Truncated),
        (Reply { stop: Stop::Refused("no".into()), ..Reply::say("") }, FailureKind::Refused),
        (Reply::say(" \n"), FailureKind::InvalidOutput),
    ];
    for (reply, kind) in cases {
        let model = ScriptedModel::from_fn(move |request| {
            if request.messages.last().unwrap().text() == "Again." { Reply::say("Usable.") } else { reply.clone() }
        });
        let session = spawn(Agent::new("a", model).tools([probe.look(), probe.pay()]).max_turns(3)).await.session("s");
        let error = session.run("Go.").await.unwrap_err();
        assert!(matches!(&error, Error::Failed { failure, .. } if failure.kind == kind), "{error}");
        assert_eq!(session.run("Again.").await.unwrap().output, "Usable.");
    }
    assert!(!probe.log().contains("cut"));
}

#[tokio::test]
async fn a_session_remembers_and_a_key_names_one_run() {
    let (model, asked) = in_order([Reply::say("One."), Reply::say("Two."), Reply::say("Three.")]);
    let agent = spawn(Agent::new("a", model)).await;
    let first = agent.session("s").run("First?").key("k").await.unwrap();
    agent.session("s").run("Second?").await.unwrap();
    assert_eq!(agent.session("s").run("First?").key("k").await.unwrap(), first);
    agent.session("other").run("Third?").key("k").await.unwrap();
    let seen: Vec<_> = asked.lock().iter().map(|asked| asked.text()).collect();
    assert_eq!(seen, ["First?", "First?\nOne.\nSecond?", "Third?"]);
}

#[tokio::test]
async fn a_run_that_a_provider_ended_is_resumed_without_repeating_a_call() {
    let probe = Probe::default();
    let outage = std::sync::atomic::AtomicBool::new(true);
    let model = ScriptedModel::try_from_fn(move |request| match request.messages.len() {
        1 => Ok(Reply::call("pay", x("a"))),
        _ if outage.swap(false, std::sync::atomic::Ordering::SeqCst) => {
            Err(ModelError::new(ModelErrorKind::Transient, "down"))
        }
        _ => Ok(Reply::say("Back.")),
    });
    let session = spawn(Agent::new("a", model).tool(probe.pay())).await.session("s");
    let failed = session.run("Go.").await.unwrap_err().report().unwrap().clone();
    assert_eq!((failed.status, &*failed.error.unwrap().message), (Status::Failed, "down"));

    let run = session.resume().await.unwrap();
    let mut updates = run.updates();
    let mut text = String::new();
    while let Some(update) = updates.next().await {
        if let Update::Text { text: piece, .. } = update {
            text.push_str(&piece);
        }
    }
    let report = run.finish().await.unwrap();
    assert_eq!((&*text, report.run_id, report.usage.llm_calls, &*probe.log()), ("Back.", failed.run_id, 2, "+a -a"));
    assert_eq!(session.resume().await.unwrap().finish().await.unwrap(), report);
}

#[tokio::test]
async fn secrets_reach_neither_the_journal_nor_the_model() {
    let _secret = Secret::new("heron-7731-key");
    let (model, asked) = in_order([Reply::call("leak", json!({})), Reply::say("Done.")]);
    let leak = Tool::raw("leak", "Leaks.", json!({ "type": "object" }), |_, _| async { "key=heron-7731-key" });
    let session = spawn(Agent::new("a", model).tool(leak)).await.session("s");
    session.run("Mine is heron-7731-key.").await.unwrap();
    assert!(!json!(session.entries().await.unwrap()).to_string().contains("heron"));
    assert_eq!(asked.lock()[1].text(), "Mine is [secret].\n\nkey=[secret]");
}

#[tokio::test]
async fn mistakes_in_a_definition_are_named() {
    let (probe, agent) = (Probe::default(), Agent::new("a", ScriptedModel::new()));
    let named = |name| probe.tool(name, greenroom::tool::Effect::Write);
    let mistakes = [
        (agent.clone().tools([probe.look(), probe.look()]), "\"look\" is taken"),
        (agent.clone().tool(Tool::raw("my tool", "", json!({}), |_, _| async {})), "my tool"),
        (agent.clone().tool(named("transfer_to_b")).handoff(Agent::new("b", ScriptedModel::new())), "is taken"),
        #[cfg(feature = "knowledge")]
        (agent.clone().tool(named("search_tools")).max_tools(3), "is taken"),
        (agent.clone().delegate_to("ghost"), "ghost"),
        (agent.clone().output_schema(json!({ "type": 7 })), "output schema"),
        (agent.clone().permissions(greenroom::Permissions::default().deny("[")), "permissions"),
    ];
    for (agent, culprit) in mistakes {
        let error = agent.run("Go.").await.unwrap_err();
        assert!(matches!(error, Error::Definition(_)) && error.to_string().contains(culprit), "{error}");
    }
    assert!(matches!(agent.run(" ").await, Err(Error::InvalidInput(_))));
}

#[tokio::test]
async fn a_session_keeps_its_user_through_later_runs_resets_and_forks() {
    let whoami =
        Tool::raw("whoami", "Names the user.", json!({ "type": "object" }), |_, context: Context| async move {
            context.user().unwrap_or("nobody").to_owned()
        });
    let model = ScriptedModel::from_fn(|request| match request.messages.last().unwrap() {
        Message::Tool(result) => Reply::say(&*result.content.text),
        _ => Reply::call("whoami", json!({})),
    });
    let agent = spawn(Agent::new("a", model).tool(whoami)).await;
    let session = agent.session("s");
    session.run("Go.").user("u1").await.unwrap();
    assert_eq!(session.run("Go.").await.unwrap().output, "u1");
    assert_eq!(session.fork(2, "branch").await.unwrap().run("Go.").await.unwrap().output, "u1");
    session.reset().await.unwrap();
    assert_eq!(session.run("Go.").await.unwrap().output, "u1");
    assert_eq!(session.run("Go.").user("u2").await.unwrap().output, "u2");
    assert_eq!(agent.run("Go.").await.unwrap().output, "nobody");
}

#[tokio::test]
async fn commentary_is_not_part_of_the_answer() {
    let echo = greenroom::Echo { provider: "p".into(), data: json!({ "phase": "commentary" }) };
    let aside = greenroom::Part::Text { text: "I'll check.".into(), echo: Some(Box::new(echo)) };
    let reply = Reply { parts: vec![aside, greenroom::Part::text("It is 4.")], ..Reply::say("") };
    assert_eq!(Agent::new("a", ScriptedModel::new().reply(reply)).run("Go.").await.unwrap().output, "It is 4.");
}
