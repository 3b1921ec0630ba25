use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::knowledge::{Embedder, Knowledge, Purpose};
use crate::model::{Api, Price, Provider, Reply, ScriptedModel};
use crate::store::MemoryStore;
use crate::view::{StepKind, Trace};
use crate::{Agent, Cost, Limits, Runtime};

/// A server with one route, and the bodies that it was sent.
struct Server {
    provider: Provider,
    seen: Arc<Mutex<Vec<Value>>>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

type Answer = Result<Value, (u16, &'static str)>;

impl Server {
    async fn start(api: Api, path: &str, answer: fn(&Value) -> Answer) -> Self {
        let (listener, seen) =
            (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let provider = Provider::new("mock", api, format!("http://{}", listener.local_addr().unwrap()));
        let log = seen.clone();
        let handler = move |headers: HeaderMap, Json(body): Json<Value>| async move {
            assert!(headers.get("x-goog-api-key").or(headers.get("authorization")).unwrap().as_bytes().ends_with(b"k"));
            let refusal = |(status, message)| {
                (StatusCode::from_u16(status).unwrap(), Json(json!({ "error": { "message": message } })))
            };
            let answer = answer(&body).map(Json).map_err(refusal);
            log.lock().push(body);
            answer
        };
        let task = tokio::spawn(axum::serve(listener, Router::new().route(path, post(handler))).into_future());
        Self { provider: provider.api_key("k").max_retries(0), seen, _task: AbortOnDropHandle::new(task) }
    }

    async fn embedder(answer: fn(&Value) -> Answer) -> (Self, RemoteEmbedder) {
        let server = Self::start(Api::OpenAiChat, "/v1/embeddings", answer).await;
        let embedder = RemoteEmbedder::new(server.provider.clone(), "m").unwrap();
        (server, embedder)
    }

    /// The size of each batch since the last time.
    fn batches(&self) -> Vec<usize> {
        self.seen.lock().drain(..).map(|body| lengths(&body["input"]).len()).collect()
    }
}

fn lengths(texts: &Value) -> Vec<usize> {
    texts.as_array().unwrap().iter().map(|text| text.as_str().unwrap().len()).collect()
}

/// Each text's length as its vector, last first.
fn vectors(body: &Value) -> Answer {
    let data = lengths(&body["input"]).into_iter().enumerate().rev();
    Ok(json!({ "data": data.map(|(n, length)| json!({ "index": n, "embedding": [length] })).collect::<Vec<_>>() }))
}

async fn embed(embedder: &RemoteEmbedder, lengths: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let texts: Vec<_> = lengths.into_iter().map(|length| "x".repeat(length)).collect();
    embedder.embed(&texts, Purpose::Document).await.unwrap().iter().map(|vector| vector[0] as usize).collect()
}

#[tokio::test]
async fn a_long_text_is_cut_and_costs_later_batches_nothing() {
    let (server, embedder) = Server::embedder(|body| match lengths(&body["input"]).into_iter().max() {
        Some(501..) => Err((500, "input (802 tokens) is too large to process")),
        _ => vectors(body),
    })
    .await;
    assert_eq!(embed(&embedder, [1, 2, 3, 900, 5]).await, [1, 2, 3, 400, 5]);
    server.batches();
    embed(&embedder, 1..=100).await;
    assert_eq!(server.batches(), [100]);
}

#[tokio::test]
async fn a_refused_batch_is_halved_and_its_size_is_remembered() {
    let (server, embedder) = Server::embedder(|body| match lengths(&body["input"]).len() {
        11.. => Err((400, "batch size is invalid, it should not be larger than 10.")),
        _ => vectors(body),
    })
    .await;
    assert_eq!(embed(&embedder, 1..=40).await, Vec::from_iter(1..=40));
    assert_eq!(server.batches(), [40, 20, 10, 10, 10, 10]);
    embed(&embedder.clone(), 1..=25).await;
    assert_eq!(server.batches(), [10, 10, 5]);
}

#[tokio::test]
async fn a_bad_key_is_not_tried_again_with_less() {
    let (server, embedder) = Server::embedder(|_| Err((401, "Incorrect API key"))).await;
    assert!(embedder.embed(&vec!["x".repeat(500); 8], Purpose::Document).await.is_err());
    assert_eq!(server.batches(), [8]);
}

#[tokio::test]
async fn gemini_is_asked_in_its_own_shape() {
    let path = "/v1beta/models/gemini-embedding-001:batchEmbedContents";
    let server = Server::start(Api::Gemini, path, |_| Ok(json!({ "embeddings": [{ "values": [0.5, 1] }] }))).await;
    let embedder = RemoteEmbedder::new(server.provider.clone(), "gemini-embedding-001").unwrap();
    assert_eq!(embedder.embed(&["hi".into()], Purpose::Query).await.unwrap(), [[0.5, 1.0]]);
    let (model, content) = ("models/gemini-embedding-001", json!({ "parts": [{ "text": "hi" }] }));
    let request = json!({ "model": model, "content": content, "taskType": "RETRIEVAL_QUERY" });
    assert_eq!(*server.seen.lock(), [json!({ "requests": [request] })]);
}

#[tokio::test]
async fn a_rerankers_scores_are_matched_by_index_and_must_be_complete() {
    let server = Server::start(Api::OpenAiChat, "/v1/rerank", |body| {
        let scores = lengths(&body["documents"]).into_iter().enumerate().rev().skip(usize::from(body["model"] == "lossy"));
        Ok(json!({ "results": scores.map(|(n, length)| json!({ "index": n, "relevance_score": length })).collect::<Vec<_>>() }))
    })
    .await;
    let knowledge = Knowledge::in_memory();
    knowledge.add([("short", "Refunds."), ("long", "Refunds are made by card.")]).await.unwrap();
    let with = |model| knowledge.clone().reranker(RemoteReranker::new(server.provider.clone(), model).unwrap());

    let hits = with("m").search("refunds", 5).await.unwrap();
    assert_eq!(hits.iter().map(|hit| (&*hit.source, hit.score)).collect::<Vec<_>>(), [("long", 25.0), ("short", 8.0)]);
    let documents = ["Refunds.", "Refunds are made by card."];
    assert_eq!(*server.seen.lock(), [json!({ "model": "m", "query": "refunds", "documents": documents })]);
    let error = with("lossy").search("refunds", 5).await.unwrap_err().to_string();
    assert_eq!(error, "the reranker failed: it did not score each of 2 passages once");
}

#[tokio::test]
async fn every_request_behind_a_search_or_a_memory_counts_in_the_run() {
    let billed =
        |body: &Value| vectors(body).map(|reply| json!({ "data": reply["data"], "usage": { "prompt_tokens": 1000 } }));
    let embeddings = Server::start(Api::OpenAiChat, "/v1/embeddings", billed).await;
    let rerank =
        Server::start(Api::OpenAiChat, "/v1/rerank", |_| Ok(json!({ "data": [{ "index": 0, "score": 1 }] }))).await;
    let helper = |says: &'static str| ScriptedModel::from_fn(move |_| Reply::say(says)).named("helper");
    let knowledge = Knowledge::in_memory()
        .embedder(RemoteEmbedder::new(embeddings.provider.clone(), "priced").unwrap().price(Price::new(2.0, 0.0)))
        .reranker(RemoteReranker::new(rerank.provider.clone(), "unpriced").unwrap())
        .rewrite_with(helper("[]"));
    knowledge.add([("a", "Refunds take 14 days.")]).await.unwrap();

    let model = ScriptedModel::new().call("remember", json!({ "content": "I like tea" })).say("Noted.");
    let agent = Agent::new("lead", model).memory(knowledge.memory().writer(helper(r#"["Likes tea"]"#)));
    let runtime = Runtime::builder(MemoryStore::new()).build();
    let session = runtime
        .spawn(agent.knowledge(knowledge).limits(Limits::default().cost(Cost::usd(1.0))))
        .await
        .unwrap()
        .session("s");
    let usage = session.run("Refunds?").await.unwrap().usage;

    let trace = Trace::of(&session.entries().await.unwrap());
    let requests = trace.steps().iter().filter(|step| step.kind == StepKind::Request).collect::<Vec<_>>();
    let expected =
        ["rewrite helper", "embeddings mock:priced", "rerank mock:unpriced", "memory helper", "embeddings mock:priced"];
    assert_eq!(requests.iter().map(|step| format!("{} {}", step.input, step.name)).collect::<Vec<_>>(), expected);
    assert_eq!((requests[2].usage.input_tokens, usage.llm_calls, usage.cost), (6, 7, Some(Cost::usd(0.004))));
    assert_eq!(usage, trace.steps()[0].usage);
}

#[tokio::test]
async fn a_cost_limit_is_refused_when_the_rewriter_or_the_writer_has_no_price() {
    let unpriced = || Provider::new("own", Api::OpenAiChat, "http://127.0.0.1:1").model("m").unwrap();
    let agent = || Agent::new("lead", ScriptedModel::new()).limits(Limits::default().cost(Cost::usd(1.0)));
    let knowledge = Knowledge::in_memory();
    for agent in
        [agent().memory(knowledge.memory().writer(unpriced())), agent().knowledge(knowledge.rewrite_with(unpriced()))]
    {
        let error = Runtime::builder(MemoryStore::new()).build().spawn(agent).await.err().unwrap();
        assert!(error.to_string().contains("the price of own:m is unknown"), "{error}");
    }
}
