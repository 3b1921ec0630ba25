//! Bounds on a run and everything below it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Cost;

/// Bounds on a run together with all the runs below it. They hold across restarts.
///
/// A root run that sets none has a depth of 4, 8 parallel children and 500 model calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct Limits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) total_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) model_calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tool_calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cost: Option<Cost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) depth: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) parallel_children: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) messages: Option<u64>,
}

impl Limits {
    /// No request starts once this many tokens are used. Requests already under way may pass it.
    pub fn total_tokens(self, tokens: u64) -> Self {
        Self { total_tokens: Some(tokens), ..self }
    }

    /// The most model requests, summaries included. Retries of one request count once.
    pub fn model_calls(self, calls: u64) -> Self {
        Self { model_calls: Some(calls), ..self }
    }

    /// The most calls that may start, delegations included.
    pub fn tool_calls(self, calls: u64) -> Self {
        Self { tool_calls: Some(calls), ..self }
    }

    /// No request starts once this much is spent. Every model below needs a known price.
    pub fn cost(self, cost: Cost) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Interrupts the run after this long. Time spent waiting for a person, or with no process running, is free.
    pub fn time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// How many levels of delegation may lie below.
    pub fn depth(self, levels: u32) -> Self {
        Self { depth: Some(levels), ..self }
    }

    /// How many children each agent may run at once; the rest wait their turn. At least one always can.
    pub fn parallel_children(self, children: u32) -> Self {
        Self { parallel_children: Some(children), ..self }
    }

    /// Messages between agents in the whole exchange that a run sets off, however it branches. The default is 200.
    pub fn messages(self, messages: u64) -> Self {
        Self { messages: Some(messages), ..self }
    }

    /// Each of these limits, or else that of `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            total_tokens: self.total_tokens.or(other.total_tokens),
            model_calls: self.model_calls.or(other.model_calls),
            tool_calls: self.tool_calls.or(other.tool_calls),
            cost: self.cost.or(other.cost),
            time: self.time.or(other.time),
            depth: self.depth.or(other.depth),
            parallel_children: self.parallel_children.or(other.parallel_children),
            messages: self.messages.or(other.messages),
        }
    }

    pub(crate) fn or_root_defaults(self) -> Self {
        self.or(Self::default().model_calls(500).depth(4).parallel_children(8))
    }
}
