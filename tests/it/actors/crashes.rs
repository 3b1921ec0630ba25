//! A crash at every commit of several trees at once.

use std::collections::BTreeSet;

use greenroom::model::{Reply, ScriptedModel};
use greenroom::testing::CrashTest;
use greenroom::workflow::Context;
use greenroom::{Agent, Workflow};
use serde_json::json;

use crate::fixtures::{DAY, Probe, recorder, relay, x};

#[tokio::test(start_paused = true)]
async fn no_crash_loses_repeats_or_reorders_a_message() {
    let mut test = CrashTest::new("Go.");
    while !test.is_done() {
        let sender = Workflow::new("sender", |cx: Context, _: String| async move {
            for n in 1..=3 {
                tokio::try_join!(cx.send(("left", n), "log/left", n), cx.send(("right", n), "log/right", n))?;
            }
            tokio::try_join!(cx.ask("left", "log/left", "End."), cx.ask("right", "log/right", "End."))
        });
        let recovered = test.run_next_with(sender, [Agent::new("log", recorder())]).await.unwrap();
        assert_eq!(
            (recovered.report.output.unwrap(), recovered.trees.len()),
            (json!(["1\n2\n3\nEnd.", "1\n2\n3\nEnd."]), 3)
        );
    }
    assert!(test.trials() > 40);
}

#[tokio::test(start_paused = true)]
async fn no_crash_loses_a_background_jobs_report_or_a_handoff() {
    let mut test = CrashTest::new("Go.");
    while !test.is_done() {
        let billing = ScriptedModel::from_fn(|request| {
            match request
                .messages
                .iter()
                .any(|message| message.text() == "Sent. The reply will come as a message, so do not wait for it.")
            {
                false => Reply::call("send_message", json!({ "to": "job", "message": "Export.", "reply": true })),
                true => Reply::say("Noted."),
            }
        });
        let triage = Agent::new("triage", relay([("transfer_to_billing", json!({}))]))
            .handoff(Agent::new("billing", billing).contact("job"));
        let probe = Probe::default();
        let recovered = test
            .run_next_with(triage, [Agent::new("job", relay([("gated", x("a"))])).tool(probe.gated())])
            .await
            .unwrap();
        let replies = recovered.entries.iter().filter(|entry| json!(entry)["request"]["cause"]["is_reply"] == true);
        assert_eq!(replies.map(|entry| json!(entry)["request"]["run"].to_string()).collect::<BTreeSet<_>>().len(), 1);
        assert!(&*recovered.report.agent == "billing" && probe.log().matches('+').count() <= 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_and_its_timeout_each_win_when_they_come_first() {
    let (mut test, mut answers) = (CrashTest::new("Go.").downtime(DAY * 2), BTreeSet::new());
    while !test.is_done() {
        let lead =
            Agent::new("lead", relay([("ask_agent", json!({ "to": "log", "message": "Hi.", "timeout": "1d" }))]))
                .contact("log");
        answers.insert(test.run_next_with(lead, [Agent::new("log", recorder())]).await.unwrap().report.text().unwrap());
    }
    assert_eq!(Vec::from_iter(answers), ["Hi.", "The wait for the answer timed out, and the request was cancelled."]);
}

#[tokio::test(start_paused = true)]
async fn no_crash_keeps_a_circle_of_asks_from_being_refused() {
    let mut test = CrashTest::new("Go.");
    while !test.is_done() {
        let asker =
            |name, to| Agent::new(name, relay([("ask_agent", json!({ "to": to, "message": "Well?" }))])).contact(to);
        let recovered = test.run_next_with(asker("lead", "a"), [asker("a", "b"), asker("b", "a")]).await.unwrap();
        assert!(recovered.report.text().unwrap().contains("would never end") && recovered.trees.len() == 3);
    }
}
