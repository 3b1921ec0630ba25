//! Counting model requests that are not turns.

use std::sync::Arc;
use std::time::Duration;

use crate::journal::TurnRecord;
use crate::machine::Input;
use crate::{Cost, Tokens};

/// Passes what an actor has found out to its tree.
pub(crate) type Tell = Arc<dyn Fn(Input) + Send + Sync>;

tokio::task_local! {
    static METER: Tell;
}

/// Counts a model request that a tool, a workflow's step, a guardrail or a source of context has made, such as one to an
/// embedder. It then shows in the run's usage, limits and trace, under `purpose`. Traces know `embeddings` and
/// `rerank`, and take any other for a chat request. A `cost` of `None` makes the run's cost unknown, which a cost limit
/// does not allow.
///
/// Call it from the task that the runtime gave the work to. Anywhere else it does nothing, and returns `false`.
pub fn meter(purpose: &str, model: &str, tokens: Tokens, cost: Option<Cost>, took: Duration) -> bool {
    let record = TurnRecord { model: model.into(), manifest: Arc::default(), tokens, prompt_tokens: None, cost };
    let micros = u64::try_from(took.as_micros()).unwrap_or(u64::MAX);
    METER.try_with(|tell| tell(Input::Used { purpose: purpose.into(), record: Box::new(record), micros })).is_ok()
}

pub(crate) fn metered<F: Future>(tell: Tell, work: F) -> impl Future<Output = F::Output> {
    METER.scope(tell, work)
}
