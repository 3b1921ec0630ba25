//! Starting and stopping one runtime's actors.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::Error;
use super::actors::{background, observers, store};
use super::protocol::{TreeMessage, send};
use super::shared::reindex::reindex;
use super::shared::settings::RuntimeSettings;
use super::shared::state::NodeState;
use super::shared::watchers::Watchers;
use crate::journal::InboxMessage;
use crate::store::{Head, Ownership, Post, Query, Receipt, Refusal, Store, StoreError, Write};
use crate::{Caller, SessionId};

/// How long shutting down waits for each of its last duties.
const SHUTDOWN_STEP_TIMEOUT: Duration = Duration::from_secs(3);

/// A runtime's state, as its handles hold it.
#[derive(Clone)]
pub(crate) struct Node {
    state: Arc<NodeState>,
    started: Arc<OnceCell<()>>,
    reach: Option<Arc<Reach>>,
}

/// The part of the store that a handle can reach.
#[derive(Clone, Default)]
pub(crate) struct Reach {
    /// Whom its runs work for. Only this tenant can be reached.
    pub(crate) caller: Caller,
    /// The only user whose sessions can be reached.
    pub(crate) owner: Option<Arc<str>>,
    /// Whether it is an eval's, and so may give trials their input.
    runs_trials: bool,
}

impl std::ops::Deref for Node {
    type Target = Arc<NodeState>;

    fn deref(&self) -> &Self::Target {
        &self.state
    }
}

impl Node {
    pub(crate) fn new(store: Arc<dyn Store>, settings: RuntimeSettings) -> Self {
        Self { state: Arc::new(NodeState::new(store, settings)), started: Arc::default(), reach: None }
    }

    pub(crate) fn narrowed(&self, change: impl FnOnce(&mut Reach)) -> Self {
        let mut node = self.clone();
        change(Arc::make_mut(node.reach.get_or_insert_default()));
        node
    }

    /// The tenant that this handle is held to, if it is held to one.
    pub(crate) fn tenant(&self) -> Option<&Arc<str>> {
        self.reach.as_ref().map(|reach| &reach.caller.tenant)
    }

    pub(crate) fn caller(&self) -> Option<&Caller> {
        self.reach.as_ref().map(|reach| &reach.caller)
    }

    /// The user that this handle's runs work for, whichever they name.
    pub(crate) fn user(&self) -> Option<&Arc<str>> {
        self.caller()?.user.as_ref()
    }

    pub(crate) fn owner(&self) -> Option<&Arc<str>> {
        self.reach.as_ref()?.owner.as_ref()
    }

    pub(crate) fn for_trials(&self, tenant: &str) -> Self {
        self.narrowed(|reach| (reach.caller.tenant, reach.runs_trials) = (tenant.into(), true))
    }

    pub(crate) fn runs_trials(&self) -> bool {
        self.reach.as_ref().is_some_and(|reach| reach.runs_trials)
    }

    /// The session that this handle means by `id`.
    pub(crate) fn session_id(&self, id: SessionId) -> SessionId {
        self.tenant().map(|tenant| id.in_tenant(tenant)).unwrap_or(id)
    }

    pub(crate) fn can_see(&self, head: &Head) -> bool {
        self.tenant().is_none_or(|tenant| **tenant == *head.session.tenant())
            && self.owner().is_none_or(|owner| head.user.as_ref() == Some(owner))
    }

    /// `query`, held to what this handle can reach. `None` if it asks only for something else.
    pub(crate) fn confined(&self, query: &Query) -> Option<Query> {
        Some(Query {
            tenant: narrower(self.tenant(), &query.tenant)?,
            user: narrower(self.owner(), &query.user)?,
            ..query.clone()
        })
    }

    pub(crate) async fn sessions(&self, query: &Query) -> Result<Vec<Head>, Error> {
        let Some(query) = self.confined(query) else { return Ok(Vec::new()) };
        if query.user.is_some() {
            // The users of format 1 are indexed when a runtime starts.
            self.start().await?;
        }
        Ok(self.store.list(&query).await?)
    }

