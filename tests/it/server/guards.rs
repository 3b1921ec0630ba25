//! Who is kept out, the limits, and the spec.

use greenroom::model::ScriptedModel;
use greenroom::server::{ServeError, Server, Token};
use greenroom::store::MemoryStore;
use greenroom::{Agent, Runtime};
use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::client::{Site, answer, refusal, status};
use crate::fixtures::{Probe, held};

const TOKEN: &str = "a-token-for-the-guard-tests";

fn lead() -> Agent {
    Agent::new("lead", ScriptedModel::new().call("look", held("a"))).tool(Probe::default().look())
}

#[tokio::test]
async fn without_a_token_only_the_servers_own_pages_get_in() {
    let site = Site::with(MemoryStore::new(), lead(), |server| server.allow_host("proxy.test")).await;
    for (header, value, expected) in [
        ("host", "LOCALHOST:8000", 200),
        ("host", "[::1]:8000", 200),
        ("host", "proxy.test:8443", 200),
        ("host", "localhost.elsewhere.test", 403),
        ("host", "127.0.0.1.elsewhere.test", 403),
        ("origin", &site.url, 200),
        ("origin", "https://proxy.test", 200),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
    ] {
        assert_eq!(status(site.get("/api/sessions").header(header, value)).await, expected, "{header}: {value}");
    }
}

#[tokio::test]
async fn with_a_token_every_api_route_needs_it() {
    let site = Site::with(MemoryStore::new(), lead(), |server| server.token(Token::new(TOKEN).unwrap())).await;
    let spec = answer(site.get("/openapi.json")).await;
    let paths = spec["paths"].as_object().unwrap();
    assert!(paths.len() > 25);
    for (path, methods) in paths.iter().filter(|(path, _)| *path != "/health") {
        for method in methods.as_object().unwrap().keys() {
            let request = || site.request(method.to_uppercase().parse().unwrap(), &path.replace(['{', '}'], ""));
            assert_eq!(status(request()).await, 401, "{path}");
            assert_eq!(status(request().bearer_auth(&TOKEN[1..])).await, 401, "{path}");
            assert!(![401, 405].contains(&status(request().bearer_auth(TOKEN)).await), "{path}");
        }
    }
    let page = site.get("/").header("host", "agents.test").send().await.unwrap();
    assert!(
        page.status() == 200 && page.headers()["content-security-policy"].as_bytes().starts_with(b"default-src 'none'")
    );
}

#[test]
fn an_open_address_needs_a_strong_token() {
    let everywhere = "0.0.0.0:8000".parse().unwrap();
    assert!(matches!(Server::check_address(everywhere, None), Err(ServeError::Exposed(_))));
    assert!(Server::check_address(everywhere, Some(&Token::new(TOKEN).unwrap())).is_ok());
    for weak in ["", "secret", "sixteen letters and spaces"] {
        assert!(matches!(Token::new(weak), Err(ServeError::WeakToken)), "{weak}");
    }
}

#[tokio::test]
async fn bodies_queues_and_streams_have_limits() {
    let site = Site::with(MemoryStore::new(), lead(), |server| server.max_streams(1)).await;
    let submit = |input: &str| site.post("/api/sessions/s/runs", json!({ "input": input }));
    assert_eq!(refusal(submit(&"a".repeat((8 << 20) + 1))).await.0, 413);

    // The refusal comes before any of the body is sent.
    let mut socket = tokio::net::TcpStream::connect(site.url.trim_start_matches("http://")).await.unwrap();
    let head = "POST /api/sessions/s/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 33554433\r\n\r\n";
    socket.write_all(head.as_bytes()).await.unwrap();
    let mut line = [0; 12];
    socket.read_exact(&mut line).await.unwrap();
    assert_eq!(&line, b"HTTP/1.1 413");

    let mut only = site.start("s").await;
    only.until("call_started").await;
    assert_eq!(
        [status(submit("Two.")).await, status(submit("Three.")).await, status(submit("Four.")).await],
        [202, 202, 429]
    );
    assert_eq!(refusal(site.get("/api/sessions/s/events")).await.0, 429);
    answer(site.request(Method::DELETE, "/api/sessions/s")).await;
    while only.next().await.is_some() {}
    site.start("t").await.until("run_started").await;
}

#[tokio::test]
async fn every_refusal_is_json_that_names_the_cause() {
    let site = Site::of(lead()).await;
    for (request, expected, cause) in [
        (site.get("/api/nothing"), 404, "no such route"),
        (site.get("/api/chat/stream"), 405, "GET"),
        (site.get("/api/sessions/%00"), 400, "session id"),
        (site.get("/api/sessions?status=sleepy"), 422, "sleepy"),
        (site.get("/api/sessions?after=x"), 400, "`after`"),
        (site.post("/api/sessions/s/runs", json!({ "input": "Go.", "agnet": "lead" })), 422, "agnet"),
        (site.post("/api/sessions/s/runs", json!({ "input": "Go.", "agent": "ghost" })), 400, "ghost"),
        (site.post("/api/sessions/s/approvals/x", json!({ "approved": true })), 400, "call id"),
    ] {
        let (status, text) = refusal(request).await;
        assert!(status == expected && text.contains(cause), "{status} {text}");
    }
    let saved_on_windows = site.request(Method::POST, "/api/sessions/s/runs").body("\u{feff}{\"input\": \"Go.\"}\r\n");
    assert_eq!(status(saved_on_windows).await, 202);
}

#[tokio::test]
async fn a_host_mounts_the_router_under_a_prefix() {
    let runtime = Runtime::new(MemoryStore::new());
    let server = Server::new(runtime.clone(), runtime.spawn(lead()).await.unwrap()).token(Token::new(TOKEN).unwrap());
    let app = axum::Router::new().route("/", axum::routing::get(async || "ours")).nest("/agents/", server.router());
    let site = Site::serving(runtime, app).await;
    for (path, expected) in [("/", 200), ("/agents/", 200), ("/agents/ui/main.js", 200), ("/agents/api/sessions", 401)]
    {
        assert_eq!(status(site.get(path)).await, expected, "{path}");
    }
    assert_eq!(answer(site.get("/agents/api/agents").bearer_auth(TOKEN)).await["default"], "lead");
}
