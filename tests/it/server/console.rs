//! The routes that the web console reads.

use std::time::Duration;

use greenroom::doctor::Doctor;
use greenroom::model::{Listener, Model, ModelError, ModelInfo, Reply, Request, ScriptedModel};
use greenroom::replay::Recording;
use greenroom::store::MemoryStore;
use greenroom::{Agent, Budget, Media, async_trait, pattern, view};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::client::{Site, Stream, answer, status};
use super::desk::{clerk, desk_with};

const PDF: &[u8] = b"%PDF-1.7\n%%EOF\n";

/// Says a few words and never ends. It tells when it has said them, and when its request is dropped.
#[derive(Clone)]
struct Endless {
    info: ModelInfo,
    has_spoken: CancellationToken,
    was_dropped: CancellationToken,
}

fn endless() -> Endless {
    Endless { info: ModelInfo::new("endless"), has_spoken: Default::default(), was_dropped: Default::default() }
}

#[async_trait]
impl Model for Endless {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn complete(&self, _: Request<'_>, listener: &dyn Listener) -> Result<Reply, ModelError> {
        let _dropped = self.was_dropped.clone().drop_guard();
        listener.text("Half a thought");
        self.has_spoken.cancel();
        std::future::pending().await
    }
}

async fn next_topic(stream: &mut Stream) -> Value {
    stream.until("topic").await
}

#[tokio::test]
async fn a_thread_waits_for_its_session_keeps_stopped_words_and_tells_of_its_deletion() {
    let model = endless();
    let site = Site::of(Agent::new("lead", model.clone())).await;
    let follow = || Stream::open(site.post("/api/live", json!({ "topics": [{ "topic": "thread", "session": "s" }] })));
    let mut live = follow().await;
    assert_eq!(next_topic(&mut live).await["status"], 404);
    let run = site.runtime.agent("lead").unwrap().session("s").run("Go.").start().await.unwrap();
    while next_topic(&mut live).await["data"]["items"].as_array().unwrap().last().unwrap()["item"]["text"]
        != "Half a thought"
    {}
    run.cancel().await.unwrap();
    run.until_ended().await.unwrap();

    let reloaded = next_topic(&mut follow().await).await;
    let stopped = json!({ "type": "reply", "agent": "lead", "text": "Half a thought", "state": "stopped" });
    assert_eq!(reloaded["data"]["items"][1]["item"], stopped);
    assert_eq!(run.session().history().await.unwrap().len(), 1, "the model is not told of it");
    let (entries, trace) = (run.session().entries().await.unwrap(), run.session().trace().await.unwrap());
    assert!(view::detail(&entries, &trace.steps()[1]).contains("── reply, stopped\nHalf a thought"));

    run.session().delete().await.unwrap();
    while next_topic(&mut live).await["status"] != 404 {}
    let too_many = json!({ "topics": vec![json!({ "topic": "agents" }); 65] });
    assert_eq!(status(site.post("/api/live", too_many)).await, 400);
}

#[tokio::test]
async fn a_diagnosis_stops_with_its_client_and_works_for_an_agent_under_a_pattern() {
    let (model, agent) = (endless(), Agent::new("lead", ScriptedModel::from_fn(|_| Reply::say("Done."))));
    let site = Site::with(MemoryStore::new(), agent, |server| server.doctor(Doctor::new(model.clone()))).await;
    site.start("s").await.until("run_finished").await;
    let asking = site.post("/api/sessions/s/diagnosis", json!({})).send();
    assert!(model.has_spoken.run_until_cancelled(asking).await.is_none());
    model.was_dropped.cancelled().await;

    let healthy = json!({
        "first_bad_step": 1, "what_went_wrong": "a", "root_cause": "b", "suggested_fix": "c", "confidence": "low",
    });
    let said = healthy.to_string();
    let site = Site::of(pattern::plan(Agent::new("lead", ScriptedModel::from_fn(move |_| Reply::say(&said))))).await;
    site.runtime.agent("lead").unwrap().session("s").run("Go.").start().await.unwrap().until_ended().await.unwrap();
    assert_eq!(answer(site.post("/api/sessions/s/diagnosis", json!({}))).await, healthy);
}

