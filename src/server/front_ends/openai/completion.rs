//! A feed as a chat completion, whole or in chunks.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::server::front_ends::items::{FeedEnd, FeedItem, failure_of};
use crate::server::front_ends::replies::describe;
use crate::server::front_ends::response::STARTS_AGAIN;
use crate::{AgentHandle, Pending, Run, SessionId, Timestamp, Usage};

pub(super) struct ChatCompletion {
    /// The fields that every chunk has.
    common: Value,
    session: SessionId,
    /// Whether only the answer is sent, once it is certain.
    holds_text: bool,
    with_usage: bool,
    /// The turn that text was last sent of, and what goes between that and more of it.
    said: Option<(u64, &'static str)>,
}

impl ChatCompletion {
    pub(super) fn new(agent: &AgentHandle, run: &Run, holds_text: bool, with_usage: bool) -> Self {
        let (id, created) = (format!("chatcmpl-{}", run.id()), Timestamp::now().0 / 1_000_000);
        let common = json!({ "id": id, "created": created, "model": agent.name() });
        Self { common, session: run.session().id().clone(), holds_text, with_usage, said: None }
    }

    /// The answer to a request that is not streamed, given the feed's last item.
    pub(super) fn whole(&self, last: &FeedItem) -> Value {
        let (text, usage) = self.last_words(last);
        let message = json!({ "role": "assistant", "content": text });
        self.object("chat.completion", json!([{ "index": 0, "message": message, "finish_reason": "stop" }]), usage)
    }

    pub(super) fn opening(&self) -> Value {
        self.chunk(json!({ "role": "assistant", "content": "" }), None)
    }

    pub(super) fn take(&mut self, item: FeedItem) -> Vec<Value> {
        let error = |kind: &str, message: &str| vec![json!({ "error": { "type": kind, "message": message } })];
        match &item {
            FeedItem::Text(turn, text) if turn.is_root() && !self.holds_text => vec![self.say(turn.position, text)],
            FeedItem::Reasoning(turn, text) if turn.is_root() => {
                vec![self.chunk(json!({ "reasoning_content": text }), None)]
            }
            FeedItem::Discard(turn) => {
                self.said.iter_mut().filter(|(said, _)| *said == turn.position).for_each(|said| said.1 = STARTS_AGAIN);
                Vec::new()
            }
            FeedItem::End(FeedEnd::Lost(cause)) => error("interrupted", &cause.error),
            FeedItem::End(FeedEnd::Finished(report)) if let Some((kind, why)) = failure_of(report) => {
                error(&kind, &why)
            }
            FeedItem::End(_) | FeedItem::Held(_) => {
                let (text, usage) = self.last_words(&item);
                let is_said = matches!(item, FeedItem::End(FeedEnd::Finished(_))) && !self.holds_text;
                let mut chunks = Vec::from_iter((!is_said).then(|| self.say(u64::MAX, &text)));
                chunks.push(self.chunk(json!({}), Some("stop")));
                let is_counted = self.with_usage && usage.is_some();
                chunks.extend(is_counted.then(|| self.object("chat.completion.chunk", json!([]), usage)));
                chunks
            }
            _ => Vec::new(),
        }
    }

    fn say(&mut self, turn: u64, text: &str) -> Value {
        let gap = match self.said.replace((turn, "")) {
            Some((last, "")) if last != turn => "\n\n",
            Some((_, gap)) => gap,
            None => "",
        };
        self.chunk(json!({ "content": format!("{gap}{text}") }), None)
    }

    /// The answer with its usage, or a note on what the run waits for.
    fn last_words(&self, last: &FeedItem) -> (String, Option<Usage>) {
        let pending: Vec<&Pending> = match last {
            FeedItem::End(FeedEnd::Finished(report)) => return (report.text().unwrap_or_default(), Some(report.usage)),
            FeedItem::End(FeedEnd::Asks(asks)) => asks.iter().map(|(_, pending)| pending).collect(),
            FeedItem::Held(pending) => pending.iter().collect(),
            _ => Vec::new(),
        };
        let calls = pending.iter().map(|pending| format!("{} (call {})", describe(pending), pending.call)).join("\n");
        let note = format!(
            "This chat cannot settle that. The run goes on once it is settled, and its answer is then in session {}.",
            self.session
        );
        (format!("{calls}\n\n{note}"), None)
    }

    fn chunk(&self, delta: Value, finish: Option<&str>) -> Value {
        self.object("chat.completion.chunk", json!([{ "index": 0, "delta": delta, "finish_reason": finish }]), None)
    }

    fn object(&self, kind: &str, choices: Value, usage: Option<Usage>) -> Value {
        let mut object = self.common.clone();
        object["object"] = kind.into();
        object["choices"] = choices;
        if let Some(usage) = usage {
            object["usage"] = json!({
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "total_tokens": usage.total_tokens,
                "prompt_tokens_details": { "cached_tokens": usage.cached_tokens },
            });
        }
        object
    }
}
