//! Which connection serves a run: the one that all share, or with OAuth, its user's own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::McpError;
use super::oauth::McpAccount;
use super::open_calls::LONGEST_HOLD;
use super::reconnect::Connector;
use super::settings::McpSettings;
use crate::RunContext;
use crate::store::TokenHolder;
use crate::tool::ConnectionStatus;

const MOST_USERS: usize = 1024;
/// Longer than any call stays open for an answer.
const LONGEST_IDLE: Duration = LONGEST_HOLD.saturating_mul(2);

pub(super) struct Connectors {
    pub(super) settings: Arc<McpSettings>,
    shared: Arc<Connector>,
    /// One that is removed ends with its last call.
    own: Mutex<BTreeMap<TokenHolder, OwnConnector>>,
}

struct OwnConnector {
    connector: Arc<Connector>,
    grant: u64,
    used: Instant,
}

impl Connectors {
    pub(super) fn new(settings: McpSettings) -> Self {
        let settings = Arc::new(settings);
        Self { shared: Arc::new(Connector::new(settings.clone(), None)), settings, own: Mutex::default() }
    }

    /// It is chosen anew for each request, by what the store says of the run's user.
    pub(super) async fn of(&self, run: &RunContext) -> Result<Arc<Connector>, McpError> {
        let connector = self.choose(run).await?;
        run.backend().into_iter().for_each(|backend| connector.supervise_under(backend.supervisor()));
        Ok(connector)
    }

    async fn choose(&self, run: &RunContext) -> Result<Arc<Connector>, McpError> {
        let Some(authorizer) = self.settings.authorizer() else { return Ok(self.shared.clone()) };
        let account = McpAccount::of(self.settings.name.clone(), authorizer, run)?.patient();
        let holder = account.holder();
        let login = match account.signed_in().await {
            Err(needed @ McpError::LoginNeeded { .. }) => {
                self.forget(&holder);
                return Err(needed);
            }
            login => login?,
        };
        let (grant, mut own) = (login.grant, self.own.lock());
        let connector = match own.remove(&holder).filter(|known| known.grant == grant) {
            Some(known) => known.connector,
            None => Arc::new(Connector::new(self.settings.clone(), Some(Arc::new(login)))),
        };
        own.retain(|_, other| other.used.elapsed() < LONGEST_IDLE);
        if own.len() >= MOST_USERS {
            let oldest = own.iter().min_by_key(|(_, other)| other.used).map(|(holder, _)| holder.clone());
            oldest.and_then(|oldest| own.remove(&oldest));
        }
        own.insert(holder, OwnConnector { connector: connector.clone(), grant, used: Instant::now() });
        Ok(connector)
    }

    /// How the connection stands that was used last.
    pub(super) fn status(&self) -> ConnectionStatus {
        let own = self.own.lock();
        own.values().max_by_key(|own| own.used).map_or(&self.shared, |own| &own.connector).status()
    }

    pub(super) fn forget(&self, holder: &TokenHolder) {
        self.own.lock().remove(holder);
    }

    pub(super) async fn close(&self) {
        let own = std::mem::take(&mut *self.own.lock());
        let all = own.values().map(|own| &own.connector).chain([&self.shared]);
        futures::future::join_all(all.map(|connector| connector.close())).await;
    }
}
