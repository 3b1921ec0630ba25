//! A server on a free port, and a client for it.

use std::time::Duration;

use greenroom::server::Server;
use greenroom::store::{MemoryStore, Store};
use greenroom::{Agent, Runtime};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub(super) struct Site {
    pub(super) runtime: Runtime,
    pub(super) url: String,
    _serving: JoinSet<()>,
}

impl Site {
    pub(super) async fn of(agent: impl Into<Agent>) -> Self {
        Self::with(MemoryStore::new(), agent, |server| server).await
    }

    pub(super) async fn with(store: impl Store, agent: impl Into<Agent>, set: impl FnOnce(Server) -> Server) -> Self {
        let runtime = Runtime::builder(store).max_queued(2).build();
        let server = set(Server::new(runtime.clone(), runtime.spawn(agent).await.unwrap()));
        Self::serving(runtime, server.router()).await
    }

    pub(super) async fn serving(runtime: Runtime, router: axum::Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, mut serving) = (format!("http://{}", listener.local_addr().unwrap()), JoinSet::new());
        serving.spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { runtime, url, _serving: serving }
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        #[allow(deprecated, reason = "it is the provider that the library uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(60));
        client.build().unwrap().request(method, format!("{}{path}", self.url))
    }

    pub(super) fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub(super) fn post(&self, path: &str, body: Value) -> RequestBuilder {
        self.request(Method::POST, path).json(&body)
    }

    /// Starts a run, and follows its session from the beginning.
    pub(super) async fn start(&self, session: &str) -> Stream {
        assert_eq!(status(self.post(&format!("/api/sessions/{session}/runs"), json!({ "input": "Go." }))).await, 202);
        Stream::open(self.get(&format!("/api/sessions/{session}/events"))).await
    }
}

pub(super) async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

/// The body of a request that must succeed.
pub(super) async fn answer(request: RequestBuilder) -> Value {
    let response = request.send().await.unwrap();
    assert!(response.status().is_success(), "{:?}", response.text().await);
    response.json().await.unwrap()
}

/// The status and the text of a refusal.
pub(super) async fn refusal(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json::<Value>().await.unwrap()["error"].as_str().unwrap().to_owned())
}

#[derive(Debug, PartialEq)]
pub(super) struct Frame {
    pub(super) id: Option<u64>,
    pub(super) name: String,
    pub(super) data: Value,
}

pub(super) struct Stream {
    pub(super) response: Response,
    unread: Vec<u8>,
}

impl Stream {
    pub(super) async fn open(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream", "{response:?}");
        Self { response, unread: Vec::new() }
    }

    pub(super) async fn next(&mut self) -> Option<Frame> {
        loop {
            let Some(end) = memchr::memmem::find(&self.unread, b"\n\n") else {
                self.unread.extend(self.response.chunk().await.unwrap()?);
                continue;
            };
            let text = String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap();
            let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
            if let Some((name, data)) = field("event: ").zip(field("data: ")) {
                let id = field("id: ").map(|id| id.parse().unwrap());
                return Some(Frame { id, name: name.to_owned(), data: serde_json::from_str(data).unwrap() });
            }
        }
    }

    /// The frames up to the first that has this name or holds an entry of this type.
    pub(super) async fn through(&mut self, kind: &str) -> Vec<Frame> {
        let mut frames = Vec::<Frame>::new();
        while frames.last().is_none_or(|last| last.name != kind && last.data["type"] != kind) {
            frames.push(self.next().await.unwrap_or_else(|| panic!("no {kind} in {frames:#?}")));
        }
        frames
    }

    pub(super) async fn until(&mut self, kind: &str) -> Value {
        self.through(kind).await.pop().unwrap().data
    }
}
