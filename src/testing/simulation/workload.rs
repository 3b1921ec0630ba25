//! What a simulation runs.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use crate::{Agent, Error, Runtime, RuntimeBuilder};

pub(super) type Agents = dyn Fn() -> Vec<Agent> + Send + Sync;
pub(super) type Client = dyn Fn(Runtime, usize) -> BoxFuture<'static, Result<(), Error>> + Send + Sync;

pub(super) struct Workload {
    /// The versions of the code. Nodes start on the first.
    pub(super) versions: Vec<Arc<Agents>>,
    pub(super) client: Box<Client>,
    pub(super) settings: Box<dyn Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync>,
    pub(super) duration: Duration,
}
