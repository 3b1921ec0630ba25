//! A runtime's settings.

use std::sync::Arc;
use std::time::Duration;

use super::budgets::Budgets;
use crate::journal::InboxMessage;
use crate::machine::Inspector;
use crate::model::Model;
use crate::util::type_map::TypeMap;
use crate::{BoxError, Eraser, Hook, RestartPolicy, Timestamp, Webhook};

/// How many signals and inputs for later a session keeps.
const MOST_KEPT: u64 = 1000;

pub(crate) type Clock = dyn Fn() -> Timestamp + Send + Sync;
type FindModel = dyn Fn(&str) -> Result<Arc<dyn Model>, BoxError> + Send + Sync;

pub(crate) struct RuntimeSettings {
    pub(crate) lease: Duration,
    pub(crate) grace: Duration,
    pub(crate) restart: RestartPolicy,
    pub(crate) adopt: bool,
    pub(crate) capacity: usize,
    pub(crate) max_queued: u64,
    pub(crate) retention: Option<Duration>,
    pub(crate) instance_retention: Option<Duration>,
    pub(crate) journal_retention: Option<Duration>,
    pub(crate) clock: Arc<Clock>,
    pub(crate) inspector: Option<Arc<dyn Inspector>>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) webhooks: Vec<Webhook>,
    /// The host's state, with the providers and the middleware.
    pub(crate) state: TypeMap,
    pub(crate) budgets: Option<Arc<Budgets>>,
    pub(crate) erasers: Vec<Arc<dyn Eraser>>,
    pub(crate) find_model: Box<FindModel>,
}

impl RuntimeSettings {
    /// How many messages of the same kind as `message` may wait for one session.
    pub(crate) fn most_waiting(&self, message: &InboxMessage) -> u64 {
        if message.is_kept() { self.max_queued.max(MOST_KEPT) } else { self.max_queued }
    }
}

impl Default for RuntimeSettings {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(15),
            grace: Duration::from_secs(15),
            restart: RestartPolicy::default(),
            adopt: true,
            capacity: 20_000,
            max_queued: 64,
            retention: None,
            instance_retention: None,
            journal_retention: None,
            clock: Arc::new(Timestamp::now),
            inspector: None,
            hooks: Vec::new(),
            webhooks: Vec::new(),
            state: TypeMap::default(),
            budgets: None,
            erasers: Vec::new(),
            find_model: Box::new(|name| Ok(crate::model::from_env(name)?)),
        }
    }
}
