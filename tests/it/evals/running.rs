//! Carrying on, grading again, budgets, conversations, and cases from sessions.

use std::sync::Arc;
use std::time::Duration;

use greenroom::eval::TrialStatus::{Failed, NotRun, Passed};
use greenroom::eval::{Case, Eval};
use greenroom::middleware::ReplyCache;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::pattern::{reflect, verify};
use greenroom::store::{MemoryStore, Query};
use greenroom::{Agent, Runtime, Status, tool};
use parking_lot::Mutex;
use serde_json::json;

use super::{statuses, trial, trials};
use crate::fixtures::{HOUR, Probe, held, recorder, relay, spawn};

fn numbered(count: usize) -> Vec<Case> {
    (0..count).map(|n| Case::new(n.to_string()).equals(n.to_string())).collect()
}

#[tokio::test]
async fn stored_trials_are_graded_again_and_only_new_input_is_run() {
    let model = recorder();
    let agent = spawn(Agent::new("a", model.clone())).await;
    let eval = |cases: Vec<Case>| Eval::new("e", cases).agent(&agent);
    assert!(eval(numbered(2)).run().await.unwrap().passed());

    let edited = vec![Case::new("new"), Case::new("1").equals("one"), Case::new("0"), Case::new("0")];
    assert_eq!(statuses(&eval(edited.clone()).grade_only().run().await.unwrap()), [NotRun, Failed, Passed, NotRun]);
    assert_eq!(model.requests(), 2);
    assert_eq!(statuses(&eval(edited).run().await.unwrap()), [Passed, Failed, Passed, Passed]);
    assert_eq!(model.requests(), 4);
}

#[tokio::test]
async fn todays_agent_is_compared_with_a_stored_eval() {
    let runtime = Runtime::new(MemoryStore::new());
    let old = runtime.spawn(Agent::new("a", ScriptedModel::new().say("0"))).await.unwrap();
    Eval::new("old", numbered(9)).agent(&old).allow_writes().run().await.unwrap();
    let model = recorder();
    let new = Eval::new("new", numbered(10)).agent(&runtime.replace(Agent::new("a", model.clone())).await.unwrap());

    assert!(new.clone().baseline("odl").run().await.unwrap_err().to_string().contains("\"odl\""));
    assert_eq!(model.requests(), 0);
    let report = new.baseline("old").run().await.unwrap();
    assert_eq!((report.passed(), report.baseline[0].passed, report.baseline[0].not_run), (true, 1, 1));
    let (against, paired) = (&report.comparisons[0].against, report.comparisons[0].paired);
    assert_eq!((&**against, paired.cases, paired.better, paired.may_be_chance), ("a@old", 9, 8, false));
}

#[tokio::test(start_paused = true)]
async fn concurrency_and_the_budget_hold_and_progress_is_told() {
    let (model, told) = (recorder().delay(Duration::from_secs(10)), Arc::new(Mutex::new(Vec::new())));
    let (agent, log) = (spawn(Agent::new("a", model.clone())).await, told.clone());
    let eval = Eval::new("e", numbered(5)).agent(&agent).concurrency(2).max_tokens(1);
    let eval = eval.on_progress(move |done, total| log.lock().push((done, total)));
    let report = eval.run().await.unwrap();
    assert_eq!((statuses(&report), report.passed()), (vec![Passed, Passed, NotRun, NotRun, NotRun], false));
    assert_eq!(*told.lock(), Vec::from_iter((0..=5).map(|done| (done, 5))));
    assert_eq!((eval.run().await.unwrap().agents[0].passed, model.requests()), (4, 4));
}

