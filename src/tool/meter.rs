//! Counting model requests that are not turns.

use std::sync::Arc;

use crate::journal::TurnRecord;
use crate::machine::Input;
use crate::{Cost, Tokens};

/// Passes what an actor has found out to its tree.
pub(crate) type Tell = Arc<dyn Fn(Input) + Send + Sync>;

tokio::task_local! {
    static METER: Tell;
}

/// Counts a model request that a tool, a workflow's step, a guardrail or a source of context has made, such as one to an
/// embedder. It then shows in the run's usage, limits and trace, under `purpose`.
///
/// Call it from the task that the runtime gave the work to. Anywhere else it does nothing, and returns `false`.
pub fn meter(purpose: &str, model: &str, tokens: Tokens, cost: Option<Cost>) -> bool {
    let record = TurnRecord { model: model.into(), manifest: Arc::default(), tokens, prompt_tokens: None, cost };
    METER.try_with(|tell| tell(Input::Used(purpose.into(), Box::new(record)))).is_ok()
}

pub(crate) fn metered<F: Future>(tell: Tell, work: F) -> impl Future<Output = F::Output> {
    METER.scope(tell, work)
}
