//! What the host's code knows of the run that it works for.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::journal::RunRequest;
use crate::machine::Input;
use crate::types::caller::data_name;
use crate::util::type_map::{TypeMap, short_name};
use crate::{BoxError, Caller, RunId, SessionId};

tokio::task_local! {
    static CURRENT: RunContext;
}

/// Tells your code which run it is working for. Tools, workflows, guardrails, middleware and other callbacks all get one.
///
/// It holds three things, none of which the model sees:
///
/// - The [`caller`](Self::caller), who is the tenant and user that the run works for, with their roles.
/// - The [`data`](Self::data) that was stored with the run, such as a customer's plan.
/// - The runtime's [`state`](Self::state), such as a database pool, which is never stored.
///
/// It is cheap to clone. The default one has no caller and no state, and suits unit tests.
#[derive(Clone, derive_more::Debug)]
#[debug("RunContext {{ session: {:?}, agent: {:?}, caller: {:?}, .. }}", _0.session, _0.agent, _0.caller)]
pub struct RunContext(Arc<RunFacts>);

struct RunFacts {
    session: SessionId,
    run: RunId,
    agent: Arc<str>,
    caller: Caller,
    state: TypeMap,
    backend: Option<Arc<dyn RunBackend>>,
    /// What has been made once for this run, by the type and address of its maker.
    made: Mutex<BTreeMap<(TypeId, usize), Arc<dyn Any + Send + Sync>>>,
    /// In the context that a maker is given: the one that keeps what is made. What holds on to the first then does not
    /// keep itself alive.
    keeper: Weak<RunFacts>,
}

/// What a run can ask of its runtime.
#[async_trait]
pub(crate) trait RunBackend: Send + Sync {
    async fn setting(&self, tenant: &str, key: &str) -> Result<Option<String>, BoxError>;

    #[cfg(feature = "mcp")]
    fn supervisor(&self) -> &crate::supervisor::Supervisor;

    #[cfg(feature = "mcp")]
    fn store(&self) -> &Arc<dyn crate::store::Store>;

    /// Adds a fact to the run's journal. Outside a run, only what was used is kept, in the ledger.
    fn record(&self, run: &RunContext, input: Input);

    /// Waits until what went straight to the ledger is there.
    async fn settle(&self);
}

/// Makes a `T` for a run. It is kept among the runtime's state.
pub(crate) struct StateProvider<T>(Box<MakeState<T>>);

type MakeState<T> = dyn Fn(RunContext) -> BoxFuture<'static, Result<T, BoxError>> + Send + Sync;

impl<T> StateProvider<T> {
    pub(crate) fn new<F>(make: impl Fn(RunContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
    {
        Self(Box::new(move |run| make(run).boxed()))
    }
}

/// Something that was asked of a [`RunContext`] and is not there.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ContextError {
    /// The run was given no data of this name.
    #[error("this run has no data named {0}; give it some with `.data(..)` on the run or its caller")]
    NoData(String),
    /// The stored data of this name does not read as today's type.
    #[error("this run's data {0} does not read as its type: {1}")]
    UnreadableData(String, #[source] serde_json::Error),
    /// The runtime has no state of this type.
    #[error(
        "the runtime has no state of type {0}; add it with `RuntimeBuilder::state`, or `provide` it and ask with `provided`"
    )]
    NoState(String),
    /// The provider of this type failed.
    #[error("{0} could not be provided: {1}")]
    NotProvided(String, #[source] BoxError),
}

impl RunContext {
    pub(crate) fn new(
        session: SessionId,
        run: RunId,
        agent: Arc<str>,
        caller: Caller,
        state: TypeMap,
        backend: Option<Arc<dyn RunBackend>>,
    ) -> Self {
        Self(Arc::new(RunFacts {
            session,
            run,
            agent,
            caller,
            state,
            backend,
            made: Mutex::default(),
            keeper: Weak::new(),
        }))
    }

    /// The context of a recorded run in which `agent` speaks, with this one's state and runtime.
    pub(crate) fn for_run(&self, session: &SessionId, request: &RunRequest, agent: Arc<str>) -> Self {
        let caller = request.options.caller(session.tenant());
        Self::new(session.clone(), request.run, agent, caller, self.0.state.clone(), self.0.backend.clone())
    }

    pub(crate) fn changed(&self, change: impl FnOnce(&mut Caller, &mut TypeMap)) -> Self {
        let RunFacts { session, run, agent, caller, state, backend, .. } = &*self.0;
        let (mut caller, mut state) = (caller.clone(), state.clone());
        change(&mut caller, &mut state);
        Self::new(session.in_tenant(&caller.tenant), *run, agent.clone(), caller, state, backend.clone())
    }

    /// The same context with another caller, for a unit test.
    #[must_use]
    pub fn for_caller(&self, caller: Caller) -> Self {
        self.changed(|own, _| *own = caller)
    }

    /// The same context with this state too, for a unit test.
    #[must_use]
    pub fn with_state<T: Send + Sync + 'static>(&self, value: T) -> Self {
        self.changed(|_, state| state.insert(value))
    }