    /// Why `caller` can be given no more input, if they have reached a budget.
    pub(crate) async fn reached_budget(&self, caller: &Caller) -> Result<Option<Error>, Error> {
        let Some(budgets) = &self.settings.budgets else { return Ok(None) };
        Ok(Box::pin(budgets.reached(caller, self.now())).await?.map(Error::OverBudget))
    }

    /// Starts the actors, unless they have been started.
    pub(crate) async fn start(&self) -> Result<(), StoreError> {
        if !self.started.initialized() {
            let start = async || {
                self.renew().await?;
                if self.writer.read().is_none() {
                    store::start(self);
                }
                reindex(self).await?;
                background::start(self);
                Ok::<_, StoreError>(())
            };
            Box::pin(self.started.get_or_try_init(start)).await?;
        }
        Ok(())
    }

    /// Says why waiting on `watchers` is of no use, if it is not.
    pub(crate) fn check_alive(&self, watchers: &Watchers) -> Result<(), Error> {
        if self.stopped.is_cancelled() {
            return Err(Error::ShutDown);
        }
        watchers.fault().map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// A write on a host's behalf.
    pub(crate) async fn write(&self, write: Write) -> Result<Receipt, Error> {
        let session = write.session().cloned();
        self.try_write(write).await?.map_err(|refusal| Error::refused(&session.unwrap_or_else(|| "".into()), refusal))
    }

    pub(crate) async fn try_write(&self, write: Write) -> Result<Result<Receipt, Refusal>, Error> {
        if self.stopped.is_cancelled() {
            return Err(Error::ShutDown);
        }
        // A read-only tool that holds a handle could otherwise start a run whose writes are real.
        if crate::RunContext::is_kept_from_writing() && !write.session().is_some_and(SessionId::skips_writes) {
            return Err(Error::InvalidInput("a trial without writes cannot change any other session".to_owned()));
        }
        self.start().await?;
        Ok(self.submit(write).await?)
    }

    /// A message on a host's behalf.
    pub(crate) fn post(&self, session: &SessionId, message: InboxMessage) -> Post {
        let ownership = self.owner().cloned().map_or(Ownership::Follow, Ownership::Require);
        Post { ownership, ..self.state.post(session, message) }
    }

    pub(crate) async fn shutdown(&self) {
        self.draining.cancel();
        self.supervisor.close();
        if self.started.initialized() {
            self.trees.all().iter().for_each(|tree| send(tree, TreeMessage::Wake));
            if timeout(self.settings.grace, self.trees.until_empty()).await.is_err() {
                self.trees.all().iter().for_each(|tree| tree.kill());
                let _ = timeout(SHUTDOWN_STEP_TIMEOUT, self.trees.until_empty()).await;
            }
            self.loops.lock().clear();
            if let Ok(Err(error)) = timeout(SHUTDOWN_STEP_TIMEOUT, self.store.leave(self.id)).await {
                tracing::warn!("unfinished runs will wait for this process's lease to end: {error}");
            }
        }
        let teams = self.registry.teams();
        let toolsets: Vec<_> =
            teams.iter().flat_map(|team| team.definitions()).flat_map(|agent| agent.toolsets.clone()).collect();
        let _ = timeout(SHUTDOWN_STEP_TIMEOUT, futures::future::join_all(toolsets.iter().map(|set| set.close()))).await;
        let flushes = self.settings.hooks.iter().filter(|_| !self.stopped.is_cancelled()).cloned().map(|hook| {
            tokio::task::spawn_blocking(move || {
                observers::call(|| hook.flush());
            })
        });
        let _ = timeout(self.settings.grace.max(SHUTDOWN_STEP_TIMEOUT), futures::future::join_all(flushes)).await;
        self.stopped.cancel();
        self.watchers.wake_all();
    }
}

/// The filter that applies where a handle is `held` to one name and a caller asks for one. `None` if they differ.
pub(crate) fn narrower(held: Option<&Arc<str>>, asked: &Option<Arc<str>>) -> Option<Option<Arc<str>>> {
    held.zip(asked.as_ref()).is_none_or(|(held, asked)| held == asked).then(|| held.or(asked.as_ref()).cloned())
}
