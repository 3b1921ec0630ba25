//! An MCP server of either generation, which can also be its own authorization server.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use greenroom::mcp::{McpServer, OAuth};
use parking_lot::{Mutex, MutexGuard};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
pub(super) struct PeerState {
    url: String,
    pub(super) is_old: bool,
    pub(super) is_locked: bool,
    /// It then answers everything with 503.
    pub(super) is_down: bool,
    /// Every request and notice that it has taken, with the person that sent it under `by`.
    pub(super) seen: Vec<Value>,
    /// What `tasks/get` says. Without it there is no such task.
    pub(super) task: Option<Value>,
    /// The person and scopes of each.
    pub(super) access_tokens: HashMap<String, (String, String)>,
    pub(super) refresh_tokens: HashMap<String, (String, String)>,
    pub(super) issued: Vec<String>,
    pub(super) refreshes: usize,
    codes: HashMap<String, HashMap<String, String>>,
    /// The calls that wait for a word from the client: their ids and streams.
    streams: BTreeMap<String, (Value, mpsc::UnboundedSender<Value>)>,
}

type Shared = Arc<Mutex<PeerState>>;

pub(super) struct Peer {
    pub(super) url: String,
    state: Shared,
    _serving: AbortOnDropHandle<()>,
}

impl Peer {
    pub(super) async fn start(set: impl FnOnce(&mut PeerState)) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(PeerState { url: url.clone(), ..PeerState::default() }));
        set(&mut state.lock());
        // It goes by its origin, which rmcp would write with a slash at the end.
        let resource = Json(json!({ "resource": url, "authorization_servers": [url] }));
        let issuer = Json(json!({
            "issuer": url,
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "registration_endpoint": format!("{url}/register"),
            "revocation_endpoint": format!("{url}/revoke"),
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
        }));
        let app = Router::new()
            .route("/mcp", post(answer))
            .route("/.well-known/oauth-protected-resource", get(async || resource))
            .route("/.well-known/oauth-authorization-server", get(async || issuer))
            .route("/register", post(async || Json(json!({ "client_id": "registered", "redirect_uris": [] }))))
            .route("/authorize", get(authorize))
            .route("/token", post(token))
            .route("/revoke", post(revoke))
            .with_state(state.clone());
        let serving = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { url, state, _serving: AbortOnDropHandle::new(serving) }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, PeerState> {
        self.state.lock()
    }

    pub(super) fn server(&self) -> McpServer {
        let server = McpServer::http("peer", format!("{}/mcp", self.url));
        if self.state().is_locked { server.oauth(OAuth::new()) } else { server }
    }

    pub(super) fn seen(&self, method: &str) -> Vec<Value> {
        self.state().seen.iter().filter(|message| message["method"] == method).cloned().collect()
    }

    pub(super) async fn sees(&self, method: &str, count: usize) {
        let seeing = async {
            while self.seen(method).len() < count {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        assert!(tokio::time::timeout(Duration::from_secs(60), seeing).await.is_ok(), "never saw {count} of {method}");
    }

    /// Lets the call of `slow` end.
    pub(super) fn release(&self) {
        let (id, stream) = self.state().streams.remove("slow").unwrap();
        stream.send(json!({ "jsonrpc": "2.0", "id": id, "result": text("At last.") })).unwrap();
    }
}

pub(super) fn browser() -> reqwest::Client {
    #[allow(deprecated, reason = "it is the provider that the library uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    client.build().unwrap()
}

/// Opens `address` as `person`, and gives the address to which they are sent back.
pub(super) async fn consent(address: &str, person: &str) -> String {
    let response = browser().get(format!("{address}&person={person}")).send().await.unwrap();
    response.headers()["location"].to_str().unwrap().to_owned()
}

async fn authorize(State(state): State<Shared>, Query(asked): Query<HashMap<String, String>>) -> Redirect {
    let (mut state, code) = (state.lock(), secret("code"));
    let query = [("code", &code), ("state", &asked["state"]), ("iss", &state.url)];
    let back = Url::parse_with_params(&asked["redirect_uri"], query).unwrap();
    state.codes.insert(code, asked);
    Redirect::to(back.as_str())
}

fn secret(kind: &str) -> String {
    format!("{kind}-{:032x}", rand::random::<u128>())
}

fn form(body: &str) -> HashMap<String, String> {
    Url::parse(&format!("form:?{body}")).unwrap().query_pairs().into_owned().collect()
}

/// A refresh token works once.
async fn token(State(state): State<Shared>, body: String) -> Response {
    // Time for a second refresh to overlap this one, if nothing prevents that.
    tokio::time::sleep(Duration::from_millis(50)).await;
    let (mut state, form) = (state.lock(), form(&body));
    let holder = match form.get("refresh_token") {
        Some(token) => {
            state.refreshes += 1;
            state.refresh_tokens.remove(token)
        }
        None => {
            let digest = ring::digest::digest(&ring::digest::SHA256, form["code_verifier"].as_bytes());
            let proof = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(digest);
            let asked = state.codes.remove(&form["code"]).filter(|asked| asked["code_challenge"] == proof);
            asked.map(|asked| (asked["person"].clone(), asked["scope"].clone()))
        }
    };
    let Some(holder) = holder.filter(|_| form["resource"] == state.url) else {
        return (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" }))).into_response();
    };
    let (access, refresh) = (secret("access"), secret("refresh"));
    state.access_tokens.insert(access.clone(), holder.clone());
    state.refresh_tokens.insert(refresh.clone(), holder);
    state.issued.extend([access.clone(), refresh.clone()]);
    Json(json!({ "access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600 }))
        .into_response()
}

async fn revoke(State(state): State<Shared>, body: String) {
    state.lock().refresh_tokens.remove(&form(&body)["token"]);
}

pub(super) fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

pub(super) fn question(message: &str, fields: Value) -> Value {
    let form = json!({ "type": "object", "required": fields.as_object().unwrap().keys().collect::<Vec<_>>(), "properties": fields });
    json!({ "method": "elicitation/create", "params": { "message": message, "requestedSchema": form } })
}

async fn answer(State(state): State<Shared>, headers: HeaderMap, Json(mut message): Json<Value>) -> Response {
    let mut state = state.lock();
    let token = headers.get("authorization").map_or("", |header| &header.to_str().unwrap()[7..]);
    let (person, scopes) = state.access_tokens.get(token).cloned().unwrap_or_default();
    let (id, params) = (message["id"].clone(), message["params"].clone());
    let refusal = match () {
        () if state.is_down => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        () if state.is_locked && person.is_empty() => Some((StatusCode::UNAUTHORIZED, r#"Bearer scope="read""#)),
        () if params["name"] == "delete" && !scopes.contains("write") => {
            Some((StatusCode::FORBIDDEN, r#"Bearer error="insufficient_scope", scope="write""#))
        }
        () => None,
    };
    if let Some((status, challenge)) = refusal {
        return (status, [("www-authenticate", challenge)]).into_response();
    }
    message["by"] = json!(person);
    state.seen.push(message.clone());
    let error = |code: i32| {
        Json(json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": "No." } })).into_response()
    };
    let (able, colour) = (json!({ "tools": {} }), question("Which colour?", json!({ "colour": { "type": "string" } })));
    let mut result = match (message["method"].as_str().unwrap_or("response"), params["name"].as_str()) {
        ("server/discover", _) if !state.is_old => {
            json!({ "supportedVersions": ["2026-07-28"], "capabilities": able, "ttlMs": 0, "cacheScope": "private" })
        }
        ("initialize", _) if state.is_old => json!({ "protocolVersion": "2025-11-25", "capabilities": able }),
        ("tools/list", _) => {
            let names =
                ["whoami", "leak", "delete", "paint", "peek", "order", "job", "slow", &format!("only_for_{person}")];
            let tool = |name: &str| json!({ "name": name, "inputSchema": {}, "annotations": { "readOnlyHint": name == "peek" } });
            json!({ "tools": names.map(tool) })
        }
        ("tools/call", Some("whoami" | "delete")) => text(&format!("{person} may {scopes}")),
        ("tools/call", Some("leak")) => text(&format!("You sent {token}.")),
        ("tools/call", Some("slow")) => {
            let notice = json!({ "progressToken": params["_meta"]["progressToken"], "progress": 1, "total": 4, "message": "Mixing" });
            return stream(&mut state, "slow", id, json!({ "method": "notifications/progress", "params": notice }));
        }
        ("tools/call", Some("paint" | "peek")) if state.is_old => {
            let key = secret("question");
            return stream(
                &mut state,
                &key,
                id,
                json!({ "id": key, "method": colour["method"], "params": colour["params"] }),
            );
        }
        ("response", _) => {
            if let Some((call, stream)) = state.streams.remove(id.as_str().unwrap()) {
                let _ = stream
                    .send(json!({ "jsonrpc": "2.0", "id": call, "result": text(&message["result"].to_string()) }));
            }
            return StatusCode::ACCEPTED.into_response();
        }
        ("tools/call", _) if params["inputResponses"].is_object() => {
            text(&format!("{} after {}", params["inputResponses"], params["requestState"]))
        }
        ("tools/call", Some("paint")) => {
            json!({ "resultType": "input_required", "inputRequests": { "q": colour }, "requestState": "é \"1\"" })
        }
        ("tools/call", Some("order")) => {
            let fields = json!({ "count": { "type": "integer" }, "size": { "type": "string", "enum": ["S", "M"], "default": "M" } });
            let visit = json!({ "method": "elicitation/create", "params": { "mode": "url", "message": "Pay.", "url": "https://pay.example/1" } });
            json!({ "resultType": "input_required", "inputRequests": { "a": question("How many?", fields), "b": visit } })
        }
        ("tools/call", Some("job")) => {
            json!({ "resultType": "task", "taskId": "t1", "status": "working", "pollIntervalMs": 100, "ttlMs": null })
        }
        ("tasks/get", _) => match state.task.clone() {
            Some(mut task) => {
                (task["taskId"], task["pollIntervalMs"]) = (json!("t1"), json!(100));
                task
            }
            None => return error(-32602),
        },
        ("tasks/update", _) if params["inputResponses"]["k"]["content"]["colour"] == "mauve" => return error(-32602),
        ("tasks/update" | "tasks/cancel" | "ping", _) => json!({}),
        ("resources/list", _) if params["cursor"].is_null() => {
            json!({ "resources": [{ "uri": "notes://1", "name": "One" }], "nextCursor": "2" })
        }
        ("resources/list", _) => json!({ "resources": [{ "uri": "notes://2", "name": "Two", "mimeType": null }] }),
        ("resources/read", _) => json!({ "contents": [{ "uri": params["uri"], "text": "Buy milk." }] }),
        ("prompts/list", _) => {
            json!({ "prompts": [{ "name": "review", "arguments": [{ "name": "file", "required": true }] }] })
        }
        ("prompts/get", _) => {
            let words = format!("Review {}.", params["arguments"]["file"].as_str().unwrap());
            json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": words } }] })
        }
        _ if id.is_null() => return StatusCode::ACCEPTED.into_response(),
        _ => return error(-32601),
    };
    if !state.is_old && result["resultType"].is_null() {
        result["resultType"] = json!("complete");
    }
    Json(json!({ "jsonrpc": "2.0", "id": id, "result": result })).into_response()
}

/// Answers the call `id` with a stream that starts with `first`, and is kept under `key`.
fn stream(state: &mut PeerState, key: &str, id: Value, mut first: Value) -> Response {
    let (sender, mut messages) = mpsc::unbounded_channel();
    first["jsonrpc"] = json!("2.0");
    sender.send(first).unwrap();
    state.streams.insert(key.to_owned(), (id, sender));
    let events = futures::stream::poll_fn(move |cx| {
        messages.poll_recv(cx).map(|message| message.map(|message| Ok::<_, Infallible>(format!("data: {message}\n\n"))))
    });
    ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
}
