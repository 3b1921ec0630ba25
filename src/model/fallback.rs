//! A chain of models that stand in for each other.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Listener, Model, ModelError, ModelErrorKind, ModelInfo, Reply, Request};

const DEFAULT_COOL_DOWN: Duration = Duration::from_secs(30);

/// Asks each model in turn until one answers.
///
/// A request that is too large, or whose attachment is refused, goes back to the caller at once, to be mended. The
/// chain has the first model's name and the smallest known window, and is priced only if every model is.
///
/// ```
/// use greenroom::model::{Fallback, ScriptedModel};
///
/// let model = Fallback::new(ScriptedModel::new()).or(ScriptedModel::new().say("Standing in."));
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("{:?}", Vec::from_iter(entries.iter().map(|entry| &entry.model.info().id)))]
pub struct Fallback {
    info: ModelInfo,
    entries: Vec<Arc<FallbackEntry>>,
    cool_down: Duration,
}

struct FallbackEntry {
    model: Box<dyn Model>,
    failed_at: Mutex<Option<Instant>>,
}

impl Fallback {
    /// A chain that starts with `first`.
    pub fn new(first: impl Model) -> Self {
        Self { info: first.info().clone(), entries: Vec::new(), cool_down: DEFAULT_COOL_DOWN }.or(first)
    }

    /// Adds a model to ask when those before it fail.
    #[must_use]
    pub fn or(mut self, next: impl Model) -> Self {
        let (ours, theirs) = (&mut self.info, next.info());
        ours.context_window = ours.context_window.into_iter().chain(theirs.context_window).min();
        ours.max_output_tokens = ours.max_output_tokens.max(theirs.max_output_tokens);
        ours.priced &= theirs.priced;
        self.entries.push(Arc::new(FallbackEntry { model: Box::new(next), failed_at: Mutex::new(None) }));
        self
    }

    /// Sets how long a model is asked last after an outage, so that not every turn waits out its retries. The
    /// default is 30 seconds.
    #[must_use]
    pub fn cool_down(mut self, length: Duration) -> Self {
        self.cool_down = length;
        self
    }
}

#[async_trait]
impl Model for Fallback {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn complete(&self, request: Request<'_>, listener: &dyn Listener) -> Result<Reply, ModelError> {
        let cooling =
            |entry: &&Arc<FallbackEntry>| entry.failed_at.lock().is_some_and(|at| at.elapsed() < self.cool_down);
        let (last, mut order): (Vec<_>, Vec<_>) = self.entries.iter().partition(cooling);
        order.extend(last);
        let (mut kind, mut reasons) = (ModelErrorKind::Permanent, Vec::<String>::new());
        let (mut unexplained, mut waits) = (false, Vec::new());
        for entry in order {
            if let Some(reason) = reasons.last() {
                tracing::warn!(model = %entry.model.info().id, %reason, "falling back to another model");
                listener.retry(reason);
            }
            let error = match entry.model.complete(request, listener).await {
                Ok(reply) => {
                    *entry.failed_at.lock() = None;
                    return Ok(reply);
                }
                Err(error) => error,
            };
            match error.kind {
                ModelErrorKind::Overflow { .. } | ModelErrorKind::Media => return Err(error),
                ModelErrorKind::Permanent => unexplained |= error.unexplained,
                ModelErrorKind::Transient => {
                    kind = ModelErrorKind::Transient;
                    waits.push(error.retry_after);
                    *entry.failed_at.lock() = Some(Instant::now());
                }
            }
            reasons.push(error.message);
        }
        let retry_after = waits.into_iter().min().flatten();
        Err(ModelError { retry_after, unexplained, ..ModelError::new(kind, reasons.join("; then ")) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Message;
    use crate::model::ScriptedModel;

    fn failing(kind: ModelErrorKind, message: &str) -> ScriptedModel {
        ScriptedModel::new().fail(ModelError::new(kind, message))
    }

    async fn ask(model: &Fallback) -> Result<Reply, ModelError> {
        model.complete(Request::new("", &[Message::User("Hello".into())]), &()).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_model_that_is_down_is_left_alone_for_a_while() {
        let first = failing(ModelErrorKind::Transient, "down");
        let chain = Fallback::new(first.clone()).or(ScriptedModel::new().named("spare").say("Hi"));
        for _ in 0..3 {
            assert_eq!(&*ask(&chain).await.unwrap().model, "spare");
        }
        assert_eq!(first.requests(), 1);
        tokio::time::advance(DEFAULT_COOL_DOWN).await;
        ask(&chain).await.unwrap();
        assert_eq!(first.requests(), 2);
        ask(&chain.cool_down(Duration::ZERO)).await.unwrap();
        assert_eq!(first.requests(), 3);
    }

    #[tokio::test]
    async fn when_all_fail_every_reason_is_given() {
        let chain = Fallback::new(failing(ModelErrorKind::Transient, "down"));
        let error = ask(&chain.or(failing(ModelErrorKind::Permanent, "no credit"))).await.unwrap_err();
        assert_eq!(error, ModelError::new(ModelErrorKind::Transient, "down; then no credit"));
    }

    #[tokio::test]
    async fn an_overflow_goes_back_to_the_caller() {
        let spare = ScriptedModel::new().say("Hi").context_window(500);
        let chain = Fallback::new(ScriptedModel::new().context_window(1)).or(spare.clone());
        assert_eq!(ask(&chain).await.unwrap_err().kind, ModelErrorKind::Overflow { window: Some(1) });
        assert_eq!((chain.info().context_window, spare.requests()), (Some(1), 0));
    }
}
