//! Reaching one worker of a run.

use greenroom::model::{Reply, ScriptedModel};
use greenroom::{Agent, Error, Media, MemberId, Message};
use schemars::JsonSchema;
use serde_json::json;

use crate::fixtures::{Probe, held, in_order, recorder, relay, results, spawn, task, turn};

#[tokio::test(start_paused = true)]
async fn one_worker_is_steered_and_another_cancelled_while_their_parent_goes_on() {
    let probe = Probe::default();
    let model = ScriptedModel::from_fn(|request| match turn(request) {
        0 => Reply::call("look", held(&request.messages[0].text())),
        _ => Reply::say(request.messages.last().unwrap().text()),
    });
    let lead = Agent::new("lead", relay([("worker", task("a")), ("worker", task("b"))]))
        .delegate(Agent::new("worker", model).tool(probe.look()));
    let run = spawn(lead).await.run("Go.").start().await.unwrap();
    probe.started("b").await;
    let (session, [a, b]) = (run.session(), ["4.0", "4.1"].map(|id| MemberId(id.parse().unwrap())));
    session.steer_worker(a, "Hurry.").await.unwrap();
    session.cancel_worker(b).await.unwrap();
    for late in [session.cancel_worker(b).await, session.steer_worker(b, "Hurry.").await] {
        assert!(matches!(late, Err(Error::NotRunning(_))));
    }
    probe.release();
    assert!(run.finish().await.unwrap().output.contains("stopped part-way"));
    assert_eq!(results(session).await.last().unwrap().1, "Hurry.");
}

#[tokio::test]
async fn a_typed_worker_is_called_with_its_own_schema() {
    #[derive(JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    struct Incident {
        disk: u8,
    }
    let lead = |arguments| {
        Agent::new("lead", relay([("fixer", arguments)])).delegate(Agent::new("fixer", recorder()).input::<Incident>())
    };
    assert_eq!(lead(json!({ "disk": 1 })).run("Go.").await.unwrap().output, r#"{"disk":1}"#);
    assert!(lead(task("Fix it.")).run("Go.").await.unwrap().output.starts_with("Invalid arguments"));
}

#[tokio::test]
async fn a_worker_gets_attachments_only_if_it_takes_them() {
    for takes in [false, true] {
        let (model, asked) = in_order([Reply::say("Seen.")]);
        let worker = if takes { Agent::new("worker", model).takes_attachments() } else { Agent::new("worker", model) };
        let scan = Media::from_url("https://example.com/scan.pdf").unwrap();
        Agent::new("lead", relay([("worker", task("Read."))])).delegate(worker).run("Go.").attach(scan).await.unwrap();
        assert!(
            matches!(&asked.lock()[0].messages[0], Message::User(input) if input.media.len() == usize::from(takes))
        );
    }
}
