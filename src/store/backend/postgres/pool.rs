//! Connections that are lent for one piece of work with a deadline, and what their errors mean to us.

use std::error::Error;
use std::io;
use std::time::Duration;

use deadpool_postgres::{ClientWrapper, Hook, HookError, Manager, Object, PoolError, Runtime};

use super::connection::{PostgresConnector, is_tls_fault};
use crate::store::StoreError;

/// The last `SELECT` overrules a server that acknowledges commits before it has synced them.
const SESSION: &str = "SET statement_timeout = '30s'; SET jit = off; SET client_min_messages = warning;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// Connections to one database. Clones share them.
#[derive(Clone)]
pub(crate) struct Pool {
    connections: deadpool_postgres::Pool,
    pub(super) deadline: Duration,
}

impl Pool {
    pub(super) fn new(connector: PostgresConnector, size: usize, deadline: Duration) -> Result<Self, StoreError> {
        Self::prepared(connector, size, deadline, Vec::new())
    }

    /// A pool whose connections each begin by running `scripts`.
    pub(super) fn prepared(
        connector: PostgresConnector,
        size: usize,
        deadline: Duration,
        scripts: Vec<String>,
    ) -> Result<Self, StoreError> {
        let set_up = Hook::async_fn(move |client, _| {
            let scripts = scripts.clone();
            Box::pin(async move {
                for script in [SESSION].into_iter().chain(scripts.iter().map(String::as_str)) {
                    client.batch_execute(script).await.map_err(HookError::Backend)?;
                }
                Ok(())
            })
        });
        let (connecting, manager) =
            (connector.timeout, Manager::from_connect(Default::default(), connector, Default::default()));
        let builder = deadpool_postgres::Pool::builder(manager).max_size(size).post_create(set_up);
        let connections = builder.runtime(Runtime::Tokio1).create_timeout(Some(connecting)).build();
        Ok(Self { connections: connections.map_err(|error| StoreError::Other(error.to_string()))?, deadline })
    }

    /// Lends a connection to `work`, and gives up at the deadline. `?` turns the driver's errors into ours.
    ///
    /// Unless `work` succeeds, the connection is closed, which rolls back any transaction that it left open.
    pub(crate) async fn run<T>(
        &self,
        work: impl AsyncFnOnce(&mut ClientWrapper) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let attempt = async {
            let mut loan = BorrowedConnection(None);
            let value = work(loan.0.insert(self.connections.get().await.map_err(unconnected)?)).await?;
            loan.0.take();
            Ok(value)
        };
        let late = |_| {
            StoreError::Unavailable(format!(
                "PostgreSQL did not answer in {}",
                humantime::format_duration(self.deadline)
            ))
        };
        tokio::time::timeout(self.deadline, attempt).await.map_err(late)?
    }
}

/// Closes the connection that it still has when it is dropped.
struct BorrowedConnection(Option<Object>);

impl Drop for BorrowedConnection {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

fn unconnected(error: PoolError) -> StoreError {
    match error {
        PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)) => error.into(),
        other => StoreError::Unavailable(format!("cannot connect to PostgreSQL: {other}")),
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(refusal) = error.as_db_error() {
            let cause = format!("PostgreSQL says: {}", refusal.message());
            let code = refusal.code().code();
            return match (code, code.get(..2).unwrap_or_default()) {
                ("53100", _) => Self::Full(cause),
                ("XX001" | "XX002", _) => Self::Damaged(cause),
                // A migration has changed a table under a prepared statement. The next connection prepares it anew.
                ("0A000", _) if refusal.routine() == Some("RevalidateCachedQuery") => Self::Unavailable(cause),
                // Connections, conflicts, resources and shutdowns; then a lock or idle timeout, and a demoted primary.
                (_, "08" | "40" | "53" | "57") | ("55P03" | "25P03" | "25P04" | "25006", _) => Self::Unavailable(cause),
                _ => Self::Other(format!("{cause}; check the URL, and the role's rights in that database")),
            };
        }
        let cause = match error.source() {
            Some(source) => format!("PostgreSQL: {error}: {source}"),
            None => format!("PostgreSQL: {error}"),
        };
        match error.source().and_then(|source| source.downcast_ref::<io::Error>()) {
            Some(_) if is_tls_fault(&error) => Self::Other(format!(
                "{cause}; check that sslrootcert=FILE names the server's authority, and the host's name"
            )),
            Some(_) => Self::Unavailable(cause),
            None if error.is_closed() => Self::Unavailable(cause),
            None => Self::Other(format!("{cause}; check the URL")),
        }
    }
}
