//! A middleware, as its author defines it.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::{CallRequest, ModelRequest};
use crate::journal::CallResult;
use crate::model::Reply;
use crate::tool::Output;
use crate::{BoxError, Eraser};

pub(super) type PhaseFn<I, O> = dyn Fn(I) -> BoxFuture<'static, Result<O, BoxError>> + Send + Sync;
pub(super) type Phase<I, O> = Option<Arc<PhaseFn<I, O>>>;

/// A name, and code for any of the phases of a model request or a call. It is cheap to clone.
///
/// On an [agent](crate::Agent::middleware) it binds that agent and all below it, and on the
/// [runtime](crate::RuntimeBuilder::middleware) all agents. In each phase an agent's own go first and the runtime's last,
/// so that whoever is above has the last word. A phase that fails, panics or takes over two minutes blocks what it was
/// given. If its error is a [`Failure`](crate::Failure), a blocked request fails the run with just that.
///
/// ```
/// let brief = greenroom::Middleware::new("brief").before_model(async |mut request| {
///     request.system.push_str("\nAnswer in one sentence.");
///     Ok(request)
/// });
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Middleware({name:?})")]
#[must_use]
pub struct Middleware {
    pub(crate) name: Arc<str>,
    /// The agent that has it, unless the runtime does.
    pub(crate) agent: Option<Arc<str>>,
    pub(super) phases: Arc<Phases>,
}

#[derive(Clone, Default)]
pub(super) struct Phases {
    pub(super) before_model: Phase<ModelRequest, ModelRequest>,
    pub(super) instead_of_model: Phase<Arc<ModelRequest>, Option<Reply>>,
    pub(super) on_reply: Phase<(Reply, Arc<ModelRequest>), ()>,
    pub(super) after_model: Phase<(Reply, Arc<ModelRequest>), Reply>,
    pub(super) before_call: Phase<CallRequest, CallRequest>,
    pub(super) instead_of_call: Phase<Arc<CallRequest>, Option<Output>>,
    pub(super) after_call: Phase<(CallResult, Arc<CallRequest>), CallResult>,
    eraser: Option<Arc<dyn Eraser>>,
}

impl Middleware {
    /// Middleware that does nothing yet. Journals and traces know it by its name.
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Self { name: name.into(), agent: None, phases: Arc::default() }
    }

    fn with(mut self, change: impl FnOnce(&mut Phases)) -> Self {
        change(Arc::make_mut(&mut self.phases));
        self
    }

    /// Changes each request: its model, instructions, tools, messages or settings.
    pub fn before_model<F>(self, phase: impl Fn(ModelRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<ModelRequest, BoxError>> + Send + 'static,
    {
        self.with(|phases| phases.before_model = Some(Arc::new(move |subject| phase(subject).boxed())))
    }

    /// May answer a request, as it would be sent, in place of the model. Such a reply costs nothing.
    pub fn instead_of_model<F>(self, phase: impl Fn(Arc<ModelRequest>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Reply>, BoxError>> + Send + 'static,
    {
        self.with(|phases| phases.instead_of_model = Some(Arc::new(move |subject| phase(subject).boxed())))
    }

    /// Sees each reply as it came from a model, and cannot change it.
    pub fn on_reply<F>(self, phase: impl Fn(Reply, Arc<ModelRequest>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.with(|phases| phases.on_reply = Some(Arc::new(move |(subject, request)| phase(subject, request).boxed())))
    }

    /// Changes each reply before it is stored or shown. Nothing is streamed then, since words cannot be taken back.
    pub fn after_model<F>(self, phase: impl Fn(Reply, Arc<ModelRequest>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Reply, BoxError>> + Send + 'static,
    {
        self.with(|phases| {
            phases.after_model = Some(Arc::new(move |(subject, request)| phase(subject, request).boxed()))
        })
    }

    /// Changes the arguments of each call. This comes before the schema, the guardrails and any approval, so all of
    /// them see what will run.
    pub fn before_call<F>(self, phase: impl Fn(CallRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<CallRequest, BoxError>> + Send + 'static,
    {
        self.with(|phases| phases.before_call = Some(Arc::new(move |subject| phase(subject).boxed())))
    }

    /// May answer a call in place of the tool's body. The call has passed its guardrails and any approval by then.
    pub fn instead_of_call<F>(self, phase: impl Fn(Arc<CallRequest>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Output>, BoxError>> + Send + 'static,
    {
        self.with(|phases| phases.instead_of_call = Some(Arc::new(move |subject| phase(subject).boxed())))
    }

    /// Changes the `content`, `passages` or `details` that a tool's body gave, before they are stored or shown.
    pub fn after_call<F>(self, phase: impl Fn(CallResult, Arc<CallRequest>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<CallResult, BoxError>> + Send + 'static,
    {
        self.with(|phases| {
            phases.after_call = Some(Arc::new(move |(subject, request)| phase(subject, request).boxed()))
        })
    }

    /// Has `eraser` remove what this middleware keeps of a user who is [erased](crate::Runtime::erase_user).
    pub fn erased_by(self, eraser: impl Eraser) -> Self {
        self.with(|phases| phases.eraser = Some(Arc::new(eraser)))
    }

    pub(crate) fn eraser(&self) -> Option<&Arc<dyn Eraser>> {
        self.phases.eraser.as_ref()
    }

    /// The same for all its clones.
    pub(super) fn id(&self) -> usize {
        Arc::as_ptr(&self.phases).addr()
    }
}
