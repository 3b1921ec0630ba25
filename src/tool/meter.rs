//! Counting model requests that are not turns.

use std::sync::Arc;
use std::time::Duration;

use super::RunContext;
use crate::machine::Input;
use crate::model::Reply;
use crate::{Cost, Tokens};

/// Counts a model request that a tool, a workflow's step, a guardrail or a source of context has made, such as one to an
/// embedder. It then shows in the run's usage, limits and trace, under `purpose`. Traces know `embeddings` and
/// `rerank`, and take any other for a chat request. A `cost` of `None` makes the run's cost unknown, which a cost limit
/// does not allow.
///
/// Call it in the [scope](RunContext::scope) of a run. Anywhere else it does nothing, and returns `false`.
pub fn meter(purpose: &str, model: &str, tokens: Tokens, cost: Option<Cost>, took: Duration) -> bool {
    let record = Reply { model: model.into(), tokens, cost, ..Reply::default() }.record(Arc::default());
    RunContext::current().map(|run| run.record(Input::used(purpose, record, took))).is_some()
}
