//! Plan, reflect and verify, each also under the crash harness.

use std::path::Path;

use greenroom::model::{Reply, Request, ScriptedModel};
use greenroom::pattern::{Plan, Reflect, plan, reflect, verify};
use greenroom::process::Command;
use greenroom::testing::CrashTest;
use greenroom::{Agent, FailureKind, Report, Tool};
use serde_json::json;

use crate::fixtures::{Probe, failure_kind, held, in_order, spawn, turn, x};

fn last(request: &Request<'_>) -> String {
    request.messages.last().unwrap().text()
}

fn verdicts<T>(report: &Report<T>) -> Vec<bool> {
    report.attempts.iter().map(|attempt| attempt.passed).collect()
}

/// Plans a and b side by side and c after them. Step b fails, and the second plan has d instead.
fn planner(probe: &Probe, hold: bool) -> Plan {
    let model = ScriptedModel::from_fn(move |request| {
        let prompt = request.messages[0].text();
        let step = |task: &str, after: &[usize]| json!({ "task": task, "after": after });
        let says = |answer: serde_json::Value| Reply::say(answer.to_string());
        assert_eq!(request.tools.is_empty(), !prompt.contains("Do only this step"));
        match prompt.lines().last().unwrap() {
            order if order.starts_with("Plan the task") => {
                says(json!({ "steps": [step("a", &[]), step("b", &[]), step("c", &[1, 2])] }))
            }
            order if order.starts_with("A step failed") => says(json!({ "steps": [step("d", &[])] })),
            order if order.starts_with("Now answer") => {
                Reply::say(format!("{} done", prompt.matches("Done: ").count()))
            }
            task if turn(request) == 0 => Reply::call("look", if hold { held(task) } else { x(task) }),
            task => says(json!({ "succeeded": task != "b", "result": format!("tried {task}") })),
        }
    });
    plan(Agent::new("planner", model).tool(probe.look()))
}

#[tokio::test]
async fn a_plan_runs_independent_steps_together_and_replans_after_a_failure() {
    let probe = Probe::default();
    let run = Agent::from(planner(&probe, true)).run("Do it.").start().await.unwrap();
    probe.started("a").await;
    probe.started("b").await;
    probe.release();
    let report = run.finish().await.unwrap();
    assert_eq!((&*report.output, &*report.attempts[0].action), ("2 done", "1. a\n2. b\n3. c (after 1, 2)"));
    assert_eq!(report.attempts[0].reason, "Step 2 failed: tried b");
    assert!(probe.log().ends_with("+d -d") && !probe.log().contains('c'), "{}", probe.log());
}

/// Makes `first` its first plan, and one step its second. Its step `slow` is held, and each reports what it was shown.
fn planning(probe: &Probe, first: serde_json::Value) -> Agent {
    let model = ScriptedModel::from_fn(move |request| {
        let prompt = request.messages[0].text();
        Reply::say(match prompt.lines().last().unwrap() {
            _ if prompt.contains("was refused") => json!({ "steps": [{ "task": "z", "after": [] }] }).to_string(),
            order if order.starts_with("Plan the task") => json!({ "steps": first }).to_string(),
            order if order.starts_with("Now answer") => prompt.clone(),
            task if turn(request) == 0 => {
                return Reply::call("look", if task == "slow" { held(task) } else { x(task) });
            }
            task => {
                let result = format!("{task} saw {}", prompt.matches("Done: ").count());
                json!({ "succeeded": true, "result": result }).to_string()
            }
        })
    });
    plan(Agent::new("planner", model).tool(probe.look())).into()
}

#[tokio::test]
async fn a_step_starts_as_soon_as_those_that_it_needs_are_done() {
    let (probe, step) = (Probe::default(), |task: &str, after: &[usize]| json!({ "task": task, "after": after }));
    let steps = json!([step("slow", &[]), step("b", &[]), step("c", &[2]), step("d", &[3]), step("e", &[1])]);
    let run = planning(&probe, steps).run("Do it.").start().await.unwrap();
    probe.started("d").await;
    probe.release();
    let answer = run.finish().await.unwrap().output;
    assert!(["b saw 0", "c saw 1", "d saw 2", "e saw 1"].iter().all(|result| answer.contains(result)), "{answer}");
}