#[tokio::test]
async fn a_conversation_carries_on_in_another_process_and_twice_at_once() {
    let (store, probe) = (Arc::new(MemoryStore::new()), Probe::default());
    let model = ScriptedModel::from_fn(|request| match &*request.messages.last().unwrap().text() {
        "Two." => Reply::call("look", held("a")),
        _ => Reply::say(request.messages.len().to_string()),
    });
    let history = [greenroom::Message::User("Zero.".into())];
    let case = Case::new("One.").then("Two.").then("Three.").history(history).equals("8");
    let process = async |name| {
        let runtime = Runtime::builder(store.clone()).adopt(false).grace(Duration::ZERO).build();
        let agent = runtime.spawn(Agent::new("a", model.clone()).tool(probe.look())).await.unwrap();
        (runtime, Eval::new(name, [case.clone()]).agent(&agent))
    };
    let (runtime, eval) = process("e").await;
    let first = tokio::spawn(async move { eval.run().await });
    probe.started("a").await;
    runtime.shutdown().await;
    assert!(matches!(first.await.unwrap(), Err(greenroom::Error::ShutDown)));
    probe.release();

    for (name, requests) in [("e", 4), ("fresh", 8)] {
        let ((_, one), (_, other)) = (process(name).await, process(name).await);
        let (one, other) = tokio::join!(one.run(), other.run());
        assert_eq!((one.unwrap().passed(), other.unwrap().passed(), model.requests()), (true, true, requests));
    }
}

#[tokio::test(start_paused = true)]
async fn questions_get_the_cases_answers_and_any_other_long_wait_fails_the_trial() {
    let question = json!({ "question": "Which?" });
    let asker = Agent::new("a", relay([("ask_user", question)])).tool(tool::ask_user());
    let twice = || Case::new("Go.").then("Again.");
    assert_eq!(trial(asker.clone(), twice().answers(["Red.", "Blue."]).equals("Blue.")).await.status, Passed);
    assert_eq!(trial(asker, twice().answers(["Red."])).await.reasons, ["it waited at ask_user, and was cancelled"]);

    let sleeper = spawn(Agent::new("a", relay([("sleep", json!({ "duration": "3d" }))])).tool(tool::sleep())).await;
    let found = trials(&Eval::new("e", [Case::new("Go.")]).agent(&sleeper).run().await.unwrap()).remove(0);
    assert_eq!(found.reasons, ["it waited at sleep, and was cancelled"]);
    assert_eq!(sleeper.session(found.session).report().await.unwrap().status, Status::Cancelled);
}

#[tokio::test]
async fn a_session_or_a_turn_of_it_becomes_a_case_that_patterns_see_too() {
    let session = spawn(Agent::new("a", recorder())).await.session("live");
    for input in ["One.", "Two.", "Three."] {
        session.run(input).await.unwrap();
    }
    let saved = serde_json::to_string(&Case::of_turn(&session, 2).await.unwrap()).unwrap();
    let at_two = serde_json::from_str::<Case>(&saved).unwrap().equals("One.\nTwo.");
    let whole = Case::of(&session).await.unwrap().equals("One.\nTwo.\nThree.");

    let approving = |name, answer| Agent::new(name, ScriptedModel::new().say(answer));
    let reflecting = reflect(Agent::new("a", recorder())).critic(approving("critic", r#"{"good_enough": true}"#));
    let nested = verify(reflecting.clone()).reviewer(approving("reviewer", r#"{"passed": true}"#));
    for agent in [Agent::new("a", recorder()), reflecting.into(), nested.into()] {
        for case in [&at_two, &whole] {
            assert_eq!(trial(agent.clone(), case.clone()).await.reasons, [""; 0]);
        }
    }
}

#[tokio::test]
async fn trials_are_their_tenants_and_no_repeat_comes_from_a_cache() {
    let (model, runtime) = (recorder(), Runtime::builder(MemoryStore::new()).middleware(ReplyCache::new(HOUR)).build());
    runtime.spawn(Agent::new("a", model.clone())).await.unwrap();
    for tenant in ["acme", "zeta"].map(|tenant| runtime.for_tenant(tenant)) {
        let eval = Eval::new("e", [Case::new("Go.").user("ada")]).agent(&tenant.agent("a").unwrap());
        eval.repeat(2).concurrency(1).run().await.unwrap();
        assert_eq!(tenant.for_user("ada").sessions(&Query::default()).await.unwrap().len(), 2);
    }
    assert_eq!(model.requests(), 4);

    for user in ["bob", "eve"] {
        let agent = runtime.for_caller(greenroom::Caller::new(user)).agent("a").unwrap();
        assert!(!trials(&Eval::new("e", [Case::new("Go.")]).agent(&agent).run().await.unwrap())[0].was_stored);
    }
}
