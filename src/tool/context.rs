//! What a running tool can know and do.

use std::sync::{Arc, Weak};

use serde_json::Value;
use tokio::task::JoinError;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::overrun::AwaitedThread;
use super::{Directory, Overruns, RunContext};
use crate::journal::CallResult;
use crate::{CallId, TraceParent};

pub(crate) type ProgressSink = Arc<dyn Fn(CallId, &str) + Send + Sync>;

/// What a tool's body is told about its call. It also has every method of [`RunContext`], through `Deref`.
///
/// The default one suits unit tests of a tool.
#[derive(Clone, derive_more::Debug, derive_more::Deref)]
#[debug("Context {{ session: {:?}, call: {call:?}, .. }}", run.session())]
pub struct Context {
    #[deref]
    pub(crate) run: RunContext,
    pub(crate) call: CallId,
    pub(crate) span: Option<TraceParent>,
    pub(crate) cancel: CancellationToken,
    pub(crate) progress: Option<ProgressSink>,
    pub(crate) arguments: Arc<str>,
    pub(crate) resumed: Option<Arc<(Arc<Value>, CallResult)>>,
    /// Whether a [`Wait`](super::Wait) that the body returns goes straight to a journal.
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    pub(crate) can_park: bool,
    pub(crate) directory: Option<Arc<dyn Directory>>,
    /// It leads nowhere for a read.
    pub(crate) overruns: Weak<Overruns>,
    /// What a person saw when they approved the call.
    #[cfg_attr(not(feature = "toolbox"), allow(dead_code))]
    pub(crate) approved_preview: Option<Arc<str>>,
}

impl Context {
    /// The call's id in that tree.
    pub fn call(&self) -> CallId {
        self.call
    }

    /// A key that is the same each time this call runs, and differs between calls. Pass it to APIs that take one.
    pub fn idempotency_key(&self) -> String {
        format!("{}-{}-{}", self.run_id(), self.call.position, self.call.index)
    }

    /// If the call has been [parked](super::Wait::then_resume): the state that it left, and how its wait ended.
    pub fn resumed(&self) -> Option<(&Value, &CallResult)> {
        self.resumed.as_deref().map(|(state, result)| (&**state, result))
    }

    /// The same context, for `user`.
    #[must_use]
    pub fn for_user(self, user: impl Into<Arc<str>>) -> Self {
        Self { run: self.run.changed(|caller, _| caller.user = Some(user.into())), ..self }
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

    /// Runs `work` off the async threads. If the call ends first, the tree's next write waits for it.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        self,
        work: impl FnOnce(Self) -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let (ended, span) = (CancellationToken::new(), tracing::Span::current());
        let ends_with_the_thread = ended.clone().drop_guard();
        let _awaited = AwaitedThread { overruns: self.overruns.clone(), session: self.session().clone(), ended };
        let thread = tokio::task::spawn_blocking(move || {
            let _guard = ends_with_the_thread;
            span.in_scope(|| self.run.clone().enter_now(|| work(self)))
        });
        // Work that is still waiting for a thread then never starts.
        AbortOnDropHandle::new(thread).await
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
        RunContext::default().into()
    }
}

/// A call in this run, for a unit test.
impl From<RunContext> for Context {
    fn from(run: RunContext) -> Self {
        Self {
            run,
            call: CallId { position: 1, index: 0 },
            span: None,
            cancel: CancellationToken::new(),
            progress: None,
            arguments: Arc::default(),
            resumed: None,
            can_park: false,
            directory: None,
            overruns: Weak::new(),
            approved_preview: None,
        }
    }
}
