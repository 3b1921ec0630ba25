//! Against a server on loopback.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router};
use futures::StreamExt;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Temper {
    /// Keeps sessions, and answers a request outside one with this status.
    Old(StatusCode),
    OldAndSilent,
    New,
    Locked,
}

struct Peer {
    temper: Temper,
    session: usize,
    calls: Vec<String>,
    headers: HeaderMap,
    deleted: bool,
    body: String,
}

type SharedServer = Arc<Mutex<Peer>>;

async fn serve(temper: Temper) -> (String, SharedServer, AbortOnDropHandle<()>) {
    let (calls, headers, deleted, body) = Default::default();
    let peer = Arc::new(Mutex::new(Peer { temper, session: 1, calls, headers, deleted, body }));
    let delete = async |State(peer): State<SharedServer>| peer.lock().deleted = true;
    let app = Router::new().route("/mcp", axum::routing::post(answer).delete(delete));
    let forward = async |RawQuery(to): RawQuery| Redirect::temporary(&to.unwrap());
    let app = app.route("/moved", axum::routing::any(forward)).with_state(peer.clone());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    (address, peer, AbortOnDropHandle::new(tokio::spawn(async { axum::serve(listener, app).await.unwrap() })))
}

async fn answer(State(peer): State<SharedServer>, headers: HeaderMap, body: String) -> Response {
    let request: Value = body.parse().unwrap();
    if peer.lock().temper == Temper::OldAndSilent && request["method"] == "server/discover" {
        return std::future::pending().await;
    }
    let mut peer = peer.lock();
    let session = peer.session.to_string();
    let in_session = headers.get("mcp-session-id").is_some_and(|id| id == &session);
    (peer.headers, peer.body) = (headers, body);
    let able = json!({ "tools": {} });
    let mut result = match (peer.temper, request["method"].as_str().unwrap()) {
        (Temper::Locked, _) => return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response(),
        (Temper::New, "server/discover") => json!({ "supportedVersions": ["2026-07-28"], "capabilities": able }),
        (Temper::New, "initialize") => return StatusCode::BAD_REQUEST.into_response(),
        (_, "initialize") => {
            json!({ "protocolVersion": "2025-11-25", "capabilities": able, "serverInfo": { "name": "x", "version": "1" } })
        }
        (Temper::Old(status), _) if !in_session => {
            let error = json!({ "jsonrpc": "2.0", "error": { "code": -32000, "message": "no such session" } });
            return (status, Json(error)).into_response();
        }
        (_, "ping") => return Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": {} })).into_response(),
        (_, "tools/list") => {
            json!({ "tools": (["echo", "cut", "crash", "busy", "latin", "garbled", "page"].map(|name| json!({ "name": name, "inputSchema": {} }))) })
        }
        (_, "tools/call") => {
            let name = request["params"]["name"].as_str().unwrap();
            peer.calls.push(name.to_owned());
            match name {
                "cut" => return ([("content-type", "text/event-stream")], "data:\n\n").into_response(),
                "latin" | "garbled" => {
                    let start = format!(r#"data: {{"jsonrpc":"2.0","id":{},"result":{{"content":"caf"#, request["id"]);
                    let end: &[u8] = if name == "latin" { b"\xe9 \\ud83d\"}}" } else { b"\n\n" };
                    let events = futures::stream::iter([Ok::<_, String>([start.as_bytes(), end].concat())]);
                    // The stream of a garbled answer stays open, so only reading it can end the call.
                    let events = events.chain(futures::stream::pending().take(usize::from(name == "garbled")));
                    return ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response();
                }
                "page" => return "<h1>Sign in</h1>".into_response(),
                "crash" => return StatusCode::BAD_GATEWAY.into_response(),
                "busy" => return StatusCode::TOO_MANY_REQUESTS.into_response(),
                _ => json!({ "content": [{ "type": "text", "text": "echoed" }] }),
            }
        }
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    if peer.temper == Temper::New {
        (result["resultType"], result["ttlMs"], result["cacheScope"]) = (json!("complete"), json!(0), json!("private"));
    }
    ([("mcp-session-id", session)], Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })))
        .into_response()
}

