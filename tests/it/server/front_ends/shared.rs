//! What holds in every protocol.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use greenroom::model::{ModelError, ModelErrorKind, Reply, ScriptedModel};
use greenroom::server::AuthError;
use greenroom::store::MemoryStore;
use greenroom::workflow::Context;
use greenroom::{Agent, Budget, Message, Workflow};
use serde_json::{Value, json};

use super::{ADA, PROTOCOLS, Stumbling, events, first, no_secrets, parse_events, read_until, words};
use crate::fixtures::{DAY, MINUTE, Probe, relay, task, x};
use crate::server::client::{Site, answer, status};
use crate::server::desk::{caller, desk, desk_with};

#[tokio::test]
async fn a_message_that_is_posted_again_runs_once_and_streams_the_same_answer() {
    for protocol in PROTOCOLS {
        let probe = Probe::default();
        let site =
            Site::of(Agent::new("clerk", relay([("pay", json!({ "x": "a", "hold": true }))])).tool(probe.pay())).await;
        drop(site.chat(ADA, protocol, "s", "Pay.").send().await.unwrap());
        probe.started("a").await;
        let during = site.chat(ADA, protocol, "s", "Pay.").send().await.unwrap();
        probe.release();
        assert_eq!(words(&parse_events(&during.text().await.unwrap())), "<a>", "{protocol}");
        assert_eq!(words(&events(site.chat(ADA, protocol, "s", "Pay.")).await), "<a>", "{protocol}");
        assert_eq!(probe.log(), "+a -a", "{protocol}");
    }
}

#[tokio::test]
async fn a_retry_carries_on_a_run_that_a_provider_ended() {
    for protocol in ["ai-sdk", "ag-ui", "openai"] {
        let (probe, has_failed) = (Probe::default(), AtomicBool::new(false));
        let model = ScriptedModel::try_from_fn(move |request| match request.messages.last().unwrap() {
            Message::User(_) => Ok(Reply::call("pay", x("a"))),
            _ if has_failed.swap(true, Ordering::SeqCst) => Ok(Reply::say("Paid.")),
            _ => Err(ModelError::new(ModelErrorKind::Permanent, "the key is wrong")),
        });
        let site = Site::of(Agent::new("clerk", model).tool(probe.pay())).await;
        let failed = events(site.chat(ADA, protocol, "s", "Pay.")).await;
        assert!(failed.last().unwrap().to_string().contains("the key is wrong"), "{failed:?}");
        let retried = events(site.chat(ADA, protocol, "s", "Pay.")).await;
        assert_eq!((words(&retried), probe.log()), ("Paid.".into(), "+a -a".into()), "{retried:?}");
    }
}

#[tokio::test]
async fn nothing_that_an_output_guardrail_blocks_is_streamed() {
    let worker = Agent::new("worker", ScriptedModel::new().say("It is swordfish."));
    let model = ScriptedModel::new().call("worker", task("Look.")).say("I say swordfish too.");
    let site = Site::of(Agent::new("clerk", model).delegate(worker).output_guardrail(no_secrets())).await;
    for protocol in PROTOCOLS {
        let text = json!(events(site.chat(ADA, protocol, protocol, "Tell me.")).await).to_string();
        assert!(text.contains("a guardrail blocked") && !text.contains("swordfish"), "{text}");
    }
}

