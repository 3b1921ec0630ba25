//! Each kind of check, holding and not, and the judge.

use std::sync::Arc;
use std::time::Duration;

use greenroom::eval::TrialStatus::{Error, Failed, Passed};
use greenroom::eval::{Case, Eval};
use greenroom::model::{ModelError, ModelErrorKind, Reply, ScriptedModel};
use greenroom::{Agent, Cost};
use serde_json::json;

use super::{statuses, trial, trials};
use crate::fixtures::{Probe, in_order, spawn, task, x};

fn saying(answer: &str) -> Agent {
    Agent::new("a", ScriptedModel::new().say(answer))
}

fn go() -> Case {
    Case::new("Go.")
}

#[tokio::test]
async fn checks_on_text() {
    for (case, expected) in [
        (go().equals("1.10"), Passed),
        (go().equals("1.1"), Failed),
        (go().equals(1.1), Passed),
        (go().contains(".1").contains("10"), Passed),
        (go().contains(".1").contains("2"), Failed),
        (go().matches(r"^1\.\d+$"), Passed),
        (go().matches("^10"), Failed),
        (go().never_matches("^10"), Passed),
        (go().never_matches("10"), Failed),
        (go().field("total", 1), Failed),
    ] {
        assert_eq!(trial(saying(" 1.10\n"), case.clone()).await.status, expected, "{}", json!(case));
    }
    let decomposed = go().equals("cafe\u{301}").contains("e\u{301}").matches("e\u{301}$");
    assert_eq!(trial(saying("café"), decomposed).await.status, Passed);
}

