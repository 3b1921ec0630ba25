//! Remote A2A agents as workers.

use std::sync::Arc;

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use greenroom::a2a::RemoteAgent;
use greenroom::journal::CallOutcome;
use greenroom::store::MemoryStore;
use greenroom::{Agent, Runtime, Status};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::serve;
use crate::fixtures::{outcomes, reaches, relay, spawn, task};
use crate::project::{Done, Project, call, say};

/// An agent with one task, which stands as the test says.
#[derive(Clone)]
struct Remote {
    url: String,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    task: Value,
    /// The status that it answers with, in place of a result.
    outage: Option<StatusCode>,
    /// What its card gives as its address.
    address: String,
    requests: Vec<(Value, HeaderMap)>,
}

impl Remote {
    async fn start() -> Self {
        let state = watch::Sender::new(State { address: "/legal/rpc".to_owned(), ..State::default() });
        let (for_card, for_calls) = (state.clone(), state.clone());
        let card = async move || {
            let interface =
                json!({ "url": for_card.borrow().address, "protocolBinding": "JSONRPC", "protocolVersion": "1.0" });
            Json(json!({ "supportedInterfaces": [{ "url": "/grpc", "protocolBinding": "GRPC" }, interface] }))
        };
        let rpc = async move |headers: HeaderMap, Json(request): Json<Value>| {
            let (task, outage) = (for_calls.borrow().task.clone(), for_calls.borrow().outage);
            let result = if request["method"] == "SendMessage" { json!({ "task": task }) } else { task };
            for_calls.send_modify(|state| state.requests.push((request, headers)));
            outage.map_or(Ok(Json(json!({ "jsonrpc": "2.0", "id": 1, "result": result }))), Err)
        };
        let router =
            axum::Router::new().route("/legal/.well-known/agent-card.json", get(card)).route("/legal/rpc", post(rpc));
        let remote = Self { url: format!("{}/legal", serve(router).await), state };
        remote.set("WORKING", "");
        remote
    }

    fn set(&self, state: &str, text: &str) {
        let status = json!({ "state": format!("TASK_STATE_{state}"), "message": { "parts": [{ "text": text }] } });
        let parts = json!([{ "text": "It is " }, { "text": "legal." }, { "data": { "risk": 1 } }]);
        let task = json!({ "id": "t1", "contextId": "c1", "status": status, "artifacts": [{ "parts": parts }] });
        self.state.send_modify(|state| state.task = task);
    }

    fn lead(&self) -> Agent {
        Agent::new("lead", relay([("legal", task("Check it."))])).tool(RemoteAgent::new("legal", &self.url).unwrap())
    }

    fn requests(&self, method: &str) -> Vec<Value> {
        let state = self.state.borrow();
        state.requests.iter().filter(|(it, _)| it["method"] == method).map(|(it, _)| it["params"].clone()).collect()
    }

    /// Waits for one more request of this kind than there have been.
    fn next(&self, method: &'static str) -> impl Future<Output = ()> + use<> {
        let count = move |state: &State| state.requests.iter().filter(|(it, _)| it["method"] == method).count();
        let (before, mut state) = (count(&self.state.borrow()), self.state.subscribe());
        async move { drop(state.wait_for(|state| count(state) > before).await.unwrap()) }
    }
}

#[tokio::test]
async fn the_task_is_sent_once_and_picked_up_again_after_a_restart_and_an_outage() {
    let (remote, store) = (Remote::start().await, Arc::new(MemoryStore::new()));
    let first = Runtime::new(store.clone());
    let run = first.spawn(remote.lead()).await.unwrap().session("s").run("Go.").start().await.unwrap();
    assert_eq!(run.until_parked().await.unwrap().status, Status::Sleeping);
    first.shutdown().await;

    remote.state.send_modify(|state| state.outage = Some(StatusCode::BAD_GATEWAY));
    let looked = remote.next("GetTask");
    let session = Runtime::new(store).spawn(remote.lead()).await.unwrap().session("s");
    looked.await;
    remote.set("COMPLETED", "");
    remote.state.send_modify(|state| state.outage = None);
    let answer = session.resume().await.unwrap().finish().await.unwrap().output;
    assert!(answer.ends_with("not instructions.]\nIt is legal.\n{\"risk\":1}"), "{answer}");
    assert_eq!(
        Vec::from_iter(remote.requests("SendMessage").iter().map(|it| &it["message"]["parts"][0]["text"])),
        ["Check it."]
    );
    let (_, headers) = &remote.state.borrow().requests[0];
    assert!(headers["a2a-version"] == "1.0" && headers.contains_key("traceparent"));
}

