//! A store in a PostgreSQL database, which many machines share.

mod changes;
mod connection;
mod migrate;
mod pool;
mod read;
mod save;
mod snapshot;
#[cfg(test)]
pub(crate) mod tests;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use tokio::sync::watch;

use self::connection::PostgresConnector;
pub(crate) use self::pool::Pool;
use crate::journal::Entry;
use crate::store::support::sql::signed;
use crate::store::{
    Archive, Head, LabelKey, NodeId, Query, Receipt, Refusal, Store, StoreError, UsageKey, UsageQuery, Write, apply,
    restore,
};
use crate::{SessionId, Timestamp, Usage};

const CONNECTIONS: usize = 8;
const DEADLINE: Duration = Duration::from_secs(30);
/// A renewal that hangs is given up soon, so that the next can try a fresh connection within the lease.
const HEARTBEAT_DEADLINE: Duration = Duration::from_secs(5);
/// Keeps a lease within the range of the database's timestamps.
const LONGEST_LEASE: Duration = Duration::from_hours(24 * 365);

/// Keeps sessions in a PostgreSQL database. Any number of nodes can use it at once, and leases run on its clock.
///
/// While the database cannot be reached, calls give [`StoreError::Unavailable`]; they work again once it is back.
/// Clones share the connections.
#[derive(Clone, derive_more::Debug)]
#[debug("PostgresStore {{ .. }}")]
pub struct PostgresStore {
    pool: Pool,
    /// One connection of its own, so that a busy pool cannot cost a node its leases.
    heartbeat: Pool,
    connector: PostgresConnector,
    /// Changes after each batch, so that other nodes are told.
    written: watch::Sender<()>,
    is_snapshot: bool,
}

