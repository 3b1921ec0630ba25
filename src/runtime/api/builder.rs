//! Making a runtime.

use std::sync::Arc;
use std::time::Duration;

use super::Runtime;
use crate::model::Model;
use crate::runtime::node::Node;
use crate::runtime::shared::settings::RuntimeSettings;
use crate::store::Store;
use crate::{BoxError, Hook, RestartPolicy, Timestamp};

/// A shorter lease would be lost to an ordinary slow commit.
const SHORTEST_LEASE: Duration = Duration::from_millis(100);

/// Chooses a [`Runtime`]'s settings.
#[derive(derive_more::Debug)]
#[debug("RuntimeBuilder {{ .. }}")]
#[must_use]
pub struct RuntimeBuilder {
    store: Arc<dyn Store>,
    settings: RuntimeSettings,
}

impl Runtime {
    /// A runtime with default settings.
    pub fn new(store: impl Store) -> Self {
        Self::builder(store).build()
    }

    /// A runtime with settings to choose.
    pub fn builder(store: impl Store) -> RuntimeBuilder {
        RuntimeBuilder { store: Arc::new(store), settings: RuntimeSettings::default() }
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

    /// How the name given to [`RunBuilder::model`](super::RunBuilder::model) becomes a model. The default is
    /// [`model::from_env`](crate::model::from_env).
    pub fn models(mut self, find: impl Fn(&str) -> Result<Arc<dyn Model>, BoxError> + Send + Sync + 'static) -> Self {
        self.settings.find_model = Box::new(find);
        self
    }

    /// The runtime.
    pub fn build(self) -> Runtime {
        Runtime { node: Node::new(self.store, self.settings) }
    }
}