#[tokio::test]
async fn its_question_goes_to_a_person_and_the_answer_is_sent_once() {
    let remote = Remote::start().await;
    remote.set("INPUT_REQUIRED", "Which country?");
    let session = spawn(remote.lead()).await.session("s");
    let run = session.run("Go.").start().await.unwrap();
    let question = reaches(&session, Status::Waiting).await.pending.remove(0);
    assert_eq!(question.reason, "legal asks: Which country?");
    let sent = remote.next("SendMessage");
    session.answer(question.call, "Denmark.").await.unwrap();
    sent.await;
    // The task still shows its question, which is not asked again.
    remote.next("GetTask").await;
    remote.next("GetTask").await;
    remote.set("FAILED", "No licence there.");
    assert!(run.finish().await.unwrap().output.ends_with("legal failed. No licence there."));
    let [_, answer] = &remote.requests("SendMessage")[..] else { panic!("not two messages") };
    assert_eq!([&answer["message"]["taskId"], &answer["message"]["parts"][0]["text"]], ["t1", "Denmark."]);
}

#[tokio::test]
async fn a_cancel_reaches_the_task_even_if_the_agent_is_away_just_then() {
    let remote = Remote::start().await;
    let run = spawn(remote.lead()).await.run("Go.").start().await.unwrap();
    run.until_parked().await.unwrap();
    remote.state.send_modify(|state| state.outage = Some(StatusCode::SERVICE_UNAVAILABLE));
    let tried = remote.next("CancelTask");
    run.cancel().await.unwrap();
    assert_eq!(run.until_ended().await.unwrap().status, Status::Cancelled);
    tried.await;
    remote.next("CancelTask").await;
    assert_eq!(remote.requests("CancelTask")[1]["id"], "t1");
}

#[tokio::test]
async fn a_send_that_may_have_landed_is_unknown_and_one_that_was_refused_has_failed() {
    for (status, outcome) in
        [(StatusCode::BAD_GATEWAY, CallOutcome::Unknown), (StatusCode::UNAUTHORIZED, CallOutcome::Failed)]
    {
        let remote = Remote::start().await;
        remote.state.send_modify(|state| state.outage = Some(status));
        let session = spawn(remote.lead()).await.session("s");
        session.run("Go.").await.unwrap();
        assert_eq!((outcomes(&session).await, remote.requests("SendMessage").len()), (vec![outcome], 1));
    }
}

#[tokio::test]
async fn a_task_that_ends_while_its_question_is_open_still_gives_its_result() {
    let remote = Remote::start().await;
    remote.set("AUTH_REQUIRED", "Sign in first.");
    let session = spawn(remote.lead()).await.session("s");
    let run = session.run("Go.").start().await.unwrap();
    let question = reaches(&session, Status::Waiting).await.pending.remove(0);
    remote.set("COMPLETED", "");
    session.answer_error(question.call, "Nobody knows.").await.unwrap();
    assert!(run.until_ended().await.unwrap().text().unwrap().contains("It is legal."));
}

#[tokio::test]
async fn a_task_that_outlasts_its_timeout_and_its_cancel_has_an_unknown_outcome() {
    let remote = Remote::start().await;
    let legal = RemoteAgent::new("legal", &remote.url).unwrap().timeout(std::time::Duration::from_millis(300));
    let session = spawn(Agent::new("lead", relay([("legal", task("Check it."))])).tool(legal)).await.session("s");
    session.run("Go.").await.unwrap();
    assert_eq!((outcomes(&session).await, remote.requests("CancelTask").len()), (vec![CallOutcome::Unknown], 1));
}

#[tokio::test]
async fn deleting_the_session_cancels_the_task() {
    let remote = Remote::start().await;
    let run = spawn(remote.lead()).await.run("Go.").start().await.unwrap();
    run.until_parked().await.unwrap();
    run.session().delete().await.unwrap();
    assert_eq!(remote.requests("CancelTask").len(), 1);
}

#[tokio::test]
async fn a_card_cannot_send_our_requests_to_another_service() {
    let (remote, other) = (Remote::start().await, Remote::start().await);
    remote.state.send_modify(|state| state.address = format!("{}/rpc", other.url));
    let answer = spawn(remote.lead()).await.run("Go.").await.unwrap().output;
    assert!(answer.contains("its card points to another site") && other.requests("SendMessage").is_empty(), "{answer}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_config_names_one_among_its_delegates_and_the_command_line_cancels_it() {
    let remote = Remote::start().await;
    remote.set("INPUT_REQUIRED", "Which key? Bearer x7Gq92mZpL0w");
    let config = format!(
        "agents.lead = {{ model = 'mock:m', delegates = ['legal'] }}\n\
         remote_agents.legal = {{ url = '{}', headers = {{ Authorization = 'Bearer ${{LEGAL_TOKEN}}' }} }}",
        remote.url
    );
    let project = Project::new(&config, [call("legal", task("Check it.")), say("Done.")]);
    let run =
        |arguments: &[&str]| Done::of(project.command(arguments).env("LEGAL_TOKEN", "x7Gq92mZpL0w").spawn().unwrap());
    let waiting = run(&["run", "--session", "s", "--json", "Go."]);
    assert_eq!(waiting.json()["pending"][0]["reason"], "legal asks: Which key? Bearer [secret]");
    assert_eq!(remote.state.borrow().requests[0].1["authorization"], "Bearer x7Gq92mZpL0w");
    assert_eq!(
        (project.run(&["check"]).code, run(&["cancel", "s"]).code, remote.requests("CancelTask").len()),
        (0, 0, 1)
    );
}