#[tokio::test]
async fn text_that_is_void_is_taken_back_as_each_protocol_can() {
    for (protocol, taken_back) in [
        ("ai-sdk", r#"{"type":"reset-step"}"#),
        ("ag-ui", r#"{"type":"MESSAGES_SNAPSHOT","messages":[{"id":"m","role":"user","content":"Go."}]}"#),
        ("openai", "[This reply starts again.]"),
        ("a2a", r#""parts":[{"text":""}]},"append":false"#),
    ] {
        let (model, mut read) = (Stumbling::new(), String::new());
        let site = Site::of(Agent::new("clerk", model.clone())).await;
        let mut response = site.chat(ADA, protocol, "s", "Go.").send().await.unwrap();
        read_until(&mut response, &mut read, "False start").await;
        model.released.send_replace(true);
        let rest = response.text().await.unwrap();
        assert!(rest.split_once(taken_back).is_some_and(|(_, then)| then.contains("Done.")), "{rest}");
    }
}

#[tokio::test]
async fn a_workflows_answer_is_streamed() {
    let workflow = Workflow::new("clerk", |cx: Context, input: String| async move {
        Ok(cx.run("draft", "writer", input).await?.to_uppercase())
    });
    let site = Site::of(workflow.agent(Agent::new("writer", ScriptedModel::new().say("a draft")))).await;
    for protocol in PROTOCOLS {
        assert_eq!(words(&events(site.chat(ADA, protocol, protocol, "Write.")).await), "A DRAFT", "{protocol}");
    }
}

#[tokio::test]
async fn a_call_that_waits_for_another_role_is_not_asked_about_and_the_stream_waits() {
    for (protocol, notice) in [("ai-sdk", "data-pending"), ("ag-ui", r#""name":"pending""#), ("a2a", "needs approval")]
    {
        let (site, mut read) = (desk().await, String::new());
        let mut response = site.chat(ADA, protocol, "s", "refund").send().await.unwrap();
        read_until(&mut response, &mut read, notice).await;
        let call = answer(site.sent_by(ADA, "GET /api/sessions/s", Value::Null)).await["pending"][0]["call"].clone();
        let line = format!("POST /api/sessions/s/approvals/{}", call.as_str().unwrap());
        answer(site.sent_by("acme/max/manager", &line, json!({ "approved": true }))).await;
        read += &response.text().await.unwrap();
        assert_eq!(words(&parse_events(&read)), "refund <refund>", "{read}");
        assert!(["approval-request", "interrupt", "INPUT_REQUIRED"].iter().all(|ask| !read.contains(ask)), "{read}");
    }
}

#[tokio::test]
async fn a_stream_that_waits_for_another_role_ends_when_the_runtime_stops() {
    let site = desk().await;
    let mut response = site.chat(ADA, "ai-sdk", "s", "refund").send().await.unwrap();
    read_until(&mut response, &mut String::new(), "data-pending").await;
    site.runtime.shutdown().await;
    assert_eq!(super::kinds(&parse_events(&response.text().await.unwrap())), "error");
}

#[tokio::test]
async fn an_admin_is_not_asked_for_another_systems_result_and_cancels_no_run_by_writing() {
    let site = desk().await;
    site.say(ADA, "other", "confirm").await;
    for (session, said) in [("own", "credit"), ("own", "Hello."), ("other", "Hello.")] {
        let mut response = site.chat("acme/bo/admin", "ai-sdk", session, said).send().await.unwrap();
        read_until(&mut response, &mut String::new(), "data-pending").await;
    }
    assert!(site.settled().await.iter().all(|head| head.summary.pending.len() == 1 && head.summary.queued == 1));
}

#[tokio::test]
async fn a_new_message_cancels_a_run_that_waits_for_its_writer_and_an_old_one_does_not() {
    for protocol in ["ai-sdk", "ag-ui"] {
        let site = desk().await;
        let states = async || {
            let runs = site.runtime.for_tenant("acme").session("s").runs(9, None).await.unwrap().runs;
            Vec::from_iter(runs.iter().map(|report| report.status.as_str()))
        };
        for said in ["Hello.", "confirm", "Hello."] {
            events(site.chat(ADA, protocol, "s", said)).await;
        }
        assert_eq!(states().await, ["waiting", "completed"]);
        assert!(words(&events(site.chat(ADA, protocol, "s", "Never mind.")).await).ends_with("Never mind."));
        assert_eq!(states().await, ["completed", "cancelled", "completed"]);
    }
}

#[tokio::test]
async fn a_session_is_closed_to_other_users_and_apart_in_each_tenant() {
    let site = desk().await;
    site.say(ADA, "s", "question private").await;
    let before = site.settled().await;
    for protocol in PROTOCOLS {
        let response = site.chat("acme/lin", protocol, "s", "Hello.").send().await.unwrap();
        let (code, body) = (response.status().as_u16(), response.json::<Value>().await.unwrap());
        assert!(code == 404 || body["error"]["code"] == -32001, "{protocol}: {body}");
    }
    assert_eq!(status(site.sent_by("acme/lin", "GET /ai-sdk/clerk/s/stream", Value::Null)).await, 204);
    first(&events(site.sent_by(ADA, "GET /ai-sdk/clerk/s/stream", Value::Null)).await, "tool-input-available");
    assert_eq!(site.settled().await, before);
    for protocol in PROTOCOLS {
        assert_eq!(words(&events(site.chat(&format!("{protocol}/ada"), protocol, "s", "Hello.")).await), "Hello.");
    }
}

#[tokio::test]
async fn budgets_stream_limits_and_the_list_of_agents_apply() {
    let spent = desk_with(|runtime| runtime.budget(Budget::per_user(DAY).model_calls(1)), |server| server).await;
    spent.say(ADA, "first", "Hello.").await;
    let full = desk_with(|runtime| runtime, |server| server.max_streams(0)).await;
    let listed = Site::with(MemoryStore::new(), Agent::new("lead", ScriptedModel::new()), |server| {
        server.authenticate(crate::server::desk::by_header).caller_agents(["lead"])
    });
    let listed = listed.await;
    listed.runtime.spawn(crate::server::desk::clerk()).await.unwrap();
    for protocol in PROTOCOLS {
        for (site, expected) in [(&spent, 429), (&full, 429), (&listed, 404)] {
            assert_eq!(status(site.chat(ADA, protocol, protocol, "Hello.")).await, expected, "{protocol}");
        }
    }
    assert_eq!(spent.settled().await.len(), 1);
    let models = answer(listed.sent_by(ADA, "GET /v1/models", Value::Null)).await;
    assert_eq!(Vec::from_iter(models["data"].as_array().unwrap().iter().map(|model| &model["id"])), ["lead"]);
}

#[tokio::test]
async fn a_stream_says_why_it_ends_before_its_run() {
    for (protocol, is_revoked) in itertools::iproduct!(PROTOCOLS, [false, true]) {
        let (is_signed_in, mut read) = (Arc::new(AtomicBool::new(true)), String::new());
        let flag = is_signed_in.clone();
        let check = move |_| {
            std::future::ready(
                flag.load(Ordering::SeqCst).then(|| caller(ADA)).ok_or(AuthError::unauthorized("expired")),
            )
        };
        let agent = Agent::new("clerk", Stumbling::new());
        let site = Site::with(MemoryStore::new(), agent, |server| server.authenticate(check)).await;
        let mut response = site.chat(ADA, protocol, "s", "Go.").timeout(DAY).send().await.unwrap();
        read_until(&mut response, &mut read, "False start").await;
        if is_revoked {
            is_signed_in.store(false, Ordering::SeqCst);
            super::skip(MINUTE).await;
        } else {
            site.runtime.shutdown().await;
        }
        let last = parse_events(&response.text().await.unwrap()).pop().unwrap();
        assert!(last["type"] == "error" || last["type"] == "RUN_ERROR" || last["error"].is_object(), "{last}");
        assert_eq!(last.to_string().contains("credentials"), is_revoked, "{last}");
    }
}

#[tokio::test]
async fn a_message_that_is_queued_before_the_earlier_run_asks_cancels_that_run_too() {
    for protocol in ["ai-sdk", "ag-ui"] {
        let probe = Probe::default();
        let model = ScriptedModel::new().call("pay", crate::fixtures::held("a")).call("gated", x("b")).say("Dropped.");
        let site = Site::of(Agent::new("clerk", model).tools([probe.pay(), probe.gated()])).await;
        drop(site.chat(ADA, protocol, "s", "Pay.").send().await.unwrap());
        probe.started("a").await;
        let second = site.chat(ADA, protocol, "s", "Stop.").send().await.unwrap();
        probe.release();
        assert_eq!(
            (words(&parse_events(&second.text().await.unwrap())), probe.log()),
            ("Dropped.".into(), "+a -a".into())
        );
    }
}
