//! A scratch project in which the real binary runs, with a model on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) struct Project {
    home: TempDir,
    pub(crate) url: String,
    requests: Receiver<Value>,
    is_trusted: bool,
    /// The binary that it runs.
    pub(crate) program: PathBuf,
}

/// How the binary ended.
#[derive(Debug)]
pub(crate) struct Done {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Done {
    pub(crate) fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

pub(crate) fn say(text: &str) -> Value {
    json!({ "content": text })
}

pub(crate) fn call(tool: &str, arguments: Value) -> Value {
    let function = json!({ "name": tool, "arguments": arguments.to_string() });
    json!({ "tool_calls": [{ "id": "call", "type": "function", "function": function }] })
}

/// A reply that never comes.
pub(crate) const SILENCE: Value = Value::Null;

impl Project {
    /// A project with no config. Its model gives `replies` by the turn that a request is at, repeating the last.
    pub(crate) fn bare(replies: impl Into<Vec<Value>>) -> Self {
        let replies = replies.into();
        Self::answering(move |request| {
            let turn = request["messages"].as_array().unwrap().iter().filter(|m| m["role"] == "assistant").count();
            replies[turn.min(replies.len() - 1)].clone()
        })
    }

    /// A project with no config, whose model gives the `answer` to each request.
    pub(crate) fn answering(answer: impl Fn(&Value) -> Value + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let (sender, requests) = channel();
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let request = read_request(&stream);
                let reply = answer(&request);
                let _ = sender.send(request);
                match &reply {
                    Value::Null => unanswered.push(stream),
                    message => drop(stream.write_all(response(message).as_bytes())),
                }
            }
        });
        let program = env!("CARGO_BIN_EXE_greenroom").into();
        let project = Self { home: tempfile::tempdir().unwrap(), url, requests, is_trusted: false, program };
        fs::create_dir(project.path("")).unwrap();
        project
    }

    /// A trusted project whose config has the provider `mock`, and then `config`.
    pub(crate) fn new(config: &str, replies: impl Into<Vec<Value>>) -> Self {
        let project = Self { is_trusted: true, ..Self::bare(replies) };
        project.configure(config);
        project
    }

    pub(crate) fn configure(&self, config: &str) {
        let provider = format!("[providers.mock]\napi = 'openai-chat'\nbase_url = '{}'", self.url);
        self.write("greenroom.toml", &format!("{config}\n{provider}"));
        if self.is_trusted {
            assert_eq!(self.run(&["trust"]).code, 0);
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.home.path().join("project").join(name)
    }

    pub(crate) fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// The binary with its streams piped, in an environment that holds no key.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments).current_dir(self.path("")).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Done {
        self.feed(arguments, b"")
    }

    pub(crate) fn feed(&self, arguments: &[&str], stdin: &[u8]) -> Done {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin).unwrap();
        Done::of(child)
    }

    /// Waits for the model's next request.
    pub(crate) fn next_request(&self) -> Value {
        self.requests.recv_timeout(Duration::from_secs(60)).unwrap()
    }

    /// The requests that have not been looked at. Each has its headers under `headers`.
    pub(crate) fn requests(&self) -> Vec<Value> {
        self.requests.try_iter().collect()
    }
}

pub(crate) fn read_request(stream: impl Read) -> Value {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let headers = lines.filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_owned(), json!(value))));
    let headers = Value::Object(headers.collect());
    let length = headers["content-length"].as_str().unwrap().parse().unwrap();
    let mut request: Value = serde_json::from_reader(reader.take(length)).unwrap();
    request["headers"] = headers;
    request
}

pub(crate) fn response(message: &Value) -> String {
    let chunk = json!({
        "choices": [{ "index": 0, "delta": message, "finish_reason": "stop" }],
        "usage": { "prompt_tokens": message["prompt_tokens"].as_u64().unwrap_or(100), "completion_tokens": 10 },
    });
    format!(
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\ndata: {chunk}\n\ndata: [DONE]\n\n"
    )
}

/// One reply with the calls of all `replies`.
pub(crate) fn together(replies: impl IntoIterator<Item = Value>) -> Value {
    let mut calls: Vec<_> = replies.into_iter().map(|reply| reply["tool_calls"][0].clone()).collect();
    for (index, call) in calls.iter_mut().enumerate() {
        (call["id"], call["index"]) = (format!("call{index}").into(), index.into());
    }
    json!({ "tool_calls": calls })
}
