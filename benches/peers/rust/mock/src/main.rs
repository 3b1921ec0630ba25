//! A verifying mock of OpenAI Chat Completions on loopback.
//!
//! Prints its base URL, serves until stdin closes, then prints a JSON report.

mod script;

use std::convert::Infallible;
use std::io;
use std::sync::{LazyLock, Mutex, MutexGuard};

use http_body_util::{BodyExt, Full, StreamBody, combinators::BoxBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::{Request, Response, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use script::Script;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::time::{Duration, sleep};

type Body = BoxBody<Bytes, Infallible>;

const ANSWER: &str = "done";
const DELTA: &str = " tok";
const DELTAS: usize = 2000;
const QUIET: Duration = Duration::from_secs(2);

fn script() -> MutexGuard<'static, Script> {
    static SCRIPT: LazyLock<Mutex<Script>> = LazyLock::new(Mutex::default);
    SCRIPT.lock().expect("a request handler panicked")
}

fn envelope(object: &str, model: &str, choices: Value, with_usage: bool) -> Value {
    let usage = || json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15});
    // Ids are unique, as a real provider's are: frameworks key messages on them.
    let id = format!("chatcmpl-{}", script().turns);
    json!({"id": id, "object": object, "created": 1_700_000_000, "model": model,
        "choices": choices, "usage": with_usage.then(usage)})
}

/// The streamed answer, one event to an HTTP chunk.
fn events(model: &str) -> Body {
    let event = |choices, with_usage| {
        let chunk = envelope("chat.completion.chunk", model, choices, with_usage);
        Bytes::from(format!("data: {chunk}\n\n"))
    };
    let delta = |delta: Value, finish: Option<&str>| {
        event(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), false)
    };
    let mut events = vec![delta(json!({"role": "assistant", "content": ""}), None)];
    events.extend(std::iter::repeat_n(delta(json!({"content": DELTA}), None), DELTAS));
    events.push(delta(json!({}), Some("stop")));
    events.push(event(json!([]), true));
    events.push(Bytes::from("data: [DONE]\n\n"));
    let frames = events.into_iter().map(|event| Ok(Frame::data(event)));
    StreamBody::new(futures::stream::iter(frames)).boxed()
}

fn respond(status: u16, content_type: &str, body: Body) -> Response<Body> {
    let builder = Response::builder().status(status).header("content-type", content_type);
    builder.body(body).expect("the status and header are valid")
}

fn respond_json(status: u16, body: &Value) -> Response<Body> {
    respond(status, "application/json", Full::from(body.to_string()).boxed())
}

async fn complete(http: Request<Incoming>) -> Result<Response<Body>, String> {
    if http.uri().path() != "/v1/chat/completions" {
        return Err(format!("unexpected path {}", http.uri()));
    }
    let body = http.collect().await.map_err(|e| e.to_string())?.to_bytes();
    let request: script::Request = serde_json::from_slice(&body).map_err(|e| e.to_string())?;
    let (workload, tool_calls) = script().advance(&request)?;
    if !workload.latency.is_zero() {
        sleep(workload.latency).await;
        // Hold answers while runs still arrive, so that a slow starter has its whole crowd live too.
        let arriving = || script().last_arrival.is_some_and(|at| at.elapsed() < QUIET);
        while tool_calls.is_empty() && arriving() {
            sleep(QUIET / 10).await;
        }
    }
    if workload.stream {
        script().finish(DELTAS * DELTA.len());
        return Ok(respond(200, "text/event-stream", events(&request.model)));
    }
    let (message, finish) = if tool_calls.is_empty() {
        script().finish(ANSWER.len());
        (json!({"role": "assistant", "content": ANSWER}), "stop")
    } else {
        (json!({"role": "assistant", "content": null, "tool_calls": tool_calls}), "tool_calls")
    };
    let choices = json!([{"index": 0, "message": message, "finish_reason": finish}]);
    let reply = envelope("chat.completion", &request.model, choices, true);
    Ok(respond_json(200, &reply))
}

async fn handle(http: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    Ok(complete(http).await.unwrap_or_else(|reason| {
        let error = json!({"error": {"message": reason, "type": "invalid_request_error"}});
        script().errors.push(reason);
        respond_json(400, &error)
    }))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(8192)?;
    println!("http://{}/v1", listener.local_addr()?);
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        println!("{}", script().report());
        std::process::exit(0);
    });
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(handle));
        tokio::spawn(connection);
    }
}