#[tokio::test]
async fn one_run_is_exported_with_the_request_that_it_made() {
    let site = Site::of(clerk().instructions("Be brief.")).await;
    let (session, mut runs) = (site.runtime.agent("clerk").unwrap().session("s"), Vec::new());
    for input in ["One.", "Two.", "Three."] {
        runs.push(session.run(input).await.unwrap().run_id);
    }
    for (index, run) in runs.into_iter().enumerate() {
        let file = site.get(&format!("/api/sessions/s/recording?run={run}")).send().await.unwrap();
        let recording = Recording::parse(&file.bytes().await.unwrap()).unwrap();
        let trace = view::Trace::of(recording.entries());
        assert_eq!(Vec::from_iter(trace.steps().iter().map(|step| step.run)), [run; 2]);
        let sent = view::request(recording.entries(), trace.steps()[1].opened).unwrap();
        assert_eq!((&*sent.manifest.unwrap().system, sent.messages.len()), ("Be brief.", 2 * index + 1));
    }
    assert_eq!(status(site.get("/api/sessions/s/recording?run=0000000000000001")).await, 404);
}

#[tokio::test]
async fn attachments_can_be_fetched_and_are_named_in_a_steps_detail() {
    let site = Site::of(clerk()).await;
    let session = site.runtime.agent("clerk").unwrap().session("s");
    session.run("Read this.").attach(Media::from_bytes(PDF).unwrap()).await.unwrap();
    let file = site.get("/api/sessions/s/attachments/1/0").send().await.unwrap();
    assert_eq!(file.headers()["content-type"], "application/octet-stream");
    assert_eq!(file.bytes().await.unwrap(), PDF);
    for place in ["1/1", "0/0", "2/0", "18446744073709551615/0"] {
        assert_eq!(status(site.get(&format!("/api/sessions/s/attachments/{place}"))).await, 404, "{place}");
    }
    let (entries, trace) = (session.entries().await.unwrap(), session.trace().await.unwrap());
    for step in trace.steps() {
        assert!(view::detail(&entries, step).contains("── attachments\napplication/pdf, 15 bytes"), "{step}");
    }
}

#[tokio::test]
async fn a_search_pages_through_its_matches_and_a_busy_session_is_not_deleted_as_idle() {
    let site = Site::of(clerk()).await;
    let clerk = site.runtime.agent("clerk").unwrap();
    for (session, input) in [("a", "Late ÖRDER 1"), ("b", "Other"), ("c", "gated örder, late")] {
        clerk.session(session).run(input).start().await.unwrap().until_waiting().await.unwrap();
    }
    let first = answer(site.get("/api/sessions?limit=1&q=Örder+LATE")).await;
    let after = first["next"].as_str().unwrap();
    let second = answer(site.get(&format!("/api/sessions?limit=1&q=Örder+LATE&after={after}"))).await;
    assert_eq!(
        json!([first["sessions"][0]["session"], second["sessions"][0]["session"], second["next"]]),
        json!(["c", "a", null])
    );

    site.runtime.until_idle().await;
    let delete = |id| status(site.request(reqwest::Method::DELETE, &format!("/api/sessions/{id}?if_idle=true")));
    assert_eq!([delete("c").await, delete("a").await], [409, 200]);
    assert_eq!([status(site.get("/api/sessions/c")).await, status(site.get("/api/sessions/a")).await], [200, 404]);
}

#[tokio::test]
async fn a_user_sees_their_own_budget_and_an_admin_everyones() {
    let day = Duration::from_secs(86_400);
    let budgets = [Budget::per_tenant(day).model_calls(9), Budget::per_user(day).model_calls(3)];
    let site =
        desk_with(|runtime| budgets.into_iter().fold(runtime, |it, budget| it.budget(budget)), |server| server).await;
    for (who, session) in [("acme/ada", "s1"), ("acme/ada", "s2"), ("acme/lin", "s3"), ("globex/kim", "s4")] {
        site.say(who, session, "Hello.").await;
    }
    let used = async |who| {
        let found = answer(site.sent_by(who, "GET /api/budgets", Value::Null)).await;
        let brief = |budget: &Value| json!([budget["user"], budget["used"]["llm_calls"], budget["model_calls"]]);
        Value::Array(found["budgets"].as_array().unwrap().iter().map(brief).collect())
    };
    assert_eq!(used("acme/ada").await, json!([["ada", 2, 3]]));
    assert_eq!(used("acme/bo/admin").await, json!([[null, 3, 9], ["bo", 0, 3], ["ada", 2, 3], ["lin", 1, 3]]));
    let rows = answer(site.sent_by("acme/ada", "GET /api/usage?by=agent&per=hour", Value::Null)).await["rows"].take();
    assert_eq!((&rows[0]["key"], rows[0]["time"].as_u64().unwrap() % 3_600_000_000), (&json!("clerk"), 0));
}