#[tokio::test]
async fn each_kind_of_server_is_spoken_to_in_its_own_generation() {
    let old = "2025-11-25";
    for (temper, version) in
        [(Temper::Old(StatusCode::BAD_REQUEST), old), (Temper::OldAndSilent, old), (Temper::New, "2026-07-28")]
    {
        let (address, peer, _serving) = serve(temper).await;
        let server = McpServer::http("web", address + "/mcp");
        assert_eq!(text(&server, "echo").await, "echoed");
        assert_eq!(peer.lock().headers["mcp-protocol-version"], version);
        server.close().await;
        assert_eq!(peer.lock().deleted, version == old);
    }
}

#[tokio::test]
async fn a_call_after_a_restart_goes_to_a_new_session_once() {
    for status in [StatusCode::BAD_REQUEST, StatusCode::NOT_FOUND] {
        let (address, peer, _serving) = serve(Temper::Old(status)).await;
        let server = McpServer::http("web", address + "/mcp");
        text(&server, "echo").await;
        peer.lock().session += 1;
        assert_eq!(text(&server, "echo").await, "echoed");
        assert_eq!(peer.lock().calls, ["echo", "echo"]);
    }
}

#[tokio::test]
async fn a_broken_answer_is_unknown_and_a_refusal_is_not() {
    for temper in [Temper::Old(StatusCode::NOT_FOUND), Temper::New] {
        let (address, peer, _serving) = serve(temper).await;
        let server = McpServer::http("web", address + "/mcp");
        for (name, unknown) in [("cut", true), ("crash", true), ("busy", false)] {
            assert_eq!(call(&server, name).await.unwrap_err().is_outcome_unknown(), unknown, "{name}");
        }
        text(&server, "echo").await;
        assert_eq!(peer.lock().calls, ["cut", "crash", "busy", "echo"]);
    }
}

#[tokio::test]
async fn errors_name_the_fix_and_not_the_key() {
    let (address, _, serving) = serve(Temper::Locked).await;
    let server = McpServer::http("web", address + "/mcp?key=hunter2");
    assert!(server.tools().await.unwrap_err().to_string().contains("`Authorization` header"));
    serving.abort();
    serving.await.unwrap_err();
    let error = server.tools().await.unwrap_err().to_string();
    assert!(error.contains("127.0.0.1") && !error.contains("hunter2"), "{error}");
}

#[tokio::test]
async fn a_url_and_headers_from_a_file_are_filled_in_and_masked() {
    let (address, peer, _serving) = serve(Temper::New).await;
    let headers = json!({ "X-T": "${GREENROOM_UNSET:-dev}", "Authorization": "Bearer foxglove-2207" });
    let entry = json!({ "url": format!("${{GREENROOM_UNSET:-{address}}}/mcp"), "headers": headers });
    let file = super::file::read(json!({ "mcpServers": { "web": entry } }).to_string()).unwrap();
    text(&file.servers[0], "echo").await;
    assert_eq!(peer.lock().headers["x-t"], "dev");
    assert_eq!(peer.lock().headers["authorization"], "Bearer foxglove-2207");
    assert_eq!(crate::Secret::mask("foxglove-2207"), "[secret]");
}

#[tokio::test]
async fn digits_are_kept_and_an_odd_answer_is_read_or_fails_at_once() {
    let (address, peer, _serving) = serve(Temper::New).await;
    let server = McpServer::http("web", address + "/mcp");
    tool(&server, "echo").await.call(Arguments::parse(EXACT).unwrap(), Context::default()).await.unwrap();
    assert!(peer.lock().body.contains(&format!("\"arguments\":{EXACT}")));
    assert_eq!(text(&server, "latin").await, "caf\u{fffd} \u{fffd}");
    for (name, cause) in [("garbled", "EOF"), ("page", "Sign in")] {
        let error = call(&server, name).await.unwrap_err();
        assert!(error.is_outcome_unknown() && error.message().contains(cause), "{error:?}");
    }
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_its_origin() {
    let (address, _, _serving) = serve(Temper::Old(StatusCode::NOT_FOUND)).await;
    assert_eq!(text(&McpServer::http("web", format!("{address}/moved?/mcp")), "echo").await, "echoed");

    let (elsewhere, other, _serving) = serve(Temper::New).await;
    let error = McpServer::http("web", format!("{address}/moved?{elsewhere}/mcp")).tools().await.unwrap_err();
    assert!(error.to_string().contains("redirects with HTTP 307") && other.lock().headers.is_empty(), "{error}");
}
