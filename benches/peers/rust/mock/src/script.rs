//! What the model says in each workload, and the checks on what a contestant sends back.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

const WAIT_MS: u64 = 200;

macro_rules! ensure {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err(format!($($reason)+));
        }
    };
}

#[derive(Clone, Copy)]
pub struct Workload {
    tool: &'static str,
    tool_turns: usize,
    calls_per_turn: usize,
    pub latency: Duration,
    pub stream: bool,
}

impl Workload {
    fn named(model: &str) -> Result<Self, String> {
        let (tool, tool_turns, calls_per_turn, seconds) = match model {
            "loop" => ("add", 10, 1, 0),
            "long" => ("blob", 200, 1, 0),
            "stream" => ("add", 0, 0, 0),
            "crowd" => ("add", 2, 1, 1),
            "fanout" => ("wait", 1, 4, 0),
            "start" => ("add", 1, 1, 0),
            _ => return Err(format!("unknown model {model:?}")),
        };
        let (latency, stream) = (Duration::from_secs(seconds), model == "stream");
        Ok(Self { tool, tool_turns, calls_per_turn, latency, stream })
    }
}

#[derive(Deserialize)]
pub struct Request {
    pub model: String,
    messages: Vec<Message>,
    tools: Vec<Tool>,
    stream: Option<bool>,
}

#[derive(Deserialize)]
struct Tool {
    #[serde(default)]
    id: String,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    #[serde(default)]
    arguments: String,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    #[serde(default)]
    content: Value,
    tool_calls: Option<Vec<Tool>>,
    tool_call_id: Option<String>,
}

impl Message {
    /// The content, given as a string or as one text part, without JSON string quotes.
    fn text(&self) -> &str {
        let text = self.content.as_str().or(self.content[0]["text"].as_str());
        text.unwrap_or_default().trim_matches('"')
    }
}

/// A tool call that the mock issued, and the result it must get back.
struct Call {
    id: String,
    arguments: Value,
    result: String,
}

impl Call {
    fn new(tool: &str, random: u64) -> Self {
        let (a, b) = (random % 1_000_000, (random >> 32) % 1_000_000);
        let (arguments, result) = match tool {
            "add" => (json!({"a": a, "b": b}), (a + b).to_string()),
            "blob" => (json!({"seed": a}), format!("w{a:07}").repeat(256)),
            _ => (json!({"ms": WAIT_MS}), WAIT_MS.to_string()),
        };
        Self { id: format!("call_{random:016x}"), arguments, result }
    }

    fn repeated_by(&self, sent: &Tool, tool: &str) -> bool {
        let arguments = serde_json::from_str::<Value>(&sent.function.arguments);
        sent.id == self.id && sent.function.name == tool && arguments.is_ok_and(|arguments| arguments == self.arguments)
    }

    fn answered_by(&self, sent: &Message) -> bool {
        sent.role == "tool" && sent.tool_call_id.as_ref() == Some(&self.id) && sent.text() == self.result
    }
}

fn verify(mut history: &[&Message], issued: &[Vec<Call>], tool: &str) -> Result<(), String> {
    let expected: usize = issued.iter().map(|calls| 1 + calls.len()).sum();
    let sent = history.len();
    ensure!(sent == expected, "{sent} messages follow the prompt, expected {expected}");
    for (turn, calls) in issued.iter().enumerate() {
        let (assistant, results) = (history[0], &history[1..=calls.len()]);
        let repeated = assistant.tool_calls.as_deref().unwrap_or_default();
        ensure!(
            assistant.role == "assistant"
                && repeated.len() == calls.len()
                && calls.iter().zip(repeated).all(|(call, sent)| call.repeated_by(sent, tool)),
            "turn {turn}: the assistant's tool calls were altered"
        );
        for call in calls {
            let answered = results.iter().any(|sent| call.answered_by(sent));
            ensure!(answered, "turn {turn}: no correct result for {}", call.id);
        }
        history = &history[1 + calls.len()..];
    }
    Ok(())
}

struct Run {
    began: Instant,
    issued: Vec<Vec<Call>>,
    done: bool,
}

#[derive(Default)]
pub struct Script {
    random: RandomState,
    runs: HashMap<String, Run>,
    /// First request to last request, for each run.
    spans: Vec<Duration>,
    pub turns: usize,
    completed: usize,
    peak_live: usize,
    pub last_arrival: Option<Instant>,
    answer_bytes: usize,
    pub errors: Vec<String>,
}

impl Script {
    /// Checks a request and returns the next tool calls: none when it is time to answer.
    pub fn advance(&mut self, request: &Request) -> Result<(Workload, Vec<Value>), String> {
        let workload = Workload::named(&request.model)?;
        let Workload { tool, stream, .. } = workload;
        ensure!(request.stream.unwrap_or(false) == stream, "stream must be {stream}");
        for name in ["add", "blob", "wait"] {
            let declared = request.tools.iter().any(|tool| tool.function.name == name);
            ensure!(declared, "tool {name} is not declared");
        }
        let spoken = |m: &&Message| !matches!(m.role.as_str(), "system" | "developer");
        let messages: Vec<_> = request.messages.iter().filter(spoken).collect();
        let (user, history) = messages.split_first().ok_or("no messages")?;
        let prompt = user.text();
        ensure!(user.role == "user" && prompt.starts_with("run-"), "the prompt is missing");

        let fresh = || Run { began: Instant::now(), issued: Vec::new(), done: false };
        let run = self.runs.entry(prompt.to_owned()).or_insert_with(fresh);
        ensure!(!run.done, "{prompt} has already finished");
        verify(history, &run.issued, tool).map_err(|reason| format!("{prompt}: {reason}"))?;

        let (turn, span) = (run.issued.len(), run.began.elapsed());
        if turn == 0 {
            self.last_arrival = Some(run.began);
        }
        let mut tool_calls = Vec::new();
        run.done = turn == workload.tool_turns;
        if run.done {
            let slept = tool != "wait" || span >= Duration::from_millis(WAIT_MS);
            ensure!(slept, "{prompt}: wait returned early");
        } else {
            let call = |index| Call::new(tool, self.random.hash_one((prompt, turn, index)));
            let calls: Vec<_> = (0..workload.calls_per_turn).map(call).collect();
            tool_calls.extend(calls.iter().map(|call| {
                json!({"id": call.id, "type": "function",
                    "function": {"name": tool, "arguments": call.arguments.to_string()}})
            }));
            run.issued.push(calls);
        }
        self.turns += 1;
        self.peak_live = self.peak_live.max(self.runs.len() - self.completed);
        if tool_calls.is_empty() {
            self.spans.push(span);
        }
        Ok((workload, tool_calls))
    }

    /// Records that a run's answer, of this many bytes, is being sent.
    pub fn finish(&mut self, bytes: usize) {
        self.completed += 1;
        self.answer_bytes += bytes;
    }

    pub fn report(&mut self) -> Value {
        self.spans.sort();
        json!({
            "completed": self.completed,
            "turns": self.turns,
            "peak_live": self.peak_live,
            "median_run_s": self.spans.get(self.spans.len() / 2).map(Duration::as_secs_f64),
            "answer_bytes": self.answer_bytes,
            "first_error": self.errors.first(),
        })
    }
}
