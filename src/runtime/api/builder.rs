//! Making a runtime.

use std::sync::Arc;
use std::time::Duration;

use super::Runtime;
use crate::machine::Inspector;
use crate::middleware::MiddlewareChain;
use crate::model::Model;
use crate::runtime::node::Node;
use crate::runtime::shared::budgets::{BudgetRule, Budgets};
use crate::runtime::shared::settings::RuntimeSettings;
use crate::store::Store;
use crate::tool::StateProvider;
use crate::{BoxError, Budget, Caller, Eraser, Hook, Middleware, RestartPolicy, RunContext, Timestamp, Webhook};

/// A shorter lease would be lost to an ordinary slow commit.
const SHORTEST_LEASE: Duration = Duration::from_millis(100);

/// Chooses a [`Runtime`]'s settings.
#[derive(derive_more::Debug)]
#[debug("RuntimeBuilder {{ .. }}")]
#[must_use]
pub struct RuntimeBuilder {
    store: Arc<dyn Store>,
    settings: RuntimeSettings,
    middleware: Vec<Middleware>,
    budgets: Vec<Box<BudgetRule>>,
}

impl Runtime {
    /// A runtime with default settings.
    pub fn new(store: impl Store) -> Self {
        Self::builder(store).build()
    }

    /// A runtime with settings to choose.
    pub fn builder(store: impl Store) -> RuntimeBuilder {
        RuntimeBuilder {
            store: Arc::new(store),
            settings: RuntimeSettings::default(),
            middleware: Vec::new(),
            budgets: Vec::new(),
        }
    }
}

impl RuntimeBuilder {
    /// How soon others take over the work of this process if it is lost or frozen. The default is 15 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease.max(SHORTEST_LEASE);
        self
    }

    /// How long [`shutdown`](Runtime::shutdown) waits for started writes. The default is 15 seconds.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.settings.grace = grace;
        self
    }

    /// How crashed actors are restarted. Each restart is a `Restarted` event in the session's journal.
    pub fn restart_policy(mut self, policy: RestartPolicy) -> Self {
        self.settings.restart = policy;
        self
    }

    /// Whether unfinished runs of spawned agents carry on unasked, as they do by default. Without it, a run moves only
    /// while this process has started it, answered it or holds a [`Run`](super::Run) for it.
    pub fn adopt(mut self, adopt: bool) -> Self {
        self.settings.adopt = adopt;
        self
    }

    /// How many trees may be active here at once. More wait in the store. The default is 20,000, and with 0 this
    /// process only takes input for others.
    pub fn capacity(mut self, trees: usize) -> Self {
        self.settings.capacity = trees;
        self
    }

    /// How many inputs may wait for one busy session before more are refused. The default is 64.
    pub fn max_queued(mut self, inputs: u64) -> Self {
        self.settings.max_queued = inputs.max(1);
        self
    }

    /// [Prunes](Runtime::prune) finished sessions once they are this old, apart from instances. By default all are kept.
    pub fn retention(mut self, age: Duration) -> Self {
        self.settings.retention = Some(age);
        self
    }

    /// Deletes the instances that have had nothing to do for this long. By default all are kept.
    pub fn instance_retention(mut self, age: Duration) -> Self {
        self.settings.instance_retention = Some(age);
        self
    }

    /// [Cuts](Runtime::cut_journals) from every journal the part that is older than this. By default all is kept.
    pub fn journal_retention(mut self, age: Duration) -> Self {
        self.settings.journal_retention = Some(age);
        self
    }

    /// Tells the time in place of [`Timestamp::now`]. Timers wait on Tokio's clock for as long as this one says.
    pub fn clock(mut self, now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        self.settings.clock = Arc::new(now);
        self
    }

    /// Observes every session.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.settings.hooks.push(Arc::new(hook));
        self
    }

    /// Tells `webhook` when a session's run ends or needs a person. It replaces an earlier one of the same name.
    pub fn webhook(mut self, webhook: Webhook) -> Self {
        self.settings.webhooks.retain(|other| other.subscription.name != webhook.subscription.name);
        self.settings.webhooks.push(webhook);
        self
    }

    /// Adds a value of the host's, such as a pool, for tools to take as [`State<T>`](crate::tool::State) and for
    /// [`RunContext::state`]. There is one of each type, and it is never stored.
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.settings.state.insert(value);
        self
    }

    /// Says how to make a `T` for one run, such as its caller's token for another service. Tools take it as
    /// [`State<T>`](crate::tool::State), and other code asks [`RunContext::provided`]. It is never stored.
    pub fn provide<T, F>(self, make: impl Fn(RunContext) -> F + Send + Sync + 'static) -> Self
    where
        T: Clone + Send + Sync + 'static,
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
    {
        self.state(StateProvider::new(make))
    }

    /// Passes every model request and call through `middleware`, after that of the agents.
    pub fn middleware(mut self, middleware: impl Into<Middleware>) -> Self {
        self.middleware.push(middleware.into());
        self
    }

    /// Holds every caller to `budget`. Once one has reached it, their new input is refused, and their runs fail with the
    /// kind `limit` at their next request. Requests that are already under way may pass it.
    pub fn budget(self, budget: Budget) -> Self {
        self.budgets_fn(move |_| vec![budget])
    }

    /// Holds each caller to the budgets that `rule` gives for them, such as those of their plan.
    pub fn budgets_fn(mut self, rule: impl Fn(&Caller) -> Vec<Budget> + Send + Sync + 'static) -> Self {
        self.budgets.push(Box::new(rule));
        self
    }

    /// Has `eraser` take part when a user is [erased](Runtime::erase_user). The memories and middleware of spawned agents
    /// do so unasked.
    pub fn eraser(mut self, eraser: impl Eraser) -> Self {
        self.settings.erasers.push(Arc::new(eraser));
        self
    }

    /// How the name given to [`RunBuilder::model`](super::RunBuilder::model) becomes a model. The default is
    /// [`model::from_env`](crate::model::from_env).
    pub fn models(mut self, find: impl Fn(&str) -> Result<Arc<dyn Model>, BoxError> + Send + Sync + 'static) -> Self {
        self.settings.find_model = Box::new(find);
        self
    }

    pub(crate) fn inspector(mut self, inspector: Arc<dyn Inspector>) -> Self {
        self.settings.inspector = Some(inspector);
        self
    }

    /// The runtime.
    pub fn build(self) -> Runtime {
        let Self { store, mut settings, mut middleware, budgets } = self;
        settings.budgets = (!budgets.is_empty()).then(|| Arc::new(Budgets::new(store.clone(), budgets)));
        middleware.extend(settings.budgets.clone().map(|budgets| budgets.middleware(settings.clock.clone())));
        settings.state = MiddlewareChain::extended(&settings.state, &middleware);
        Runtime { node: Node::new(store, settings) }
    }
}
