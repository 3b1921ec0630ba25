//! A model that needs no network, for tests and examples.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::{Listener, Model, ModelError, ModelErrorKind, ModelInfo, Reply, Request};
use crate::text::estimate_tokens;
use crate::types::conversation;
use crate::{Cost, Message, Part, Tokens};

type ScriptedAnswer = dyn Fn(&Request<'_>) -> Result<Reply, ModelError> + Send + Sync;

/// A model that follows a script.
///
/// The reply is picked by the request: one that holds `n` assistant messages gets step `n`. So one script serves any
/// number of sessions at once, and carries on at the right step after a restart. Like a real provider, it streams its
/// text and refuses a malformed history. It reports estimated tokens, at no cost.
///
/// ```
/// use greenroom::model::ScriptedModel;
/// use serde_json::json;
///
/// let model = ScriptedModel::new()
///     .call("get_weather", json!({ "city": "Copenhagen" }))
///     .say("It's sunny and 24C in Copenhagen today.");
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("ScriptedModel {{ id: {:?}, steps: {steps:?}, .. }}", info.id)]
pub struct ScriptedModel {
    info: ModelInfo,
    steps: Vec<Result<Reply, ModelError>>,
    afterwards: Option<Arc<ScriptedAnswer>>,
    delay: Duration,
    requests: Arc<AtomicUsize>,
}

impl ScriptedModel {
    /// A model named `scripted`, with an empty script.
    pub fn new() -> Self {
        let info = ModelInfo { priced: true, ..ModelInfo::new("scripted") };
        Self { info, steps: Vec::new(), afterwards: None, delay: Duration::ZERO, requests: Arc::default() }
    }

    /// A model that works out each reply from the request. Steps added to it are played first.
    pub fn from_fn(answer: impl Fn(&Request<'_>) -> Reply + Send + Sync + 'static) -> Self {
        Self::try_from_fn(move |request| Ok(answer(request)))
    }

    /// Like [`from_fn`](Self::from_fn), for a function that can fail as a provider would.
    pub fn try_from_fn(answer: impl Fn(&Request<'_>) -> Result<Reply, ModelError> + Send + Sync + 'static) -> Self {
        Self { afterwards: Some(Arc::new(answer)), ..Self::new() }
    }

    /// Adds a step that answers with `text`.
    #[must_use]
    pub fn say(self, text: impl Into<String>) -> Self {
        self.reply(Reply::say(text))
    }

    /// Adds a step that calls one tool.
    #[must_use]
    pub fn call(self, tool: impl AsRef<str>, arguments: Value) -> Self {
        self.reply(Reply::call(tool, arguments))
    }

    /// Adds a step that calls several tools at once.
    #[must_use]
    pub fn calls(self, calls: impl IntoIterator<Item = (impl AsRef<str>, Value)>) -> Self {
        self.reply(Reply::calls(calls))
    }

    /// Adds a step that gives any reply, such as a truncated one. Tokens and a cost that it states are kept.
    #[must_use]
    pub fn reply(mut self, reply: Reply) -> Self {
        self.steps.push(Ok(reply));
        self
    }

    /// Adds a step that fails each time it is reached.
    #[must_use]
    pub fn fail(mut self, error: ModelError) -> Self {
        self.steps.push(Err(error));
        self
    }

    /// Sets the name that replies and traces show.
    #[must_use]
    pub fn named(mut self, id: impl Into<Arc<str>>) -> Self {
        self.info.id = id.into();
        self
    }

    /// Waits this long before each reply.
    #[must_use]
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// States a context window, and refuses a request that is estimated to be larger.
    #[must_use]
    pub fn context_window(mut self, tokens: u64) -> Self {
        self.info.context_window = Some(tokens);
        self
    }

    /// How many requests this model and its clones have been sent.
    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::Relaxed)
    }

    fn pick(&self, request: &Request<'_>, step: usize) -> Result<Reply, ModelError> {
        let reply = self.steps.get(step).cloned().or_else(|| self.afterwards.as_ref().map(|answer| answer(request)));
        reply.unwrap_or_else(|| {
            let (id, asked, steps) = (&self.info.id, step + 1, self.steps.len());
            let message = format_args!(
                "the script of model `{id}` has run out: reply {asked} was asked for, but it has only {steps}. \
                 Add a step with `.say(..)` or `.call(..)`"
            );
            Err(ModelError::new(ModelErrorKind::Permanent, message))
        })
    }
}