    /// The context that this task works in: that of the run whose code it is running, or of a [`scope`](Self::scope).
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Whether this task works for a trial without writes.
    pub(crate) fn is_kept_from_writing() -> bool {
        CURRENT.try_with(|run| run.session().skips_writes()).unwrap_or(false)
    }

    /// Does `work` on this run's behalf. Memories and documents are then its tenant's, and the model requests of the
    /// doctor, the memory writer or an agent that is [run](crate::Agent::run) on the spot pass its middleware and are
    /// counted for it.
    ///
    /// The code that a run calls is in its scope already. A task that such code spawns is not.
    pub async fn scope<F: IntoFuture>(&self, work: F) -> F::Output {
        let output = self.enter(work.into_future()).await;
        if let Some(backend) = &self.0.backend {
            backend.settle().await;
        }
        output
    }

    pub(crate) fn enter<F: Future>(&self, work: F) -> tokio::task::futures::TaskLocalFuture<Self, F> {
        CURRENT.scope(self.clone(), work)
    }

    pub(crate) fn enter_now<T>(&self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self.clone(), work)
    }

    /// The root session of the run's tree.
    pub fn session(&self) -> &SessionId {
        &self.0.session
    }

    /// The run's id. A worker's run has one of its own.
    pub fn run_id(&self) -> RunId {
        self.0.run
    }

    /// The agent or workflow that is at work.
    pub fn agent(&self) -> &str {
        &self.0.agent
    }

    /// Whom the run works for.
    pub fn caller(&self) -> &Caller {
        &self.0.caller
    }

    /// The caller's tenant. The default one has an empty name.
    pub fn tenant(&self) -> &str {
        &self.0.caller.tenant
    }

    /// The person that the run works for.
    pub fn user(&self) -> Option<&str> {
        self.0.caller.user.as_deref()
    }

    /// Whether the caller had this role when they asked for the run.
    pub fn has_role(&self, role: &str) -> bool {
        self.0.caller.has_role(role)
    }

    /// The `T` that was [stored with the run](crate::RunBuilder::data).
    pub fn data<T: DeserializeOwned>(&self) -> Result<T, ContextError> {
        let name = data_name::<T>();
        let Some(value) = self.data_named(&name) else { return Err(ContextError::NoData(name)) };
        T::deserialize(value).map_err(|error| ContextError::UnreadableData(name, error))
    }

    /// The data that was stored with the run under this name.
    pub fn data_named(&self, name: &str) -> Option<&Value> {
        self.0.caller.data.as_ref()?.get(name)
    }

    /// The runtime's [state](crate::RuntimeBuilder::state) of this type.
    pub fn state<T: Any>(&self) -> Result<&T, ContextError> {
        self.0.state.get().ok_or_else(|| ContextError::NoState(short_name::<T>()))
    }

    /// The value of this type that is [provided](crate::RuntimeBuilder::provide) for this run, or else the runtime's
    /// state. It is made when it is first asked for, and again after the run has waited or moved to another process.
    pub async fn provided<T: Clone + Send + Sync + 'static>(&self) -> Result<T, ContextError> {
        let Some(provider) = self.0.state.get::<StateProvider<T>>() else { return self.state().cloned() };
        let made = self.once(provider, |run| provider.0(run)).await;
        made.map_err(|error| ContextError::NotProvided(short_name::<T>(), error))
    }

    /// What `make` gave the first time that it succeeded for this `maker`.
    pub(crate) async fn once<M: Any, T: Clone + Send + Sync + 'static, F: Future<Output = Result<T, BoxError>>>(
        &self,
        maker: &M,
        make: impl FnOnce(Self) -> F,
    ) -> Result<T, BoxError> {
        let keeper = self.0.keeper.upgrade().unwrap_or_else(|| self.0.clone());
        let key = (TypeId::of::<M>(), std::ptr::from_ref(maker).addr());
        let cell = keeper.made.lock().entry(key).or_insert_with(|| Arc::new(OnceCell::<T>::new())).clone();
        let make = || {
            let mut lent = self.changed(|_, _| ());
            Arc::get_mut(&mut lent.0).into_iter().for_each(|facts| facts.keeper = Arc::downgrade(&keeper));
            make(lent)
        };
        match cell.downcast_ref::<OnceCell<T>>() {
            Some(cell) => cell.get_or_try_init(make).await.cloned(),
            None => make().await,
        }
    }

    pub(crate) fn all_state(&self) -> &TypeMap {
        &self.0.state
    }

    pub(crate) fn backend(&self) -> Option<&dyn RunBackend> {
        self.0.backend.as_deref()
    }

    pub(crate) fn record(&self, input: Input) {
        if let Some(backend) = &self.0.backend {
            backend.record(self, input);
        }
    }
}

impl Default for RunContext {
    fn default() -> Self {
        Self::new(SessionId::random(), RunId::random(), Arc::default(), Caller::default(), TypeMap::default(), None)
    }
}
