//! Clients that idle, stall or send too much cost the others nothing.

use std::time::Duration;

use greenroom::server::Server;
use greenroom::store::MemoryStore;
use greenroom::{Agent, Runtime};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::client::{Site, answer, refusal, status};
use crate::fixtures::{MINUTE, recorder};

async fn send(address: &str, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address.trim_start_matches("http://")).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

async fn read_through(stream: &mut TcpStream, wanted: &str) {
    let mut seen = Vec::new();
    while !String::from_utf8_lossy(&seen).contains(wanted) {
        assert!(timeout(MINUTE, stream.read_buf(&mut seen)).await.unwrap().unwrap() > 0, "it closed before {wanted}");
    }
}

#[tokio::test]
async fn at_the_limit_idle_connections_make_way_and_streams_stay() {
    let runtime = Runtime::new(MemoryStore::new());
    let log = runtime.spawn(Agent::new("log", recorder())).await.unwrap();
    log.session("s").run("Before.").await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let _serving =
        tokio::spawn(Server::new(runtime, log.clone()).max_connections(3).serve(listener, std::future::pending()));

    let mut events = send(&address, "GET /api/sessions/s/events HTTP/1.1\r\nhost: localhost\r\n\r\n").await;
    read_through(&mut events, "Before.").await;
    let (mut oldest, _newer) = (send(&address, "GET /hea").await, send(&address, "GET /hea").await);
    read_through(&mut send(&address, "GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n").await, "healthy").await;
    assert!(matches!(timeout(MINUTE, oldest.read(&mut [0])).await.unwrap(), Ok(0) | Err(_)));
    log.session("s").run("After.").await.unwrap();
    read_through(&mut events, "After.").await;
}

#[tokio::test]
async fn large_bodies_wait_for_room_and_small_ones_do_not() {
    let site = Site::of(Agent::new("log", recorder())).await;
    let head = format!("POST /api/sessions/s/runs HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", 32 << 20);
    let mut stalled = Vec::new();
    for _ in 0..8 {
        // More than the system buffers, so the server has begun to read it.
        stalled.push(send(&site.url, &format!("{head}{}", " ".repeat(16 << 20))).await);
    }
    let input = |bytes| status(site.post("/api/sessions/other/runs", json!({ "input": "x".repeat(bytes) })));
    let mut large = std::pin::pin!(input(100_000));
    assert!(timeout(Duration::from_millis(300), &mut large).await.is_err());
    assert_eq!(input(10).await, 202);
    stalled.pop();
    assert_eq!(large.await, 202);
}

#[tokio::test]
async fn an_error_quotes_little_of_its_request() {
    let site = Site::of(Agent::new("log", recorder())).await;
    let (code, text) = refusal(site.post("/api/sessions/s/runs", json!({ "k".repeat(100_000): 1 }))).await;
    assert!(code == 422 && text.len() < 1000 && text.contains("expected one of"), "{code}: {}", text.len());
}

#[cfg(all(unix, feature = "sqlite"))]
#[tokio::test]
async fn health_fails_with_the_store_and_names_no_path() {
    let folder = tempfile::tempdir().unwrap();
    let store = greenroom::store::SqliteStore::open(folder.path().join("private.db")).unwrap();
    let site = Site::with(store, Agent::new("log", recorder()), |server| server).await;
    assert_eq!(answer(site.get("/health")).await, json!({ "status": "healthy" }));
    folder.close().unwrap();
    assert_eq!(status(site.post("/api/sessions/s/runs", json!({ "input": "Go." }))).await, 500);
    let response = site.get("/health").send().await.unwrap();
    assert_eq!(response.status(), 503);
    let body: Value = response.json().await.unwrap();
    assert!(body["status"] == "unhealthy" && !body.to_string().contains("private"), "{body}");
}
