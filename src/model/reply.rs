//! What a model answers.

use std::sync::Arc;

use crate::{Cost, Part, Tokens};

/// A whole reply.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    /// The model that answered, as `provider:model`.
    pub model: Arc<str>,
    /// Its reasoning, words and calls, in order.
    pub parts: Vec<Part>,
    /// Why it ended.
    pub stop: Stop,
    /// What it used, with any discarded attempts that were billed.
    pub tokens: Tokens,
    /// What that cost, if the price is known.
    pub cost: Option<Cost>,
}

/// Why a reply ended. Calls run only from a reply that is `Finished`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The model said all it meant to: an answer, or calls.
    Finished,
    /// It hit the output limit.
    Truncated,
    /// It filled the context window.
    WindowFull,
    /// It declined, for this reason.
    Refused(String),
    /// It ended in another way that is no success, in the provider's words.
    Abnormal(String),
}

/// Hears of a reply while it is made. No method may block. `()` ignores everything.
pub trait Listener: Send + Sync {
    /// More words.
    fn text(&self, _delta: &str) {}

    /// More readable reasoning.
    fn reasoning(&self, _delta: &str) {}

    /// The attempt failed for this reason and another follows, so what was heard so far is void.
    fn retry(&self, _reason: &str) {}
}

impl Listener for () {}