impl Default for ScriptedModel {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Model for ScriptedModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn complete(&self, request: Request<'_>, listener: &dyn Listener) -> Result<Reply, ModelError> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        check_history(request.messages)
            .map_err(|fault| ModelError::new(ModelErrorKind::Permanent, format_args!("invalid history: {fault}")))?;
        let input = prompt_tokens(&request);
        if let Some(window) = self.info.context_window.filter(|window| input > *window) {
            let message = format_args!("the prompt is too long: {input} tokens for a window of {window}");
            return Err(ModelError::new(ModelErrorKind::Overflow { window: Some(window) }, message));
        }
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let step = request.messages.iter().filter(|message| matches!(message, Message::Assistant(_))).count();
        let mut reply = self.pick(&request, step)?;
        for (index, part) in reply.parts.iter_mut().enumerate() {
            match part {
                Part::Text { text, .. } => text.split_inclusive(' ').for_each(|word| listener.text(word)),
                Part::Reasoning { text, .. } => text.split_inclusive(' ').for_each(|word| listener.reasoning(word)),
                Part::Call(call) if call.id.is_empty() => call.id = format!("call_{step}_{index}").into(),
                Part::Call(_) => {}
            }
        }
        if reply.tokens == Tokens::default() {
            reply.tokens = Tokens { input, output: reply_tokens(&reply.parts), ..Tokens::default() };
        }
        reply.cost.get_or_insert(Cost::default());
        reply.model = self.info.id.clone();
        Ok(reply)
    }
}

fn prompt_tokens(request: &Request<'_>) -> u64 {
    let tools = request.tools.iter().map(|tool| estimate_tokens(&tool.name) + estimate_tokens(&tool.description));
    let messages = request.messages.iter().map(|message| match message {
        Message::User(content) => estimate_tokens(&content.text),
        Message::Assistant(parts) => reply_tokens(parts),
        Message::Tool(result) => estimate_tokens(&result.content.text),
    });
    estimate_tokens(request.system) + tools.chain(messages).sum::<u64>()
}

fn reply_tokens(parts: &[Part]) -> u64 {
    let tokens = parts.iter().map(|part| match part {
        Part::Text { text, .. } | Part::Reasoning { text, .. } => estimate_tokens(text),
        Part::Call(call) => estimate_tokens(&call.name) + estimate_tokens(&call.arguments),
    });
    tokens.sum()
}

/// Finds the first thing in `messages` that a provider would answer with a 400.
fn check_history(messages: &[Message]) -> Result<(), String> {
    conversation::check(messages).and_then(|()| conversation::check_end(messages))
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use serde_json::json;

    use super::*;
    use crate::{ToolCall, ToolResult};

    fn user() -> Message {
        Message::User("Hello".into())
    }

    fn call(id: &str) -> Message {
        let call = ToolCall { id: id.into(), name: "look".into(), arguments: "{}".into(), echo: None };
        Message::Assistant([Part::Call(call)].into())
    }

    fn result(id: &str) -> Message {
        Message::Tool(ToolResult { id: id.into(), name: "look".into(), content: "seen".into(), is_error: false })
    }

    #[tokio::test]
    async fn the_request_picks_the_step() {
        struct Pieces(Mutex<Vec<String>>);
        impl Listener for Pieces {
            fn text(&self, delta: &str) {
                self.0.lock().push(delta.into());
            }
        }
        let model = ScriptedModel::new().call("look", json!({})).say("All clear.");
        let (history, pieces) = ([user(), call("a"), result("a")], Pieces(Mutex::default()));
        let second = model.clone().complete(Request::new("", &history), &pieces).await.unwrap();
        let first = model.complete(Request::new("", &history[..1]), &pieces).await.unwrap();
        assert_eq!(second.parts, [Part::text("All clear.")]);
        assert_eq!(Message::Assistant(first.parts.into()), call("call_0_0"));
        assert_eq!(*pieces.0.lock(), ["All ", "clear."]);
        assert_eq!((model.requests(), second.tokens.output, second.cost), (2, 3, Some(Cost::default())));
    }

    #[tokio::test]
    async fn a_script_that_runs_out_says_so() {
        let error = ScriptedModel::new().named("critic").complete(Request::new("", &[user()]), &()).await.unwrap_err();
        assert!(error.message.contains("`critic` has run out"), "{error}");
    }

    #[tokio::test]
    async fn a_prompt_beyond_the_window_overflows() {
        let model = ScriptedModel::new().say("Hi").context_window(1);
        let error = model.complete(Request::new("", &[user()]), &()).await.unwrap_err();
        assert_eq!(error.kind, ModelErrorKind::Overflow { window: Some(1) });
    }

    #[test]
    fn histories_that_providers_refuse_are_refused() {
        let said = |text: &str| Message::Assistant([Part::text(text)].into());
        for (history, fault) in [
            (vec![], "does not end with input"),
            (vec![user(), call("a")], "not followed by its result"),
            (vec![user(), call("a"), user()], "not followed by its result"),
            (vec![user(), call("a"), result("b")], "not followed by its result"),
            (vec![user(), result("a")], "follows no call"),
            (vec![user(), call("a"), result("a"), call("a"), result("a")], "no id of its own"),
            (vec![user(), said(""), user()], "is empty"),
            (vec![user(), said("Hi")], "does not end with input"),
        ] {
            assert!(check_history(&history).unwrap_err().contains(fault), "{fault}");
        }
    }
}