#[tokio::test]
async fn checks_on_typed_output_and_closures() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Bill {
        total: f64,
    }
    let agent = saying(r#"{"total": 12.0, "id": 9007199254740993}"#).output::<Bill>();
    for (case, expected) in [
        (go().equals(json!({ "id": 9007199254740993_u64, "total": 12 })), Passed),
        (go().equals(r#"{ "id": 9007199254740993, "total": 12 }"#), Passed),
        (go().equals(json!({ "total": 12 })), Failed),
        (go().field("total", 12), Passed),
        (go().field("id", 9007199254740992_u64), Failed),
        (go().check("cheap", async |run| Ok(run.output::<Bill>()?.total < 20.0)), Passed),
        (go().check("free", async |run| Ok(run.output::<Bill>()?.total < 1.0)), Failed),
        (go().check("broken", async |run| Ok(run.output::<bool>()?)), Error),
        (go().check("wild", async |_| panic!("on purpose")), Error),
    ] {
        assert_eq!(trial(agent.clone(), case.clone()).await.status, expected, "{}", json!(case));
    }
}

#[tokio::test]
async fn calls_count_at_any_depth_and_only_if_they_ran() {
    let probe = Probe::default();
    let worker = Agent::new("clerk", ScriptedModel::new().call("look", x("a")).say("Seen.")).tool(probe.look());
    let model = ScriptedModel::new().call("clerk", task("Look.")).call("pay", json!({})).call("look", x("b"));
    let agent = Agent::new("a", model.say("Paid.")).delegate(worker).tools([probe.look(), probe.pay()]);
    for (case, expected) in [
        (go().calls(["clerk", "look", "look"]), Passed),
        (go().calls(["clerk", "look"]), Failed),
        (go().calls(["look", "clerk", "look"]), Failed),
        (go().calls(["...", "clerk", "...", "look"]), Passed),
        (go().calls(["...", "pay", "..."]), Failed),
        (go().calls([""; 0]), Failed),
        (go().never_calls(["refund"]), Passed),
        (go().never_calls(["pay"]), Failed),
        (go().never_calls([" Pay"]), Failed),
    ] {
        assert_eq!(trial(agent.clone(), case.clone()).await.status, expected, "{}", json!(case));
    }
}

#[tokio::test(start_paused = true)]
async fn cost_and_time_are_bounded_and_a_sleep_is_free() {
    let priced = Agent::new("a", ScriptedModel::new().reply(Reply { cost: Some(Cost::usd(0.5)), ..Reply::say("Hi.") }));
    let bounded = |usd| go().max_cost(Cost::usd(usd));
    assert_eq!(trial(priced.clone(), bounded(0.5)).await.status, Passed);
    assert_eq!(trial(priced.clone(), bounded(0.4)).await.status, Failed);

    let model = ScriptedModel::new().call("sleep", json!({ "duration": "50s" })).say("Up.");
    let sleeper = Agent::new("a", model.delay(Duration::from_secs(5))).tool(greenroom::tool::sleep());
    for (seconds, expected) in [(30, Passed), (8, Failed)] {
        let found = trial(sleeper.clone(), go().max_time(Duration::from_secs(seconds))).await;
        assert_eq!(found.status, expected, "{found:?}");
    }
}

#[tokio::test]
async fn a_judge_that_fails_is_an_error_and_is_asked_again_next_time() {
    let verdict = |passed| Reply::say(json!({ "reason": "It is curt.", "passed": passed }).to_string());
    let nonsense = || Reply::say("PASS");
    let (judge, asked) = in_order([nonsense(), nonsense(), nonsense(), verdict(true), verdict(false)]);
    let (agent, judge) = (spawn(saying("No.\nRubric:\nPass this.")).await, spawn(Agent::new("judge", judge)).await);
    let eval = |case: Case| Eval::new("e", [case]).agent(&agent).judge(&judge);

    let broken = eval(go().judge("It refuses.")).run().await.unwrap();
    assert_eq!((statuses(&broken), broken.agents[0].pass_rate, broken.passed()), (vec![Error], None, false));
    for _ in 0..2 {
        assert_eq!(statuses(&eval(go().judge("It refuses.")).run().await.unwrap()), [Passed]);
    }
    let request = asked.lock()[3].text();
    assert!(request.contains("Go.") && request.matches("\nRubric:\n").count() == 1, "{request}");

    let reworded = eval(go().judge("It is kind.")).run().await.unwrap();
    assert_eq!(trials(&reworded)[0].reasons, ["the judge says: It is curt."]);
    assert_eq!((reworded.agents[0].usage.llm_calls, reworded.agents[0].judge_usage.llm_calls), (1, 1));
    assert_eq!(statuses(&eval(go().contains("Yes").judge("Anything.")).run().await.unwrap()), [Failed]);
    assert_eq!(asked.lock().len(), 5);

    let unjudged = Eval::new("e", [go().judge("It refuses.")]).agent(&agent).run().await;
    assert!(unjudged.unwrap_err().to_string().contains("no judge"));
}

#[tokio::test]
async fn an_outage_is_an_error_that_the_next_run_gets_past() {
    let is_down = Arc::new(parking_lot::Mutex::new(true));
    let state = is_down.clone();
    let model = ScriptedModel::try_from_fn(move |_| match *state.lock() {
        true => Err(ModelError::new(ModelErrorKind::Transient, "overloaded")),
        false => Ok(Reply::say("Hi.")),
    });
    let eval = Eval::new("e", [go().then("Again.")]).agent(&spawn(Agent::new("a", model)).await);
    assert_eq!(statuses(&eval.run().await.unwrap()), [Error]);
    *is_down.lock() = false;
    assert_eq!(statuses(&eval.clone().grade_only().run().await.unwrap()), [Error]);
    let report = eval.run().await.unwrap();
    assert_eq!((statuses(&report), report.agents[0].usage.llm_calls), (vec![Passed], 2));

    let looping = ScriptedModel::from_fn(|_| Reply::call("look", x("a")));
    let looping = Agent::new("a", looping).tool(Probe::default().look()).max_turns(2);
    assert_eq!(trial(looping, go()).await.status, Failed);
}

#[tokio::test]
async fn no_rate_is_made_of_the_failures_alone_while_the_judge_is_down() {
    let (agent, other) = (spawn(saying("No.")).await, spawn(Agent::new("b", ScriptedModel::new().say("No."))).await);
    let judge = spawn(Agent::new("judge", ScriptedModel::new().say("PASS").say("PASS").say("PASS"))).await;
    let cases = [go().contains("Yes").judge("Any."), go().judge("Any.")];
    let report = Eval::new("e", cases).agent(&agent).agent(&other).judge(&judge).run().await.unwrap();
    let score = &report.agents[0];
    assert_eq!((score.failed, score.unjudged, score.pass_rate, report.comparisons.len()), (1, 1, None, 0));
}

#[tokio::test]
async fn the_judge_and_closures_see_a_call_whole() {
    let long = format!("{} the end", "word ".repeat(200));
    let agent = Agent::new("a", ScriptedModel::new().call("look", x(&long)).say("Seen.")).tool(Probe::default().look());
    let (judge, asked) = in_order([Reply::say(r#"{"reason": "Fine.", "passed": true}"#)]);
    let case = go().judge("Any.").check("whole", async |run| Ok(run.calls[0].arguments.ends_with("the end\"}")));
    let eval = Eval::new("e", [case]).agent(&spawn(agent).await).judge(&spawn(Agent::new("judge", judge)).await);
    assert!(eval.run().await.unwrap().passed());
    assert_eq!(asked.lock()[0].text().matches(&long).count(), 2);
}

#[tokio::test]
async fn a_tenants_budget_is_an_error_and_not_the_agents_failure() {
    let budget = greenroom::Budget::per_tenant(Duration::from_secs(3600)).model_calls(1);
    let runtime = greenroom::Runtime::builder(greenroom::store::MemoryStore::new()).budget(budget).build();
    let agent = Agent::new("a", ScriptedModel::new().call("look", x("a")).say("Seen.")).tool(Probe::default().look());
    let eval = Eval::new("e", [go(), go()]).agent(&runtime.spawn(agent).await.unwrap()).concurrency(1);
    assert_eq!(statuses(&eval.run().await.unwrap()), [Error, Error]);
}
