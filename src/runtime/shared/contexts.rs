//! Making the contexts that the host's code is given, and serving them.

use std::sync::Arc;

use async_trait::async_trait;
use kameo::actor::WeakRecipient;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::state::NodeState;
use super::store_retry::retry_store;
use crate::agent::AgentScope;
use crate::journal::RunRequest;
use crate::machine::Input;
use crate::middleware::MiddlewareChain;
use crate::runtime::protocol::{Incarnation, TreeMessage};
use crate::store::{UsageKey, Write};
use crate::tool::RunBackend;
use crate::{BoxError, Caller, Middleware, RunContext, RunId, SessionId};

/// A node, as one context reaches it.
pub(crate) struct NodeBackend {
    node: Arc<NodeState>,
    /// The tree in which its run is under way.
    tree: Mutex<Option<(WeakRecipient<TreeMessage>, Incarnation)>>,
    spending: Mutex<Vec<JoinHandle<()>>>,
}

impl NodeBackend {
    pub(crate) fn new(node: &Arc<NodeState>, tree: Option<(WeakRecipient<TreeMessage>, Incarnation)>) -> Arc<Self> {
        Arc::new(Self { node: node.clone(), tree: Mutex::new(tree), spending: Mutex::default() })
    }

    /// Notes that the run has ended or waits. What a task that outlives it uses then goes straight to the ledger.
    pub(crate) fn leave_tree(&self) {
        *self.tree.lock() = None;
    }

    /// The context of `request`'s run while the agent of `scope` speaks.
    pub(crate) fn context(
        self: Arc<Self>,
        session: &SessionId,
        request: &RunRequest,
        scope: &AgentScope,
    ) -> RunContext {
        let (caller, agent) = (request.options.caller(session.tenant()), scope.definition().name.clone());
        let state = MiddlewareChain::extended(&self.node.settings.state, scope.middleware());
        RunContext::new(session.clone(), request.run, agent, caller, state, Some(self))
    }
}

impl NodeState {
    /// A context for work on `caller`'s behalf that no run does.
    pub(crate) fn context_for(self: &Arc<Self>, caller: Caller) -> RunContext {
        let session = SessionId::random().in_tenant(&caller.tenant);
        let (state, backend) = (self.settings.state.clone(), NodeBackend::new(self, None));
        RunContext::new(session, RunId::random(), Arc::default(), caller, state, Some(backend))
    }

    /// A context for work that reads all of a root run, and so is bound by the middleware of all its agents.
    pub(crate) fn context_about(self: &Arc<Self>, session: &SessionId, request: &RunRequest) -> RunContext {
        let team = self.registry.team(&request.agent);
        let middleware: Vec<&Middleware> = team.iter().flat_map(|team| team.middleware()).collect();
        let state = MiddlewareChain::extended(&self.settings.state, middleware.into_iter().rev());
        let (caller, backend) = (request.options.caller(session.tenant()), NodeBackend::new(self, None));
        RunContext::new(session.clone(), request.run, request.agent.clone(), caller, state, Some(backend))
    }
}

/// The key under which the store keeps a tenant's setting.
pub(crate) fn setting_key(tenant: &str, key: &str) -> String {
    SessionId::from(key).in_tenant(tenant).key().to_owned()
}

#[async_trait]
impl RunBackend for NodeBackend {
    async fn setting(&self, tenant: &str, key: &str) -> Result<Option<String>, BoxError> {
        let key = setting_key(tenant, key);
        Ok(retry_store(|| self.node.store.setting(&key)).await?)
    }

    #[cfg(feature = "mcp")]
    fn supervisor(&self) -> &crate::supervisor::Supervisor {
        &self.node.supervisor
    }

    #[cfg(feature = "mcp")]
    fn store(&self) -> &Arc<dyn crate::store::Store> {
        &self.node.store
    }

    fn record(&self, run: &RunContext, input: Input) {
        if let Some((tree, incarnation)) = &*self.tree.lock()
            && let Some(tree) = tree.upgrade()
        {
            return crate::runtime::protocol::send(&tree, TreeMessage::Found(*incarnation, input));
        }
        let (Input::Used { purpose, record, .. }, Ok(tokio)) = (input, tokio::runtime::Handle::try_current()) else {
            return;
        };
        let (node, Caller { tenant, user, .. }) = (self.node.clone(), run.caller().clone());
        // Work that no agent does, such as indexing, is listed under its purpose.
        let agent = if run.agent().is_empty() { purpose } else { run.agent().into() };
        let key = UsageKey::new(tenant, node.now(), user.unwrap_or_default(), agent, record.model.clone());
        // It is not tried again, since a write that failed may have landed.
        let spend = tokio.spawn(async move {
            if let Err(error) = node.store.write(node.id, [Write::Spend(key, record.usage())].into()).await {
                tracing::warn!("a request to {} may be missing from the ledger: {error}", record.model);
            }
        });
        let mut spending = self.spending.lock();
        spending.retain(|task| !task.is_finished());
        spending.push(spend);
    }

    async fn settle(&self) {
        let spending = std::mem::take(&mut *self.spending.lock());
        futures::future::join_all(spending).await;
    }
}
