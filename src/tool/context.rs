//! What a running tool can know and do.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Directory;
use crate::journal::CallResult;
use crate::{CallId, RunId, SessionId, TraceParent};

pub(crate) type ProgressSink = Arc<dyn Fn(CallId, &str) + Send + Sync>;

/// The circumstances of one call. The default one suits unit tests of a tool.
#[derive(Clone, derive_more::Debug)]
#[debug("Context {{ session: {session:?}, call: {call:?}, .. }}")]
pub struct Context {
    pub(crate) session: SessionId,
    pub(crate) run: RunId,
    pub(crate) call: CallId,
    pub(crate) user: Option<Arc<str>>,
    pub(crate) span: Option<TraceParent>,
    pub(crate) cancel: CancellationToken,
    pub(crate) progress: Option<ProgressSink>,
    pub(crate) arguments: Arc<str>,
    pub(crate) resumed: Option<Arc<(Arc<Value>, CallResult)>>,
    pub(crate) directory: Option<Arc<dyn Directory>>,
}

impl Context {
    /// The root session of the call's tree.
    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// The call's id in that tree.
    pub fn call(&self) -> CallId {
        self.call
    }

    /// A key that is the same each time this call runs, and differs between calls. Pass it to APIs that take one.
    pub fn idempotency_key(&self) -> String {
        format!("{}-{}-{}", self.run, self.call.position, self.call.index)
    }

    /// The person that the run works for.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// If the call has been [parked](super::Wait::then_resume): the state that it left, and how its wait ended.
    pub fn resumed(&self) -> Option<(&Value, &CallResult)> {
        self.resumed.as_deref().map(|(state, result)| (&**state, result))
    }

    /// The same context, for `user`.
    #[must_use]
    pub fn for_user(self, user: impl Into<Arc<str>>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// The call's span, to pass to other services as a `traceparent`.
    pub fn trace_parent(&self) -> Option<TraceParent> {
        self.span
    }

    /// Whether the call has ended. An async body is simply dropped then; a blocking one should ask.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Resolves when the call has ended, for tasks that the body started.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    /// Tells whoever is watching how the call is going. It is not stored.
    pub fn progress(&self, text: &str) {
        if let Some(sink) = &self.progress {
            sink(self.call, text);
        }
    }
}

impl Default for Context {
    fn default() -> Self {
        Self {
            session: SessionId::random(),
            run: RunId::random(),
            call: CallId { position: 1, index: 0 },
            user: None,
            span: None,
            cancel: CancellationToken::new(),
            progress: None,
            arguments: Arc::default(),
            resumed: None,
            directory: None,
        }
    }
}