#[tokio::test]
async fn a_plan_with_a_wrong_dependency_is_refused_before_any_step_runs() {
    for wrong in [0, 2, 3, 9] {
        let (probe, step) = (Probe::default(), |task: &str, after: &[usize]| json!({ "task": task, "after": after }));
        let steps = json!([step("a", &[]), step("b", &[wrong]), step("c", &[2])]);
        let report = planning(&probe, steps).run("Do it.").await.unwrap();
        assert_eq!((verdicts(&report), &*probe.log()), (vec![false, true], "+z -z"));
        assert!(report.attempts[0].reason.contains(&format!("step 2 comes after {wrong}")));
    }
}

#[tokio::test]
async fn the_critic_sees_the_conversation() {
    let (critic, asked) = in_order([Reply::say(r#"{"good_enough": true}"#)]);
    let session = spawn(essayist().critic(Agent::new("critic", critic))).await.session("s");
    session.run("Write in French.").await.unwrap();
    session.run("Once more.").await.unwrap();
    let request = asked.lock()[1].text();
    assert!(
        request.contains("User: Write in French.\nAssistant: First.") && request.contains("Once more."),
        "{request}"
    );
}

fn essayist() -> Reflect {
    let model = ScriptedModel::from_fn(|request| match last(request) {
        text if text.contains("<draft>\nFirst.") => {
            Reply::say(r#"{"good_enough": false, "problems": ["This is NOT GOOD ENOUGH."]}"#)
        }
        text if text.contains("<draft>") => Reply::say(r#"{"good_enough": true}"#),
        text if text.contains("NOT GOOD ENOUGH") => Reply::say("Second."),
        _ => Reply::say("First."),
    });
    reflect(Agent::new("essayist", model))
}

#[tokio::test]
async fn a_critique_of_not_good_enough_leads_to_a_revision() {
    let report = Agent::from(essayist()).run("Write.").await.unwrap();
    assert_eq!((&*report.output, verdicts(&report)), ("Second.", vec![false, true]));
}

#[tokio::test]
async fn a_critic_that_gives_no_verdict_is_asked_again_and_its_review_is_passed_on() {
    let critic = |verdict| Agent::new("critic", in_order([r#"{"review": "Hm."}"#, verdict].map(Reply::say)).0);
    let echo = || Agent::new("a", ScriptedModel::from_fn(|request| Reply::say(last(request))));
    let stern = reflect(echo()).critic(critic(r#"{"review": "It evades.", "good_enough": false}"#)).max_rounds(1);
    let report = Agent::from(stern).run("Write.").await.unwrap();
    assert!(verdicts(&report) == [false] && report.output.contains("- It evades."), "{report:?}");
    let report = Agent::from(verify(echo()).reviewer(critic(r#"{"passed": true}"#))).run("Write.").await.unwrap();
    assert_eq!((verdicts(&report), report.usage.llm_calls), (vec![true], 3));
}

#[tokio::test]
async fn a_pattern_stops_at_its_limit() {
    let probe = Probe::default();
    assert!(Agent::from(planner(&probe, false).max_replans(0)).run("Do it.").await.is_err());
    assert!(!probe.log().contains('d'), "{}", probe.log());

    let critic = Agent::new("critic", ScriptedModel::from_fn(|_| Reply::say(r#"{"good_enough": false}"#)));
    let report = Agent::from(essayist().critic(critic).max_rounds(2)).run("Write.").await.unwrap();
    assert_eq!(verdicts(&report), [false, false]);
}

/// Says that it is done, then guts the test, and only then mends the code.
fn builder(folder: &Path) -> Agent {
    let root = folder.to_owned();
    let touch = Tool::raw("touch", "Makes a file.", json!({ "type": "object" }), move |arguments, _| {
        std::future::ready(std::fs::write(root.join("green"), arguments.to_string()))
    });
    let model = ScriptedModel::from_fn(|request| match last(request) {
        text if text.contains("still red") => Reply::call("touch", x("gut the test")),
        text if text.contains("A test was gutted.") => Reply::call("touch", x("mend the code")),
        _ => Reply::say("Fixed."),
    });
    let reviewer = ScriptedModel::from_fn(|request| match last(request) {
        text if text.contains("gut the test") && !text.contains("mend the code") => {
            Reply::say(r#"{"passed": false, "issues": ["A test was gutted."]}"#)
        }
        _ => Reply::say(r#"{"passed": true}"#),
    });
    let check = Command::new(["sh", "-c", "test -e green || { echo still red >&2; exit 1; }"]).dir(folder);
    verify(Agent::new("builder", model).tool(touch.idempotent()))
        .command(check)
        .reviewer(Agent::new("critic", reviewer))
        .into()
}

#[tokio::test]
async fn verify_feeds_failures_back_and_a_gutted_test_does_not_pass() {
    let folder = tempfile::tempdir().unwrap();
    let report = builder(folder.path()).run("Fix it.").await.unwrap();
    assert_eq!(verdicts(&report), [false, false, true]);
    assert!(report.attempts[0].reason.contains("still red") && !report.attempts[2].reason.contains("already"));

    let again = builder(folder.path()).run("Fix it.").await.unwrap();
    assert!(again.attempts[0].reason.contains("already passed before any work"));
}

#[tokio::test]
async fn verify_fails_when_its_attempts_run_out() {
    let model = ScriptedModel::from_fn(|_| Reply::say("Fixed."));
    let agent = Agent::from(verify(Agent::new("a", model.clone())).command(Command::new(["false"])).max_attempts(2));
    assert_eq!((failure_kind(agent.run("Fix it.").await), model.requests()), (FailureKind::NotVerified, 2));
}

#[tokio::test]
async fn a_pattern_keeps_its_agents_typed_output() {
    let model = ScriptedModel::from_fn(|request| {
        Reply::say(if last(request).contains("<draft>") { r#"{"good_enough": true}"# } else { "[1, 2]" })
    });
    let agent = Agent::from(reflect(Agent::new("a", model).output::<Vec<u8>>()));
    assert_eq!(agent.run("List.").start().await.unwrap().until_waiting().await.unwrap().output, Some(json!([1, 2])));
}

#[tokio::test]
async fn every_pattern_survives_every_crash() {
    type Build = fn(&Path) -> Agent;
    let patterns: [(Build, &str, u64, &[bool]); 3] = [
        (|_| planner(&Probe::default(), false).into(), "2 done", 9, &[false, true]),
        (|_| essayist().into(), "Second.", 4, &[false, true]),
        (builder, "Fixed.", 7, &[false, false, true]),
    ];
    for (build, answer, requests, attempts) in patterns {
        let mut test = CrashTest::new("Go.");
        while !test.is_done() {
            let folder = tempfile::tempdir().unwrap();
            let report = test.run_next(build(folder.path())).await.unwrap().report;
            assert_eq!((report.text().as_deref(), report.usage.llm_calls), (Some(answer), requests), "{report:?}");
            assert_eq!(verdicts(&report), attempts);
        }
        assert!(test.trials() > 2 * requests as usize);
    }
}

#[tokio::test]
async fn steering_during_a_review_reaches_the_builder() {
    let probe = Probe::default();
    let critic = ScriptedModel::from_fn(|request| match turn(request) {
        _ if last(request).contains("euros") => Reply::say(r#"{"passed": true}"#),
        0 => Reply::call("look", held("review")),
        _ => Reply::say(r#"{"passed": false, "issues": ["Again."]}"#),
    });
    let builder = Agent::new("builder", ScriptedModel::from_fn(|request| Reply::say(last(request))));
    let agent = Agent::from(verify(builder).reviewer(Agent::new("critic", critic).tool(probe.look())));
    let run = agent.run("Price it.").start().await.unwrap();
    probe.started("review").await;
    run.session().steer("Use euros.").await.unwrap();
    probe.release();
    assert_eq!(run.finish().await.unwrap().output, "Use euros.");
}
