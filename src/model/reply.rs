//! What a model answers.

use std::sync::Arc;

use serde_json::Value;

use crate::journal::TurnRecord;
use crate::{Cost, Failure, Part, Tokens, ToolCall};

/// A whole reply.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    /// The model that answered, as `provider:model`.
    pub model: Arc<str>,
    /// Its reasoning, words and calls, in order.
    pub parts: Vec<Part>,
    /// Why it ended.
    pub stop: Stop,
    /// What it used, with any discarded attempts that were billed.
    pub tokens: Tokens,
    /// The size of the prompt, where `tokens.input` is more than that because it was billed several times.
    pub prompt_tokens: Option<u64>,
    /// What that cost, if the price is known.
    pub cost: Option<Cost>,
    /// Whether it was made without asking a model, as by a cache. It then counts as no model call.
    pub is_local: bool,
}

impl Reply {
    /// A finished reply of `text`, for a [`ScriptedModel`](super::ScriptedModel) or a model of your own.
    pub fn say(text: impl Into<String>) -> Self {
        Self { parts: vec![Part::text(text)], ..Self::default() }
    }

    /// A finished reply that calls one tool.
    pub fn call(tool: impl AsRef<str>, arguments: Value) -> Self {
        Self::calls([(tool, arguments)])
    }

    /// A finished reply that calls several tools at once. The calls have no ids yet.
    pub fn calls(calls: impl IntoIterator<Item = (impl AsRef<str>, Value)>) -> Self {
        let parts = calls.into_iter().map(|(tool, arguments)| {
            let (name, arguments) = (tool.as_ref().into(), arguments.to_string().into());
            Part::Call(ToolCall { id: Arc::default(), name, arguments, echo: None })
        });
        Self { parts: parts.collect(), ..Self::default() }
    }

    /// The facts of its request, which was made under `manifest`.
    pub(crate) fn record(&self, manifest: Arc<str>) -> TurnRecord {
        let Self { tokens, prompt_tokens, cost, is_local, .. } = *self;
        TurnRecord { model: self.model.clone(), manifest, tokens, prompt_tokens, cost, is_local }
    }

    /// Adds what one of the requests behind it was billed for.
    pub(crate) fn bill(&mut self, tokens: Tokens, cost: Option<Cost>) {
        self.cost = cost.map(|cost| cost + self.cost.unwrap_or_default());
        self.tokens = Tokens {
            input: self.tokens.input.saturating_add(tokens.input),
            cached: self.tokens.cached.saturating_add(tokens.cached),
            cache_write: self.tokens.cache_write.saturating_add(tokens.cache_write),
            output: self.tokens.output.saturating_add(tokens.output),
            reasoning: self.tokens.reasoning.saturating_add(tokens.reasoning),
        };
    }
}

/// Why a reply ended. Calls run only from a reply that is `Finished`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The model said all it meant to: an answer, or calls.
    #[default]
    Finished,
    /// It hit the output limit.
    Truncated,
    /// It filled the context window.
    WindowFull,
    /// The server silently left out part of the prompt, so the reply cannot be trusted.
    PromptCut {
        /// About how many tokens its window has.
        window: u64,
    },
    /// It declined, for this reason.
    Refused(String),
    /// It ended in another way that is no success, in the provider's words.
    Abnormal(String),
    /// Middleware or a budget stopped the request, or held back its reply.
    Blocked(Box<Failure>),
}

/// Hears of a reply while it is made. No method may block. `()` ignores everything.
pub trait Listener: Send + Sync {
    /// More words.
    fn text(&self, _delta: &str) {}

    /// More readable reasoning.
    fn reasoning(&self, _delta: &str) {}

    /// The attempt failed for this reason and another follows, so what was heard so far is void.
    fn retry(&self, _reason: &str) {}

    /// The words so far turned out to begin with reasoning. They are void, and will be told again in their right parts.
    fn discard(&self) {
        self.retry("the words began with reasoning");
    }
}

impl Listener for () {}
