//! The parts of events about model requests.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::types::id::stable_hash;
use crate::{Cost, FailureKind, Tokens, Usage};

/// A tool as the model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// Its name.
    pub name: Arc<str>,
    /// What it does and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// All of a request but its messages.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// A hash of the other fields.
    pub hash: Arc<str>,
    /// The model that is asked first, as `provider:model`.
    pub model: Arc<str>,
    /// The system prompt, with notes and skills.
    pub system: String,
    /// The tools on offer.
    pub tools: Vec<Arc<ToolSpec>>,
}

impl Manifest {
    /// `schemas` is `tools` as JSON.
    pub(crate) fn new(model: Arc<str>, system: String, tools: Vec<Arc<ToolSpec>>, schemas: &str) -> Self {
        let hash = stable_hash([model.as_bytes(), system.as_bytes(), schemas.as_bytes()]);
        Self { hash: format!("{hash:016x}").into(), model, system, tools }
    }
}

/// The facts of one answered request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnRecord {
    /// The model that answered, as `provider:model`.
    pub model: Arc<str>,
    /// The [`Manifest::hash`] of the request.
    pub manifest: Arc<str>,
    /// What it used.
    pub tokens: Tokens,
    /// The size of the prompt, where `tokens.input` is more than that because it was billed several times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<u64>,
    /// What it cost, if the price is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// Whether no model was asked after all, as when middleware answered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_local: bool,
}

impl TurnRecord {
    /// The request as a share of a run's usage.
    pub fn usage(&self) -> Usage {
        if self.is_local { Usage::default() } else { Usage::of_request(self.tokens, self.cost) }
    }
}

/// How a history was shortened. Indexes count its messages as they were before.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Compaction {
    /// Tool results and attachments before this index were cut down.
    pub shortened_before: usize,
    /// How many bytes of each such result were kept.
    pub kept_bytes: usize,
    /// Whether the current input lost its attachments too, because the provider refused one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drops_media: bool,
    /// How many messages that changed.
    pub shortened: usize,
    /// What took the place of the oldest messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<HistorySummary>,
    /// The request for that summary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<TurnRecord>,
    /// The window in tokens, where a provider's refusal showed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<u64>,
}

impl Compaction {
    /// As `kept_bytes`, it leaves all text whole.
    pub(crate) const ALL_BYTES: usize = u32::MAX as usize;

    /// Whether it only left attachments out, as after a provider has refused one.
    pub fn is_of_attachments(&self) -> bool {
        self.kept_bytes == Self::ALL_BYTES
    }
}

/// A summary of the start of a history. The current run's input and steering stay word for word.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HistorySummary {
    /// The summary.
    pub text: String,
    /// It replaces the messages before this index.
    pub before: usize,
}

/// Why a reply is not part of the history.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DiscardReason {
    /// It said nothing, and the model is asked again.
    Empty,
    /// It ended the run with this kind of failure.
    #[serde(untagged)]
    Failed(FailureKind),
}

impl fmt::Display for DiscardReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
