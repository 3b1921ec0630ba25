//! A runtime's settings.

use std::sync::Arc;
use std::time::Duration;

use crate::model::Model;
use crate::{BoxError, Hook, RestartPolicy};

type FindModel = dyn Fn(&str) -> Result<Arc<dyn Model>, BoxError> + Send + Sync;

pub(crate) struct RuntimeSettings {
    pub(crate) lease: Duration,
    pub(crate) grace: Duration,
    pub(crate) restart: RestartPolicy,
    pub(crate) adopt: bool,
    pub(crate) capacity: usize,
    pub(crate) max_queued: u64,
    pub(crate) retention: Option<Duration>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) find_model: Box<FindModel>,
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
            hooks: Vec::new(),
            find_model: Box::new(|name| Ok(crate::model::from_env(name)?)),
        }
    }
}