impl PostgresStore {
    /// Connects to `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, and creates or upgrades the `greenroom_*` tables.
    ///
    /// The URL, the `PG*` variables and the password and service files mean what they mean to psql. No error repeats
    /// the password.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let store = Self::unchecked(url).await?;
        // Indexing a large store takes longer than any other call may.
        let mut patient = store.pool.clone();
        patient.deadline = Duration::from_hours(1);
        patient.run(async |client| migrate::migrate(client).await).await?;
        Ok(store)
    }

    /// The store at `url` as it is at this moment, for reading. Nodes go on using it, and it keeps its format.
    pub async fn snapshot(url: &str) -> Result<Self, StoreError> {
        let store = Self::unchecked(url).await?;
        let pool = snapshot::pool(&store.heartbeat, store.connector.clone(), DEADLINE).await?;
        Ok(Self { pool, is_snapshot: true, ..store })
    }

    /// A store whose tables have not been looked at.
    pub(crate) async fn unchecked(url: &str) -> Result<Self, StoreError> {
        let url = url.to_owned();
        let connector = tokio::task::spawn_blocking(move || PostgresConnector::new(&url)).await;
        let connector =
            connector.map_err(|error| StoreError::Other(format!("connecting did not finish: {error}")))??;
        Ok(Self {
            heartbeat: Pool::new(connector.clone(), 1, HEARTBEAT_DEADLINE)?,
            pool: Pool::new(connector.clone(), CONNECTIONS, DEADLINE)?,
            connector,
            written: watch::Sender::default(),
            is_snapshot: false,
        })
    }

    fn check_writable(&self) -> Result<(), StoreError> {
        if self.is_snapshot { Err(StoreError::ReadOnly) } else { Ok(()) }
    }

    /// The connections, for others who keep tables in the same database.
    #[cfg(feature = "knowledge")]
    pub(crate) fn pool(&self) -> &Pool {
        &self.pool
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        self.check_writable()?;
        let sessions = batch.iter().filter_map(Write::session).cloned().collect();
        let work = |tables: &mut _| batch.iter().map(|write| apply(tables, node, write)).collect();
        let answers =
            self.pool.run(async |client| write::transaction(client, node, sessions, &batch, work).await).await;
        self.written.send_if_modified(|()| !batch.is_empty());
        answers
    }

    async fn read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        self.pool.run(async |client| read::entries(client, session, after, limit).await).await
    }

    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
        self.pool.run(async |client| read::heads(client, sessions).await).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        self.pool.run(async |client| read::list(client, query).await).await
    }

    async fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError> {
        self.pool.run(async |client| read::runnable(client, agents, limit).await).await
    }

    async fn due(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<(Timestamp, SessionId)>, StoreError> {
        self.pool.run(async |client| read::due(client, agents, limit).await).await
    }

    async fn labelled(
        &self,
        key: LabelKey,
        after: Option<&(SessionId, u64)>,
        limit: usize,
    ) -> Result<Vec<(SessionId, u64)>, StoreError> {
        self.pool.run(async |client| read::labelled(client, key, after, limit).await).await
    }

    async fn usage(&self, query: &UsageQuery) -> Result<BTreeMap<UsageKey, Usage>, StoreError> {
        self.pool.run(async |client| read::usage(client, query).await).await
    }

    async fn nodes(&self) -> Result<BTreeMap<NodeId, String>, StoreError> {
        self.pool.run(async |client| read::nodes(client).await).await
    }

    async fn held(&self, node: NodeId, only_unread: bool) -> Result<Vec<SessionId>, StoreError> {
        self.pool.run(async |client| read::held(client, node, only_unread).await).await
    }

    async fn renew(&self, node: NodeId, lease: Duration, about: &str) -> Result<(), StoreError> {
        self.check_writable()?;
        // A missing row means the same as an expired one, so those of nodes long gone are cleared on the way.
        let sql = "
            WITH gone AS (DELETE FROM greenroom_nodes WHERE id IN (
                SELECT id FROM greenroom_nodes WHERE id <> $1 AND expires < now() - interval '1 hour' FOR UPDATE SKIP LOCKED
            ))
            INSERT INTO greenroom_nodes VALUES ($1, clock_timestamp() + make_interval(secs => $2), $3)
            ON CONFLICT (id) DO UPDATE SET expires = excluded.expires, about = excluded.about";
        let (node, seconds) = (signed(node.0), lease.min(LONGEST_LEASE).as_secs_f64());
        self.heartbeat
            .run(async |client| read::rows(client, sql, &[&node, &seconds, &about.as_bytes()]).await.map(drop))
            .await
    }

    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        self.check_writable()?;
        let sql = "DELETE FROM greenroom_nodes WHERE id = $1";
        self.heartbeat.run(async |client| read::rows(client, sql, &[&signed(node.0)]).await.map(drop)).await
    }

    async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        self.pool.run(async |client| read::setting(client, key).await).await
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        let mut written = self.written.subscribe();
        // The node may have written before it began to listen.
        written.mark_changed();
        changes::changes(self.connector.clone(), written)
    }

    async fn broadcast(&self, texts: Vec<String>) -> Result<(), StoreError> {
        self.check_writable()?;
        self.pool.run(async |client| read::rows(client, changes::BROADCAST, &[&texts]).await.map(drop)).await
    }

    fn broadcasts(&self) -> BoxStream<'static, String> {
        changes::broadcasts(self.connector.clone())
    }

    async fn export(&self, session: &SessionId) -> Result<Option<Archive>, StoreError> {
        let (begin, end) =
            if self.is_snapshot { ("", "") } else { ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "COMMIT") };
        let export = async |client: &mut deadpool_postgres::ClientWrapper| {
            client.batch_execute(begin).await?;
            let archive = read::export(client, session).await?;
            Ok(client.batch_execute(end).await.map(|()| archive)?)
        };
        self.pool.run(export).await
    }

    async fn import(&self, archives: Vec<Archive>) -> Result<Vec<bool>, StoreError> {
        self.check_writable()?;
        let sessions = archives.iter().map(|archive| archive.head.session.clone()).collect();
        let work = |tables: &mut _| restore(tables, &archives);
        self.pool.run(async |client| write::transaction(client, NodeId(0), sessions, &[], work).await).await
    }

    async fn settings(&self) -> Result<BTreeMap<String, String>, StoreError> {
        self.pool.run(async |client| read::settings(client).await).await
    }
}
